#include "codecs/jpeg_entropy.h"

#include <algorithm>
#include <cstdlib>

namespace tfreel {
namespace {

// Both end the loop over a block; the sum afterwards tells which of them it was.
constexpr uint8_t kInvalid = 64;
constexpr uint8_t kEndOfBlock = 128;

// For each count of coefficients passed, where the last of them lies in the block. An end of block
// lands on the final place, and writes there the zero that it holds already.
constexpr std::array<uint8_t, 256> kPlaces = [] {
  std::array<uint8_t, 256> places{};
  places.fill(63);
  for (int diagonal = 0, passed = 1; diagonal < 15; ++diagonal) {
    for (int i = std::max(0, diagonal - 7); i <= std::min(diagonal, 7); ++i) {
      const int row = diagonal % 2 ? i : diagonal - i;
      places[passed++] = static_cast<uint8_t>(8 * row + diagonal - row);
    }
  }
  return places;
}();

// The run up to and including the next 0xFF, or all of `from`.
Bytes next_run(Bytes from) {
  const auto* found = static_cast<const uint8_t*>(std::memchr(from.data(), 0xFF, from.size()));
  return found ? from.first(static_cast<size_t>(found - from.data()) + 1) : from;
}

// Copies `from` up to its first marker, dropping the zero that follows each 0xFF. Both advance.
void unstuff(Bytes& from, uint8_t*& to) {
  while (!from.empty()) {
    const Bytes run = next_run(from);
    const bool is_last = run.size() == from.size();
    const bool is_marker = !is_last && from[run.size()] != 0;
    to = append(to, run) - is_marker;
    from = from.subspan(is_marker ? run.size() - 1 : run.size() + !is_last);
    if (is_marker) return;
  }
}

}  // namespace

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
  if (size > (is_ac_ ? 10 : 11)) return {1, kInvalid, 0};
  const auto mask = static_cast<uint16_t>((1 << size) - 1);
  if (!is_ac_) return {bits, 1, mask};
  if (symbol == 0) return {bits, kEndOfBlock, 0};
  if (size == 0 && symbol != 0xF0) return {1, kInvalid, 0};
  return {bits, static_cast<uint8_t>((symbol >> 4) + 1), mask};
}

