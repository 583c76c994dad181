// Crops, padding and resizes whose sizes depend on the picture's. They fold into their neighbours.
#include "effects/effect.h"

namespace tfreel {
namespace {

// The values are its top and its left. Without any, it is the middle, rounded down.
void draw_crop(const Step& step, Draws&, Drawing& drawing) {
  const int spare_y = drawing.height() - step.height, spare_x = drawing.width() - step.width;
  const auto start = [&](size_t i, int spare) {
    return (step.values.empty() ? spare / 2 : static_cast<int>(step.values.at(i))) / drawing.grid *
           drawing.grid;
  };
  const int top = start(0, spare_y), left = start(1, spare_x);
  if (spare_y < greater(top, 0) || spare_x < greater(left, 0)) {
    drawing.outcome = Drawn::kTooSmall;
    return;
  }
  drawing.crop(top, left, step.height, step.width);
}

// The values are the range of its height, and its width over its height.
void draw_sized_crop(const Step& step, Draws& draws, Drawing& drawing) {
  const int drawn = draw_whole(step.values.at(0), step.values.at(1), draws);
  const int high = lesser(drawn, drawing.height());
  const int wide = static_cast<int>(within<double>(drawn * step.values.at(2), 1, drawing.width()));
  const int top = draws.up_to(drawing.height() - high), left = draws.up_to(drawing.width() - wide);
  drawing.crop(top, left, high, wide);
}

// Pads to at least the step's size. The values are what the height and the width must be multiples
// of, and the shares of the padding that go above and to the left; a negative share is drawn.
void draw_pad_to(const Step& step, Draws& draws, Drawing& drawing) {
  const auto padding = [&](size_t axis, int side, int least) {
    const int multiple = static_cast<int>(step.values.at(axis));
    const int all = ceil_div(greater(side, least), multiple) * multiple - side;
    const double share = step.values.at(2 + axis);
    const int before = (share < 0 ? draws.up_to(all) : static_cast<int>(all * share)) /
                       drawing.grid * drawing.grid;
    return std::pair(before, all - before);
  };
  const auto [top, bottom] = padding(0, drawing.height(), step.height);
  const auto [left, right] = padding(1, drawing.width(), step.width);
  if (top || bottom || left || right) drawing.pad(step, left, top, right, bottom);
}

// Resizes in proportion, until the picture fits into a size or, with `expand`, covers it. The
// values are the heights and widths to draw from, in which 0 leaves a side open.
void draw_fit(const Step& step, Draws& draws, Drawing& drawing) {
  const size_t chosen = 2 * draws.up_to(static_cast<int>(step.values.size() / 2) - 1);
  const double by_y = step.values.at(chosen) / drawing.height(),
               by_x = step.values.at(chosen + 1) / drawing.width();
  const double by = step.expand || !by_y || !by_x ? greater(by_y, by_x) : lesser(by_y, by_x);
  drawing.resize_anew(step, round_even(drawing.height() * by), round_even(drawing.width() * by));
}

// The values are the range of the factor.
void draw_scale(const Step& step, Draws& draws, Drawing& drawing) {
  const double by = draw_between(step, 0, draws);
  drawing.resize_anew(step, std::floor(drawing.height() * by), std::floor(drawing.width() * by));
}

}  // namespace

extern const Effect kCropEffect{.name = "crop", .draw = draw_crop, .sets_size = true};
extern const Effect kSizedCropEffect{
    .name = "sized_crop", .draw = draw_sized_crop, .sets_size = true};
extern const Effect kPadToEffect{.name = "pad_to", .draw = draw_pad_to, .sets_size = true};
extern const Effect kFitEffect{.name = "fit", .draw = draw_fit, .sets_size = true};
extern const Effect kScaleEffect{.name = "scale", .draw = draw_scale, .sets_size = true};

}  // namespace tfreel
