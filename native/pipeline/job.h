// Reads, checks, parses, decodes and resizes rows straight into a batch.
//
// Only the ordinary case is handled here. Any other row is marked as failed, and the caller reads
// it again by a slower path that can convert it or say what is wrong.
#pragma once

#include <atomic>

#include "codecs/image_reader.h"
#include "records/example.h"
#include "records/shard.h"

namespace tfreel {

constexpr uint8_t kMaskPadding = 255;  // the usual class to ignore

enum class ColumnKind { kInts, kFloats, kFixedBytes, kBytes, kEncodedImage, kRawImage };

struct Column {
  std::string key;
  ColumnKind kind = ColumnKind::kBytes;
  size_t row_size = 0;  // bytes of output; none for kBytes, which the job keeps

  // Images and masks.
  int height = 0, width = 0;  // of the output
  size_t channels = 0;
  bool is_mask = false;
  bool planar = false;
  std::vector<float> levels;

  // Raw images: their size is fixed, or it is in one feature as a list, or in two.
  int stored_height = 0, stored_width = 0;
  bool stored_planar = false;
  std::vector<std::string> size_keys;
};

// What is the same for every batch.
struct Recipe {
  std::vector<Column> columns;
  std::vector<Step> steps;
  bool allow_reduced = false;
  bool keep_payloads = false;
};

// The memory that one thread works in.
struct Workspace {
  Scratch record, seek_points, interleaved;
  Example example;
  Values values;
  ImageReader image;
  // How far from the record's end the largest verbatim value ended last time; 0 if unknown.
  size_t verbatim_tail = 0;
  // Held for one chunk, so that threads do not meet at the shared list for every record.
  struct HeldFile {
    const Shard* shard = nullptr;
    std::shared_ptr<const OpenFile> file;
  };
  std::array<HeldFile, 3> held_files;
};

class Job {
 public:
  struct Row {
    RecordAddress place;
    uint64_t seed = 0;
    bool failed = true;
  };

  // `outputs` has one address for each column, with room for every row.
  Job(std::shared_ptr<const Recipe> recipe, std::vector<Row> rows, std::vector<uint8_t*> outputs);

  // Threads may run separate ranges at once.
  void run(size_t begin, size_t end, Workspace& workspace);
  // Tells the system which bytes will be read.
  void expect_reads() const;
  // Enough reads had to wait that the data is probably not in memory.
  bool is_cold() const { return slow_reads_ > 2 + rows.size() / 32; }

  const std::shared_ptr<const Recipe> recipe;
  std::vector<Row> rows;
  std::vector<CropPlan> plans;                    // by row, if payloads are kept
  std::vector<std::vector<std::string>> strings;  // by column and row
  std::vector<std::string> payloads;
  std::atomic<size_t> failures{0}, cuts{0};

 private:
  struct Reading;
  bool run_row(size_t row, bool has_next, Workspace& workspace);
  bool fetch(Reading& reading, std::span<const std::span<uint8_t>> parts);
  bool read_record(Reading& reading);
  bool read_around_verbatim(Reading& reading, std::span<uint8_t> record);
  bool fill(Reading& reading, size_t column);
  bool fill_image(Reading& reading, size_t column, Bytes value);
  bool find_stored_size(Reading& reading, const Column& column, int& height, int& width);

  std::vector<uint8_t*> outputs_;
  std::optional<size_t> verbatim_column_;  // a large one whose bytes need no change
  std::atomic<size_t> slow_reads_{0};
};

}  // namespace tfreel
