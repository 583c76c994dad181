#include "pipeline/job.h"

#include <algorithm>
#include <chrono>

#include "base/cpu.h"
#include "base/crc32c.h"
#include "records/framing.h"

namespace tfreel {
namespace {

constexpr size_t kSmallestVerbatim = 16 << 10;  // below this, one more copy is the cheaper way
constexpr size_t kMostWarmed = 256 << 10;       // more would not stay in the cache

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

}  // namespace

std::vector<size_t> Program::row_sizes() const {
  std::vector<size_t> sizes;
  for (const Column& column : columns) sizes.push_back(column.row_size);
  for (const PictureColumn& picture : pictures) {
    for (const Output& output : picture.outputs) sizes.push_back(output.size());
  }
  return sizes;
}

Job::Job(std::shared_ptr<const Program> job_program, std::vector<Row> job_rows,
         std::vector<uint64_t> seeds, std::vector<uint8_t*> outputs,
         std::vector<RecordAddress> partners)
    : program(std::move(job_program)),
      rows(std::move(job_rows)),
      strings(program->columns.size()),
      extras(rows.size()),
      seeds_(std::move(seeds)),
      outputs_(std::move(outputs)),
      partners_(std::move(partners)) {
  const auto offer = [&](size_t output, const std::string& key, size_t size) {
    // Kept features could include this one, which must then be in the record's own memory.
    const bool keeps = program->keep_payloads || !program->kept_keys.empty() || program->mosaic;
    if (size >= kSmallestVerbatim && outputs_[output] && !keeps) verbatim_ = {output, key, size};
  };
  size_t output = 0;
  for (const Column& column : program->columns) {
    if (column.kind == ColumnKind::kBytes) strings[output].resize(rows.size());
    if (column.kind == ColumnKind::kFixedBytes) offer(output, column.key, column.row_size);
    ++output;
  }
  for (const PictureColumn& picture : program->pictures) {
    if (program->leaves_as_stored(picture)) offer(output, picture.key, picture.outputs[0].size());
    output += picture.outputs.size();
  }
}

void Job::run(size_t begin, size_t end, Workspace& workspace) {
  for (size_t row = begin; row < end; ++row) {
    if (row + 2 < end) prefetch_records(rows[row + 1].address, rows[row + 2].address);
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
  std::vector<RecordAddress> addresses = partners_;
  for (const Row& row : rows) addresses.push_back(row.address);
  for (const auto& [shard, record, translation] : addresses) {
    if (const auto file = shard && shard->advice_file ? shard->advice_file->open() : nullptr) {
      file->expect(shard->offsets[record], shard->size_of(record));
    }
  }
}

bool Job::run_row(size_t row, bool has_next, Workspace& workspace) {
  const RecordAddress& address = rows[row].address;
  Reading reading{row,
                  has_next,
                  address.shard.get(),
                  address.record,
                  address.translation.get(),
                  workspace,
                  workspace.records[0]};
  const Extras* const given = extras.find(row);
  if (given && !given->handed.empty()) {
    reading.handed = &given->handed[0];
    return fill_pictures(reading);
  }
  if (!(address.shard || (given && given->supply)) || !read_record(reading)) return false;
  if (program->keep_payloads) extras[row].payload = as_text(reading.payload);
  if (outputs_.empty() && program->kept_keys.empty()) return true;
  if (!reading.verbatim_is_placed &&
      !workspace.example.parse(reading.payload, reading.translation,
                               given ? as_bytes(given->amendment) : Bytes()))
    return false;
  for (size_t column = 0; column < program->columns.size(); ++column) {
    if (!fill_column(reading, column)) return false;
  }
  return keep_features(reading) && (program->pictures.empty() || fill_pictures(reading));
}

bool Job::fetch(Reading& reading, std::span<const std::span<uint8_t>> parts) {
  using Clock = std::chrono::steady_clock;
  auto& held = reading.workspace.held_files;
  auto slot = std::find_if(held.begin(), held.end() - 1, [&](const Workspace::HeldFile& file) {
    return file.shard == reading.shard || !file.shard;
  });
  if (slot->shard != reading.shard) *slot = {reading.shard, reading.shard->file->open()};
  if (!slot->file) return false;
  const bool is_timed = reading.row % 4 == 0 || rows.size() < 128;  // the clock is not free
  const auto start = is_timed ? Clock::now() : Clock::time_point();
  if (!slot->file->read(reading.shard->offsets[reading.record], parts)) return false;
  // Memory delivers well over 2 GB/s, and no disk answers within 40 microseconds.
  const std::chrono::nanoseconds limit(40'000 + reading.shard->size_of(reading.record) / 2);
  if (is_timed && Clock::now() - start > limit) ++slow_reads_;
  return true;
}

bool Job::read_record(Reading& reading) {
  const size_t size = reading.shard ? reading.shard->size_of(reading.record) : 0;
  LinkFile* const links = reading.shard ? reading.shard->links.get() : nullptr;
  const auto linked =
      links ? links->read(reading.record, reading.workspace.seek_points, reading.memory)
            : std::nullopt;
  const Extras* const given = extras.find(reading.row);
  const Supply* const supply = given && given->supply ? &*given->supply : nullptr;
  const bool is_supplied = supply && !program->mosaic;  // whose partners share the row
  Bytes record;
  if (linked) {
    record = linked->framed, reading.linked_seek_points = linked->seek_points;
  } else if (is_supplied && supply->is_draft()) {
    const auto payload = supply->assemble(reading.memory);
    reading.payload = payload.value_or(Bytes()), reading.is_draft = true;
    return payload.has_value();
  } else if (is_supplied) {
    record = as_bytes(supply->head);
  } else if (links || !reading.shard) {
    return false;
  } else if (reading.shard->memory) {
    record = {reading.shard->memory.get() + reading.shard->offsets[reading.record], size};
    reading.payload = record.subspan(kHeaderSize, size - kFrameOverhead);
    if (reading.shard->is_checked) return true;
  } else {
    const std::span<uint8_t> room(reading.memory.reserve(size), size);
    if (verbatim_ && read_around_verbatim(reading, room)) return true;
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
  const auto& [output, key, size] = *verbatim_;
  Workspace& workspace = reading.workspace;
  const size_t tail = workspace.verbatim_tail;
  if (tail < 4 || kHeaderSize + size + tail > record.size()) return false;
  const std::span<uint8_t> parts[] = {record.first(record.size() - tail - size),
                                      {outputs_[output] + reading.row * size, size},
                                      record.last(tail)};
  reading.payload = record.subspan(kHeaderSize, record.size() - kFrameOverhead);
  if (!fetch(reading, parts) || read_header(record) != reading.payload.size()) return false;
  // The system copies a third faster into memory that is already in the cache.
  const Bytes next_output(parts[1].data() + size,
                          reading.has_next ? std::min(size, kMostWarmed) : 0);
  uint32_t crc = crc32c(parts[0].subspan(kHeaderSize));
  crc = crc32c(parts[2].first(tail - 4), crc32c(parts[1], crc, next_output));
  const std::vector<Bytes>& found = workspace.values.bytes;
  reading.verbatim_is_placed = mask_crc(crc) == load<uint32_t>(record.last(4).data()) &&
                               workspace.example.parse(reading.payload, reading.translation) &&
                               workspace.example.read(key, workspace.values) && found.size() == 1 &&
                               found[0].data() == record.data() + parts[0].size() &&
                               found[0].size() == size;
  return reading.verbatim_is_placed;
}

// The feature's one byte string. The verbatim one's place is noted for the next record.
std::optional<Bytes> Job::read_bytes(Reading& reading, const std::string& key, size_t output) {
  Values& values = reading.workspace.values;
  if (!reading.workspace.example.read(key, values) || values.bytes.size() != 1) return {};
  const Bytes value = values.bytes[0];
  if (is_verbatim(output)) {
    const uint8_t* record_end = reading.payload.data() + reading.payload.size() + 4;
    reading.workspace.verbatim_tail = static_cast<size_t>(record_end - value.data()) - value.size();
  }
  return value;
}

bool Job::fill_column(Reading& reading, size_t index) {
  const Column& column = program->columns[index];
  uint8_t* to = outputs_[index] + reading.row * column.row_size;
  if (column.kind == ColumnKind::kInts || column.kind == ColumnKind::kFloats) {
    Values& values = reading.workspace.values;
    if (!reading.workspace.example.read(column.key, values)) return false;
    return column.kind == ColumnKind::kInts ? copy_numbers(values.ints, column.row_size, to)
                                            : copy_numbers(values.floats, column.row_size, to);
  }
  const auto value = read_bytes(reading, column.key, index);
  if (!value) return false;
  if (column.kind == ColumnKind::kBytes) {
    strings[index][reading.row] = as_text(*value);
    return true;
  }
  if (value->size() != column.row_size) return false;
  put_unchanged(reading, index, *value);
  return true;
}

void Job::put_unchanged(const Reading& reading, size_t output, Bytes value) {
  uint8_t* to = outputs_[output] + reading.row * value.size();
  if (!is_verbatim(output)) {
    append(to, value);
  } else if (!reading.verbatim_is_placed) {
    copy_past_cache(to, value);
  }
}

bool Job::keep_features(Reading& reading) {
  if (program->kept_keys.empty()) return true;
  if (reading.workspace.example.is_sequence) return false;
  std::vector<KeptFeature>& kept = extras[reading.row].features;
  kept.resize(program->kept_keys.size());
  for (size_t i = 0; i < kept.size(); ++i) {
    if (!reading.workspace.example.read(program->kept_keys[i], kept[i].values)) return false;
    size_t size = 0;
    for (Bytes value : kept[i].values.bytes) size += value.size();
    kept[i].storage.resize(size);
    uint8_t* end = kept[i].storage.data();
    for (Bytes& value : kept[i].values.bytes) {
      end = append(end, value);
      value = {end - value.size(), end};
    }
  }
  return true;
}

}  // namespace tfreel
