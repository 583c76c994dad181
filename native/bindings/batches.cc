#include <set>

#include "bindings/bindings.h"
#include "pipeline/work_queue.h"

namespace tfreel {
namespace {

// Blocks of one size. A block comes back only when Python frees the last array that looks into it,
// so a batch that the caller keeps is never overwritten. The GIL guards the list.
class MemoryPool {
 public:
  MemoryPool(size_t size, size_t spares) : size_(size), spares_(spares) {}

  NewArray<uint8_t> take() {
    LargeMemory memory = free_->empty() ? allocate_large(size_) : std::move(free_->back());
    if (!free_->empty()) free_->pop_back();
    auto* loan = new Loan{std::move(memory), free_, spares_};
    nb::capsule owner(loan, [](void* p) noexcept { delete static_cast<Loan*>(p); });
    return NewArray<uint8_t>(loan->memory.get(), {size_}, owner);
  }

 private:
  struct Loan {
    LargeMemory memory;
    std::weak_ptr<std::vector<LargeMemory>> home;
    size_t spares;

    ~Loan() {
      const auto free = home.lock();
      if (free && free->size() < spares) free->push_back(std::move(memory));
    }
  };

  size_t size_, spares_;
  std::shared_ptr<std::vector<LargeMemory>> free_ = std::make_shared<std::vector<LargeMemory>>();
};

// Threads drop shards and recipes without the GIL, so Python must not be their owner.
struct BoundShard {
  std::shared_ptr<const Shard> shard;
};
struct BoundRecipe {
  std::shared_ptr<const Recipe> recipe;
};

// A job, and the arrays that it writes into.
struct BoundJob {
  BoundJob(const BoundRecipe& bound, const ShardTable& table, Vector<int64_t> numbers,
           std::optional<Vector<uint64_t>> seeds, nb::list outputs) {
    const auto& recipe = bound.recipe;
    if (outputs.size() != recipe->columns.size() || (seeds && seeds->size() != numbers.size())) {
      throw std::invalid_argument("a job needs an output a column and a seed a row");
    }
    std::vector<uint8_t*> addresses;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Buffer& buffer = buffers.emplace_back(outputs[i], PyBUF_WRITABLE);
      if (buffer.bytes().size() != numbers.size() * recipe->columns[i].row_size) {
        throw std::invalid_argument("an output has the wrong size");
      }
      addresses.push_back(buffer.data());
    }
    std::vector<Job::Row> rows(numbers.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      rows[i] = {table.locate(numbers(i)), seeds ? (*seeds)(i) : 0};
    }
    job = std::make_shared<Job>(recipe, std::move(rows), std::move(addresses));
  }
  BoundJob(const BoundJob&) = delete;

