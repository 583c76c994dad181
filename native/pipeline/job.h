// One batch in the core. Each row is read, its parameters are drawn, and its ops are executed
// straight into the batch.
//
// Only ordinary records are read here. Any other row is marked as failed. The caller then says what
// is wrong with it, or decodes it and hands it to another job.
#pragma once

#include <atomic>

#include "pipeline/object_reader.h"
#include "pipeline/program.h"
#include "records/example.h"
#include "records/shard.h"
#include "records/supply.h"

namespace tfreel {

// The memory that one thread works in.
struct Workspace {
  std::array<Scratch, kMosaicTiles> records;
  Scratch seek_points, interleaved, tile;
  std::vector<uint8_t> found_seek_points;
  std::vector<Scratch> canvases;  // of a mosaic, by picture
  ObjectReader objects;
  Example example;
  Values values;
  std::vector<Ops> drawn;  // by view, for the first picture
  std::vector<BoxChoice> choices;
  std::vector<View> views;
  Augmenter augmenter;
  // How far from the record's end the largest verbatim value ended last time; 0 if unknown.
  size_t verbatim_tail = 0;
  // Held for one chunk, so that threads do not meet at the shared list for every record.
  struct HeldFile {
    const Shard* shard = nullptr;
    std::shared_ptr<const OpenFile> file;
  };
  std::array<HeldFile, 3> held_files;
};

struct KeptFeature {
  Values values;
  std::vector<uint8_t> storage;  // of its byte strings
};

// A picture that has no place in its output. One that the record lacks has no shape.
struct Spill {
  size_t output;
  Shape shape;
  std::vector<uint8_t> bytes;
};

// Where an image goes: to the output of its first view, or onto a part of that output's mosaic.
struct Destination {
  size_t row, output;
  std::optional<Rectangle> area = {};
};

// Takes images, with their ops drawn, to execute them elsewhere. Masks stay with the job.
// Threads may hand over separate rows at once.
class ImageSink {
 public:
  virtual ~ImageSink() = default;
  // The file is the one that the augmenter's reader has open. False fails the row.
  virtual bool take_file(const Destination& to, Augmenter& augmenter, const DecodeOptions& options,
                         std::span<View> views) = 0;
  virtual bool take_pixels(const Destination& to, Augmenter& augmenter, const Pixels& pixels,
                           std::span<View> views) = 0;
  // Once all its parts have been taken.
  virtual bool take_mosaic(const Destination& to, int channels, std::span<View> views) = 0;
};

class Job {
 public:
  struct Row {
    RecordAddress address;
    std::array<int, 2> size = {};  // of its first picture, as stored
    bool failed = true;
  };
  // What a row holds beside its outputs.
  struct Extras {
    std::string payload;
    std::vector<KeptFeature> features;
    std::vector<Spill> spills;
    std::vector<PlacedObjects> objects;  // by view
    std::vector<Shape> sent_shapes;      // by output, if the program pads
    std::vector<Ops> ops;                // by view, as the next, if the program keeps them
    std::vector<std::vector<int64_t>> object_numbers;
    std::vector<Handed> handed;  // one, or a mosaic's; they stand for the row's records
    std::optional<Supply> supply;
    std::string amendment;
  };

  // Most rows of small records have none, and making them all would show in a batch's time.
  class ExtrasByRow {
   public:
    explicit ExtrasByRow(size_t count) : rows_(count) {}
    Extras& at(size_t row) {
      std::unique_ptr<Extras>& own = rows_.at(row);
      if (!own) own = std::make_unique<Extras>();
      return *own;
    }
    Extras& operator[](size_t row) { return at(row); }
    const Extras* find(size_t row) const { return rows_[row].get(); }

   private:
    std::vector<std::unique_ptr<Extras>> rows_;
  };

  // Every row has a seed if any is drawn from, and partners if there is a mosaic.
  // `outputs` have room for every row; a picture with none is sent to the sink, or spills.
  Job(std::shared_ptr<const Program> program, std::vector<Row> rows, std::vector<uint64_t> seeds,
      std::vector<uint8_t*> outputs, std::vector<RecordAddress> partners = {});

  void send_images_to(std::shared_ptr<ImageSink> sink) { sink_ = std::move(sink); }
  // Gives a row the values of added columns, as an Example.
  void amend(size_t row, std::string payload) {
    extras.at(row).amendment = std::move(payload);
    verbatim_.reset();
  }
  // Threads may run separate ranges at once.
  void run(size_t begin, size_t end, Workspace& workspace);
  // Tells the system which bytes will be read.
  void expect_reads() const;
  // Enough reads had to wait that the data is probably not in memory.
  bool is_cold() const { return slow_reads_ > 2 + rows.size() / 32; }

  const std::shared_ptr<const Program> program;
  std::vector<Row> rows;
  std::vector<std::vector<std::string>> strings;  // by column and row
  ExtrasByRow extras;
  std::atomic<size_t> failures{0}, spills{0}, seeks{0};  // the last counts decodes from seek points

 private:
  // One record on its way.
  struct Reading {
    size_t row;
    bool has_next;       // this thread goes on to the next row
    const Shard* shard;  // may be null if it is handed over or supplied
    size_t record;
    const Translation* translation;
    Workspace& workspace;
    Scratch& memory;
    Bytes payload = {};
    Bytes linked_seek_points = {};
    bool verbatim_is_placed = false, is_drawn = false, is_draft = false;
    const Handed* handed = nullptr;
  };
  // A large value whose bytes need no change.
  struct Verbatim {
    size_t output;
    std::string_view key;
    size_t size;
  };

  bool run_row(size_t row, bool has_next, Workspace& workspace);
  bool fetch(Reading& reading, std::span<const std::span<uint8_t>> parts);
  bool read_record(Reading& reading);
  bool read_around_verbatim(Reading& reading, std::span<uint8_t> record);
  std::optional<Bytes> read_bytes(Reading& reading, const std::string& key, size_t output);
  bool fill_column(Reading& reading, size_t index);
  void put_unchanged(const Reading& reading, size_t output, Bytes value);
  bool keep_features(Reading& reading);
  bool find_raw_size(Reading& reading, const RawLayout& raw, std::array<int, 2>& size);
  bool draw(Reading& reading);
  bool prepare_views(Reading& reading, size_t index, std::array<int, 2> size);
  // If it is a file, the augmenter's reader then has it open.
  std::optional<Source> open_picture(Reading& reading, size_t index);
  bool read_objects(Reading& reading, std::array<int, 2> size, const Ops* tile);
  bool render(Reading& reading, size_t index, const Source& source, const Destination& to);
  bool fill_picture(Reading& reading, size_t index, const Source& source);
  bool fill_pictures(Reading& reading);
  bool add_tile(Reading& reading, size_t number);
  bool add_partner(const Reading& first, size_t number);
  bool fill_mosaic(Reading& reading);
  bool place_objects(Reading& reading);

  uint64_t seed_of(size_t row) const { return seeds_.empty() ? 0 : seeds_[row]; }
  bool is_sent(size_t output) const { return sink_ && !outputs_[output]; }
  bool is_verbatim(size_t output) const { return verbatim_ && verbatim_->output == output; }
  size_t output_of(size_t picture, size_t view) const {
    return program->columns.size() + picture * program->views.size() + view;
  }

  std::vector<uint64_t> seeds_;
  std::vector<uint8_t*> outputs_;
  std::vector<RecordAddress> partners_;
  std::shared_ptr<ImageSink> sink_;
  std::optional<Verbatim> verbatim_;
  std::atomic<size_t> slow_reads_{0};
};

}  // namespace tfreel
