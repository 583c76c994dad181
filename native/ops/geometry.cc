// How an axis follows a crop, a resize or a flip.
#include <algorithm>
#include <cmath>

#include "ops/steps.h"

namespace tfreel {

void Axis::crop(int start, int length) {
  const int first = std::max(begin, start), last = std::min(end, start + length);
  size = length;
  if (first >= last) {
    begin = end = 0;
    return;
  }
  const double lost_before = (first - begin) * scale(), lost_after = (end - last) * scale();
  from += flipped ? lost_after : lost_before;
  to -= flipped ? lost_before : lost_after;
  begin = first - start;
  end = last - start;
}

void Axis::resize(int length) {
  if (begin < end) {
    const double factor = 1.0 * length / size;
    // A resize sees only what earlier crops have left.
    low = std::min(static_cast<int>(from + kSlack), source - 1);
    high = std::clamp(static_cast<int>(std::ceil(to - kSlack)), low + 1, source);
    begin = std::min(round_even(begin * factor), length - 1);
    end = std::max(round_even(end * factor), begin + 1);
  }
  size = length;
}

void Axis::flip() {
  const int old_begin = begin;
  begin = size - end;
  end = size - old_begin;
  flipped = !flipped;
}

Axis Axis::with_size(int new_size) const {
  Axis scaled = *this;
  scaled.size = new_size;
  if (begin >= end) return scaled.begin = scaled.end = 0, scaled;
  scaled.begin = std::min(round_even(1.0 * begin * new_size / size), new_size - 1);
  scaled.end = std::max(round_even(1.0 * end * new_size / size), scaled.begin + 1);
  return scaled;
}

Axis Axis::on_scaled_source(int times, int per, int new_source) const {
  const double factor = 1.0 * times / per;
  Axis scaled = *this;
  scaled.source = new_source;
  scaled.from = from * times / per;  // in this order, a whole number stays one
  scaled.to = to * times / per;
  scaled.low = std::min(static_cast<int>(low * factor + kSlack), new_source - 1);
  const int ceiling = static_cast<int>(std::ceil(high * factor - kSlack));
  scaled.high = std::clamp(ceiling, scaled.low + 1, new_source);
  return scaled;
}

}  // namespace tfreel
