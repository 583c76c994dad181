// The records of a source that is read in place. `_in_place/link_file.py` writes this file and
// describes it: it holds all of a record but its image, which stays in the user's own file.
#pragma once

#include "base/file.h"

namespace tfreel {

struct LinkedRecord {
  Bytes framed;  // not yet checked
  Bytes seek_points;
};

class LinkFile {
 public:
  explicit LinkFile(std::string path) : file_(std::move(path), Access::kRead) {}
  // Nothing if the record has not been noted yet, or its image is gone.
  std::optional<LinkedRecord> read(size_t record, Scratch& entry, Scratch& memory);

 private:
  LazyFile file_;
};

}  // namespace tfreel
