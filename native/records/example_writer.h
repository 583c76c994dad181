// Writes framed Examples. The same features in the same order give the same bytes.
#pragma once

#include <string>

#include "records/example.h"

namespace tfreel {

struct NamedFeature {
  std::string key;
  std::vector<Values> steps;  // exactly one, unless it is a feature list
};

struct Record {
  std::vector<NamedFeature> features;
  std::vector<NamedFeature> feature_lists;

  size_t payload_size() const;
  // Writes payload_size() + 16 bytes, and returns their end.
  uint8_t* write(uint8_t* to) const;
};

}  // namespace tfreel
