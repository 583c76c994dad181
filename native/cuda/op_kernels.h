// The ops, a thread a pixel, around the arithmetic that the CPU's loops use too.
#pragma once

#include "cuda/tasks.h"
#include "ops/pixel_math.h"
#include "ops/taps.h"
#include "ops/warp_math.h"

namespace tfreel::cuda {

inline int channel_of(uint32_t pixel, int c) { return static_cast<int>(pixel >> 8 * c & 255); }

inline Rgb colours_of(uint32_t pixel) {
  return {channel_of(pixel, 0), channel_of(pixel, 1), channel_of(pixel, 2)};
}

// Replaces the first `count` channels with what `level(c)` gives.
template <class Level>
uint32_t with_channels(uint32_t pixel, int count, Level level) {
  TFREEL_UNROLL
  for (int c = 0; c < kMaxChannels; ++c) {
    if (c < count) pixel = (pixel & ~(255u << 8 * c)) | static_cast<uint32_t>(level(c)) << 8 * c;
  }
  return pixel;
}

template <class T>
void add_at_once(T* total, T amount) {
#ifdef __CUDACC_RTC__
  atomicAdd(total, amount);
#else
  *total += amount;
#endif
}

// Weighted sums of whole pixels, as a resize and a blur make them.
struct PixelSum {
  void add(uint32_t pixel, int weight) {
    TFREEL_UNROLL
    for (int c = 0; c < kMaxChannels; ++c) sums[c] += channel_of(pixel, c) * weight;
  }
  uint32_t pixel() const {
    return with_channels(0, kMaxChannels,
                         [&](int c) { return level_of_sum(kWeightOne / 2 + sums[c]); });
  }

