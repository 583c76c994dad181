#include "ops/colour.h"

#include <algorithm>

#include "base/cpu.h"
#include "ops/pixel_math.h"

namespace tfreel {
namespace {

constexpr size_t kStrip = 4096;  // pixels: three planes of them stay in the first-level cache

struct Summary {
  float mean_grey = 0;
  uint8_t tables[3][256];
};

float mean_grey(const Planes& image) {
  const size_t area = image.shape.area(), next = image.shape.colours() == 3 ? area : 0;
  uint64_t total = 0;
  for (size_t at = 0; at < area; at += kStrip) {
    vectorised([&total, r = image.data + at, next, count = std::min(kStrip, area - at)] {
      int sum = 0;
      if (next) {
        for (size_t i = 0; i < count; ++i) sum += grey_of({r[i], r[next + i], r[2 * next + i]});
      } else {
        for (size_t i = 0; i < count; ++i) sum += r[i];
      }
      total += static_cast<uint64_t>(sum);
    });
  }
  return mean_of(total, area);
}

void count_levels(OpKind kind, const uint8_t* plane, size_t area, uint32_t* histogram) {
  if (kind == OpKind::kAutocontrast) {  // only the extremes matter
    return vectorised([=] {
      uint8_t low = 255, high = 0;
      for (size_t i = 0; i < area; ++i) low = lesser(low, plane[i]), high = greater(high, plane[i]);
      histogram[low] = histogram[high] = 1;
    });
  }
  // Neighbours are often equal, and would wait for each other's count.
  uint32_t parts[4][256] = {};
  size_t at = 0;
  for (; at + 4 <= area; at += 4) {
    for (size_t i = 0; i < 4; ++i) ++parts[i][plane[at + i]];
  }
  for (; at < area; ++at) ++histogram[plane[at]];
  for (const auto& part : parts) {
    for (size_t level = 0; level < 256; ++level) histogram[level] += part[level];
  }
}

void summarise(const Planes& image, OpKind kind, Summary& summary) {
  if (kind == OpKind::kContrast) {
    summary.mean_grey = mean_grey(image);
    return;
  }
  for (int c = 0; c < image.shape.colours(); ++c) {
    uint32_t histogram[256] = {};
    count_levels(kind, image.plane(c), image.shape.area(), histogram);
    make_table(kind, histogram, summary.tables[c]);
  }
}

// Both loops take four pixels from each word, since widening and narrowing bytes would cost the
// vectors more than the op itself does.
inline int level_in(uint32_t word, int k) { return static_cast<int>(word >> 8 * k & 255); }
inline uint32_t in_word(int level, int k) { return static_cast<uint32_t>(level) << 8 * k; }

template <OpKind kKind>
void map_levels(uint8_t* levels, size_t count, float amount, float mean) {
  vectorised([=] {
    for (size_t i = 0; i < count / 4; ++i) {
      const auto word = load<uint32_t>(levels + 4 * i);
      uint32_t made = 0;
      TFREEL_UNROLL
      for (int k = 0; k < 4; ++k)
        made |= in_word(map_level(kKind, amount, mean, level_in(word, k)), k);
      store(levels + 4 * i, made);
    }
  });
  for (size_t i = count - count % 4; i < count; ++i) {
    levels[i] = static_cast<uint8_t>(map_level(kKind, amount, mean, levels[i]));
  }
}

template <OpKind kKind>
void map_colours(uint8_t* first, size_t area, size_t count, float amount) {
  const auto map = [=](uint8_t* __restrict r, uint8_t* __restrict g, uint8_t* __restrict b) {
    for (size_t i = 0; i < count / 4; ++i) {
      const auto red = load<uint32_t>(r + 4 * i), green = load<uint32_t>(g + 4 * i),
                 blue = load<uint32_t>(b + 4 * i);
      uint32_t made[3] = {};
      TFREEL_UNROLL
      for (int k = 0; k < 4; ++k) {
        const Rgb pixel =
            map_colour(kKind, amount, {level_in(red, k), level_in(green, k), level_in(blue, k)});
        made[0] |= in_word(pixel.r, k), made[1] |= in_word(pixel.g, k),
            made[2] |= in_word(pixel.b, k);
      }
      store(r + 4 * i, made[0]), store(g + 4 * i, made[1]), store(b + 4 * i, made[2]);
    }
  };
  vectorised([=] { map(first, first + area, first + 2 * area); });
  for (uint8_t* r = first + count - count % 4; r < first + count; ++r) {
    const Rgb pixel = map_colour(kKind, amount, {r[0], r[area], r[2 * area]});
    r[0] = static_cast<uint8_t>(pixel.r);
    r[area] = static_cast<uint8_t>(pixel.g);
    r[2 * area] = static_cast<uint8_t>(pixel.b);
  }
}

void map_plane(uint8_t* levels, size_t count, const Op& op, float mean, const uint8_t* table) {
  using enum OpKind;
  switch (op.kind) {
    case kContrast: return map_levels<kContrast>(levels, count, op.amount, mean);
    case kBrightness: return map_levels<kBrightness>(levels, count, op.amount, mean);
    case kSolarize: return map_levels<kSolarize>(levels, count, op.amount, mean);
    case kSolarizeAdd: return map_levels<kSolarizeAdd>(levels, count, op.amount, mean);
    case kPosterize: return map_levels<kPosterize>(levels, count, op.amount, mean);
    case kInvert: return map_levels<kInvert>(levels, count, op.amount, mean);
    default:
      for (size_t i = 0; i < count; ++i) levels[i] = table[levels[i]];
  }
}

void map_strip(uint8_t* first, Shape shape, size_t count, const Op& op, const Summary& summary) {
  using enum OpKind;
  const size_t area = shape.area();
  if (op.kind < kSaturation) {
    for (int c = 0; c < shape.colours(); ++c) {
      map_plane(first + area * c, count, op, summary.mean_grey, summary.tables[c]);
    }
  } else if (shape.colours() == 1) {
    for (int c = shape.channels; c < shape.after(op).channels; ++c) {
      std::memcpy(first + area * c, first, count);
    }
  } else if (op.kind == kSaturation) {
    map_colours<kSaturation>(first, area, count, op.amount);
  } else if (op.kind == kHue) {
    map_colours<kHue>(first, area, count, op.amount);
  } else if (op.kind == kPermute) {
    map_colours<kPermute>(first, area, count, op.amount);
  } else {
    map_colours<kGrey>(first, area, count, op.amount);
  }
}

}  // namespace

size_t pointwise_run(std::span<const Op> ops) {
  if (ops.empty() || !is_pointwise(ops[0].kind)) return 0;
  const auto ends_run = [](const Op& op) {
    return !is_pointwise(op.kind) || needs_summary(op.kind);
  };
  return static_cast<size_t>(std::find_if(ops.begin() + 1, ops.end(), ends_run) - ops.begin());
}

void map_pixels(Planes& image, std::span<const Op> run) {
  Summary summary;
  if (needs_summary(run[0].kind)) summarise(image, run[0].kind, summary);
  const Shape before = image.shape;
  for (size_t at = 0; at < before.area(); at += kStrip) {
    image.shape = before;
    for (const Op& op : run) {
      const size_t count = std::min<size_t>(kStrip, before.area() - at);
      map_strip(image.data + at, image.shape, count, op, summary);
      image.shape = image.shape.after(op);
    }
  }
}

}  // namespace tfreel
