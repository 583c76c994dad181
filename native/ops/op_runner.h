// Applies ops to one picture on the CPU.
#pragma once

#include "ops/wide_runner.h"

namespace tfreel {

// Holds the scratch memory of one thread.
class OpRunner {
 public:
  // `source` must cover what the first op needs, and `target` have room for shape_after(ops).
  void run(const Pixels& source, std::span<const Op> ops, const Target& target);

 private:
  void resample(const Planes& from, const CropPlan& plan, const Planes& to);

  Renderer renderer_;
  WideRunner wide_;
  Scratch current_, next_, rows_;
};

}  // namespace tfreel
