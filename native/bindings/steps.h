// Lists that stay in the core, so that Python does not convert them for every sample.
#pragma once

#include "bindings/bindings.h"
#include "ops/steps.h"

namespace tfreel {

struct Steps {
  std::vector<Step> steps;
};

struct OpList {
  Ops ops;
  BoxChoice choice = {};  // without the boxes themselves
};

}  // namespace tfreel
