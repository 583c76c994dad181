// What filter.cc shares with its forms for x86 and for NEON.
#pragma once

#include "base/cpu.h"
#include "ops/filter.h"

namespace tfreel {

constexpr int kHalf = kWeightOne / 2;

// Gives the bytes that it has made: all, or none of a row that is shorter than a vector.
size_t blend_vectors(const uint8_t* first, size_t stride, const int16_t* weights, size_t count,
                     size_t size, uint8_t* to);

void pick_vectors(const uint8_t* row, std::span<const int> windows, const uint8_t* orders,
                  uint8_t* to);

template <size_t kVectorSize, auto kBlend>
TFREEL_INLINE size_t cover(const uint8_t* first, size_t stride, const int16_t* weights,
                           size_t count, size_t size, uint8_t* to) {
  if (size < kVectorSize) return 0;
  for (size_t next = 0; next < size; next += kVectorSize) {
    const size_t at = lesser(next, size - kVectorSize);  // the last vector overlaps
    kBlend(first + at, stride, weights, count, to + at);
  }
  return size;
}

}  // namespace tfreel
