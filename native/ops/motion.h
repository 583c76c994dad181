// How each of a sample's pictures follows the ops that were drawn for the first.
#pragma once

#include <string>

#include "ops/steps.h"

namespace tfreel {

// An instance is one object's mask, which always ends in the size of the first picture.
enum class PictureKind { kImage, kMask, kDense, kInstance };

struct Motion {
  PictureKind kind = PictureKind::kImage;
  std::vector<std::string> names = {};  // by which steps may call it, the most specific first
  float fill = 0;                       // an image takes that of each step instead
  Interpolation interpolation = Interpolation::kNearest;  // an image likewise
  int vector_axes = 0;                                    // 1 for x, and 2 for x and y
  std::array<double, 2> scale = {1, 1};  // its height and width over those of the first picture

  int scaled(int side, size_t axis) const { return round_even(side * scale[axis]); }
};

// Makes them the ops of a picture that has this size.
void adapt(Ops& ops, const Motion& motion, int height, int width);

// Crops begin at multiples of this, so that the pixels of a smaller picture are not split.
int grid_for(const Motion& motion);

}  // namespace tfreel