  int sums[kMaxChannels] = {};
};

inline int* taps_at(const Context& context, const TapList& list, int slot) {
  return context.at<int>(list.place + static_cast<uint32_t>(slot * list.stride));
}

inline void make_taps(const Context& context, int i) {
  const auto& task = context.description<ResampleTask>();
  const int rows = task.plan.y.end - task.plan.y.begin, pixel = i < rows ? i : i - rows;
  const Axis& axis = i < rows ? task.plan.y : task.plan.x;
  const int slot = axis.flipped ? axis.end - axis.begin - 1 - pixel : pixel;
  int* entry = taps_at(context, i < rows ? task.down : task.across, slot);
  const Interval run = Taps(axis).run(pixel, reinterpret_cast<int16_t*>(entry + 2));
  entry[0] = run.low;
  entry[1] = run.high - run.low;
}

// Down first, rounded to bytes, and then across: the order of the CPU's renderer.
inline void resample(const Context& context, int i) {
  const auto& task = context.description<ResampleTask>();
  const CropPlan& plan = task.plan;
  const int y = i / plan.x.size, x = i % plan.x.size;
  uint32_t& out = context.at<uint32_t>(task.to)[y * task.to_width + x];
  if (y < plan.y.begin || y >= plan.y.end || x < plan.x.begin || x >= plan.x.end) {
    out = with_channels(0, task.channels, [&](int c) { return plan.fill.level(c); });
    return;
  }
  const int* down = taps_at(context, task.down, y - plan.y.begin);
  const int* across = taps_at(context, task.across, x - plan.x.begin);
  const Surface from = task.from;
  const uint8_t* bytes = context.at<uint8_t>(from.place);
  const int corner = (down[0] - from.top) * from.width + across[0] - from.left;
  PixelSum sum;
  for (int u = 0; u < across[1]; ++u) {
    PixelSum column;
    for (int v = 0; v < down[1]; ++v) {
      const int at = corner + v * from.width + u;
      const uint32_t pixel =
          from.step == 4
              ? reinterpret_cast<const uint32_t*>(bytes)[at]
              : with_channels(0, from.step, [&](int c) { return bytes[at * from.step + c]; });
      column.add(pixel, reinterpret_cast<const int16_t*>(down + 2)[v]);
    }
    sum.add(column.pixel(), reinterpret_cast<const int16_t*>(across + 2)[u]);
  }
  out = sum.pixel();
}

inline void clear_summary(const Context& context, int i) {
  Summary& summary = *context.at<Summary>(context.description<OpTask>().summary);
  summary.histograms[i / 256][i % 256] = 0;
  if (i == 0) summary.grey_sum = 0;
}

inline void count_levels(const Context& context, int i) {
  const auto& task = context.description<OpTask>();
  Summary& summary = *context.at<Summary>(task.summary);
  const bool wants_mean = context.at<Op>(task.ops)->kind == OpKind::kContrast;
  uint64_t sum = 0;
  for (uint64_t at = static_cast<uint64_t>(i); at < task.shape.area(); at += context.task.threads) {
    const uint32_t pixel = context.at<uint32_t>(task.from)[at];
    if (wants_mean) {
      const int grey =
          task.shape.colours() == 3 ? grey_of(colours_of(pixel)) : channel_of(pixel, 0);
      sum += static_cast<uint64_t>(grey);
    } else {
      for (int c = 0; c < task.shape.colours(); ++c) {
        add_at_once(&summary.histograms[c][channel_of(pixel, c)], 1u);
      }
    }
  }
  if (wants_mean) add_at_once(&summary.grey_sum, sum);
}

inline void make_tables(const Context& context, int channel) {
  const auto& task = context.description<OpTask>();
  Summary& summary = *context.at<Summary>(task.summary);
  const OpKind kind = context.at<Op>(task.ops)->kind;
  if (kind != OpKind::kContrast) {
    make_table(kind, summary.histograms[channel], summary.tables[channel]);
  } else if (channel == 0) {
    summary.mean_grey = mean_of(summary.grey_sum, task.shape.area());
  }
}

inline void map_pixels(const Context& context, int i) {
  const auto& task = context.description<OpTask>();
  const Summary* summary = context.at<Summary>(task.summary);
  uint32_t pixel = context.at<uint32_t>(task.from)[i];
  Shape shape = task.shape;
  for (int number = 0; number < task.count; ++number) {
    const Op& op = context.at<Op>(task.ops)[number];
    const Shape after = shape.after(op);
    if (op.kind == OpKind::kAutocontrast || op.kind == OpKind::kEqualize) {
      pixel = with_channels(pixel, shape.colours(),
                            [&](int c) { return summary->tables[c][channel_of(pixel, c)]; });
    } else if (op.kind < OpKind::kSaturation) {
      const float mean = op.kind == OpKind::kContrast ? summary->mean_grey : 0;
      pixel = with_channels(pixel, shape.colours(), [&](int c) {
        return map_level(op.kind, op.amount, mean, channel_of(pixel, c));
      });
    } else if (shape.colours() == 3) {
      const Rgb mapped = map_colour(op.kind, op.amount, colours_of(pixel));
      pixel = with_channels(pixel, 3, [&](int c) {
        return c == 0 ? mapped.r : c == 1 ? mapped.g : mapped.b;
      });
    } else if (after.channels > shape.channels) {
      pixel = (pixel & 255) * 0x010101u;
    }
    shape = after;
  }
  context.at<uint32_t>(task.to)[i] = pixel;
}

template <int kTaps>
uint32_t warp_pixel(const Op& op, int channels, const uint32_t* from, int y, int x) {
  const WarpTaps<kTaps> taps = Warp(op).taps<kTaps>(y, x);
  return with_channels(0, channels, [&](int c) {
    return Warp::level(taps.sum(op.fill.level(c), [&](int j, int k) {
      return static_cast<float>(
          channel_of(from[taps.rows[j] * op.source_width + taps.columns[k]], c));
    }));
  });
}

inline uint32_t blur_pixel(const Context& context, const OpTask& task, const uint32_t* from, int y,
                           int x) {
  const int16_t* weights = context.at<int16_t>(task.weights) + task.reach;
  const int size = task.is_across ? task.shape.width : task.shape.height;
  const int own = task.is_across ? x : y, step = task.is_across ? 1 : task.shape.width;
  const uint32_t* line = from + (y * task.shape.width + x - own * step);
  PixelSum sum;
  for (int k = -task.reach; k <= task.reach; ++k) {
    const int at = own + k >= 0 && own + k < size ? own + k : mirrored(own + k, size, 1);
    sum.add(line[at * step], weights[k]);
  }
  return sum.pixel();
}

inline uint32_t sharpen_pixel(const Op& op, int colours, const uint32_t* at, int y, int x) {
  if (y == 0 || x == 0 || y == op.height - 1 || x == op.width - 1) return *at;
  PixelSum around;
  for (int k = 0; k < 9; ++k) around.add(at[(k / 3 - 1) * op.width + k % 3 - 1], k != 4);
  return with_channels(
      *at, colours, [&](int c) { return sharpen(channel_of(*at, c), around.sums[c], op.amount); });
}

inline uint32_t pixel_after(const Context& context, const OpTask& task, int i) {
  const Op& op = *context.at<Op>(task.ops);
  const uint32_t* from = context.at<uint32_t>(task.from);
  const int y = i / op.width, x = i % op.width, channels = task.shape.channels;
  switch (op.kind) {
    case OpKind::kWarp:
      if (taps_of(op.interpolation) == 1) return warp_pixel<1>(op, channels, from, y, x);
      if (taps_of(op.interpolation) == 2) return warp_pixel<2>(op, channels, from, y, x);
      return warp_pixel<4>(op, channels, from, y, x);
    case OpKind::kPad:
      return from[unpad(op, y - op.area.top, op.source_height) * op.source_width +
                  unpad(op, x - op.area.left, op.source_width)];
    case OpKind::kBlur: return blur_pixel(context, task, from, y, x);
    case OpKind::kSharpness: return sharpen_pixel(op, task.shape.colours(), from + i, y, x);
    default:
      if (!op.area.holds(y, x)) return from[i];
      return with_channels(0, channels, [&](int c) { return erased_level(op, c, y, x); });
  }
}

inline void apply_op(const Context& context, int i) {
  const auto& task = context.description<OpTask>();
  context.at<uint32_t>(task.to)[i] = pixel_after(context, task, i);
}

inline uint32_t load_element(uint64_t address, Element element, uint64_t index) {
  if (size_of(element) == 1) return reinterpret_cast<const uint8_t*>(address)[index];
  if (size_of(element) == 2) return reinterpret_cast<const uint16_t*>(address)[index];
  return reinterpret_cast<const uint32_t*>(address)[index];
}

inline void store_element(uint64_t address, Element element, uint64_t index, uint32_t bits) {
  if (size_of(element) == 1)
    reinterpret_cast<uint8_t*>(address)[index] = static_cast<uint8_t>(bits);
  if (size_of(element) == 2)
    reinterpret_cast<uint16_t*>(address)[index] = static_cast<uint16_t>(bits);
  if (size_of(element) == 4) reinterpret_cast<uint32_t*>(address)[index] = bits;
}

inline void put_output(const Context& context, int i) {
  const auto& task = context.description<OpTask>();
  const auto* levels = reinterpret_cast<const uint32_t*>(context.memory + context.task.levels);
  const int y = i / task.padded.width, x = i % task.padded.width;
  const bool is_inside = y < task.shape.height && x < task.shape.width;
  const uint32_t pixel = is_inside ? context.at<uint32_t>(task.from)[y * task.shape.width + x] : 0;
  const Op* erased = nullptr;
  for (int number = 0; number < task.count; ++number) {
    const Op* op = context.at<Op>(task.ops) + number;
    if (op->area.holds(y, x)) erased = op;
  }
  for (int c = 0; c < task.shape.channels; ++c) {
    const int level = channel_of(pixel, c);
    const uint32_t bits = erased ? erased_bits(*erased, task.element, c, y, x)
                          : task.element == Element::kUint8 ? static_cast<uint32_t>(level)
                                                            : levels[256 * c + level];
    const uint64_t index =
        task.planar ? c * task.padded.area() + i : uint64_t{1} * i * task.shape.channels + c;
    store_element(context.task.output, task.element, index, is_inside ? bits : 0);
  }
}

// A thread takes one element of every image, so that the batch can change in place.
inline void mix_batch(const Context& context, int i) {
  const auto& task = context.description<MixTask>();
  const int pixel = task.planar ? static_cast<int>(i % task.shape.area()) : i / task.shape.channels;
  if (task.is_cut && !task.area.holds(pixel / task.shape.width, pixel % task.shape.width)) return;
  const uint64_t address = context.task.output, size = task.shape.size();
  uint32_t before = load_element(address, task.element, (task.rows - 1) * size + i);
  for (uint64_t at = static_cast<uint64_t>(i); at < task.rows * size; at += size) {
    const uint32_t own = load_element(address, task.element, at);
    store_element(address, task.element, at,
                  task.is_cut ? before : mix(task.element, own, before, task.weights));
    before = own;
  }
}

}  // namespace tfreel::cuda
