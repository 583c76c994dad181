// Headers that include this one also compile for a GPU, where there is no standard library.
// Their arithmetic is integer, or floating point in a fixed order with no fused multiply-add, so
// that every processor gives the same bytes.
#pragma once

#ifdef __CUDACC_RTC__
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using int64_t = long long;
using uint64_t = unsigned long long;
#else
#include <bit>
#include <cstdint>
#endif

// A short inner loop must be gone before the loop around it can be vectorised.
#if defined(__CUDACC_RTC__) || defined(__clang__)
#define TFREEL_UNROLL _Pragma("unroll")
#elif defined(__GNUC__)
#define TFREEL_UNROLL _Pragma("GCC unroll 16")
#else
#define TFREEL_UNROLL
#endif

namespace tfreel {

template <class T>
constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
constexpr T greater(T a, T b) {
  return a > b ? a : b;
}

template <class T>
constexpr T within(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

template <class T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Real>
constexpr int round_down(Real value) {
  const int whole = static_cast<int>(value);
  return whole - (value < static_cast<Real>(whole));
}

// Halves go to the even neighbour: the sum has no bits left for a fraction.
inline int round_to_even(float value) {
  constexpr float kShift = 12582912.0f;
  return static_cast<int>((value + kShift) - kShift);
}

#ifdef __CUDACC_RTC__
inline uint32_t bits_of(float value) { return __float_as_uint(value); }
inline float float_of(uint32_t bits) { return __uint_as_float(bits); }
#else
inline uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
inline float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }
#endif

// SplitMix64's output for the given stream and position. Saved loader states depend on it.
inline uint64_t hash_counter(uint64_t key, uint64_t counter) {
  uint64_t x = key + (counter + 1) * 0x9E3779B97F4A7C15u;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
  x = (x ^ x >> 27) * 0x94D049BB133111EBu;
  return x ^ x >> 31;
}

}  // namespace tfreel
