// Spans of bytes, unaligned loads and scratch memory.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

#include "base/portable.h"

namespace tfreel {

static_assert(std::endian::native == std::endian::little, "big-endian machines are not supported");

using Bytes = std::span<const uint8_t>;

template <class T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

inline uint64_t swap_bytes(uint64_t value) {
#ifdef _MSC_VER
  return _byteswap_uint64(value);
#else
  return __builtin_bswap64(value);
#endif
}

inline uint32_t load_big16(const uint8_t* from) { return uint32_t{from[0]} << 8 | from[1]; }
inline uint32_t load_big32(const uint8_t* from) {
  return load_big16(from) << 16 | load_big16(from + 2);
}

// Unlike memcpy, this is defined for an empty span with no address.
inline uint8_t* append(uint8_t* to, Bytes from) {
  if (!from.empty()) std::memcpy(to, from.data(), from.size());
  return to + from.size();
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes as_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

// Memory that grows, is never cleared, and loses its content when it grows.
class Scratch {
 public:
  uint8_t* reserve(size_t size) {
    if (size > capacity_ || !data_) {
      data_.reset();
      data_.reset(new uint8_t[size + size / 8]);
      capacity_ = size + size / 8;
    }
    return data_.get();
  }

 private:
  std::unique_ptr<uint8_t[]> data_;
  size_t capacity_ = 0;
};

}  // namespace tfreel
