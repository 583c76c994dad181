// Masks of one object, which are mostly zeros. Each costs about its own area, and not its image's.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "ops/op.h"

namespace tfreel {

// A mask of `height` x `width` that is zero outside `area`.
struct Patch {
  int height = 0, width = 0;
  Rectangle area;
  std::vector<uint8_t> pixels;  // of the area
};

// Each polygon is x and y in turn. A pixel is inside if its centre is.
Patch fill_polygons(std::span<const std::vector<double>> polygons, int height, int width);

// An ordinary grey PNG of the whole mask, whose deflate stream holds only runs.
std::vector<uint8_t> encode_patch(int height, int width, const Rectangle& area, Bytes pixels);
// Nothing for a PNG that encode_patch did not write, or that is damaged.
std::optional<Patch> decode_patch(Bytes png);

}  // namespace tfreel
