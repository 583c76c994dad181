// Resizing, warping, padding and blurring planes of real numbers. Every sum has a fixed order, so
// that all processors give the same bytes.
#pragma once

#include <algorithm>
#include <cmath>

#include "ops/pixel_math.h"
#include "ops/remap.h"
#include "ops/wide_planes.h"

namespace tfreel::wide {

inline bool is_picked(const Axis& axis) {
  return axis.begin >= axis.end || is_nearest(axis.interpolation) ||
         (axis.scale() == 1 && axis.from == std::floor(axis.from));
}

// Whether an op makes values that its source does not have.
inline bool blends(const Op& op) {
  if (op.kind == OpKind::kResample) return !is_picked(op.crop.y) || !is_picked(op.crop.x);
  return op.kind == OpKind::kBlur || (is_warp(op.kind) && !is_nearest(op.interpolation));
}

// For each pixel of an axis's content, where its run of source pixels starts, and their weights.
template <class Real>
struct Runs {
  Runs(const Axis& axis, int origin) : size(axis.end - axis.begin), starts(size) {
    const Taps taps(axis);
    length = is_picked(axis) ? 1 : taps.longest;
    weights.resize(static_cast<size_t>(length) * size);
    for (int pixel = 0; pixel < size; ++pixel) {
      const int slot = axis.flipped ? size - 1 - pixel : pixel;
      const int only = taps.nearest(pixel);
      const auto [first, last] = length == 1 ? Interval{only, only + 1} : taps.sources(pixel);
      const int start = lesser(first, taps.needed.high - length);
      starts[slot] = start - origin;
      double total = 0;
      for (int at = first; at < last; ++at) total += taps.weight(at, taps.center(pixel));
      for (int at = first; at < last; ++at) {
        const double share = last - first > 1 ? taps.weight(at, taps.center(pixel)) / total : 1;
        weights[static_cast<size_t>(at - start) * size + slot] = static_cast<Real>(share);
      }
    }
  }

  void across(const Real* __restrict row, Real* __restrict out) const {
    const int* __restrict at = starts.data();
    const int count = size;
    if (length == 1) {
      for (int x = 0; x < count; ++x) out[x] = row[at[x]];
      return;
    }
    const Real* __restrict left = weights.data(), * __restrict right = left + count;
    for (int x = 0; x < count; ++x) out[x] = row[at[x]] * left[x] + row[at[x] + 1] * right[x];
    for (int k = 2; k < length; ++k) {
      const Real* __restrict own = left + static_cast<size_t>(k) * count;
      for (int x = 0; x < count; ++x) out[x] += row[at[x] + k] * own[x];
    }
  }

  void down(int y, const Real* rows, size_t stride, int count, Real* __restrict out) const {
    const Real* __restrict row = rows + starts[y] * stride;
    if (length == 1) return void(std::copy_n(row, count, out));
    const Real upper = weights[y], lower = weights[size + y];
    for (int x = 0; x < count; ++x) out[x] = row[x] * upper + row[stride + x] * lower;
    for (int k = 2; k < length; ++k) {
      const Real weight = weights[static_cast<size_t>(k) * size + y];
      for (int x = 0; x < count; ++x) out[x] += row[k * stride + x] * weight;
    }
  }

