// Contrast-limited adaptive histogram equalisation (Zuiderveld, 1994), of the lightness. The values
// are the range of the limit; `height` and `width` count the tiles.
#include "effects/effect.h"
#include "effects/lab.h"
#include "ops/pixel_math.h"

namespace tfreel {
namespace {

void draw_clahe(const Step& step, Draws& draws, Drawing& drawing) {
  drawing.add_paint(step, {draw_between(step, 0, draws), 1.0 * step.height, 1.0 * step.width});
}

// What passes the limit is spread over all levels.
void equalise_tile(int* counts, int area, float limit, uint8_t* table) {
  const int most = greater(static_cast<int>(lesser(limit, 256.0f) * 1.0 * area / 256), 1);
  int excess = 0;
  for (int level = 0; level < 256; ++level) {
    excess += greater(counts[level] - most, 0);
    counts[level] = lesser(counts[level], most);
  }
  for (int i = 0, rest = excess % 256; i < rest; ++i) ++counts[i * (256 / rest)];
  const float share = 255.0f / static_cast<float>(area);
  for (int level = 0, sum = 0; level < 256; ++level) {
    sum += counts[level] + excess / 256;
    table[level] =
        static_cast<uint8_t>(lesser(round_to_even(static_cast<float>(sum) * share), 255));
  }
}

// The two tiles between whose middles a pixel lies, and the weight of the second.
struct TilePair {
  TilePair(int pixel, int side, int count) {
    const float place = static_cast<float>(pixel) * (1.0f / static_cast<float>(side)) - 0.5f;
    const int before = round_down(place);
    first = within(before, 0, count - 1), second = lesser(before + 1, count - 1);
    weight = place - static_cast<float>(before);
  }
  int first, second;
  float weight;
};

void equalise_plane(uint8_t* plane, int height, int width, const Op& op, Scratch& spare) {
  const int down = static_cast<int>(op.values[1]), across = static_cast<int>(op.values[2]);
  // Tiles that do not fit reach into a mirror of the picture.
  const int more = height % down || width % across;
  const int high = height / down + more, wide = width / across + more;
  uint8_t* const tables = spare.reserve(size_t{256} * down * across);
  for (int tile = 0; tile < down * across; ++tile) {
    int counts[256] = {};
    const int top = tile / across * high, left = tile % across * wide,
              inside = lesser(left + wide, width);
    for (int y = top; y < top + high; ++y) {
      const uint8_t* row = plane + static_cast<size_t>(mirrored(y, height, 1)) * width;
      for (int x = left; x < inside; ++x) ++counts[row[x]];
      for (int x = greater(left, inside); x < left + wide; ++x)
        ++counts[row[mirrored(x, width, 1)]];
    }
    equalise_tile(counts, high * wide, op.values[0], tables + 256 * tile);
  }
  std::vector<TilePair> columns;
  for (int x = 0; x < width; ++x) columns.emplace_back(x, wide, across);
  for (int y = 0; y < height; ++y) {
    const TilePair rows(y, high, down);
    const uint8_t *upper = tables + 256 * across * rows.first,
                  *lower = tables + 256 * across * rows.second;
    for (const auto [first, second, weight] : columns) {
      const int left = 256 * first + *plane, right = 256 * second + *plane;
      const float above = upper[left] + (upper[right] - upper[left]) * weight;
      const float below = lower[left] + (lower[right] - lower[left]) * weight;
      *plane++ = static_cast<uint8_t>(above + (below - above) * rows.weight + 0.5f);
    }
  }
}

void paint_clahe(const Op& op, const Canvas<uint8_t>& image) {
  if (image.colours() == 3) to_lab(image.data, image.shape.area());
  equalise_plane(image.data, image.shape.height, image.shape.width, op, image.spare);
  if (image.colours() == 3) from_lab(image.data, image.shape.area());
}

}  // namespace

extern const Effect kClaheEffect{"clahe", draw_clahe, paint_clahe};

}  // namespace tfreel
