#include "records/shard.h"

#include <algorithm>
#include <stdexcept>

#include "records/framing.h"

namespace tfreel {

void Shard::set_offsets(std::span<const uint64_t> given) {
  const auto is_illegal = [](uint64_t start, uint64_t end) {
    return end < start || end - start < kFrameOverhead ||
           end - start > kMaxPayloadSize + kFrameOverhead;
  };
  if (given.empty() || std::adjacent_find(given.begin(), given.end(), is_illegal) != given.end()) {
    throw std::invalid_argument("these are not the offsets of records");
  }
  offsets.assign(given.begin(), given.end());
}

void Shard::check_memory() {
  for (size_t record = 0; record + 1 < offsets.size(); ++record) {
    if (!unframe({memory.get() + offsets[record], size_of(record)})) return;
  }
  is_checked = true;
}

Bytes Shard::read_seek_points(const SeekPointOwner& owner, Scratch& scratch) const {
  if (packed_seek_points) return packed_seek_points->read(owner, scratch);
  return noted_seek_points ? noted_seek_points->read(owner, scratch) : Bytes();
}

ShardTable::ShardTable(std::span<const int64_t> counts)
    : shards_(counts.size()), translations_(counts.size()) {
  for (int64_t count : counts) {
    if (count < 0) throw std::invalid_argument("a shard's record count is negative");
    starts_.push_back(starts_.back() + count);
  }
}

void ShardTable::attach(size_t index, std::shared_ptr<const Shard> shard) {
  const auto count = static_cast<size_t>(starts_.at(index + 1) - starts_[index]);
  if (shard && shard->offsets.size() != count + 1) {
    throw std::invalid_argument("the shard has another record count");
  }
  shards_[index] = std::move(shard);
}

size_t ShardTable::shard_of(int64_t row) const {
  if (row < 0 || row >= starts_.back()) throw std::out_of_range("no such record");
  const auto after = std::upper_bound(starts_.begin(), starts_.end(), row);
  return static_cast<size_t>(after - starts_.begin()) - 1;
}

RecordAddress ShardTable::locate(int64_t row) const {
  const size_t index = shard_of(row);
  return {shards_[index], static_cast<size_t>(row - starts_[index]), translations_[index]};
}

}  // namespace tfreel
