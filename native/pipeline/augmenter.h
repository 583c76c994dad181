// From one picture to all its views, on the CPU.
#pragma once

#include "codecs/image_reader.h"
#include "ops/motion.h"
#include "ops/op_runner.h"

namespace tfreel {

struct View {
  Ops ops;
  Target target;
};

// Holds the scratch memory of one thread.
class Augmenter {
 public:
  void run(const Pixels& source, std::span<const View> views) {
    for (const View& view : views) runner_.run(source, view.ops, view.target);
  }

  // The file that `reader` has open is decoded once.
  Decoded decode_and_run(const DecodeOptions& options, std::span<View> views) {
    Pixels pixels;
    const Decoded outcome = reader.decode(first_plans(views), options, pixels);
    if (outcome == Decoded::kOk) run(pixels, views);
    return outcome;
  }

  std::span<CropPlan* const> first_plans(std::span<View> views) {
    plans_.clear();
    for (View& view : views) plans_.push_back(&view.ops[0].crop);
    return plans_;
  }

  ImageReader reader;

 private:
  OpRunner runner_;
  std::vector<CropPlan*> plans_;
};

}  // namespace tfreel
