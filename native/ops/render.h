// Crop, resize, flip, layout and normalisation in one pass over the output's rows.
#pragma once

#include "ops/filter.h"
#include "ops/output.h"

namespace tfreel {

// Part of an image: `data` is the pixel at (top, left).
struct Pixels {
  const uint8_t* data = nullptr;
  size_t stride = 0;
  size_t channels = 0;
  int top = 0, left = 0;
  Element element = Element::kUint8;
};

// For up to four channels of bytes.
class Renderer {
 public:
  // `source` must cover needed() of both axes.
  void render(const Pixels& source, const CropPlan& plan, const Target& target);

 private:
  Filter down_;
  RowFilter across_;
  std::vector<uint8_t> blended_, row_, padding_;
};

}  // namespace tfreel
