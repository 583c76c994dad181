// From the blocks of a JPEG's region to its pixels, a band of MCU rows at a time.
#pragma once

#include "codecs/jpeg_kernels.h"
#include "codecs/jpeg_layout.h"
#include "ops/render.h"

namespace tfreel {

constexpr int kBlocksATurn = 48;  // a stream reads so many, and they are transformed while at hand
constexpr int kBandRows = 12;     // of MCUs

class JpegPlanes {
 public:
  // `header` and `layout` must outlive the calls that follow.
  Pixels start(const JpegHeader& header, const JpegLayout& layout, const JpegWindow& window,
               size_t channels, Scratch& memory);
  // Takes the blocks of `count` MCUs, from that one on. False for values that no picture has.
  bool transform(int row, int column, int count, const int16_t* blocks);
  // Makes the pixels that the MCU rows above `end_row` settle. Those of one band are held.
  void convert(int end_row);

  Region mcus;  // those that the window touches

 private:
  struct Plane : JpegSampling {
    uint8_t* samples;  // a ring of rows
    size_t stride;
    int ring_rows;
    int top, last_y, last_x;  // the last two count from the first MCU's corner
    uint8_t* upsampled;       // one row

    uint8_t* row(int y) const { return samples + stride * static_cast<size_t>(y % ring_rows); }
  };
  const uint8_t* upsample(const Plane& plane, int y);

  const JpegHeader* header_ = nullptr;
  const JpegLayout* layout_ = nullptr;
  const JpegKernels* kernels_ = nullptr;
  JpegWindow window_;
  Plane planes_[3];
  size_t channels_ = 0, stride_ = 0, mcu_blocks_ = 0;
  uint8_t* pixels_ = nullptr;
  int next_y_ = 0;
  Scratch samples_[3];
  std::vector<uint16_t> sums_;
};

}  // namespace tfreel
