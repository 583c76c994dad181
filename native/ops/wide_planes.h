// Pictures that are not a few channels of bytes, as planes of real numbers: their way in and out.
#pragma once

#include <limits>
#include <type_traits>

#include "base/cpu.h"
#include "ops/render.h"

namespace tfreel::wide {

// It may hold only the part of a picture that begins at `top` and `left`.
template <class Real>
struct Planes {
  Real* data = nullptr;
  Shape shape;
  int top = 0, left = 0;

  static Planes in(Scratch& memory, Shape shape, int top = 0, int left = 0) {
    // A grey picture may gain colours in place.
    const size_t size = shape.area() * greater(shape.channels, 3) * sizeof(Real);
    return {reinterpret_cast<Real*>(memory.reserve(size)), shape, top, left};
  }
  Planes like_it_in(Scratch& memory) const { return in(memory, shape, top, left); }
  Real* plane(int channel) const { return data + shape.area() * static_cast<size_t>(channel); }
  Real* row(int channel, int y) const {
    return plane(channel) + static_cast<size_t>(y) * static_cast<size_t>(shape.width);
  }
};

template <Element kElement>
struct Halved {
  uint16_t bits;
};

// Calls `use` with a value of the element's own type.
template <class Use>
auto with_type(Element element, Use use) {
  switch (element) {
    case Element::kUint8: return use(uint8_t{});
    case Element::kInt8: return use(int8_t{});
    case Element::kUint16: return use(uint16_t{});
    case Element::kInt16: return use(int16_t{});
    case Element::kUint32: return use(uint32_t{});
    case Element::kInt32: return use(int32_t{});
    case Element::kInt64: return use(int64_t{});
    case Element::kFloat16: return use(Halved<Element::kFloat16>{});
    case Element::kBfloat16: return use(Halved<Element::kBfloat16>{});
    case Element::kFloat64: return use(double{});
    default: return use(float{});
  }
}

template <class Real, class T>
Real to_real(T value) {
  return static_cast<Real>(value);
}

template <class Real, Element kElement>
Real to_real(Halved<kElement> value) {
  return decode(kElement, value.bits);
}

// A value for an integer is whole and in range already.
template <class Real, class T>
void put(T& to, Real value) {
  constexpr bool kIsShort = std::is_integral_v<T> && sizeof(Real) == 4;  // which vectorises
  to = static_cast<T>(static_cast<std::conditional_t<kIsShort, int, Real>>(value));
}

template <class Real, Element kElement>
void put(Halved<kElement>& to, Real value) {
  to.bits = static_cast<uint16_t>(encode(kElement, static_cast<float>(value)));
}

// The values that a type holds. Rounding to them after each op makes a run of ops give what the
// same ops give one by one.
template <class Real>
struct Range {
  explicit Range(Element element) {
    with_type(element, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        constexpr double kExact = sizeof(Real) == 4 ? 0x1p22 : 0x1p51;  // that `nearest` rounds
        is_whole = true;
        low = static_cast<Real>(greater<double>(std::numeric_limits<T>::lowest(), -kExact));
        high =
            static_cast<Real>(lesser(static_cast<double>(std::numeric_limits<T>::max()), kExact));
      }
    });
  }

  Real nearest(Real value) const {
    constexpr Real kShift = sizeof(Real) == 4 ? 0x1.8p23 : 0x1.8p52;
    return is_whole ? (within(value, low, high) + kShift) - kShift : value;
  }

  void round(Real* values, size_t count) const {
    if (!is_whole) return;
    vectorised([=, range = *this] {
      for (size_t i = 0; i < count; ++i) values[i] = range.nearest(values[i]);
    });
  }

  bool is_whole = false;
  Real low = 0, high = 0;
};

template <class Real>
void read_planes(const Pixels& source, const Planes<Real>& to) {
  with_type(source.element, [&]<class T>(T) {
    const auto read_row = [width = to.shape.width](const uint8_t* __restrict from, size_t step,
                                                   Real* __restrict out) {
      for (int x = 0; x < width; ++x) out[x] = to_real<Real>(load<T>(from + x * step));
    };
    vectorised([=] {
      const size_t step = source.channels * sizeof(T);
      for (int y = 0; y < to.shape.height; ++y) {
        const uint8_t* row = source.data + (to.top + y - source.top) * source.stride +
                             (to.left - source.left) * step;
        if (source.channels == 1) read_row(row, sizeof(T), to.row(0, y));
        for (int c = 0; source.channels > 1 && c < to.shape.channels; ++c) {
          read_row(row + c * sizeof(T), step, to.row(c, y));
        }
      }
    });
  });
}

template <class Real>
void write_planes(const Planes<Real>& image, const Target& target) {
  with_type(target.element, [&]<class T>(T) {
    vectorised([=, to = static_cast<T*>(target.data)] {
      const auto write = [&](int c, size_t first, size_t count, T* __restrict out, size_t step) {
        const Real* __restrict from = image.plane(c) + first;
        if (std::is_integral_v<T> || !target.factors) {
          for (size_t i = 0; i < count; ++i) put(out[i * step], from[i]);
        } else if constexpr (!std::is_integral_v<T>) {
          const float factor = target.factors[2 * c], offset = target.factors[2 * c + 1];
          for (size_t i = 0; i < count; ++i) {
            put(out[i * step], static_cast<float>(from[i]) * factor + offset);
          }
        }
      };
      const size_t area = image.shape.area(), channels = static_cast<size_t>(image.shape.channels);
      const bool is_planar = target.planar || channels == 1;
      // Interleaved, a strip of the output stays in the first cache until all channels are in it.
      const size_t strip = is_planar ? area : 128;
      for (size_t at = 0; at < area; at += strip) {
        for (int c = 0; c < image.shape.channels; ++c) {
          is_planar ? write(c, 0, area, to + area * c, 1)
                    : write(c, at, lesser(strip, area - at), to + at * channels + c, channels);
        }
      }
    });
  });
}

}  // namespace tfreel::wide
