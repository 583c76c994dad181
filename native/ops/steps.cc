#include "ops/steps.h"

#include <algorithm>

#include "ops/drawing.h"

namespace tfreel {
namespace {

bool has_places(const Step& step) {
  if (step.kind < StepKind::kSequence) return step.kind != StepKind::kColour;
  return std::any_of(step.children.begin(), step.children.end(), has_places);
}

}  // namespace

Drawn draw_ops(std::span<const Step> steps, int height, int width, uint64_t seed, Ops& ops,
               BoxChoice* given) {
  BoxChoice none;
  BoxChoice& choice = given ? *given : none;
  choice = {choice.boxes, std::vector<uint8_t>(choice.boxes.size())};
  ops.clear();
  if (height < 1 || width < 1) return Drawn::kTooSmall;
  if (int64_t{height} * width > kMaxPixels) return Drawn::kTooLarge;
  Drawing drawing(height, width, ops, choice);
  Draws draws(seed);
  for (const Step& step : steps) {
    if (step.salt) draws = Draws(hash_counter(~seed, step.salt));
    drawing.apply(step, draws);
  }
  drawing.end_plan();
  ops[0].sets_size = std::any_of(steps.begin(), steps.end(), has_places);
  return drawing.outcome;
}

void adapt_to_mask(Ops& ops, float padding) {
  std::erase_if(ops, [](const Op& op) { return !moves_pixels(op.kind); });
  for (Op& op : ops) {
    op.fill = op.crop.fill = {1, {padding}};
    op.interpolation = Interpolation::kNearest;
    // A mask shows the pixel that a nearest-neighbour image shows.
    if (is_nearest(op.crop.y.interpolation)) continue;
    op.crop.y.interpolation = op.crop.x.interpolation = Interpolation::kNearestExact;
  }
}

void adapt_to_size(Ops& ops, int height, int width) {
  CropPlan plan = ops[0].crop;
  if (height == plan.y.source && width == plan.x.source) return;
  if (!ops[0].sets_size) {
    // Colour alone gives no reason to change the size.
    for (Op& op : ops) op.source_height = op.height = height, op.source_width = op.width = width;
    ops[0] = Op::resample(CropPlan::whole(height, width));
    return;
  }
  plan.y = plan.y.on_scaled_source(1.0 * height / plan.y.source, height);
  plan.x = plan.x.on_scaled_source(1.0 * width / plan.x.source, width);
  ops[0] = Op::resample(plan);
  ops[0].sets_size = true;
}

std::optional<Shape> shape_after(std::span<const Op> ops, int channels) {
  Shape shape{0, 0, channels};
  for (const Op& op : ops) {
    const int fills = op.kind == OpKind::kResample ? op.crop.fill.count : op.fill.count;
    const bool has_alpha = shape.channels != shape.colours();
    if (fills > 1 && fills != shape.channels) return {};
    if (op.kind == OpKind::kGrey && op.amount > 0 && has_alpha) return {};
    shape = shape.after(op);
  }
  return shape;
}

}  // namespace tfreel
