#include "codecs/jpeg_layout.h"

#include <algorithm>

#include "codecs/seek_points.h"

namespace tfreel {
namespace {

constexpr int kLongestSide = 65500;  // libjpeg's limit
constexpr size_t kFixedCost = 32;    // bytes that are stored with a file's seek points

// Whether libjpeg takes the components as grey or YCbCr, without a warning.
bool has_usual_colours(const JpegHeader& header) {
  for (const Bytes segment : header.tables) {
    const std::string_view body = as_text(segment.subspan(4));
    if (segment[1] == 0xE0 && body.starts_with("JFIF") && (body.size() < 14 || body[5] != 1))
      return false;
    const bool is_adobe = segment[1] == 0xEE && body.starts_with("Adobe") && body.size() >= 12;
    if (is_adobe && header.components.size() == 3 && body[11] != 1) return false;
  }
  return header.components[0].id != 'R';
}

bool read_quantisation(const JpegHeader& header, JpegLayout& layout) {
  const uint8_t* tables[4] = {};
  for (const Bytes segment : header.tables) {
    for (Bytes rest = segment.subspan(4); segment[1] == 0xDB && !rest.empty();
         rest = rest.subspan(65)) {
      if (rest.size() < 65 || rest[0] > 3) return false;  // 16-bit tables are left to libjpeg
      tables[rest[0]] = &rest[1];
    }
  }
  for (size_t c = 0; c < header.components.size(); ++c) {
    const uint8_t number = header.frame[12 + 3 * c];
    if (number > 3 || !tables[number]) return false;
    for (size_t k = 0; k < 64; ++k) layout.quantisation[c][kZigzag[k]] = tables[number][k];
  }
  return true;
}

bool choose_sampling(const JpegHeader& header, const JpegComponent& component, int reduction,
                     JpegSampling& plane) {
  const int mcu_height = header.mcu_height / reduction, mcu_width = header.mcu_width / reduction;
  const int across = plane.across = component.across, down = plane.down = component.down;
  // A subsampled component is rather reduced less than enlarged afterwards.
  int size = 8 / reduction;
  while (size < 8 && mcu_width % (2 * across * size) == 0 && mcu_height % (2 * down * size) == 0)
    size *= 2;
  if (mcu_width % (across * size) || mcu_height % (down * size)) return false;
  plane.block_size = size;
  plane.up_across = mcu_width / (across * size), plane.up_down = mcu_height / (down * size);
  plane.width = ceil_div(header.width * across * size, header.mcu_width);
  plane.height = ceil_div(header.height * down * size, header.mcu_height);
  const bool doubles = std::max(plane.up_across, plane.up_down) == 2;
  plane.is_smooth = reduction < 8 && doubles && (plane.up_across == 1 || plane.width > 2);
  return true;
}

size_t seek_point_bytes(const JpegHeader& header, int spacing) {
  const size_t per_row = ceil_div(header.mcu_columns, spacing);
  return (per_row * header.mcu_rows + 1) * kSeekPointSize;
}

}  // namespace

bool JpegLayout::read(const JpegHeader& header, int reduction) {
  if (!header.is_plain || std::max(header.height, header.width) > kLongestSide) return false;
  for (size_t c = 0; c < header.components.size(); ++c) {
    if (!choose_sampling(header, header.components[c], reduction, planes[c])) return false;
  }
  return has_usual_colours(header) && read_quantisation(header, *this);
}

int seek_point_spacing(const JpegHeader& header, Bytes seek_points) {
  const int spacing = seek_points.size() < kSpacingSize ? 0 : load<uint16_t>(seek_points.data());
  const bool fits = header.is_plain && spacing && spacing <= header.mcu_columns &&
                    seek_points.size() == kSpacingSize + seek_point_bytes(header, spacing);
  return fits ? spacing : 0;
}

int choose_spacing(const JpegHeader& header, size_t file_size) {
  for (int spacing = 1; spacing <= header.mcu_columns; ++spacing) {
    const size_t cost = seek_point_bytes(header, spacing) + kFixedCost;
    if (cost * kBytesPerSeekPointByte <= file_size) return spacing;
  }
  return 0;
}

}  // namespace tfreel
