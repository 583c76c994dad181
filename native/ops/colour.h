// The ops that map each pixel by itself.
#pragma once

#include "ops/planes.h"

namespace tfreel {

// How many of the ops, from the first on, can share one pass over the pixels.
size_t pointwise_run(std::span<const Op> ops);

// Applies such a run in place.
void map_pixels(Planes& image, std::span<const Op> run);

}  // namespace tfreel
