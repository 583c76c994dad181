// A record that comes with its request, because the core cannot read it from a shard.
#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"

namespace tfreel {

// With no `image_key`, `head` is a framed record. Otherwise it is an Example without its image,
// which is a file as the user has it: in `image`, or at `path`.
struct Supply {
  std::string head, image_key, image, path;
  uint64_t offset = 0;
  std::optional<uint64_t> size;  // if it is only a part of the file

  bool is_draft() const { return !image_key.empty(); }
  // The Example with its image. The four bytes after it hold the image's CRC.
  std::optional<Bytes> assemble(Scratch& memory) const;
};

}  // namespace tfreel
