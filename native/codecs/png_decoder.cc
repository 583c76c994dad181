#include "codecs/png_decoder.h"

#include <cstdlib>

#ifdef TFREEL_HAS_DEFLATE
#include <libdeflate.h>
#endif

namespace tfreel {

constexpr std::string_view kPngStart("\x89PNG\r\n\x1A\n\0\0\0\x0DIHDR", 16);

bool PngHeader::parse(Bytes file) {
  if (file.size() < 33 || !as_text(file).starts_with(kPngStart)) return false;
  width = static_cast<int>(load_big32(&file[16]));
  height = static_cast<int>(load_big32(&file[20]));
  depth = file[24];
  colour_type = file[25];
  interlaced = file[28] != 0;
  return width > 0 && height > 0 && file[26] == 0 && file[27] == 0;
}

#ifdef TFREEL_HAS_DEFLATE

namespace {

constexpr int kPalette = 3;
constexpr size_t kMaxInflation = 1032;  // of any deflate stream

// Keeping the left neighbour in registers spares each pixel a trip through memory.
template <size_t kSamples, class Predict>
void add_prediction(uint8_t* row, const uint8_t* above, size_t size, Predict predict) {
  int left[kSamples] = {}, corner[kSamples] = {};
  for (size_t at = 0; at < size; at += kSamples) {
    for (size_t c = 0; c < kSamples; ++c) {
      const int up = above[at + c];
      left[c] = (row[at + c] + predict(left[c], up, corner[c])) & 255;
      corner[c] = up;
      row[at + c] = static_cast<uint8_t>(left[c]);
    }
  }
}

inline int paeth(int left, int up, int corner) {
  const int to_left = std::abs(up - corner), to_up = std::abs(left - corner);
  const int to_corner = std::abs(left + up - 2 * corner);
  // Masks, not conditions: on a photograph a branch here is a coin toss.
  const int best = left ^ ((left ^ up) & -(to_up < to_left));
  return best ^ ((best ^ corner) & -(to_corner < std::min(to_left, to_up)));
}

template <size_t kSamples>
bool unfilter(uint8_t filter, uint8_t* row, const uint8_t* above, size_t size) {
  if (filter == 1) {
    add_prediction<kSamples>(row, above, size, [](int left, int, int) { return left; });
  } else if (filter == 2) {
    for (size_t i = 0; i < size; ++i) row[i] = static_cast<uint8_t>(row[i] + above[i]);
  } else if (filter == 3) {
    add_prediction<kSamples>(row, above, size, [](int a, int b, int) { return (a + b) >> 1; });
  } else if (filter == 4) {
    add_prediction<kSamples>(row, above, size, [](int a, int b, int c) { return paeth(a, b, c); });
  }
  return filter <= 4;
}

bool convert_row(const uint8_t* from, size_t samples, Bytes palette, size_t width, size_t channels,
                 uint8_t* to) {
  for (size_t x = 0; x < width; ++x, from += samples, to += channels) {
    if (!palette.empty() && 3u * *from + 3 > palette.size()) return false;
    const uint8_t* colour = palette.empty() ? from : &palette[3u * *from];
    const size_t step = palette.empty() && samples < 3 ? 0 : 1;
    for (size_t c = 0; c < std::min<size_t>(channels, 3); ++c) to[c] = colour[c * step];
    if (channels == 4) to[3] = samples % 2 ? 255 : from[samples - 1];
  }
  return true;
}

}  // namespace

const char* PngDecoder::version() { return "libdeflate " LIBDEFLATE_VERSION_STRING; }

bool PngDecoder::read_chunks(Bytes file, Bytes& palette, Bytes& compressed) {
  joined_.clear();
  has_metadata = has_transparency_ = false;
  std::string_view previous;
  for (Bytes rest = file.subspan(8); rest.size() >= 12;) {
    const size_t size = load_big32(rest.data());
    if (size > rest.size() - 12) return false;
    if (libdeflate_crc32(0, &rest[4], size + 4) != load_big32(&rest[8 + size])) return false;
    const std::string_view type = as_text(rest.subspan(4, 4));
    const Bytes body = rest.subspan(8, size);
    rest = rest.subspan(size + 12);
    if (type == "IEND") return !compressed.empty();
    if (type == "IDAT" && compressed.empty()) {
      compressed = body;
    } else if (type == "IDAT") {
      if (previous != type) return false;
      if (joined_.empty()) joined_.assign(compressed.begin(), compressed.end());
      joined_.insert(joined_.end(), body.begin(), body.end());
      compressed = joined_;
    } else if (type == "PLTE" && compressed.empty()) {
      palette = body;
    } else if (!(type[0] & 32) && !previous.empty()) {
      return false;  // a critical chunk that is unknown or out of place
    }
    has_transparency_ |= type == "tRNS";
    has_metadata |= type == "tRNS" || type == "eXIf" || type == "acTL" || type.ends_with("Xt");
    previous = type;
  }
  return false;
}

bool PngDecoder::decode(Bytes file, size_t channels, bool indices, Pixels& pixels) {
  constexpr size_t kSamplesOfType[] = {1, 0, 3, 1, 2, 0, 4};
  constexpr decltype(&unfilter<1>) kUnfilter[] = {unfilter<1>, unfilter<2>, unfilter<3>,
                                                  unfilter<4>};
  PngHeader header;
  if (!header.parse(file) || header.depth != 8 || header.interlaced) return false;
  if (header.colour_type > 6 || int64_t{header.height} * header.width > kMaxPixels) return false;
  const size_t samples = kSamplesOfType[header.colour_type];
  const bool convertible = indices ? samples == 1 && channels == 1
                                   : channels >= 3 || (channels == 1 && header.is_grey());
  Bytes palette, compressed;
  if (!samples || !convertible || !read_chunks(file, palette, compressed)) return false;
  if (channels == 4 && has_transparency_) return false;
  if (header.colour_type == kPalette && palette.empty()) return false;
  if (header.colour_type != kPalette || indices) palette = {};

  const auto height = static_cast<size_t>(header.height), width = static_cast<size_t>(header.width);
  const size_t stride = width * samples + 1;
  if (stride * height > compressed.size() * kMaxInflation) return false;
  if (!inflater_) inflater_.reset(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  uint8_t* zeros = rows_.reserve(stride * (height + 1));  // the row above the first
  uint8_t* rows = static_cast<uint8_t*>(std::memset(zeros, 0, stride)) + stride;
  if (!inflater_ || libdeflate_zlib_decompress(inflater_.get(), compressed.data(),
                                               compressed.size(), rows, stride * height, nullptr)) {
    return false;
  }
  for (uint8_t* row = rows; row < rows + stride * height; row += stride) {
    if (!kUnfilter[samples - 1](*row, row + 1, row + 1 - stride, stride - 1)) return false;
  }
  pixels = {rows + 1, stride, channels};
  if (samples == channels && palette.empty()) return true;

  uint8_t* converted = converted_.reserve(height * width * channels);
  pixels = {converted, width * channels, channels};
  for (size_t y = 0; y < height; ++y, converted += pixels.stride) {
    if (!convert_row(rows + 1 + y * stride, samples, palette, width, channels, converted)) {
      return false;
    }
  }
  return true;
}

#else

const char* PngDecoder::version() { return ""; }
bool PngDecoder::decode(Bytes, size_t, bool, Pixels&) { return false; }

#endif

}  // namespace tfreel
