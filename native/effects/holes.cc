// Erases several rectangles. The values are the ranges of their number, their height and their
// width, and whether masks are erased too. A relative step has the sides as shares.
#include "effects/effect.h"

namespace tfreel {
namespace {

void draw_holes(const Step& step, Draws& draws, Drawing& drawing) {
  const int height = drawing.height(), width = drawing.width();
  const auto side = [&](size_t first, int whole) {
    if (step.is_relative)
      return lesser(static_cast<int>(whole * draw_between(step, first, draws)), whole);
    const double most = lesser<double>(step.values.at(first + 1), whole);
    return draw_whole(lesser(step.values[first], most), most, draws);
  };
  for (int left = draw_whole(step.values.at(0), step.values.at(1), draws); left > 0; --left) {
    const int high = side(2, height), wide = side(4, width);
    Op& op = drawing.add(step.op, height, width);
    op.area = {draws.up_to(height - high), draws.up_to(width - wide), high, wide};
    op.fill = step.fill;
    op.amount = static_cast<float>(step.values.at(6));
    op.seed = draws.bits();
    op.only = step.only.get();
  }
}

}  // namespace

extern const Effect kHolesEffect{"holes", draw_holes};

}  // namespace tfreel
