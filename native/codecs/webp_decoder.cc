#include "codecs/webp_decoder.h"

#include <algorithm>

#include "codecs/jpeg_planes.h"

#ifdef TFREEL_HAS_WEBP
#include <webp/decode.h>
#endif

namespace tfreel {

#ifdef TFREEL_HAS_WEBP

const char* WebpDecoder::name() { return "libwebp"; }

bool WebpDecoder::open(Bytes file, int& height, int& width) {
  constexpr size_t kFlags = 20;
  constexpr uint8_t kExifOrXmp = 0x0C;
  WebPBitstreamFeatures features;
  if (file.size() <= kFlags || as_text(file.subspan(8, 4)) != "WEBP" ||
      WebPGetFeatures(file.data(), file.size(), &features) != VP8_STATUS_OK || features.has_alpha ||
      features.has_animation) {
    return false;
  }
  // A region may end before the place at which a file was cut short.
  if (uint64_t{load<uint32_t>(&file[4])} + 8 > file.size()) return false;
  if (as_text(file.subspan(12, 4)) == "VP8X" && file[kFlags] & kExifOrXmp) return false;
  height = height_ = features.height, width = width_ = features.width;
  return true;
}

bool WebpDecoder::decode(Bytes file, const Region& region, Pixels& pixels) {
  // Chroma is interpolated from its neighbours, and a crop begins at an even place.
  constexpr int kMargin = 4;
  const int top = std::max(region.top - kMargin, 0) & ~1;
  const int left = std::max(region.left - kMargin, 0) & ~1;
  const int rows = std::min(region.bottom + kMargin, height_) - top;
  const int columns = std::min(region.right + kMargin, width_) - left;
  WebPDecoderConfig config;
  if (!WebPInitDecoderConfig(&config)) return false;
  config.options.use_cropping = 1;
  config.options.crop_top = top, config.options.crop_height = rows;
  config.options.crop_left = left, config.options.crop_width = columns;
  const size_t stride = 3 * static_cast<size_t>(columns), size = stride * rows;
  config.output.colorspace = MODE_RGB;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {rows_.reserve(size), static_cast<int>(stride), size};
  pixels = {config.output.u.RGBA.rgba, stride, 3, top, left};
  return WebPDecode(file.data(), file.size(), &config) == VP8_STATUS_OK;
}

#else

const char* WebpDecoder::name() { return ""; }
bool WebpDecoder::open(Bytes, int&, int&) { return height_ + width_; }
bool WebpDecoder::decode(Bytes, const Region&, Pixels&) { return false; }

#endif

}  // namespace tfreel
