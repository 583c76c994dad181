// jpeg_math.h on vectors, whose operations must be declared first. Each lane takes a block of its
// own, or sixteen pixels. The constants come from that file, or are checked against it.
#pragma once

#include "codecs/jpeg_kernels.h"
#include "codecs/jpeg_math.h"

namespace tfreel {
namespace {

constexpr size_t kVectorSize = 16 * kLanes;

constexpr int32_t pair_of(int first, int second) {
  return static_cast<int32_t>((static_cast<uint32_t>(first) & 0xFFFF) |
                              static_cast<uint32_t>(second) << 16);
}

// What two inputs add to each of a pass's sums. An input that is paired with itself counts half.
template <int kSize>
struct PairWeights {
  constexpr PairWeights(int first, int second) {
    int weights[2][kSize / 2] = {}, unused[kSize / 2] = {};
    for (int i = 0; i < 2; ++i) {
      int unit[8] = {};
      unit[i ? second : first] = 1;
      idct_sums<kSize, 1>(unit, first % 2 ? unused : weights[i], first % 2 ? weights[i] : unused);
    }
    const int share = first == second ? 2 : 1;
    for (int i = 0; i < kSize / 2; ++i)
      of[i] = pair_of(weights[0][i] / share, weights[1][i] / share);
  }
  int32_t of[kSize / 2] = {};
};

// One pass over the lower or the higher four places of eight vectors, with results of 32 bits.
template <int kSize, bool kIsFirst, bool kIsHigh>
TFREEL_VECTOR_CODE void half_pass(const Vector* in, Vector* out) {
  constexpr int kShift = idct_shift(kSize, kIsFirst), kMiddle = kSize == 8 ? 4 : 0;
  constexpr auto zip = kIsHigh ? zip_high16 : zip_low16;
  constexpr PairWeights<kSize> w04(0, kMiddle), w26(2, 6), w13(1, 3), w57(5, 7);
  const Vector v04 = zip(in[0], in[kMiddle]), v26 = zip(in[2], in[6]);
  const Vector v13 = zip(in[1], in[3]), v57 = zip(in[5], in[7]);
  const Vector rounding = repeat32((kIsFirst ? 1 : 1 + 2 * 128) << (kShift - 1));
  Vector even[kSize / 2];
  TFREEL_UNROLL
  for (int i = 0; i < (kSize + 2) / 4; ++i) {
    even[i] = add32(dot_pairs(v04, repeat32(w04.of[i])), rounding);
    if constexpr (kSize > 2) {
      const Vector turned = dot_pairs(v26, repeat32(w26.of[i]));
      even[kSize / 2 - 1 - i] = subtract32(even[i], turned);
      even[i] = add32(even[i], turned);
    }
  }
  TFREEL_UNROLL
  for (int i = 0; i < kSize / 2; ++i) {
    const Vector odd =
        add32(dot_pairs(v13, repeat32(w13.of[i])), dot_pairs(v57, repeat32(w57.of[i])));
    out[i] = shift_down32<kShift>(add32(even[i], odd));
    out[kSize - 1 - i] = shift_down32<kShift>(subtract32(even[i], odd));
  }
}

template <int kSize, bool kIsFirst>
TFREEL_VECTOR_CODE void pass(Vector* values) {
  Vector low[kSize], high[kSize];
  half_pass<kSize, kIsFirst, false>(values, low);
  half_pass<kSize, kIsFirst, true>(values, high);
  TFREEL_UNROLL
  for (int i = 0; i < kSize; ++i) values[i] = pack32(low[i], high[i]);
}

TFREEL_VECTOR_CODE void transpose(Vector* v) {
  Vector pairs[8], fours[8];
  TFREEL_UNROLL
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = zip_low16(v[i], v[i + 1]);
    pairs[i + 1] = zip_high16(v[i], v[i + 1]);
  }
  TFREEL_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int from = i / 2 * 4 + i % 2;
    fours[2 * i] = zip_low32(pairs[from], pairs[from + 2]);
    fours[2 * i + 1] = zip_high32(pairs[from], pairs[from + 2]);
  }
  TFREEL_UNROLL
  for (int i = 0; i < 4; ++i) {
    v[2 * i] = zip_low64(fours[i], fours[i + 4]);
    v[2 * i + 1] = zip_high64(fours[i], fours[i + 4]);
  }
}

