#include "ops/objects.h"

#include <algorithm>

#include "effects/effect.h"
#include "ops/remap.h"
#include "ops/taps.h"

namespace tfreel {
namespace {

constexpr double kSmallestSide = 1e-3;  // pixels
constexpr double kOnTheEdge = 1e-3;     // pixels by which rounding may put a point outside

double share_of(double place, const Axis& axis) {
  return (place - axis.from) / (axis.to - axis.from);
}

double place_at(double share, const Axis& axis) {
  return axis.begin + (axis.flipped ? 1 - share : share) * (axis.end - axis.begin);
}

// Returns the share that is left.
double move_edges(double& low, double& high, const Axis& axis) {
  if (axis.begin >= axis.end) return low = high = 0;
  const double whole = (high - low) / axis.scale();
  low = place_at(std::clamp(share_of(low, axis), 0.0, 1.0), axis);
  high = place_at(std::clamp(share_of(high, axis), 0.0, 1.0), axis);
  if (axis.flipped) std::swap(low, high);
  return (high - low) / whole;
}

// The matrix leads from the output to the source, so this is its inverse.
std::array<double, 2> moved(const Op& op, double x, double y) {
  if (op.kind == OpKind::kPad) return {x + op.area.left, y + op.area.top};
  if (op.kind == OpKind::kRemap) return remapped(op, x, y);
  const double a = op.matrix[0], b = op.matrix[1], c = op.matrix[3], d = op.matrix[4];
  const double u = 2 * x / op.source_width - 1 - op.matrix[2];
  const double v = 2 * y / op.source_height - 1 - op.matrix[5];
  const double determinant = a * d - b * c;
  return {(d * u - b * v) / determinant + op.width / 2.0,
          (a * v - c * u) / determinant + op.height / 2.0};
}

// Makes it the box around what becomes of its outline, and returns the share that is left.
double move_outline(const Op& op, Box& box) {
  const int parts = op.effect && op.effect->bends ? 8 : 1;
  Box all{1e300, 1e300, -1e300, -1e300};
  for (int row = 0; row <= parts; ++row) {
    for (int column = 0; column <= parts; column += row % parts ? parts : 1) {
      const auto [x, y] = moved(op, std::lerp(box[0], box[2], 1.0 * column / parts),
                                std::lerp(box[1], box[3], 1.0 * row / parts));
      all = {std::min(all[0], x), std::min(all[1], y), std::max(all[2], x), std::max(all[3], y)};
    }
  }
  for (size_t i = 0; i < 4; ++i)
    box[i] = std::clamp<double>(all[i], 0, i % 2 ? op.height : op.width);
  return (box[2] - box[0]) * (box[3] - box[1]) / ((all[2] - all[0]) * (all[3] - all[1]));
}

bool keep_within(double place, double low, double high, float& kept) {
  kept = static_cast<float>(std::clamp(place, low, high));
  return place >= low - kOnTheEdge && place <= high + kOnTheEdge;
}

bool move_along(float& place, const Axis& axis) {
  return axis.begin < axis.end &&
         keep_within(place_at(share_of(place, axis), axis), axis.begin, axis.end, place);
}

bool move_point(const Op& op, Point& point) {
  if (op.kind == OpKind::kResample) {
    return move_along(point.x, op.crop.x) && move_along(point.y, op.crop.y);
  }
  const auto [x, y] = moved(op, point.x, point.y);
  return keep_within(x, 0, op.width, point.x) && keep_within(y, 0, op.height, point.y);
}

bool is_empty(const uint8_t* row, size_t size) {
  return !row[0] && !std::memcmp(row, row + 1, size - 1);
}

// The source pixel of each output pixel that is no padding, in the order of the output.
void nearest_pixels(const Axis& axis, std::vector<int>& sources) {
  const Taps taps(axis);
  sources.resize(static_cast<size_t>(axis.end - axis.begin));
  for (size_t i = 0; i < sources.size(); ++i) sources[i] = taps.nearest(static_cast<int>(i));
  if (axis.flipped) std::reverse(sources.begin(), sources.end());
}

}  // namespace

bool BoxChoice::is_large_enough(const Box& box) const {
  const double width = box[2] - box[0], height = box[3] - box[1];
  return std::min(width, height) >= least_side && width * height >= least_area;
}

bool move_box(std::span<const Op> ops, Box& box, double* shown) {
  for (const Op& op : ops) {
    if (!moves_pixels(op.kind)) continue;
    const double share = op.kind == OpKind::kResample ? move_edges(box[0], box[2], op.crop.x) *
                                                            move_edges(box[1], box[3], op.crop.y)
                                                      : move_outline(op, box);
    if (shown) *shown *= share;
    if (!(box[2] - box[0] > kSmallestSide && box[3] - box[1] > kSmallestSide)) return false;
    for (double& side : box) side = static_cast<float>(side);  // as between two stages
  }
  return true;
}

void move_points(std::span<const Op> ops, std::span<Point> points,
                 std::span<const int> flip_order) {
  bool is_mirrored = false;
  for (const Op& op : ops) {
    if (!moves_pixels(op.kind)) continue;
    is_mirrored ^= op.kind == OpKind::kResample && op.crop.x.flipped != op.crop.y.flipped;
    if (op.kind == OpKind::kRemap && !op.effect->bends) {
      const auto [a, b, c, d] = turn_of_remap(op);
      is_mirrored ^= a * d < b * c;
    }
    for (Point& point : points) {
      if (!(point.visibility > 0 && move_point(op, point))) point = {};
    }
  }
  if (!is_mirrored || flip_order.size() != points.size()) return;
  const std::vector<Point> before(points.begin(), points.end());
  for (size_t i = 0; i < points.size(); ++i) points[i] = before.at(flip_order[i]);
}

bool turns(std::span<const Op> ops) {
  return std::any_of(ops.begin(), ops.end(), [](const Op& op) {
    if (op.kind == OpKind::kRemap) return !op.effect->picks;
    return op.kind == OpKind::kWarp && (op.matrix[1] != 0 || op.matrix[3] != 0);
  });
}

std::optional<Box> extent_of(const uint8_t* mask, int height, int width) {
  int top = height, left = width, bottom = 0, right = 0;
  for (int y = 0; y < height; ++y, mask += width) {
    if (is_empty(mask, static_cast<size_t>(width))) continue;
    top = std::min(top, y), bottom = y + 1;
    int first = 0, last = width;
    while (first < left && !mask[first]) ++first;
    while (last > right && !mask[last - 1]) --last;
    left = first, right = last;
  }
  if (!bottom) return {};
  return Box{1.0 * left, 1.0 * top, 1.0 * right, 1.0 * bottom};
}

void pick_instance(const Pixels& mask, const CropPlan& plan, uint8_t* to) {
  if (plan.is_empty()) return;
  std::vector<int> rows, columns;
  nearest_pixels(plan.y, rows);
  nearest_pixels(plan.x, columns);
  const auto [low, high] = std::minmax(columns.front(), columns.back());
  const auto width = static_cast<size_t>(plan.x.size);
  to += static_cast<size_t>(plan.y.begin) * width + static_cast<size_t>(plan.x.begin);
  for (size_t y = 0; y < rows.size(); ++y, to += width) {
    const uint8_t* row = mask.data + static_cast<size_t>(rows[y]) * mask.stride;
    if (is_empty(row + low, static_cast<size_t>(high - low + 1))) continue;
    if (y && rows[y] == rows[y - 1]) {
      std::memcpy(to, to - width, columns.size());
    } else {
      for (size_t x = 0; x < columns.size(); ++x) to[x] = row[columns[x]];
    }
  }
}

}  // namespace tfreel
