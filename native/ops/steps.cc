#include "ops/steps.h"

#include <algorithm>

#include "effects/effect.h"

namespace tfreel {
namespace {

bool sets_size(const Step& step) {
  using enum StepKind;
  if (step.effect && step.children.empty()) return step.effect->sets_size;
  if (step.kind >= kSequence)
    return std::any_of(step.children.begin(), step.children.end(), sets_size);
  constexpr StepKind kKeeping[] = {kFlip, kVerticalFlip, kAffine, kErase, kSanitize};
  return step.kind < kColour && !std::count(std::begin(kKeeping), std::end(kKeeping), step.kind);
}

// These are defined by the 256 levels of a byte.
bool needs_levels(OpKind kind) {
  using enum OpKind;
  return kind == kSharpness ||
         (is_pointwise(kind) && kind < kSaturation && kind != kContrast && kind != kBrightness);
}

}  // namespace

Drawn draw_ops(std::span<const Step> steps, int height, int width, uint64_t seed, Ops& ops,
               BoxChoice* given, int grid) {
  BoxChoice none;
  BoxChoice& choice = given ? *given : none;
  choice = {choice.boxes, std::vector<uint8_t>(choice.boxes.size())};
  ops.clear();
  if (height < 1 || width < 1) return Drawn::kTooSmall;
  if (int64_t{height} * width > kMaxPixels) return Drawn::kTooLarge;
  Drawing drawing(height, width, ops, choice, grid);
  Draws draws(seed);
  for (const Step& step : steps) {
    if (step.salt) draws = Draws(hash_counter(~seed, step.salt));
    drawing.apply(step, draws);
  }
  drawing.end_plan();
  ops[0].sets_size = std::any_of(steps.begin(), steps.end(), sets_size);
  return drawing.outcome;
}

std::optional<Shape> shape_after(std::span<const Op> ops, int channels, Element element) {
  Shape shape{0, 0, channels};
  const bool is_wide = element != Element::kUint8 || channels > kMaxChannels;
  for (const Op& op : ops) {
    const int fills = op.kind == OpKind::kResample ? op.crop.fill.count : op.fill.count;
    const bool is_plain = shape.channels == shape.colours();
    if (fills > 1 && fills != shape.channels) return {};
    if (op.kind == OpKind::kGrey && op.amount > 0 && !is_plain) return {};
    if (is_wide && (needs_levels(op.kind) || (op.kind >= OpKind::kSaturation && !is_plain)))
      return {};
    const bool fits_float = size_of(element) < 4 || element == Element::kFloat32;
    if (op.kind == OpKind::kPaint && is_wide && !(op.effect->paint_floats && fits_float)) return {};
    if (op.kind == OpKind::kTurnVectors && shape.channels > 2) return {};
    shape = shape.after(op);
    if (shape.area() > kMaxPixels) return {};
  }
  return shape;
}

}  // namespace tfreel
