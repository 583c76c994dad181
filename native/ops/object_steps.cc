// The steps of detection recipes, as torchvision draws them.
#include <algorithm>

#include "ops/drawing.h"

namespace tfreel {
namespace {

constexpr int kMostRounds = 100;  // torchvision goes on for ever if no option can be met

double area_of(const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); }

double overlap(const Box& a, const Box& b) {
  const double shared = area_of(
      {std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return shared / (area_of(a) + area_of(b) - shared);
}

bool holds_middle(const Box& crop, const Box& box) {
  const double x = (box[0] + box[2]) / 2, y = (box[1] + box[3]) / 2;
  return crop[0] < x && x < crop[2] && crop[1] < y && y < crop[3];
}

}  // namespace

std::vector<std::pair<size_t, Box>> Drawing::remaining_boxes() const {
  std::vector<std::pair<size_t, Box>> found;
  const Op pending = Op::resample(plan_);
  for (size_t i = 0; i < choice_.boxes.size(); ++i) {
    Box box = choice_.boxes[i];
    if (!choice_.is_dropped[i] && move_box(ops_, box) && move_box({&pending, 1}, box)) {
      found.emplace_back(i, box);
    }
  }
  return found;
}

std::vector<double> Drawing::shown_shares() const {
  std::vector<double> shares;
  const Op pending = Op::resample(plan_);
  for (Box box : choice_.boxes) {
    double share = 1;
    shares.push_back(move_box(ops_, box, &share) && move_box({&pending, 1}, box, &share) ? share
                                                                                         : 0);
  }
  return shares;
}

void Drawing::iou_crop(const Step& step, Draws& draws) {
  constexpr size_t kFirstOption = 5;
  const std::vector<double>& values = step.values;
  const auto boxes = remaining_boxes();
  for (int round = 0; round < kMostRounds && !boxes.empty(); ++round) {
    const int options = static_cast<int>(values.size() - kFirstOption);
    const double least_overlap = values.at(kFirstOption + draws.up_to(options - 1));
    if (least_overlap >= 1) return;
    for (int trial = 0; trial < values[4]; ++trial) {
      const auto w = static_cast<int>(width() * draws.between(values[0], values[1]));
      const auto h = static_cast<int>(height() * draws.between(values[0], values[1]));
      if (!w || !h || 1.0 * w / h < values[2] || 1.0 * w / h > values[3]) continue;
      const auto left = static_cast<int>((width() - w) * draws.unit());
      const auto top = static_cast<int>((height() - h) * draws.unit());
      const Box window{1.0 * left, 1.0 * top, 1.0 * left + w, 1.0 * top + h};
      const auto is_met = [&](const auto& numbered) {
        const Box& box = numbered.second;
        return holds_middle(window, box) && overlap(window, box) >= least_overlap;
      };
      if (std::none_of(boxes.begin(), boxes.end(), is_met)) continue;
      for (const auto& [number, box] : boxes)
        choice_.is_dropped[number] = !holds_middle(window, box);
      return crop(top, left, h, w);
    }
  }
}

void Drawing::zoom_out(const Step& step, Draws& draws) {
  const double factor = draws.between(step.values.at(0), step.values.at(1));
  if (!allows(height() * factor, width() * factor)) return;
  const auto w = static_cast<int>(width() * factor), h = static_cast<int>(height() * factor);
  const auto left = static_cast<int>((w - width()) * draws.unit());
  const auto top = static_cast<int>((h - height()) * draws.unit());
  crop(-top, -left, h, w, step.fill);
}

void Drawing::scale_by(const Step& step, double factor) {
  resize(step, std::floor(height() * factor), std::floor(width() * factor));
}

void Drawing::scale_jitter(const Step& step, Draws& draws) {
  // torchvision holds the first number of the target against the width.
  const double fitting = std::min(1.0 * step.width / height(), 1.0 * step.height / width());
  scale_by(step, fitting * draws.between(step.values.at(0), step.values.at(1)));
}

void Drawing::shortest_size(const Step& step, Draws& draws) {
  const double wanted = step.values.at(draws.up_to(static_cast<int>(step.values.size()) - 1));
  const auto [shorter, longer] = std::minmax({height(), width()});
  const double factor = wanted / shorter;
  scale_by(step, step.height ? std::min(factor, 1.0 * step.height / longer) : factor);
}

void Drawing::sanitize(const Step& step) {
  choice_.least_side = step.values.at(0);
  choice_.least_area = step.values.at(1);
  for (const auto& [number, box] : remaining_boxes()) {
    choice_.is_dropped[number] = !choice_.is_large_enough(box);
  }
}

}  // namespace tfreel
