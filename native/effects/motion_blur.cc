// Averages along a short line. The values are the ranges of the kernel's odd side, of the angle in
// degrees and of the direction, and whether the line may miss the middle.
#include <set>

#include "effects/effect.h"
#include "ops/pixel_math.h"

namespace tfreel {
namespace {

void draw_motion_blur(const Step& step, Draws& draws, Drawing& drawing) {
  const int side = 2 * draw_whole(step.values.at(0) / 2, step.values.at(1) / 2, draws) + 1;
  const double angle = radians(draw_between(step, 2, draws)),
               direction = draw_between(step, 4, draws);
  const double shift = step.values.at(6) / 2, x = draws.between(-shift, shift),
               y = draws.between(-shift, shift);
  // The line's ends, as shares of the kernel's reach. A direction shortens it on one side.
  const double from = greater(direction, 0.0) - 1, to = lesser(direction, 0.0) + 1;
  const double across = std::cos(angle), down = std::sin(angle);
  drawing.add_paint(step, {x + across * from, y + down * from, x + across * to, y + down * to})
      .area = {0, 0, side, side};
}

// Each pixel of the kernel that the line meets, as a row and a column.
std::set<std::pair<int, int>> pixels_of_line(const Op& op, int reach) {
  std::set<std::pair<int, int>> pixels;
  for (int i = 0; i <= 2 * reach; ++i) {
    const auto along = [&, t = 0.5 * i / greater(reach, 1)](int axis) {
      const double share = op.values[axis] + t * (op.values[2 + axis] - op.values[axis]);
      return within(round_even(reach + reach * share), 0, 2 * reach);
    };
    pixels.emplace(along(1), along(0));
  }
  return pixels;
}

template <class T>
void paint_motion_blur(const Op& op, const Canvas<T>& image) {
  const int reach = op.area.width / 2, height = image.shape.height, width = image.shape.width;
  const size_t stride = width + 2 * reach;
  const auto pixels = pixels_of_line(op, reach);
  T* const padded =
      reinterpret_cast<T*>(image.spare.reserve(stride * (height + 2 * reach) * sizeof(T)));
  std::vector<float> sums(static_cast<size_t>(width));
  for (int c = 0; c < image.colours(); ++c) {
    for (int y = -reach; y < height + reach; ++y) {
      const T* row = image.row(c, mirrored(y, height, 1));
      T* const line = padded + stride * (y + reach) + reach;
      std::copy_n(row, width, line);
      for (int k = 1; k <= reach; ++k) {
        for (const int x : {-k, width - 1 + k}) line[x] = row[mirrored(x, width, 1)];
      }
    }
    vectorised([=, &pixels, to = image.plane(c), sum = sums.data()] {
      const float share = 1.0f / static_cast<float>(pixels.size());
      for (size_t y = 0; y < static_cast<size_t>(height); ++y) {
        std::fill_n(sum, width, 0.0f);
        for (const auto& [down, across] : pixels) {
          const T* __restrict from = padded + stride * (y + down) + across;
          for (int x = 0; x < width; ++x) sum[x] += from[x];
        }
        T* __restrict out = to + y * width;
        for (int x = 0; x < width; ++x) {
          out[x] = static_cast<T>(std::is_integral_v<T> ? sum[x] * share + 0.5f : sum[x] * share);
        }
      }
    });
  }
}

}  // namespace

extern const Effect kMotionBlurEffect{"motion_blur", draw_motion_blur, paint_motion_blur<uint8_t>,
                                      paint_motion_blur<float>};

}  // namespace tfreel
