#include "cuda/stage_jpeg.h"

#include <algorithm>

#include "codecs/jpeg_math.h"
#include "codecs/seek_points.h"

namespace tfreel::cuda {
namespace {

constexpr size_t kBitSlack = 8;  // the kernel reads two words

bool is_valid_table(Bytes codes, bool is_dc) {
  for (int length = 1, code = 0; length <= 16; ++length, code <<= 1) {
    if ((code += codes[static_cast<size_t>(length - 1)]) >= 1 << length) return false;
  }
  return !is_dc ||
         std::all_of(codes.begin() + 16, codes.end(), [](uint8_t size) { return size <= 11; });
}

bool add_code_tables(const JpegHeader& header, JpegTask& jpeg, StagedRow& row) {
  const uint8_t* added[6] = {};
  const auto slot_of = [&](Bytes codes, bool is_dc) {
    const auto slot =
        static_cast<int>(std::find(added, added + jpeg.code_tables, codes.data()) - added);
    if (slot < jpeg.code_tables) return slot;
    if (!is_valid_table(codes, is_dc)) return -1;
    added[slot] = codes.data();
    jpeg.codes[slot] = row.add(codes);
    return jpeg.code_tables++;
  };
  for (int c = 0; c < jpeg.components; ++c) {
    const JpegComponent& component = header.components[static_cast<size_t>(c)];
    jpeg.planes[c].dc = slot_of(header.dc_codes[component.dc_table], true);
    jpeg.planes[c].ac = slot_of(header.ac_codes[component.ac_table], false);
    if (jpeg.planes[c].dc < 0 || jpeg.planes[c].ac < 0) return false;
  }
  jpeg.lookups =
      row.reserve_work(sizeof(uint16_t) * static_cast<size_t>(jpeg.code_tables << kCodeBits));
  return true;
}

void lay_out_planes(const JpegLayout& layout, int rows, JpegTask& jpeg, StagedRow& row) {
  std::memcpy(jpeg.quantisation, layout.quantisation, sizeof jpeg.quantisation);
  for (int c = 0; c < jpeg.components; ++c) {
    JpegPlane& plane = jpeg.planes[c];
    static_cast<JpegSampling&>(plane) = layout.planes[c];
    const int across = plane.across, down = plane.down, size = plane.block_size;
    plane.columns = jpeg.columns * across, plane.rows = rows * down;
    plane.left = jpeg.first_column * across * size, plane.top = jpeg.first_row * down * size;
    const auto blocks = static_cast<uint64_t>(plane.columns) * static_cast<uint64_t>(plane.rows);
    plane.coefficients = row.reserve_work(blocks * 64 * sizeof(int16_t));
    plane.samples = row.reserve_work(blocks * static_cast<uint64_t>(size * size));
    for (int block = 0; block < across * down; ++block, ++jpeg.mcu_blocks) {
      jpeg.block_components[jpeg.mcu_blocks] = static_cast<uint8_t>(c);
      jpeg.block_numbers[jpeg.mcu_blocks] =
          static_cast<uint8_t>(block / across << 4 | block % across);
    }
  }
}

// Copies one MCU row's stretches without stuffed zeros and restart markers, and moves their seek
// points along. Positions must not go back, so no more is written than the file holds.
class BitCopier {
 public:
  BitCopier(const JpegHeader& header, uint8_t* to) : header_(header), start_(to), to_(to) {}

  bool copy_row(const uint8_t* points, size_t count, uint8_t* moved) {
    const uint8_t* data = header_.entropy.data();
    size_t at = position_of(load<uint64_t>(points)) / 8;
    const size_t end = position_of(load<uint64_t>(points + kSeekPointSize * (count - 1))) / 8;
    if (at < reached_ || end < at || end + 1 >= header_.entropy.size()) return false;
    const auto find_stop = [&] {
      const void* found = std::memchr(data + at, 0xFF, end - at);
      return found ? static_cast<size_t>(static_cast<const uint8_t*>(found) - data) : end;
    };
    size_t stop = find_stop();  // up to which bytes are copied as they are
    for (size_t i = 0; i < count; ++i) {
      const auto point = load<uint64_t>(points + kSeekPointSize * i);
      const size_t byte = position_of(point) / 8;
      if (byte > end) return false;
      while (stop < byte) {
        const bool is_restart = header_.restart_interval && (data[stop + 1] & 0xF8) == 0xD0;
        if ((data[stop + 1] && !is_restart) || stop + 2 > byte) return false;
        to_ = append(to_, {data + at, stop - at + !is_restart});
        at = stop + 2;
        stop = find_stop();
      }
      if (byte < at) return false;
      const uint64_t plain = static_cast<size_t>(to_ - start_) + byte - at;
      if (8 * (plain + 1) >> kPositionBits) return false;
      store(moved + kSeekPointSize * i, point + 8 * plain - 8 * byte);
    }
    to_ = append(to_, {data + at, end - at + 1});
    reached_ = end;
    return true;
  }

