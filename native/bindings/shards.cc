#include <nanobind/stl/pair.h>

#include <set>

#include "bindings/bindings.h"
#include "records/shard.h"

namespace tfreel {
namespace {

// Threads drop shards without the GIL, so Python must not be their owner.
struct BoundShard {
  std::shared_ptr<const Shard> shard;
};

std::optional<BoundShard> shard_of_file(nb::bytes path, Vector<uint64_t> offsets, bool is_fixed,
                                        bool preload, nb::bytes seek_point_path,
                                        std::optional<uint64_t> seek_point_table) {
  auto shard = std::make_shared<Shard>();
  shard->set_offsets(span_of(offsets));
  shard->file =
      std::make_unique<LazyFile>(path.c_str(), is_fixed ? Access::kReadFixed : Access::kRead);
  if (seek_point_table) {
    shard->packed_seek_points =
        std::make_unique<PackedSeekPoints>(seek_point_path.c_str(), *seek_point_table);
  } else if (seek_point_path.size()) {
    shard->noted_seek_points = std::make_unique<NotedSeekPoints>(seek_point_path.c_str());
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
    shard->advice_file = std::make_unique<LazyFile>(path.c_str(), Access::kRead);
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

BoundShard shard_of_links(nb::bytes path, Vector<uint64_t> offsets, nb::bytes seek_point_path) {
  auto shard = std::make_shared<Shard>();
  shard->set_offsets(span_of(offsets));
  if (seek_point_path.size()) {
    shard->noted_seek_points = std::make_unique<NotedSeekPoints>(seek_point_path.c_str());
  }
  shard->links = std::make_unique<LinkFile>(path.c_str());
  return BoundShard{shard};
}

// A linked record, unchecked, and its seek points; or None.
nb::object read_link(const BoundShard& bound, size_t record) {
  Scratch entry, memory;
  std::optional<LinkedRecord> linked;
  if (const WithoutGil release; bound.shard->links)
    linked = bound.shard->links->read(record, entry, memory);
  if (!linked) return nb::none();
  return nb::make_tuple(to_bytes(linked->framed), to_bytes(linked->seek_points));
}

// Those kept for the record that has this CRC. Empty if there are none.
nb::bytes read_seek_points(const ShardTable& table, int64_t row, uint32_t crc, nb::bytes key) {
  const auto [shard, record, translation] = table.locate(row);
  if (!shard) return to_bytes({});
  const std::string_view name(key.c_str(), key.size());
  Scratch scratch;
  return to_bytes(
      shard->read_seek_points({record, shard->offsets[record], shard->offsets[record + 1], crc,
                               translation ? translation->stored_key(name) : name},
                              scratch));
}

// The framed record, unchecked, or None if it cannot be read.
nb::object read_frame(const ShardTable& table, int64_t row) {
  const auto [shard, record, translation] = table.locate(row);
  if (!shard || shard->links) return nb::none();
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

// The shards of these rows whose files have been written to since they were opened.
std::vector<size_t> rewritten(const ShardTable& table, Vector<int64_t> rows) {
  std::set<size_t> seen;
  std::vector<size_t> found;
  for (int64_t row : span_of(rows)) {
    const size_t index = table.shard_of(row);
    if (!seen.insert(index).second) continue;
    const auto shard = table.locate(row).shard;
    if (shard && shard->file && shard->file->is_rewritten()) found.push_back(index);
  }
  return found;
}

}  // namespace

void bind_shards(nb::module_& module) {
  nb::class_<BoundShard>(module, "Shard")
      .def_static("of_file", &shard_of_file, "path"_a, "offsets"_a, "is_fixed"_a, "preload"_a,
                  "seek_point_path"_a, "seek_point_table"_a.none())
      .def_static("noted_size", &NotedSeekPoints::slot_at)
      .def_static("of_links", &shard_of_links)
      .def_static("stamp_of",
                  [](nb::bytes paths) { return stamp_of({paths.c_str(), paths.size()}); })
      .def("read_link", &read_link)
      .def_static("of_bytes", &shard_of_bytes);
  // Shards come and go while other threads read. Without a GIL, the table's own lock guards them.
  nb::class_<ShardTable>(module, "ShardTable")
      .def("__init__",
           [](ShardTable* table, std::vector<int64_t> counts) { new (table) ShardTable(counts); })
      .def(
          "attach",
          [](ShardTable& table, size_t index, const BoundShard* bound) {
            table.attach(index, bound ? bound->shard : nullptr);
          },
          "index"_a, "shard"_a.none(), nb::lock_self())
      .def(
          "translate",
          [](ShardTable& table, size_t index, std::vector<std::pair<std::string, std::string>> keys,
             std::string class_key, std::vector<int64_t> classes) {
            table.translate(index, {std::move(keys), std::move(class_key), std::move(classes)});
          },
          nb::lock_self())
      .def("read_seek_points", &read_seek_points, nb::lock_self())
      .def("is_attached", &ShardTable::is_attached, nb::lock_self())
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
      .def(
          "offset_of",
          [](const ShardTable& table, int64_t row) -> std::optional<uint64_t> {
            const auto [shard, record, translation] = table.locate(row);
            if (!shard) return {};
            return shard->offsets[record];
          },
          nb::lock_self())
      .def("rewritten", &rewritten, nb::lock_self())
      .def("read_frame", &read_frame, nb::lock_self());
}

}  // namespace tfreel
