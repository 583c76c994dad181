// The operations of vectors_x86.h, on NEON's one lane.
#pragma once

#include <arm_neon.h>

#include "base/cpu.h"

#define TFREEL_VECTOR_CODE inline

namespace tfreel {
namespace {

constexpr size_t kLanes = 1;
using Vector = int16x8_t;

inline int32x4_t as32(Vector a) { return vreinterpretq_s32_s16(a); }
inline int64x2_t as64(Vector a) { return vreinterpretq_s64_s16(a); }
inline uint8x16_t as8(Vector a) { return vreinterpretq_u8_s16(a); }
inline Vector as16(int32x4_t a) { return vreinterpretq_s16_s32(a); }
inline Vector as16(int64x2_t a) { return vreinterpretq_s16_s64(a); }
inline Vector as16(uint8x16_t a) { return vreinterpretq_s16_u8(a); }

inline Vector load_vector(const void* from) {
  return as16(vld1q_u8(static_cast<const uint8_t*>(from)));
}
inline void store_vector(void* to, Vector a) { vst1q_u8(static_cast<uint8_t*>(to), as8(a)); }
inline Vector load_lanes(const int16_t* const* from, size_t offset) {
  return load_vector(from[0] + offset);
}
inline Vector repeat_lane(const void* from) { return load_vector(from); }
inline Vector repeat16(int16_t value) { return vdupq_n_s16(value); }
inline Vector repeat32(int32_t value) { return as16(vdupq_n_s32(value)); }
template <int kBits>
Vector shift_down32(Vector a) {
  return as16(vshrq_n_s32(as32(a), kBits));
}

#define TFREEL_BINARY(name, result) \
  inline Vector name(Vector a, Vector b) { return result; }
TFREEL_BINARY(either, vorrq_s16(a, b))
TFREEL_BINARY(add16, vaddq_s16(a, b))
TFREEL_BINARY(add32, as16(vaddq_s32(as32(a), as32(b))))
TFREEL_BINARY(subtract32, as16(vsubq_s32(as32(a), as32(b))))
TFREEL_BINARY(multiply16, vmulq_s16(a, b))
TFREEL_BINARY(scale16, vqrdmulhq_s16(a, b))
TFREEL_BINARY(dot_pairs,
              as16(vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b))))
TFREEL_BINARY(pack32, vqmovn_high_s32(vqmovn_s32(as32(a)), as32(b)))
TFREEL_BINARY(pack16, as16(vqmovun_high_s16(vqmovun_s16(a), b)))
TFREEL_BINARY(shuffle, as16(vqtbl1q_u8(as8(a), as8(b))))
TFREEL_BINARY(zip_low8, as16(vzip1q_u8(as8(a), as8(b))))
TFREEL_BINARY(zip_high8, as16(vzip2q_u8(as8(a), as8(b))))
TFREEL_BINARY(zip_low16, vzip1q_s16(a, b))
TFREEL_BINARY(zip_high16, vzip2q_s16(a, b))
TFREEL_BINARY(zip_low32, as16(vzip1q_s32(as32(a), as32(b))))
TFREEL_BINARY(zip_high32, as16(vzip2q_s32(as32(a), as32(b))))
TFREEL_BINARY(zip_low64, as16(vzip1q_s64(as64(a), as64(b))))
TFREEL_BINARY(zip_high64, as16(vzip2q_s64(as64(a), as64(b))))

}  // namespace
}  // namespace tfreel
