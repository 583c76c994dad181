// From a JPEG's coefficients to its pixels, with libjpeg-turbo's results bit for bit: its accurate
// integer IDCT at each scale, its default upsampling, and its colour conversion.
#pragma once

#include "base/portable.h"

namespace tfreel {

// The sums of one pass over eight values that lie kStep apart. The full size is Loeffler,
// Ligtenberg and Moschytz's transform, with 13-bit constants.
template <int kSize, int kStep>
constexpr void idct_sums(const int* v, int* even, int* odd) {
  constexpr int kScale = 8192 * (8 / kSize);
  const int a = v[7 * kStep], b = v[5 * kStep], c = v[3 * kStep], d = v[kStep];
  const int base = v[0] * kScale;
  if constexpr (kSize == 8) {
    const int turned = (v[2 * kStep] + v[6 * kStep]) * 4433, middle = v[4 * kStep] * kScale;
    const int p = turned + v[2 * kStep] * 6270, q = turned - v[6 * kStep] * 15137;
    even[0] = base + middle + p, even[1] = base - middle + q;
    even[2] = base - middle - q, even[3] = base + middle - p;
    const int all = (a + b + c + d) * 9633, ad = (a + d) * -7373, bc = (b + c) * -20995;
    const int ac = all - (a + c) * 16069, bd = all - (b + d) * 3196;
    odd[0] = d * 12299 + ad + bd, odd[1] = c * 25172 + bc + ac;
    odd[2] = b * 16819 + bc + bd, odd[3] = a * 2446 + ad + ac;
  } else if constexpr (kSize == 4) {
    const int p = v[2 * kStep] * 15137 - v[6 * kStep] * 6270;
    even[0] = base + p, even[1] = base - p;
    odd[0] = d * 20995 + c * 7373 - b * 4926 - a * 4176;
    odd[1] = d * 8697 - c * 17799 + b * 11893 - a * 1730;
  } else {
    even[0] = base;
    odd[0] = d * 29692 - c * 10426 + b * 6967 - a * 5906;
  }
}

// The bits that the pass down the columns, and then the one along the rows, round away.
constexpr int idct_shift(int size, bool is_first) {
  return (is_first ? 11 : 18) + (size == 8 ? 0 : size == 4 ? 1 : 2);
}

// It leaves kSize results in the first places.
template <int kSize, int kStep>
void idct_pass(int* v) {
  constexpr int kShift = idct_shift(kSize, kStep == 8);
  int even[kSize / 2], odd[kSize / 2];
  idct_sums<kSize, kStep>(v, even, odd);
  TFREEL_UNROLL
  for (int i = 0; i < kSize / 2; ++i) {
    const int rounded = even[i] + (1 << (kShift - 1));
    v[i * kStep] = (rounded + odd[i]) >> kShift;
    v[(kSize - 1 - i) * kStep] = (rounded - odd[i]) >> kShift;
  }
}

template <int kRows, int kColumns>
bool all_below(const int* block, int limit) {
  int all = 0;
  TFREEL_UNROLL
  for (int i = 0; i < kRows * kColumns; ++i) all |= block[i / kColumns * 8 + i % kColumns] + limit;
  return all >= 0 && all < 2 * limit;
}

constexpr int kLargestSum = 8192, kLargestLevel = 512;

// Turns 8 x 8 dequantised coefficients into kSize x kSize levels, in the same rows of eight.
// False for values that no picture has, which libjpeg-turbo's own paths treat differently.
template <int kSize>
bool inverse_dct(int* block) {
  if (!all_below<8, 8>(block, kLargestSum)) return false;
  if constexpr (kSize == 1) {
    block[0] = (block[0] + 4) >> 3;
  } else {
    TFREEL_UNROLL
    for (int x = 0; x < 8; ++x) idct_pass<kSize, 8>(block + x);
    if (!all_below<kSize, 8>(block, kLargestSum)) return false;
    TFREEL_UNROLL
    for (int y = 0; y < kSize; ++y) idct_pass<kSize, 1>(block + 8 * y);
  }
  return all_below<kSize, kSize>(block, kLargestLevel);
}

inline int level_of_sample(int centred) { return within(centred + 128, 0, 255); }

// How one component of a JPEG becomes pixels, at the scale at which it is decoded.
struct JpegSampling {
  int across, down;   // blocks in an MCU
  int block_size;     // samples on a block's side
  int height, width;  // samples in the whole picture
  int up_down, up_across;
  bool is_smooth;
};

// A component's value at a pixel. `sample(y, x)` gives the nearest one inside the picture.
template <class Sample>
int upsample(int y, int x, int down, int across, bool is_smooth, Sample sample) {
  if (!is_smooth) return down * across == 1 ? sample(y, x) : sample(y / down, x / across);
  const int near_y = y >> 1, far_y = near_y + (y & 1 ? 1 : -1);
  const int near_x = x >> 1, far_x = near_x + (x & 1 ? 1 : -1);
  if (down == 1) return (3 * sample(y, near_x) + sample(y, far_x) + 1 + (x & 1)) >> 2;
  if (across == 1) return (3 * sample(near_y, x) + sample(far_y, x) + 1 + (y & 1)) >> 2;
  const int nearer = 3 * sample(near_y, near_x) + sample(far_y, near_x);
  const int further = 3 * sample(near_y, far_x) + sample(far_y, far_x);
  return (3 * nearer + further + 8 - (x & 1)) >> 4;
}

// Red in the lowest byte.
constexpr uint32_t rgb_of(int luma, int blue, int red) {
  blue -= 128, red -= 128;
  const int r = within(luma + ((91881 * red + 32768) >> 16), 0, 255);
  const int g = within(luma + ((-22554 * blue - 46802 * red + 32768) >> 16), 0, 255);
  const int b = within(luma + ((116130 * blue + 32768) >> 16), 0, 255);
  return static_cast<uint32_t>(r | g << 8 | b << 16);
}

// Where the coefficients lie in a block, in the order in which they are stored.
constexpr uint8_t kZigzag[64] = {0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,
                                 12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6,  7,  14, 21, 28,
                                 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51,
                                 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

}  // namespace tfreel
