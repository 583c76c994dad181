#include "records/supply.h"

#include "base/crc32c.h"
#include "base/file.h"
#include "records/framing.h"
#include "records/wire.h"

namespace tfreel {
namespace {

// Puts the start of a field before `start`, whose content goes on for `rest` further bytes.
void enclose(std::string& start, uint32_t number, uint64_t rest) {
  std::string field(1, static_cast<char>(wire_tag(number, kDelimited)));
  uint64_t size = start.size() + rest;
  for (; size >= 128; size >>= 7) field += static_cast<char>(size | 128);
  start = field + static_cast<char>(size) + start;
}

}  // namespace

std::optional<Bytes> Supply::assemble(Scratch& memory) const {
  const auto file = path.empty() ? nullptr : open_file(path, Access::kRead);
  if (!path.empty() && !file) return {};
  const uint64_t length = !file ? image.size() : size ? *size : file->identity().size;
  if (length > kMaxPayloadSize / 2) return {};
  // Messages that follow each other are merged, so the image is a second Example of one feature.
  std::string feature, key = image_key;
  for (const uint32_t number : {1, 1, 2}) enclose(feature, number, length);
  enclose(key, 1, 0);
  feature = key + feature;
  for (const uint32_t number : {1, 1}) enclose(feature, number, length);

  uint8_t* const start = memory.reserve(head.size() + feature.size() + length + 4);
  const std::span room(append(append(start, as_bytes(head)), as_bytes(feature)), length);
  if (file && !file->read(offset, room)) return {};
  if (!file) append(room.data(), as_bytes(image));
  store(room.data() + length, crc32c(room));
  return Bytes(start, room.data() + length);
}

}  // namespace tfreel
