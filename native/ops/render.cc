#include "ops/render.h"

namespace tfreel {

void Renderer::render(const Pixels& source, const CropPlan& plan, const Target& target) {
  const size_t channels = source.channels;
  const Shape shape{plan.y.size, plan.x.size, static_cast<int>(channels)};
  const size_t row_size = static_cast<size_t>(plan.x.size) * channels;
  if (plan.is_whole()) {
    if (!target.planar && !target.levels && source.stride == row_size) {
      std::memcpy(target.data, source.data, row_size * plan.y.size);
      return;
    }
    for (int y = 0; y < plan.y.size; ++y)
      put_row(source.data + y * source.stride, shape, y, target);
    return;
  }

  const size_t content_begin = plan.x.begin * channels, content_end = plan.x.end * channels;
  if (!plan.is_empty()) {
    down_.build(plan.y);
    across_.build(plan.x, channels);
    blended_.resize((across_.span + across_.stride) * channels + kRowSlack);
  }
  padding_.resize(row_size + kRowSlack);
  for (size_t c = 0; c < channels && (plan.y.is_padded() || plan.x.is_padded()); ++c) {
    const uint8_t level = plan.fill.level(static_cast<int>(c));
    for (size_t i = c; i < row_size; i += channels) padding_[i] = level;
  }
  row_ = padding_;
  for (int y = 0; y < plan.y.size; ++y) {
    if (plan.is_empty() || y < plan.y.begin || y >= plan.y.end) {
      put_row(padding_.data(), shape, y, target);
      continue;
    }
    const auto i = static_cast<size_t>(y - plan.y.begin);
    const uint8_t* first = source.data + (across_.origin - source.left) * channels +
                           (down_.origin + down_.starts[i] - source.top) * source.stride;
    uint8_t* blended = across_.is_copy ? &row_[content_begin] : blended_.data();
    if (down_.counts[i] == 1) {
      std::memcpy(blended, first, across_.span * channels);
    } else {
      blend_rows(first, source.stride, down_.weights_of(i), down_.counts[i],
                 across_.span * channels, blended);
    }
    if (!across_.is_copy) {
      across_.run(blended, &row_[content_begin]);
      std::memcpy(&row_[content_end], &padding_[content_end], row_size - content_end);
    }
    put_row(row_.data(), shape, y, target);
  }
}

}  // namespace tfreel
