#include "ops/geometry.h"

#include <cmath>

namespace tfreel {
namespace {

constexpr double kSlack = 1e-6;  // keeps a rounding error from claiming one more pixel

// Halves go to the even neighbour, as in Python and so in torchvision.
int round_even(double value) { return static_cast<int>(std::nearbyint(std::min(value, 2e9))); }

bool resize(CropPlan& plan, double height, double width) {
  height = std::max(height, 1.0);
  width = std::max(width, 1.0);
  if (height * width > kMaxPixels) return false;
  plan.y.resize(static_cast<int>(height));
  plan.x.resize(static_cast<int>(width));
  return true;
}

void center_crop(Axis& axis, int length) {
  const int spare = axis.size - length;
  axis.crop(spare < 0 ? spare / 2 : round_even(spare / 2.0), length);
}

bool resize_short_side(CropPlan& plan, const Step& step) {
  const bool tall = plan.x.size <= plan.y.size;
  const double old_short = tall ? plan.x.size : plan.y.size;
  const double old_long = tall ? plan.y.size : plan.x.size;
  double new_short = step.height, new_long = std::floor(new_short * old_long / old_short);
  if (const double limit = step.values[0]; limit > 0 && new_long > limit) {
    new_short = std::floor(limit * new_short / new_long);
    new_long = limit;
  }
  return tall ? resize(plan, new_long, new_short) : resize(plan, new_short, new_long);
}

bool random_crop(Axis& axis, int length, int padding, Draws& draws) {
  const int spare = axis.size + 2 * padding - length;
  if (spare < 0) return false;
  axis.crop(draws.up_to(spare) - padding, length);
  return true;
}

void random_area_crop(CropPlan& plan, const Step& step, Draws& draws) {
  const auto [least_area, most_area, least_ratio, most_ratio] = step.values;
  const int height = plan.y.size, width = plan.x.size;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = draws.between(least_area, most_area) * height * width;
    const double ratio = std::exp(draws.between(std::log(least_ratio), std::log(most_ratio)));
    const int w = round_even(std::sqrt(area * ratio)), h = round_even(std::sqrt(area / ratio));
    if (0 < w && w <= width && 0 < h && h <= height) {
      plan.y.crop(draws.up_to(height - h), h);
      plan.x.crop(draws.up_to(width - w), w);
      return;
    }
  }
  const double ratio = 1.0 * width / height;
  const int h = ratio < least_ratio ? std::max(1, round_even(width / least_ratio)) : height;
  const int w = ratio > most_ratio ? std::max(1, round_even(height * most_ratio)) : width;
  plan.y.crop((height - h) / 2, h);
  plan.x.crop((width - w) / 2, w);
}

// Scales without distortion until the image fits into, or covers, the step's size.
bool fit(CropPlan& plan, const Step& step) {
  const double by_y = 1.0 * step.height / plan.y.size, by_x = 1.0 * step.width / plan.x.size;
  const double by = step.kind == StepKind::kCover ? std::max(by_y, by_x) : std::min(by_y, by_x);
  if (!resize(plan, round_even(plan.y.size * by), round_even(plan.x.size * by))) return false;
  center_crop(plan.y, step.height);
  center_crop(plan.x, step.width);
  return true;
}

bool apply(CropPlan& plan, const Step& step, Draws& draws) {
  const int first_value = static_cast<int>(step.values[0]);
  switch (step.kind) {
    case StepKind::kResize: return resize(plan, step.height, step.width);
    case StepKind::kResizeShortSide: return resize_short_side(plan, step);
    case StepKind::kCenterCrop:
      center_crop(plan.y, step.height);
      center_crop(plan.x, step.width);
      return true;
    case StepKind::kRandomCrop:
      return random_crop(plan.y, step.height, first_value, draws) &&
             random_crop(plan.x, step.width, first_value, draws);
    case StepKind::kRandomResizedCrop:
      random_area_crop(plan, step, draws);
      return resize(plan, step.height, step.width);
    case StepKind::kFlip:
      if (draws.unit() < step.values[0]) plan.x.flip();
      return true;
    case StepKind::kLetterbox: plan.fill = static_cast<uint8_t>(first_value); [[fallthrough]];
    case StepKind::kCover: return fit(plan, step);
  }
  return false;
}

}  // namespace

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

Axis Axis::on_scaled_source(double factor, int new_source) const {
  Axis scaled = *this;
  scaled.source = new_source;
  scaled.from = from * factor;
  scaled.to = to * factor;
  scaled.low = std::min(static_cast<int>(low * factor + kSlack), new_source - 1);
  const int ceiling = static_cast<int>(std::ceil(high * factor - kSlack));
  scaled.high = std::clamp(ceiling, scaled.low + 1, new_source);
  return scaled;
}

std::array<int, 2> Axis::needed() const {
  const double reach = std::max(scale(), 1.0) - scale() / 2;
  const int first = std::clamp(static_cast<int>(from - reach + 0.5), low, high - 1);
  return {first, std::clamp(static_cast<int>(to + reach + 0.5 - kSlack), first + 1, high)};
}

std::optional<CropPlan> make_plan(const std::vector<Step>& steps, int height, int width,
                                  uint64_t seed) {
  if (height < 1 || width < 1 || int64_t{height} * width > kMaxPixels) return {};
  CropPlan plan{Axis::whole(height), Axis::whole(width)};
  Draws draws(seed);
  for (const Step& step : steps) {
    if (!apply(plan, step, draws)) return {};
  }
  return plan;
}

}  // namespace tfreel
