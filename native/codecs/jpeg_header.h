// The segments of a JPEG file, up to its first scan.
#pragma once

#include <array>
#include <vector>

#include "base/bytes.h"

namespace tfreel {

struct JpegComponent {
  int id = 0;
  int across = 0, down = 0;  // blocks in each MCU
  size_t dc_table = 0, ac_table = 0;
};

struct JpegHeader {
  // False if no frame and scan header are found.
  bool parse(Bytes file);

  int height = 0, width = 0;
  int precision = 0;
  bool progressive = false, arithmetic = false;
  bool has_metadata = false;   // EXIF or XMP, which may turn the picture
  bool may_be_turned = false;  // it has an orientation other than 1, or one that is not understood
  // One Huffman-coded scan of all components, and nothing out of the ordinary.
  bool is_plain = false;
  std::vector<JpegComponent> components;

  // Whole segments, markers included.
  Bytes frame, scan;
  std::vector<Bytes> tables;  // quantisation, and what tells the colour space
  // Sixteen counts, then the symbols.
  std::array<Bytes, 4> dc_codes, ac_codes;
  Bytes entropy;  // from the scan's data to the end of the file

  int mcu_height = 0, mcu_width = 0;
  int mcu_rows = 0, mcu_columns = 0;
  size_t restart_interval = 0;  // in MCUs; 0 if there are no restart markers

 private:
  bool parse_frame(Bytes body);
  bool parse_codes(Bytes body);
  bool parse_scan(Bytes body);
};

}  // namespace tfreel
