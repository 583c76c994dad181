#include "codecs/png_decoder.h"

#include <algorithm>

#include "base/cpu.h"

#ifdef TFREEL_X86
#include <emmintrin.h>
#endif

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

// The nearest of the three to left + up - corner, found from where that lies beside the two
// neighbours. It waits less for `left` than the standard's three distances do.
inline int paeth(int left, int up, int corner) {
  const int low = std::min(left, up), high = std::max(left, up), bar = 3 * corner - up - left;
  // Masks, not conditions: on a photograph a branch here is a coin toss.
  const int best = low ^ ((low ^ corner) & -(high > bar));
  return high ^ ((high ^ best) & -(bar > low));
}

#ifdef TFREEL_X86
// The same for all samples of `kRows` pixels at once. A pixel must wait for its left neighbour, so
// each row runs one pixel behind the row above, whose latest result is then its `up`.
template <size_t kSamples, size_t kRows>
void add_paeth(uint8_t* first, size_t stride, size_t size) {
  constexpr size_t kLag = (kRows - 1) * kSamples;
  const auto in_row = [=](size_t r, size_t at) { return first + r * stride + at - r * kSamples; };
  const auto one_by_one = [=](size_t r, size_t from, size_t to) {
    uint8_t *row = first + r * stride, *above = row - stride;
    for (size_t i = from; i < to; ++i) {
      const int guess =
          i < kSamples ? above[i] : paeth(row[i - kSamples], above[i], above[i - kSamples]);
      row[i] = static_cast<uint8_t>(row[i] + guess);
    }
  };
  const auto pixels = [](const uint8_t* at, size_t step, size_t count) {
    constexpr uint64_t kPixel = ~uint64_t{0} >> (64 - 8 * kSamples);
    uint64_t all = 0;
    for (size_t r = 0; r < count; ++r) {
      all |= (load<uint64_t>(at + r * step) & kPixel) << (8 * kSamples * r);
    }
    return _mm_unpacklo_epi8(_mm_cvtsi64_si128(static_cast<int64_t>(all)), _mm_setzero_si128());
  };
  const auto choose = [](__m128i mask, __m128i set, __m128i unset) {
    return _mm_or_si128(_mm_and_si128(mask, set), _mm_andnot_si128(mask, unset));
  };
  const size_t step = stride - kSamples;
  for (size_t r = 0; r < kRows; ++r) one_by_one(r, 0, (kRows - r) * kSamples);
  __m128i left = pixels(first + kLag, step, kRows);
  __m128i corner = pixels(first + kLag - stride, step, kRows);
  for (size_t at = kLag + kSamples; at < size; at += kSamples) {
    __m128i up = pixels(first + at - stride, 0, 1);
    if constexpr (kRows > 1) up = _mm_or_si128(up, _mm_slli_si128(left, 2 * kSamples));
    const __m128i thrice = _mm_add_epi16(_mm_add_epi16(corner, corner), corner);
    const __m128i low = _mm_min_epi16(left, up), high = _mm_max_epi16(left, up);
    const __m128i bar = _mm_sub_epi16(_mm_sub_epi16(thrice, left), up);
    const __m128i best = choose(_mm_cmpgt_epi16(high, bar), corner, low);
    const __m128i guess = choose(_mm_cmpgt_epi16(bar, low), best, high);
    left = _mm_add_epi8(pixels(first + at, step, kRows), guess);
    corner = up;
    const auto all = static_cast<uint64_t>(_mm_cvtsi128_si64(_mm_packus_epi16(left, left)));
    for (size_t r = 0; r < kRows; ++r) {
      const uint64_t pixel = all >> (8 * kSamples * r);
      std::memcpy(in_row(r, at), &pixel, kSamples);
    }
  }
  for (size_t r = 1; r < kRows; ++r) one_by_one(r, size - r * kSamples, size);
}
#endif

