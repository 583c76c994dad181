#include "ops/filter_vectors.h"

#ifdef TFREEL_ARM
#include <arm_neon.h>

namespace tfreel {
namespace {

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

}  // namespace

size_t blend_vectors(const uint8_t* first, size_t stride, const int16_t* weights, size_t count,
                     size_t size, uint8_t* to) {
  return cover<16, blend_vector>(first, stride, weights, count, size, to);
}

void pick_vectors(const uint8_t* row, std::span<const int> windows, const uint8_t* orders,
                  uint8_t* to) {
  for (size_t i = 0; i < windows.size(); ++i) {
    vst1q_u8(to + 16 * i, vqtbl1q_u8(vld1q_u8(row + windows[i]), vld1q_u8(orders + 16 * i)));
  }
}

void RowFilter::prepare_vectors() {}

void RowFilter::run_vectors(const uint8_t* from, uint8_t* to) const {
  const Filter& filter = *this;
  for (size_t i = 0; i < filter.size; ++i) {
    const uint8_t* run = from + filter.starts[i] * channels;
    const int16_t* own = filter.weights_of(i);
    int32x4_t sum = vdupq_n_s32(kHalf);
    for (int k = 0; k < filter.counts[i]; ++k, run += channels) {
      sum = vmlal_n_s16(sum, vget_low_s16(widen(vld1_u8(run))), own[k]);
    }
    vst1_u8(to + i * channels, narrow(sum, sum));  // the next pixel overwrites the excess
  }
}

}  // namespace tfreel
#endif
