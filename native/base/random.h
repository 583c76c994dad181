// Randomness computed from counters, so that threads and timing cannot change it.
// Saved loader states depend on every constant here.
#pragma once

#include <algorithm>
#include <bit>

#include "base/portable.h"

namespace tfreel {

class Draws {
 public:
  explicit Draws(uint64_t seed) : seed_(seed) {}

  uint64_t bits() { return hash_counter(seed_, used_++); }
  double unit() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  double between(double low, double high) { return low + (high - low) * unit(); }
  int up_to(int highest) { return static_cast<int>(unit() * (highest + 1.0)); }

 private:
  uint64_t seed_;
  uint64_t used_ = 0;
};

// Where a shuffle of [0, size) sends `position`: a Feistel cipher, applied again until the result
// is in range. Under 8 bits such a cipher cannot reach all orders evenly.
inline uint64_t permute(uint64_t position, uint64_t size, uint64_t key) {
  if (size < 2) return position;
  const int bits = std::max(8, static_cast<int>(std::bit_width(size - 1)));
  const int low_bits = bits / 2;
  const uint64_t low_mask = (uint64_t{1} << low_bits) - 1;
  const uint64_t high_mask = (uint64_t{1} << (bits - low_bits)) - 1;
  const uint64_t rounds = bits < 14 ? 12 : 6;
  do {
    uint64_t low = position & low_mask, high = position >> low_bits;
    for (uint64_t round = 0; round < rounds; round += 2) {
      high = (high + hash_counter(key, low << 4 | round)) & high_mask;
      low = (low + hash_counter(key, high << 4 | (round + 1))) & low_mask;
    }
    position = high << low_bits | low;
  } while (position >= size);
  return position;
}

}  // namespace tfreel
