// Steps over, copies and decodes JPEG's Huffman-coded bits.
#pragma once

#include "codecs/jpeg_header.h"
#include "codecs/seek_points.h"

namespace tfreel {

// Readers may run this far past the end before a block's bounds check stops them.
constexpr size_t kEntropySlack = 512;
// From this many bytes on, building leaps saves more than it costs.
constexpr size_t kLongSkip = 16 << 10;

// At least 57 bits from `position` on, the first of them highest.
inline uint64_t peek_bits(const uint8_t* data, size_t position) {
  return swap_bytes(load<uint64_t>(data + position / 8)) << position % 8;
}

// Puts a zero after each 0xFF. `to` needs twice the size. Returns the end.
uint8_t* stuff(Bytes from, uint8_t* to);

class HuffmanTable {
 public:
  // False if the codes are not a valid JPEG table.
  bool build(Bytes codes, bool is_ac);
  // Lets skip_ac pass several symbols at a step. It pays only on a long scan.
  void build_leaps();

  // Reads one DC difference and adds it to `predictor`.
  bool take_dc(const uint8_t* data, size_t& position, int& predictor) const;
  // Steps over the 63 other coefficients of a block.
  bool skip_ac(const uint8_t* data, size_t& position) const;
  // Reads them into a block of zeros, in natural order.
  bool take_ac(const uint8_t* data, size_t& position, int16_t* block) const;

 private:
  static constexpr int kQuickBits = 11;
  struct Symbol {
    uint8_t bits;    // of the code and the value after it; 0 if the code is not in `quick_`
    uint8_t effect;  // coefficients passed
    uint16_t mask;   // of the value's bits

    int value(uint64_t from) const {
      const int stored = static_cast<int>(from >> (64 - bits)) & mask;
      return stored - (mask & -(2 * stored <= mask));  // no branch: the sign is a coin toss
    }
  };
  template <class Take>
  bool read_ac(const uint8_t* data, size_t& position, Take take) const;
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
  std::array<Symbol, 1 << kQuickBits> quick_, leaps_;
  bool has_leaps_ = false;
  int first_long_code_ = 0, first_long_symbol_ = 0;
};

// The tables that a plain scan uses.
struct ScanTables {
  bool build(const JpegHeader& header);

  std::array<HuffmanTable, 4> dc, ac;
  std::array<bool, 4> dc_used, ac_used;
};

// Reads a plain scan MCU by MCU.
class ScanReader {
 public:
  // `header` must outlive the calls that follow. False if the scan is not plain.
  bool open(const JpegHeader& header);
  // Takes data from the byte in which the MCU before `mcu` ends, and returns what follows it.
  Bytes start(Bytes stuffed, size_t mcu);
  void expect_long_skip();

  // With `blocks`, one zeroed block for each in the MCU, it stores the coefficients.
  // False at an invalid code or a misplaced marker, or if the data has run out.
  bool next(int16_t (*const* blocks)[64]);
  // Steps over padding and a restart marker. False if they do not come next.
  bool restart();

  bool has_run_out() const { return position > 8 * run_ends_[restarts]; }
  // Nothing but padding is left, and the end marker follows.
  bool is_at_end() const {
    return restarts + 1 == run_ends_.size() && 8 * data.size() - position < 8 && has_end_marker_;
  }

  ScanTables tables;
  Bytes data;  // without stuffed zeros and restart markers
  size_t position = 0;
  std::array<int, 3> predictors{};
  size_t restarts = 0, mcus_until_restart = 0;

 private:
  const JpegHeader* header_ = nullptr;
  Scratch memory_;
  std::vector<size_t> run_ends_;  // where in `data` each marker stood
  bool has_end_marker_ = false;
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