  size_t size() const { return static_cast<size_t>(to_ - start_); }

 private:
  const JpegHeader& header_;
  uint8_t *start_, *to_;
  size_t reached_ = 0;
};

bool add_bits(const JpegHeader& header, Bytes points, int rows, JpegTask& jpeg, StagedRow& row) {
  const auto count = static_cast<size_t>(jpeg.stretches) + 1;
  const auto first_point = [&](int y) {
    const int per_row = ceil_div(header.mcu_columns, jpeg.spacing);
    const int number = (jpeg.first_row + y) * per_row + jpeg.first_column / jpeg.spacing;
    return &points[kSeekPointSize * static_cast<size_t>(number)];
  };
  size_t most = kBitSlack;
  for (int y = 0; y < rows; ++y) {
    const uint32_t from = position_of(load<uint64_t>(first_point(y)));
    const uint32_t to = position_of(load<uint64_t>(first_point(y) + kSeekPointSize * (count - 1)));
    if (to < from || (most += to / 8 - from / 8 + 1) > header.entropy.size() + rows + kBitSlack)
      return false;
  }
  jpeg.seek_points = row.reserve_upload(kSeekPointSize * count * static_cast<size_t>(rows));
  jpeg.bits = row.reserve_upload(most);
  BitCopier copier(header, &row.upload[jpeg.bits]);
  for (int y = 0; y < rows; ++y) {
    uint8_t* moved =
        &row.upload[jpeg.seek_points + kSeekPointSize * count * static_cast<size_t>(y)];
    if (!copier.copy_row(first_point(y), count, moved)) return false;
  }
  row.upload.resize(jpeg.bits + copier.size() + kBitSlack);
  return true;
}

}  // namespace

std::optional<Surface> stage_jpeg(const JpegHeader& header, Bytes seek_points, size_t channels,
                                  const JpegWindow& window, StagedRow& row) {
  const auto [by, region] = window;
  const int spacing = seek_point_spacing(header, seek_points);
  JpegLayout layout{};
  if (!spacing || !can_convert(header, channels) || !layout.read(header, by)) return {};
  JpegTask jpeg{};
  jpeg.components = static_cast<int>(header.components.size());
  jpeg.spacing = spacing;
  jpeg.restart_interval = static_cast<int>(header.restart_interval);
  jpeg.file_columns = header.mcu_columns;
  jpeg.first_row = region.top * by / header.mcu_height;
  jpeg.first_column = region.left * by / header.mcu_width / spacing * spacing;
  const int rows = ceil_div(region.bottom * by, header.mcu_height) - jpeg.first_row;
  jpeg.stretches =
      ceil_div(ceil_div(region.right * by, header.mcu_width) - jpeg.first_column, spacing);
  jpeg.columns = std::min(jpeg.stretches * spacing, header.mcu_columns - jpeg.first_column);
  lay_out_planes(layout, rows, jpeg, row);
  if (!add_code_tables(header, jpeg, row) ||
      !add_bits(header, seek_points.subspan(kSpacingSize), rows, jpeg, row)) {
    return {};
  }
  const Shape shape{region.bottom - region.top, region.right - region.left, 4};
  jpeg.pixels = {row.reserve_work(shape.size()), shape.width, 4, region.top, region.left};
  const Place place = row.add(jpeg);
  const auto mcus = static_cast<uint64_t>(rows) * static_cast<uint64_t>(jpeg.columns);
  row.add_pass(0, Kernel::make_codes, static_cast<uint64_t>(jpeg.code_tables << kCodeBits), place);
  row.add_pass(1, Kernel::decode_bits, static_cast<uint64_t>(rows * jpeg.stretches), place);
  row.add_pass(2, Kernel::decode_blocks, mcus * static_cast<uint64_t>(jpeg.mcu_blocks), place);
  row.add_pass(3, Kernel::decode_colours, shape.area(), place);
  return jpeg.pixels;
}

}  // namespace tfreel::cuda
