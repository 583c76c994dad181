// Writes pixels into a batch: its layout, its type, and what happens after normalisation.
#pragma once

#include "ops/element.h"
#include "ops/planes.h"

namespace tfreel {

struct Target {
  void* data = nullptr;
  bool planar = false;
  Element element = Element::kUint8;
  const uint32_t* levels = nullptr;  // for bytes that become another type: 256 values a channel
  const float* factors = nullptr;    // for others that are normalised: a factor and an offset each
};

// Row `y` of an image of that shape, from interleaved pixels.
void put_row(const uint8_t* row, Shape shape, size_t y, const Target& target);
void put_planes(const Planes& image, const Target& target);

// The ops at the end of a list that follow normalisation.
std::span<const Op> late_ops(std::span<const Op> ops);

// Applies kErase or kEraseOutput in place.
void erase(const Op& op, Shape shape, const Target& target);

// Blends each of `count` images, of `size` elements, with the one before it, in place.
void mix_up(void* batch, size_t count, size_t size, Element element, MixWeights weights);

}  // namespace tfreel
