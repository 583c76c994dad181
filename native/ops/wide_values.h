// The ops that change values where they are, on planes of real numbers.
#pragma once

#include "ops/pixel_math.h"
#include "ops/wide_planes.h"

namespace tfreel::wide {

template <class Real>
bool is_finite(Real value) {
  return value - value == 0;
}

// Which values stand for no measurement.
template <class Real>
class Gaps {
 public:
  explicit Gaps(const Fill& missing) {
    for (int i = 0; i < kMaxChannels; ++i) {
      values_[i] = i < missing.count ? missing.values[i] : std::numeric_limits<Real>::quiet_NaN();
    }
  }

  bool has(Real v) const {
    return !is_finite(v) | (v == values_[0]) | (v == values_[1]) | (v == values_[2]) |
           (v == values_[3]);
  }

  bool are_in(const Planes<Real>& image) const {
    int found = 0;
    vectorised([&found, gaps = *this, values = image.data, count = image.shape.size()] {
      int any = 0;
      for (size_t i = 0; i < count; ++i) any |= gaps.has(values[i]);
      found = any;
    });
    return found;
  }

 private:
  Real values_[kMaxChannels];
};

template <class Real>
Real grey_of(Real red, Real green, Real blue) {
  return red * Real(0.2989) + green * Real(0.587) + blue * Real(0.114);
}

// Of the values that are finite. Sixteen running sums vectorise, and still have one order.
template <class Real>
Real mean_of(const Real* values, size_t count) {
  constexpr size_t kLanes = 16;
  double total = 0, known = 0;
  vectorised([=, &total, &known] {
    double sums[kLanes] = {}, counts[kLanes] = {};
    const auto add = [&](size_t lane, Real value) {
      sums[lane] += is_finite(value) ? value : 0, counts[lane] += is_finite(value) ? 1.0 : 0.0;
    };
    size_t at = 0;
    for (; at + kLanes <= count; at += kLanes) {
      for (size_t lane = 0; lane < kLanes; ++lane) add(lane, values[at + lane]);
    }
    for (; at < count; ++at) add(0, values[at]);
    for (size_t lane = 0; lane < kLanes; ++lane) total += sums[lane], known += counts[lane];
  });
  return static_cast<Real>(total / greater(known, 1.0));
}

// Three channels are colours, and share their mean grey. Any others are bands with their own mean.
template <class Real>
void scale_values(const Planes<Real>& image, const Op& op) {
  const size_t area = image.shape.area();
  std::vector<Real> means(static_cast<size_t>(image.shape.channels));
  for (int c = 0; op.kind == OpKind::kContrast && c < image.shape.channels; ++c) {
    means[c] = mean_of(image.plane(c), area);
  }
  if (means.size() == 3) means.assign(3, grey_of(means[0], means[1], means[2]));
  for (int c = 0; c < image.shape.channels; ++c) {
    vectorised([area, values = image.plane(c), factor = Real(op.amount), mean = means[c]] {
      for (size_t i = 0; i < area; ++i) values[i] = values[i] * factor + mean * (1 - factor);
    });
  }
}

// Saturation, hue, grey and the order of the channels, which leave a grey picture as it is.
template <class Real>
void mix_colours(Planes<Real>& image, const Op& op) {
  const size_t area = image.shape.area();
  const auto map = [&](auto change) {
    vectorised([=, r = image.plane(0), g = image.plane(1), b = image.plane(2)] {
      for (size_t i = 0; i < area; ++i) {
        const Colour<Real> made = change(Colour<Real>{r[i], g[i], b[i]});
        r[i] = made.r, g[i] = made.g, b[i] = made.b;
      }
    });
  };
  if (image.shape.channels == 1) {
    for (int c = 1; c < image.shape.after(op).channels; ++c) {
      std::copy_n(image.data, area, image.plane(c));
    }
  } else if (op.kind == OpKind::kHue) {
    map([turns = op.amount](Colour<Real> pixel) { return with_hue_turned(pixel, turns); });
  } else if (op.kind == OpKind::kPermute) {
    map([order = op.amount](Colour<Real> pixel) { return permuted(pixel, order); });
  } else {
    map([factor = Real(op.kind == OpKind::kGrey ? 0 : op.amount)](Colour<Real> p) {
      const Real grey = grey_of(p.r, p.g, p.b) * (1 - factor);
      return Colour<Real>{p.r * factor + grey, p.g * factor + grey, p.b * factor + grey};
    });
  }
  image.shape = image.shape.after(op);
}

// As on bytes, the noise of whole numbers lies around the middle of their range.
template <class Real>
void erase(const Planes<Real>& image, const Op& op, const Range<Real>& range) {
  const bool is_spread = range.is_whole && !op.fill.count;
  for (int c = 0; c < image.shape.channels; ++c) {
    for (int y = op.area.top; y < op.area.top + op.area.height; ++y) {
      for (int x = op.area.left; x < op.area.left + op.area.width; ++x) {
        const Real value = erased_value(op, c, y, x);
        image.row(c, y)[x] = is_spread ? (value + 2) * (range.high / 4) : value;
      }
    }
  }
}

template <class Real>
void turn_vectors(const Planes<Real>& image, const Op& op) {
  // Zero turns into zero, so it may well be one half of a vector.
  Fill missing = op.missing;
  for (float& value : missing.values)
    value = value == 0 ? std::numeric_limits<float>::quiet_NaN() : value;
  Real *xs = image.plane(0), *ys = image.plane(image.shape.channels - 1);
  const float* m = op.matrix;
  vectorised([xs, ys, gaps = Gaps<Real>(missing), area = image.shape.area(), a = m[0],
              b = xs == ys ? 0 : m[1], c = m[2], d = m[3]] {
    for (size_t i = 0; i < area; ++i) {
      const Real x = xs[i], y = ys[i];
      const bool is_kept = gaps.has(x) | gaps.has(y);
      ys[i] = is_kept ? y : x * c + y * d;
      xs[i] = is_kept ? x : x * a + y * b;
    }
  });
}

}  // namespace tfreel::wide
