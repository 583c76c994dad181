// How boxes, points and instance masks follow an image's ops.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "ops/render.h"

namespace tfreel {

using Box = std::array<double, 4>;  // x0, y0, x1, y1

// Like a box's corners, it counts from the image's edge, and not from the first pixel's middle.
struct Point {
  float x = 0, y = 0, visibility = 0;
};

// The boxes that steps may look at while they are drawn, and what the steps decide about them.
struct BoxChoice {
  std::span<const Box> boxes;
  std::vector<uint8_t> is_dropped = {};
  // What SanitizeBoundingBoxes asked for, since a box that is taken from its mask may shrink.
  double least_side = 0, least_area = 0;

  bool is_large_enough(const Box& box) const;
};

// Clips it, and multiplies `shown` by the share that is left. False if that is nothing.
bool move_box(std::span<const Op> ops, Box& box, double* shown = nullptr);
// One object's. `flip_order` tells which point stands for which in a mirror, or is empty.
void move_points(std::span<const Op> ops, std::span<Point> points, std::span<const int> flip_order);
// Whether the box around a box's corners is then larger than the object needs.
bool turns(std::span<const Op> ops);

std::optional<Box> extent_of(const uint8_t* mask, int height, int width);
// What a renderer makes of a mask that is mostly zero. `to` is all zeros already.
void pick_instance(const Pixels& mask, const CropPlan& plan, uint8_t* to);

}  // namespace tfreel
