#include "codecs/jpeg_scan.h"

#include <algorithm>
#include <cstdlib>

#include "base/cpu.h"
#include "codecs/jpeg_math.h"
#include "codecs/seek_points.h"

namespace tfreel {
namespace {

constexpr size_t kSlack = 512;  // a block may run this far past the end before that is noticed
constexpr int kLookUpsALoad = 3;

// For each count of coefficients passed, where the last of them lies. Whatever is past the block
// lands on the next one's first place, which is written later.
constexpr std::array<uint8_t, 256> kPlaces = [] {
  std::array<uint8_t, 256> places{};
  places.fill(64);
  std::copy_n(kZigzag, 64, &places[1]);
  return places;
}();

// At least 57 bits, the first of them highest.
inline uint64_t peek(const uint8_t* data, size_t position) {
  return swap_bytes(load<uint64_t>(data + position / 8)) << position % 8;
}

template <bool kStores>
inline bool begin_block(BitStream& stream) {
  const uint64_t bits = peek(stream.data, stream.position);
  const HuffmanTable& table = *stream.codes->dc;
  Symbols found = table.quick[bits >> (64 - HuffmanTable::kDcBits)];
  if (!found.bits) [[unlikely]] {
    if (!(found = table.find_slowly(bits)).bits) return false;
  }
  stream.position += found.bits;
  stream.passed = 1;
  const int value = stream.predictors[stream.codes->component] += found.last_value(bits);
  if (kStores) stream.block[0] = static_cast<int16_t>(value);
  return std::abs(value) < kPredictorLimit;
}

enum class Turn { kGoesOn, kFinished, kFailed };

template <bool kStores>
inline Turn end_block(BitStream& stream) {
  if (stream.position > stream.end) return Turn::kFailed;
  stream.codes = stream.codes->next;
  if (kStores) stream.block += 64;
  if (!--stream.blocks_left) return Turn::kFinished;
  return begin_block<kStores>(stream) ? Turn::kGoesOn : Turn::kFailed;
}

template <bool kStores>
Turn take_long_code(BitStream& stream) {
  const uint64_t bits = peek(stream.data, stream.position);
  const Symbols found = stream.codes->ac->find_slowly(bits);
  stream.position += found.bits;
  const unsigned passed = stream.passed += found.advance;
  if (kStores) stream.block[kPlaces[passed]] = found.last_value(bits);
  if (passed < 64) return Turn::kGoesOn;
  return passed == 64 || passed > Symbols::kEndOfBlock ? end_block<kStores>(stream) : Turn::kFailed;
}

// Reads what one load holds, or up to the end of the block.
template <bool kStores>
inline Turn take_turn(BitStream& stream) {
  const Symbols* const table = stream.codes->ac->quick.data();
  int16_t* const block = stream.block;
  size_t position = stream.position;
  unsigned passed = stream.passed;
  uint64_t bits = peek(stream.data, position);
  TFREEL_UNROLL
  for (int i = 0; i < kLookUpsALoad; ++i) {
    const Symbols& found = table[bits >> (64 - HuffmanTable::kAcBits)];
    const unsigned length = found.bits;
    const unsigned first = passed + found.first_advance, last = passed + found.advance;
    if (kStores) {
      const int16_t first_value = found.first_value, last_value = found.last_value(bits);
      block[kPlaces[first]] = first_value;
      block[kPlaces[last]] = last_value;
    }
    if (last >= 64) [[unlikely]] {
      // A full block has no end mark, so what seemed a second symbol may be the next block's.
      const bool is_full = first == 64;
      if (!(is_full | (last == 64) | ((last > Symbols::kEndOfBlock) & !(first & 64))))
          [[unlikely]] {
        stream.position = position, stream.passed = passed;
        return length ? Turn::kFailed : take_long_code<kStores>(stream);
      }
      stream.position = position + length - ((length - found.first_bits) & -unsigned{is_full});
      return end_block<kStores>(stream);
    }
    passed = last;
    position += length;
    bits <<= length;
  }
  stream.position = position, stream.passed = passed;
  return Turn::kGoesOn;
}

template <bool kStores, size_t... kNumbers>
std::optional<size_t> take_turns(BitStream* const* streams) {
  std::optional<size_t> finished;
  vectorised([streams, &finished] {  // for the shifts that come with AVX2
    BitStream* const own[] = {streams[kNumbers]...};
    for (BitStream* stream : own) {
      if (!stream->passed && !begin_block<kStores>(*stream)) return;
    }
    const auto goes_on = [&](size_t number) {
      const Turn turn = take_turn<kStores>(*own[number]);
      if (turn == Turn::kFinished) finished = number;
      return turn == Turn::kGoesOn;
    };
    while ((goes_on(kNumbers) && ...)) continue;
  });
  return finished;
}

}  // namespace

std::optional<size_t> read_blocks(std::span<BitStream* const> streams) {
  constexpr decltype(&take_turns<true, 0>) kByCount[] = {
      take_turns<true, 0>, take_turns<true, 0, 1>, take_turns<true, 0, 1, 2>,
      take_turns<true, 0, 1, 2, 3>};
  return kByCount[streams.size() - 1](streams.data());
}

bool skip_blocks(BitStream& stream) {
  BitStream* const only = &stream;
  return take_turns<false, 0>(&only).has_value();
}

bool ScanCodes::build(const JpegHeader& header) {
  const auto table = [](std::unique_ptr<HuffmanTable>& slot, Bytes codes, bool is_ac) {
    if (!slot) slot = std::make_unique<HuffmanTable>();
    return slot->build(codes, is_ac) ? slot.get() : nullptr;
  };
  count = 0;
  for (size_t c = 0; c < header.components.size(); ++c) {
    const JpegComponent& own = header.components[c];
    const HuffmanTable* dc = table(dc_[own.dc_table], header.dc_codes[own.dc_table], false);
    const HuffmanTable* ac = table(ac_[own.ac_table], header.ac_codes[own.ac_table], true);
    if (!dc || !ac) return false;
    for (int i = 0; i < own.across * own.down; ++i, ++count) {
      blocks[count] = {dc, ac, c, blocks.data() + count + 1};
    }
  }
  blocks[count - 1].next = blocks.data();
  return true;
}

void ScanReader::start(const JpegHeader& header, const ScanCodes& codes, Bytes stuffed, size_t mcu,
                       size_t first_bit, const std::array<int, 3>& predictors) {
  codes_ = &codes;
  interval_ = header.restart_interval;
  const size_t passed = interval_ && mcu ? (mcu - 1) / interval_ : 0;
  mcus_until_restart_ = interval_ ? (passed + 1) * interval_ - mcu : SIZE_MAX;
  uint8_t* const plain = memory_.reserve(stuffed.size() + kSlack);
  size_t size = 0;
  stuffed_.clear();
  run_ends_.clear();
  while (!stuffed.empty()) {
    const size_t run = as_text(stuffed).find('\xFF');
    const size_t copied = run < stuffed.size() - 1 ? run : stuffed.size();
    append(plain + size, stuffed.first(copied));
    size += copied;
    if ((stuffed = stuffed.subspan(copied)).empty()) break;
    if (stuffed[1] == 0) {
      stuffed_.push_back(size);
      plain[size++] = 0xFF;
    } else if (interval_ && stuffed[1] == 0xD0 + (passed + run_ends_.size()) % 8) {
      run_ends_.push_back(size);
    } else {
      break;
    }
    stuffed = stuffed.subspan(2);
  }
  run_ends_.push_back(size);
  std::memset(plain + size, 0, kSlack);
  rest_ = stuffed;
  zeros_passed_ = restarts_ = 0;
  stream = {plain, first_bit, 8 * run_ends_[0], codes.blocks.data(), nullptr, 0, 0, predictors};
}

bool ScanReader::restart() {
  if (restarts_ + 1 == run_ends_.size() || stream.end - stream.position >= 8) return false;
  stream.position = stream.end;
  stream.end = 8 * run_ends_[++restarts_];
  stream.predictors = {};
  mcus_until_restart_ = interval_;
  return true;
}

size_t ScanReader::expect(size_t mcus, int16_t* blocks) {
  if (!mcus_until_restart_ && !restart()) return 0;
  mcus = std::min(mcus, mcus_until_restart_);
  mcus_until_restart_ -= mcus;
  stream.block = blocks;
  stream.passed = 0;
  stream.blocks_left = mcus * codes_->count;
  return mcus;
}

std::optional<uint64_t> ScanReader::seek_point() {
  while (zeros_passed_ < stuffed_.size() && stuffed_[zeros_passed_] < stream.position / 8) {
    ++zeros_passed_;
  }
  uint64_t point = stream.position + 8 * zeros_passed_ + 16 * restarts_;
  if (point >> kPositionBits) return {};
  for (size_t c = 0; c < 3; ++c) {
    const auto biased = static_cast<uint64_t>(stream.predictors[c] + kPredictorLimit);
    point |= biased << (kPositionBits + kPredictorBits * c);
  }
  return point;
}

bool ScanReader::is_at_end() const {
  return restarts_ + 1 == run_ends_.size() && stream.end - stream.position < 8 &&
         as_text(rest_).starts_with("\xFF\xD9");
}

}  // namespace tfreel
