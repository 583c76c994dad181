#include "ops/neighbours.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/cpu.h"
#include "effects/effect.h"
#include "ops/filter.h"
#include "ops/pixel_math.h"
#include "ops/remap.h"

namespace tfreel {
namespace {

// The taps of a block of pixels, each part in an array of its own.
template <int kTaps>
struct TapBlock {
  static constexpr int kSize = 128;

  void put(int pixel, const WarpTaps<kTaps>& taps, int width) {
    TFREEL_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      offsets[k][pixel] = taps.rows[k] * width + taps.columns[0];
      shifts[k][pixel] = 8 * (taps.columns[k] - taps.columns[0]);
      down[k][pixel] = taps.down[k];
      across[k][pixel] = taps.across[k];
    }
    coverages[pixel] = taps.coverage;
  }

  int level(int pixel, float fill) const {
    WarpTaps<kTaps> taps;
    TFREEL_UNROLL
    for (int k = 0; k < kTaps; ++k)
      taps.down[k] = down[k][pixel], taps.across[k] = across[k][pixel];
    taps.coverage = coverages[pixel];
    return Warp::level(taps.sum(fill, [&](int j, int i) {
      const uint32_t word = i ? words[j][pixel] >> shifts[i][pixel] : words[j][pixel];
      return static_cast<float>(static_cast<int>(word & 255));
    }));
  }

