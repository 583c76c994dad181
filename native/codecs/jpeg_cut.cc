#include "codecs/jpeg_cut.h"

#include <algorithm>
#include <cstdlib>

namespace tfreel {
namespace {

constexpr size_t kBytesPerSeekPointByte = 23, kFixedCost = 32;  // under 5%, with the index

size_t seek_point_count(const JpegHeader& header, int spacing) {
  return static_cast<size_t>(header.mcu_rows) * ceil_div(header.mcu_columns, spacing) + 1;
}

int choose_spacing(const JpegHeader& header, size_t file_size) {
  for (int spacing = 1; spacing <= header.mcu_columns; ++spacing) {
    const size_t cost = seek_point_count(header, spacing) * kSeekPointSize + kFixedCost;
    if (cost * kBytesPerSeekPointByte <= file_size) return spacing;
  }
  return 0;
}

uint8_t* put_big16(uint8_t* to, size_t value) {
  to[0] = static_cast<uint8_t>(value >> 8);
  to[1] = static_cast<uint8_t>(value);
  return to + 2;
}

uint8_t* put_codes(uint8_t* to, size_t selector, Bytes codes) {
  to = put_big16(put_big16(to, 0xFFC4), 3 + codes.size());
  *to++ = static_cast<uint8_t>(selector);
  return append(to, codes);
}

}  // namespace

int seek_point_spacing(const JpegHeader& header, Bytes seek_points) {
  const int spacing = seek_points.size() < kSpacingSize ? 0 : load<uint16_t>(seek_points.data());
  const bool fits =
      spacing && spacing <= header.mcu_columns &&
      seek_points.size() == kSpacingSize + seek_point_count(header, spacing) * kSeekPointSize;
  return fits ? spacing : 0;
}

struct JpegCutter::SeekPoint {
  size_t position = 0;
  std::array<int, 3> predictors{};
  size_t mcu = 0;  // not stored

  std::optional<uint64_t> pack() const {
    if (position >> kPositionBits) return {};
    uint64_t packed = position;
    for (size_t c = 0; c < 3; ++c) {
      const auto biased = static_cast<uint64_t>(predictors[c] + kPredictorLimit);
      packed |= biased << (kPositionBits + kPredictorBits * c);
    }
    return packed;
  }

