#include "records/example_writer.h"

#include "records/framing.h"

namespace tfreel {
namespace {

size_t varint_size(uint64_t value) { return ceil_div<size_t>(std::bit_width(value | 1), 7); }
size_t field_size(size_t content) { return 1 + varint_size(content) + content; }

uint8_t* put_varint(uint8_t* to, uint64_t value) {
  for (; value >= 128; value >>= 7) *to++ = static_cast<uint8_t>(value | 128);
  *to++ = static_cast<uint8_t>(value);
  return to;
}

uint8_t* open_field(uint8_t* to, uint32_t number, size_t content) {
  *to++ = static_cast<uint8_t>(wire_tag(number, kDelimited));
  return put_varint(to, content);
}

size_t packed_size(const Values& values) {
  size_t size = 4 * values.floats.size();
  for (int64_t value : values.ints) size += varint_size(static_cast<uint64_t>(value));
  return size;
}

size_t list_size(const Values& values) {
  if (const size_t packed = packed_size(values)) return field_size(packed);
  size_t size = 0;
  for (Bytes value : values.bytes) size += field_size(value.size());
  return size;
}

size_t feature_size(const Values& values) {
  return values.kind == Kind::kNone ? 0 : field_size(list_size(values));
}

uint8_t* put_feature(uint8_t* to, const Values& values) {
  if (values.kind == Kind::kNone) return to;
  to = open_field(to, static_cast<uint32_t>(values.kind), list_size(values));
  if (const size_t packed = packed_size(values)) to = open_field(to, 1, packed);
  for (Bytes value : values.bytes) to = append(open_field(to, 1, value.size()), value);
  for (int64_t value : values.ints) to = put_varint(to, static_cast<uint64_t>(value));
  const auto* floats = reinterpret_cast<const uint8_t*>(values.floats.data());
  return append(to, {floats, 4 * values.floats.size()});
}

size_t value_size(const NamedFeature& feature, bool is_list) {
  size_t size = 0;
  for (const Values& step : feature.steps) {
    size += is_list ? field_size(feature_size(step)) : feature_size(step);
  }
  return size;
}

size_t map_size(const std::vector<NamedFeature>& map, bool is_list) {
  size_t size = 0;
  for (const NamedFeature& feature : map) {
    size += field_size(field_size(feature.key.size()) + field_size(value_size(feature, is_list)));
  }
  return size;
}

uint8_t* put_map(uint8_t* to, const std::vector<NamedFeature>& map, bool is_list) {
  to = open_field(to, is_list ? 2 : 1, map_size(map, is_list));
  for (const NamedFeature& feature : map) {
    const size_t value = value_size(feature, is_list);
    to = open_field(to, 1, field_size(feature.key.size()) + field_size(value));
    to = append(open_field(to, 1, feature.key.size()), as_bytes(feature.key));
    to = open_field(to, 2, value);
    for (const Values& step : feature.steps) {
      if (is_list) to = open_field(to, 1, feature_size(step));
      to = put_feature(to, step);
    }
  }
  return to;
}

}  // namespace

size_t Record::payload_size() const {
  const size_t lists = feature_lists.empty() ? 0 : field_size(map_size(feature_lists, true));
  return field_size(map_size(features, false)) + lists;
}

uint8_t* Record::write(uint8_t* to) const {
  uint8_t* payload = to + kHeaderSize;
  uint8_t* end = put_map(payload, features, false);
  if (!feature_lists.empty()) end = put_map(end, feature_lists, true);
  seal_frame(to, static_cast<size_t>(end - payload));
  return end + 4;
}

}  // namespace tfreel
