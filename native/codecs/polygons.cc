#include <algorithm>
#include <cmath>

#include "codecs/sparse_mask.h"

namespace tfreel {
namespace {

// The first pixel whose centre is not before that coordinate.
int first_pixel(double coordinate, int side) {
  // This rounds up without the call that std::ceil is on a plain x86-64.
  const double shifted = std::clamp<double>(coordinate, 0, side) - 0.5;
  const int whole = static_cast<int>(shifted);
  return whole + (whole < shifted);
}

// Not a number counts as zero, and no product of two coordinates overflows.
double coordinate_at(const std::vector<double>& polygon, size_t i) {
  const double value = polygon[i < polygon.size() ? i : i - polygon.size()];
  return std::isnan(value) ? 0 : std::clamp(value, -1e100, 1e100);
}

Rectangle bounds_of(std::span<const std::vector<double>> polygons, int height, int width) {
  int top = height, left = width, bottom = 0, right = 0;
  for (const auto& polygon : polygons) {
    for (size_t i = 0; i < polygon.size(); i += 2) {
      const int x = first_pixel(coordinate_at(polygon, i), width);
      const int y = first_pixel(coordinate_at(polygon, i + 1), height);
      top = std::min(top, y), bottom = std::max(bottom, y);
      left = std::min(left, x), right = std::max(right, x);
    }
  }
  return top < bottom && left < right ? Rectangle{top, left, bottom - top, right - left}
                                      : Rectangle{};
}

}  // namespace

Patch fill_polygons(std::span<const std::vector<double>> polygons, int height, int width) {
  Patch patch{height, width, bounds_of(polygons, height, width), {}};
  const auto stride = static_cast<size_t>(patch.area.width);
  patch.pixels.resize(stride * patch.area.height);
  std::vector<uint8_t> flips;
  for (const auto& polygon : polygons) {
    const Rectangle own =
        polygons.size() == 1 ? patch.area : bounds_of({&polygon, 1}, height, width);
    if (!own.height) continue;
    const auto line = static_cast<size_t>(own.width) + 1;
    flips.assign(line * own.height, 0);
    for (size_t i = 0; i < polygon.size(); i += 2) {
      const double x0 = coordinate_at(polygon, i), y0 = coordinate_at(polygon, i + 1);
      const double x1 = coordinate_at(polygon, i + 2), y1 = coordinate_at(polygon, i + 3);
      const int bottom = first_pixel(std::max(y0, y1), height);
      for (int y = first_pixel(std::min(y0, y1), height); y < bottom; ++y) {
        const int x = first_pixel(x0 + (y + 0.5 - y0) * (x1 - x0) / (y1 - y0), width);
        flips[(y - own.top) * line + std::clamp(x - own.left, 0, own.width)] ^= 1;
      }
    }
    for (int y = 0; y < own.height; ++y) {
      uint8_t* to = &patch.pixels[(own.top - patch.area.top + y) * stride];
      to += own.left - patch.area.left;
      uint8_t inside = 0;
      for (int x = 0; x < own.width; ++x) to[x] |= inside ^= flips[y * line + x];
    }
  }
  return patch;
}

}  // namespace tfreel
