// Still WebP without transparency, by libwebp. Only the rows down to a region's end are decoded.
#pragma once

#include "base/bytes.h"
#include "ops/render.h"

namespace tfreel {

struct Region;

class WebpDecoder {
 public:
  static const char* name();  // empty if the build has no WebP decoder

  // False for any other file, and for one that is animated, transparent or may be turned.
  bool open(Bytes file, int& height, int& width);
  // Gives three channels, of at least that region.
  bool decode(Bytes file, const Region& region, Pixels& pixels);

 private:
  int height_ = 0, width_ = 0;
  Scratch rows_;
};

}  // namespace tfreel
