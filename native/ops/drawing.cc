#include "ops/drawing.h"

#include <algorithm>
#include <numeric>

#include "effects/effect.h"

namespace tfreel {
namespace {

double draw_ratio(double least, double most, Draws& draws) {
  return std::exp(draws.between(std::log(least), std::log(most)));
}

double draw_magnitude(const Step& step, Draws& draws) {
  if (step.is_range) return draws.between(step.values.at(0), step.values.at(1));
  if (step.values.size() < 2) return step.values.empty() ? 0 : step.values[0];
  return step.values[draws.up_to(static_cast<int>(step.values.size()) - 1)];
}

// How many whole pixels one side of the warped image takes.
int expanded(const double* row, int height, int width, int side) {
  constexpr double kTolerance = 1e-4;
  const double reach = (std::abs(row[0]) * width + std::abs(row[1]) * height) / 2;
  const double middle = row[2] + side / 2.0;
  return round_even(std::ceil(middle + reach - kTolerance) -
                    std::floor(middle - reach + kTolerance));
}

}  // namespace

// torchvision's parameters. Angles are in radians, and the centre counts from the image's own.
struct Affine {
  double angle = 0, scale = 1, shear_x = 0, shear_y = 0;
  double shift_x = 0, shift_y = 0, center_x = 0, center_y = 0;

