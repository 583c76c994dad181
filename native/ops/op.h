// An op is a step whose random parameters have been drawn: all that an executor needs to know.
#pragma once

#include "base/portable.h"

namespace tfreel {

constexpr int64_t kMaxPixels = 150'000'000;
constexpr int kMaxChannels = 4;  // of the kernels for bytes, and of a fill
constexpr int kMaxBands = 4096;  // of any picture

constexpr int kOpValues = 9;

// As in PyTorch, kNearest takes the pixel at an output pixel's corner, and kNearestExact the one
// at its centre.
enum class Interpolation { kBilinear, kBicubic, kNearest, kNearestExact };
enum class PadMode { kConstant, kEdge, kReflect, kSymmetric };

inline bool is_nearest(Interpolation mode) { return mode >= Interpolation::kNearest; }

// Steps own these, and `adapt` resolves them, so no executor looks into one.
struct FillsByField;
struct FieldNames;
struct Effect;

// No value (black), one for all channels, or one for each.
struct Fill {
  int count = 0;
  float values[kMaxChannels] = {};
  const FillsByField* by_field = nullptr;

  float at(int channel) const { return values[count > 1 ? channel : 0]; }
  uint8_t level(int channel) const {
    return static_cast<uint8_t>(within(at(channel), 0.0f, 255.0f));
  }
};

struct Interval {
  int low, high;
};

// Source interval [from, to) fills output pixels [begin, end); the others are padding.
struct Axis {
  int source = 0;
  int size = 0;
  int begin = 0, end = 0;
  double from = 0, to = 0;
  int low = 0, high = 0;  // the filter reads no source pixel outside [low, high)
  bool flipped = false;
  bool antialias = true;
  Interpolation interpolation = Interpolation::kBilinear;

  static Axis whole(int size) { return {size, size, 0, size, 0, 1.0 * size, 0, size}; }
  void crop(int start, int length);  // may reach outside, which pads
  void resize(int length);
  void flip();
  // The same mapping on a source that has `times` pixels for every `per`, `new_source` in all.
  Axis on_scaled_source(int times, int per, int new_source) const;
  // The same view in another number of pixels.
  Axis with_size(int new_size) const;

  double scale() const { return (to - from) / (end - begin); }
  int radius() const { return interpolation == Interpolation::kBicubic ? 2 : 1; }
  bool is_padded() const { return begin > 0 || end < size; }
  bool is_whole() const {
    return size == source && !is_padded() && from == 0 && to == size && !flipped;
  }

  static constexpr double kSlack = 1e-6;  // keeps a rounding error from claiming one more pixel

  // The source pixels that the filter reads.
  Interval needed() const {
    const double reach = radius() * greater(scale(), 1.0) - scale() / 2;
    const int first = within(static_cast<int>(from - reach + 0.5), low, high - 1);
    return {first, within(static_cast<int>(to + reach + 0.5 - kSlack), first + 1, high)};
  }
};

// A run of crops, resizes and flips, as one mapping from source to output.
struct CropPlan {
  Axis y, x;
  Fill fill = {};
  bool picks_corners = false;  // a mask takes kNearest, as OpenCV gives it

  static CropPlan whole(int height, int width) { return {Axis::whole(height), Axis::whole(width)}; }
  bool is_empty() const { return y.begin >= y.end || x.begin >= x.end; }
  bool is_whole() const { return y.is_whole() && x.is_whole(); }
};

enum class OpKind {
  // These move pixels, and so masks and boxes.
  kResample,
  kWarp,
  kRemap,  // by its effect's map
  kPad,
  // These look at a pixel's neighbours or its place.
  kBlur,
  kSharpness,
  kPaint,        // by its effect
  kErase,        // with an `amount`, masks too
  kEraseOutput,  // after normalisation
  kTurnVectors,  // by the first four values of `matrix`
  // These map each pixel by itself; the first three after a look at the whole image.
  kContrast,
  kAutocontrast,
  kEqualize,
  kBrightness,
  kSolarize,
  kSolarizeAdd,
  kPosterize,
  kInvert,
  kSaturation,
  kHue,
  kGrey,     // `amount` is the number of channels that are left, or 0 to keep them all
  kPermute,  // `amount` numbers the six orders of three channels
};

inline bool moves_pixels(OpKind kind) { return kind <= OpKind::kPad; }
inline bool is_warp(OpKind kind) { return kind == OpKind::kWarp || kind == OpKind::kRemap; }
inline bool is_pointwise(OpKind kind) { return kind >= OpKind::kContrast; }
inline bool needs_summary(OpKind kind) { return is_pointwise(kind) && kind <= OpKind::kEqualize; }

struct Rectangle {
  int top = 0, left = 0, height = 0, width = 0;

  bool holds(int y, int x) const {
    return y >= top && y < top + height && x >= left && x < left + width;
  }
};

struct Op {
  OpKind kind = OpKind::kResample;
  int source_height = 0, source_width = 0;
  int height = 0, width = 0;
  // A factor, a threshold, a number of bits, a blur's sigma, or the pixels that a mirror skips.
  float amount = 0;
  CropPlan crop = {};
  // A warp: from output pixels, counted from the centre, to the source, as -1 to 1.
  float matrix[6] = {};
  Interpolation interpolation = Interpolation::kNearest;
  PadMode pad_mode = PadMode::kConstant;
  Fill fill = {};       // with none, erasing writes noise
  Rectangle area = {};  // what is erased; where padding puts the source; a blur's kernel size
  // On the first op: its list could crop, resize or pad, and so decides the size of the result.
  bool sets_size = false;
  uint64_t seed = 0;  // of the noise
  Fill missing = {};  // the values that stand for no measurement, beside those that are not finite
  const FieldNames* only = nullptr;  // the images that it applies to, if not to all
  const Effect* effect = nullptr;
  float values[kOpValues] = {};  // what the effect has drawn

  static Op resample(const CropPlan& plan) {
    return {OpKind::kResample, plan.y.source, plan.x.source, plan.y.size, plan.x.size, 0, plan};
  }
};

struct Shape {
  int height = 0, width = 0, channels = 0;

  bool operator==(const Shape&) const = default;
  uint64_t area() const { return static_cast<uint64_t>(height) * static_cast<uint64_t>(width); }
  uint64_t size() const { return area() * static_cast<uint64_t>(channels); }
  // Colour ops leave alpha alone.
  int colours() const { return channels < 3 ? 1 : 3; }

  Shape after(const Op& op) const {
    const bool is_changed = op.kind == OpKind::kGrey && op.amount > 0;
    return {op.height, op.width, is_changed ? static_cast<int>(op.amount) : channels};
  }
};

}  // namespace tfreel
