// The types that a picture can have, as bits and as numbers.
#pragma once

#include "base/portable.h"

namespace tfreel {

// In the order of their sizes. `encode`, `decode` and `mix` take bytes and floats of up to 32 bits.
enum class Element {
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kFloat16,
  kBfloat16,
  kUint32,
  kInt32,
  kFloat32,
  kInt64,
  kFloat64,
};

constexpr int size_of(Element element) {
  return element < Element::kUint16   ? 1
         : element < Element::kUint32 ? 2
         : element < Element::kInt64  ? 4
                                      : 8;
}

// Both conversions of float16 compute every case and then choose, so that they vectorise.
inline uint32_t to_float16(float value) {
  const uint32_t bits = bits_of(value), size = bits & 0x7FFFFFFF;
  const uint32_t tiny = bits_of(float_of(size) + 0.5f) - 0x3F000000;
  const uint32_t normal = (size - (112u << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  const uint32_t huge = size > 0x7F800000 ? 0x7E00 : 0x7C00;
  return (bits >> 16 & 0x8000) | (size >= 143u << 23 ? huge : size < 113u << 23 ? tiny : normal);
}

inline float from_float16(uint32_t half) {
  constexpr uint32_t kExponent = 31u << 23, kBias = 112u << 23;
  const uint32_t size = (half & 0x7FFF) << 13, exponent = size & kExponent;
  const uint32_t tiny = bits_of(float_of(size + (113u << 23)) - float_of(113u << 23));
  const uint32_t other = size + (exponent == kExponent ? 2 * kBias : kBias);
  return float_of((half & 0x8000) << 16 | (exponent ? other : tiny));
}

// Rounds to the nearest.
inline uint32_t encode(Element element, float value) {
  switch (element) {
    case Element::kUint8: return static_cast<uint32_t>(round_to_even(within(value, 0.0f, 255.0f)));
    case Element::kFloat32: return bits_of(value);
    case Element::kFloat16: return to_float16(value);
    default: return (bits_of(value) + 0x7FFF + (bits_of(value) >> 16 & 1)) >> 16;
  }
}

inline float decode(Element element, uint32_t bits) {
  switch (element) {
    case Element::kUint8: return static_cast<float>(static_cast<int>(bits));
    case Element::kFloat32: return float_of(bits);
    case Element::kFloat16: return from_float16(bits);
    default: return float_of(bits << 16);
  }
}

// MixUp's weights: of an image itself, and of the one before it in the batch.
struct MixWeights {
  float own, other;
};

inline uint32_t mix(Element element, uint32_t own, uint32_t other, MixWeights weights) {
  return encode(element,
                decode(element, other) * weights.other + decode(element, own) * weights.own);
}

}  // namespace tfreel
