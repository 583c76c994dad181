#include <numeric>
#include <utility>

#include "bindings/jobs.h"
#include "bindings/steps.h"
#include "pipeline/work_queue.h"

namespace tfreel {
namespace {

// Blocks of one size. A block comes back only when Python frees the last array that looks into it,
// so a batch that the caller keeps is never overwritten.
class MemoryPool {
 public:
  MemoryPool(size_t size, size_t spares) : size_(size), spares_(spares) {}

  NewArray<uint8_t> take() {
    auto* loan = new Loan{spare_or_new(), free_, spares_};
    nb::capsule owner(loan, [](void* p) noexcept { delete static_cast<Loan*>(p); });
    return NewArray<uint8_t>(loan->memory.get(), {size_}, owner);
  }

 private:
  struct FreeList {
    nb::ft_mutex mutex;  // or the GIL, where there is one
    std::vector<LargeMemory> blocks;
  };

  struct Loan {
    LargeMemory memory;
    std::weak_ptr<FreeList> home;
    size_t spares;

    ~Loan() {
      const auto free = home.lock();
      if (!free) return;
      const nb::ft_lock_guard lock(free->mutex);
      if (free->blocks.size() < spares) free->blocks.push_back(std::move(memory));
    }
  };

  LargeMemory spare_or_new() {
    const nb::ft_lock_guard lock(free_->mutex);
    if (free_->blocks.empty()) return allocate_large(size_);
    LargeMemory memory = std::move(free_->blocks.back());
    free_->blocks.pop_back();
    return memory;
  }

