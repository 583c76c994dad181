#include <algorithm>

#include "ops/filter_vectors.h"

#ifdef TFREEL_X86
#include "base/intrinsics_x86.h"

#define TFREEL_AVX512 TFREEL_TARGET(TFREEL_AVX512_FEATURES ",avx512vbmi")

namespace tfreel {
namespace {

TFREEL_TARGET("avx2") inline __m256i load256(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

// With kPairs 0, the count of pairs of rows is not known in advance.
template <size_t kPairs>
TFREEL_TARGET("avx2")
void blend256(const uint8_t* first, size_t stride, const int16_t* __restrict weights, size_t count,
              size_t size, uint8_t* __restrict to) {
  const size_t pairs = kPairs ? kPairs : (count + 1) / 2;
  const __m256i zero = _mm256_setzero_si256();
  for (size_t next = 0; next < size; next += 32) {
    const size_t at = std::min(next, size - 32);  // the last vector overlaps
    __m256i sums[4];
    for (__m256i& sum : sums) sum = _mm256_set1_epi32(kHalf);
    for (size_t k = 0; k < 2 * pairs; k += 2) {
      // After an odd count comes a zero weight, so any row will do.
      const __m256i a = load256(first + at + k * stride),
                    b = load256(first + at + std::min(k + 1, count - 1) * stride);
      const __m256i pair = _mm256_set1_epi32(load<int32_t>(weights + k));
      const __m256i low = _mm256_unpacklo_epi8(a, b), high = _mm256_unpackhi_epi8(a, b);
      const __m256i parts[4] = {_mm256_unpacklo_epi8(low, zero), _mm256_unpackhi_epi8(low, zero),
                                _mm256_unpacklo_epi8(high, zero), _mm256_unpackhi_epi8(high, zero)};
      for (int i = 0; i < 4; ++i)
        sums[i] = _mm256_add_epi32(sums[i], _mm256_madd_epi16(parts[i], pair));
    }
    for (__m256i& sum : sums) sum = _mm256_srai_epi32(sum, kWeightBits);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + at),
                        _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                                            _mm256_packs_epi32(sums[2], sums[3])));
  }
}

TFREEL_AVX512
inline void blend512(const uint8_t* first, size_t stride, const int16_t* weights, size_t count,
                     uint8_t* to) {
  const __m512i zero = _mm512_setzero_si512();
  __m512i sums[4];
  for (__m512i& sum : sums) sum = _mm512_set1_epi32(kHalf);
  for (size_t k = 0; k < count; k += 2) {
    const __m512i a = _mm512_loadu_si512(first + k * stride);
    const __m512i b = _mm512_loadu_si512(first + std::min(k + 1, count - 1) * stride);
    const __m512i pair = _mm512_set1_epi32(load<int32_t>(weights + k));
    const __m512i low = _mm512_unpacklo_epi8(a, b), high = _mm512_unpackhi_epi8(a, b);
    const __m512i parts[4] = {_mm512_unpacklo_epi8(low, zero), _mm512_unpackhi_epi8(low, zero),
                              _mm512_unpacklo_epi8(high, zero), _mm512_unpackhi_epi8(high, zero)};
    for (int i = 0; i < 4; ++i)
      sums[i] = _mm512_add_epi32(sums[i], _mm512_madd_epi16(parts[i], pair));
  }
  for (__m512i& sum : sums) sum = _mm512_srai_epi32(sum, kWeightBits);
  _mm512_storeu_si512(to, _mm512_packus_epi16(_mm512_packs_epi32(sums[0], sums[1]),
                                              _mm512_packs_epi32(sums[2], sums[3])));
}

// With kPairs 0, the count of pairs is not known in advance.
template <size_t kPairs>
TFREEL_AVX512 void filter512(const uint8_t* from, const RowFilter::Groups& groups, size_t step,
                             uint8_t* to) {
  const size_t pairs = kPairs ? kPairs : groups.pairs, values = groups.values;
  const int32_t *places = groups.places.data(), *weights = groups.weights.data();
  for (const int offset : groups.offsets) {
    const __m512i place = _mm512_loadu_si512(places);
    __m512i sum = _mm512_set1_epi32(kHalf);
    for (size_t k = 0; k < pairs; ++k, weights += 16) {
      const __m512i levels = _mm512_maskz_permutexvar_epi8(
          0x5555555555555555, place, _mm512_loadu_si512(from + offset + k * step));
      sum = _mm512_add_epi32(sum, _mm512_madd_epi16(levels, _mm512_loadu_si512(weights)));
    }
    sum = _mm512_max_epi32(_mm512_srai_epi32(sum, kWeightBits), _mm512_setzero_si512());
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtusepi32_epi8(sum));
    places += 16, to += values;
  }
}

