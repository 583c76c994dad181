// The common PNGs: 8 or 16 bits a sample and not interlaced. libdeflate does the work.
// For small images, libpng's set-up and zlib's streaming cost more than the pixels do.
#pragma once

#include "ops/render.h"

struct libdeflate_decompressor;

namespace tfreel {

struct PngHeader {
  bool parse(Bytes file);

  int height = 0, width = 0;
  int depth = 0;
  int colour_type = 0;
  bool interlaced = false;

  bool is_grey() const { return !(colour_type & 2); }
  bool has_alpha() const { return colour_type & 4; }
};

class PngDecoder {
 public:
  static const char* version();  // empty if the build has no PNG decoder

  // False for any file that is unusual or faulty. With `indices`, a palette is not applied.
  // The pixels have the file's own depth.
  bool decode(Bytes file, size_t channels, bool indices, Pixels& pixels);

  // Of the last file: it has a chunk that may turn the picture or make a colour transparent.
  bool has_metadata = false;

 private:
  bool read_chunks(Bytes file, Bytes& palette, Bytes& compressed);

  std::shared_ptr<libdeflate_decompressor> inflater_;
  std::vector<uint8_t> joined_;
  Scratch rows_, converted_;
  bool has_transparency_ = false;
};

}  // namespace tfreel
