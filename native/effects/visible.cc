// Applies its children, and drops the objects of which they leave less than a share, its one value.
#include "effects/effect.h"

namespace tfreel {
namespace {

void draw_visible(const Step& step, Draws& draws, Drawing& drawing) {
  const std::vector<double> before = drawing.shown_shares();
  for (const Step& child : step.children) drawing.apply(child, draws);
  const std::vector<double> after = drawing.shown_shares();
  for (size_t i = 0; i < after.size(); ++i) {
    if (after[i] < step.values.at(0) * before[i]) drawing.drop_object(i);
  }
}

}  // namespace

extern const Effect kVisibleEffect{"visible", draw_visible};

}  // namespace tfreel
