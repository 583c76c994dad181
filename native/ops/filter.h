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

  size_t size = 0;    // output pixels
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

// Picks the same bytes from row after row, 16 with one shuffle where they lie that close together.
class Picker {
 public:
  explicit Picker(std::vector<int> places);
  // Both `row` and `to` need 16 bytes after them.
  void run(const uint8_t* row, uint8_t* to) const;

 private:
  std::vector<int> places_, windows_;
  std::vector<uint8_t> orders_;  // each place within its window; empty if some would lie outside
};

// Resizes rows of 1 to 4 channels.
class RowFilter : public Filter {
 public:
  // On x86, neighbouring output values make a group, whose source bytes lie in one window. A
  // shuffle gives each value a pair of its taps, and the window then moves on by two pixels.
  struct Groups {
    bool is_wide = false;  // one group fills 512 bits, and not 128
    size_t values = 0, pairs = 0;
    std::vector<int> offsets;
    std::vector<int32_t> places, weights;  // 16 values at a time; for weights, once for each pair
    uint8_t gather[16] = {};
  };

  void build(const Axis& axis, size_t channel_count);
  // `from` needs `stride` pixels and kRowSlack bytes after it, and `to` needs kRowSlack bytes.
  void run(const uint8_t* from, uint8_t* to) const;

  size_t channels = 0;

 private:
  void prepare_vectors();
  void run_vectors(const uint8_t* from, uint8_t* to) const;

  [[maybe_unused]] bool is_vectorised_ = false;
  Groups groups_;
};

}  // namespace tfreel
