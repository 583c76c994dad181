// What libjpeg makes of a plain JPEG's header, for the decoders that must give its pixels.
#pragma once

#include "codecs/jpeg_header.h"
#include "codecs/jpeg_math.h"

namespace tfreel {

struct Region {
  int top = 0, left = 0, bottom = 0, right = 0;
};

// What is decoded of a JPEG: `region` counts pixels at 1/`reduction` of the size.
struct JpegWindow {
  int reduction = 1;
  Region region;
};

struct JpegLayout {
  // False unless the file is grey or YCbCr, and libjpeg would take its header without a word.
  bool read(const JpegHeader& header, int reduction);

  alignas(16) uint16_t quantisation[3][64];  // in natural order
  JpegSampling planes[3];
};

// Whether the decoders can give a picture with this many channels.
inline bool can_convert(const JpegHeader& header, size_t channels) {
  return channels != 2 && (channels > 1 || header.components.size() == 1);
}

// In MCUs; 0 if these cannot be the seek points of a plain file with this header.
int seek_point_spacing(const JpegHeader& header, Bytes seek_points);
// The closest spacing that takes no more than its share of the file; 0 if there is none.
int choose_spacing(const JpegHeader& header, size_t file_size);

}  // namespace tfreel