  int offsets[kTaps][kSize], shifts[kTaps][kSize];
  float down[kTaps][kSize], across[kTaps][kSize], coverages[kSize];
  uint32_t words[kTaps][kSize];  // each holds one row of a pixel's square
  uint8_t levels[kSize];
};

// Only the loads are done one by one.
template <int kTaps, class Map>
void warp_planes(const Planes& from, const Map& map, const Op& op, const Planes& to) {
  vectorised([from, to, warp = map, fill = op.fill] {
    TapBlock<kTaps> block;
    for (int y = 0; y < to.shape.height; ++y) {
      warp.start_row(y);
      for (int left = 0; left < to.shape.width; left += block.kSize) {
        const int count = lesser(block.kSize, to.shape.width - left);
        for (int i = 0; i < count; ++i)
          block.put(i, warp.template taps<kTaps>(y, left + i), warp.width);
        for (int c = 0; c < to.shape.channels; ++c) {
          const uint8_t* plane = from.plane(c);
          if constexpr (kTaps == 1) {  // nothing is blended, so bytes will do
            for (int i = 0; i < count; ++i) block.levels[i] = plane[block.offsets[0][i]];
            const auto outside = static_cast<uint8_t>(fill.level(c));
            uint8_t* const out = to.row(c, y) + left;
            for (int i = 0; i < count; ++i) {
              const uint8_t level = block.levels[i];
              out[i] = block.coverages[i] > 0 ? level : outside;
            }
            continue;
          }
          for (int i = 0; i < count; ++i) {
            for (int j = 0; j < kTaps; ++j) {
              block.words[j][i] = load<uint32_t>(plane + block.offsets[j][i]);
            }
          }
          const float padding = fill.level(c);
          for (int i = 0; i < count; ++i)
            block.levels[i] = static_cast<uint8_t>(block.level(i, padding));
          std::memcpy(to.row(c, y) + left, block.levels, static_cast<size_t>(count));
        }
      }
    }
  });
}

// Exchanges the rows and the columns of 8 x 8 bytes.
void transpose_block(uint64_t* rows) {
  constexpr uint64_t kMasks[] = {0x00FF00FF00FF00FF, 0x0000FFFF0000FFFF, 0x00000000FFFFFFFF};
  TFREEL_UNROLL
  for (int stage = 0; stage < 3; ++stage) {
    const int apart = 1 << stage;
    TFREEL_UNROLL
    for (int i = 0; i < 8; ++i) {
      if (i & apart) continue;
      const uint64_t change = (rows[i] >> 8 * apart ^ rows[i + apart]) & kMasks[stage];
      rows[i] ^= change << 8 * apart, rows[i + apart] ^= change;
    }
  }
}

// False unless the map is a quarter turn or a transposition, of at least one block.
bool turn_planes(const Planes& from, const Remap& map, const Planes& to) {
  const int height = to.shape.height, width = to.shape.width;
  if (!map.op->effect->picks || height != map.width || width != map.height) return false;
  map.start_row(0);
  if (lesser(height, width) < 8 || std::abs(map.xs[0] - map.xs[width - 1]) > 0.5f) return false;
  const bool is_upwards = map.ys[0] > 1, is_leftwards = map.xs[0] > 1;
  for (int c = 0; c < to.shape.channels; ++c) {
    for (int next_x = 0; next_x < width; next_x += 8) {
      for (int next_column = 0; next_column < height; next_column += 8) {
        const int x = lesser(next_x, width - 8), column = lesser(next_column, height - 8);
        uint64_t rows[8];
        for (int i = 0; i < 8; ++i)
          rows[i] = load<uint64_t>(from.row(c, is_upwards ? width - 1 - x - i : x + i) + column);
        transpose_block(rows);
        for (int i = 0; i < 8; ++i)
          std::memcpy(to.row(c, is_leftwards ? height - 1 - column - i : column + i) + x, rows + i,
                      8);
      }
    }
  }
  return true;
}

// A bilinear zoom and shift, in `warp_planes`'s own order of arithmetic. A source row is blended
// across once, however many output rows use it.
void zoom_planes(const Planes& from, const Op& op, const Planes& to) {
  const Warp warp(op);
  std::vector<int> columns;
  std::vector<float> lefts, rights, coverages;
  int first = 0;  // the columns that show the source are one run, with fill on both sides
  for (int x = 0; x < to.shape.width; ++x) {
    int own[2];
    float weights[2];
    if (const float coverage = warp.across<2>(x, own, weights); coverage > 0) {
      if (columns.empty()) first = x;
      columns.insert(columns.end(), own, own + 2);
      lefts.push_back(weights[0]), rights.push_back(weights[1]), coverages.push_back(coverage);
    }
  }
  const size_t width = lefts.size();
  const Picker picker(std::move(columns));
  std::vector<uint16_t> picked(width + 8);
  std::vector<float> blended(2 * width);  // an even row and an odd one
  const auto blend_across = [&picker, width, pairs = picked.data(), left = lefts.data(),
                             right = rights.data()](const uint8_t* row, float* __restrict line) {
    picker.run(row, reinterpret_cast<uint8_t*>(pairs));
    for (size_t x = 0; x < width; ++x) {
      const int pair = pairs[x];
      line[x] = static_cast<float>(pair & 255) * left[x] + static_cast<float>(pair >> 8) * right[x];
    }
  };
  vectorised([=, lines = blended.data(), across = coverages.data(), fill = op.fill] {
    for (int c = 0; c < to.shape.channels; ++c) {
      int held[2] = {-1, -1};
      for (int y = 0; y < to.shape.height; ++y) {
        int rows[2];
        float down[2];
        const float coverage = warp.down<2>(y, rows, down), padding = fill.level(c);
        std::memset(to.row(c, y), fill.level(c), static_cast<size_t>(to.shape.width));
        if (coverage == 0) continue;
        for (const int row : rows) {
          if (std::exchange(held[row % 2], row) != row)
            blend_across(from.row(c, row), lines + row % 2 * width);
        }
        const float *upper = lines + rows[0] % 2 * width, *lower = lines + rows[1] % 2 * width;
        uint8_t* __restrict out = to.row(c, y) + first;
        for (size_t x = 0; x < width; ++x) {
          const float shown = greater(coverage * across[x], warp.least_coverage());
          const float total = upper[x] * down[0] + lower[x] * down[1];
          // A blend of levels needs no clamping.
          out[x] = static_cast<uint8_t>(round_to_even((total - padding) * shown + padding));
        }
      }
    }
  });
}

// Shows `size` values from `first` on, which may lie outside the row.
template <class Outside>
void pad_row(const uint8_t* row, int width, int first, int size, uint8_t* to, Outside outside) {
  const int begin = within(-first, 0, size), end = within(width - first, begin, size);
  for (int i = 0; i < begin; ++i) to[i] = row[outside(first + i)];
  if (end > begin) std::memcpy(to + begin, row + first + begin, static_cast<size_t>(end - begin));
  for (int i = end; i < size; ++i) to[i] = row[outside(first + i)];
}

}  // namespace

