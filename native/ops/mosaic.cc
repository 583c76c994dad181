#include "ops/mosaic.h"

#include <algorithm>

namespace tfreel {
namespace {

// Apart from the draws of the steps that follow, which begin with the same seed.
Draws draws_from(uint64_t seed) { return Draws(hash_counter(~seed, 0)); }

}  // namespace

Rectangle Tile::place(const Motion& motion, int height, int width, Ops& own) const {
  own = ops;
  adapt(own, motion, height, width);
  const int top = motion.scaled(area.top, 0), left = motion.scaled(area.left, 1);
  const Rectangle part{top, left, motion.scaled(area.top + area.height, 0) - top,
                       motion.scaled(area.left + area.width, 1) - left};
  own[0].crop.y.crop(top, part.height);
  own[0].crop.x.crop(left, part.width);
  for (Op& op : own) op.height = part.height, op.width = part.width;
  return part;
}

size_t Mosaic::count(uint64_t seed) const {
  return draws_from(seed).unit() < chance ? kMosaicTiles : 1;
}

std::optional<Tile> Mosaic::tile(uint64_t seed, size_t number, int photo_height,
                                 int photo_width) const {
  if (photo_height < 1 || photo_width < 1) return {};
  Draws draws = draws_from(seed);
  const bool is_alone = draws.unit() >= chance;
  const auto near_middle = [&](int side) {
    return std::clamp(round_even(side * draws.between(0.25, 0.75)), 1, side - 1);
  };
  const int y = near_middle(height), x = near_middle(width);
  const double fitting = std::min(1.0 * height / photo_height, 1.0 * width / photo_width);
  const double factor = fitting * (is_alone ? 1 : draws.between(scale[0], scale[1]));
  const int new_height = std::max(round_even(photo_height * factor), 1);
  const int new_width = std::max(round_even(photo_width * factor), 1);
  if (int64_t{new_height} * new_width > kMaxPixels) return {};

  const bool is_below = number / 2, is_right = number % 2;
  Rectangle area{is_below ? y : 0, is_right ? x : 0, is_below ? height - y : y,
                 is_right ? width - x : x};
  int top = is_below ? y : y - new_height, left = is_right ? x : x - new_width;
  if (is_alone) {
    area = {0, 0, height, width};
    top = (height - new_height) / 2, left = (width - new_width) / 2;
  }
  CropPlan plan = CropPlan::whole(photo_height, photo_width);
  plan.y.resize(new_height);
  plan.x.resize(new_width);
  plan.y.crop(-top, height);
  plan.x.crop(-left, width);
  plan.fill = fill;
  Tile tile{{Op::resample(plan)}, area};
  tile.ops[0].sets_size = true;
  return tile;
}

}  // namespace tfreel
