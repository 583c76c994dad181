// What the core does for every record of a loader. Python compiles it once.
#pragma once

#include <string>

#include "ops/mosaic.h"
#include "ops/output.h"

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
  std::vector<float> factors = {};

  size_t size() const { return shape.size() * size_of(element); }
  Target target(void* data) const {
    return {data, planar, element, levels.empty() ? nullptr : levels.data(),
            factors.empty() ? nullptr : factors.data()};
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
  std::optional<RawLayout> raw;  // otherwise it is an image file
  std::vector<Output> outputs;   // by view
  Element element = Element::kUint8;
  Motion motion = {};
  bool is_optional = false;

  size_t pixel_size() const { return static_cast<size_t>(channels * size_of(element)); }
};

// A picture as it is stored: an image file, or pixels. One that a record lacks has no size.
struct Source {
  Bytes bytes;
  std::array<int, 2> size = {};
  bool is_file = false;
};

// What Python hands over in place of a record, once it has decoded what the core cannot.
struct Handed {
  std::array<int, 2> size;  // of the frame in which the draws are made and the objects lie
  std::vector<Source> pictures;
  std::vector<Box> boxes;
  std::vector<Point> points;
  std::vector<Source> masks;  // one for each box, if the program has any
};

enum class BoxOrder { kXyxy, kYxyx, kXywh };

// Boxes, and all that has one entry for each. They are in the frame of the first picture.
struct ObjectColumns {
  std::vector<std::string> box_keys;  // one for each side, or one for all four
  BoxOrder order = BoxOrder::kXyxy;
  bool fractions = true;
  std::vector<Column> fields;
  std::vector<std::string> point_keys;  // x and y, as fractions, and perhaps the visibility
  size_t point_count = 0;               // of each object
  std::vector<int> flip_order;
  std::string mask_key;     // empty if there are none
  std::vector<bool> moves;  // by view
};

struct Program {
  std::vector<Column> columns;
  std::vector<PictureColumn> pictures;  // the first one's size decides the draws
  std::vector<std::vector<Step>> views;
  std::vector<std::string> kept_keys = {};  // features of any kind and length, kept as stored
  bool keep_payloads = false;
  bool allow_reduced = false;
  std::optional<ObjectColumns> objects = {};
  std::optional<Mosaic> mosaic = {};  // it comes before every view's steps
  bool pads = false;                  // so images that are sent to a sink may have any size
  bool keeps_ops = false;             // for Python, which moves what the core does not know
  int grid = 1;

  bool leaves_as_stored(const PictureColumn& picture) const {
    if (!picture.raw || mosaic || views.size() != 1 || !views[0].empty()) return false;
    const Output& only = picture.outputs[0];
    const bool has_its_layout = only.planar == picture.raw->planar || picture.channels == 1;
    return only.element == picture.element && only.factors.empty() && has_its_layout;
  }

  // Of each output: the columns, and then the views of one picture after another.
  std::vector<size_t> row_sizes() const;
};

}  // namespace tfreel
