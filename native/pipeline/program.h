// What the core does for every record of a loader. Python compiles it once.
#pragma once

#include <string>

#include "ops/output.h"
#include "ops/steps.h"

namespace tfreel {

enum class ColumnKind { kInts, kFloats, kFixedBytes, kBytes };

struct Column {
  std::string key;
  ColumnKind kind = ColumnKind::kBytes;
  size_t row_size = 0;  // bytes of output; none for kBytes, which the job keeps
};

// The form that a picture has in the batch.
struct Output {
  Shape shape;
  bool planar = false;
  Element element = Element::kUint8;
  std::vector<uint32_t> levels = {};

  size_t size() const { return shape.size() * size_of(element); }
  Target target(void* data) const {
    return {data, planar, element, levels.empty() ? nullptr : levels.data()};
  }
};

// Raw pixels have a fixed size, or one that is in one feature as a list, or in two.
struct RawLayout {
  int height = 0, width = 0;
  bool planar = false;
  std::vector<std::string> size_keys;
};

struct PictureColumn {
  std::string key;
  int channels = 3;
  bool is_mask = false;
  std::optional<RawLayout> raw;  // otherwise it is an image file
  std::vector<Output> outputs;   // by view
};

struct Program {
  std::vector<Column> columns;
  std::vector<PictureColumn> pictures;  // the first one's size decides the draws
  std::vector<std::vector<Step>> views;
  std::vector<std::string> kept_keys = {};  // features of any kind and length, kept as stored
  bool keep_payloads = false;
  bool allow_reduced = false;

  bool leaves_as_stored(const PictureColumn& picture) const {
    if (!picture.raw || views.size() != 1 || !views[0].empty()) return false;
    const Output& only = picture.outputs[0];
    return only.element == Element::kUint8 && only.planar == picture.raw->planar;
  }

  // Of each output: the columns, and then the views of one picture after another.
  std::vector<size_t> row_sizes() const;
};

}  // namespace tfreel
