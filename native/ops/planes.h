// An image as one plane a channel, in which loops over pixels vectorise.
#pragma once

#include "base/bytes.h"
#include "ops/op.h"

namespace tfreel {

constexpr size_t kPlaneSlack = 16;  // a warp reads whole vectors

struct Planes {
  uint8_t* data = nullptr;
  Shape shape;

  // With room for three colours, since a grey image may gain them in place.
  static Planes in(Scratch& memory, Shape shape) {
    return {memory.reserve(shape.area() * greater(shape.channels, 3) + kPlaneSlack), shape};
  }
  uint8_t* plane(int channel) const { return data + shape.area() * static_cast<size_t>(channel); }
  uint8_t* row(int channel, int y) const {
    return plane(channel) + static_cast<size_t>(y) * static_cast<size_t>(shape.width);
  }
};

}  // namespace tfreel
