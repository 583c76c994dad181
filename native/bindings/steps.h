// Lists that stay in the core, so that Python does not convert them for every sample.
#pragma once

#include "bindings/bindings.h"
#include "ops/motion.h"

namespace tfreel {

struct Steps {
  std::vector<Step> steps;
};

struct OpList {
  Ops ops;
  BoxChoice choice = {};  // without the boxes themselves

  // Python's ops outlive their steps, so they must not point into them.
  static OpList of_image(Ops ops) {
    adapt(ops, {PictureKind::kImage, {"image"}}, ops[0].source_height, ops[0].source_width);
    return {ops};
  }
};

}  // namespace tfreel
