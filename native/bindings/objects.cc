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

nb::object field_to_python(PlacedObjects::Field& field, ColumnKind kind) {
  if (kind == ColumnKind::kInts) return nb::cast(to_array(std::move(field.ints)));
  if (kind == ColumnKind::kFloats) return nb::cast(to_array(std::move(field.floats)));
  nb::list strings;
  for (const std::string& string : field.strings) strings.append(to_bytes(as_bytes(string)));
  return strings;
}

nb::list placed_to_python(PlacedObjects placed, const ObjectColumns& columns) {
  nb::list values;
  values.append(floats_of(std::move(placed.boxes), {placed.count, 4}));
  if (columns.point_count) {
    values.append(floats_of(std::move(placed.points), {placed.count, columns.point_count, 3}));
  }
  if (const uint8_t* masks = placed.masks.get()) {
    const auto height = static_cast<size_t>(placed.height),
               width = static_cast<size_t>(placed.width);
    values.append(array_of<uint8_t>(std::move(placed.masks), masks, {placed.count, height, width}));
  }
  for (size_t i = 0; i < columns.fields.size(); ++i) {
    values.append(field_to_python(placed.fields.at(i), columns.fields[i].kind));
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
  nb::list rows;
  for (size_t row = 0; row < job.rows.size(); ++row) {
    if (job.rows[row].failed) {
      rows.append(nb::none());
    } else {
      PlacedObjects& placed = job.extras[row].objects.at(view);
      rows.append(placed_to_python(std::exchange(placed, {}), job.program->objects.value()));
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
