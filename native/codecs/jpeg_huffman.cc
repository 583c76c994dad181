#include "codecs/jpeg_huffman.h"

#include <algorithm>

namespace tfreel {
namespace {

constexpr Symbols kNotQuick{0, Symbols::kUnknown, 0, Symbols::kUnknown, 0, 0};

bool are_valid(Bytes codes, bool is_ac) {
  for (int length = 1, code = 0; length <= 16; ++length, code <<= 1) {
    if ((code += codes[length - 1]) >= 1 << length) return false;  // all ones must stay free
  }
  return is_ac || std::all_of(codes.begin() + 16, codes.end(), [](int size) { return size < 16; });
}

}  // namespace

Symbols HuffmanTable::describe(uint32_t code, int length, uint8_t symbol, bool is_positive) const {
  const int size = symbol & 15;
  if (size > (is_ac_ ? 10 : 11) || (!size && symbol && symbol != 0xF0)) return kNotQuick;
  const auto bits = static_cast<uint8_t>(length + size);
  const auto advance =
      static_cast<uint8_t>(is_ac_ && !symbol ? Symbols::kEndOfBlock : (symbol >> 4) + 1);
  const uint32_t bias = (is_positive ? 0 : 1 - (1u << size)) - (code << size);
  return {bits, advance, bits, advance, 0, static_cast<int16_t>(bias)};
}

bool HuffmanTable::build(Bytes codes, bool is_ac) {
  if (is_ac == is_ac_ && as_text(codes) == as_text(codes_)) return true;
  if (!are_valid(codes, is_ac)) return false;
  codes_.assign(codes.begin(), codes.end());
  is_ac_ = is_ac;
  const int width = is_ac ? kAcBits : kDcBits;
  Symbols* to = quick.data();
  for (int length = 1, code = 0, next = 16; length <= width; ++length, code <<= 1) {
    for (int i = 0; i < codes[length - 1]; ++i, ++code, ++next) {
      const int count = 1 << (width - length), size = codes[next] & 15;
      if (length + size > kMostQuickBits || (size && count == 1)) {
        to = std::fill_n(to, count, kNotQuick);
      } else {
        to = std::fill_n(to, count / 2, describe(code, length, codes[next], false));
        to = std::fill_n(to, count - count / 2, describe(code, length, codes[next], true));
      }
    }
  }
  std::fill(to, quick.data() + (1 << width), kNotQuick);
  if (is_ac) add_second_symbols();
  return true;
}

// Wherever a symbol leaves room for the code and the sign of another.
void HuffmanTable::add_second_symbols() {
  constexpr size_t kCount = 1 << kAcBits;
  const auto singles = quick;
  for (size_t at = 0; at < kCount;) {
    const Symbols first = singles[at];
    if (first.advance >= Symbols::kUnknown || first.bits >= kAcBits) {
      ++at;
      continue;
    }
    const uint32_t prefix = static_cast<uint32_t>(at) >> (kAcBits - first.bits);
    const auto value = static_cast<int16_t>(prefix + static_cast<uint16_t>(first.bias));
    const size_t step = size_t{1} << first.bits;
    for (size_t rest = 0; rest < kCount; rest += step, ++at) {
      const Symbols second = singles[rest];
      // The bits that are not seen must not matter.
      const bool is_known = load<uint64_t>(&second) == load<uint64_t>(&singles[rest + step - 1]);
      if (!is_known || !second.bits || first.bits + second.bits > kMostQuickBits) continue;
      quick[at] = {
          static_cast<uint8_t>(first.bits + second.bits),
          static_cast<uint8_t>(first.advance + second.advance),
          first.bits,
          first.advance,
          value,
          static_cast<int16_t>(static_cast<uint16_t>(second.bias) - (prefix << second.bits))};
    }
  }
}

Symbols HuffmanTable::find_slowly(uint64_t bits) const {
  for (uint32_t length = 1, first = 0, next = 16; length <= 16; ++length) {
    const uint32_t count = codes_[length - 1], code = static_cast<uint32_t>(bits >> (64 - length));
    if (code - first < count) {
      return describe(code, length, codes_[next + code - first], bits << length >> 63);
    }
    first = (first + count) << 1;
    next += count;
  }
  return kNotQuick;
}

}  // namespace tfreel