  std::array<double, 6> inverse() const {
    const double a = std::cos(angle - shear_y) / std::cos(shear_y);
    const double c = std::sin(angle - shear_y) / std::cos(shear_y);
    const double b = -(a * std::tan(shear_x) + std::sin(angle));
    const double d = std::cos(angle) - c * std::tan(shear_x);
    const double x = center_x + shift_x, y = center_y + shift_y;
    return {d / scale,  -b / scale, center_x - (d * x - b * y) / scale,
            -c / scale, a / scale,  center_y - (a * y - c * x) / scale};
  }
};

void Drawing::end_plan() {
  if (ops_.size() == 1 && ops_[0].crop.is_whole()) ops_.clear();
  if (ops_.empty() || !plan_.is_whole()) ops_.push_back(Op::resample(plan_));
  plan_ = CropPlan::whole(height(), width());
  is_resized_ = keeps_border_ = false;
}

bool Drawing::allows(double height, double width) {
  if (height < 1 || width < 1) outcome = Drawn::kTooSmall;
  if (height * width > kMaxPixels) outcome = Drawn::kTooLarge;
  return outcome == Drawn::kOk;
}

Op& Drawing::add(OpKind kind, int new_height, int new_width) {
  end_plan();
  ops_.push_back({kind, height(), width(), new_height, new_width});
  plan_ = CropPlan::whole(new_height, new_width);
  return ops_.back();
}

Op& Drawing::add_paint(const Step& step, std::initializer_list<double> values) {
  Op& op = add(OpKind::kPaint, height(), width());
  op.effect = step.effect;
  op.only = step.only.get();
  std::transform(values.begin(), values.end(), op.values,
                 [](double v) { return static_cast<float>(v); });
  return op;
}

Op& Drawing::add_remap(const Step& step, int new_height, int new_width) {
  Op& op = add(OpKind::kRemap, new_height, new_width);
  op.effect = step.effect;
  op.interpolation = step.effect->picks ? Interpolation::kNearest : step.interpolation;
  op.pad_mode = step.pad_mode;
  op.fill = step.fill;
  return op;
}

void Drawing::flip(bool is_down, bool is_across) {
  if (is_down) plan_.y.flip();
  if (is_across) plan_.x.flip();
}

void Drawing::resize_anew(const Step& step, double new_height, double new_width) {
  if (is_resized_) end_plan();
  resize(step, new_height, new_width);
}

void Drawing::crop(int top, int left, int new_height, int new_width, const Fill& fill) {
  if (top < 0 || left < 0 || top + new_height > height() || left + new_width > width()) {
    bool is_same = fill.by_field == plan_.fill.by_field;
    for (int c = 0; c < kMaxChannels; ++c) is_same &= fill.at(c) == plan_.fill.at(c);
    if (!is_same && (plan_.y.is_padded() || plan_.x.is_padded())) end_plan();
    plan_.fill = fill;
  }
  plan_.y.crop(top, new_height);
  plan_.x.crop(left, new_width);
}

void Drawing::resize(const Step& step, double new_height, double new_width) {
  new_height = std::max(new_height, 1.0);
  new_width = std::max(new_width, 1.0);
  if (!allows(new_height, new_width)) return;
  choice_.least_side = choice_.least_area = 0;  // those were sizes at another scale
  const bool has_same_filter =
      plan_.y.interpolation == step.interpolation && plan_.y.antialias == step.antialias;
  // Nearest neighbours of nearest neighbours, or of a mirror image, are other pixels.
  const bool picks_others = (is_nearest(step.interpolation) || step.picks_corners) &&
                            (is_resized_ || plan_.y.flipped || plan_.x.flipped);
  if (keeps_border_ || picks_others || (is_resized_ && !has_same_filter)) end_plan();
  plan_.y.resize(static_cast<int>(new_height));
  plan_.x.resize(static_cast<int>(new_width));
  plan_.y.interpolation = plan_.x.interpolation = step.interpolation;
  plan_.y.antialias = plan_.x.antialias = step.antialias;
  plan_.picks_corners = step.picks_corners;
  is_resized_ = true;
}

void Drawing::center_crop(const Step& step) {
  const auto start = [&](int spare) {
    return (spare < 0 ? spare / 2 : round_even(spare / 2.0)) / grid * grid;
  };
  crop(start(height() - step.height), start(width() - step.width), step.height, step.width,
       step.fill);
}

void Drawing::resize_short_side(const Step& step) {
  const bool is_tall = width() <= height();
  const double old_short = is_tall ? width() : height(), old_long = is_tall ? height() : width();
  double new_short = step.height, new_long = std::floor(new_short * old_long / old_short);
  const double limit = step.values.at(0);
  if (!step.height) {  // only the long side is given
    new_short = std::floor(limit * old_short / old_long);
    new_long = limit;
  } else if (limit > 0 && new_long > limit) {
    new_short = std::floor(limit * new_short / new_long);
    new_long = limit;
  }
  is_tall ? resize(step, new_long, new_short) : resize(step, new_short, new_long);
}

// Scales without distortion until the image fits into, or covers, the step's size.
void Drawing::fit(const Step& step) {
  const double by_y = 1.0 * step.height / height(), by_x = 1.0 * step.width / width();
  const double by = step.kind == StepKind::kCover ? std::max(by_y, by_x) : std::min(by_y, by_x);
  resize(step, round_even(height() * by), round_even(width() * by));
  center_crop(step);
}

void Drawing::pad(const Step& step, int left, int top, int right, int bottom) {
  const int old_height = height(), old_width = width();
  const int new_height = top + old_height + bottom, new_width = left + old_width + right;
  if (!allows(new_height, new_width)) return;
  if (step.pad_mode == PadMode::kConstant) {
    crop(-top, -left, new_height, new_width, step.fill);
    keeps_border_ = true;
    return;
  }
  Op& op = add(OpKind::kPad, new_height, new_width);
  op.pad_mode = step.pad_mode;
  op.amount = step.pad_mode == PadMode::kReflect;
  op.area = {top, left, old_height, old_width};
}

void Drawing::random_crop(const Step& step, Draws& draws) {
  const auto side = [&](size_t i) { return static_cast<int>(step.values.at(i)); };
  const auto lacking = [&](int have, int wanted) { return side(4) * std::max(wanted - have, 0); };
  const int more_y = lacking(side(1) + height() + side(3), step.height);
  const int more_x = lacking(side(0) + width() + side(2), step.width);
  const int left = side(0) + more_x, top = side(1) + more_y;
  const int right = side(2) + more_x, bottom = side(3) + more_y;
  const int spare_y = top + height() + bottom - step.height;
  const int spare_x = left + width() + right - step.width;
  if (spare_y < 0 || spare_x < 0) {
    outcome = Drawn::kTooSmall;
    return;
  }
  const int y = draws.up_to(spare_y / grid) * grid, x = draws.up_to(spare_x / grid) * grid;
  if (step.pad_mode == PadMode::kConstant || !(left || top || right || bottom)) {
    return crop(y - top, x - left, step.height, step.width, step.fill);
  }
  pad(step, left - x, top - y, x + right - spare_x, y + bottom - spare_y);
}

void Drawing::random_area_crop(const Step& step, Draws& draws) {
  const double least_ratio = step.values.at(2), most_ratio = step.values.at(3);
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = draws.between(step.values[0], step.values[1]) * height() * width();
    const double ratio = draw_ratio(least_ratio, most_ratio, draws);
    const int w = round_even(std::sqrt(area * ratio)), h = round_even(std::sqrt(area / ratio));
    if (0 < w && w <= width() && 0 < h && h <= height()) {
      const int top = draws.up_to(height() - h), left = draws.up_to(width() - w);
      return crop(top, left, h, w);
    }
  }
  const double ratio = 1.0 * width() / height();
  const int h = ratio < least_ratio ? std::max(1, round_even(width() / least_ratio)) : height();
  const int w = ratio > most_ratio ? std::max(1, round_even(height() * most_ratio)) : width();
  crop((height() - h) / 2, (width() - w) / 2, h, w);
}

