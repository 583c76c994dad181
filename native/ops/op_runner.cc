#include "ops/op_runner.h"

#include <algorithm>

#include "effects/effect.h"
#include "ops/colour.h"
#include "ops/neighbours.h"

namespace tfreel {
namespace {

void mirror(const Planes& from, const Planes& to) {
  const auto reverse = [width = from.shape.width](const uint8_t* __restrict row,
                                                  uint8_t* __restrict out) {
    for (int x = 0; x < width; ++x) out[x] = row[width - 1 - x];
  };
  vectorised([=] {
    for (int y = 0; y < from.shape.channels * from.shape.height; ++y) {
      reverse(from.row(0, y), to.row(0, y));
    }
  });
}

}  // namespace

void OpRunner::resample(const Planes& from, const CropPlan& plan, const Planes& to) {
  Axis unflipped = plan.x;
  unflipped.flipped = false;
  if (plan.y.is_whole() && plan.x.flipped && unflipped.is_whole()) return mirror(from, to);
  for (int c = 0; c < from.shape.channels; ++c) {
    CropPlan own = plan;
    own.fill = {1, {plan.fill.at(c)}};
    renderer_.render({from.plane(c), static_cast<size_t>(from.shape.width), 1}, own, {to.plane(c)});
  }
}

void OpRunner::run(const Pixels& source, std::span<const Op> ops, const Target& target) {
  const bool are_bytes = source.element == Element::kUint8 && source.channels <= kMaxChannels;
  if (!are_bytes || ops[0].missing.count || (target.element != Element::kUint8 && !target.levels)) {
    return wide_.run(source, ops, target);
  }
  const std::span<const Op> late = late_ops(ops);
  std::span<const Op> rest = ops.first(ops.size() - late.size()).subspan(1);
  Planes image{nullptr, {ops[0].height, ops[0].width, static_cast<int>(source.channels)}};
  if (rest.empty()) {
    renderer_.render(source, ops[0].crop, target);
  } else {
    image = Planes::in(current_, image.shape);
    renderer_.render(source, ops[0].crop, {image.data, true});
    for (size_t count; !rest.empty(); rest = rest.subspan(std::max<size_t>(count, 1))) {
      const Op& op = rest[0];
      if ((count = pointwise_run(rest))) {
        map_pixels(image, rest.first(count));
      } else if (op.kind == OpKind::kErase) {
        erase(op, image.shape, {image.data, true});
      } else if (op.kind == OpKind::kPaint) {
        op.effect->paint_bytes(op, {image.data, image.shape, 255, rows_});
      } else {
        Planes made = Planes::in(next_, image.shape.after(op));
        if (rest.size() == 1 && target.planar && target.element == Element::kUint8) {
          made.data = static_cast<uint8_t*>(target.data);
        }
        switch (op.kind) {
          case OpKind::kResample: resample(image, op.crop, made); break;
          case OpKind::kRemap:
          case OpKind::kWarp: warp(image, op, made); break;
          case OpKind::kPad: pad(image, op, made); break;
          case OpKind::kBlur: blur(image, op, made, rows_); break;
          default: sharpen(image, op, made);
        }
        image = made;
        std::swap(current_, next_);
      }
    }
    if (image.data != target.data) put_planes(image, target);
  }
  for (const Op& op : late) erase(op, image.shape, target);
}

}  // namespace tfreel
