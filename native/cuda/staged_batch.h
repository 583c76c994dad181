// A batch's images on their way to a GPU. A job's threads stage its rows; then they are packed into
// waves, each of which fits the work space.
#pragma once

#include "cuda/staged_row.h"
#include "pipeline/job.h"

namespace tfreel::cuda {

struct Launch {
  Kernel kernel;
  uint32_t first_task, tasks, groups;
};

// Its upload goes to the start of the work space. Afterwards its first `rows` words are flags: any
// that is set means that the batch has to be made on the CPU.
struct Wave {
  size_t start, size;  // within the whole upload
  size_t memory;       // that it needs, with the upload
  size_t rows;
  std::vector<Launch> launches;
};

class StagedBatch : public ImageSink {
 public:
  // No wave needs more than `limit` bytes. A row that would is failed, and left to the CPU.
  StagedBatch(std::shared_ptr<const Program> program, size_t rows, size_t limit);

  bool take_file(const Destination& to, Augmenter& augmenter, const DecodeOptions& options,
                 std::span<View> views) override;
  bool take_pixels(const Destination& to, Augmenter& augmenter, const Pixels& pixels,
                   std::span<View> views) override;
  bool take_mosaic(const Destination& to, int channels, std::span<View> views) override;

  // After the rows are staged: forgets one that the CPU finishes, or pads or mixes an output.
  void pad(size_t output, int height, int width);
  void drop(size_t row) { rows_.at(row) = {}; }
  void mix(size_t output, MixWeights weights, std::optional<Rectangle> area);

  size_t upload_size() const;
  // `addresses` are those of the outputs on the GPU, by their numbers in the job.
  std::vector<Wave> write(std::span<uint8_t> upload, std::span<const uint64_t> addresses) const;

  std::atomic<size_t> decoded{0};  // how many JPEGs the kernels get

 private:
  bool fits(size_t row) const { return head_size(1) + rows_[row].size() <= limit_; }
  void stage(const Destination& to, const Surface& source, int channels, const View& view,
             size_t number);
  size_t head_size(size_t rows) const;
  const Output& output_at(size_t output) const;
  template <class Use>
  void for_each_wave(Use use) const;
  Wave write_wave(size_t begin, size_t end, uint8_t* to, std::span<const uint64_t> addresses) const;

  std::shared_ptr<const Program> program_;
  std::vector<StagedRow> rows_;  // and one more, which holds the mixing
  size_t limit_;
  std::vector<size_t> row_sizes_;           // by output
  std::vector<uint32_t> level_offsets_{0};  // of each picture's outputs, and of their end
};

// What a GPU does for a launch, in a loop. `is_reversed` runs the threads backwards, which must not
// matter.
void run_on_cpu(const Launch& launch, uint8_t* memory, bool is_reversed);

}  // namespace tfreel::cuda
