// The two passes of a resize, in integers, so that every processor gives the same bytes.
#pragma once

#include <vector>

#include "base/bytes.h"
#include "ops/taps.h"

namespace tfreel {

constexpr size_t kRowSlack = 64;  // the horizontal pass reads and writes a little past a row

// For each output pixel, a run of source pixels and their weights.
struct Filter {
  void build(const Axis& axis);

  const int16_t* weights_of(size_t pixel) const { return &weights[pixel * stride]; }

  size_t size = 0;    // output pixels; the arrays are padded to a multiple of four
  size_t stride = 0;  // the longest run, made even
  int origin = 0;     // the first source pixel in use; `starts` count from it
  int span = 0;       // source pixels in use
  bool is_copy = false;
  std::vector<int> starts, counts;
  std::vector<int16_t> weights;
};

// Blends `count` rows, `stride` bytes apart, into one of `size` bytes.
void blend_rows(const uint8_t* first, size_t stride, const int16_t* weights, size_t count,
                size_t size, uint8_t* to);

// Resizes one row of 1 to 4 channels. `from` needs filter.stride pixels and kRowSlack bytes after
// it, and `to` needs kRowSlack bytes.
void filter_row(const uint8_t* from, const Filter& filter, size_t channels, uint8_t* to);

}  // namespace tfreel
