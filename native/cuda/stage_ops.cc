#include "cuda/stage_ops.h"

#include <algorithm>

#include "cuda/stage_jpeg.h"
#include "ops/colour.h"
#include "ops/neighbours.h"

namespace tfreel::cuda {
namespace {

// With the pass that makes its taps.
Place describe_resample(const Surface& from, int channels, const CropPlan& plan, Place to,
                        int to_width, StagedRow& row) {
  ResampleTask task{plan, channels, from, to, to_width, {}, {}};
  uint64_t taps = 0;
  const auto list_for = [&](const Axis& axis) {
    const int stride = 8 + 4 * ceil_div(Taps(axis).longest, 2), count = axis.end - axis.begin;
    taps += static_cast<uint64_t>(count);
    return TapList{row.reserve_work(static_cast<uint64_t>(stride) * static_cast<uint64_t>(count)),
                   stride};
  };
  if (!plan.is_empty()) task.down = list_for(plan.y), task.across = list_for(plan.x);
  const Place place = row.add(task);
  row.add_pass(0, Kernel::make_taps, taps, place);
  return place;
}

// The picture goes back and forth between two buffers.
class ViewStager {
 public:
  ViewStager(std::span<const Op> ops, int channels, StagedRow& row)
      : row_(row), shape_{0, 0, channels} {
    uint64_t largest = 0;
    for (const Op& op : ops) largest = std::max(largest, Shape{op.height, op.width, 4}.size());
    next_ = row.reserve_work(largest);
    current_ = ops.size() > 1 ? row.reserve_work(largest) : 0;
  }

  void resample(const Surface& from, const Op& op) {
    const Place place = describe_resample(from, shape_.channels, op.crop, next_, op.width, row_);
    add_step(Kernel::resample, place, shape_.after(op));
  }

  void add(std::span<const Op> ops) {
    const Op& op = ops[0];
    if (op.kind == OpKind::kResample) return resample({current_, shape_.width, 4, 0, 0}, op);
    if (is_pointwise(op.kind)) return map(ops);
    if (op.kind != OpKind::kBlur)
      return add_step(Kernel::apply_op, row_.add(describe(ops)), shape_.after(op));
    for (const bool is_across : {true, false}) {
      const auto weights = gaussian_weights(is_across ? op.area.width : op.area.height, op.amount);
      OpTask task = describe(ops);
      task.weights = row_.add(std::span(weights));
      task.reach = static_cast<int>(weights.size() / 2) - 1;
      task.is_across = is_across;
      add_step(Kernel::apply_op, row_.add(task), shape_);
    }
  }

  void finish(std::span<const Op> late, const Target& target, size_t output) {
    OpTask task = describe(late);
    task.padded = shape_;
    task.planar = target.planar;
    task.element = target.element;
    row_.add_pass(kLastLevel, Kernel::put_output, shape_.area(), row_.add(task), output);
  }

 private:
  static constexpr int kLastLevel = 1 << 20;  // so that one launch writes every output

  OpTask describe(std::span<const Op> ops) {
    OpTask task{};
    task.ops = row_.add(ops);
    task.count = static_cast<int>(ops.size());
    task.shape = shape_;
    task.from = current_, task.to = next_;
    return task;
  }

  void add_step(Kernel kernel, Place description, Shape after) {
    row_.add_pass(level_++, kernel, after.area(), description);
    shape_ = after;
    std::swap(current_, next_);
  }

  void map(std::span<const Op> run) {
    OpTask task = describe(run);
    const bool needs_look = needs_summary(run[0].kind);
    if (needs_look) task.summary = row_.reserve_work(sizeof(Summary));
    const Place place = row_.add(task);
    if (needs_look) {
      row_.add_pass(0, Kernel::clear_summary, 3 * 256, place);
      row_.add_pass(level_++, Kernel::count_levels,
                    ceil_div<uint64_t>(shape_.area(), kCountedAThread), place);
      row_.add_pass(level_++, Kernel::make_tables, static_cast<uint64_t>(shape_.colours()), place);
    }
    Shape after = shape_;
    for (const Op& op : run) after = after.after(op);
    add_step(Kernel::map_pixels, place, after);
  }

  StagedRow& row_;
  Shape shape_;
  Place current_, next_;
  int level_ = kDecodedLevel + 1;  // after the parts of a mosaic
};

}  // namespace

void stage_tile(const Surface& source, int channels, const CropPlan& plan, const Surface& canvas,
                const Rectangle& area, StagedRow& row) {
  const Place corner = canvas.place + 4 * static_cast<Place>(area.top * canvas.width + area.left);
  const Place place = describe_resample(source, channels, plan, corner, canvas.width, row);
  row.add_pass(kDecodedLevel, Kernel::resample, Shape{area.height, area.width}.area(), place);
}

void stage_view(const Surface& source, int channels, const View& view, size_t output,
                StagedRow& row) {
  const std::span<const Op> ops(view.ops), late = late_ops(ops);
  std::span<const Op> rest = ops.first(ops.size() - late.size());
  ViewStager stager(rest, channels, row);
  stager.resample(source, ops[0]);
  for (rest = rest.subspan(1); !rest.empty();) {
    const size_t count = std::max<size_t>(pointwise_run(rest), 1);
    stager.add(rest.first(count));
    rest = rest.subspan(count);
  }
  stager.finish(late, view.target, output);
}

}  // namespace tfreel::cuda
