// Raises each value, as a share of white, to a power. The values are its range.
#include "effects/effect.h"

namespace tfreel {
namespace {

void draw_gamma(const Step& step, Draws& draws, Drawing& drawing) {
  drawing.add_paint(step, {draw_between(step, 0, draws)});
}

void gamma_of_bytes(const Op& op, const Canvas<uint8_t>& image) {
  uint8_t table[256];
  for (int level = 0; level < 256; ++level) {
    table[level] = static_cast<uint8_t>(std::pow(level / 255.0, op.values[0]) * 255 + 1e-6);
  }
  for (uint8_t& level : std::span(image.data, image.plane(image.colours()))) level = table[level];
}

void gamma_of_floats(const Op& op, const Canvas<float>& image) {
  for (float& value : std::span(image.data, image.plane(image.colours()))) {
    if (value > 0) value = std::pow(value / image.white, op.values[0]) * image.white;
  }
}

}  // namespace

extern const Effect kGammaEffect{"gamma", draw_gamma, gamma_of_bytes, gamma_of_floats};

}  // namespace tfreel
