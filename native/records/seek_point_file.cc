#include "records/seek_point_file.h"

#include "base/crc32c.h"

namespace tfreel {
namespace {

constexpr size_t kChecks = 8, kSizeField = 4;

uint32_t seal_of(Bytes entry, const SeekPointOwner& owner) {
  return crc32c(entry.first(entry.size() - 4), crc32c(as_bytes(owner.key)));
}

Bytes open_entry(Bytes entry, const SeekPointOwner& owner) {
  const bool is_own = entry.size() > kChecks &&
                      load<uint32_t>(entry.last(8).data()) == owner.record_crc &&
                      load<uint32_t>(entry.last(4).data()) == seal_of(entry, owner);
  return is_own ? entry.first(entry.size() - kChecks) : Bytes();
}

}  // namespace

Bytes PackedSeekPoints::read(const SeekPointOwner& owner, Scratch& scratch) {
  const auto source = file_.open();
  uint8_t bounds[16];
  if (!source || !source->read(table_ + 8 * owner.record, bounds)) return {};
  const uint64_t start = load<uint64_t>(bounds), size = load<uint64_t>(bounds + 8) - start;
  if (!size || size > owner.end - owner.start) return {};
  const std::span entry(scratch.reserve(size), size);
  return source->read(start, entry) ? open_entry(entry, owner) : Bytes();
}

Bytes NotedSeekPoints::read(const SeekPointOwner& owner, Scratch& scratch) {
  const size_t room = slot_at(owner.end) - slot_at(owner.start);
  const auto source = room > kSizeField ? file_.open() : nullptr;
  const std::span slot(scratch.reserve(room), room);
  if (!source || !source->read(slot_at(owner.start), slot)) return {};
  const size_t size = load<uint32_t>(slot.data());
  return size <= room - kSizeField ? open_entry(slot.subspan(kSizeField, size), owner) : Bytes();
}

void NotedSeekPoints::note(const SeekPointOwner& owner, Bytes seek_points, Scratch& scratch) {
  const size_t size = seek_points.size() + kChecks;
  const auto target = file_.open();
  if (!target || kSizeField + size > slot_at(owner.end) - slot_at(owner.start)) return;
  uint8_t* const slot = scratch.reserve(kSizeField + size);
  store(slot, static_cast<uint32_t>(size));
  uint8_t* const checks = append(slot + kSizeField, seek_points);
  store(checks, owner.record_crc);
  store(checks + 4, seal_of({slot + kSizeField, size}, owner));
  target->write(slot_at(owner.start),
                {slot, kSizeField + size});  // on a full disk only time is lost
}

}  // namespace tfreel
