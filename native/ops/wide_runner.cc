#include "ops/wide_runner.h"

#include "effects/effect.h"
#include "ops/wide_geometry.h"
#include "ops/wide_values.h"

namespace tfreel {
namespace wide {
namespace {

template <class Real>
class Run {
 public:
  Run(WideRunner& memory, Element element) : memory_(memory), range_(element) {}

  void read(const Pixels& source, const CropPlan& plan) {
    const Interval y = plan.is_empty() ? Interval{} : plan.y.needed();
    const Interval x = plan.is_empty() ? Interval{} : plan.x.needed();
    const Shape shape{y.high - y.low, x.high - x.low, static_cast<int>(source.channels)};
    image = Planes<Real>::in(memory_.current, shape, y.low, x.low);
    read_planes(source, image);
  }

  void apply(const Op& op) {
    using enum OpKind;
    switch (op.kind) {
      case kResample:
      case kWarp:
      case kRemap:
      case kPad:
      case kBlur: return remake(op);
      case kPaint: paint(op); break;
      case kErase:
      case kEraseOutput: erase(image, op, range_); break;
      case kContrast:
      case kBrightness: scale_values(image, op); break;
      case kTurnVectors: turn_vectors(image, op); break;
      default: mix_colours(image, op);
    }
    range_.round(image.data, image.shape.size());
  }

  Planes<Real> image;

 private:
  // `shape_after` refuses the types that need doubles.
  void paint([[maybe_unused]] const Op& op) {
    if constexpr (std::is_same_v<Real, float>) {
      op.effect->paint_floats(
          op, {image.data, image.shape, range_.is_whole ? range_.high : 1, memory_.rows});
    }
  }

  void move(const Planes<Real>& from, const Op& op, const Planes<Real>& to) {
    std::vector<Real> fills;
    for (int c = 0; c < to.shape.channels; ++c) {
      fills.push_back(
          range_.nearest((op.kind == OpKind::kResample ? op.crop.fill : op.fill).at(c)));
    }
    if (op.kind == OpKind::kResample)
      return resample(from, op.crop, fills.data(), to, memory_.rows);
    if (op.kind == OpKind::kPad) return pad(from, op, to);
    if (op.kind == OpKind::kBlur) return blur(from, op, to, memory_.rows);
    const int taps = taps_of(op.interpolation);
    const auto by = [&]<class Map>(const Map& map) {
      (taps == 1   ? warp<1, Real, Map>
       : taps == 2 ? warp<2, Real, Map>
                   : warp<4, Real, Map>)(from, map, fills.data(), to);
    };
    op.kind == OpKind::kRemap ? by(RemapRows(op).remap) : by(Warp(op));
  }

  // A pixel is missing where its nearest source pixel is. Any other blends only what is known.
  void blend_around_gaps(const Op& op, const Gaps<Real>& gaps, const Planes<Real>& to) {
    Op picking = op, blending = op;
    const auto set = [](Op& own, Interpolation mode) {
      own.interpolation = own.crop.y.interpolation = own.crop.x.interpolation = mode;
    };
    set(picking, Interpolation::kNearestExact);
    set(blending, Interpolation::kBilinear);  // negative weights could add up to nothing
    blending.fill = blending.crop.fill = {};
    op.kind == OpKind::kBlur ? void(std::copy_n(image.data, image.shape.size(), to.data))
                             : move(image, picking, to);
    const Planes<Real> known = image.like_it_in(memory_.known);
    vectorised([gaps, values = image.data, flags = known.data, count = image.shape.size()] {
      for (size_t i = 0; i < count; ++i) {
        const bool is_missing = gaps.has(values[i]);
        flags[i] = is_missing ? 0 : 1, values[i] = is_missing ? 0 : values[i];
      }
    });
    const Planes<Real> sums = to.like_it_in(memory_.sums), weights = to.like_it_in(memory_.weights);
    move(image, blending, sums);
    move(known, blending, weights);
    vectorised(
        [gaps, out = to.data, sum = sums.data, weight = weights.data, count = to.shape.size()] {
          for (size_t i = 0; i < count; ++i) {
            const Real mean = sum[i] / weight[i];
            out[i] = (gaps.has(out[i]) | (weight[i] <= 0)) ? out[i] : mean;
          }
        });
  }

  void remake(const Op& op) {
    if (op.kind == OpKind::kResample && op.crop.is_whole()) return;
    const Planes<Real> to = Planes<Real>::in(memory_.next, image.shape.after(op));
    const Gaps<Real> gaps(op.missing);
    const bool may_have_gaps = op.missing.count || !range_.is_whole;
    const bool borders_on_one = is_warp(op.kind) && gaps.has(op.fill.at(0));
    if (blends(op) && may_have_gaps && (borders_on_one || gaps.are_in(image))) {
      blend_around_gaps(op, gaps, to);
    } else {
      move(image, op, to);
    }
    if (blends(op)) range_.round(to.data, to.shape.size());
    image = to;
    std::swap(memory_.current, memory_.next);
  }

  WideRunner& memory_;
  Range<Real> range_;
};

template <class Real>
void run_as(WideRunner& memory, const Pixels& source, std::span<const Op> ops,
            const Target& target) {
  const std::span<const Op> late = target.factors ? late_ops(ops) : std::span<const Op>();
  // A mask of bytes may lie among wider ones, whose fill it then takes.
  Run<Real> run(memory, target.factors ? source.element : target.element);
  run.read(source, ops[0].crop);
  for (const Op& op : ops.first(ops.size() - late.size())) run.apply(op);
  write_planes(run.image, target);
  for (const Op& op : late) tfreel::erase(op, run.image.shape, target);
}

}  // namespace
}  // namespace wide

void WideRunner::run(const Pixels& source, std::span<const Op> ops, const Target& target) {
  const bool fits_float = size_of(source.element) < 4 || source.element == Element::kFloat32;
  (fits_float ? wide::run_as<float> : wide::run_as<double>)(*this, source, ops, target);
}

}  // namespace tfreel
