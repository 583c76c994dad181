#include "ops/filter.h"

#include <algorithm>

#include "ops/filter_vectors.h"

namespace tfreel {
namespace {

void blend_portable(const uint8_t* first, size_t stride, const int16_t* weights, size_t count,
                    size_t size, uint8_t* to) {
  constexpr size_t kBlock = 256;
  for (size_t at = 0; at < size; at += kBlock) {
    const size_t length = std::min(kBlock, size - at);
    int sums[kBlock];
    std::fill_n(sums, length, kHalf);
    for (size_t k = 0; k < count; ++k) {
      for (size_t i = 0; i < length; ++i) sums[i] += first[k * stride + at + i] * weights[k];
    }
    for (size_t i = 0; i < length; ++i) to[at + i] = level_of_sum(sums[i]);
  }
}

void filter_portable(const uint8_t* from, const Filter& filter, size_t channels, uint8_t* to) {
  for (size_t i = 0; i < filter.size; ++i) {
    const uint8_t* run = from + filter.starts[i] * channels;
    const int16_t* weights = filter.weights_of(i);
    for (size_t c = 0; c < channels; ++c) {
      int sum = kHalf;
      for (int k = 0; k < filter.counts[i]; ++k) sum += run[k * channels + c] * weights[k];
      *to++ = level_of_sum(sum);
    }
  }
}

}  // namespace

void Filter::build(const Axis& axis) {
  const Taps taps(axis);
  size = static_cast<size_t>(axis.end - axis.begin);
  origin = taps.needed.low;
  span = taps.needed.high - origin;
  const bool is_unscaled =
      axis.scale() == 1 && axis.from == origin && span == axis.end - axis.begin;
  is_copy = is_unscaled && !axis.flipped;
  stride = static_cast<size_t>(taps.longest + taps.longest % 2);
  starts.assign(size, 0);
  counts.assign(starts.size(), 1);
  weights.assign(starts.size() * stride, 0);
  for (size_t i = 0; i < size; ++i) {
    const size_t slot = axis.flipped ? size - 1 - i : i;
    if (is_unscaled) {
      starts[slot] = static_cast<int>(i);
      weights[slot * stride] = kWeightOne;
      continue;
    }
    const auto [first, last] = taps.run(static_cast<int>(i), &weights[slot * stride]);
    starts[slot] = first - origin;
    counts[slot] = last - first;
  }
}

void RowFilter::build(const Axis& axis, size_t channel_count) {
  Filter::build(axis);
  channels = channel_count;
#if defined(TFREEL_X86) || defined(TFREEL_ARM)
  is_vectorised_ = has_vector_instructions();
  if (is_vectorised_ && !is_copy) prepare_vectors();
#endif
}

void RowFilter::run(const uint8_t* from, uint8_t* to) const {
#if defined(TFREEL_X86) || defined(TFREEL_ARM)
  if (is_vectorised_) return run_vectors(from, to);
#endif
  filter_portable(from, *this, channels, to);
}

Picker::Picker(std::vector<int> places) : places_(std::move(places)) {
  for (size_t at = 0; at < places_.size(); at += 16) {
    const auto group = std::span(places_).subspan(at, lesser<size_t>(16, places_.size() - at));
    const auto [first, last] = std::minmax_element(group.begin(), group.end());
    if (*last - *first >= 16) {
      orders_.clear();
      return;
    }
    windows_.push_back(*first);
    for (const int place : group) orders_.push_back(static_cast<uint8_t>(place - *first));
  }
  orders_.resize(16 * windows_.size());
}

void Picker::run(const uint8_t* row, uint8_t* to) const {
#if defined(TFREEL_X86) || defined(TFREEL_ARM)
  if (has_vector_instructions() && !orders_.empty()) {
    return pick_vectors(row, windows_, orders_.data(), to);
  }
#endif
  for (const int place : places_) *to++ = row[place];
}

void blend_rows(const uint8_t* first, size_t stride, const int16_t* weights, size_t count,
                size_t size, uint8_t* to) {
#if defined(TFREEL_X86) || defined(TFREEL_ARM)
  if (has_vector_instructions() && blend_vectors(first, stride, weights, count, size, to)) return;
#endif
  blend_portable(first, stride, weights, count, size, to);
}

}  // namespace tfreel
