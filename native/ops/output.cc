#include "ops/output.h"

#include <algorithm>
#include <type_traits>

#include "base/cpu.h"
#include "ops/pixel_math.h"

namespace tfreel {
namespace {

// Calls `use` with the target's memory, as unsigned integers of its element's size.
template <class Use>
void with_words(const Target& target, Use use) {
  switch (size_of(target.element)) {
    case 1: return use(static_cast<uint8_t*>(target.data));
    case 2: return use(static_cast<uint16_t*>(target.data));
    case 4: return use(static_cast<uint32_t*>(target.data));
    default: return use(static_cast<uint64_t*>(target.data));
  }
}

// Either side is planar, with that many values between its channels, or interleaved.
template <size_t kChannels, bool kFromPlanes, bool kToPlanes, class Word>
void convert(const uint8_t* __restrict from, size_t from_plane, size_t count, Word* __restrict to,
             size_t to_plane, const uint32_t* __restrict levels) {
  const auto put = [&](size_t c, size_t i) {
    const uint8_t level = from[kFromPlanes ? c * from_plane + i : i * kChannels + c];
    Word& out = to[kToPlanes ? c * to_plane + i : i * kChannels + c];
    if constexpr (sizeof(Word) == 1) {
      out = level;
    } else {
      out = static_cast<Word>(levels[256 * c + level]);
    }
  };
  if constexpr (kToPlanes && sizeof(Word) > 1) {
    for (size_t c = 0; c < kChannels; ++c) {
      size_t i = 0;
      for (; i + 8 <= count; i += 8) {
        TFREEL_UNROLL
        for (size_t k = 0; k < 8; ++k) put(c, i + k);
        keep_scalar();
      }
      for (; i < count; ++i) put(c, i);
    }
  } else {
    for (size_t i = 0; i < count; ++i) {
      for (size_t c = 0; c < kChannels; ++c) put(c, i);
    }
  }
}

// Writes `count` pixels, from the image's pixel `first` on.
template <size_t kChannels, bool kFromPlanes>
void put_pixels(const uint8_t* from, size_t area, size_t first, size_t count,
                const Target& target) {
  with_words(target, [&, levels = target.levels]<class Word>(Word* to) {
    const auto loops = [=, planar = target.planar] {
      planar ? convert<kChannels, kFromPlanes, true>(from, area, count, to + first, area, levels)
             : convert<kChannels, kFromPlanes, false>(from, area, count, to + first * kChannels, 0,
                                                      levels);
    };
    if constexpr (sizeof(Word) == 1) {
      vectorised(loops);
    } else {
      loops();  // look-ups gain nothing from wider vectors
    }
  });
}

template <bool kFromPlanes>
void put(const uint8_t* from, Shape shape, size_t first, size_t count, const Target& target) {
  constexpr decltype(&put_pixels<1, true>) kPut[] = {
      put_pixels<1, true>, put_pixels<2, kFromPlanes>, put_pixels<3, kFromPlanes>,
      put_pixels<4, kFromPlanes>};
  const auto channels = static_cast<size_t>(shape.channels);
  if (target.element == Element::kUint8 && (target.planar == kFromPlanes || channels == 1)) {
    std::memcpy(static_cast<uint8_t*>(target.data) + first * channels, from, count * channels);
  } else {
    kPut[channels - 1](from, shape.area(), first, count, target);
  }
}

template <Element kElement, class Word>
void mix_strips(Word* batch, size_t count, size_t size, MixWeights weights) {
  constexpr size_t kPiece = 4096;
  const auto mix_strip = [weights](Word* __restrict own, Word* __restrict other, size_t length) {
    for (size_t i = 0; i < length; ++i) {
      const Word unmixed = own[i];
      own[i] = static_cast<Word>(mix(kElement, unmixed, other[i], weights));
      other[i] = unmixed;
    }
  };
  vectorised([=] {
    Word before[kPiece];
    for (size_t at = 0; at < size; at += kPiece) {
      const size_t length = std::min(kPiece, size - at);
      std::copy_n(batch + (count - 1) * size + at, length, before);
      for (size_t row = 0; row < count; ++row) mix_strip(batch + row * size + at, before, length);
    }
  });
}

}  // namespace

void put_row(const uint8_t* row, Shape shape, size_t y, const Target& target) {
  const auto width = static_cast<size_t>(shape.width);
  put<false>(row, shape, y * width, width, target);
}

void put_planes(const Planes& image, const Target& target) {
  put<true>(image.data, image.shape, 0, image.shape.area(), target);
}

std::span<const Op> late_ops(std::span<const Op> ops) {
  const auto is_late = [](const Op& op) { return op.kind == OpKind::kEraseOutput; };
  return {std::find_if(ops.begin(), ops.end(), is_late), ops.end()};
}

void erase(const Op& op, Shape shape, const Target& target) {
  const size_t next_channel = target.planar ? shape.area() : 1;
  const size_t next_pixel = target.planar ? 1 : static_cast<size_t>(shape.channels);
  const auto bits_at = [&](int c, int y, int x) {
    return erased_bits(op, target.element, c, y, x);
  };
  with_words(target, [&]<class Word>(Word* to) {
    for (int c = 0; c < shape.channels; ++c) {
      const uint32_t constant = bits_at(c, 0, 0);
      for (int y = op.area.top; y < op.area.top + op.area.height; ++y) {
        Word* row = to + next_channel * c + next_pixel * y * shape.width;
        for (int x = op.area.left; x < op.area.left + op.area.width; ++x) {
          row[next_pixel * x] = static_cast<Word>(op.fill.count ? constant : bits_at(c, y, x));
        }
      }
    }
  });
}

void mix_up(void* batch, size_t count, size_t size, Element element, MixWeights weights) {
  using enum Element;
  if (!count) return;
  switch (element) {
    case kUint8: return mix_strips<kUint8>(static_cast<uint8_t*>(batch), count, size, weights);
    case kFloat32: return mix_strips<kFloat32>(static_cast<uint32_t*>(batch), count, size, weights);
    case kFloat16: return mix_strips<kFloat16>(static_cast<uint16_t*>(batch), count, size, weights);
    default: return mix_strips<kBfloat16>(static_cast<uint16_t*>(batch), count, size, weights);
  }
}

}  // namespace tfreel