// From a vector for each column to rows of bytes: two of 8 in each lane, or four of 4.
template <int kSize>
TFREEL_VECTOR_CODE void finish_rows(Vector* columns, Vector* rows) {
  if constexpr (kSize == 8) {
    pass<8, false>(columns);
    Vector bytes[4], fours[4];
    TFREEL_UNROLL
    for (int x = 0; x < 4; ++x) bytes[x] = pack16(columns[x], columns[x + 4]);
    const Vector x01 = zip_low8(bytes[0], bytes[1]), x45 = zip_high8(bytes[0], bytes[1]);
    const Vector x23 = zip_low8(bytes[2], bytes[3]), x67 = zip_high8(bytes[2], bytes[3]);
    fours[0] = zip_low16(x01, x23), fours[1] = zip_low16(x45, x67);
    fours[2] = zip_high16(x01, x23), fours[3] = zip_high16(x45, x67);
    TFREEL_UNROLL
    for (int i = 0; i < 4; i += 2) {
      rows[i] = zip_low32(fours[i], fours[i + 1]);
      rows[i + 1] = zip_high32(fours[i], fours[i + 1]);
    }
  } else {
    Vector wide[kSize];
    half_pass<kSize, false, false>(columns, wide);
    const Vector x02 = pack32(wide[0], wide[2 % kSize]), x13 = pack32(wide[1], wide[3 % kSize]);
    const Vector x01 = zip_low16(x02, x13), x23 = zip_high16(x02, x13);
    rows[0] = pack16(zip_low32(x01, x23), zip_high32(x01, x23));
  }
}

template <int kSize>
TFREEL_VECTOR_CODE bool transform_all(const BlockPlace* blocks, size_t count,
                                      const uint16_t* quantisation, size_t stride) {
  constexpr size_t kRowBytes = kSize == 8 ? 8 : 4, kRowsALane = 16 / kRowBytes;
  const Vector limit = repeat16(kLargestSum);
  Vector seen = repeat16(0);
  for (const BlockPlace* end = blocks + count; blocks < end; blocks += kLanes) {
    const int16_t* from[kLanes];
    for (size_t lane = 0; lane < kLanes; ++lane) from[lane] = blocks[lane].coefficients;
    Vector values[8], rows[4];
    TFREEL_UNROLL
    for (size_t y = 0; y < 8; ++y) {
      values[y] = multiply16(load_lanes(from, 8 * y), repeat_lane(quantisation + 8 * y));
      seen = either(seen, add16(values[y], limit));
    }
    pass<kSize, true>(values);
    TFREEL_UNROLL
    for (size_t y = 0; y < kSize; ++y) seen = either(seen, add16(values[y], limit));
    transpose(values);
    finish_rows<kSize>(values, rows);
    TFREEL_UNROLL
    for (size_t lane = 0; lane < kLanes; ++lane) {
      uint8_t* const to = blocks[lane].samples;
      TFREEL_UNROLL
      for (size_t y = 0; y < kSize; ++y) {
        const auto* bytes = reinterpret_cast<const uint8_t*>(&rows[y / kRowsALane]);
        std::memcpy(to + y * stride, bytes + 16 * lane + y % kRowsALane * kRowBytes, kSize);
      }
    }
  }
  uint16_t all[kVectorSize / 2], any = 0;
  store_vector(all, seen);
  for (uint16_t value : all) any |= value;
  return any < 2 * kLargestSum;
}

bool transform(const BlockPlace* blocks, size_t count, const uint16_t* quantisation, int size,
               size_t stride) {
  const auto all = size == 8 ? transform_all<8> : size == 4 ? transform_all<4> : transform_all<2>;
  return all(blocks, count, quantisation, stride);
}