// Undoes the filter of the next row, or of several, and returns their count, or 0 for a bad filter.
// Each row begins with its filter, and a few bytes may be read past the last.
template <size_t kSamples>
size_t unfilter(uint8_t* line, size_t stride, [[maybe_unused]] size_t rows_left) {
  const size_t size = stride - 1;
  uint8_t *row = line + 1, *above = row - stride;
  if (*line == 1) {
    add_prediction<kSamples>(row, above, size, [](int left, int, int) { return left; });
  } else if (*line == 2) {
    for (size_t i = 0; i < size; ++i) row[i] = static_cast<uint8_t>(row[i] + above[i]);
  } else if (*line == 3) {
    add_prediction<kSamples>(row, above, size, [](int a, int b, int) { return (a + b) >> 1; });
  } else if (*line == 4) {
#ifdef TFREEL_X86
    constexpr size_t kRows = 8 / kSamples;
    size_t alike = 1;
    while (alike < std::min(kRows, rows_left) && line[alike * stride] == 4) ++alike;
    if (has_vector_instructions() && size >= kRows * kSamples) {
      if (alike == kRows) return add_paeth<kSamples, kRows>(row, stride, size), kRows;
      if (kSamples > 1) return add_paeth<kSamples, 1>(row, stride, size), 1;
    }
#endif
    add_prediction<kSamples>(row, above, size, [](int a, int b, int c) { return paeth(a, b, c); });
  }
  return *line <= 4;
}

// A sample's first byte is its high one.
void convert_deep_row(const uint8_t* __restrict from, size_t samples, size_t width, size_t channels,
                      uint16_t* __restrict to) {
  const auto sample = [=](size_t i) {
    const auto stored = load<uint16_t>(from + 2 * i);
    return static_cast<uint16_t>(stored << 8 | stored >> 8);
  };
  if (samples == channels) {
    return vectorised([=] {
      for (size_t i = 0; i < width * channels; ++i) to[i] = sample(i);
    });
  }
  for (size_t x = 0; x < width; ++x, to += channels) {
    for (size_t c = 0; c < std::min<size_t>(channels, 3); ++c) {
      to[c] = sample(x * samples + (samples < 3 ? 0 : c));
    }
    if (channels == 4) to[3] = samples % 2 ? 65535 : sample(x * samples + samples - 1);
  }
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
                                                  unfilter<4>, nullptr,     unfilter<6>,
                                                  nullptr,     unfilter<8>};
  PngHeader header;
  if (!header.parse(file) || header.interlaced) return false;
  const bool is_deep = header.depth == 16 && header.colour_type != kPalette;
  if (header.depth != 8 && !is_deep) return false;
  if (header.colour_type > 6 || int64_t{header.height} * header.width > kMaxPixels) return false;
  const size_t samples = kSamplesOfType[header.colour_type];
  const bool convertible =
      indices ? samples == 1 && channels == 1
              : channels == 3 || channels == 4 || (channels == 1 && header.is_grey());
  Bytes palette, compressed;
  if (!samples || !convertible || !read_chunks(file, palette, compressed)) return false;
  if (channels == 4 && has_transparency_) return false;
  if (header.colour_type == kPalette && palette.empty()) return false;
  if (header.colour_type != kPalette || indices) palette = {};

  const auto height = static_cast<size_t>(header.height), width = static_cast<size_t>(header.width);
  const size_t pixel_size = samples << is_deep, stride = width * pixel_size + 1;
  if (stride * height > compressed.size() * kMaxInflation) return false;
  if (!inflater_) inflater_.reset(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  uint8_t* zeros = rows_.reserve(stride * (height + 1) + 8);  // the row above the first
  uint8_t* rows = static_cast<uint8_t*>(std::memset(zeros, 0, stride)) + stride;
  if (!inflater_ || libdeflate_zlib_decompress(inflater_.get(), compressed.data(),
                                               compressed.size(), rows, stride * height, nullptr)) {
    return false;
  }
  for (size_t y = 0, done; y < height; y += done) {
    if (!(done = kUnfilter[pixel_size - 1](rows + y * stride, stride, height - y))) return false;
  }
  pixels = {rows + 1, stride, channels};
  if (samples == channels && palette.empty() && !is_deep) return true;

  uint8_t* converted = converted_.reserve(height * width * channels << is_deep);
  pixels = {converted, width * channels << is_deep, channels};
  pixels.element = is_deep ? Element::kUint16 : Element::kUint8;
  for (size_t y = 0; y < height; ++y, converted += pixels.stride) {
    const uint8_t* row = rows + 1 + y * stride;
    if (is_deep) {
      convert_deep_row(row, samples, width, channels, reinterpret_cast<uint16_t*>(converted));
    } else if (!convert_row(row, samples, palette, width, channels, converted)) {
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
