// From a JPEG's bits to the pixels of one region. Seek points make each stretch of a few MCUs a job
// of its own, so a batch has tens of thousands of them.
#pragma once

#include "codecs/jpeg_math.h"
#include "codecs/seek_points.h"
#include "cuda/tasks.h"

namespace tfreel::cuda {

struct alignas(16) BlockRow {
  int16_t at[8];
};

// length << 8 | symbol for the code that starts these 16 bits, or 0 if it is longer than `longest`.
inline uint32_t find_code(const uint8_t* codes, uint32_t bits, uint32_t longest) {
  for (uint32_t length = 1, first = 0, index = 16; length <= longest; ++length) {
    const uint32_t count = codes[length - 1], rank = (bits >> (16 - length)) - first;
    if (rank < count) return length << 8 | codes[index + rank];
    first = (first + count) << 1;
    index += count;
  }
  return 0;
}

inline void make_codes(const Context& context, int i) {
  const auto& jpeg = context.description<JpegTask>();
  const uint32_t bits = static_cast<uint32_t>(i % (1 << kCodeBits)) << (16 - kCodeBits);
  const uint32_t code = find_code(context.at<uint8_t>(jpeg.codes[i >> kCodeBits]), bits, kCodeBits);
  context.at<uint16_t>(jpeg.lookups)[i] = static_cast<uint16_t>(code);
}

// 32 bits from that position on, which hold any code and the value after it.
inline uint32_t peek(const uint32_t* words, uint32_t position) {
  const auto big = [](uint32_t w) {
    return w << 24 | (w & 0xFF00) << 8 | (w >> 8 & 0xFF00) | w >> 24;
  };
  const uint64_t both = uint64_t{big(words[position / 32])} << 32 | big(words[position / 32 + 1]);
  return static_cast<uint32_t>(both << position % 32 >> 32);
}

// One stretch. The loop is flat, a symbol a turn, so that neighbouring threads stay in step however
// their blocks differ. Whatever the bits are, it reads and writes only what is the stretch's own.
inline void decode_bits(const Context& context, int i) {
  const auto& jpeg = context.description<JpegTask>();
  const int row = i / jpeg.stretches, stretch = i % jpeg.stretches;
  const uint64_t* points = context.at<uint64_t>(jpeg.seek_points) + i + row;
  const uint32_t* words = context.at<uint32_t>(jpeg.bits);
  const uint16_t* lookups = context.at<uint16_t>(jpeg.lookups);
  const uint32_t end = position_of(points[1]);
  const int end_column = lesser((stretch + 1) * jpeg.spacing, jpeg.columns);
  uint32_t position = position_of(points[0]);
  int dc0 = predictor_of(points[0], 0), dc1 = predictor_of(points[0], 1);
  int dc2 = predictor_of(points[0], 2);
  int column = stretch * jpeg.spacing, block = 0, k = 0, component = 0, table = 0;
  int16_t* coefficients = nullptr;
  while (column < end_column) {
    if (k == 0) {
      if (block == 0 && jpeg.restart_interval) {
        const int mcu = (jpeg.first_row + row) * jpeg.file_columns + jpeg.first_column + column;
        if (mcu && mcu % jpeg.restart_interval == 0) {
          position = ceil_div(position, 8u) * 8;
          dc0 = dc1 = dc2 = 0;
        }
      }
      component = jpeg.block_components[block];
      const JpegPlane& plane = jpeg.planes[component];
      const int y = row * plane.down + (jpeg.block_numbers[block] >> 4);
      const int x = column * plane.across + (jpeg.block_numbers[block] & 15);
      BlockRow* rows = context.at<BlockRow>(plane.coefficients) + 8 * (y * plane.columns + x);
      TFREEL_UNROLL
      for (int r = 0; r < 8; ++r) rows[r] = {};
      coefficients = reinterpret_cast<int16_t*>(rows);
      table = plane.dc;
    }
    if (position >= end) return context.give_up();
    const uint32_t bits = peek(words, position);
    uint32_t code = lookups[(table << kCodeBits) + (bits >> (32 - kCodeBits))];
    if (!code) code = find_code(context.at<uint8_t>(jpeg.codes[table]), bits >> 16, 16);
    const int length = static_cast<int>(code >> 8), size = code & 15, run = code >> 4 & 15;
    const int stored = static_cast<int>(bits << length >> 1 >> (31 - size));
    const int value = stored < (1 << size >> 1) ? stored - (1 << size) + 1 : stored;
    position += static_cast<uint32_t>(length + size);
    bool is_valid = code != 0;
    if (k == 0) {
      const int dc = component == 0   ? (dc0 += value)
                     : component == 1 ? (dc1 += value)
                                      : (dc2 += value);
      is_valid &= -kPredictorLimit < dc && dc < kPredictorLimit;
      coefficients[0] = static_cast<int16_t>(dc);
      table = jpeg.planes[component].ac;
      k = 1;
    } else if (size || run) {
      k += run + 1;
      is_valid &= k <= 64 && size <= 10 && (size || run == 15);
      if (is_valid) coefficients[kZigzag[k - 1]] = static_cast<int16_t>(value);
    } else {
      k = 64;
    }
    if (!is_valid) return context.give_up();
    if (k == 64) {
      k = 0;
      if (++block == jpeg.mcu_blocks) block = 0, ++column;
    }
  }
  // The next seek point tells where the stretch must end, and with which predictors.
  if (position != end || dc0 != predictor_of(points[1], 0) || dc1 != predictor_of(points[1], 1) ||
      dc2 != predictor_of(points[1], 2)) {
    context.give_up();
  }
}

template <int kSize>
void put_block(const Context& context, const JpegPlane& plane, int i, int* block) {
  if (!inverse_dct<kSize>(block)) return context.give_up();
  struct alignas(kSize) Line {
    uint8_t at[kSize];
  };
  Line* to = context.at<Line>(plane.samples) + i / plane.columns * kSize * plane.columns +
             i % plane.columns;
  TFREEL_UNROLL
  for (int y = 0; y < kSize; ++y) {
    Line line;
    TFREEL_UNROLL
    for (int x = 0; x < kSize; ++x)
      line.at[x] = static_cast<uint8_t>(level_of_sample(block[8 * y + x]));
    to[y * plane.columns] = line;
  }
}

inline void decode_blocks(const Context& context, int i) {
  const auto& jpeg = context.description<JpegTask>();
  int component = 0;
  for (; i >= jpeg.planes[component].rows * jpeg.planes[component].columns; ++component) {
    i -= jpeg.planes[component].rows * jpeg.planes[component].columns;
  }
  const JpegPlane& plane = jpeg.planes[component];
  int block[64];
  TFREEL_UNROLL
  for (int y = 0; y < 8; ++y) {
    const BlockRow row = context.at<BlockRow>(plane.coefficients)[8 * i + y];
    TFREEL_UNROLL
    for (int x = 0; x < 8; ++x)
      block[8 * y + x] = row.at[x] * jpeg.quantisation[component][8 * y + x];
  }
  switch (plane.block_size) {
    case 8: return put_block<8>(context, plane, i, block);
    case 4: return put_block<4>(context, plane, i, block);
    case 2: return put_block<2>(context, plane, i, block);
    default: return put_block<1>(context, plane, i, block);
  }
}

inline void decode_colours(const Context& context, int i) {
  const auto& jpeg = context.description<JpegTask>();
  const int y = jpeg.pixels.top + i / jpeg.pixels.width,
            x = jpeg.pixels.left + i % jpeg.pixels.width;
  const auto value = [&](const JpegPlane& plane) {
    const uint8_t* samples = context.at<uint8_t>(plane.samples);
    const int width = plane.columns * plane.block_size;
    // Past the region lie only the neighbours of its margin, which no crop reads.
    const int last_y = lesser(plane.height - plane.top, plane.rows * plane.block_size) - 1;
    const int last_x = lesser(plane.width - plane.left, width) - 1;
    return upsample(y, x, plane.up_down, plane.up_across, plane.is_smooth,
                    [&](int v, int u) -> int {
                      return samples[within(v - plane.top, 0, last_y) * width +
                                     within(u - plane.left, 0, last_x)];
                    });
  };
  const int luma = value(jpeg.planes[0]);
  const uint32_t rgb = jpeg.components == 1
                           ? static_cast<uint32_t>(luma) * 0x010101u
                           : rgb_of(luma, value(jpeg.planes[1]), value(jpeg.planes[2]));
  context.at<uint32_t>(jpeg.pixels.place)[i] = rgb | 0xFF000000u;
}

}  // namespace tfreel::cuda