// Red and blue add the chroma once or twice, and then this part of it, in 32768ths.
constexpr int16_t kRedPart = 13173, kBluePart = -7471, kGreenOfBlue = -11277, kGreenOfRed = -23401;
static_assert([] {
  for (int level = 0; level < 256; ++level) {
    const int c = level - 128, luma = c < 0 ? 255 : 0;
    const uint32_t rgb = rgb_of(luma, level, level), green = rgb_of(255 - luma, level, level) >> 8;
    if (static_cast<int>(rgb & 255) != luma + c + ((c * kRedPart + 16384) >> 15) ||
        static_cast<int>(rgb >> 16) != luma + 2 * c + ((c * kBluePart + 16384) >> 15) ||
        static_cast<int>(green & 255) !=
            255 - luma + ((c * (kGreenOfBlue + kGreenOfRed) + 16384) >> 15)) {
      return false;
    }
  }
  return true;
}());

template <bool kIsHigh>
TFREEL_VECTOR_CODE void convert_half(const Vector* bytes, Vector* rgb) {
  constexpr auto zip = kIsHigh ? zip_high8 : zip_low8;
  const Vector zero = repeat16(0), centre = repeat16(-128), luma = zip(bytes[0], zero);
  const Vector blue = add16(zip(bytes[1], zero), centre), red = add16(zip(bytes[2], zero), centre);
  const Vector weights = repeat32(pair_of(kGreenOfBlue, kGreenOfRed)), half = repeat32(16384);
  const Vector low = add32(dot_pairs(zip_low16(blue, red), weights), half);
  const Vector high = add32(dot_pairs(zip_high16(blue, red), weights), half);
  rgb[0] = add16(add16(luma, red), scale16(red, repeat16(kRedPart)));
  rgb[1] = add16(luma, pack32(shift_down32<15>(low), shift_down32<15>(high)));
  rgb[2] = add16(add16(luma, add16(blue, blue)), scale16(blue, repeat16(kBluePart)));
}

template <size_t kChannels>
TFREEL_VECTOR_CODE void convert_all(const uint8_t* luma, const uint8_t* blue, const uint8_t* red,
                                    size_t count, uint8_t* to) {
  static constexpr uint8_t kWithoutAlpha[16] = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14};
  const Vector opaque = repeat16(-1), without_alpha = repeat_lane(kWithoutAlpha);
  for (size_t x = 0; x < count; x += kVectorSize) {
    const Vector bytes[3] = {load_vector(luma + x), load_vector(blue + x), load_vector(red + x)};
    Vector low[3], high[3];
    convert_half<false>(bytes, low);
    convert_half<true>(bytes, high);
    const Vector r = pack16(low[0], high[0]), g = pack16(low[1], high[1]),
                 b = pack16(low[2], high[2]);
    const Vector rg[2] = {zip_low8(r, g), zip_high8(r, g)};
    const Vector ba[2] = {zip_low8(b, opaque), zip_high8(b, opaque)};
    Vector fours[4];
    TFREEL_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      fours[i] = i % 2 ? zip_high16(rg[i / 2], ba[i / 2]) : zip_low16(rg[i / 2], ba[i / 2]);
      if (kChannels == 3) fours[i] = shuffle(fours[i], without_alpha);
    }
    TFREEL_UNROLL
    for (size_t i = 0; i < 4 * kLanes; ++i, to += 4 * kChannels) {
      std::memcpy(to, reinterpret_cast<const uint8_t*>(&fours[i % 4]) + i / 4 * 16, 16);
    }
  }
}

void convert(const uint8_t* luma, const uint8_t* blue, const uint8_t* red, size_t count,
             size_t channels, uint8_t* to) {
  (channels == 3 ? convert_all<3> : convert_all<4>)(luma, blue, red, count, to);
}

}  // namespace
}  // namespace tfreel