  size_t size_, spares_;
  std::shared_ptr<FreeList> free_ = std::make_shared<FreeList>();
};

Workspace& thread_workspace() {
  thread_local const auto workspace = std::make_unique<Workspace>();
  return *workspace;
}

nb::list kept_features(const BoundJob& self, size_t row) {
  nb::list features;
  for (const KeptFeature& kept : self.job->extras.at(row).features) {
    features.append(values_to_python(kept.values));
  }
  return features;
}

// (output, shape, bytes) for each picture of the row that did not fit its place.
nb::list take_spills(BoundJob& self, size_t row) {
  nb::list spills;
  for (Spill& spill : std::exchange(self.job->extras.at(row).spills, {})) {
    const auto [height, width, channels] = spill.shape;
    spills.append(nb::make_tuple(spill.output, nb::make_tuple(height, width, channels),
                                 to_array(std::move(spill.bytes))));
  }
  return spills;
}

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// `file` is a path if an offset is given, and otherwise the image itself.
void draft(BoundJob& self, size_t row, nb::bytes head, nb::bytes key, nb::bytes file,
           std::optional<uint64_t> offset, std::optional<uint64_t> size) {
  Supply& supply = self.job->extras.at(row).supply.emplace();
  supply.head = text_of(head), supply.image_key = text_of(key);
  (offset ? supply.path : supply.image) = text_of(file);
  supply.offset = offset.value_or(0), supply.size = size;
}

void bind_programs(nb::module_& module) {
  nb::enum_<ColumnKind>(module, "ColumnKind")
      .value("INTS", ColumnKind::kInts)
      .value("FLOATS", ColumnKind::kFloats)
      .value("FIXED_BYTES", ColumnKind::kFixedBytes)
      .value("BYTES", ColumnKind::kBytes);
  nb::class_<Column>(module, "Column").def(nb::init<std::string, ColumnKind, size_t>());
  nb::class_<PictureColumn>(module, "PictureColumn")
      .def(
          "__init__",
          [](PictureColumn* column, std::string key, int channels, std::optional<RawLayout> raw,
             std::vector<Output> outputs, Element element, Motion motion, bool is_optional) {
            if (channels < 1 || channels > kMaxBands)
              throw std::invalid_argument("no such channels");
            new (column) PictureColumn{key, channels, raw, outputs, element, motion, is_optional};
          },
          "key"_a, "channels"_a, "raw"_a.none(), "outputs"_a, "element"_a, "motion"_a,
          "is_optional"_a);
  nb::class_<RawLayout>(module, "RawLayout")
      .def(nb::init<int, int, bool, std::vector<std::string>>());
  nb::class_<BoundProgram>(module, "Program")
      .def(
          "__init__",
          [](BoundProgram* bound, std::vector<Column> columns, std::vector<PictureColumn> pictures,
             std::vector<Steps> views, std::vector<std::string> kept_keys, bool keep_payloads,
             bool allow_reduced, std::optional<ObjectColumns> objects, std::optional<Mosaic> mosaic,
             bool pads, bool keeps_ops) {
            if ((objects && objects->moves.size() != views.size()) ||
                (mosaic && pictures.empty())) {
              throw std::invalid_argument(
                  "objects need a flag for each view, and a mosaic a picture");
            }
            Program program{columns,       pictures, {},     kept_keys, keep_payloads,
                            allow_reduced, objects,  mosaic, pads,      keeps_ops};
            for (const Steps& view : views) program.views.push_back(view.steps);
            for (const PictureColumn& picture : pictures) {
              program.grid = std::lcm(program.grid, grid_for(picture.motion));
              if (picture.outputs.size() != views.size()) {
                throw std::invalid_argument("a picture needs an output for each view");
              }
            }
            new (bound) BoundProgram{std::make_shared<Program>(std::move(program))};
          },
          "columns"_a, "pictures"_a = nb::tuple(), "views"_a = nb::tuple(),
          "kept_keys"_a = nb::tuple(), "keep_payloads"_a = false, "allow_reduced"_a = false,
          "objects"_a = nb::none(), "mosaic"_a = nb::none(), "pads"_a = false,
          "keeps_ops"_a = false);
}

void bind_jobs(nb::module_& module) {
  nb::class_<BoundJob>(module, "Job")
      .def(nb::init<const BoundProgram&, const ShardTable&, Vector<int64_t>, std::optional<Seeds>,
                    nb::list, std::optional<Vector<int64_t>>>(),
           "program"_a, "table"_a.lock(), "rows"_a, "seeds"_a.none(), "outputs"_a,
           "partners"_a = nb::none())
      .def(nb::init<const BoundProgram&, nb::list, std::vector<uint64_t>, nb::list>())
      .def(
          "run",
          [](BoundJob& self, size_t begin, size_t end) {
            self.job->run(begin, std::min(end, self.job->rows.size()), thread_workspace());
          },
          "begin"_a = 0, "end"_a = SIZE_MAX, nb::call_guard<WithoutGil>())
      .def("supply",
           [](BoundJob& self, size_t row, nb::bytes framed) {
             self.job->extras.at(row).supply.emplace().head = text_of(framed);
           })
      .def("amend",
           [](BoundJob& self, const std::vector<nb::bytes>& payloads) {
             for (size_t row = 0; row < payloads.size(); ++row)
               self.job->amend(row, text_of(payloads[row]));
           })
      .def("draft", &draft, "row"_a, "head"_a, "key"_a, "file"_a, "offset"_a = nb::none(),
           "size"_a = nb::none())
      .def("drawn",
           [](BoundJob& self, size_t row, size_t view) {
             Job::Extras& own = self.job->extras.at(row);
             return nb::make_tuple(OpList::of_image(own.ops.at(view)),
                                   to_array(own.object_numbers.at(view)));
           })
      .def_prop_ro("failures", [](BoundJob& self) { return self.job->failures.load(); })
      .def_prop_ro("spills", [](BoundJob& self) { return self.job->spills.load(); })
      .def_prop_ro("seeks", [](BoundJob& self) { return self.job->seeks.load(); })
      .def("failed", [](BoundJob& self, size_t row) { return self.job->rows.at(row).failed; })
      .def("source_size", [](BoundJob& self, size_t row) { return self.job->rows.at(row).size; })
      .def("objects",
           [](BoundJob& self, size_t view) { return objects_to_python(*self.job, view); })
      .def("sent_size",
           [](BoundJob& self, size_t row, size_t output) {
             const Shape shape = self.job->extras.at(row).sent_shapes.at(output);
             return std::tuple(shape.height, shape.width);
           })
      .def("features", &kept_features)
      .def("take_spills", &take_spills)
      .def("payload",
           [](BoundJob& self, size_t row) {
             return to_bytes(as_bytes(self.job->extras.at(row).payload));
           })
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
  bind_programs(module);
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
