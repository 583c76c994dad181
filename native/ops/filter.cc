#include "ops/filter.h"

#include <algorithm>

#include "base/cpu.h"

#if defined(TFREEL_X86)
#include <immintrin.h>
#elif defined(TFREEL_ARM)
#include <arm_neon.h>
#endif

namespace tfreel {
namespace {

constexpr int kHalf = kWeightOne / 2;

void blend_portable(const uint8_t* first, size_t stride, const int16_t* weights, size_t count,
                    size_t size, uint8_t* to) {
  constexpr size_t kBlock = 256;
  for (size_t at = 0; at < size; at += kBlock) {
    const size_t length = std::min(kBlock, size - at);
    int sums[kBlock];
    std::fill_n(sums, length, kHalf);
    for (size_t k = 0; k < count; ++k) {
      for (size_t i = 0; i < length; ++i) sums[i] += first[k * stride + at + i] * weights[k];
    }
    for (size_t i = 0; i < length; ++i) to[at + i] = level_of_sum(sums[i]);
  }
}

void filter_portable(const uint8_t* from, const Filter& filter, size_t channels, uint8_t* to) {
  for (size_t i = 0; i < filter.size; ++i) {
    const uint8_t* run = from + filter.starts[i] * channels;
    const int16_t* weights = filter.weights_of(i);
    for (size_t c = 0; c < channels; ++c) {
      int sum = kHalf;
      for (int k = 0; k < filter.counts[i]; ++k) sum += run[k * channels + c] * weights[k];
      *to++ = level_of_sum(sum);
    }
  }
}

#if defined(TFREEL_X86)

constexpr size_t kVectorSize = 32;

TFREEL_TARGET("avx2")
void blend_vector(const uint8_t* first, size_t stride, const int16_t* weights, size_t count,
                  uint8_t* to) {
  const __m256i zero = _mm256_setzero_si256();
  __m256i sums[4];
  for (__m256i& sum : sums) sum = _mm256_set1_epi32(kHalf);
  for (size_t k = 0; k < count; k += 2) {
    // After an odd count comes a zero weight, so any row will do.
    const uint8_t* second = first + std::min(k + 1, count - 1) * stride;
    const __m256i a = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(first + k * stride));
    const __m256i b = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(second));
    const __m256i pair = _mm256_set1_epi32(load<int32_t>(weights + k));
    const __m256i low = _mm256_unpacklo_epi8(a, b), high = _mm256_unpackhi_epi8(a, b);
    const __m256i parts[4] = {_mm256_unpacklo_epi8(low, zero), _mm256_unpackhi_epi8(low, zero),
                              _mm256_unpacklo_epi8(high, zero), _mm256_unpackhi_epi8(high, zero)};
    for (int i = 0; i < 4; ++i) {
      sums[i] = _mm256_add_epi32(sums[i], _mm256_madd_epi16(parts[i], pair));
    }
  }
  for (__m256i& sum : sums) sum = _mm256_srai_epi32(sum, kWeightBits);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                                          _mm256_packs_epi32(sums[2], sums[3])));
}

// The sums of output pixels `i` and `i + 2`, one in each half.
TFREEL_TARGET("avx2")
inline __m256i filter_two(const uint8_t* from, const Filter& filter, size_t channels, size_t i,
                          __m256i spread) {
  const uint8_t* a = from + filter.starts[i] * channels;
  const uint8_t* b = from + filter.starts[i + 2] * channels;
  const int16_t *a_weights = filter.weights_of(i), *b_weights = filter.weights_of(i + 2);
  __m256i sum = _mm256_set1_epi32(kHalf);
  for (size_t k = 0; k < filter.stride; k += 2, a += 2 * channels, b += 2 * channels) {
    const __m256i pixels = _mm256_blend_epi32(_mm256_set1_epi64x(load<int64_t>(a)),
                                              _mm256_set1_epi64x(load<int64_t>(b)), 0xF0);
    const __m256i pairs = _mm256_blend_epi32(_mm256_set1_epi32(load<int32_t>(a_weights + k)),
                                             _mm256_set1_epi32(load<int32_t>(b_weights + k)), 0xF0);
    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, spread), pairs));
  }
  return _mm256_srai_epi32(sum, kWeightBits);
}

