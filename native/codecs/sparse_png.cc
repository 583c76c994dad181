// One deflate block with one fixed code, in which the longest match takes a single bit. A run is a
// literal and then matches at distance 1, so 258 zeros take two zero bits.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "codecs/sparse_mask.h"

namespace tfreel {
namespace {

constexpr int kEndOfBlock = 256, kLongest = 285, kSymbols = 286, kMostBits = 11;
constexpr size_t kLongestRun = 258, kShortestRun = 3;
constexpr std::array<uint16_t, 28> kRunStarts = {3,  4,  5,  6,   7,   8,   9,   10, 11, 13,
                                                 15, 17, 19, 23,  27,  31,  35,  43, 51, 59,
                                                 67, 83, 99, 115, 131, 163, 195, 227};
constexpr uint8_t kSignature[] = {0x89, 'P', 'N', 'G', '\r', '\n', 0x1A, '\n'};
constexpr size_t kStreamStart = 41, kAfterStream = 16;  // around the one IDAT chunk's data

int extra_bits(int symbol) { return std::max(0, (symbol - 261) / 4); }

int code_length(int symbol) {
  if (symbol < 256) return symbol < 2 ? 3 : symbol < 4 ? 10 : 11;
  return symbol == kLongest ? 1 : symbol < 259 ? 7 : 8;
}

struct Code {
  uint32_t bits = 0;  // in the order in which they are written
  int length = 0;
};

std::vector<Code> canonical_codes(const std::vector<int>& lengths) {
  std::vector<Code> codes(lengths.size());
  uint32_t next = 0;
  for (int length = 1; length <= kMostBits; ++length, next <<= 1) {
    for (size_t symbol = 0; symbol < lengths.size(); ++symbol) {
      if (lengths[symbol] != length) continue;
      for (int i = 0; i < length; ++i) codes[symbol].bits |= (next >> i & 1) << (length - 1 - i);
      codes[symbol].length = length;
      ++next;
    }
  }
  return codes;
}

struct BitWriter {
  std::vector<uint8_t> bytes;
  size_t count = 0;

  void skip(size_t zeros) { bytes.resize(((count += zeros) + 7) / 8); }
  void put(Code code) {
    size_t at = count / 8;
    uint32_t bits = code.bits << count % 8;
    for (skip(code.length); bits; bits >>= 8) bytes[at++] |= static_cast<uint8_t>(bits);
  }
};

struct Tables {
  std::vector<Code> codes;
  std::array<uint16_t, 1 << kMostBits> symbols;  // by the next bits
  BitWriter header;                              // zlib's, and the block's
  std::array<uint32_t, 256> crcs;

  Tables() {
    std::vector<int> lengths;
    for (int symbol = 0; symbol < kSymbols; ++symbol) lengths.push_back(code_length(symbol));
    codes = canonical_codes(lengths);
    for (uint16_t symbol = 0; symbol < kSymbols; ++symbol) {
      const auto [bits, length] = codes[symbol];
      for (size_t i = bits; i < symbols.size(); i += size_t{1} << length) symbols[i] = symbol;
    }
    lengths.insert(lengths.end(), {1, 1});  // of the distances 1 and 2
    write_header(lengths);
    for (uint32_t i = 0; i < crcs.size(); ++i) {
      crcs[i] = i;
      for (int bit = 0; bit < 8; ++bit) crcs[i] = crcs[i] >> 1 ^ (crcs[i] & 1 ? 0xEDB88320 : 0);
    }
  }