void Drawing::warp(const Step& step, Affine affine) {
  const int old_height = height(), old_width = width();
  if (!affine.angle && !affine.shear_x && !affine.shear_y && affine.scale == 1) {
    const auto limited = [](double shift, int side) {
      return static_cast<int>(std::clamp<double>(shift, -side, side));
    };
    end_plan();
    crop(-limited(affine.shift_y, old_height), -limited(affine.shift_x, old_width), old_height,
         old_width, step.fill);
    return end_plan();
  }
  if (step.center) {
    affine.center_x = (*step.center)[0] - old_width / 2.0;
    affine.center_y = (*step.center)[1] - old_height / 2.0;
  }
  const std::array<double, 6> inverse = affine.inverse();
  int new_height = old_height, new_width = old_width;
  if (step.expand && !step.center && std::abs(inverse[0]) < 1e-12) {
    std::swap(new_height, new_width);  // a quarter turn
  } else if (step.expand) {
    new_width = expanded(&inverse[0], old_height, old_width, old_width);
    new_height = expanded(&inverse[3], old_height, old_width, old_height);
  }
  if (!allows(new_height, new_width)) return;
  Op& op = add(OpKind::kWarp, new_height, new_width);
  op.interpolation = step.interpolation;
  op.fill = step.fill;
  for (size_t i = 0; i < 6; ++i) {
    const auto side = static_cast<float>(i < 3 ? old_width : old_height);
    op.matrix[i] = static_cast<float>(std::clamp(inverse[i], -1e9, 1e9)) / (0.5f * side);
  }
}

void Drawing::random_affine(const Step& step, Draws& draws) {
  const auto range = [&](size_t i) {
    return draws.between(step.values.at(i), step.values.at(i + 1));
  };
  const auto shift = [&](double most) { return round_even(draws.between(-most, most)); };
  Affine affine;
  affine.angle = radians(range(0));
  affine.shift_x = shift(step.values.at(2) * width());
  affine.shift_y = shift(step.values.at(3) * height());
  affine.scale = range(4);
  affine.shear_x = radians(range(6));
  affine.shear_y = radians(range(8));
  warp(step, affine);
}

void Drawing::translate(const Step& step, double magnitude) {
  const bool is_across = step.kind == StepKind::kTranslateX;
  const double shift = magnitude * (!step.is_relative ? 1 : is_across ? width() : height());
  Affine affine;
  (is_across ? affine.shift_x : affine.shift_y) = std::trunc(shift);
  warp(step, affine);
}

