// Operations on vectors of TFREEL_VECTOR_BITS bits. Each works within lanes of 16 bytes, so that
// code written for one lane serves AVX2, AVX-512 and, through vectors_neon.h, NEON.
#pragma once

#include "base/cpu.h"
#include "base/intrinsics_x86.h"

#if TFREEL_VECTOR_BITS == 512
#define TFREEL_VECTOR_CODE TFREEL_TARGET(TFREEL_AVX512_FEATURES) inline
#else
#define TFREEL_VECTOR_CODE TFREEL_TARGET("avx2") inline
#endif

namespace tfreel {
namespace {

constexpr size_t kLanes = TFREEL_VECTOR_BITS / 128;

TFREEL_VECTOR_CODE __m128i load_lane(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

#if TFREEL_VECTOR_BITS == 512
#define TFREEL_OP(name) _mm512_##name
#define TFREEL_BIT_OP(name) _mm512_##name##_si512
using Vector = __m512i;

// Each lane from a place of its own.
TFREEL_VECTOR_CODE Vector load_lanes(const int16_t* const* from, size_t offset) {
  Vector all = _mm512_broadcast_i32x4(load_lane(from[0] + offset));
  all = _mm512_inserti32x4(all, load_lane(from[1] + offset), 1);
  all = _mm512_inserti32x4(all, load_lane(from[2] + offset), 2);
  return _mm512_inserti32x4(all, load_lane(from[3] + offset), 3);
}
TFREEL_VECTOR_CODE Vector repeat_lane(const void* from) {
  return _mm512_broadcast_i32x4(load_lane(from));
}
#else
#define TFREEL_OP(name) _mm256_##name
#define TFREEL_BIT_OP(name) _mm256_##name##_si256
using Vector = __m256i;

TFREEL_VECTOR_CODE Vector load_lanes(const int16_t* const* from, size_t offset) {
  return _mm256_inserti128_si256(_mm256_castsi128_si256(load_lane(from[0] + offset)),
                                 load_lane(from[1] + offset), 1);
}
TFREEL_VECTOR_CODE Vector repeat_lane(const void* from) {
  return _mm256_broadcastsi128_si256(load_lane(from));
}
#endif

TFREEL_VECTOR_CODE Vector load_vector(const void* from) {
  return TFREEL_BIT_OP(loadu)(static_cast<const Vector*>(from));
}
TFREEL_VECTOR_CODE void store_vector(void* to, Vector a) {
  TFREEL_BIT_OP(storeu)(static_cast<Vector*>(to), a);
}
TFREEL_VECTOR_CODE Vector repeat16(int16_t value) { return TFREEL_OP(set1_epi16)(value); }
TFREEL_VECTOR_CODE Vector repeat32(int32_t value) { return TFREEL_OP(set1_epi32)(value); }
TFREEL_VECTOR_CODE Vector either(Vector a, Vector b) { return TFREEL_BIT_OP(or)(a, b); }
template <int kBits>
TFREEL_VECTOR_CODE Vector shift_down32(Vector a) {
  return TFREEL_OP(srai_epi32)(a, kBits);
}

#define TFREEL_BINARY(name, op) \
  TFREEL_VECTOR_CODE Vector name(Vector a, Vector b) { return TFREEL_OP(op)(a, b); }
TFREEL_BINARY(add16, add_epi16)
TFREEL_BINARY(add32, add_epi32)
TFREEL_BINARY(subtract32, sub_epi32)
TFREEL_BINARY(multiply16, mullo_epi16)
TFREEL_BINARY(scale16, mulhrs_epi16)  // (a * b + 16384) >> 15
TFREEL_BINARY(dot_pairs, madd_epi16)
TFREEL_BINARY(pack32, packs_epi32)   // saturates, as signed
TFREEL_BINARY(pack16, packus_epi16)  // saturates, as unsigned
TFREEL_BINARY(shuffle, shuffle_epi8)
TFREEL_BINARY(zip_low8, unpacklo_epi8)
TFREEL_BINARY(zip_high8, unpackhi_epi8)
TFREEL_BINARY(zip_low16, unpacklo_epi16)
TFREEL_BINARY(zip_high16, unpackhi_epi16)
TFREEL_BINARY(zip_low32, unpacklo_epi32)
TFREEL_BINARY(zip_high32, unpackhi_epi32)
TFREEL_BINARY(zip_low64, unpacklo_epi64)
TFREEL_BINARY(zip_high64, unpackhi_epi64)

}  // namespace
}  // namespace tfreel
