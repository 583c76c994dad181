// Four photos on one canvas, with their corners at a random point near its middle.
#pragma once

#include "ops/motion.h"

namespace tfreel {

constexpr size_t kMosaicTiles = 4;

struct Tile {
  Ops ops;         // from the photo to the whole canvas
  Rectangle area;  // the part of the canvas that is this photo's

  // Makes `own` lead from a picture of this size to its part alone, which it gives.
  Rectangle place(const Motion& motion, int height, int width, Ops& own) const;
};

struct Mosaic {
  // kMosaicTiles; or one, which is then fitted into the canvas whole.
  size_t count(uint64_t seed) const;
  // Nothing if the photo is empty, or would be too large.
  std::optional<Tile> tile(uint64_t seed, size_t number, int photo_height, int photo_width) const;

  int height = 0, width = 0;
  double chance = 1;
  std::array<double, 2> scale = {1, 1};
  Fill fill = {};
  std::shared_ptr<const FillsByField> fills = {};  // which `fill` points to
};

}  // namespace tfreel
