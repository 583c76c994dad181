#include "codecs/baseline_decoder.h"

#include <algorithm>

#include "codecs/seek_points.h"

namespace tfreel {

bool BaselineDecoder::open(const JpegHeader& header, const JpegWindow& window, size_t channels,
                           Pixels& pixels) {
  header_ = &header;
  if (!layout_.read(header, window.reduction) || !can_convert(header, channels) ||
      int64_t{header.height} * header.width > kMaxPixels || !codes_.build(header)) {
    return false;
  }
  if (!are_blocks_clear_) {  // the last decode gave up half way
    for (Lane& lane : lanes_) std::memset(lane.blocks, 0, sizeof lane.blocks);
  }
  are_blocks_clear_ = false;
  pixels = planes_.start(header, layout_, window, channels, pixels_);
  return true;
}

// Sets the lane to read on towards that column, as far as it has room.
bool BaselineDecoder::expect(Lane& lane, int end_column) {
  const auto held = static_cast<size_t>(lane.column - lane.first_held);
  const size_t wanted =
      std::min<size_t>(kBlocksATurn / codes_.count - held, end_column - lane.column);
  const size_t count = lane.reader.expect(wanted, lane.blocks + 64 * codes_.count * held);
  lane.column += static_cast<int>(count);
  return count > 0;
}

// Transforms the lane's blocks if it is full, or at the end of its row.
bool BaselineDecoder::hand_on(Lane& lane) {
  const auto held = static_cast<size_t>(lane.column - lane.first_held);
  if (held < kBlocksATurn / codes_.count && lane.column < planes_.mcus.right) return true;
  const int first = std::max(lane.first_held, planes_.mcus.left);
  const int16_t* blocks =
      lane.blocks + 64 * codes_.count * std::min<size_t>(first - lane.first_held, held);
  const bool is_sound =
      first >= lane.column || planes_.transform(lane.row, first, lane.column - first, blocks);
  std::fill_n(lane.blocks, 64 * codes_.count * held, 0);
  lane.first_held = lane.column;
  return is_sound;
}

bool BaselineDecoder::start_row(Lane& lane, Bytes seek_points, int spacing, int row) {
  const JpegHeader& header = *header_;
  const auto point = [&](int number) {
    const size_t index = static_cast<size_t>(row) * ceil_div(header.mcu_columns, spacing) + number;
    return load<uint64_t>(&seek_points[kSpacingSize + index * kSeekPointSize]);
  };
  const uint64_t first = point(planes_.mcus.left / spacing);
  const size_t from = position_of(first),
               to = position_of(point(ceil_div(planes_.mcus.right, spacing)));
  if (from >= to || to / 8 >= header.entropy.size()) return false;
  lane.row = row;
  lane.first_held = lane.column = planes_.mcus.left / spacing * spacing;
  lane.reader.start(header, codes_, header.entropy.first(to / 8 + 1).subspan(from / 8),
                    static_cast<size_t>(row) * header.mcu_columns + lane.column, from % 8,
                    {predictor_of(first, 0), predictor_of(first, 1), predictor_of(first, 2)});
  return expect(lane, planes_.mcus.right);
}

bool BaselineDecoder::read_band(Bytes seek_points, int spacing, int row, int end_row) {
  Lane* lanes[kStreamsAtOnce];
  BitStream* streams[kStreamsAtOnce];
  size_t count = 0;
  for (; count < kStreamsAtOnce && row < end_row; ++count) {
    lanes[count] = &lanes_[count], streams[count] = &lanes_[count].reader.stream;
    if (!start_row(lanes_[count], seek_points, spacing, row++)) return false;
  }
  while (count) {
    const auto finished = read_blocks({streams, count});
    if (!finished || !hand_on(*lanes[*finished])) return false;
    Lane& lane = *lanes[*finished];
    if (lane.column < planes_.mcus.right) {
      if (!expect(lane, planes_.mcus.right)) return false;
    } else if (row < end_row) {
      if (!start_row(lane, seek_points, spacing, row++)) return false;
    } else {
      --count;
      lanes[*finished] = lanes[count], streams[*finished] = streams[count];
    }
  }
  return true;
}

bool BaselineDecoder::decode_from(Bytes seek_points, const JpegHeader& header,
                                  const JpegWindow& window, size_t channels, Pixels& pixels) {
  const int spacing = seek_point_spacing(header, seek_points);
  if (!spacing || !open(header, window, channels, pixels)) return false;
  for (int row = planes_.mcus.top; row < planes_.mcus.bottom; row += kBandRows) {
    const int end_row = std::min(row + kBandRows, planes_.mcus.bottom);
    if (!read_band(seek_points, spacing, row, end_row)) return false;
    planes_.convert(end_row);
  }
  return are_blocks_clear_ = true;
}

// Goes on to that column of the first lane's row, and decodes the MCUs that lie within `mcus`.
bool BaselineDecoder::read_stretch(int end_column, const Region& mcus) {
  Lane& lane = lanes_[0];
  BitStream* const stream = &lane.reader.stream;
  while (lane.column < end_column) {
    const bool is_ahead =
        mcus.top <= lane.row && lane.row < mcus.bottom && lane.column < mcus.right;
    if (is_ahead && lane.column >= mcus.left) {
      const bool is_read =
          expect(lane, std::min(end_column, mcus.right)) && read_blocks({&stream, 1});
      if (!is_read || !hand_on(lane)) return false;
    } else {
      const int end = is_ahead ? std::min(end_column, mcus.left) : end_column;
      const size_t count = lane.reader.expect(static_cast<size_t>(end - lane.column), nullptr);
      if (!count || !skip_blocks(*stream)) return false;
      lane.first_held = lane.column += static_cast<int>(count);
    }
  }
  return true;
}

// With a spacing, seek points are noted on the way.
ScanEnd BaselineDecoder::read_in_order(const Region& mcus, int rows, int spacing,
                                       std::vector<uint8_t>* seek_points) {
  const JpegHeader& header = *header_;
  Lane& lane = lanes_[0];
  ScanReader& reader = lane.reader;
  reader.start(header, codes_, header.entropy, 0);
  if (reader.ends_in_fill_bytes()) return ScanEnd::kDoubtful;
  noted_.clear();
  const auto note = [&] {
    const auto point = reader.seek_point();
    if (point) noted_.push_back(*point);
    return point.has_value();
  };
  for (lane.row = 0; lane.row < rows; ++lane.row) {
    for (lane.first_held = lane.column = 0; lane.column < header.mcu_columns;) {
      if (spacing && !note()) spacing = 0;
      const int end =
          spacing ? std::min(lane.column + spacing, header.mcu_columns) : header.mcu_columns;
      if (!read_stretch(end, mcus))
        return reader.has_run_out() ? ScanEnd::kShort : ScanEnd::kDoubtful;
    }
    const int done = lane.row + 1;
    const bool ends_band = done == mcus.bottom || (done - mcus.top) % kBandRows == 0;
    if (mcus.top < done && done <= mcus.bottom && ends_band) planes_.convert(done);
  }
  if (rows == header.mcu_rows && !reader.is_at_end()) return ScanEnd::kDoubtful;
  if (spacing && note()) {
    seek_points->resize(kSpacingSize + noted_.size() * kSeekPointSize);
    store(seek_points->data(), static_cast<uint16_t>(spacing));
    std::memcpy(seek_points->data() + kSpacingSize, noted_.data(), noted_.size() * kSeekPointSize);
  }
  return ScanEnd::kWhole;
}

ScanEnd BaselineDecoder::walk(const JpegHeader& header, size_t file_size,
                              std::vector<uint8_t>& seek_points) {
  header_ = &header;
  seek_points.clear();
  if (!header.is_plain || !codes_.build(header)) return ScanEnd::kDoubtful;
  return read_in_order({}, header.mcu_rows, choose_spacing(header, file_size), &seek_points);
}

bool BaselineDecoder::decode(const JpegHeader& header, const JpegWindow& window, size_t channels,
                             Pixels& pixels, size_t file_size, std::vector<uint8_t>* seek_points,
                             bool reads_all) {
  if (!open(header, window, channels, pixels)) return false;
  const int spacing = seek_points ? choose_spacing(header, file_size) : 0;
  const int rows = spacing || reads_all ? header.mcu_rows : planes_.mcus.bottom;
  return are_blocks_clear_ =
             read_in_order(planes_.mcus, rows, spacing, seek_points) == ScanEnd::kWhole;
}

}  // namespace tfreel
