// Steps over and copies JPEG's Huffman-coded bits without reconstructing anything.
#pragma once

#include "jpeg_header.h"

namespace tfreel {

// Readers may run this far past the end before a block's bounds check stops them.
constexpr size_t kEntropySlack = 512;

// At least 57 bits from `position` on, the first of them highest.
inline uint64_t peek_bits(const uint8_t* data, size_t position) {
  return swap_bytes(load<uint64_t>(data + position / 8)) << position % 8;
}

// Copies `from` up to its first marker, dropping the zero that follows each 0xFF.
// `to` needs from.size() + kEntropySlack bytes.
struct Unstuffed {
  size_t read = 0, written = 0;
};
Unstuffed unstuff(Bytes from, uint8_t* to);

// The reverse. `to` needs twice the size. Returns the end.
uint8_t* stuff(Bytes from, uint8_t* to);

class HuffmanTable {
 public:
  // False if the codes are not a valid JPEG table.
  bool build(Bytes codes, bool is_ac);

  // Reads one DC difference and adds it to `predictor`.
  bool take_dc(const uint8_t* data, size_t& position, int& predictor) const;
  // Steps over the 63 other coefficients of a block.
  bool skip_ac(const uint8_t* data, size_t& position) const;

 private:
  static constexpr int kQuickBits = 11;
  struct Symbol {
    uint8_t bits;    // of the code and the value after it; 0 if the code is not in `quick_`
    uint8_t effect;  // DC: the value's bits. AC: coefficients passed
  };
  Symbol describe(int length, uint8_t symbol) const;
  Symbol find_long(uint64_t bits) const;
  Symbol find(uint64_t bits) const {
    const Symbol symbol = quick_[bits >> (64 - kQuickBits)];
    if (symbol.bits) [[likely]]
      return symbol;
    return find_long(bits);
  }

  Bytes codes_;
  bool is_ac_ = false;
  std::array<Symbol, 1 << kQuickBits> quick_;
  int first_long_code_ = 0, first_long_symbol_ = 0;
};

class BitWriter {
 public:
  // `to` needs 8 bytes more than are written.
  explicit BitWriter(uint8_t* to) : at_(to) {}

  // The highest `count` bits of `bits`; at most 56.
  void put(uint64_t bits, size_t count) {
    pending_ |= (bits & ~(~uint64_t{0} >> count)) >> used_;
    used_ += count;
    store(at_, swap_bytes(pending_));
    at_ += used_ / 8;
    pending_ <<= used_ & 56;
    used_ %= 8;
  }

  void copy(const uint8_t* data, size_t from, size_t to) {
    for (; to - from >= 56; from += 56) put(peek_bits(data, from), 56);
    put(peek_bits(data, from), to - from);
  }

  uint8_t* finish() {
    put(~uint64_t{0}, (8 - used_) % 8);
    return at_;
  }

 private:
  uint8_t* at_;
  uint64_t pending_ = 0;
  size_t used_ = 0;
};

}  // namespace tfreel
