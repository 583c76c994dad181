// Which source pixels make each pixel of a resize, and their weights: Pillow's filters.
#pragma once

#include "ops/op.h"

namespace tfreel {

constexpr int kWeightBits = 14;
constexpr int kWeightOne = 1 << kWeightBits;

// A weighted sum that started at half of kWeightOne, as a byte. Bicubic sums overshoot.
inline uint8_t level_of_sum(int sum) {
  return static_cast<uint8_t>(within(sum >> kWeightBits, 0, 255));
}

class Taps {
 public:
  explicit Taps(const Axis& axis)
      : needed(axis.needed()),
        axis_(axis),
        scale_(axis.scale()),
        stretch_(axis.antialias ? greater(scale_, 1.0) : 1.0) {
    support = axis.radius() * stretch_;
    const int reach = -round_down(-2 * support);
    longest = is_nearest(axis.interpolation) ? 1 : lesser(reach, needed.high - needed.low);
  }

  // Output pixels count from the content's start, before any flip.
  double center(int pixel) const { return axis_.from + (pixel + 0.5) * scale_; }

  double weight(int source, double center) const {
    const double offset = source + 0.5 - center, x = (offset < 0 ? -offset : offset) / stretch_;
    if (axis_.interpolation != Interpolation::kBicubic) return greater(1 - x, 0.0);
    const double a = axis_.antialias ? -0.5 : -0.75;  // as in PyTorch
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
  }

  int nearest(int pixel) const {
    int source = static_cast<int>(center(pixel));
    if (axis_.interpolation == Interpolation::kNearest) {
      // PyTorch counts in float32, from the start of what was resized.
      const int cropped = static_cast<int>((axis_.from - axis_.low) / scale_ + 0.5);
      const float offset = static_cast<float>(cropped + pixel) * static_cast<float>(scale_);
      source = axis_.low + static_cast<int>(offset);
    }
    return within(source, needed.low, needed.high - 1);
  }

  // The run of source pixels that make an output pixel.
  Interval sources(int pixel) const {
    const double middle = center(pixel);
    int first = greater(static_cast<int>(middle - support + 0.5), needed.low);
    int last = lesser(static_cast<int>(middle + support + 0.5), needed.high);
    last = lesser(last, first + longest);
    while (last > first && weight(last - 1, middle) == 0) --last;
    if (is_nearest(axis_.interpolation) || last <= first) {
      first = nearest(pixel);
      last = first + 1;
    }
    return {first, last};
  }

  // Writes the weights of that run, which add up to exactly kWeightOne.
  Interval run(int pixel, int16_t* weights) const {
    const double middle = center(pixel);
    const Interval found = sources(pixel);
    const int first = found.low, last = found.high;
    double total = 0, so_far = 0;
    for (int source = first; source < last; ++source) total += weight(source, middle);
    for (int source = first, given = 0; source < last; ++source) {
      so_far += weight(source, middle);
      const int due =
          source + 1 == last ? kWeightOne : round_down(so_far / total * kWeightOne + 0.5);
      weights[source - first] = static_cast<int16_t>(due - given);
      given = due;
    }
    return {first, last};
  }

  Interval needed;
  double support;
  int longest;  // run

 private:
  Axis axis_;
  double scale_, stretch_;
};

}  // namespace tfreel
