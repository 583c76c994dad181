// Adds normal noise. The values are the ranges of its mean and its deviation, as shares of white,
// and whether each channel has its own.
#include "effects/effect.h"

namespace tfreel {
namespace {

void draw_noise(const Step& step, Draws& draws, Drawing& drawing) {
  const double mean = draw_between(step, 0, draws), deviation = draw_between(step, 2, draws);
  drawing.add_paint(step, {mean, deviation, step.values.at(4)}).seed = draws.bits();
}

// A sum of eight random bytes is as good as normal.
template <class T>
void paint_noise(const Op& op, const Canvas<T>& image) {
  constexpr float kRounding = std::is_integral_v<T> ? 0.5f : 0;
  const float factor = op.values[1] * image.white / 209.0215f;
  const float offset = op.values[0] * image.white + kRounding;
  for (int c = 0; c < image.colours(); ++c) {
    const uint64_t key = hash_counter(op.seed, op.values[2] ? c : 0);
    vectorised([=, values = image.plane(c), white = image.white,
                area = static_cast<int>(image.shape.area())] {
      for (int i = 0; i < area; ++i) {
        constexpr uint32_t kEven = 0x00FF00FF;
        const uint32_t a = hash_pixel(static_cast<uint32_t>(key), i),
                       b = hash_pixel(static_cast<uint32_t>(key >> 32), i);
        const uint32_t halves = (a & kEven) + (a >> 8 & kEven) + (b & kEven) + (b >> 8 & kEven);
        const int sum = static_cast<int>((halves & 0xFFFF) + (halves >> 16)) - 1020;
        values[i] =
            limited(values[i] + (static_cast<float>(sum) * factor + offset), values[i], white);
      }
    });
  }
}

}  // namespace

extern const Effect kNoiseEffect{"noise", draw_noise, paint_noise<uint8_t>, paint_noise<float>};

}  // namespace tfreel
