// From an encoded image and a plan to output pixels, decoding as little as the plan needs.
#pragma once

#include "codecs/jpeg_decoder.h"
#include "codecs/png_decoder.h"

namespace tfreel {

struct DecodeOptions {
  size_t channels = 3;
  bool is_mask = false;        // palette indices, resized by nearest neighbour
  bool allow_reduced = false;  // decode a JPEG at a smaller scale where twice the output remains
  Bytes seek_points;
};

// Holds the scratch memory of one thread.
class ImageReader {
 public:
  // Reads the header of a JPEG or PNG. `file` must outlive the calls that follow.
  bool open(Bytes file);
  Decoded draw(const CropPlan& plan, const DecodeOptions& options, const Target& target);

  // Reads the whole file as strictly as any decoder does, and makes a JPEG's seek points.
  Decoded check(std::vector<uint8_t>& seek_points);

  int height = 0, width = 0;
  bool is_jpeg = false;
  bool was_cut = false;  // the last draw used its seek points
  JpegHeader jpeg_header;
  PngHeader png_header;
  JpegDecoder jpeg;
  PngDecoder png;
  Renderer renderer;

 private:
  Decoded decode_jpeg(CropPlan& plan, const DecodeOptions& options, Pixels& pixels);

  Bytes file_;
  JpegCutter cutter_;
};

}  // namespace tfreel
