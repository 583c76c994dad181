// sRGB to CIE Lab and back, in place, as bytes: L from 0 to 255, and a and b around 128.
#pragma once

#include "base/bytes.h"

namespace tfreel {

// The three planes follow each other.
void to_lab(uint8_t* planes, size_t area);
void from_lab(uint8_t* planes, size_t area);

}  // namespace tfreel
