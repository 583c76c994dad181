#include "cuda/staged_batch.h"

#include <algorithm>

#include "cuda/kernels.h"
#include "cuda/stage_jpeg.h"
#include "cuda/stage_ops.h"

namespace tfreel::cuda {
namespace {

constexpr size_t kLargestWhole = 256 << 10;  // more pixels are resized before they are uploaded
constexpr int kMixLevel = 1 << 21;           // after every output has been written

Region needed_by(std::span<const View> views) {
  Region all{INT32_MAX, INT32_MAX, 0, 0};
  for (const View& view : views) {
    const CropPlan& plan = view.ops[0].crop;
    if (plan.is_empty()) continue;
    const Interval y = plan.y.needed(), x = plan.x.needed();
    all = {std::min(all.top, y.low), std::min(all.left, x.low), std::max(all.bottom, y.high),
           std::max(all.right, x.high)};
  }
  return all.bottom ? all : Region{};
}

}  // namespace

StagedBatch::StagedBatch(std::shared_ptr<const Program> program, size_t rows, size_t limit)
    : program_(std::move(program)),
      rows_(rows + 1),
      limit_(std::min<size_t>(limit, kInWork)),
      row_sizes_(program_->row_sizes()) {
  for (const PictureColumn& picture : program_->pictures) {
    for (const Output& output : picture.outputs) {
      level_offsets_.push_back(level_offsets_.back() +
                               4 * static_cast<uint32_t>(output.levels.size()));
    }
  }
}

void StagedBatch::stage(const Destination& to, const Surface& source, int channels,
                        const View& view, size_t number) {
  StagedRow& row = rows_[to.row];
  if (!to.area) return stage_view(source, channels, view, to.output + number, row);
  const Mosaic& mosaic = *program_->mosaic;
  if (!row.canvases.contains(to.output)) {
    const Place place = row.reserve_work(Shape{mosaic.height, mosaic.width, 4}.size());
    row.canvases[to.output] = {place, mosaic.width, 4, 0, 0};
  }
  stage_tile(source, channels, view.ops[0].crop, row.canvases[to.output], *to.area, row);
}

bool StagedBatch::take_mosaic(const Destination& to, int channels, std::span<View> views) {
  const Surface canvas = rows_[to.row].canvases.at(to.output);
  for (size_t i = 0; i < views.size(); ++i) stage(to, canvas, channels, views[i], i);
  return fits(to.row);
}

void StagedBatch::pad(size_t output, int height, int width) {
  const Output& form = output_at(output);
  const Shape padded{height, width, form.shape.channels};
  row_sizes_[output] = padded.size() * size_of(form.element);
  for (StagedRow& row : rows_) {
    for (Pass& pass : row.passes) {
      if (pass.kernel != Kernel::put_output || pass.output != output) continue;
      store(&row.upload[pass.description + offsetof(OpTask, padded)], padded);
      pass.threads = static_cast<uint32_t>(padded.area());
    }
  }
}

bool StagedBatch::take_file(const Destination& to, Augmenter& augmenter,
                            const DecodeOptions& options, std::span<View> views) {
  ImageReader& reader = augmenter.reader;
  const size_t row = to.row;
  if (reader.is_jpeg && !options.seek_points.empty() && needed_by(views).bottom) {
    std::vector<View> scaled(views.begin(), views.end());
    const JpegWindow window =
        choose_window(reader.jpeg_header, augmenter.first_plans(scaled), options.allow_reduced);
    StagedRow before = rows_[row];
    const auto pixels =
        stage_jpeg(reader.jpeg_header, options.seek_points, options.channels, window, rows_[row]);
    for (size_t i = 0; pixels && i < scaled.size(); ++i) {
      stage(to, *pixels, static_cast<int>(options.channels), scaled[i], i);
    }
    if (pixels && fits(row)) return ++decoded, true;
    rows_[row] = std::move(before);
  }
  Pixels pixels;
  return reader.decode(augmenter.first_plans(views), options, pixels) == Decoded::kOk &&
         take_pixels(to, augmenter, pixels, views);
}

bool StagedBatch::take_pixels(const Destination& to, Augmenter& augmenter, const Pixels& pixels,
                              std::span<View> views) {
  StagedRow& staged = rows_[to.row];
  const auto channels = static_cast<int>(pixels.channels);
  const Region region = needed_by(views);
  const Shape whole{region.bottom - region.top, region.right - region.left, channels};
  const bool is_small = whole.size() <= kLargestWhole;
  Surface source{0, whole.width, channels, region.top, region.left};
  if (is_small) {
    source.place = staged.reserve_upload(whole.size());
    uint8_t* end = staged.upload.data() + source.place;
    for (int y = region.top; y < region.bottom; ++y) {
      const uint8_t* line =
          pixels.data + (y - pixels.top) * pixels.stride + (region.left - pixels.left) * channels;
      end = append(end, {line, static_cast<size_t>(whole.width * channels)});
    }
  }
  for (size_t i = 0; i < views.size(); ++i) {
    Op& first = views[i].ops[0];
    if (!is_small) {
      const Shape resized{first.height, first.width, channels};
      if (staged.size() + resized.size() > limit_) return false;
      source = {staged.reserve_upload(resized.size()), resized.width, channels, 0, 0};
      const View crop{{first}, {&staged.upload[source.place]}};
      augmenter.run(pixels, {&crop, 1});
      first = Op::resample(CropPlan::whole(resized.height, resized.width));
    }
    stage(to, source, channels, views[i], i);
  }
  return fits(to.row);
}

const Output& StagedBatch::output_at(size_t output) const {
  const size_t number = output - program_->columns.size(), views = program_->views.size();
  return program_->pictures.at(number / views).outputs[number % views];
}

void StagedBatch::mix(size_t output, MixWeights weights, std::optional<Rectangle> area) {
  const Output& form = output_at(output);
  StagedRow& mixing = rows_.back();
  const auto rows = static_cast<int>(rows_.size() - 1),
             level = kMixLevel + static_cast<int>(mixing.passes.size());
  const MixTask task{form.shape,
                     rows,
                     form.planar,
                     area.has_value(),
                     form.element,
                     weights,
                     area.value_or(Rectangle())};
  mixing.add_pass(level, Kernel::mix_batch, form.shape.size(), mixing.add(task), output);
}

// The flags, the levels, and room to align the tasks' end.
size_t StagedBatch::head_size(size_t rows) const {
  return aligned(4 * rows) + level_offsets_.back() + kAlignment;
}

template <class Use>
void StagedBatch::for_each_wave(Use use) const {
  for (size_t begin = 0, end = 0; begin < rows_.size(); begin = end) {
    uint64_t total = rows_[end++].size();
    while (end < rows_.size() && head_size(end + 1 - begin) + total + rows_[end].size() <= limit_) {
      total += rows_[end++].size();
    }
    for (size_t row = begin; row < end; ++row) total -= rows_[row].work;
    use(begin, end, aligned(head_size(end - begin) + total));
  }
}

size_t StagedBatch::upload_size() const {
  size_t total = 0;
  for_each_wave([&](size_t, size_t, size_t size) { total += size; });
  return total;
}

Wave StagedBatch::write_wave(size_t begin, size_t end, uint8_t* to,
                             std::span<const uint64_t> addresses) const {
  const auto levels = static_cast<uint32_t>(aligned(4 * (end - begin)));
  std::memset(to, 0, levels);
  size_t used = levels;
  for (const PictureColumn& picture : program_->pictures) {
    for (const Output& output : picture.outputs) {
      append(to + used,
             {reinterpret_cast<const uint8_t*>(output.levels.data()), 4 * output.levels.size()});
      used += 4 * output.levels.size();
    }
  }
  std::vector<std::pair<const Pass*, Task>> tasks;
  size_t work = 0;
  for (size_t row = begin; row < end; ++row) {
    append(to + used, rows_[row].upload);
    for (const Pass& pass : rows_[row].passes) {
      Task task{0,
                pass.threads,
                static_cast<uint32_t>(used),
                static_cast<uint32_t>(work),
                0,
                static_cast<uint32_t>(row - begin),
                pass.description,
                0};
      if (pass.kernel == Kernel::put_output || pass.kernel == Kernel::mix_batch) {
        const size_t skipped = pass.kernel == Kernel::put_output ? row : 0;
        task.output = addresses[pass.output] + skipped * row_sizes_[pass.output];
        task.levels = levels + level_offsets_[pass.output - program_->columns.size()];
      }
      tasks.emplace_back(&pass, task);
    }
    used += aligned(rows_[row].upload.size());
    work += rows_[row].work;
  }
  const auto turn = [](const auto& task) {
    return std::pair(task.first->level, task.first->kernel);
  };
  std::stable_sort(tasks.begin(), tasks.end(), [&](auto& a, auto& b) { return turn(a) < turn(b); });
  const size_t size = aligned(used + tasks.size() * sizeof(Task));
  Wave wave{0, size, size + work, end - begin, {}};
  for (size_t i = 0; i < tasks.size(); ++i, used += sizeof(Task)) {
    auto& [pass, task] = tasks[i];
    if (i == 0 || turn(tasks[i - 1]) != turn(tasks[i])) {
      wave.launches.push_back({pass->kernel, static_cast<uint32_t>(used), 0, 0});
    }
    Launch& launch = wave.launches.back();
    task.work += static_cast<uint32_t>(size);
    task.first_group = launch.groups;
    launch.groups += ceil_div(task.threads, kGroupSize);
    ++launch.tasks;
    store(to + used, task);
  }
  return wave;
}

std::vector<Wave> StagedBatch::write(std::span<uint8_t> upload,
                                     std::span<const uint64_t> addresses) const {
  if (upload.size() < upload_size() || addresses.size() != program_->row_sizes().size()) {
    throw std::invalid_argument("a batch needs room for its upload, and an address an output");
  }
  std::vector<Wave> waves;
  size_t start = 0;
  for_each_wave([&](size_t begin, size_t end, size_t size) {
    waves.push_back(write_wave(begin, end, &upload[start], addresses));
    waves.back().start = start;
    start += size;
  });
  return waves;
}

void run_on_cpu(const Launch& launch, uint8_t* memory, bool is_reversed) {
#define TFREEL_RUNNER(name) run_thread<name>,
  constexpr decltype(&run_thread<resample>) kRunners[] = {TFREEL_KERNELS(TFREEL_RUNNER)};
  const uint64_t threads = uint64_t{launch.groups} * kGroupSize;
  for (uint64_t i = 0; i < threads; ++i) {
    const uint64_t thread = is_reversed ? threads - 1 - i : i;
    kRunners[static_cast<size_t>(launch.kernel)](memory, launch.first_task, launch.tasks,
                                                 static_cast<uint32_t>(thread / kGroupSize),
                                                 static_cast<uint32_t>(thread % kGroupSize));
  }
}

}  // namespace tfreel::cuda
