// A warp by any map, which an effect gives. Its edges and its cubic are OpenCV's.
#pragma once

#include <array>
#include <vector>

#include "ops/warp_math.h"

namespace tfreel {

// It stands where a `Warp` does. Copies share the rows of the `RemapRows` that they came from.
struct Remap {
  void start_row(int y) const;

  template <int kTaps>
  WarpTaps<kTaps> taps(int, int x) const {
    WarpTaps<kTaps> taps;
    taps.coverage = along<kTaps>(ys[x], height, taps.rows, taps.down) *
                    along<kTaps>(xs[x], width, taps.columns, taps.across);
    return taps;
  }

  // Returns how far the place is covered by the source.
  template <int kTaps>
  static float along(float place, int size, int* indices, float* weights) {
    const int first = kTaps == 1 ? round_to_even(place) : round_down(place) + 1 - kTaps / 2;
    TFREEL_UNROLL
    for (int i = 0; i < kTaps; ++i) indices[i] = within(first + i, 0, size - 1);
    const float t = place - static_cast<float>(first + kTaps / 2 - 1), rest = 1 - t;
    if constexpr (kTaps == 1) {
      weights[0] = 1;
      return first == indices[0] ? 1.0f : 0.0f;
    } else if constexpr (kTaps == 2) {
      weights[0] = rest, weights[1] = t;
    } else {
      weights[0] = -0.75f * t * rest * rest, weights[1] = (1.25f * t - 2.25f) * t * t + 1;
      weights[3] = -0.75f * rest * t * t, weights[2] = (1.25f * rest - 2.25f) * rest * rest + 1;
    }
    return within(lesser(place + 1, static_cast<float>(size) - place), 0.0f, 1.0f);
  }

  const Op* op;
  int height, width;  // of the source
  const float* us;
  float *xs, *ys;  // in the source, whose pixel centres are whole numbers
};

class RemapRows {
 public:
  explicit RemapRows(const Op& op);
  RemapRows(const RemapRows&) = delete;

  Remap remap;

 private:
  std::vector<float> memory_;
};

// Where a place of the source goes, in pixels from the edge.
std::array<double, 2> remapped(const Op& op, double x, double y);
// What the op makes of a step of (x, y) pixels in the middle.
std::array<double, 4> turn_of_remap(const Op& op);

}  // namespace tfreel
