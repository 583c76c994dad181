#include "jpeg_entropy.h"

#include <algorithm>

namespace tfreel {
namespace {

// Both end the loop over a block; the sum afterwards tells which of them it was.
constexpr uint8_t kInvalid = 64;
constexpr uint8_t kEndOfBlock = 128;

// The run up to and including the next 0xFF, or all of `from`.
Bytes next_run(Bytes from) {
  const auto* found = static_cast<const uint8_t*>(std::memchr(from.data(), 0xFF, from.size()));
  return found ? from.first(static_cast<size_t>(found - from.data()) + 1) : from;
}

}  // namespace

Unstuffed unstuff(Bytes from, uint8_t* to) {
  Unstuffed done;
  while (done.read < from.size()) {
    const Bytes run = next_run(from.subspan(done.read));
    append(to + done.written, run);
    done.read += run.size();
    done.written += run.size();
    if (done.read == from.size()) break;
    if (from[done.read] != 0) {
      --done.read;
      --done.written;
      break;
    }
    ++done.read;
  }
  std::memset(to + done.written, 0, kEntropySlack);
  return done;
}

uint8_t* stuff(Bytes from, uint8_t* to) {
  while (!from.empty()) {
    const Bytes run = next_run(from);
    to = append(to, run);
    if (run.back() == 0xFF) *to++ = 0;
    from = from.subspan(run.size());
  }
  return to;
}

HuffmanTable::Symbol HuffmanTable::describe(int length, uint8_t symbol) const {
  const int size = is_ac_ ? symbol & 15 : symbol;
  const auto bits = static_cast<uint8_t>(length + size);
  if (size > (is_ac_ ? 10 : 11)) return {1, kInvalid};
  if (!is_ac_) return {bits, symbol};
  if (symbol == 0) return {bits, kEndOfBlock};
  if (size == 0 && symbol != 0xF0) return {1, kInvalid};
  return {bits, static_cast<uint8_t>((symbol >> 4) + 1)};
}

bool HuffmanTable::build(Bytes codes, bool is_ac) {
  codes_ = codes;
  is_ac_ = is_ac;
  quick_.fill({0, 0});
  int code = 0, next = 16;
  for (int length = 1; length <= 16; ++length, code <<= 1) {
    if (length == kQuickBits + 1) {
      first_long_code_ = code;
      first_long_symbol_ = next;
    }
    const int count = codes[length - 1];
    if (code + count >= 1 << length) return false;  // the all-ones code must stay free
    for (int i = 0; i < count; ++i, ++code, ++next) {
      if (const int spare = kQuickBits - length; spare >= 0) {
        std::fill_n(&quick_[code << spare], 1 << spare, describe(length, codes[next]));
      }
    }
  }
  return true;
}

HuffmanTable::Symbol HuffmanTable::find_long(uint64_t bits) const {
  int code = first_long_code_, next = first_long_symbol_;
  for (int length = kQuickBits + 1; length <= 16; ++length) {
    const int count = codes_[length - 1];
    const int rank = static_cast<int>(bits >> (64 - length)) - code;
    if (rank >= 0 && rank < count) return describe(length, codes_[next + rank]);
    code = (code + count) << 1;
    next += count;
  }
  return {1, kInvalid};
}

bool HuffmanTable::take_dc(const uint8_t* data, size_t& position, int& predictor) const {
  const uint64_t bits = peek_bits(data, position);
  const auto [length, size] = find(bits);
  if (size == kInvalid) return false;
  position += length;
  const int mask = (1 << size) - 1;
  const int value = static_cast<int>(bits >> (64 - length)) & mask;
  predictor += value > mask / 2 ? value : value - mask;
  return true;
}

bool HuffmanTable::skip_ac(const uint8_t* data, size_t& position) const {
  size_t at = position;
  unsigned passed = 1;
  // A symbol takes at most 26 bits, so one load serves two. The next load is begun before it is
  // known how much of it will be needed, which keeps it off the critical path.
  uint64_t bits = peek_bits(data, at);
  while (true) {
    const uint64_t ahead = peek_bits(data, at + 56);
    const Symbol first = find(bits);
    at += first.bits;
    if ((passed += first.effect) >= 64) break;
    const Symbol second = find(bits << first.bits);
    at += second.bits;
    if ((passed += second.effect) >= 64) break;
    const int used = first.bits + second.bits;
    bits = (bits & ~uint64_t{255}) << used | ahead >> (56 - used);
  }
  position = at;
  return passed == 64 || passed > kEndOfBlock;
}

}  // namespace tfreel
