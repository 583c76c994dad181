#include <algorithm>
#include <utility>

#include "bindings/jobs.h"
#include "bindings/steps.h"

namespace tfreel {
namespace {

template <class T, class Owned>
NewArray<T> array_of(Owned owned, const void* data, std::initializer_list<size_t> shape) {
  static const T kNothing{};  // an empty array still needs an address
  nb::capsule owner(new Owned(std::move(owned)),
                    [](void* p) noexcept { delete static_cast<Owned*>(p); });
  return NewArray<T>(const_cast<void*>(data ? data : &kNothing), shape, owner);
}

template <class Value>
NewArray<float> floats_of(std::vector<Value> values, std::initializer_list<size_t> shape) {
  const void* data = values.data();
  return array_of<float>(std::move(values), data, shape);
}

// The rows' values in one array, which is handed out in slices. An array each costs far more.
class Slices {
 public:
  // `width` is that of an entry, or 0 if entries are single numbers.
  template <class T, class Get>
  static Slices of(const std::vector<PlacedObjects*>& rows, size_t width, Get get) {
    std::remove_cvref_t<decltype(get(*rows[0]))> all;
    Slices slices;
    for (PlacedObjects* row : rows) {
      all.insert(all.end(), get(*row).begin(), get(*row).end());
      slices.ends_.push_back(static_cast<Py_ssize_t>(all.size() / std::max<size_t>(width, 1)));
    }
    const void* data = all.data();
    const auto count = static_cast<size_t>(slices.ends_.back());
    slices.whole_ = nb::cast(width ? array_of<T>(std::move(all), data, {count, width})
                                   : array_of<T>(std::move(all), data, {count}));
    return slices;
  }

  nb::object next() {
    ++row_;
    PyObject* slice = PySequence_GetSlice(whole_.ptr(), ends_[row_ - 1], ends_[row_]);
    if (!slice) throw nb::python_error();
    return nb::steal(slice);
  }

 private:
  nb::object whole_;
  std::vector<Py_ssize_t> ends_{0};
  size_t row_ = 0;
};

// The boxes come first, and then the fields.
std::vector<Slices> slices_of(const std::vector<PlacedObjects*>& rows,
                              const ObjectColumns& columns) {
  std::vector<Slices> slices{
      Slices::of<float>(rows, 4, [](PlacedObjects& own) -> auto& { return own.boxes; })};
  for (size_t i = 0; i < columns.fields.size(); ++i) {
    const auto ints = [i](PlacedObjects& own) -> auto& { return own.fields.at(i).ints; };
    const auto floats = [i](PlacedObjects& own) -> auto& { return own.fields.at(i).floats; };
    slices.push_back(columns.fields[i].kind == ColumnKind::kInts
                         ? Slices::of<int64_t>(rows, 0, ints)
                         : Slices::of<float>(rows, 0, floats));
  }
  return slices;
}

nb::list strings_to_python(const std::vector<std::string>& strings) {
  nb::list list;
  for (const std::string& string : strings) list.append(to_bytes(as_bytes(string)));
  return list;
}

nb::list placed_to_python(PlacedObjects placed, const ObjectColumns& columns,
                          std::vector<Slices>& slices) {
  nb::list values;
  values.append(slices[0].next());
  if (columns.point_count) {
    values.append(floats_of(std::move(placed.points), {placed.count, columns.point_count, 3}));
  }
  if (const uint8_t* masks = placed.masks.get()) {
    const auto height = static_cast<size_t>(placed.height),
               width = static_cast<size_t>(placed.width);
    values.append(array_of<uint8_t>(std::move(placed.masks), masks, {placed.count, height, width}));
  }
  for (size_t i = 0; i < columns.fields.size(); ++i) {
    const bool is_text = columns.fields[i].kind == ColumnKind::kBytes;
    values.append(is_text ? nb::object(strings_to_python(placed.fields.at(i).strings))
                          : slices[i + 1].next());
  }
  return values;
}

// The boxes that remain, and their numbers.
nb::tuple move_boxes(const OpList& list, std::vector<Box> boxes) {
  const std::vector<uint8_t>& is_dropped = list.choice.is_dropped;
  std::vector<float> moved;
  std::vector<int64_t> kept;
  for (size_t i = 0; i < boxes.size(); ++i) {
    if ((i < is_dropped.size() && is_dropped[i]) || !move_box(list.ops, boxes[i])) continue;
    for (const double side : boxes[i]) moved.push_back(static_cast<float>(side));
    kept.push_back(static_cast<int64_t>(i));
  }
  return nb::make_tuple(floats_of(std::move(moved), {kept.size(), 4}), to_array(kept));
}

using Points = nb::ndarray<float, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;

void bind_moving(nb::module_& module) {
  module.def("move_boxes", &move_boxes);
  module.def(
      "move_points",
      [](const OpList& list, Points points, std::vector<int> flip_order) {
        auto* first = reinterpret_cast<Point*>(points.data());
        for (size_t i = 0; i < points.shape(0); ++i) {
          move_points(list.ops, {first + i * points.shape(1), points.shape(1)}, flip_order);
        }
      },
      "ops"_a, "points"_a.noconvert(), "flip_order"_a);
}

}  // namespace

nb::list objects_to_python(Job& job, size_t view) {
  std::vector<PlacedObjects*> sound;
  for (size_t row = 0; row < job.rows.size(); ++row) {
    if (!job.rows[row].failed) sound.push_back(&job.extras[row].objects.at(view));
  }
  std::vector<Slices> slices = slices_of(sound, job.program->objects.value());
  nb::list rows;
  for (size_t row = 0; row < job.rows.size(); ++row) {
    if (job.rows[row].failed) {
      rows.append(nb::none());
    } else {
      PlacedObjects& placed = job.extras[row].objects.at(view);
      rows.append(
          placed_to_python(std::exchange(placed, {}), job.program->objects.value(), slices));
    }
  }
  return rows;
}

void bind_objects(nb::module_& module) {
  bind_moving(module);
  nb::enum_<BoxOrder>(module, "BoxOrder")
      .value("XYXY", BoxOrder::kXyxy)
      .value("YXYX", BoxOrder::kYxyx)
      .value("XYWH", BoxOrder::kXywh);
  using Keys = std::vector<std::string>;
  nb::class_<ObjectColumns>(module, "ObjectColumns")
      .def("__init__", [](ObjectColumns* columns, Keys box_keys, BoxOrder order, bool fractions,
                          std::vector<Column> fields, Keys point_keys, size_t point_count,
                          std::vector<int> flip_order, std::string mask_key,
                          std::vector<bool> moves) {
        const auto is_a_point = [&](int i) { return static_cast<size_t>(i) < point_count; };
        if ((box_keys.size() != 1 && box_keys.size() != 4) ||
            !std::all_of(flip_order.begin(), flip_order.end(), is_a_point)) {
          throw std::invalid_argument("boxes have one key or four, and a flip exchanges points");
        }
        new (columns) ObjectColumns{box_keys,    order,      fractions, fields, point_keys,
                                    point_count, flip_order, mask_key,  moves};
      });
  nb::class_<Mosaic>(module, "Mosaic")
      .def("__init__",
           [](Mosaic* mosaic, int height, int width, double chance, std::array<double, 2> scale,
              const Step& filled) {
             if (height < 2 || width < 2)
               throw std::invalid_argument("a mosaic needs room for four");
             new (mosaic) Mosaic{height, width, chance, scale, filled.fill, filled.fills};
           })
      .def("count", &Mosaic::count);
}

}  // namespace tfreel
