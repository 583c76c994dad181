// One pixel of a rotation, shear or other affine warp.
#pragma once

#include "ops/op.h"

namespace tfreel {

// The parts of an op that a warp reads, small enough to stay in registers.
struct Warp {
  explicit Warp(const Op& op)
      : height(op.source_height),
        width(op.source_width),
        top(0.5f * static_cast<float>(1 - op.height)),
        left(0.5f * static_cast<float>(1 - op.width)),
        has_fill(op.fill.count > 0) {
    for (int i = 0; i < 6; ++i) matrix[i] = op.matrix[i];
  }

  // Where an output pixel lies in the source, whose pixel centres are whole numbers.
  float source_x(int y, int x) const { return project(matrix, y, x, width); }
  float source_y(int y, int x) const { return project(matrix + 3, y, x, height); }

  // A square of kTaps pixels is read, from this one on.
  template <int kTaps>
  static int first_tap(float place) {
    return kTaps == 1 ? round_to_even(place) : round_down(place) + 1 - kTaps / 2;
  }

  // `tap(j, column)` gives a pixel of the square's row j. Rows and columns outside the source
  // stand for the nearest one inside.
  template <int kTaps, class Tap>
  float value(float y, float x, float fill, Tap tap) const {
    const int row = first_tap<kTaps>(y), column = first_tap<kTaps>(x);
    const auto at = [&](int j, int i) { return tap(j, within(column + i, 0, width - 1)); };
    if constexpr (kTaps == 1) {
      const float pixel = at(0, 0);
      return (is_inside(row, height) & is_inside(column, width)) ? pixel : fill;
    } else if constexpr (kTaps == 2) {
      const float down = y - static_cast<float>(row), across = x - static_cast<float>(column);
      const float upper = is_inside(row, height) ? 1 - down : 0;
      const float lower = is_inside(row + 1, height) ? down : 0;
      const float before = is_inside(column, width) ? 1 - across : 0;
      const float after = is_inside(column + 1, width) ? across : 0;
      const float pixel = (at(0, 0) * before + at(0, 1) * after) * upper +
                          (at(1, 0) * before + at(1, 1) * after) * lower;
      // Given a fill, torchvision fades an edge twice: to black, and then to the fill.
      const float faded = (pixel - fill) * ((upper + lower) * (before + after)) + fill;
      return has_fill ? faded : pixel;
    } else {
      // Pillow's, since torchvision has no other.
      const float down = y - static_cast<float>(row + 1);
      const float across = x - static_cast<float>(column + 1);
      const auto line = [&](int j) {
        return cubic(at(j, 0), at(j, 1), at(j, 2), at(j, 3), across);
      };
      const float pixel = cubic(line(0), line(1), line(2), line(3), down);
      const bool shows =
          is_inside(round_down(y + 0.5f), height) & is_inside(round_down(x + 0.5f), width);
      return shows ? pixel : fill;
    }
  }

  // Reads the pixels one by one from a plane with `step` values between neighbours.
  template <int kTaps, class Value>
  float value_in(const Value* plane, int step, int y, int x, float fill) const {
    const float from_y = source_y(y, x);
    return value<kTaps>(from_y, source_x(y, x), fill, [&](int j, int column) {
      const int row = within(first_tap<kTaps>(from_y) + j, 0, height - 1);
      return static_cast<float>(plane[(row * width + column) * step]);
    });
  }

  static int level(float value) { return round_to_even(within(value, 0.0f, 255.0f)); }

  int height, width;  // of the source

 private:
  static bool is_inside(int index, int size) { return (index >= 0) & (index < size); }

  static float cubic(float a, float b, float c, float d, float t) {
    return b + t * ((c - a) + t * ((2 * (a - b) + (c - d)) + t * ((b - a) + (d - c))));
  }

  // In the order of torchvision's grid, so that a tie between two pixels mostly falls alike.
  float project(const float* row, int y, int x, int size) const {
    const float unit =
        (static_cast<float>(x) + left) * row[0] + (static_cast<float>(y) + top) * row[1] + row[2];
    const auto length = static_cast<float>(size);
    return within((unit + 1) * (0.5f * length) - 0.5f, -4.0f, length + 3);
  }

  float matrix[6];
  float top, left;
  bool has_fill;
};

inline int taps_of(Interpolation mode) {
  return is_nearest(mode) ? 1 : mode == Interpolation::kBilinear ? 2 : 4;
}

}  // namespace tfreel