void Drawing::erase(const Step& step, Draws& draws) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = draws.between(step.values.at(0), step.values.at(1)) * height() * width();
    const double ratio = draw_ratio(step.values.at(2), step.values.at(3), draws);
    const int h = round_even(std::sqrt(area * ratio)), w = round_even(std::sqrt(area / ratio));
    if (h >= height() || w >= width()) continue;
    Op& op = add(step.op, height(), width());
    const int top = draws.up_to(height() - h), left = draws.up_to(width() - w);
    op.area = {top, left, h, w};
    op.fill = step.fill;
    op.seed = draws.bits();
    op.only = step.only.get();
    return;
  }
}

void Drawing::shuffle(const Step& step, Draws& draws) {
  std::vector<size_t> order(step.children.size());
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = order.size(); i > 1; --i) {
    std::swap(order[i - 1], order[draws.up_to(static_cast<int>(i) - 1)]);
  }
  for (size_t child : order) apply(step.children[child], draws);
}

void Drawing::apply(const Step& step, Draws& draws) {
  if (step.resamples_anew) end_plan();
  if (outcome != Drawn::kOk || (step.chance < 1 && draws.unit() >= step.chance)) return;
  if (step.effect) return step.effect->draw(step, draws, *this);
  const auto whole = [&](size_t i) { return static_cast<int>(step.values.at(i)); };
  switch (step.kind) {
    case StepKind::kEffect: return;
    case StepKind::kResize: return resize(step, step.height, step.width);
    case StepKind::kResizeShortSide: return resize_short_side(step);
    case StepKind::kCenterCrop: return center_crop(step);
    case StepKind::kRandomCrop: return random_crop(step, draws);
    case StepKind::kRandomResizedCrop:
      random_area_crop(step, draws);
      return resize(step, step.height, step.width);
    case StepKind::kFlip:
    case StepKind::kVerticalFlip:
      if (draws.unit() < step.values.at(0))
        (step.kind == StepKind::kFlip ? plan_.x : plan_.y).flip();
      return;
    case StepKind::kLetterbox:
    case StepKind::kCover: return fit(step);
    case StepKind::kPad: return pad(step, whole(0), whole(1), whole(2), whole(3));
    case StepKind::kAffine: return random_affine(step, draws);
    case StepKind::kErase: return erase(step, draws);
    case StepKind::kIouCrop: return iou_crop(step, draws);
    case StepKind::kZoomOut: return zoom_out(step, draws);
    case StepKind::kScaleJitter: return scale_jitter(step, draws);
    case StepKind::kShortestSize: return shortest_size(step, draws);
    case StepKind::kSanitize: return sanitize(step);
    case StepKind::kColour: {
      Op& op = add(step.op, height(), width());
      op.amount = static_cast<float>(draw_magnitude(step, draws));
      op.area = {0, 0, step.height, step.width};
      op.only = step.only.get();
      return;
    }
    case StepKind::kRotate:
      return warp(step, {.angle = -radians(std::fmod(draw_magnitude(step, draws), 360))});
    case StepKind::kShearX: return warp(step, {.shear_x = std::atan(draw_magnitude(step, draws))});
    case StepKind::kShearY: return warp(step, {.shear_y = std::atan(draw_magnitude(step, draws))});
    case StepKind::kTranslateX:
    case StepKind::kTranslateY: return translate(step, draw_magnitude(step, draws));
    case StepKind::kSequence:
      for (const Step& child : step.children) apply(child, draws);
      return;
    case StepKind::kShuffle: return shuffle(step, draws);
    case StepKind::kChoice: {
      const auto chosen = std::upper_bound(step.values.begin(), step.values.end(), draws.unit());
      return apply(step.children.at(static_cast<size_t>(chosen - step.values.begin())), draws);
    }
  }
}

}  // namespace tfreel
