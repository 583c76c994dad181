#include "codecs/jpeg_kernels.h"

#include "base/cpu.h"
#include "codecs/jpeg_math.h"

namespace tfreel {
namespace {

template <int kSize>
bool transform_block(const BlockPlace& place, const uint16_t* quantisation, size_t stride) {
  int block[64];
  for (int i = 0; i < 64; ++i) block[i] = place.coefficients[i] * quantisation[i];
  if (!inverse_dct<kSize>(block)) return false;
  for (size_t y = 0; y < kSize; ++y) {
    for (size_t x = 0; x < kSize; ++x) {
      place.samples[y * stride + x] = static_cast<uint8_t>(level_of_sample(block[8 * y + x]));
    }
  }
  return true;
}

bool transform(const BlockPlace* blocks, size_t count, const uint16_t* quantisation, int size,
               size_t stride) {
  const auto one = size == 8   ? transform_block<8>
                   : size == 4 ? transform_block<4>
                               : transform_block<2>;
  for (size_t i = 0; i < count; ++i) {
    if (!one(blocks[i], quantisation, stride)) return false;
  }
  return true;
}

void convert(const uint8_t* luma, const uint8_t* blue, const uint8_t* red, size_t count,
             size_t channels, uint8_t* to) {
  for (size_t i = 0; i < count; ++i) {
    store(to + i * channels, rgb_of(luma[i], blue[i], red[i]) | 0xFF000000u);
  }
}

constexpr JpegKernels kPortableKernels{transform, convert};

}  // namespace

const JpegKernels& jpeg_kernels() {
#if defined(TFREEL_X86)
  if (has_vector_instructions()) return has_avx512() ? kAvx512Kernels : kAvx2Kernels;
#elif defined(TFREEL_ARM)
  if (has_vector_instructions()) return kNeonKernels;
#endif
  return kPortableKernels;
}

}  // namespace tfreel
