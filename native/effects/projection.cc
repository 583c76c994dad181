// Warps that keep straight lines straight: affine ones, quarter turns and changes of perspective.
#include <algorithm>

#include "effects/effect.h"

namespace tfreel {
namespace {

using Matrix = std::array<double, 9>;  // on places that count from the picture's edge
using Corners = std::array<std::array<double, 2>, 4>;  // clockwise from the top left, as x and y

Matrix operator*(const Matrix& a, const Matrix& b) {
  Matrix product{};
  for (size_t i = 0; i < 27; ++i) product[i / 3] += a[i / 9 * 3 + i % 3] * b[i % 3 * 3 + i / 3 % 3];
  return product;
}

Matrix shift_of(double x, double y) { return {1, 0, x, 0, 1, y, 0, 0, 1}; }
Matrix scale_of(double x, double y) { return {x, 0, 0, 0, y, 0, 0, 0, 1}; }

// Up to a factor, which a projection does not feel.
Matrix inverse_of(const Matrix& m) {
  Matrix inverse;
  for (size_t i = 0; i < 9; ++i) {
    const auto at = [&](size_t row, size_t column) {
      return m[(i + row) % 3 * 3 + (i / 3 + column) % 3];
    };
    inverse[i] = at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1);
  }
  return inverse;
}

// Takes the unit square to these corners (Heckbert, 1989).
Matrix from_square(const Corners& corners) {
  const auto& [a, b, c, d] = corners;
  const double x1 = b[0] - c[0], x2 = d[0] - c[0], x3 = a[0] - b[0] + c[0] - d[0];
  const double y1 = b[1] - c[1], y2 = d[1] - c[1], y3 = a[1] - b[1] + c[1] - d[1];
  const double g = (x3 * y2 - x2 * y3) / (x1 * y2 - x2 * y1),
               h = (x1 * y3 - x3 * y1) / (x1 * y2 - x2 * y1);
  return {b[0] - a[0] + g * b[0],
          d[0] - a[0] + h * d[0],
          a[0],
          b[1] - a[1] + g * b[1],
          d[1] - a[1] + h * d[1],
          a[1],
          g,
          h,
          1};
}

// `back` leads from the output to the source.
void add_projection(const Step& step, Drawing& drawing, const Matrix& back, double height,
                    double width) {
  if (!drawing.allows(height, width)) return;
  const Matrix unit =
      scale_of(1.0 / drawing.width(), 1.0 / drawing.height()) * back * scale_of(width, height);
  Op& op = drawing.add_remap(step, static_cast<int>(height), static_cast<int>(width));
  const double middle = (unit[6] + unit[7]) / 2 + unit[8];
  for (size_t i = 0; i < 9; ++i)
    op.values[i] = static_cast<float>(within(unit[i] / middle, -1e9, 1e9));
}

void locate_projection(const Op& op, float v, std::span<const float> us, float* xs, float* ys) {
  const float* m = op.values;
  vectorised([=, a = m[0], b = m[1] * v + m[2], c = m[3], d = m[4] * v + m[5], e = m[6],
              f = m[7] * v + m[8]] {
    for (size_t i = 0; i < us.size(); ++i) {
      const float u = us[i], nearness = 1 / greater(e * u + f, 1e-6f);
      xs[i] = (a * u + b) * nearness, ys[i] = (c * u + d) * nearness;
    }
  });
}

// Scales, turns anticlockwise, shears and shifts, around the middle. The values are the ranges of
// the scale and the shift in x and y, of the angle and of both shears; whether y takes x's scale;
// and whether shrinking and growing are equally likely.
void draw_affine(const Step& step, Draws& draws, Drawing& drawing) {
  double height = drawing.height(), width = drawing.width();
  const auto scale = [&](size_t i) {
    const double low = step.values.at(i), high = step.values.at(i + 1);
    if (!step.values.at(15)) return draws.between(low, high);
    const bool shrinks = low < 1 && (high <= 1 || draws.unit() < 0.5);
    return draws.between(1, shrinks ? low : greater(high, 1.0));
  };
  const auto shift = [&](size_t i, double side) -> double {
    return step.is_relative ? std::trunc(draw_between(step, i, draws) * side)
                            : draw_whole(step.values.at(i), step.values.at(i + 1), draws);
  };
  const double by_x = scale(0), by_y = step.values.at(14) ? by_x : scale(2);
  const double x = shift(4, width), y = shift(6, height),
               angle = radians(draw_between(step, 8, draws));
  const double shear_x = radians(draw_between(step, 10, draws)),
               shear_y = radians(draw_between(step, 12, draws));
  const Matrix shear{1, -std::tan(shear_x), 0, -std::tan(shear_y), 1, 0, 0, 0, 1};
  const Matrix turn{
      std::cos(angle), std::sin(angle), 0, -std::sin(angle), std::cos(angle), 0, 0, 0, 1};
  Matrix m = shift_of(width / 2 + x, height / 2 + y) * shear * turn * scale_of(by_x, by_y) *
             shift_of(-width / 2, -height / 2);
  if (m == shift_of(0, 0)) return;
  if (step.expand) {
    // It reaches from the first pixel's middle to that of one past the last.
    const auto extent = [&](const double* row) {
      const double across = row[0] * width, down = row[1] * height,
                   start = (row[0] + row[1] - 1) / 2 + row[2];
      return std::pair(std::floor(start + lesser(across, 0.0) + lesser(down, 0.0)),
                       std::ceil(start + greater(across, 0.0) + greater(down, 0.0)));
    };
    const auto [left, right] = extent(&m[0]);
    const auto [top, bottom] = extent(&m[3]);
    m = shift_of(-left, -top) * m, height = bottom - top + 1, width = right - left + 1;
  }
  add_projection(step, drawing, inverse_of(m), height, width);
}

// The values are those to draw from. 4 transposes, and then 2 mirrors y and 1 mirrors x.
void draw_quarter_turns(const Step& step, Draws& draws, Drawing& drawing) {
  const auto chosen =
      static_cast<int>(step.values.at(draws.up_to(static_cast<int>(step.values.size()) - 1)));
  if (!(chosen & 4)) return drawing.flip(chosen & 2, chosen & 1);
  const double height = drawing.width(), width = drawing.height();
  const Matrix mirror = shift_of(chosen & 1 ? width : 0, chosen & 2 ? height : 0) *
                        scale_of(chosen & 1 ? -1 : 1, chosen & 2 ? -1 : 1);
  add_projection(step, drawing, Matrix{0, 1, 0, 1, 0, 0, 0, 0, 1} * mirror, height, width);
}

// `inset(axis)` draws how far a corner moves in from an edge.
template <class Inset>
Corners inset_corners(double right, double bottom, Inset inset) {
  Corners corners;
  for (size_t i = 0; i < 4; ++i) {
    const double x = inset(0), y = inset(1);
    corners[i] = {i == 1 || i == 2 ? right - x : x, i > 1 ? bottom - y : y};
  }
  return corners;
}

// The whole picture shrinks into a quadrilateral. The one value limits its corners' insets.
void draw_perspective_out(const Step& step, Draws& draws, Drawing& drawing) {
  const int sides[] = {drawing.width(), drawing.height()};
  const Corners corners = inset_corners(sides[0] - 1, sides[1] - 1, [&](size_t axis) {
    return draws.up_to(static_cast<int>(step.values.at(0) * (sides[axis] / 2)));
  });
  const Matrix back = scale_of(sides[0] - 1, sides[1] - 1) * inverse_of(from_square(corners));
  if (sides[0] > 2 && sides[1] > 2) add_projection(step, drawing, back, sides[1], sides[0]);
}

// A quadrilateral is stretched to the picture's size, and then cut to its own longest sides. The
// values are the range of its insets' deviation, and whether the result gets the old size again.
void draw_perspective_in(const Step& step, Draws& draws, Drawing& drawing) {
  const double height = drawing.height(), width = drawing.width(),
               deviation = draw_between(step, 0, draws);
  const Corners c = inset_corners(width, height, [&](size_t axis) {
    const double radius = std::sqrt(-2 * std::log(1 - draws.unit()));
    const double normal = radius * std::cos(radians(90 * draws.unit()));
    return std::fmod(normal * deviation, 0.32) * (axis ? height : width);
  });
  const auto side = [&](size_t i) {
    return std::hypot(c[i][0] - c[(i + 1) % 4][0], c[i][1] - c[(i + 1) % 4][1]);
  };
  const double wide = std::floor(std::max({side(0), side(2), 2.0})),
               high = std::floor(std::max({side(1), side(3), 2.0}));
  const double new_height = step.values.at(2) ? height : high,
               new_width = step.values[2] ? width : wide;
  const Matrix shown = scale_of(wide / new_width / width, high / new_height / height);
  add_projection(step, drawing, shift_of(0.5, 0.5) * from_square(c) * shown * shift_of(-0.5, -0.5),
                 new_height, new_width);
}

}  // namespace

extern const Effect kAffineEffect{
    .name = "affine", .draw = draw_affine, .locate = locate_projection};
extern const Effect kQuarterTurnsEffect{.name = "quarter_turns",
                                        .draw = draw_quarter_turns,
                                        .locate = locate_projection,
                                        .picks = true};
extern const Effect kPerspectiveInEffect{.name = "perspective_in",
                                         .draw = draw_perspective_in,
                                         .locate = locate_projection,
                                         .bends = true};
extern const Effect kPerspectiveOutEffect{.name = "perspective_out",
                                          .draw = draw_perspective_out,
                                          .locate = locate_projection,
                                          .bends = true};

}  // namespace tfreel
