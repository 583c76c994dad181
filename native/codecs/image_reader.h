// Decodes as little of a picture as its crops need.
#pragma once

#include "codecs/baseline_decoder.h"
#include "codecs/jpeg_decoder.h"
#include "codecs/png_decoder.h"
#include "codecs/webp_decoder.h"

namespace tfreel {

struct DecodeOptions {
  size_t channels = 3;
  bool are_numbers = false;    // palette indices count, not their colours, and bytes are not scaled
  bool allow_reduced = false;  // decode a JPEG at a smaller scale where twice the output remains
  Bytes seek_points;
  std::vector<uint8_t>* found_seek_points = nullptr;  // is filled, if a JPEG is given none
  Element element = Element::kUint8;                  // of the field
  // The file has not been checked by `pack`, so all that it would convert or skip is refused.
  bool is_unchecked = false;
};

// Chooses the window that serves every plan, and brings the plans to its scale.
JpegWindow choose_window(const JpegHeader& header, std::span<CropPlan* const> plans,
                         bool allow_reduced);

// Holds the scratch memory of one thread.
class ImageReader {
 public:
  // Reads the header of a JPEG or PNG, or also of a WebP. `file` must outlive the calls that
  // follow.
  bool open(Bytes file, bool takes_webp = false);
  // One region that covers every plan. After a reduced decode, the plans are on that scale.
  Decoded decode(std::span<CropPlan* const> plans, const DecodeOptions& options, Pixels& pixels);

  // Reads the whole file as strictly as any decoder does, and makes a JPEG's seek points.
  Decoded check(std::vector<uint8_t>& seek_points);

  int height = 0, width = 0;
  bool is_jpeg = false, is_webp = false;
  bool used_seek_points = false;  // in the last decode
  JpegHeader jpeg_header;
  PngHeader png_header;
  BaselineDecoder baseline;
  JpegDecoder jpeg;
  PngDecoder png;
  WebpDecoder webp;

 private:
  Decoded decode_jpeg(std::span<CropPlan* const> plans, const DecodeOptions& options,
                      Pixels& pixels);

  Bytes file_;
};

}  // namespace tfreel