  static SeekPoint unpack(uint64_t packed, size_t mcu) {
    return {position_of(packed),
            {predictor_of(packed, 0), predictor_of(packed, 1), predictor_of(packed, 2)},
            mcu};
  }
};

ScanEnd JpegCutter::walk(const JpegHeader& header, size_t file_size,
                         std::vector<uint8_t>& seek_points) {
  seek_points.clear();
  if (!scan_.open(header)) return ScanEnd::kDoubtful;
  // Fill bytes may stand before a marker, and libjpeg takes them before a stuffed zero too.
  if (as_text(scan_.start(header.entropy, 0)).starts_with("\xFF\xFF")) return ScanEnd::kDoubtful;
  if (file_size >= kLongSkip) scan_.expect_long_skip();
  const int spacing = choose_spacing(header, file_size);
  std::vector<SeekPoint> noted;
  const std::string_view plain = as_text(scan_.data);
  size_t next_stuffed = plain.find('\xFF'), stuffed_zeros = 0;
  const auto note = [&] {
    for (; next_stuffed < scan_.position / 8; ++stuffed_zeros) {
      next_stuffed = plain.find('\xFF', next_stuffed + 1);
    }
    noted.push_back({scan_.position + 8 * stuffed_zeros + 16 * scan_.restarts, scan_.predictors});
  };
  for (int row = 0; row < header.mcu_rows; ++row) {
    for (int column = 0, next_noted = spacing ? 0 : -1; column < header.mcu_columns; ++column) {
      if (column == next_noted) {
        note();
        next_noted += spacing;
      }
      if (!scan_.next(nullptr)) return scan_.has_run_out() ? ScanEnd::kShort : ScanEnd::kDoubtful;
    }
  }
  if (!scan_.is_at_end()) return ScanEnd::kDoubtful;
  if (!spacing) return ScanEnd::kWhole;

  note();
  std::vector<uint8_t> packed(kSpacingSize + noted.size() * kSeekPointSize);
  store(packed.data(), static_cast<uint16_t>(spacing));
  for (size_t i = 0; i < noted.size(); ++i) {
    const auto seek_point = noted[i].pack();
    if (!seek_point) return ScanEnd::kWhole;
    store(&packed[kSpacingSize + i * kSeekPointSize], *seek_point);
  }
  seek_points = std::move(packed);
  return ScanEnd::kWhole;
}

bool JpegCutter::DcCoder::build(Bytes original) {
  codes.assign(original.begin(), original.end());
  size_t longest = 16;
  while (longest && !codes[longest - 1]) --longest;
  // The all-ones code is free, so four more bits make room for all twelve; no old code moves.
  for (uint8_t category = 0; category < 12; ++category) {
    if (std::find(codes.begin() + 16, codes.end(), category) != codes.end()) continue;
    if (longest + 4 > 16) return false;
    ++codes[longest + 3];
    codes.push_back(category);
  }
  for (uint32_t length = 1, code = 0, next = 16; length <= 16; ++length, code <<= 1) {
    for (int i = 0; i < codes[length - 1]; ++i, ++code, ++next) {
      if (codes[next] >= 12) continue;
      code_of[codes[next]] = code;
      length_of[codes[next]] = length;
    }
  }
  return true;
}

bool JpegCutter::DcCoder::put(BitWriter& writer, int difference) const {
  const auto size = static_cast<uint32_t>(std::bit_width(unsigned(std::abs(difference))));
  if (size >= 12) return false;
  const auto value = static_cast<uint32_t>(difference - (difference < 0)) & ((1u << size) - 1);
  const uint32_t length = length_of[size] + size;
  writer.put(uint64_t{code_of[size] << size | value} << (64 - length), length);
  return true;
}

// Reads one MCU, and writes it up to its last new DC difference. Returns where copying goes on.
std::optional<size_t> JpegCutter::recode_mcu(const JpegHeader& header,
                                             const std::array<int, 3>& written_predictors,
                                             BitWriter& writer) {
  if (!scan_.mcus_until_restart && !scan_.restart()) return {};
  --scan_.mcus_until_restart;
  const uint8_t* plain = scan_.data.data();
  size_t& position = scan_.position;
  size_t copied = position;
  for (size_t c = 0; c < header.components.size(); ++c) {
    const JpegComponent& component = header.components[c];
    for (int block = 0; block < component.across * component.down; ++block) {
      const size_t start = position;
      int& value = scan_.predictors[c];
      if (!scan_.tables.dc[component.dc_table].take_dc(plain, position, value)) return {};
      if (block == 0) {
        writer.copy(plain, copied, start);
        if (!dc_coders_[component.dc_table].put(writer, value - written_predictors[c])) return {};
        copied = position;
      }
      const bool is_valid = scan_.tables.ac[component.ac_table].skip_ac(plain, position);
      if (!is_valid || scan_.has_run_out()) return {};
    }
  }
  return copied;
}

bool JpegCutter::copy_row(const JpegHeader& header, const SeekPoint& from, const SeekPoint& to,
                          std::array<int, 3> written_predictors, BitWriter& writer) {
  // The last byte may be a marker's first: none of its bits is used then.
  const Bytes stuffed = header.entropy.first(to.position / 8 + 1).subspan(from.position / 8);
  if (!scan_.start(stuffed, from.mcu).empty() || scan_.data.empty()) return false;
  const size_t end = 8 * (scan_.data.size() - 1) + to.position % 8;
  scan_.position = from.position % 8;
  scan_.predictors = from.predictors;
  for (size_t left = to.mcu - from.mcu; left;) {
    const auto copied = recode_mcu(header, written_predictors, writer);
    if (!copied || scan_.position > end) return false;
    if (--left <= scan_.mcus_until_restart) {
      writer.copy(scan_.data.data(), *copied, end);
      break;
    }
    // Only reading up to a marker tells the padding before it from data.
    for (; scan_.mcus_until_restart; --left) {
      if (!scan_.next(nullptr)) return false;
    }
    writer.copy(scan_.data.data(), *copied, scan_.position);
    written_predictors = scan_.predictors;
  }
  return true;
}

uint8_t* JpegCutter::put_header(const JpegHeader& header, int height, int width,
                                uint8_t* to) const {
  to = put_big16(to, 0xFFD8);
  for (Bytes segment : header.tables) to = append(to, segment);
  uint8_t* frame = to;
  to = append(to, header.frame);
  put_big16(put_big16(frame + 5, height), width);
  for (size_t i = 0; i < 4; ++i) {
    if (scan_.tables.dc_used[i]) to = put_codes(to, i, dc_coders_[i].codes);
    if (scan_.tables.ac_used[i]) to = put_codes(to, 16 + i, header.ac_codes[i]);
  }
  return append(to, header.scan);
}

std::optional<JpegCutter::Cut> JpegCutter::cut(const JpegHeader& header, Bytes seek_points,
                                               Region region) {
  const int spacing = header.is_plain ? seek_point_spacing(header, seek_points) : 0;
  if (!spacing || !scan_.open(header)) return {};
  seek_points = seek_points.subspan(kSpacingSize);
  for (size_t i = 0; i < 4; ++i) {
    if (scan_.tables.dc_used[i] && !dc_coders_[i].build(header.dc_codes[i])) return {};
  }
  const int per_row = ceil_div(header.mcu_columns, spacing), step = spacing * header.mcu_width;
  const int first_row = region.top / header.mcu_height;
  const int end_row = ceil_div(region.bottom, header.mcu_height);
  const int first_column = region.left / step, end_column = ceil_div(region.right, step);
  const auto seek_point = [&](int row, int column) {
    const size_t index = static_cast<size_t>(row) * per_row + column;
    const size_t mcu = static_cast<size_t>(row) * header.mcu_columns +
                       std::min(column * spacing, header.mcu_columns);
    return SeekPoint::unpack(load<uint64_t>(&seek_points[index * kSeekPointSize]), mcu);
  };
  const size_t interval = header.restart_interval;
  if (interval % header.mcu_columns) scan_.expect_long_skip();  // markers fall inside rows

  // Rows that follow one another in the file cannot add up to more than the file.
  constexpr size_t kGrowthPerRecoding = 16, kGrowthOfCodes = 8 * 320;
  const size_t markers =
      interval ? static_cast<size_t>(end_row) * header.mcu_columns / interval : 0;
  uint8_t* joined =
      joined_.reserve(header.entropy.size() + kGrowthPerRecoding * (end_row + markers + 1));
  BitWriter writer(joined);
  SeekPoint previous_end;
  for (int row = first_row; row < end_row; ++row) {
    const SeekPoint from = seek_point(row, first_column), to = seek_point(row, end_column);
    const bool ordered = previous_end.position <= from.position && from.position < to.position;
    if (!ordered || to.position / 8 >= header.entropy.size()) return {};
    if (!copy_row(header, from, to, previous_end.predictors, writer)) return {};
    previous_end = to;
  }
  const Bytes bits(joined, writer.finish());

  size_t header_size = header.frame.size() + header.scan.size() + kGrowthOfCodes;
  for (Bytes segment : header.tables) header_size += segment.size();
  const int top = first_row * header.mcu_height, left = first_column * step;
  const int height = std::min(end_row * header.mcu_height, header.height) - top;
  const int width = std::min(end_column * step, header.width) - left;
  uint8_t* file = file_.reserve(header_size + 2 * bits.size() + 4);
  uint8_t* end = put_big16(stuff(bits, put_header(header, height, width, file)), 0xFFD9);
  return Cut{Bytes(file, end), top, left};
}

}  // namespace tfreel
