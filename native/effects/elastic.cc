// Moves each pixel by blurred noise (Simard and others, 2003). The values are the noise's reach in
// pixels; the blur's sigma and its size; whether x and y share the noise; whether that is normal,
// with its largest value at the reach, and not uniform; and whether the blur mirrors the border.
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

// The field is smooth, so the blur is worked out only at the nodes of a grid.
struct Displacements {
  void make(const Op& op) {
    const auto whole = [&](int i) { return static_cast<int>(op.values[i]); };
    const int height = whole(5), width = whole(6), reach = whole(2) / 2;
    const std::vector<float> weights = wide::bell<float>(whole(2), op.values[1]);
    const auto inside = [&](int i, int size) {
      return whole(4) ? mirrored(i, size, 1) : within(i, 0, size - 1);
    };
    spacing = greater(static_cast<int>(lesser(op.values[1], op.values[2] / 8) / 4), 1);
    rows = (height - 1) / spacing + 2, columns = (width - 1) / spacing + 2;
    std::vector<float> noise(static_cast<size_t>(height) * width),
        line(width + spacing + 2 * reach), sums(width + spacing);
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
        std::fill(sums.begin(), sums.end(), 0.0f);
        float* const middle = line.data() + reach;
        for (int k = -reach; k <= reach; ++k) {
          add_weighted(&noise[static_cast<size_t>(inside(row * spacing + k, height)) * width],
                       weights[reach + k], width, middle);
        }
        for (int x = -reach; x < 0; ++x) middle[x] = middle[inside(x, width)];
        for (int x = width; x < width + spacing + reach; ++x) middle[x] = middle[inside(x, width)];
        for (int k = -reach; k <= reach; ++k)
          add_weighted(middle + k, weights[reach + k], width + spacing, sums.data());
        for (int column = 0; column < columns; ++column)
          nodes[axis].push_back(sums[column * spacing]);
      }
    }
    seed = op.seed, values = std::to_array(op.values);
  }

  static void add_weighted(const float* from, float weight, int count, float* to) {
    vectorised([=] {
      for (int i = 0; i < count; ++i) to[i] += from[i] * weight;
    });
  }

  uint64_t seed = 0;
  std::array<float, kOpValues> values = {};
  int spacing = 1, rows = 0, columns = 0;
  std::vector<float> nodes[2];  // of x and of y, as shares of the side
};

void locate_elastic(const Op& op, float v, std::span<const float> us, float* xs, float* ys) {
  thread_local Displacements kept;  // a sample's pictures, boxes and points all ask for the same
  Displacements& field = kept;
  if (field.seed != op.seed || field.values != std::to_array(op.values)) field.make(op);
  const auto node_of = [inverse = 1.0f / static_cast<float>(field.spacing)](float share, float side,
                                                                            int count) {
    const float place = within(share * side - 0.5f, 0.0f, side - 1) * inverse;
    const int before = lesser(static_cast<int>(place), count - 2);
    return std::pair(before, place - static_cast<float>(before));
  };
  const auto [row, down] = node_of(v, op.values[5], field.rows);
  const int columns = field.columns;
  const float *across_x = &field.nodes[0][static_cast<size_t>(row) * columns],
              *across_y = &field.nodes[1][static_cast<size_t>(row) * columns];
  for (size_t i = 0; i < us.size(); ++i) {
    const auto [column, across] = node_of(us[i], op.values[6], columns);
    const auto at = [columns](const float* node, float x, float y) {
      const float above = node[0] + (node[1] - node[0]) * x,
                  below = node[columns] + (node[columns + 1] - node[columns]) * x;
      return above + (below - above) * y;
    };
    xs[i] = us[i] + at(across_x + column, across, down),
    ys[i] = v + at(across_y + column, across, down);
  }
}

}  // namespace

extern const Effect kElasticEffect{
    .name = "elastic", .draw = draw_elastic, .locate = locate_elastic, .bends = true};

}  // namespace tfreel
