// What each op does to one pixel. The CPU's loops and the GPU's kernels both call these, and the
// roundings are torchvision's.
#pragma once

#include "ops/element.h"
#include "ops/op.h"

namespace tfreel {

template <class T>
struct Colour {
  T r, g, b;
};

using Rgb = Colour<int>;

// Clamping the integer vectorises better. Factors are limited, so that the value fits one.
inline int to_level(float value) { return within(static_cast<int>(value), 0, 255); }

inline int blend(int level, float other, float factor) {
  return to_level(static_cast<float>(level) * factor + other * (1 - factor));
}

inline int grey_of(Rgb pixel) {
  return static_cast<int>(static_cast<float>(pixel.r) * 0.2989f +
                          static_cast<float>(pixel.g) * 0.587f +
                          static_cast<float>(pixel.b) * 0.114f);
}

// Value and saturation stay, so only the middle channel's place between the other two changes.
// Hue is counted in steps of `range` to a sixth of the circle, which spares every division.
template <class T>
Colour<T> with_hue_turned(Colour<T> pixel, float turns) {
  const auto r = static_cast<float>(pixel.r), g = static_cast<float>(pixel.g),
             b = static_cast<float>(pixel.b);
  const float high = greater(r, greater(g, b)), low = lesser(r, lesser(g, b)), range = high - low;
  const float green = 2 * range, cyan = 3 * range, blue = 4 * range, circle = 6 * range;
  const float from_green = green + (b - r), from_blue = blue + (r - g);
  const float old_hue = high == r ? g - b : high == g ? from_green : from_blue;
  const float shifted = old_hue + range * (6 * turns);
  const float hue = shifted + (shifted < 0 ? circle : 0) - (shifted >= circle ? circle : 0);
  const auto distance = [=](float other) { return float_of(bits_of(hue - other) & 0x7FFFFFFF); };
  const auto level = [=](float value) {
    constexpr bool kIsLevel = T(0.5) == 0;
    return static_cast<T>(within(value, low, high) * (kIsLevel ? 255.999f / 255 : 1));
  };
  return {level(low - range + distance(cyan)), level(high + range - distance(green)),
          level(high + range - distance(blue))};
}

template <class T>
Colour<T> permuted(Colour<T> pixel, float amount) {
  const auto order = static_cast<int>(amount);
  const Colour<T> turned = order / 2 == 0   ? pixel
                           : order / 2 == 1 ? Colour<T>{pixel.g, pixel.b, pixel.r}
                                            : Colour<T>{pixel.b, pixel.r, pixel.g};
  return order % 2 ? Colour<T>{turned.r, turned.b, turned.g} : turned;
}

// The ops from kSaturation on, which mix a pixel's channels.
inline Rgb map_colour(OpKind kind, float amount, Rgb pixel) {
  if (kind == OpKind::kPermute) return permuted(pixel, amount);
  if (kind == OpKind::kHue) return with_hue_turned(pixel, amount);
  const int grey = grey_of(pixel);
  if (kind == OpKind::kGrey) return {grey, grey, grey};
  const auto other = static_cast<float>(grey);
  return {blend(pixel.r, other, amount), blend(pixel.g, other, amount),
          blend(pixel.b, other, amount)};
}

// Contrast, and the ops from kBrightness to kInvert, which treat each channel alike.
inline int map_level(OpKind kind, float amount, float mean_grey, int level) {
  switch (kind) {
    case OpKind::kContrast: return blend(level, mean_grey, amount);
    case OpKind::kBrightness: return to_level(static_cast<float>(level) * amount);
    case OpKind::kSolarize: return level >= -round_down(-amount) ? 255 - level : level;
    case OpKind::kSolarizeAdd:
      return level < 128 ? lesser(level + static_cast<int>(amount), 255) : level;
    case OpKind::kPosterize: return level & (0xFF00 >> static_cast<int>(amount));
    default: return 255 - level;
  }
}

inline float mean_of(uint64_t sum, uint64_t count) {
  return static_cast<float>(static_cast<double>(sum) / static_cast<double>(count));
}

// What kAutocontrast or kEqualize makes of each level of a channel with this histogram.
inline void make_table(OpKind kind, const uint32_t* histogram, uint8_t* table) {
  int low = 0, high = 255;
  while (low < 255 && !histogram[low]) ++low;
  while (high > low && !histogram[high]) --high;
  uint32_t below_highest = 0, below = 0;
  for (int level = 0; level < high; ++level) below_highest += histogram[level];
  const uint32_t step = below_highest / 255;
  const float share = static_cast<float>(high - low) * static_cast<float>(1.0 / 255);
  for (int level = 0; level < 256; below += histogram[level++]) {
    int mapped = level;
    if (kind == OpKind::kAutocontrast && high > low) {
      mapped = to_level(static_cast<float>(level - low) / share);
    } else if (kind == OpKind::kEqualize && step) {
      mapped = static_cast<int>(lesser((below + step / 2) / step, 255u));
    }
    table[level] = static_cast<uint8_t>(mapped);
  }
}

// `around` is the sum of the eight neighbours. A pixel on the border stays as it is.
inline int sharpen(int level, int around, float factor) {
  const int smooth = (around + 5 * level + 6) * 5042 >> 16;  // divides by 13
  return to_level(static_cast<float>(level) + static_cast<float>(smooth - level) * (1 - factor));
}

// The index that one outside the axis shows in a mirror, which skips so many pixels at the edge.
inline int mirrored(int index, int size, int skipped) {
  if (size <= skipped) return within(index, 0, size - 1);
  const int period = 2 * (size - skipped), phase = (index % period + period) % period;
  if (index >= 0 && index < size) return index;
  return phase < size ? phase : period + skipped - 1 - phase;
}

// The source index that an index of a kPad shows.
inline int unpad(const Op& op, int index, int size) {
  if (op.pad_mode == PadMode::kEdge) return within(index, 0, size - 1);
  return mirrored(index, size, static_cast<int>(op.amount));
}

// What erasing writes. The noise is a sum of eight random bytes, which is as good as normal.
inline float erased_value(const Op& op, int channel, int y, int x) {
  if (op.fill.count) return op.fill.at(channel);
  const uint64_t place = static_cast<uint64_t>(y) * static_cast<uint64_t>(op.width) + x;
  const uint64_t bytes = hash_counter(op.seed + static_cast<uint64_t>(channel), place);
  constexpr uint64_t kEven = 0x00FF00FF00FF00FFu;
  const uint64_t sum = ((bytes & kEven) + (bytes >> 8 & kEven)) * 0x0001000100010001u >> 48;
  return static_cast<float>(static_cast<int>(sum) - 1020) * (1 / 209.0215f);
}

// On bytes, noise lies around the middle grey.
inline int erased_level(const Op& op, int channel, int y, int x) {
  const float value = erased_value(op, channel, y, x);
  return to_level(within(op.fill.count ? value : 128 + 64 * value, 0.0f, 255.0f));
}

inline uint32_t erased_bits(const Op& op, Element element, int channel, int y, int x) {
  if (element == Element::kUint8) return static_cast<uint32_t>(erased_level(op, channel, y, x));
  return encode(element, erased_value(op, channel, y, x));
}

}  // namespace tfreel
