#include "codecs/jpeg_planes.h"

#include <algorithm>

#include "base/cpu.h"

namespace tfreel {
namespace {

constexpr size_t kSamplesAVector = 32;

// At an eighth of the size, a block is its mean.
bool put_means(std::span<const BlockPlace> blocks, int quantisation) {
  for (const auto& [coefficients, samples] : blocks) {
    const int level = (coefficients[0] * quantisation + 4) >> 3;
    if (level < -kLargestLevel || level >= kLargestLevel) return false;
    *samples = static_cast<uint8_t>(level_of_sample(level));
  }
  return true;
}

void spread_grey(const uint8_t* __restrict grey, size_t count, size_t channels,
                 uint8_t* __restrict to) {
  if (channels == 1) {
    std::memcpy(to, grey, count);
  } else if (channels == 3) {
    for (size_t i = 0; i < count; ++i) to[3 * i] = to[3 * i + 1] = to[3 * i + 2] = grey[i];
  } else {
    for (size_t i = 0; i < count; ++i) store(to + 4 * i, grey[i] * 0x010101u | 0xFF000000u);
  }
}

// These two are jpeg_math.h's `upsample` for a whole row.
void blend_down(const uint8_t* __restrict nearer, const uint8_t* __restrict further, size_t count,
                uint16_t* __restrict sums) {
  for (size_t i = 0; i < count; ++i) sums[i] = static_cast<uint16_t>(3 * nearer[i] + further[i]);
}

void blend_across(const uint16_t* __restrict sums, size_t count, uint16_t even_bias,
                  uint16_t odd_bias, uint8_t* __restrict to) {
  for (size_t i = 0; i < count; ++i) {
    const auto even = static_cast<uint16_t>(3 * sums[i] + (sums - 1)[i] + even_bias);
    const auto odd = static_cast<uint16_t>(3 * sums[i] + sums[i + 1] + odd_bias);
    store(to + 2 * i, static_cast<uint16_t>(even >> 4 | (odd >> 4) << 8));
  }
}

}  // namespace

Pixels JpegPlanes::start(const JpegHeader& header, const JpegLayout& layout,
                         const JpegWindow& window, size_t channels, Scratch& memory) {
  header_ = &header, layout_ = &layout, kernels_ = &jpeg_kernels();
  window_ = window, channels_ = channels;
  const auto& [by, region] = window;
  mcus = {region.top * by / header.mcu_height, region.left * by / header.mcu_width,
          ceil_div(region.bottom * by, header.mcu_height),
          ceil_div(region.right * by, header.mcu_width)};
  mcu_blocks_ = 0;
  for (size_t c = 0; c < header.components.size(); ++c) {
    Plane& plane = planes_[c];
    static_cast<JpegSampling&>(plane) = layout.planes[c];
    const int high = plane.down * plane.block_size, wide = plane.across * plane.block_size;
    const int width = (mcus.right - mcus.left) * wide;
    plane.top = mcus.top * high;
    plane.last_y = std::min(plane.height, mcus.bottom * high) - plane.top - 1;
    plane.last_x = std::min(plane.width - mcus.left * wide, width) - 1;
    plane.stride = ceil_div<size_t>(width, kSamplesAVector) * kSamplesAVector;
    plane.ring_rows = (kBandRows + 2) * high;
    const size_t ring = plane.stride * plane.ring_rows;
    plane.samples = samples_[c].reserve(ring + plane.stride * plane.up_across + kKernelSlack);
    plane.upsampled = plane.samples + ring;
    sums_.resize(std::max(sums_.size(), plane.stride + 2));
    mcu_blocks_ += static_cast<size_t>(plane.across * plane.down);
  }
  next_y_ = region.top;
  stride_ = ceil_div<size_t>((region.right - region.left) * channels, 32) * 32;
  pixels_ = memory.reserve(stride_ * (region.bottom - region.top) + kKernelSlack);
  return {pixels_, stride_, channels, region.top, region.left};
}

bool JpegPlanes::transform(int row, int column, int count, const int16_t* blocks) {
  for (size_t c = 0; c < header_->components.size(); ++c) {
    const Plane& plane = planes_[c];
    const int size = plane.block_size;
    BlockPlace places[kBlocksATurn + kBlocksAtOnce], *end = places;
    for (int y = 0; y < plane.down; ++y) {
      uint8_t* const line = plane.row(((row - mcus.top) * plane.down + y) * size);
      for (int x = 0; x < plane.across; ++x, blocks += 64) {
        for (int i = 0; i < count; ++i) {
          *end++ = {blocks + 64 * mcu_blocks_ * i,
                    line + ((column - mcus.left + i) * plane.across + x) * size};
        }
      }
    }
    std::fill_n(end, kBlocksAtOnce, end[-1]);
    const uint16_t* quantisation = layout_->quantisation[c];
    if (size == 1 ? !put_means({places, end}, quantisation[0])
                  : !kernels_->transform(places, end - places, quantisation, size, plane.stride)) {
      return false;
    }
  }
  return true;
}

// The row, from the left edge of the first MCU on.
const uint8_t* JpegPlanes::upsample(const Plane& plane, int y) {
  const int own = y / plane.up_down - plane.top;
  const uint8_t* nearer = plane.row(own);
  if (plane.up_across == 1 && !plane.is_smooth) return nearer;
  uint8_t* const to = plane.upsampled;
  if (!plane.is_smooth) {
    for (int x = 0; x <= plane.last_x; ++x) {
      for (int i = 0; i < plane.up_across; ++i) to[x * plane.up_across + i] = nearer[x];
    }
    return to;
  }
  // Past the region lie only the neighbours of its margin, which no crop reads.
  const int other = plane.up_down == 1 ? own : within(own + (y & 1 ? 1 : -1), 0, plane.last_y);
  vectorised([=, further = plane.row(other), sums = &sums_[1], count = plane.stride,
              last = plane.last_x, down = plane.up_down, across = plane.up_across] {
    blend_down(nearer, further, count, sums);
    sums[-1] = sums[0], sums[last + 1] = sums[last];
    if (across == 2) return blend_across(sums, count, down == 2 ? 8 : 4, down == 2 ? 7 : 8, to);
    for (size_t i = 0; i < count; ++i) to[i] = static_cast<uint8_t>((sums[i] + 1 + (y & 1)) >> 2);
  });
  return to;
}

void JpegPlanes::convert(int end_row) {
  const auto& [by, region] = window_;
  // A row's chroma may need the row below.
  const int end = end_row == mcus.bottom ? region.bottom : end_row * header_->mcu_height / by - 1;
  const int skipped = region.left - mcus.left * header_->mcu_width / by;
  const auto count = static_cast<size_t>(region.right - region.left);
  for (; next_y_ < end; ++next_y_) {
    uint8_t* to = pixels_ + stride_ * static_cast<size_t>(next_y_ - region.top);
    const uint8_t* luma = upsample(planes_[0], next_y_) + skipped;
    if (header_->components.size() == 1) {
      vectorised([=, channels = channels_] { spread_grey(luma, count, channels, to); });
    } else {
      kernels_->convert(luma, upsample(planes_[1], next_y_) + skipped,
                        upsample(planes_[2], next_y_) + skipped, count, channels_, to);
    }
  }
}

}  // namespace tfreel
