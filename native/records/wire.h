// The protobuf wire format, read with every length checked.
#pragma once

#include "base/bytes.h"

namespace tfreel {

enum WireType : uint32_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr uint32_t wire_tag(uint32_t number, WireType type) { return number << 3 | type; }

struct WireField {
  uint32_t tag = 0;
  uint64_t integer = 0;  // of a varint
  Bytes data;            // of every other type
};

inline bool take_varint(Bytes& from, uint64_t& value) {
  if (!from.empty() && from[0] < 128) [[likely]] {
    value = from[0];
    from = from.subspan(1);
    return true;
  }
  value = 0;
  for (size_t i = 0; i < 10 && i < from.size(); ++i) {
    value |= uint64_t{from[i] & 127u} << (7 * i);
    if (from[i] < 128) {
      from = from.subspan(i + 1);
      return true;
    }
  }
  return false;
}

inline bool take_field(Bytes& from, WireField& field) {
  uint64_t tag, size;
  if (!take_varint(from, tag) || tag < 8 || tag > UINT32_MAX) return false;
  field.tag = static_cast<uint32_t>(tag);
  switch (tag & 7) {
    case kVarint: return take_varint(from, field.integer);
    case kFixed64: size = 8; break;
    case kFixed32: size = 4; break;
    case kDelimited:
      if (!take_varint(from, size)) return false;
      break;
    default: return false;  // groups, which no writer of Examples uses
  }
  if (size > from.size()) return false;
  field.data = from.first(size);
  from = from.subspan(size);
  return true;
}

// False if the message is malformed or `visit` returns false.
template <class Visit>
bool for_each_field(Bytes message, Visit&& visit) {
  for (WireField field; !message.empty();) {
    if (!take_field(message, field) || !visit(field)) return false;
  }
  return true;
}

}  // namespace tfreel
