// An effect is a step that brings all its own parts: how it is drawn, and what its op does to
// pixels. Masks, boxes, points, types and scales follow from those. A new one is a file in this
// folder, and a line in list.cc.
#pragma once

#include <string_view>
#include <type_traits>

#include "base/cpu.h"
#include "ops/drawing.h"

namespace tfreel {

// An image as one plane a channel, to be changed in place.
template <class T>
struct Canvas {
  T* data;
  Shape shape;
  float white;
  Scratch& spare;

  // Alpha is left alone. Pictures of floats have none.
  int colours() const { return std::is_integral_v<T> ? shape.colours() : shape.channels; }
  T* plane(int channel) const { return data + shape.area() * static_cast<size_t>(channel); }
  T* row(int channel, int y) const { return plane(channel) + static_cast<size_t>(y) * shape.width; }
};

// A value stays between black and white. One that had another range is not forced into that.
template <class T>
T limited(float value, T old, float white) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(within(static_cast<int>(value), 0, 255));
  } else {
    return within(value, lesser(old, 0.0f), greater(old, white)) + (old - old);  // keeps a NaN
  }
}

struct Effect {
  std::string_view name;
  // Adds ops. Those that there are may do, and then nothing below is needed.
  void (*draw)(const Step& step, Draws& draws, Drawing& drawing) = nullptr;
  // For a kPaint. Without the second, only bytes are taken.
  void (*paint_bytes)(const Op& op, const Canvas<uint8_t>& image) = nullptr;
  void (*paint_floats)(const Op& op, const Canvas<float>& image) = nullptr;
  // For a kRemap: where the places (us[i], v) of the output lie in the source. All count from 0 at
  // one edge to 1 at the other, so they hold for a picture of any size.
  void (*locate)(const Op& op, float v, std::span<const float> us, float* xs, float* ys) = nullptr;
  bool bends = false;      // directions turn differently in different places
  bool picks = false;      // every output pixel is one source pixel
  bool sets_size = false;  // it crops, pads or resizes
};

std::span<const Effect* const> all_effects();
const Effect& effect_named(std::string_view name);

// Draws between the step's values at `first` and the next.
inline double draw_between(const Step& step, size_t first, Draws& draws) {
  return draws.between(step.values.at(first), step.values.at(first + 1));
}

inline int draw_whole(double least, double most, Draws& draws) {
  return static_cast<int>(least) + draws.up_to(static_cast<int>(most) - static_cast<int>(least));
}

// Random bits for each pixel, from arithmetic that vectorises.
inline uint32_t hash_pixel(uint32_t key, uint32_t pixel) {
  uint32_t x = key + pixel * 0x9E3779B9u;
  x = (x ^ x >> 16) * 0x85EBCA6Bu;
  x = (x ^ x >> 13) * 0xC2B2AE35u;
  return x ^ x >> 16;
}

}  // namespace tfreel
