// The ops that make a pixel from other pixels, and so write a new image.
#pragma once

#include <vector>

#include "ops/planes.h"

namespace tfreel {

// A Gaussian's integer weights, without the zeros at its ends: an odd number, and a spare zero.
std::vector<int16_t> gaussian_weights(int size, float sigma);

void warp(const Planes& from, const Op& op, const Planes& to);
void pad(const Planes& from, const Op& op, const Planes& to);
void blur(const Planes& from, const Op& op, const Planes& to, Scratch& scratch);
void sharpen(const Planes& from, const Op& op, const Planes& to);

}  // namespace tfreel
