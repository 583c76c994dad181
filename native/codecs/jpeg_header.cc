#include "codecs/jpeg_header.h"

#include <algorithm>
#include <numeric>

namespace tfreel {
namespace {

// Looks for the orientation in the first directory of EXIF, or anywhere in XMP.
bool may_turn(Bytes body) {
  constexpr size_t kPrefix = 6, kEntry = 12;
  constexpr uint32_t kOrientation = 0x112;
  if (!as_text(body).starts_with("Exif")) {
    constexpr std::string_view kName = "tiff:Orientation";
    const size_t at = as_text(body).find(kName);
    const auto value =
        at == std::string_view::npos ? ">1<" : as_text(body).substr(at + kName.size());
    return !value.starts_with(">1<") && !value.starts_with("=\"1\"") && !value.starts_with("='1'");
  }
  if (body.size() < kPrefix + 8) return true;
  const Bytes tiff = body.subspan(kPrefix);
  const auto number = [&](size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size; ++i)
      value = value << 8 | tiff[at + (tiff[0] == 'M' ? i : size - 1 - i)];
    return value;
  };
  const size_t first = number(4, 4);
  if (first > tiff.size() - 2 || number(first, 2) * kEntry > tiff.size() - 2 - first) return true;
  for (size_t entry = 0, at = first + 2; entry < number(first, 2); ++entry, at += kEntry) {
    if (number(at, 2) == kOrientation) return number(at + 8, 2) != 1;
  }
  return false;
}

}  // namespace

bool JpegHeader::parse(Bytes file) {
  *this = {};
  if (file.size() < 4 || load_big16(file.data()) != 0xFFD8) return false;
  bool plain = true;
  for (size_t at = 2; at + 4 <= file.size();) {
    const uint8_t marker = file[at + 1];
    if (file[at] != 0xFF || marker == 0xFF || marker < 0xC0 || (marker & 0xF8) == 0xD0) {
      plain = false;  // padding or stray bytes
      ++at;
      continue;
    }
    const size_t size = 2 + load_big16(&file[at + 2]);
    if (size < 4 || size > file.size() - at) return false;
    const Bytes segment = file.subspan(at, size), body = segment.subspan(4);
    at += size;
    if (marker == 0xDA) {
      scan = segment;
      entropy = file.subspan(at);
      is_plain = !frame.empty() && plain && parse_scan(body);
      return !frame.empty();
    }
    if (marker == 0xC4) {
      plain &= parse_codes(body);
    } else if (marker <= 0xCF && marker != 0xC8 && marker != 0xCC) {
      if (!frame.empty() || !parse_frame(body)) return false;
      frame = segment;
      progressive = (marker & 3) == 2;
      arithmetic = marker > 0xC8;
      plain &= marker <= 0xC1 && precision == 8;
    } else if (marker == 0xDB || marker == 0xE0 || marker == 0xEE) {
      tables.push_back(segment);
    } else if (marker == 0xDD) {
      plain &= body.size() == 2;
      if (plain) restart_interval = load_big16(body.data());
    } else {
      has_metadata |= marker == 0xE1;
      may_be_turned |= marker == 0xE1 && may_turn(body);
      plain &= (marker & 0xF0) == 0xE0 || marker == 0xFE;
    }
  }
  return false;
}

bool JpegHeader::parse_frame(Bytes body) {
  if (body.size() < 6 || body[5] == 0 || body.size() != 6u + 3 * body[5]) return false;
  precision = body[0];
  height = static_cast<int>(load_big16(&body[1]));
  width = static_cast<int>(load_big16(&body[3]));
  for (size_t at = 6; at < body.size(); at += 3) {
    components.push_back({body[at], body[at + 1] >> 4, body[at + 1] & 15});
  }
  return height > 0 && width > 0;
}

bool JpegHeader::parse_codes(Bytes body) {
  while (!body.empty()) {
    if (body.size() < 17 || (body[0] & 0xEC)) return false;
    const size_t symbols = std::accumulate(&body[1], &body[1] + 16, size_t{0});
    if (symbols > 256 || body.size() < 17 + symbols) return false;
    (body[0] >> 4 ? ac_codes : dc_codes)[body[0] & 3] = body.subspan(1, 16 + symbols);
    body = body.subspan(17 + symbols);
  }
  return true;
}

bool JpegHeader::parse_scan(Bytes body) {
  const size_t count = components.size();
  if ((count != 1 && count != 3) || body.size() != 4 + 2 * count || body[0] != count) return false;
  if (as_text(body.last(3)) != std::string_view("\0\x3F\0", 3)) return false;
  int blocks = 0;
  for (size_t i = 0; i < count; ++i) {
    JpegComponent& component = components[i];
    const uint8_t selectors = body[2 + 2 * i];
    if (body[1 + 2 * i] != component.id || (selectors & 0xCC)) return false;
    if (i > 0 && (component.id == components[0].id || component.id == components[i - 1].id)) {
      return false;
    }
    component.dc_table = selectors >> 4;
    component.ac_table = selectors & 3;
    if (dc_codes[component.dc_table].empty() || ac_codes[component.ac_table].empty()) return false;
    if (std::min(component.across, component.down) < 1) return false;
    if (std::max(component.across, component.down) > 4) return false;
    if (count == 1) component.across = component.down = 1;  // a lone component is not interleaved
    blocks += component.across * component.down;
    mcu_width = std::max(mcu_width, 8 * component.across);
    mcu_height = std::max(mcu_height, 8 * component.down);
  }
  mcu_rows = ceil_div(height, mcu_height);
  mcu_columns = ceil_div(width, mcu_width);
  return blocks <= 10;
}

}  // namespace tfreel