// Four groups at a turn, two in each vector.
template <size_t kPairs>
TFREEL_TARGET("avx2")
void filter256(const uint8_t* from, const RowFilter::Groups& groups, size_t step, uint8_t* to) {
  const size_t pairs = kPairs ? kPairs : groups.pairs, values = groups.values;
  const int32_t *places = groups.places.data(), *weights = groups.weights.data();
  const __m128i gather = _mm_loadu_si128(reinterpret_cast<const __m128i*>(groups.gather));
  for (const int *offset = groups.offsets.data(), *end = offset + groups.offsets.size();
       offset < end; offset += 4, places += 16, to += 4 * values) {
    __m256i sums[2] = {_mm256_set1_epi32(kHalf), _mm256_set1_epi32(kHalf)};
    for (size_t k = 0; k < pairs; ++k, weights += 16) {
      for (size_t i = 0; i < 2; ++i) {
        const __m256i windows = _mm256_loadu2_m128i(
            reinterpret_cast<const __m128i*>(from + k * step + offset[2 * i + 1]),
            reinterpret_cast<const __m128i*>(from + k * step + offset[2 * i]));
        const __m256i levels = _mm256_shuffle_epi8(windows, load256(places + 8 * i));
        sums[i] = _mm256_add_epi32(sums[i], _mm256_madd_epi16(levels, load256(weights + 8 * i)));
      }
    }
    const __m256i words = _mm256_packs_epi32(_mm256_srai_epi32(sums[0], kWeightBits),
                                             _mm256_srai_epi32(sums[1], kWeightBits));
    const __m128i bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm_shuffle_epi8(bytes, gather));
  }
}

TFREEL_AVX512 size_t cover512(const uint8_t* first, size_t stride, const int16_t* weights,
                              size_t count, size_t size, uint8_t* to) {
  return cover<64, blend512>(first, stride, weights, count, size, to);
}

}  // namespace

size_t blend_vectors(const uint8_t* first, size_t stride, const int16_t* weights, size_t count,
                     size_t size, uint8_t* to) {
  if (size >= 64 && has_avx512()) return cover512(first, stride, weights, count, size, to);
  if (size < 32) return 0;
  (count < 3   ? blend256<1>
   : count < 5 ? blend256<2>
               : blend256<0>)(first, stride, weights, count, size, to);
  return size;
}

void RowFilter::prepare_vectors() {
  Groups& groups = groups_;
  groups.is_wide = has_avx512();
  const size_t room =
      groups.is_wide ? 16 : 4;  // values in a group, whose window is four times that
  const auto lowest = [&](size_t first, size_t count) {
    return std::min(starts[first], starts[std::min(first + count, size) - 1]);
  };
  const auto fit = [&](size_t count) {
    for (size_t first = 0; first < size; first += count) {
      for (size_t i = first; i < std::min(first + count, size); ++i) {
        const int reach = starts[i] - lowest(first, count);
        if (reach < 0 || (reach + 2) * channels > 4 * room) return false;
      }
    }
    return true;
  };
  size_t pixels = room / channels;
  while (!fit(pixels)) --pixels;
  groups.values = pixels * channels, groups.pairs = stride / 2;
  const size_t vectors = ceil_div(ceil_div(size, pixels) * room, size_t{16});
  groups.offsets.assign(vectors * 16 / room, 0);
  groups.places.assign(vectors * 16, 0);
  groups.weights.assign(vectors * 16 * groups.pairs, 0);
  for (size_t group = 0, first = 0; first < size; ++group, first += pixels) {
    const int low = lowest(first, pixels);
    groups.offsets[group] = low * static_cast<int>(channels);
    for (size_t i = first, at = group * room; i < std::min(first + pixels, size); ++i) {
      for (size_t c = 0; c < channels; ++c, ++at) {
        const auto place = static_cast<uint32_t>((starts[i] - low) * channels + c);
        groups.places[at] = static_cast<int32_t>(place | (place + channels) << 16 | 0x80008000);
        int32_t* to = &groups.weights[at / 16 * 16 * groups.pairs + at % 16];
        for (size_t k = 0; k < groups.pairs; ++k) to[16 * k] = load<int32_t>(weights_of(i) + 2 * k);
      }
    }
  }
  // Packing leaves the four groups in the order 0, 2, 1, 3.
  for (size_t i = 0; !groups.is_wide && i < 4 * groups.values; ++i) {
    groups.gather[i] =
        static_cast<uint8_t>(std::array{0, 8, 4, 12}[i / groups.values] + i % groups.values);
  }
}

TFREEL_TARGET("avx2")
void pick_vectors(const uint8_t* row, std::span<const int> windows, const uint8_t* orders,
                  uint8_t* to) {
  for (size_t i = 0; i < windows.size(); ++i) {
    const __m128i order = load<__m128i>(orders + 16 * i);
    store(to + 16 * i, _mm_shuffle_epi8(load<__m128i>(row + windows[i]), order));
  }
}

void RowFilter::run_vectors(const uint8_t* from, uint8_t* to) const {
  static constexpr decltype(&filter256<0>) kForms[2][4] = {
      {filter256<0>, filter256<1>, filter256<2>, filter256<3>},
      {filter512<0>, filter512<1>, filter512<2>, filter512<3>}};
  kForms[groups_.is_wide][groups_.pairs < 4 ? groups_.pairs : 0](from, groups_, 2 * channels, to);
}

}  // namespace tfreel
#endif
