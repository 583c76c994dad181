// The files that keep a shard's JPEG seek points. An entry is the seek points, the record's CRC,
// and a CRC of the image's key and those two, so a wrong or damaged one is never used.
#pragma once

#include <vector>

#include "base/file.h"

namespace tfreel {

// The image that an entry is for.
struct SeekPointOwner {
  size_t record;
  uint64_t start, end;  // of the record in its shard
  uint32_t record_crc;
  std::string_view key;
};

// Written whole: the entries, and then a table of record count + 1 offsets.
class PackedSeekPoints {
 public:
  PackedSeekPoints(std::string path, uint64_t table)
      : file_(std::move(path), Access::kRead), table_(table) {}
  Bytes read(const SeekPointOwner& owner, Scratch& scratch);

 private:
  LazyFile file_;
  uint64_t table_;
};

// Filled as records are decoded, by any thread of any process. Each record has a slot of its own,
// in proportion to its place in the shard, which holds an entry's size and the entry.
class NotedSeekPoints {
 public:
  explicit NotedSeekPoints(std::string path) : file_(std::move(path), Access::kReadWrite) {}
  Bytes read(const SeekPointOwner& owner, Scratch& scratch);
  void note(const SeekPointOwner& owner, Bytes seek_points, Scratch& scratch);

  static uint64_t slot_at(uint64_t shard_offset) { return shard_offset / 23; }

 private:
  LazyFile file_;
};

}  // namespace tfreel