  int size, length;
  std::vector<int> starts;
  std::vector<Real> weights;  // all those of one place in a run lie together
};

// `fills` has a value for each channel.
template <class Real>
void resample(const Planes<Real>& from, const CropPlan& plan, const Real* fills,
              const Planes<Real>& to, Scratch& scratch) {
  for (int c = 0; c < to.shape.channels && (plan.y.is_padded() || plan.x.is_padded()); ++c) {
    std::fill_n(to.plane(c), to.shape.area(), fills[c]);
  }
  if (plan.is_empty()) return;
  const Interval rows = plan.y.needed(), columns = plan.x.needed();
  const Runs<Real> down(plan.y, rows.low), across(plan.x, columns.low);
  const Shape read{rows.high - rows.low, columns.high - columns.low, 1};
  // The pass across is the dearer one, so it runs where there are fewer rows.
  const bool is_across_first = read.height < down.size;
  const Shape between =
      is_across_first ? Shape{read.height, across.size, 1} : Shape{1, read.width, 1};
  Real* const held = Planes<Real>::in(scratch, between).data;
  vectorised([=, &down, &across] {
    const auto stride = static_cast<size_t>(from.shape.width),
               width = static_cast<size_t>(across.size);
    for (int c = 0; c < to.shape.channels; ++c) {
      const Real* first = from.row(c, rows.low - from.top) + columns.low - from.left;
      for (int y = 0; is_across_first && y < read.height; ++y) {
        across.across(first + y * stride, held + y * width);
      }
      for (int y = 0; y < down.size; ++y) {
        Real* out = to.row(c, plan.y.begin + y) + plan.x.begin;
        if (is_across_first) {
          down.down(y, held, width, across.size, out);
        } else if (down.length == 1) {
          across.across(first + down.starts[y] * stride, out);
        } else {
          down.down(y, first, stride, read.width, held);
          across.across(held, out);
        }
      }
    }
  });
}

// The taps of a block of pixels are found once for all channels.
template <int kTaps, class Real, class Map>
void warp(const Planes<Real>& from, const Map& map, const Real* fills, const Planes<Real>& to) {
  constexpr int kBlock = 128;
  vectorised([=, warp = map] {
    int rows[kTaps][kBlock], columns[kTaps][kBlock];
    float down[kTaps][kBlock], across[kTaps][kBlock], coverages[kBlock];
    for (int y = 0; y < to.shape.height; ++y) {
      warp.start_row(y);
      for (int left = 0; left < to.shape.width; left += kBlock) {
        const int count = lesser(kBlock, to.shape.width - left);
        for (int x = 0; x < count; ++x) {
          const WarpTaps<kTaps> taps = warp.template taps<kTaps>(y, left + x);
          TFREEL_UNROLL
          for (int k = 0; k < kTaps; ++k) {
            rows[k][x] = taps.rows[k] * warp.width, columns[k][x] = taps.columns[k];
            down[k][x] = taps.down[k], across[k][x] = taps.across[k];
          }
          coverages[x] = taps.coverage;
        }
        for (int c = 0; c < to.shape.channels; ++c) {
          const Real* __restrict plane = from.plane(c), fill = fills[c];
          Real* __restrict out = to.row(c, y) + left;
          for (int x = 0; x < count; ++x) {
            Real total = 0;
            TFREEL_UNROLL
            for (int j = 0; j < kTaps; ++j) {
              Real line = plane[rows[j][x] + columns[0][x]] * across[0][x];
              TFREEL_UNROLL
              for (int i = 1; i < kTaps; ++i)
                line += plane[rows[j][x] + columns[i][x]] * across[i][x];
              total = j ? total + line * down[j][x] : line * down[j][x];
            }
            // A sum would spoil a value or a fill that is not finite.
            out[x] = kTaps == 2         ? (total - fill) * coverages[x] + fill
                     : coverages[x] > 0 ? total
                                        : fill;
          }
        }
      }
    }
  });
}

template <class Real>
void pad(const Planes<Real>& from, const Op& op, const Planes<Real>& to) {
  std::vector<int> columns(static_cast<size_t>(op.width));
  for (int x = 0; x < op.width; ++x) columns[x] = unpad(op, x - op.area.left, op.source_width);
  for (int c = 0; c < to.shape.channels; ++c) {
    for (int y = 0; y < op.height; ++y) {
      const Real* row = from.row(c, unpad(op, y - op.area.top, op.source_height));
      std::transform(columns.begin(), columns.end(), to.row(c, y), [=](int x) { return row[x]; });
    }
  }
}

template <class Real>
std::vector<Real> bell(int size, double sigma) {
  std::vector<double> heights;
  double total = 0;
  for (int i = -size / 2; i <= size / 2; ++i) {
    total += heights.emplace_back(std::exp(-i * i / (2 * sigma * sigma)));
  }
  std::vector<Real> weights;
  for (const double height : heights) weights.push_back(static_cast<Real>(height / total));
  return weights;
}

template <class Real>
void blur(const Planes<Real>& from, const Op& op, const Planes<Real>& to, Scratch& scratch) {
  const std::vector<Real> down = bell<Real>(op.area.height, op.amount);
  const std::vector<Real> across = bell<Real>(op.area.width, op.amount);
  const int reach_y = op.area.height / 2, reach_x = op.area.width / 2;
  Real* const line = Planes<Real>::in(scratch, {1, op.width + 2 * reach_x, 1}).data + reach_x;
  const auto add = [width = op.width](const Real* __restrict row, Real weight,
                                      Real* __restrict sum) {
    for (int x = 0; x < width; ++x) sum[x] += row[x] * weight;
  };
  vectorised([=, &down, &across, height = op.height, width = op.width] {
    for (int c = 0; c < to.shape.channels; ++c) {
      for (int y = 0; y < height; ++y) {
        std::fill_n(line, width, Real{0});
        for (int k = -reach_y; k <= reach_y; ++k) {
          add(from.row(c, mirrored(y + k, height, 1)), down[reach_y + k], line);
        }
        for (int k = 1; k <= reach_x; ++k) {
          for (const int x : {-k, width - 1 + k}) line[x] = line[mirrored(x, width, 1)];
        }
        std::fill_n(to.row(c, y), width, Real{0});
        for (int k = -reach_x; k <= reach_x; ++k) add(line + k, across[reach_x + k], to.row(c, y));
      }
    }
  });
}

}  // namespace tfreel::wide