  // RFC 1951, section 3.2.7.
  void write_header(const std::vector<int>& lengths) {
    constexpr int kRepeat = 16;
    const std::vector<int> own = {0, 3, 0, 4, 0, 0, 0, 4, 4, 0, 4, 3, 0, 0, 0, 0, 1, 0, 0};
    const std::vector<Code> own_codes = canonical_codes(own);
    for (const Code part : {Code{0x0178, 16}, {5, 3}, {kSymbols - 257, 5}, {1, 5}, {14, 4}}) {
      header.put(part);
    }
    for (const int i : {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1}) {
      header.put({static_cast<uint32_t>(own[i]), 3});
    }
    for (size_t i = 0; i < lengths.size();) {
      uint32_t same = 0;
      while (i && same < 6 && i + same < lengths.size() && lengths[i + same] == lengths[i - 1]) {
        ++same;
      }
      header.put(own_codes[same < 3 ? lengths[i] : kRepeat]);
      if (same >= 3) header.put({same - 3, 2});
      i += same < 3 ? 1 : same;
    }
  }
};

const Tables& tables() {
  static const Tables built;
  return built;
}

struct Adler {
  uint64_t low = 1, high = 0;

  void add(uint64_t value, uint64_t count) {
    high = (high + count * low + count * (count + 1) / 2 % 65521 * value) % 65521;
    low = (low + count * value) % 65521;
  }
  uint32_t sum() const { return static_cast<uint32_t>(high << 16 | low); }
};

class RunWriter {
 public:
  void add(uint8_t value, size_t count) {
    if (count && value != value_) flush(), value_ = value;
    count_ += count;
  }

  std::vector<uint8_t> finish(uint32_t& checksum) {
    flush();
    bits_.put(tables().codes[kEndOfBlock]);
    checksum = adler_.sum();
    return std::move(bits_.bytes);
  }

 private:
  void flush() {
    if (!count_) return;
    const std::vector<Code>& codes = tables().codes;
    adler_.add(value_, count_);
    bits_.put(codes[value_]);
    bits_.skip(2 * ((count_ - 1) / kLongestRun));
    const size_t rest = (count_ - 1) % kLongestRun;
    if (rest < kShortestRun) {
      for (size_t i = 0; i < rest; ++i) bits_.put(codes[value_]);
    } else {
      const auto start = std::upper_bound(kRunStarts.begin(), kRunStarts.end(), rest) - 1;
      const int symbol = static_cast<int>(start - kRunStarts.begin()) + 257;
      bits_.put(codes[symbol]);
      bits_.put({static_cast<uint32_t>(rest - *start), extra_bits(symbol) + 1});
    }
    count_ = 0;
  }

