// Moves each pixel by blurred noise (Simard and others, 2003). The values are the noise's reach in
// pixels; the blur's sigma and its size; whether x and y share the noise; whether that is normal,
// with its largest value at the reach, and not uniform; and whether the blur mirrors the border.
#include <memory>

#include "effects/effect.h"
#include "ops/wide_geometry.h"

namespace tfreel {
namespace {

void draw_elastic(const Step& step, Draws& draws, Drawing& drawing) {
  const int height = drawing.height(), width = drawing.width();
  double reach = step.values.at(0);
  if (step.values.at(4)) {
    // The blur hides the noise's form, so uniform noise of the same deviation stands in for it.
    const double order = std::log(2.0 * (2 - step.values[3]) * height * width + 8),
                 root = std::sqrt(2 * order);
    reach *= std::sqrt(3.0) / (root - (std::log(order) + 1.377) / (2 * root));
  }
  Op& op = drawing.add_remap(step, height, width);
  const double values[] = {reach,          step.values[1],    step.values[2],
                           step.values[3], step.values.at(5), 1.0 * height,
                           1.0 * width};
  std::transform(std::begin(values), std::end(values), op.values,
                 [](double v) { return static_cast<float>(v); });
  op.seed = draws.bits();
}

constexpr int kAtOnce = 4;  // taps of the blur

// The field is smooth, so the blur is worked out only at the nodes of a grid.
struct Displacements {
  void make(const Op& op) {
    const auto whole = [&](int i) { return static_cast<int>(op.values[i]); };
    const int height = whole(5), width = whole(6), reach = whole(2) / 2;
    std::vector<float> weights = wide::bell<float>(whole(2), op.values[1]);
    const auto inside = [&](int i, int size) {
      return whole(4) ? mirrored(i, size, 1) : within(i, 0, size - 1);
    };
    spacing = greater(static_cast<int>(lesser(op.values[1], op.values[2] / 8) / 3), 1);
    rows = (height - 1) / spacing + 2, columns = (width - 1) / spacing + 2;
    std::vector<float> noise(static_cast<size_t>(height) * width),
        line(width + spacing + 2 * reach + kAtOnce), sums(width + spacing);
    weights.resize(weights.size() + kAtOnce);
    for (size_t axis = 0; axis < 2; ++axis) {
      const auto key = static_cast<uint32_t>(hash_counter(op.seed, whole(3) ? 0 : axis));
      vectorised([key, to = noise.data(), count = height * width,
                  unit = op.values[0] * 0x1p-31f / op.values[6 - axis]] {
        for (int i = 0; i < count; ++i)
          to[i] = static_cast<float>(static_cast<int>(hash_pixel(key, i))) * unit;
      });
      nodes[axis].clear();
      for (int row = 0; row < rows; ++row) {
        std::fill(line.begin(), line.end(), 0.0f);
        float* const middle = line.data() + reach;
        for (int k = 0; k <= 2 * reach; k += kAtOnce) {
          const auto source = [&](int i) {
            const int y = row * spacing + lesser(k + i, 2 * reach) - reach;
            return &noise[static_cast<size_t>(inside(y, height)) * width];
          };
          add_weighted({source(0), source(1), source(2), source(3)}, &weights[k], width, middle);
        }
        for (int x = -reach; x < 0; ++x) middle[x] = middle[inside(x, width)];
        for (int x = width; x < width + spacing + reach; ++x) middle[x] = middle[inside(x, width)];
        std::fill(sums.begin(), sums.end(), 0.0f);
        for (int k = 0; k <= 2 * reach; k += kAtOnce) {
          const float* at = &line[k];
          add_weighted({at, at + 1, at + 2, at + 3}, &weights[k], width + spacing, sums.data());
        }
        for (int column = 0; column < columns; ++column)
          nodes[axis].push_back(sums[column * spacing]);
      }
    }
    seed = op.seed, values = std::to_array(op.values);
  }

  static void add_weighted(std::array<const float*, 4> from, const float* weights, int count,
                           float* to) {
    vectorised([=, a = from[0], b = from[1], c = from[2], d = from[3], wa = weights[0],
                wb = weights[1], wc = weights[2], wd = weights[3]] {
      for (int i = 0; i < count; ++i) to[i] += (a[i] * wa + b[i] * wb) + (c[i] * wc + d[i] * wd);
    });
  }

  uint64_t seed = 0;
  std::array<float, kOpValues> values = {};
  int spacing = 1, rows = 0, columns = 0;
  std::vector<float> nodes[2];  // of x and of y, as shares of the side
  std::vector<float> between;   // one row of both, interleaved
};

void locate_elastic(const Op& op, float v, std::span<const float> us, float* xs, float* ys) {
  // A sample's pictures, boxes and points all ask for the same field.
  thread_local const auto kept = std::make_unique<Displacements>();
  Displacements& field = *kept;
  if (field.seed != op.seed || field.values != std::to_array(op.values)) field.make(op);
  const auto node_of = [inverse = 1.0f / static_cast<float>(field.spacing)](float share, float side,
                                                                            int count) {
    const float place = within(share * side - 0.5f, 0.0f, side - 1) * inverse;
    const int before = lesser(static_cast<int>(place), count - 2);
    return std::pair(before, place - static_cast<float>(before));
  };
  const auto [row, down] = node_of(v, op.values[5], field.rows);
  const int columns = field.columns;
  field.between.resize(2 * static_cast<size_t>(columns));
  float* const between = field.between.data();
  for (int axis = 0; axis < 2; ++axis) {
    const float* above = &field.nodes[axis][static_cast<size_t>(row) * columns];
    for (int i = 0; i < columns; ++i)
      between[2 * i + axis] = above[i] + (above[columns + i] - above[i]) * down;
  }
  vectorised([=, from = us.data(), count = static_cast<int>(us.size()), side = op.values[6]] {
    constexpr int kRun = 64;
    for (int start = 0; start < count; start += kRun) {
      const int length = lesser(kRun, count - start);
      int before[kRun];
      float across[kRun], corners[4 * kRun];
      for (int i = 0; i < length; ++i) {
        const auto node = node_of(from[start + i], side, columns);
        before[i] = node.first, across[i] = node.second;
      }
      for (int i = 0; i < length; ++i) std::memcpy(corners + 4 * i, between + 2 * before[i], 16);
      for (int i = 0; i < length; ++i) {
        const float* own = corners + 4 * i;
        xs[start + i] = from[start + i] + (own[0] + (own[2] - own[0]) * across[i]);
        ys[start + i] = v + (own[1] + (own[3] - own[1]) * across[i]);
      }
    }
  });
}

}  // namespace

extern const Effect kElasticEffect{
    .name = "elastic", .draw = draw_elastic, .locate = locate_elastic, .bends = true};

}  // namespace tfreel
