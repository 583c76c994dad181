// The inverse DCT and the colour conversion, in the widest form that the processor has.
#pragma once

#include "base/bytes.h"

namespace tfreel {

constexpr size_t kBlocksAtOnce = 4;   // at most
constexpr size_t kKernelSlack = 256;  // bytes that a row is read and written past its end

struct BlockPlace {
  const int16_t* coefficients;
  uint8_t* samples;
};

struct JpegKernels {
  // Gives each block `size` x `size` samples. `blocks` go on, in copies of the last, to a multiple
  // of kBlocksAtOnce. False for values that no picture has.
  bool (*transform)(const BlockPlace* blocks, size_t count, const uint16_t* quantisation, int size,
                    size_t stride);
  // To RGB, or to RGBA.
  void (*convert)(const uint8_t* luma, const uint8_t* blue, const uint8_t* red, size_t count,
                  size_t channels, uint8_t* to);
};

const JpegKernels& jpeg_kernels();

extern const JpegKernels kAvx2Kernels, kAvx512Kernels, kNeonKernels;

}  // namespace tfreel
