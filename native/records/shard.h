// Where records lie: in a file or in memory, found by their offsets.
#pragma once

#include <vector>

#include "records/example.h"
#include "records/link_file.h"
#include "records/seek_point_file.h"

namespace tfreel {

struct Shard {
  std::vector<uint64_t> offsets;  // one more than there are records
  std::unique_ptr<LazyFile> file;
  // The same file, for announcing reads. On a handle that is also read from, a busy FUSE mount
  // takes those for guesses and drops them.
  std::unique_ptr<LazyFile> advice_file;
  LargeMemory memory{nullptr, {}};  // instead of `file`
  bool is_checked = false;          // every CRC was found right as the records entered `memory`

  std::unique_ptr<LinkFile> links;  // instead of `file`; the offsets then only place seek points

  // At most one of these.
  std::unique_ptr<PackedSeekPoints> packed_seek_points;
  std::unique_ptr<NotedSeekPoints> noted_seek_points;

  // Throws std::invalid_argument unless the offsets describe frames of a legal size.
  void set_offsets(std::span<const uint64_t> given);
  void check_memory();
  size_t size_of(size_t record) const { return offsets[record + 1] - offsets[record]; }

  // Empty if there are none, or they are damaged, or they are for another record or key.
  Bytes read_seek_points(const SeekPointOwner& owner, Scratch& scratch) const;
};

struct RecordAddress {
  std::shared_ptr<const Shard> shard;  // null if it is not attached
  size_t record = 0;
  std::shared_ptr<const Translation> translation = {};
};

// Numbers the records of many shards in one sequence. Shards are attached as they are needed.
class ShardTable {
 public:
  explicit ShardTable(std::span<const int64_t> counts);

  void attach(size_t index, std::shared_ptr<const Shard> shard);
  void translate(size_t index, Translation translation) {
    translations_.at(index) = std::make_shared<Translation>(std::move(translation));
  }
  bool is_attached(size_t index) const { return shards_.at(index) != nullptr; }
  size_t shard_of(int64_t row) const;
  RecordAddress locate(int64_t row) const;

 private:
  std::vector<int64_t> starts_{0};
  std::vector<std::shared_ptr<const Shard>> shards_;
  std::vector<std::shared_ptr<const Translation>> translations_;
};

}  // namespace tfreel
