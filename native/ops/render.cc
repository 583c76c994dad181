#include "ops/render.h"

namespace tfreel {
namespace {

template <size_t kChannels, class Value, class Convert>
void put_pixels(const uint8_t* __restrict row, size_t width, Value* __restrict to, size_t plane,
                Convert convert) {
  if (plane) {
    for (size_t c = 0; c < kChannels; ++c) {
      for (size_t i = 0; i < width; ++i) to[c * plane + i] = convert(c, row[i * kChannels + c]);
    }
  } else {
    for (size_t i = 0; i < width * kChannels; i += kChannels) {
      for (size_t c = 0; c < kChannels; ++c) to[i + c] = convert(c, row[i + c]);
    }
  }
}

template <size_t kChannels>
void put_row(const uint8_t* row, const CropPlan& plan, size_t y, const Target& target) {
  const auto width = static_cast<size_t>(plan.x.size);
  const size_t plane = target.planar ? width * static_cast<size_t>(plan.y.size) : 0;
  const size_t offset = y * width * (target.planar ? 1 : kChannels);
  if (const float* levels = target.levels) {
    put_pixels<kChannels>(row, width, static_cast<float*>(target.data) + offset, plane,
                          [levels](size_t c, uint8_t value) { return levels[256 * c + value]; });
  } else if (target.planar) {
    put_pixels<kChannels>(row, width, static_cast<uint8_t*>(target.data) + offset, plane,
                          [](size_t, uint8_t value) { return value; });
  } else {
    std::memcpy(static_cast<uint8_t*>(target.data) + offset, row, width * kChannels);
  }
}

bool is_whole(const Axis& axis) {
  return axis.size == axis.source && axis.begin == 0 && axis.end == axis.size && axis.from == 0 &&
         axis.to == axis.size && !axis.flipped;
}

}  // namespace

void Renderer::render(const Pixels& source, const CropPlan& plan, bool nearest,
                      const Target& target) {
  constexpr decltype(&put_row<1>) kPutRow[] = {put_row<1>, put_row<2>, put_row<3>, put_row<4>};
  const size_t channels = source.channels;
  const auto put = kPutRow[channels - 1];
  const size_t row_size = static_cast<size_t>(plan.x.size) * channels;
  if (is_whole(plan.y) && is_whole(plan.x)) {
    if (!target.planar && !target.levels && source.stride == row_size) {
      std::memcpy(target.data, source.data, row_size * plan.y.size);
      return;
    }
    for (int y = 0; y < plan.y.size; ++y) put(source.data + y * source.stride, plan, y, target);
    return;
  }

  const size_t content_begin = plan.x.begin * channels, content_end = plan.x.end * channels;
  if (!plan.is_empty()) {
    down_.build(plan.y, nearest);
    across_.build(plan.x, nearest);
    blended_.resize((across_.span + across_.stride) * channels + kRowSlack);
  }
  row_.assign(row_size + kRowSlack, plan.fill);
  for (int y = 0; y < plan.y.size; ++y) {
    if (plan.is_empty() || y < plan.y.begin || y >= plan.y.end) {
      std::memset(row_.data(), plan.fill, row_size);
    } else {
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
      if (!across_.is_copy) filter_row(blended, across_, channels, &row_[content_begin]);
      std::memset(&row_[content_end], plan.fill, row_size - content_end);
    }
    put(row_.data(), plan, y, target);
  }
}

}  // namespace tfreel
