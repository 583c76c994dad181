// Folds a list of crops, resizes and flips into one mapping from source to output.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/random.h"

namespace tfreel {

constexpr int64_t kMaxPixels = 150'000'000;

// Source interval [from, to) fills output pixels [begin, end); the others are padding.
struct Axis {
  int source = 0;
  int size = 0;
  int begin = 0, end = 0;
  double from = 0, to = 0;
  int low = 0, high = 0;  // the filter reads no source pixel outside [low, high)
  bool flipped = false;

  static Axis whole(int size) { return {size, size, 0, size, 0, 1.0 * size, 0, size, false}; }
  void crop(int start, int length);  // may reach outside, which pads
  void resize(int length);
  void flip();

  double scale() const { return (to - from) / (end - begin); }
  // The same mapping on a source with `factor` times the pixels, `new_source` in all.
  Axis on_scaled_source(double factor, int new_source) const;
  // The source pixels that the filter reads.
  std::array<int, 2> needed() const;
};

struct CropPlan {
  Axis y, x;
  uint8_t fill = 0;

  bool is_empty() const { return y.begin >= y.end || x.begin >= x.end; }
};

enum class StepKind {
  kResize,
  kResizeShortSide,
  kCenterCrop,
  kRandomCrop,
  kRandomResizedCrop,
  kFlip,
  kLetterbox,
  kCover,
};

struct Step {
  StepKind kind;
  int height, width;
  // Flip: probability. Random resized crop: scale and ratio ranges. Random crop: padding.
  // Letterbox: fill. Short side: the long side's limit, or 0.
  std::array<double, 4> values;
};

// Nothing if a random crop is larger than the image, or a size passes kMaxPixels.
std::optional<CropPlan> make_plan(const std::vector<Step>& steps, int height, int width,
                                  uint64_t seed);

}  // namespace tfreel
