#include "pipeline/object_reader.h"

#include <algorithm>

namespace tfreel {
namespace {

size_t count_of(const Values& values, ColumnKind kind) {
  if (kind == ColumnKind::kInts) return values.ints.size();
  return kind == ColumnKind::kFloats ? values.floats.size() : values.bytes.size();
}

bool read_floats(Example& example, const std::string& key, Values& values) {
  return example.read(key, values) && values.ints.empty() && values.bytes.empty();
}

}  // namespace

bool ObjectReader::read_boxes(const ObjectColumns& columns, Example& example, int height,
                              int width) {
  const size_t keys = columns.box_keys.size(), numbers = 4 / keys;  // that a key has of each box
  for (size_t key = 0; key < keys; ++key) {
    if (!read_floats(example, columns.box_keys[key], values_)) return false;
    if (key == 0) stored_boxes_.resize(values_.floats.size() / numbers);
    if (values_.floats.size() != stored_boxes_.size() * numbers) return false;
    for (size_t i = 0; i < values_.floats.size(); ++i) {
      stored_boxes_[i / numbers][key + i % numbers] = values_.floats[i];
    }
  }
  for (Box& box : stored_boxes_) {
    if (columns.order == BoxOrder::kYxyx) box = {box[1], box[0], box[3], box[2]};
    if (columns.order == BoxOrder::kXywh) box[2] += box[0], box[3] += box[1];
    for (size_t i = 0; i < 4; ++i) {
      box[i] = static_cast<float>(box[i] * (!columns.fractions ? 1 : i % 2 ? height : width));
    }
  }
  return true;
}

bool ObjectReader::read_points(const ObjectColumns& columns, Example& example, int height,
                               int width) {
  stored_points_.assign(stored_boxes_.size() * columns.point_count, {0, 0, 2});
  for (size_t key = 0; key < columns.point_keys.size(); ++key) {
    const ColumnKind kind = key < 2 ? ColumnKind::kFloats : ColumnKind::kInts;
    if (!example.read(columns.point_keys[key], values_)) return false;
    if (count_of(values_, kind) != stored_points_.size()) return false;
    for (size_t i = 0; i < stored_points_.size(); ++i) {
      Point& point = stored_points_[i];
      if (key == 0) point.x = values_.floats[i] * static_cast<float>(width);
      if (key == 1) point.y = values_.floats[i] * static_cast<float>(height);
      if (key == 2) point.visibility = static_cast<float>(values_.ints[i]);
    }
  }
  for (Point& point : stored_points_) {
    if (!(point.visibility > 0 && std::isfinite(point.x) && std::isfinite(point.y))) point = {};
  }
  return true;
}

bool ObjectReader::read(const ObjectColumns& columns, Example& example, int height, int width,
                        const Ops* tile) {
  if (example.is_sequence || !read_boxes(columns, example, height, width) ||
      !read_points(columns, example, height, width)) {
    return false;
  }
  const size_t count = stored_boxes_.size();
  std::vector<Values>& fields = fields_.at(tiles_.size());
  fields.resize(columns.fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    if (!example.read(columns.fields[i].key, fields[i])) return false;
    if (count_of(fields[i], columns.fields[i].kind) != count) return false;
  }
  const bool has_masks = !columns.mask_key.empty();
  if (has_masks && !(example.read(columns.mask_key, values_) && values_.bytes.size() == count)) {
    return false;
  }
  stored_masks_.assign(count, {});
  for (size_t i = 0; has_masks && i < count; ++i) stored_masks_[i] = {values_.bytes[i], {}, true};
  add(columns, tile);
  return true;
}

void ObjectReader::take(const ObjectColumns& columns, const Handed& handed, const Ops* tile) {
  stored_boxes_ = handed.boxes, stored_points_ = handed.points, stored_masks_ = handed.masks;
  stored_masks_.resize(stored_boxes_.size());
  add(columns, tile);
}

void ObjectReader::add(const ObjectColumns& columns, const Ops* tile) {
  for (size_t i = 0; i < stored_boxes_.size(); ++i, ++seen_) {
    if (tile && !move_box(*tile, stored_boxes_[i])) continue;
    const auto points =
        std::span(stored_points_).subspan(i * columns.point_count, columns.point_count);
    if (tile) move_points(*tile, points, {});
    objects_.push_back({tiles_.size(), i, seen_, stored_masks_[i]});
    boxes_.push_back(stored_boxes_[i]);
    points_.insert(points_.end(), points.begin(), points.end());
  }
  tiles_.push_back(tile ? *tile : Ops());
}

bool ObjectReader::render_mask(const Object& object, const Ops& ops, Augmenter& augmenter,
                               uint8_t* to) const {
  ImageReader& reader = augmenter.reader;
  const Source& mask = object.mask;
  if (mask.is_file && (!reader.open(mask.bytes) || reader.is_jpeg)) return false;
  const auto [height, width] = mask.is_file ? std::array{reader.height, reader.width} : mask.size;
  View view{tiles_[object.record], {to}};
  const bool is_tile = !view.ops.empty();
  view.ops.insert(view.ops.end(), ops.begin() + (is_tile && ops[0].crop.is_whole()), ops.end());
  adapt(view.ops, {PictureKind::kInstance}, height, width);
  Pixels pixels{mask.bytes.data(), static_cast<size_t>(width), 1};
  if (mask.is_file && reader.decode(augmenter.first_plans({&view, 1}), {1, true, false, {}},
                                    pixels) != Decoded::kOk) {
    return false;
  }
  view.ops.size() == 1 ? pick_instance(pixels, view.ops[0].crop, to)
                       : augmenter.run(pixels, {&view, 1});
  return true;
}

void ObjectReader::add_fields(const Object& object, PlacedObjects& placed) const {
  for (size_t i = 0; i < placed.fields.size(); ++i) {
    const Values& values = fields_[object.record][i];
    PlacedObjects::Field& field = placed.fields[i];
    if (values.kind == Kind::kInt) field.ints.push_back(values.ints[object.number]);
    if (values.kind == Kind::kFloat) field.floats.push_back(values.floats[object.number]);
    if (values.kind == Kind::kBytes)
      field.strings.emplace_back(as_text(values.bytes[object.number]));
  }
}

bool ObjectReader::place(const ObjectColumns& columns, const Ops& ops, const BoxChoice& choice,
                         bool moves, Augmenter& augmenter, PlacedObjects& placed,
                         std::vector<int64_t>* numbers) {
  placed = {};
  placed.fields.resize(columns.fields.size());
  placed.height = ops.back().height, placed.width = ops.back().width;
  const size_t area = Shape{placed.height, placed.width, 1}.size();
  if (!columns.mask_key.empty()) {
    // Fresh pages are zero without being touched, and most of a mask stays so.
    placed.masks.reset(
        static_cast<uint8_t*>(std::calloc(objects_.size() + !objects_.size(), area)));
    if (!placed.masks) return false;
  }
  const bool is_turned = placed.masks && turns(ops);
  for (size_t i = 0; i < objects_.size(); ++i) {
    Box box = boxes_[i];
    if (moves && (choice.is_dropped[i] || !move_box(ops, box))) continue;
    uint8_t* mask = placed.masks ? placed.masks.get() + placed.count * area : nullptr;
    if (mask && !render_mask(objects_[i], ops, augmenter, mask)) return false;
    if (is_turned) {
      const auto extent = extent_of(mask, placed.height, placed.width);
      if (!extent || !choice.is_large_enough(*extent)) continue;
      box = *extent;
    }
    for (const double side : box) placed.boxes.push_back(static_cast<float>(side));
    const auto own = std::span(points_).subspan(i * columns.point_count, columns.point_count);
    placed.points.insert(placed.points.end(), own.begin(), own.end());
    if (moves) move_points(ops, std::span(placed.points).last(own.size()), columns.flip_order);
    add_fields(objects_[i], placed);
    if (numbers) numbers->push_back(objects_[i].serial);
    ++placed.count;
  }
  return true;
}

}  // namespace tfreel
