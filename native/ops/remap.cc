#include "ops/remap.h"

#include "effects/effect.h"

namespace tfreel {
namespace {

// From shares of the side to pixels. Unless the border is constant, each then lies inside.
void to_pixels(float* places, int count, int size, PadMode mode) {
  vectorised([=, side = static_cast<float>(size)] {
    const bool is_constant = mode == PadMode::kConstant;
    const float low = is_constant ? -3 : 0, high = is_constant ? side + 2 : side - 1;
    // A mirror stands on the outermost pixel's middle, or on its edge.
    const float margin = mode == PadMode::kSymmetric ? 0.5f : 0,
                span = greater(side - 1 + 2 * margin, 1.0f);
    for (int i = 0; i < count; ++i) places[i] = within(places[i] * side - 0.5f, -4e6f, 4e6f);
    if (mode >= PadMode::kReflect) {
      for (int i = 0; i < count; ++i) {
        const float place = places[i] + margin;
        places[i] =
            std::abs(place - 2 * span * static_cast<float>(round_to_even(place / (2 * span)))) -
            margin;
      }
    }
    for (int i = 0; i < count; ++i) places[i] = within(places[i], low, high);
  });
}

// Of the source's x and y by the output's u and v; and then x and y themselves.
std::array<double, 6> slopes_at(const Op& op, double u, double v) {
  const float step = op.effect->bends ? 1.0f / 512 : 1;
  const float us[] = {static_cast<float>(u), static_cast<float>(u) + step};
  float xs[3], ys[3];
  op.effect->locate(op, static_cast<float>(v), {us, 2}, xs, ys);
  op.effect->locate(op, static_cast<float>(v) + step, {us, 1}, xs + 2, ys + 2);
  return {(xs[1] - xs[0]) / step,
          (xs[2] - xs[0]) / step,
          (ys[1] - ys[0]) / step,
          (ys[2] - ys[0]) / step,
          xs[0],
          ys[0]};
}

}  // namespace

RemapRows::RemapRows(const Op& op) : memory_(3 * static_cast<size_t>(op.width)) {
  float* const us = memory_.data();
  for (int x = 0; x < op.width; ++x) us[x] = static_cast<float>((x + 0.5) / op.width);
  remap = {&op, op.source_height, op.source_width, us, us + op.width, us + 2 * op.width};
}

void Remap::start_row(int y) const {
  op->effect->locate(*op, static_cast<float>((y + 0.5) / op->height), {us, us + op->width}, xs, ys);
  to_pixels(xs, op->width, width, op->pad_mode);
  to_pixels(ys, op->width, height, op->pad_mode);
}

// The map leads the other way, so Newton's method turns it round. A step that misses is halved.
std::array<double, 2> remapped(const Op& op, double x, double y) {
  constexpr int kMostSteps = 40;
  x /= op.source_width, y /= op.source_height;
  std::array<double, 2> best{within(x, 0.0, 1.0), within(y, 0.0, 1.0)}, step{};
  double least = HUGE_VAL;
  for (int i = 0; i < kMostSteps && least > 2e-7; ++i) {
    const auto [a, b, c, d, at_x, at_y] = slopes_at(op, best[0] + step[0], best[1] + step[1]);
    const double off_x = x - at_x, off_y = y - at_y, miss = std::abs(off_x) + std::abs(off_y);
    if (miss < least) {
      least = miss, best = {best[0] + step[0], best[1] + step[1]};
      step = {within((d * off_x - b * off_y) / (a * d - b * c), -1e3, 1e3),
              within((a * off_y - c * off_x) / (a * d - b * c), -1e3, 1e3)};
    } else {
      step = {step[0] / 2, step[1] / 2};
    }
  }
  return {best[0] * op.width, best[1] * op.height};
}

std::array<double, 4> turn_of_remap(const Op& op) {
  auto [a, b, c, d, x, y] = slopes_at(op, 0.5, 0.5);
  a *= 1.0 * op.source_width / op.width, b *= 1.0 * op.source_width / op.height;
  c *= 1.0 * op.source_height / op.width, d *= 1.0 * op.source_height / op.height;
  const double determinant = a * d - b * c;
  return {d / determinant, -b / determinant, -c / determinant, a / determinant};
}

}  // namespace tfreel