  BitWriter bits_ = tables().header;
  Adler adler_;
  uint8_t value_ = 0;
  size_t count_ = 0;
};

uint32_t chunk_crc(Bytes bytes) {
  const auto& crcs = tables().crcs;
  uint32_t crc = ~0u;
  for (const uint8_t byte : bytes) crc = crcs[(crc ^ byte) & 255] ^ crc >> 8;
  return ~crc;
}

void put_number(std::vector<uint8_t>& to, size_t number) {
  for (int shift = 24; shift >= 0; shift -= 8) to.push_back(static_cast<uint8_t>(number >> shift));
}

uint32_t number_at(Bytes bytes, size_t at) {
  uint32_t number = 0;
  for (const uint8_t byte : bytes.subspan(at, 4)) number = number << 8 | byte;
  return number;
}

void put_chunk(std::vector<uint8_t>& png, const char* name, Bytes data) {
  put_number(png, data.size());
  png.insert(png.end(), name, name + 4);
  png.insert(png.end(), data.begin(), data.end());
  put_number(png, chunk_crc(Bytes(png).last(data.size() + 4)));
}

std::vector<uint8_t> png_of(int height, int width, Bytes stream) {
  std::vector<uint8_t> png(std::begin(kSignature), std::end(kSignature)), header;
  put_number(header, width);
  put_number(header, height);
  for (const uint8_t byte : {8, 0, 0, 0, 0}) header.push_back(byte);
  put_chunk(png, "IHDR", header);
  put_chunk(png, "IDAT", stream);
  put_chunk(png, "IEND", {});
  return png;
}

// A stretch of one row that is not zero.
struct Stretch {
  int y, x, length;
  uint8_t value;
};

// False unless the stream is ours, and gives exactly the rows of that size, none filtered.
bool read_stretches(Bytes stream, int height, int width, std::vector<Stretch>& stretches) {
  const Tables& known = tables();
  const size_t end = 8 * (stream.size() - 4), line = static_cast<size_t>(width) + 1;
  const auto peek = [&](size_t at) { return load<uint32_t>(&stream[at / 8]) >> at % 8; };
  if (known.header.count > end) return false;
  for (size_t at = 0; at < known.header.count; at += 8) {
    const uint32_t mask = (1u << std::min<size_t>(8, known.header.count - at)) - 1;
    if ((stream[at / 8] & mask) != known.header.bytes[at / 8]) return false;
  }
  Adler adler;
  size_t done = 0;
  uint8_t value = 0;
  for (size_t at = known.header.count; at < end;) {
    const uint32_t bits = peek(at);
    const int symbol = known.symbols[bits % known.symbols.size()];
    size_t count = 1, used = code_length(symbol);
    if (symbol == kEndOfBlock) {
      return done == line * height && adler.sum() == number_at(stream, end / 8);
    } else if (symbol < 256) {
      value = static_cast<uint8_t>(symbol);
    } else if (!done) {
      return false;
    } else if (symbol == kLongest) {
      used = std::countr_zero(bits | 1u << 24) & ~1;
      if (!(count = used / 2 * kLongestRun)) return false;
    } else {
      const uint32_t extra = bits >> used & ((2u << extra_bits(symbol)) - 1);
      if (extra >> extra_bits(symbol)) return false;  // another distance
      count = kRunStarts[symbol - 257] + extra, used += extra_bits(symbol) + 1;
    }
    if (done + count > line * height) return false;
    if (value) {
      const size_t x = done % line;
      if (!x || x + count > line) return false;
      stretches.push_back(
          {static_cast<int>(done / line), static_cast<int>(x) - 1, static_cast<int>(count), value});
    }
    adler.add(value, count);
    done += count, at += used;
  }
  return false;
}

}  // namespace

std::vector<uint8_t> encode_patch(int height, int width, const Rectangle& area, Bytes pixels) {
  RunWriter runs;
  const size_t line = static_cast<size_t>(width) + 1;  // with the byte that says: no filter
  runs.add(0, line * area.top);
  const uint8_t* at = pixels.data();
  for (int y = 0; y < area.height; ++y) {
    runs.add(0, 1 + area.left);
    for (const uint8_t* end = at + area.width; at < end;) {
      const uint8_t* next = std::find_if(at, end, [&](uint8_t value) { return value != *at; });
      runs.add(*at, next - at);
      at = next;
    }
    runs.add(0, width - area.left - area.width);
  }
  runs.add(0, line * (height - area.top - area.height));
  uint32_t checksum;
  std::vector<uint8_t> stream = runs.finish(checksum);
  put_number(stream, checksum);
  return png_of(height, width, stream);
}

std::optional<Patch> decode_patch(Bytes png) {
  if (png.size() < kStreamStart + 4 + kAfterStream) return {};
  const uint64_t width = number_at(png, 16), height = number_at(png, 20);
  if (!width || !height || width * height > kMaxPixels) return {};
  Patch patch{static_cast<int>(height), static_cast<int>(width), {}, {}};
  const Bytes stream = png.subspan(kStreamStart, png.size() - kStreamStart - kAfterStream);
  std::vector<Stretch> stretches;
  if (!read_stretches(stream, patch.height, patch.width, stretches)) return {};
  if (!std::ranges::equal(png, png_of(patch.height, patch.width, stream))) return {};
  if (stretches.empty()) return patch;
  int left = patch.width, right = 0;
  for (const Stretch& own : stretches) {
    left = std::min(left, own.x), right = std::max(right, own.x + own.length);
  }
  const int top = stretches.front().y;
  patch.area = {top, left, stretches.back().y + 1 - top, right - left};
  const auto stride = static_cast<size_t>(patch.area.width);
  patch.pixels.resize(stride * patch.area.height);
  for (const Stretch& own : stretches) {
    std::memset(&patch.pixels[(own.y - top) * stride + own.x - left], own.value, own.length);
  }
  return patch;
}

}  // namespace tfreel
