// A JPEG's seek points: their spacing in MCUs (2 bytes), then 8 bytes each, row by row, and one for
// the end. 28 bits hold the position in the stuffed data, and 12 bits each DC predictor. Where a
// restart marker falls on a seek point, those are the values before it and its padding.
#pragma once

#include "base/portable.h"

namespace tfreel {

constexpr uint32_t kSpacingSize = 2, kSeekPointSize = 8;
constexpr int kPositionBits = 28, kPredictorBits = 12;
constexpr uint32_t kBytesPerSeekPointByte = 23;  // so they take under 5%, with their index
// No DC value of an 8-bit picture reaches this.
constexpr int kPredictorLimit = 2048;

inline uint32_t position_of(uint64_t point) {
  return static_cast<uint32_t>(point) & ((1u << kPositionBits) - 1);
}

inline int predictor_of(uint64_t point, int component) {
  const uint64_t biased = point >> (kPositionBits + kPredictorBits * component) & 0xFFF;
  return static_cast<int>(biased) - kPredictorLimit;
}

}  // namespace tfreel
