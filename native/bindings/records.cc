#include <algorithm>
#include <deque>

#include "base/crc32c.h"
#include "bindings/bindings.h"
#include "records/example_writer.h"
#include "records/framing.h"

namespace tfreel {
namespace {

// Keys that are not UTF-8 survive the round trip as surrogates.
nb::object key_to_python(std::string_view key) {
  const auto size = static_cast<Py_ssize_t>(key.size());
  return nb::steal(PyUnicode_DecodeUTF8(key.data(), size, "surrogateescape"));
}

std::string text_from_python(nb::handle text) {
  PyObject* encoded = PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape");
  if (!encoded) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

// (features, feature lists or None, has unknown fields), or None if the payload is malformed.
nb::object parse_example(nb::handle payload) {
  const Buffer buffer(payload);
  Example example;
  Values values;
  std::vector<Values> steps;
  nb::dict features, feature_lists;
  if (!example.parse(buffer.bytes())) return nb::none();
  for (const Entry& entry : example.features) {
    if (!example.read(entry, values)) return nb::none();
    features[key_to_python(entry.key)] = values_to_python(values);
  }
  for (const Entry& entry : example.feature_lists) {
    if (!example.read_steps(entry, steps)) return nb::none();
    nb::list converted;
    for (const Values& step : steps) converted.append(values_to_python(step));
    feature_lists[key_to_python(entry.key)] = nb::tuple(converted);
  }
  const nb::object lists = example.is_sequence ? nb::object(feature_lists) : nb::none();
  return nb::make_tuple(features, lists, example.has_unknown_fields);
}

std::vector<size_t> find_malformed(nb::handle data, Vector<uint64_t> offsets) {
  const Buffer buffer(data);
  const WithoutGil release;
  const auto bounds = span_of(offsets);
  std::vector<size_t> malformed;
  Example example;
  Values values;
  for (size_t i = 0; i + 1 < bounds.size(); ++i) {
    if (bounds[i + 1] > buffer.bytes().size() || bounds[i + 1] < kFrameOverhead ||
        bounds[i] > bounds[i + 1] - kFrameOverhead) {
      throw std::invalid_argument("these are not the offsets of records");
    }
    const Bytes payload = buffer.bytes().first(bounds[i + 1] - 4).subspan(bounds[i] + kHeaderSize);
    if (!example.parse(payload) || !example.check(values)) malformed.push_back(i);
  }
  return malformed;
}

template <class T>
bool try_numbers(nb::handle object, std::vector<T>& numbers) {
  Vector<T> vector;
  if (!nb::try_cast(object, vector, false)) return false;
  numbers.assign(vector.data(), vector.data() + vector.size());
  return true;
}

Values values_from_python(nb::handle object, std::deque<Buffer>& buffers) {
  Values values;
  if (nb::isinstance<nb::list>(object)) {
    values.kind = Kind::kBytes;
    for (nb::handle item : object) values.bytes.push_back(buffers.emplace_back(item).bytes());
  } else if (nb::isinstance<nb::int_>(object)) {
    values.kind = Kind::kInt;
    values.ints.push_back(nb::cast<int64_t>(object));
  } else if (!object.is_none()) {
    values.kind = try_numbers(object, values.ints) ? Kind::kInt : Kind::kFloat;
    if (values.kind == Kind::kFloat && !try_numbers(object, values.floats)) {
      throw nb::type_error("a feature is a list of bytes, or an int64 or float32 vector");
    }
  }
  return values;
}

size_t framed_size(size_t payload_size) {
  if (payload_size > kMaxPayloadSize) throw std::overflow_error("the record is too large");
  return payload_size + kFrameOverhead;
}

nb::bytes encode_record(nb::dict features) {
  Record record;
  std::deque<Buffer> buffers;
  for (auto [key, value] : features) {
    const bool is_list = nb::isinstance<nb::tuple>(value);
    auto& map = is_list ? record.feature_lists : record.features;
    auto& steps = map.emplace_back(NamedFeature{text_from_python(key), {}}).steps;
    if (!is_list) steps.push_back(values_from_python(value, buffers));
    for (size_t i = 0; is_list && i < nb::len(value); ++i) {
      steps.push_back(values_from_python(value[i], buffers));
    }
  }
  for (auto* map : {&record.features, &record.feature_lists}) {
    std::sort(map->begin(), map->end(), [](auto& a, auto& b) { return a.key < b.key; });
  }
  uint8_t* content;
  const nb::bytes framed = new_bytes(framed_size(record.payload_size()), content);
  const ReleaseIfLarge release(framed.size());
  record.write(content);
  return framed;
}

// One key's values for every row: a list of bytes, or a matrix of int64, float32 or uint8.
struct ColumnToWrite {
  using Matrix = nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

  ColumnToWrite(nb::handle column, size_t rows) {
    if (nb::isinstance<nb::list>(column)) {
      kept = nb::tuple(column);
      for (nb::handle item : kept) {
        const auto bytes = nb::cast<nb::bytes>(item);
        strings.push_back(as_bytes({bytes.c_str(), bytes.size()}));
      }
    } else {
      matrix = nb::cast<Matrix>(column);
      if (matrix.dtype() == nb::dtype<int64_t>()) kind = Kind::kInt;
      if (matrix.dtype() == nb::dtype<float>()) kind = Kind::kFloat;
      if (kind == Kind::kBytes && matrix.dtype() != nb::dtype<uint8_t>()) throw nb::type_error();
    }
    if ((matrix.is_valid() ? matrix.shape(0) : strings.size()) != rows) {
      throw std::invalid_argument("the columns differ in length");
    }
  }

  template <class T>
  std::span<const T> row_of(size_t row) const {
    return {static_cast<const T*>(matrix.data()) + row * matrix.shape(1), matrix.shape(1)};
  }

  void select(size_t row, Values& values) const {
    values.reset(kind);
    if (kind == Kind::kBytes) {
      values.bytes.push_back(matrix.is_valid() ? row_of<uint8_t>(row) : strings[row]);
    } else if (kind == Kind::kInt) {
      for (int64_t value : row_of<int64_t>(row)) values.ints.push_back(value);
    } else {
      for (float value : row_of<float>(row)) values.floats.push_back(value);
    }
  }

  Kind kind = Kind::kBytes;
  Matrix matrix;
  nb::tuple kept;
  std::vector<Bytes> strings;
};

nb::tuple encode_columns(nb::dict columns, size_t rows) {
  std::vector<std::pair<std::string, nb::handle>> sorted;
  for (auto [key, column] : columns) sorted.emplace_back(text_from_python(key), column);
  std::sort(sorted.begin(), sorted.end(), [](auto& a, auto& b) { return a.first < b.first; });
  Record record;
  std::vector<ColumnToWrite> sources;
  for (const auto& [key, column] : sorted) {
    record.features.push_back({key, {Values()}});
    sources.emplace_back(column, rows);
  }
  const auto select = [&](size_t row) {
    for (size_t i = 0; i < sources.size(); ++i) sources[i].select(row, record.features[i].steps[0]);
  };
  std::vector<int64_t> sizes(rows);
  size_t total = 0;
  for (size_t row = 0; row < rows; total += static_cast<size_t>(sizes[row++])) {
    select(row);
    sizes[row] = static_cast<int64_t>(framed_size(record.payload_size()));
  }
  uint8_t* content;
  const nb::bytes framed = new_bytes(total, content);
  {
    const ReleaseIfLarge release(total);
    for (size_t row = 0; row < rows; ++row) {
      select(row);
      content = record.write(content);
    }
  }
  return nb::make_tuple(framed, to_array(std::move(sizes)));
}

nb::bytes frame(nb::handle payload) {
  const Buffer buffer(payload);
  uint8_t* content;
  const nb::bytes framed = new_bytes(framed_size(buffer.bytes().size()), content);
  const ReleaseIfLarge release(buffer.bytes().size());
  append(content + kHeaderSize, buffer.bytes());
  seal_frame(content, buffer.bytes().size());
  return framed;
}

nb::tuple scan(nb::handle data, bool check_payloads) {
  const Buffer buffer(data);
  std::vector<uint64_t> offsets{0};
  ScanStop stop;
  {
    const ReleaseIfLarge release(buffer.bytes().size());
    stop = scan_frames(buffer.bytes(), check_payloads, offsets);
  }
  return nb::make_tuple(to_array(std::move(offsets)), stop);
}

}  // namespace

nb::object values_to_python(const Values& values) {
  if (values.kind == Kind::kNone) return nb::none();
  if (values.kind == Kind::kInt) return nb::cast(to_array(values.ints));
  if (values.kind == Kind::kFloat) return nb::cast(to_array(values.floats));
  nb::list list;
  for (Bytes value : values.bytes) list.append(to_bytes(value));
  return list;
}

void bind_records(nb::module_& module) {
  module.attr("MAX_PAYLOAD_SIZE") = kMaxPayloadSize;
  nb::enum_<ScanStop>(module, "ScanStop")
      .value("NEED_MORE", ScanStop::kNeedMore)
      .value("BAD_HEADER", ScanStop::kBadHeader)
      .value("TOO_LARGE", ScanStop::kTooLarge)
      .value("BAD_PAYLOAD", ScanStop::kBadPayload);
  module.def(
      "crc32c",
      [](nb::handle data, uint32_t previous) {
        const Buffer buffer(data);
        const ReleaseIfLarge release(buffer.bytes().size());
        return crc32c(buffer.bytes(), previous);
      },
      "data"_a, "previous"_a = 0);
  module.def("read_header", [](nb::handle data) { return read_header(Buffer(data).bytes()); });
  module.def("find_header", [](nb::handle data) { return find_header(Buffer(data).bytes()); });
  module.def("frame", &frame);
  module.def("scan", &scan);
  module.def("parse_example", &parse_example);
  module.def("find_malformed", &find_malformed);
  module.def("encode_record", &encode_record);
  module.def("encode_columns", &encode_columns);
}

}  // namespace tfreel
