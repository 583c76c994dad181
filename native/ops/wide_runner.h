// Applies ops to a picture of any type and any number of channels.
#pragma once

#include "ops/render.h"

namespace tfreel {

// Holds the scratch memory of one thread.
struct WideRunner {
  // `source` must cover what the first op needs, and `target` have room for shape_after(ops).
  void run(const Pixels& source, std::span<const Op> ops, const Target& target);

  Scratch current, next, rows, known, sums, weights;
};

}  // namespace tfreel
