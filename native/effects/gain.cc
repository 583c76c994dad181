// Multiplies and adds. The values are the ranges of the factor and of the offset, which is a
// share of white or, if the step is relative, of the mean.
#include "effects/effect.h"

namespace tfreel {
namespace {

void draw_gain(const Step& step, Draws& draws, Drawing& drawing) {
  drawing.add_paint(
      step, {draw_between(step, 0, draws), draw_between(step, 2, draws), 1.0 * step.is_relative});
}

template <class T>
void paint_gain(const Op& op, const Canvas<T>& image) {
  const size_t count = image.shape.area() * image.colours();
  double unit = image.white;
  if (op.values[2]) {
    double sum = 0;
    for (const T value : std::span(image.data, count)) sum += value - value == 0 ? value : 0;
    unit = sum / static_cast<double>(count);
  }
  vectorised([count, values = image.data, white = image.white, factor = op.values[0],
              offset = static_cast<float>(op.values[1] * unit)] {
    for (size_t i = 0; i < count; ++i)
      values[i] = limited(values[i] * factor + offset, values[i], white);
  });
}

}  // namespace

extern const Effect kGainEffect{"gain", draw_gain, paint_gain<uint8_t>, paint_gain<float>};

}  // namespace tfreel
