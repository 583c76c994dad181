// A sample's objects: read from its records, and moved with each view of its image.
#pragma once

#include <cstdlib>

#include "ops/objects.h"
#include "pipeline/augmenter.h"
#include "pipeline/program.h"
#include "records/example.h"

namespace tfreel {

// Those that are left in one view.
struct PlacedObjects {
  // Only the member that fits its column is filled.
  struct Field {
    std::vector<int64_t> ints;
    std::vector<float> floats;
    std::vector<std::string> strings;
  };
  struct Free {
    void operator()(uint8_t* memory) const { std::free(memory); }
  };

  size_t count = 0;
  std::vector<float> boxes;
  std::vector<Point> points;
  std::vector<Field> fields;
  std::unique_ptr<uint8_t, Free> masks;  // count x height x width
  int height = 0, width = 0;
};

// Holds the scratch memory of one thread. Any method gives false for what is not wholly ordinary.
class ObjectReader {
 public:
  void clear() { objects_.clear(), boxes_.clear(), points_.clear(), tiles_.clear(), seen_ = 0; }
  // Adds the objects of a record, whose bytes must stay. `tile` leads from its image to a mosaic.
  bool read(const ObjectColumns& columns, Example& example, int height, int width, const Ops* tile);
  void take(const ObjectColumns& columns, const Handed& handed, const Ops* tile);
  std::span<const Box> boxes() const { return boxes_; }
  // Without `moves`, the objects are left as they are stored. `numbers` gets those that are left,
  // counted through all the records.
  bool place(const ObjectColumns& columns, const Ops& ops, const BoxChoice& choice, bool moves,
             Augmenter& augmenter, PlacedObjects& placed, std::vector<int64_t>* numbers);

 private:
  struct Object {
    size_t record, number;  // within it
    int64_t serial;
    Source mask;
  };

  bool read_boxes(const ObjectColumns& columns, Example& example, int height, int width);
  void add(const ObjectColumns& columns, const Ops* tile);
  bool read_points(const ObjectColumns& columns, Example& example, int height, int width);
  bool render_mask(const Object& object, const Ops& ops, Augmenter& augmenter, uint8_t* to) const;
  void add_fields(const Object& object, PlacedObjects& placed) const;

  std::vector<Object> objects_;
  std::vector<Box> boxes_, stored_boxes_;
  std::vector<Point> points_, stored_points_;
  std::vector<Ops> tiles_;  // by record; empty outside a mosaic
  std::array<std::vector<Values>, kMosaicTiles> fields_;
  std::vector<Source> stored_masks_;
  int64_t seen_ = 0;
  Values values_;
};

}  // namespace tfreel