TFREEL_TARGET("avx2")
void filter_vector(const uint8_t* from, const Filter& filter, size_t channels, uint8_t* to) {
  // `spread` puts each channel of two neighbours side by side; `gather` drops unused channels.
  alignas(16) int8_t spread_bytes[16], gather_bytes[16];
  std::memset(spread_bytes, -1, 16);
  std::memset(gather_bytes, -1, 16);
  for (size_t c = 0; c < channels; ++c) {
    spread_bytes[4 * c] = static_cast<int8_t>(c);
    spread_bytes[4 * c + 2] = static_cast<int8_t>(c + channels);
    for (size_t i = 0; i < 4; ++i) gather_bytes[i * channels + c] = static_cast<int8_t>(4 * i + c);
  }
  const __m256i spread =
      _mm256_broadcastsi128_si256(_mm_load_si128(reinterpret_cast<__m128i*>(spread_bytes)));
  const __m128i gather = _mm_load_si128(reinterpret_cast<__m128i*>(gather_bytes));
  for (size_t i = 0; i < filter.size; i += 4) {
    const __m256i words = _mm256_packs_epi32(filter_two(from, filter, channels, i, spread),
                                             filter_two(from, filter, channels, i + 1, spread));
    const __m128i bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i * channels),
                     _mm_shuffle_epi8(bytes, gather));
  }
}

#elif defined(TFREEL_ARM)

constexpr size_t kVectorSize = 16;

inline uint8x8_t narrow(int32x4_t low, int32x4_t high) {
  return vqmovun_s16(vcombine_s16(vshrn_n_s32(low, kWeightBits), vshrn_n_s32(high, kWeightBits)));
}

inline int16x8_t widen(uint8x8_t levels) { return vreinterpretq_s16_u16(vmovl_u8(levels)); }

void blend_vector(const uint8_t* first, size_t stride, const int16_t* weights, size_t count,
                  uint8_t* to) {
  int32x4_t sums[4];
  for (int32x4_t& sum : sums) sum = vdupq_n_s32(kHalf);
  for (size_t k = 0; k < count; ++k) {
    const uint8x16_t row = vld1q_u8(first + k * stride);
    const int16x8_t low = widen(vget_low_u8(row)), high = widen(vget_high_u8(row));
    sums[0] = vmlal_n_s16(sums[0], vget_low_s16(low), weights[k]);
    sums[1] = vmlal_high_n_s16(sums[1], low, weights[k]);
    sums[2] = vmlal_n_s16(sums[2], vget_low_s16(high), weights[k]);
    sums[3] = vmlal_high_n_s16(sums[3], high, weights[k]);
  }
  vst1q_u8(to, vcombine_u8(narrow(sums[0], sums[1]), narrow(sums[2], sums[3])));
}

void filter_vector(const uint8_t* from, const Filter& filter, size_t channels, uint8_t* to) {
  for (size_t i = 0; i < filter.size; ++i) {
    const uint8_t* run = from + filter.starts[i] * channels;
    const int16_t* weights = filter.weights_of(i);
    int32x4_t sum = vdupq_n_s32(kHalf);
    for (int k = 0; k < filter.counts[i]; ++k, run += channels) {
      sum = vmlal_n_s16(sum, vget_low_s16(widen(vld1_u8(run))), weights[k]);
    }
    vst1_u8(to + i * channels, narrow(sum, sum));  // the next pixel overwrites the excess
  }
}

#endif

}  // namespace

void Filter::build(const Axis& axis) {
  const Taps taps(axis);
  size = static_cast<size_t>(axis.end - axis.begin);
  origin = taps.needed.low;
  span = taps.needed.high - origin;
  const bool is_unscaled =
      axis.scale() == 1 && axis.from == origin && span == axis.end - axis.begin;
  is_copy = is_unscaled && !axis.flipped;
  stride = static_cast<size_t>(taps.longest + taps.longest % 2);
  starts.assign(ceil_div<size_t>(size, 4) * 4, 0);
  counts.assign(starts.size(), 1);
  weights.assign(starts.size() * stride, 0);
  for (size_t i = 0; i < size; ++i) {
    const size_t slot = axis.flipped ? size - 1 - i : i;
    if (is_unscaled) {
      starts[slot] = static_cast<int>(i);
      weights[slot * stride] = kWeightOne;
      continue;
    }
    const auto [first, last] = taps.run(static_cast<int>(i), &weights[slot * stride]);
    starts[slot] = first - origin;
    counts[slot] = last - first;
  }
}

void blend_rows(const uint8_t* first, size_t stride, const int16_t* weights, size_t count,
                size_t size, uint8_t* to) {
#if defined(TFREEL_X86) || defined(TFREEL_ARM)
  if (size >= kVectorSize && has_vector_instructions()) {
    for (size_t next = 0; next < size; next += kVectorSize) {
      const size_t at = std::min(next, size - kVectorSize);  // the last vector overlaps
      blend_vector(first + at, stride, weights, count, to + at);
    }
    return;
  }
#endif
  blend_portable(first, stride, weights, count, size, to);
}

void filter_row(const uint8_t* from, const Filter& filter, size_t channels, uint8_t* to) {
#if defined(TFREEL_X86) || defined(TFREEL_ARM)
  if (has_vector_instructions()) return filter_vector(from, filter, channels, to);
#endif
  filter_portable(from, filter, channels, to);
}

}  // namespace tfreel
