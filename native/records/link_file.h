// The records of a source that is read in place. `_in_place/link_file.py` writes this file and
// describes it: it holds all of a record but its image, which stays in the user's own file.
#pragma once

#include "base/file.h"

namespace tfreel {

struct LinkedRecord {
  Bytes framed;  // not yet checked
  Bytes seek_points;
};

// Changes with the size or the time of any of these files. A zero ends each path.
uint64_t stamp_of(std::string_view paths);

class LinkFile {
 public:
  explicit LinkFile(std::string path) : file_(std::move(path), Access::kRead) {}
  // Nothing if the record has not been noted yet, or a file that it was made from has changed.
  std::optional<LinkedRecord> read(size_t record, Scratch& entry, Scratch& memory);

 private:
  LazyFile file_;
};

}  // namespace tfreel
