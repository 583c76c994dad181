#include "pipeline/job.h"

#include <chrono>

#include "base/cpu.h"
#include "base/crc32c.h"
#include "records/framing.h"

namespace tfreel {
namespace {

constexpr size_t kSmallestVerbatim = 16 << 10;  // below this, one more copy is the cheaper way
constexpr size_t kMostWarmed = 256 << 10;       // more would not stay in the cache

bool is_image(const Column& column) {
  return column.kind == ColumnKind::kEncodedImage || column.kind == ColumnKind::kRawImage;
}

template <class T>
bool copy_numbers(const std::vector<T>& numbers, size_t size, uint8_t* to) {
  if (numbers.size() * sizeof(T) != size) return false;
  append(to, {reinterpret_cast<const uint8_t*>(numbers.data()), size});
  return true;
}

// A shuffled record is in no cache, and a small one is over before the processor sees a pattern.
void prefetch_records(const RecordAddress& next, const RecordAddress& later) {
  constexpr size_t kMost = 4096;
  if (later.shard) prefetch(&later.shard->offsets[later.record]);
  if (!next.shard || !next.shard->memory) return;
  const uint8_t* record = next.shard->memory.get() + next.shard->offsets[next.record];
  const size_t size = std::min(next.shard->size_of(next.record), kMost);
  for (size_t at = 0; at < size; at += kCacheLine) prefetch(record + at);
}

Bytes interleave(Bytes planes, size_t channels, Scratch& scratch) {
  uint8_t* to = scratch.reserve(planes.size());
  const size_t count = planes.size() / channels;
  for (size_t c = 0; c < channels; ++c) {
    for (size_t i = 0; i < count; ++i) to[i * channels + c] = planes[c * count + i];
  }
  return {to, planes.size()};
}

}  // namespace

// One row on its way.
struct Job::Reading {
  size_t row;
  bool has_next;  // this thread goes on to the next row
  const Shard& shard;
  size_t record;
  Workspace& workspace;
  Bytes payload = {};
  bool verbatim_is_placed = false;
  std::array<int, 2> planned_size = {};  // of the record's first picture
};

Job::Job(std::shared_ptr<const Recipe> job_recipe, std::vector<Row> job_rows,
         std::vector<uint8_t*> outputs)
    : recipe(std::move(job_recipe)),
      rows(std::move(job_rows)),
      strings(recipe->columns.size()),
      payloads(recipe->keep_payloads ? rows.size() : 0),
      outputs_(std::move(outputs)) {
  for (size_t i = 0; i < recipe->columns.size(); ++i) {
    const Column& column = recipe->columns[i];
    if (column.kind == ColumnKind::kBytes) strings[i].resize(rows.size());
    if (is_image(column) && recipe->keep_payloads) plans.resize(rows.size());
    const bool is_verbatim = column.kind == ColumnKind::kFixedBytes ||
                             (column.kind == ColumnKind::kRawImage && recipe->steps.empty() &&
                              column.levels.empty() && column.planar == column.stored_planar);
    if (is_verbatim && column.row_size >= kSmallestVerbatim && !recipe->keep_payloads) {
      verbatim_column_ = i;
    }
  }
}

void Job::run(size_t begin, size_t end, Workspace& workspace) {
  for (size_t row = begin; row < end; ++row) {
    if (row + 2 < end) prefetch_records(rows[row + 1].place, rows[row + 2].place);
    try {
      rows[row].failed = !run_row(row, row + 1 < end, workspace);
    } catch (const std::bad_alloc&) {
      rows[row].failed = true;
    }
    if (rows[row].failed) ++failures;
  }
  workspace.held_files = {};
}

void Job::expect_reads() const {
  for (const Row& row : rows) {
    const auto& [shard, record] = row.place;
    if (const auto file = shard && shard->advice_file ? shard->advice_file->open() : nullptr) {
      file->expect(shard->offsets[record], shard->size_of(record));
    }
  }
}

bool Job::run_row(size_t row, bool has_next, Workspace& workspace) {
  const RecordAddress& place = rows[row].place;
  if (!place.shard) return false;
  Reading reading{row, has_next, *place.shard, place.record, workspace};
  if (!read_record(reading)) return false;
  if (recipe->keep_payloads) payloads[row] = as_text(reading.payload);
  if (recipe->columns.empty()) return true;
  if (!reading.verbatim_is_placed && !workspace.example.parse(reading.payload)) return false;
  for (size_t column = 0; column < recipe->columns.size(); ++column) {
    if (!fill(reading, column)) return false;
  }
  return true;
}

bool Job::fetch(Reading& reading, std::span<const std::span<uint8_t>> parts) {
  using Clock = std::chrono::steady_clock;
  auto& held = reading.workspace.held_files;
  auto slot = std::find_if(held.begin(), held.end() - 1, [&](const Workspace::HeldFile& file) {
    return file.shard == &reading.shard || !file.shard;
  });
  if (slot->shard != &reading.shard) *slot = {&reading.shard, reading.shard.file->open()};
  if (!slot->file) return false;
  const bool is_timed = reading.row % 4 == 0 || rows.size() < 128;  // the clock is not free
  const auto start = is_timed ? Clock::now() : Clock::time_point();
  if (!slot->file->read(reading.shard.offsets[reading.record], parts)) return false;
  // Memory delivers well over 2 GB/s, and no disk answers within 40 microseconds.
  const std::chrono::nanoseconds limit(40'000 + reading.shard.size_of(reading.record) / 2);
  if (is_timed && Clock::now() - start > limit) ++slow_reads_;
  return true;
}

bool Job::read_record(Reading& reading) {
  const size_t size = reading.shard.size_of(reading.record);
  Bytes record;
  if (reading.shard.memory) {
    record = {reading.shard.memory.get() + reading.shard.offsets[reading.record], size};
    reading.payload = record.subspan(kHeaderSize, size - kFrameOverhead);
    if (reading.shard.is_checked) return true;
  } else {
    const std::span<uint8_t> room(reading.workspace.record.reserve(size), size);
    if (verbatim_column_ && read_around_verbatim(reading, room)) return true;
    if (!fetch(reading, {&room, 1})) return false;
    record = room;
  }
  const auto payload = unframe(record);
  reading.payload = payload.value_or(Bytes());
  return payload.has_value();
}

// Guesses that the large value lies where it did in the last record, and reads it straight into
// the batch. The parser steps over that hole without looking, if the guess was right.
bool Job::read_around_verbatim(Reading& reading, std::span<uint8_t> record) {
  const Column& column = recipe->columns[*verbatim_column_];
  Workspace& workspace = reading.workspace;
  const size_t tail = workspace.verbatim_tail;
  if (tail < 4 || kHeaderSize + column.row_size + tail > record.size()) return false;
  const std::span<uint8_t> parts[] = {
      record.first(record.size() - tail - column.row_size),
      {outputs_[*verbatim_column_] + reading.row * column.row_size, column.row_size},
      record.last(tail)};
  reading.payload = record.subspan(kHeaderSize, record.size() - kFrameOverhead);
  if (!fetch(reading, parts) || read_header(record) != reading.payload.size()) return false;
  // The system copies a third faster into memory that is already in the cache.
  const Bytes next_output(parts[1].data() + column.row_size,
                          reading.has_next ? std::min(column.row_size, kMostWarmed) : 0);
  uint32_t crc = crc32c(parts[0].subspan(kHeaderSize));
  crc = crc32c(parts[2].first(tail - 4), crc32c(parts[1], crc, next_output));
  const std::vector<Bytes>& found = workspace.values.bytes;
  reading.verbatim_is_placed =
      mask_crc(crc) == load<uint32_t>(record.last(4).data()) &&
      workspace.example.parse(reading.payload) &&
      workspace.example.read(column.key, workspace.values) && found.size() == 1 &&
      found[0].data() == record.data() + parts[0].size() && found[0].size() == column.row_size;
  return reading.verbatim_is_placed;
}

bool Job::fill(Reading& reading, size_t index) {
  const Column& column = recipe->columns[index];
  Values& values = reading.workspace.values;
  if (!reading.workspace.example.read(column.key, values)) return false;
  uint8_t* to = outputs_[index] + reading.row * column.row_size;
  if (column.kind == ColumnKind::kInts) return copy_numbers(values.ints, column.row_size, to);
  if (column.kind == ColumnKind::kFloats) return copy_numbers(values.floats, column.row_size, to);
  if (values.bytes.size() != 1) return false;
  const Bytes value = values.bytes[0];
  if (index == verbatim_column_) {
    const uint8_t* record_end = reading.payload.data() + reading.payload.size() + 4;
    reading.workspace.verbatim_tail = static_cast<size_t>(record_end - value.data()) - value.size();
  }
  if (is_image(column)) return fill_image(reading, index, value);
  if (column.kind == ColumnKind::kBytes) {
    strings[index][reading.row] = as_text(value);
    return true;
  }
  if (value.size() != column.row_size) return false;
  if (index != verbatim_column_) {
    append(to, value);
  } else if (!reading.verbatim_is_placed) {
    copy_past_cache(to, value);
  }
  return true;
}

bool Job::find_stored_size(Reading& reading, const Column& column, int& height, int& width) {
  int64_t sides[2] = {column.stored_height, column.stored_width};
  const std::vector<int64_t>& ints = reading.workspace.values.ints;
  for (size_t i = 0; i < column.size_keys.size(); ++i) {
    if (!reading.workspace.example.read(column.size_keys[i], reading.workspace.values)) {
      return false;
    }
    if (column.size_keys.size() == 2 && ints.size() == 1) {
      sides[i] = ints[0];
    } else if (column.size_keys.size() == 1 && (ints.size() == 2 || ints.size() == 3)) {
      std::copy_n(ints.begin() + (column.stored_planar && ints.size() == 3), 2, sides);
    } else {
      return false;
    }
  }
  height = static_cast<int>(sides[0]);
  width = static_cast<int>(sides[1]);
  return height == sides[0] && width == sides[1];
}

bool Job::fill_image(Reading& reading, size_t index, Bytes value) {
  const Column& column = recipe->columns[index];
  Workspace& workspace = reading.workspace;
  ImageReader& image = workspace.image;
  const bool is_raw = column.kind == ColumnKind::kRawImage;
  int height = 0, width = 0;
  if (is_raw ? !find_stored_size(reading, column, height, width) : !image.open(value)) return false;
  if (!is_raw) height = image.height, width = image.width;

  auto plan = make_plan(recipe->steps, height, width, rows[reading.row].seed);
  if (!plan || plan->y.size != column.height || plan->x.size != column.width) return false;
  if (!reading.planned_size[0]) {
    reading.planned_size = {height, width};
    if (!plans.empty()) plans[reading.row] = *plan;
  }
  // The same draws give the same plan only to pictures of the same size.
  if (reading.planned_size != std::array{height, width}) return false;
  if (column.is_mask) plan->fill = kMaskPadding;
  uint8_t* to = outputs_[index] + reading.row * column.row_size;
  const Target target{to, column.planar, column.levels.empty() ? nullptr : column.levels.data()};

  if (is_raw) {
    const size_t stride = static_cast<size_t>(width) * column.channels;
    if (value.size() != stride * height) return false;
    if (index == verbatim_column_) {
      if (!reading.verbatim_is_placed) copy_past_cache(to, value);
      return true;
    }
    if (column.stored_planar) value = interleave(value, column.channels, workspace.interleaved);
    image.renderer.render({value.data(), stride, column.channels}, *plan, column.is_mask, target);
    return true;
  }
  DecodeOptions options{column.channels, column.is_mask, recipe->allow_reduced, {}};
  if (image.is_jpeg && !recipe->steps.empty()) {
    const auto crc = load<uint32_t>(reading.payload.data() + reading.payload.size());
    options.seek_points =
        reading.shard.read_seek_points(reading.record, crc, column.key, workspace.seek_points);
  }
  if (image.draw(*plan, options, target) != Decoded::kOk) return false;
  if (image.was_cut) ++cuts;
  return true;
}

}  // namespace tfreel
