#include "ops/motion.h"

#include <algorithm>

#include "effects/effect.h"
#include "ops/remap.h"

namespace tfreel {
namespace {

bool has(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool applies_to(const Op& op, const Motion& motion) {
  if (moves_pixels(op.kind)) return true;
  if (motion.kind != PictureKind::kImage) return op.kind == OpKind::kErase && op.amount;
  return !op.only || std::any_of(op.only->begin(), op.only->end(),
                                 [&](const std::string& name) { return has(motion.names, name); });
}

Fill fill_for(const Fill& given, const Motion& motion) {
  if (given.by_field && motion.kind != PictureKind::kInstance) {
    constexpr const char* kKinds[] = {"image", "mask", "dense"};
    std::vector<std::string> names = motion.names;
    names.push_back(kKinds[static_cast<size_t>(motion.kind)]);
    for (const std::string& name : names) {
      if (const auto own = given.by_field->fills.find(name); own != given.by_field->fills.end()) {
        return own->second;
      }
    }
  }
  Fill fill = motion.kind == PictureKind::kImage ? given : Fill{1, {motion.fill}};
  fill.by_field = nullptr;
  return fill;
}

void set_interpolation(Op& op, Interpolation mode) {
  if (!op.effect || !op.effect->picks) op.interpolation = mode;
  // A mask shows the pixel that a nearest-neighbour image shows.
  if (is_nearest(mode) && is_nearest(op.crop.y.interpolation)) return;
  for (Axis* axis : {&op.crop.y, &op.crop.x}) {
    axis->interpolation = !is_nearest(mode)       ? mode
                          : op.crop.picks_corners ? Interpolation::kNearest
                                                  : Interpolation::kNearestExact;
  }
}

Rectangle scaled_area(const Rectangle& area, double by_y, double by_x) {
  const int top = round_even(area.top * by_y), left = round_even(area.left * by_x);
  return {top, left, round_even((area.top + area.height) * by_y) - top,
          round_even((area.left + area.width) * by_x) - left};
}

// The op reads a source of this size, and shows the same at `scale` times the size.
void rescale(Op& op, int height, int width, std::array<double, 2> scale) {
  const int new_height = std::max(round_even(op.height * scale[0]), 1);
  const int new_width = std::max(round_even(op.width * scale[1]), 1);
  const double by_y = 1.0 * new_height / op.height, by_x = 1.0 * new_width / op.width;
  if (op.kind == OpKind::kResample) {
    op.crop.y = op.crop.y.on_scaled_source(height, op.source_height, height).with_size(new_height);
    op.crop.x = op.crop.x.on_scaled_source(width, op.source_width, width).with_size(new_width);
  } else if (op.kind == OpKind::kWarp) {
    for (float* row : {op.matrix, op.matrix + 3}) {
      row[0] = static_cast<float>(row[0] / by_x), row[1] = static_cast<float>(row[1] / by_y);
    }
  } else if (op.kind == OpKind::kBlur) {
    op.amount *= static_cast<float>(by_x);
    op.area.height = 2 * round_even(op.area.height / 2 * by_y) + 1;
    op.area.width = 2 * round_even(op.area.width / 2 * by_x) + 1;
  } else {
    op.area = scaled_area(op.area, by_y, by_x);
    if (op.kind == OpKind::kPad) op.amount = static_cast<float>(round_even(op.amount * by_x));
  }
  op.source_height = height, op.source_width = width;
  op.height = new_height, op.width = new_width;
}

// A mirrored border would need mirrored vectors, so those are padded with their fill.
Op as_constant_padding(const Op& op) {
  CropPlan plan = CropPlan::whole(op.source_height, op.source_width);
  plan.y.crop(-op.area.top, op.height);
  plan.x.crop(-op.area.left, op.width);
  plan.fill = op.fill;
  return Op::resample(plan);
}

// What the ops do to a step of (x, y) pixels.
Op turn_of_vectors(std::span<const Op> ops) {
  std::array<double, 4> all{1, 0, 0, 1};
  for (const Op& op : ops) {
    const auto stretch = [](const Axis& axis) {
      return axis.begin < axis.end ? (axis.flipped ? -1 : 1) / axis.scale() : 1;
    };
    std::array<double, 4> own{stretch(op.crop.x), 0, 0, stretch(op.crop.y)};
    if (op.kind == OpKind::kWarp) {
      const double a = op.matrix[0] * 0.5 * op.source_width,
                   b = op.matrix[1] * 0.5 * op.source_width;
      const double c = op.matrix[3] * 0.5 * op.source_height;
      const double d = op.matrix[4] * 0.5 * op.source_height, determinant = a * d - b * c;
      own = {d / determinant, -b / determinant, -c / determinant, a / determinant};
    }
    if (op.kind == OpKind::kRemap) own = turn_of_remap(op);
    all = {own[0] * all[0] + own[1] * all[2], own[0] * all[1] + own[1] * all[3],
           own[2] * all[0] + own[3] * all[2], own[2] * all[1] + own[3] * all[3]};
  }
  const Op& last = ops.back();
  Op turn{OpKind::kTurnVectors, last.height, last.width, last.height, last.width};
  std::transform(all.begin(), all.end(), turn.matrix,
                 [](double v) { return static_cast<float>(v); });
  return turn;
}

// A measurement's fills stand for no value, wherever they are met.
void mark_missing(Ops& ops, float own) {
  Fill missing{1, {own}};
  for (const Op& op : ops) {
    const Fill& fill = op.kind == OpKind::kResample ? op.crop.fill : op.fill;
    const float* end = missing.values + missing.count;
    const bool is_new = std::find<const float*>(missing.values, end, fill.at(0)) == end;
    if (fill.count && is_new && missing.count < kMaxChannels) {
      missing.values[missing.count++] = fill.at(0);
    }
  }
  for (Op& op : ops) op.missing = missing;
}

}  // namespace

void adapt(Ops& ops, const Motion& motion, int height, int width) {
  std::erase_if(ops, [&](const Op& op) { return !applies_to(op, motion); });
  // Flips, turns and colours give no reason to change a picture's size.
  const bool keeps_size = !ops[0].sets_size && motion.kind != PictureKind::kInstance;
  const double by_y = 1.0 * height / ops[0].source_height, by_x = 1.0 * width / ops[0].source_width;
  const std::array<double, 2> scale = keeps_size ? std::array{by_y, by_x} : motion.scale;
  const bool is_rescaled = by_y != 1 || by_x != 1 || scale[0] != 1 || scale[1] != 1;
  for (Op& op : ops) {
    op.only = nullptr;
    op.fill = fill_for(op.fill, motion), op.crop.fill = fill_for(op.crop.fill, motion);
    if (op.kind == OpKind::kPad && motion.vector_axes) op = as_constant_padding(op);
    // A mirrored border makes no further objects.
    const bool is_single = motion.vector_axes || motion.kind == PictureKind::kInstance;
    if (op.kind == OpKind::kRemap && is_single) op.pad_mode = PadMode::kConstant;
    if (motion.kind != PictureKind::kImage) set_interpolation(op, motion.interpolation);
    if (is_rescaled) rescale(op, height, width, scale);
    height = op.height, width = op.width;
  }
  if (motion.kind != PictureKind::kDense) return;
  if (motion.vector_axes) ops.push_back(turn_of_vectors(ops));
  if (motion.vector_axes || !is_nearest(motion.interpolation)) mark_missing(ops, motion.fill);
}

int grid_for(const Motion& motion) {
  const int step = round_even(1 / motion.scale[0]);
  const bool is_whole = std::abs(step * motion.scale[0] - 1) < 1e-9;
  return is_whole && motion.scale[0] == motion.scale[1] ? step : 1;
}

}  // namespace tfreel
