// Look-up tables for JPEG's Huffman codes.
#pragma once

#include <array>
#include <vector>

#include "base/bytes.h"

namespace tfreel {

// What a block's next bits hold: one symbol with its value, or two. The code tells the sign of the
// last one's value, so that value is all the bits as a number, plus `bias`.
struct Symbols {
  static constexpr uint8_t kUnknown = 64;  // for an advance: a long code, or none at all
  static constexpr uint8_t kEndOfBlock = 128;

  uint8_t bits;
  uint8_t advance;  // coefficients passed
  uint8_t first_bits, first_advance;
  int16_t first_value;
  int16_t bias;

  int16_t last_value(uint64_t from) const {
    return static_cast<int16_t>((from >> (-bits & 63)) + static_cast<uint16_t>(bias));
  }
};

class HuffmanTable {
 public:
  static constexpr int kAcBits = 11, kDcBits = 9;  // that one look-up sees
  static constexpr int kMostQuickBits = 18;        // that it takes, so one load serves three

  // False if the codes are not a valid JPEG table. Building the same table again costs nothing.
  bool build(Bytes codes, bool is_ac);
  // One symbol of any length, from the highest bit on.
  Symbols find_slowly(uint64_t bits) const;

  std::array<Symbols, 1 << kAcBits> quick;

 private:
  Symbols describe(uint32_t code, int length, uint8_t symbol, bool is_positive) const;
  void add_second_symbols();

  std::vector<uint8_t> codes_;
  bool is_ac_ = false;
};

}  // namespace tfreel