bool HuffmanTable::build(Bytes codes, bool is_ac) {
  codes_ = codes;
  is_ac_ = is_ac;
  has_leaps_ = false;
  quick_.fill({});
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

// A leap joins every symbol whose code lies within the bits looked at, up to an end of block.
void HuffmanTable::build_leaps() {
  for (size_t index = 0; index < leaps_.size(); ++index) {
    Symbol leap = quick_[index];
    while (leap.bits && leap.bits < kQuickBits && leap.effect < 32) {
      const Symbol next = quick_[index << leap.bits & (leaps_.size() - 1)];
      const int code_end = leap.bits + next.bits - static_cast<int>(std::bit_width(next.mask));
      if (!next.bits || next.effect == kInvalid || code_end > kQuickBits) break;
      leap.bits = static_cast<uint8_t>(leap.bits + next.bits);
      leap.effect = static_cast<uint8_t>(leap.effect + next.effect);
    }
    leaps_[index] = leap.bits ? leap : Symbol{0, kInvalid, 0};
  }
  has_leaps_ = true;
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
  return {1, kInvalid, 0};
}

bool HuffmanTable::take_dc(const uint8_t* data, size_t& position, int& predictor) const {
  const uint64_t bits = peek_bits(data, position);
  const Symbol symbol = find(bits);
  position += symbol.bits;
  predictor += symbol.value(bits);
  return symbol.effect != kInvalid && std::abs(predictor) < kPredictorLimit;
}

template <class Take>
bool HuffmanTable::read_ac(const uint8_t* data, size_t& position, Take take) const {
  size_t at = position;
  unsigned passed = 1;
  // A symbol takes at most 26 bits, so one load serves two. The next load is begun before it is
  // known how much of it will be needed, which keeps it off the critical path.
  uint64_t bits = peek_bits(data, at);
  while (true) {
    const uint64_t ahead = peek_bits(data, at + 56);
    const Symbol first = take(bits, passed);
    at += first.bits;
    if ((passed += first.effect) >= 64) break;
    const Symbol second = take(bits << first.bits, passed);
    at += second.bits;
    if ((passed += second.effect) >= 64) break;
    const int used = first.bits + second.bits;
    bits = bits << used | ahead >> (56 - used);
  }
  position = at;
  return passed == 64 || passed > kEndOfBlock;
}

bool HuffmanTable::skip_ac(const uint8_t* data, size_t& position) const {
  if (!has_leaps_) {
    return read_ac(data, position, [this](uint64_t bits, unsigned) { return find(bits); });
  }
  return read_ac(data, position, [this](uint64_t bits, unsigned passed) {
    // A full block has no end mark, so a leap must not reach its last coefficient.
    const Symbol leap = leaps_[bits >> (64 - kQuickBits)];
    if (passed + leap.effect % kEndOfBlock < 64) [[likely]]
      return leap;
    return find(bits);
  });
}

bool HuffmanTable::take_ac(const uint8_t* data, size_t& position, int16_t* block) const {
  return read_ac(data, position, [this, block](uint64_t bits, unsigned passed) {
    const Symbol symbol = find(bits);
    block[kPlaces[passed + symbol.effect]] = static_cast<int16_t>(symbol.value(bits));
    return symbol;
  });
}

void ScanReader::expect_long_skip() {
  for (size_t i = 0; i < 4; ++i) {
    if (tables.ac_used[i]) tables.ac[i].build_leaps();
  }
}

bool ScanTables::build(const JpegHeader& header) {
  if (!header.is_plain) return false;
  dc_used = ac_used = {};
  for (const JpegComponent& component : header.components) {
    dc_used[component.dc_table] = ac_used[component.ac_table] = true;
  }
  for (size_t i = 0; i < 4; ++i) {
    if (dc_used[i] && !dc[i].build(header.dc_codes[i], false)) return false;
    if (ac_used[i] && !ac[i].build(header.ac_codes[i], true)) return false;
  }
  return true;
}

bool ScanReader::open(const JpegHeader& header) {
  header_ = &header;
  return tables.build(header);
}

Bytes ScanReader::start(Bytes stuffed, size_t mcu) {
  const size_t interval = header_->restart_interval;
  const size_t passed = interval && mcu ? (mcu - 1) / interval : 0;
  uint8_t* const plain = memory_.reserve(stuffed.size() + kEntropySlack);
  uint8_t* end = plain;
  run_ends_.clear();
  while (true) {
    unstuff(stuffed, end);
    const size_t next_marker = 0xFFD0 + (passed + run_ends_.size()) % 8;
    run_ends_.push_back(static_cast<size_t>(end - plain));
    if (!interval || stuffed.empty() || load_big16(stuffed.data()) != next_marker) break;
    stuffed = stuffed.subspan(2);
  }
  std::memset(end, 0, kEntropySlack);
  has_end_marker_ = as_text(stuffed).starts_with("\xFF\xD9");
  data = {plain, end};
  position = restarts = 0;
  predictors = {};
  mcus_until_restart = interval ? (passed + 1) * interval - mcu : SIZE_MAX;
  return stuffed;
}

bool ScanReader::restart() {
  if (restarts + 1 == run_ends_.size() || ceil_div<size_t>(position, 8) != run_ends_[restarts]) {
    return false;
  }
  position = 8 * run_ends_[restarts++];
  predictors = {};
  mcus_until_restart = header_->restart_interval;
  return true;
}

bool ScanReader::next(int16_t (*const* blocks)[64]) {
  if (!mcus_until_restart && !restart()) return false;
  --mcus_until_restart;
  for (size_t c = 0; c < header_->components.size(); ++c) {
    const JpegComponent& component = header_->components[c];
    const HuffmanTable &dc = tables.dc[component.dc_table], &ac = tables.ac[component.ac_table];
    for (int left = component.across * component.down; left; --left) {
      if (!dc.take_dc(data.data(), position, predictors[c])) return false;
      int16_t* block = blocks ? **blocks++ : nullptr;
      if (block) block[0] = static_cast<int16_t>(predictors[c]);
      const bool is_valid =
          block ? ac.take_ac(data.data(), position, block) : ac.skip_ac(data.data(), position);
      if (!is_valid || has_run_out()) return false;
    }
  }
  return true;
}

}  // namespace tfreel