  std::deque<Buffer> buffers;
  std::shared_ptr<Job> job;
};

Workspace& thread_workspace() {
  thread_local const auto workspace = std::make_unique<Workspace>();
  return *workspace;
}

Column image_column(std::string key, bool is_raw, std::array<int, 3> shape, bool is_mask,
                    bool planar, std::vector<float> levels, std::array<int, 2> stored_size,
                    bool stored_planar, std::vector<std::string> size_keys) {
  const auto [height, width, channels] = shape;
  if (height < 1 || width < 1 || channels < 1 || channels > 4 || size_keys.size() > 2 ||
      (!levels.empty() && levels.size() != 256u * channels)) {
    throw std::invalid_argument("not a valid image column");
  }
  const size_t row_size = size_t{levels.empty() ? 1u : 4u} * height * width * channels;
  return {std::move(key), is_raw ? ColumnKind::kRawImage : ColumnKind::kEncodedImage,
          row_size,       height,
          width,          static_cast<size_t>(channels),
          is_mask,        planar,
          levels,         stored_size[0],
          stored_size[1], stored_planar,
          size_keys};
}

std::optional<BoundShard> shard_of_file(nb::bytes path, Vector<uint64_t> offsets, bool is_fixed,
                                        bool preload, nb::bytes seek_point_path,
                                        uint64_t seek_point_table) {
  auto shard = std::make_shared<Shard>();
  shard->set_offsets(span_of(offsets));
  shard->file = std::make_unique<LazyFile>(path.c_str(), is_fixed);
  if (seek_point_path.size()) {
    shard->seek_point_file = std::make_unique<LazyFile>(seek_point_path.c_str(), false);
    shard->seek_point_table = seek_point_table;
  }
  const WithoutGil release;
  const auto file = shard->file->open();
  if (!file) return {};
  if (preload) {
    shard->memory = allocate_large(shard->offsets.back());
    if (!file->read(0, {shard->memory.get(), shard->offsets.back()})) return {};
    shard->file.reset();
    shard->check_memory();
  } else {
    shard->advice_file = std::make_unique<LazyFile>(path.c_str(), false);
  }
  return BoundShard{shard};
}

BoundShard shard_of_bytes(nb::handle data, Vector<uint64_t> offsets) {
  const Buffer buffer(data);
  auto shard = std::make_shared<Shard>();
  shard->set_offsets(span_of(offsets));
  if (shard->offsets.back() > buffer.bytes().size()) throw std::invalid_argument("too few bytes");
  shard->memory = allocate_large(buffer.bytes().size());
  append(shard->memory.get(), buffer.bytes());
  return BoundShard{shard};
}

// The framed record, unchecked, or None if it cannot be read.
nb::object read_frame(const ShardTable& table, int64_t row) {
  const auto [shard, record] = table.locate(row);
  if (!shard) return nb::none();
  const size_t offset = shard->offsets[record], size = shard->size_of(record);
  if (shard->memory) return to_bytes({shard->memory.get() + offset, size});
  uint8_t* content;
  const nb::bytes framed = new_bytes(size, content);
  bool is_read;
  {
    const WithoutGil release;
    const auto file = shard->file->open();
    is_read = file && file->read(offset, {content, size});
  }
  return is_read ? nb::object(framed) : nb::none();
}

void bind_shards(nb::module_& module) {
  nb::class_<BoundShard>(module, "Shard")
      .def_static("of_file", &shard_of_file)
      .def_static("of_bytes", &shard_of_bytes);
  nb::class_<ShardTable>(module, "ShardTable")
      .def("__init__",
           [](ShardTable* table, std::vector<int64_t> counts) { new (table) ShardTable(counts); })
      .def(
          "attach",
          [](ShardTable& table, size_t index, const BoundShard* bound) {
            table.attach(index, bound ? bound->shard : nullptr);
          },
          "index"_a, "shard"_a.none())
      .def("is_attached", &ShardTable::is_attached)
      .def("shard_of", &ShardTable::shard_of)
      .def("shards_of",
           [](const ShardTable& table, Vector<int64_t> rows) {
             std::set<size_t> seen;
             std::vector<size_t> in_order;
             for (int64_t row : span_of(rows)) {
               const size_t index = table.shard_of(row);
               if (seen.insert(index).second) in_order.push_back(index);
             }
             return in_order;
           })
      .def("offset_of",
           [](const ShardTable& table, int64_t row) -> std::optional<uint64_t> {
             const auto [shard, record] = table.locate(row);
             if (!shard) return {};
             return shard->offsets[record];
           })
      .def("read_frame", &read_frame);
}

void bind_jobs(nb::module_& module) {
  nb::enum_<ColumnKind>(module, "ColumnKind")
      .value("INTS", ColumnKind::kInts)
      .value("FLOATS", ColumnKind::kFloats)
      .value("FIXED_BYTES", ColumnKind::kFixedBytes)
      .value("BYTES", ColumnKind::kBytes);
  nb::class_<Column>(module, "Column")
      .def("__init__",
           [](Column* column, std::string key, ColumnKind kind, size_t row_size) {
             new (column) Column();
             column->key = std::move(key);
             column->kind = kind;
             column->row_size = row_size;
           })
      .def_static("of_image", &image_column);
  nb::class_<BoundRecipe>(module, "Recipe")
      .def("__init__", [](BoundRecipe* bound, std::vector<Column> columns, std::vector<Step> steps,
                          bool allow_reduced, bool keep_payloads) {
        new (bound) BoundRecipe{
            std::make_shared<Recipe>(Recipe{columns, steps, allow_reduced, keep_payloads})};
      });
  nb::class_<BoundJob>(module, "Job")
      .def(nb::init<const BoundRecipe&, const ShardTable&, Vector<int64_t>,
                    std::optional<Vector<uint64_t>>, nb::list>(),
           "recipe"_a, "table"_a, "rows"_a, "seeds"_a.none(), "outputs"_a)
      .def(
          "run",
          [](BoundJob& self) { self.job->run(0, self.job->rows.size(), thread_workspace()); },
          nb::call_guard<WithoutGil>())
      .def_prop_ro("failures", [](BoundJob& self) { return self.job->failures.load(); })
      .def_prop_ro("cuts", [](BoundJob& self) { return self.job->cuts.load(); })
      .def("failed", [](BoundJob& self, size_t row) { return self.job->rows.at(row).failed; })
      .def("plan", [](BoundJob& self, size_t row) { return self.job->plans.at(row); })
      .def("payload", [](BoundJob& self,
                         size_t row) { return to_bytes(as_bytes(self.job->payloads.at(row))); })
      .def("strings", [](BoundJob& self, size_t column) {
        nb::list list;
        for (const auto& value : self.job->strings.at(column))
          list.append(to_bytes(as_bytes(value)));
        return list;
      });
  nb::class_<WorkQueue>(module, "WorkQueue")
      .def(nb::init<>())
      .def("submit", [](WorkQueue& queue, int64_t ticket, BoundJob& job, size_t chunk_rows,
                        bool report) { queue.submit(ticket, job.job, chunk_rows, report); })
      .def(
          "serve", [](WorkQueue& queue) { return queue.serve(thread_workspace()); },
          nb::call_guard<WithoutGil>())
      .def("wait",
           [](WorkQueue& queue, int64_t ticket, int milliseconds) {
             if (queue.is_finished(ticket)) return true;
             const WithoutGil release;
             return queue.wait(ticket, std::chrono::milliseconds(milliseconds));
           })
      .def("close", &WorkQueue::close);
}

}  // namespace

void bind_batches(nb::module_& module) {
  bind_shards(module);
  bind_jobs(module);
  nb::class_<MemoryPool>(module, "MemoryPool")
      .def(nb::init<size_t, size_t>())
      .def("take", &MemoryPool::take);
  module.def("hash_counters", [](uint64_t key, Vector<int64_t> counters) {
    std::vector<uint64_t> hashes;
    hashes.reserve(counters.size());
    for (int64_t counter : span_of(counters)) hashes.push_back(hash_counter(key, counter));
    return to_array(std::move(hashes));
  });
  // Each run of `window` positions is shuffled within itself.
  module.def("permute", [](Vector<int64_t> positions, int64_t size, int64_t window, uint64_t key) {
    std::vector<int64_t> permuted;
    permuted.reserve(positions.size());
    for (int64_t position : span_of(positions)) {
      if (position < 0 || position >= size || window < 1)
        throw std::out_of_range("no such position");
      const int64_t run = position / window, start = run * window;
      const int64_t length = std::min(window, size - start);
      permuted.push_back(start + permute(position - start, length, hash_counter(key, run)));
    }
    return to_array(std::move(permuted));
  });
}

}  // namespace tfreel
