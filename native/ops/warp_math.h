// One pixel of a rotation, shear or other affine warp.
#pragma once

#include "ops/op.h"

namespace tfreel {

// An output pixel is a weighted sum over a square of kTaps x kTaps source pixels.
template <int kTaps>
struct WarpTaps {
  int rows[kTaps], columns[kTaps];  // all inside the source
  float down[kTaps], across[kTaps];
  float coverage;  // how far the sum shows, instead of the fill

  // `pixel(j, i)` gives the one in rows[j] and columns[i].
  template <class Pixel>
  float sum(float fill, Pixel pixel) const {
    float total = 0;
    TFREEL_UNROLL
    for (int j = 0; j < kTaps; ++j) {
      float line = pixel(j, 0) * across[0];
      TFREEL_UNROLL
      for (int i = 1; i < kTaps; ++i) line += pixel(j, i) * across[i];
      total = j ? total + line * down[j] : line * down[j];
    }
    return (total - fill) * coverage + fill;
  }
};

// The parts of an op that a warp reads, small enough to stay in registers.
class Warp {
 public:
  explicit Warp(const Op& op)
      : height(op.source_height),
        width(op.source_width),
        top_(0.5f * static_cast<float>(1 - op.height)),
        left_(0.5f * static_cast<float>(1 - op.width)),
        least_coverage_(op.fill.count ? 0.0f : 1.0f) {
    for (int i = 0; i < 6; ++i) matrix_[i] = op.matrix[i];
  }

  void start_row(int) const {}

  template <int kTaps>
  WarpTaps<kTaps> taps(int y, int x) const {
    WarpTaps<kTaps> taps;
    taps.coverage = along<kTaps>(project(matrix_ + 3, y, x, height), height, taps.rows, taps.down) *
                    along<kTaps>(project(matrix_, y, x, width), width, taps.columns, taps.across);
    // Bilinear edges fade to black. Given a fill, torchvision fades them a second time, to that.
    if constexpr (kTaps == 2) taps.coverage = greater(taps.coverage, least_coverage_);
    return taps;
  }

  // Without rotation or shear, a pixel's taps along one axis do not depend on the other.
  bool is_separable() const { return matrix_[1] == 0 && matrix_[3] == 0; }

  template <int kTaps>
  float across(int x, int* columns, float* weights) const {
    return along<kTaps>(project(matrix_, 0, x, width), width, columns, weights);
  }

  template <int kTaps>
  float down(int y, int* rows, float* weights) const {
    return along<kTaps>(project(matrix_ + 3, y, 0, height), height, rows, weights);
  }

  float least_coverage() const { return least_coverage_; }

  static int level(float value) { return within(round_to_even(value), 0, 255); }

  int height, width;  // of the source

 private:
  static float share_inside(int index, int size) {
    return static_cast<float>(
        static_cast<int>(static_cast<uint32_t>(index) < static_cast<uint32_t>(size)));
  }

  // Returns how far the place is covered by the source.
  template <int kTaps>
  static float along(float place, int size, int* indices, float* weights) {
    const int first = kTaps == 1 ? round_to_even(place) : round_down(place) + 1 - kTaps / 2;
    TFREEL_UNROLL
    for (int i = 0; i < kTaps; ++i) indices[i] = within(first + i, 0, size - 1);
    const float t = place - static_cast<float>(first + kTaps / 2 - 1);
    if constexpr (kTaps == 1) {
      weights[0] = 1;
      return share_inside(first, size);
    } else if constexpr (kTaps == 2) {
      weights[0] = (1 - t) * share_inside(first, size);
      weights[1] = t * share_inside(first + 1, size);
      return weights[0] + weights[1];
    } else {
      // Pillow's cubic, since torchvision has no other.
      weights[0] = t * (t * (2 - t) - 1);
      weights[1] = t * t * (t - 2) + 1;
      weights[2] = t * (t * (1 - t) + 1);
      weights[3] = t * t * (t - 1);
      return share_inside(round_down(place + 0.5f), size);
    }
  }

  // Where an output pixel lies along one axis of the source, whose pixel centres are whole numbers.
  // This is the order of torchvision's grid, so that a tie between two pixels mostly falls alike.
  float project(const float* row, int y, int x, int size) const {
    const float unit =
        (static_cast<float>(x) + left_) * row[0] + (static_cast<float>(y) + top_) * row[1] + row[2];
    const auto length = static_cast<float>(size);
    return within((unit + 1) * (0.5f * length) - 0.5f, -length - 4, length + 3);
  }

  float matrix_[6];
  float top_, left_, least_coverage_;
};

inline int taps_of(Interpolation mode) {
  return is_nearest(mode) ? 1 : mode == Interpolation::kBilinear ? 2 : 4;
}

}  // namespace tfreel
