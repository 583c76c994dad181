#include "records/link_file.h"

#include "records/framing.h"

namespace tfreel {
namespace {

struct Slot {
  uint64_t offset, size;
};

struct Link {
  uint64_t record, image_offset, image_size, path_size, seek_point_size, head_size, watched_size,
      stamp;
};

}  // namespace

uint64_t stamp_of(std::string_view paths) {
  uint64_t stamp = 0;
  for (size_t end; (end = paths.find('\0')) != paths.npos; paths.remove_prefix(end + 1)) {
    const auto file = open_file(std::string(paths.substr(0, end)), Access::kRead);
    const auto [size, modified] = file ? file->identity() : OpenFile::Identity();
    stamp = (stamp * 1'000'003 + size) * 1'000'003 + modified;
  }
  return stamp;
}

std::optional<LinkedRecord> LinkFile::read(size_t record, Scratch& entry, Scratch& memory) {
  const auto links = file_.open();
  uint8_t bounds[sizeof(Slot)];
  if (!links || !links->read(sizeof(Slot) * record, bounds)) return {};
  const auto slot = load<Slot>(bounds);
  if (!slot.size || slot.size > kMaxPayloadSize) return {};
  const std::span framed_entry(entry.reserve(slot.size), slot.size);
  const auto content =
      links->read(slot.offset, framed_entry) ? unframe(framed_entry) : std::nullopt;
  if (!content || content->size() < sizeof(Link)) return {};
  const auto link = load<Link>(content->data());
  const Bytes watched = content->subspan(sizeof(Link));
  if (link.watched_size > watched.size() ||
      stamp_of(as_text(watched.first(link.watched_size))) != link.stamp) {
    return {};
  }
  const Bytes rest = watched.subspan(link.watched_size);
  if (link.record != record || link.image_size > kMaxPayloadSize || link.path_size > rest.size() ||
      link.seek_point_size > rest.size() - link.path_size ||
      link.head_size > rest.size() - link.path_size - link.seek_point_size) {
    return {};
  }
  const Bytes seek_points = rest.subspan(link.path_size, link.seek_point_size);
  const Bytes own = rest.subspan(link.path_size + link.seek_point_size);
  uint8_t* const whole = memory.reserve(own.size() + link.image_size);
  uint8_t* const image = append(whole, own.first(link.head_size));
  append(image + link.image_size, own.subspan(link.head_size));
  if (link.path_size) {
    const auto file = open_file(std::string(as_text(rest.first(link.path_size))), Access::kRead);
    if (!file || !file->read(link.image_offset, {image, link.image_size})) return {};
  }
  return LinkedRecord{{whole, own.size() + link.image_size}, seek_points};
}

}  // namespace tfreel
