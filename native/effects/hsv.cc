// Shifts hue, saturation and value, as bytes hold them: hue in 180 steps, and the others in 256.
// The values are the three ranges.
#include "effects/effect.h"

namespace tfreel {
namespace {

void draw_hsv(const Step& step, Draws& draws, Drawing& drawing) {
  const double hue = draw_between(step, 0, draws), saturation = draw_between(step, 2, draws),
               value = draw_between(step, 4, draws);
  if (!hue && !saturation && !value) return;
  const double turn = std::fmod(std::floor(hue), 180);
  drawing.add_paint(step,
                    {turn < 0 ? turn + 180 : turn, std::trunc(saturation), std::trunc(value)});
}

// One step of hue is up to 8 levels, so quotients are rounded as OpenCV's, through 12-bit inverses.
inline int quotient_of(int part, int unit, int whole) {
  const int inverse =
      round_to_even(static_cast<float>(unit << 12) / static_cast<float>(greater(whole, 1)));
  return (part * inverse + 2048) >> 12;
}

void shift_hsv(uint8_t* __restrict reds, uint8_t* __restrict greens, uint8_t* __restrict blues,
               size_t count, int turn, int more_saturation, int more_value) {
  for (size_t i = 0; i < count; ++i) {
    const int r = reds[i], g = greens[i], b = blues[i];
    const int high = greater(r, greater(g, b)), range = high - lesser(r, lesser(g, b));
    const int sixths = high == r ? g - b : high == g ? b - r + 2 * range : r - g + 4 * range;
    int hue = quotient_of(sixths, 30, range) + turn;
    hue += (hue < 0 ? 180 : 0) - (hue >= 180 ? 180 : 0);
    const int old = quotient_of(range, 255, high);
    const int saturation = old ? within(old + more_saturation, 0, 255) : 0;
    const int value = within(high + more_value, 0, 255), depth = value * saturation;
    // A channel is full within 30 steps of its own hue, and empty from 60 on.
    const auto level = [=](int away) {
      const float lost = static_cast<float>(depth * within(away - 30, 0, 30)) * (1.0f / (255 * 30));
      return static_cast<uint8_t>(value - round_to_even(lost));
    };
    reds[i] = level(90 - std::abs(hue - 90));
    greens[i] = level(std::abs(hue - 60));
    blues[i] = level(std::abs(hue - 120));
  }
}

void paint_hsv(const Op& op, const Canvas<uint8_t>& image) {
  const auto shift = [&](int i) { return static_cast<int>(op.values[i]); };
  vectorised([first = image.data, area = image.shape.area(), is_grey = image.colours() == 1,
              turn = shift(0), saturation = shift(1), value = shift(2)] {
    if (!is_grey)
      return shift_hsv(first, first + area, first + 2 * area, area, turn, saturation, value);
    for (size_t i = 0; i < area; ++i)
      first[i] = static_cast<uint8_t>(within(first[i] + value, 0, 255));
  });
}

}  // namespace

extern const Effect kHsvEffect{"hsv", draw_hsv, paint_hsv};

}  // namespace tfreel