std::vector<int16_t> gaussian_weights(int size, float sigma) {
  std::vector<double> bell(static_cast<size_t>(size / 2 + 1));
  double total = 0;
  for (size_t i = 0; i < bell.size(); ++i) {
    const double distance = static_cast<double>(i) / sigma;
    total += (i ? 2 : 1) * (bell[i] = std::exp(-distance * distance / 2));
  }
  // Rounding the running sum from the rim inwards keeps the bell's mass and its symmetry.
  std::vector<int16_t> weights;
  double so_far = 0;
  int given = 0;
  for (size_t i = bell.size() - 1; i > 0; --i) {
    so_far += bell[i] / total * kWeightOne;
    // A rim of under a quarter of a level in all is not worth its taps.
    if (so_far < kWeightOne / 2048.0) continue;
    const int due = static_cast<int>(so_far + 0.5);
    weights.push_back(static_cast<int16_t>(due - given));
    given = due;
  }
  const size_t radius = weights.size();
  weights.push_back(static_cast<int16_t>(kWeightOne - 2 * given));
  for (size_t i = radius; i > 0; --i) weights.push_back(weights[i - 1]);
  weights.push_back(0);
  return weights;
}

void warp(const Planes& from, const Op& op, const Planes& to) {
  const int taps = taps_of(op.interpolation);
  const auto by = [&]<class Map>(const Map& map) {
    (taps == 1   ? warp_planes<1, Map>
     : taps == 2 ? warp_planes<2, Map>
                 : warp_planes<4, Map>)(from, map, op, to);
  };
  if (op.kind == OpKind::kRemap) {
    const RemapRows rows(op);
    if (!turn_planes(from, rows.remap, to)) by(rows.remap);
    return;
  }
  taps == 2 && Warp(op).is_separable() ? zoom_planes(from, op, to) : by(Warp(op));
}

void pad(const Planes& from, const Op& op, const Planes& to) {
  for (int c = 0; c < to.shape.channels; ++c) {
    for (int y = 0; y < op.height; ++y) {
      const uint8_t* row = from.row(c, unpad(op, y - op.area.top, op.source_height));
      pad_row(row, op.source_width, -op.area.left, op.width, to.row(c, y),
              [&](int x) { return unpad(op, x, op.source_width); });
    }
  }
}

// Across, rounded to bytes, and then down. Both are the resize's blend of rows.
void blur(const Planes& from, const Op& op, const Planes& to, Scratch& scratch) {
  const std::vector<int16_t> across = gaussian_weights(op.area.width, op.amount);
  const std::vector<int16_t> down = gaussian_weights(op.area.height, op.amount);
  const int reach_x = static_cast<int>(across.size() / 2) - 1;
  const int reach_y = static_cast<int>(down.size() / 2) - 1;
  const auto width = static_cast<size_t>(op.width);
  uint8_t* const line = scratch.reserve(width * (op.height + 2 * reach_y + 1) + 2 * reach_x);
  const auto row = [&](int y) { return line + 2 * reach_x + width * (1 + reach_y + y); };
  for (int c = 0; c < to.shape.channels; ++c) {
    for (int y = 0; y < op.height; ++y) {
      pad_row(from.row(c, y), op.width, -reach_x, op.width + 2 * reach_x, line,
              [&](int x) { return mirrored(x, op.width, 1); });
      blend_rows(line, 1, across.data(), across.size() - 1, width, row(y));
    }
    for (int i = 1; i <= reach_y; ++i) {
      for (const int y : {-i, op.height - 1 + i}) {
        std::memcpy(row(y), row(mirrored(y, op.height, 1)), width);
      }
    }
    for (int y = 0; y < op.height; ++y) {
      blend_rows(row(y - reach_y), width, down.data(), down.size() - 1, width, to.row(c, y));
    }
  }
}

void sharpen(const Planes& from, const Op& op, const Planes& to) {
  std::memcpy(to.data, from.data, from.shape.size());
  const auto line = [width = op.width, factor = op.amount](const uint8_t* __restrict row,
                                                           uint8_t* __restrict out) {
    const uint8_t *above = row - width, *below = row + width;
    for (int x = 1; x < width - 1; ++x) {
      const int around = above[x - 1] + above[x] + above[x + 1] + row[x - 1] + row[x + 1] +
                         below[x - 1] + below[x] + below[x + 1];
      out[x] = static_cast<uint8_t>(sharpen(row[x], around, factor));
    }
  };
  vectorised([=] {
    for (int c = 0; c < from.shape.colours(); ++c) {
      for (int y = 1; y < from.shape.height - 1; ++y) line(from.row(c, y), to.row(c, y));
    }
  });
}

}  // namespace tfreel
