// Cuts a region out of a JPEG as a small JPEG of its own, without decoding the rest.
//
// Huffman data can only be read from its start. A walk notes, every few MCUs, the bit position and
// the DC predictors. With those, the bits of a region can be copied out, and only the first DC
// difference of each component has to be coded anew, in each row and after each restart marker.
#pragma once

#include <optional>

#include "codecs/jpeg_entropy.h"

namespace tfreel {

struct Region {
  int top = 0, left = 0, bottom = 0, right = 0;
};

enum class ScanEnd {
  kWhole,     // every block is there, and the end marker follows the last
  kShort,     // the data ends before the picture does
  kDoubtful,  // only a real decoder can tell
};

// In MCUs; 0 if these cannot be the seek points of a plain file with this header.
int seek_point_spacing(const JpegHeader& header, Bytes seek_points);

class JpegCutter {
 public:
  // Leaves `seek_points` empty if they would pass their share of `file_size`.
  ScanEnd walk(const JpegHeader& header, size_t file_size, std::vector<uint8_t>& seek_points);

  struct Cut {
    Bytes file;  // valid until the next call
    int top = 0, left = 0;
  };
  // A JPEG that covers `region`. Nothing if the seek_points do not fit this file.
  std::optional<Cut> cut(const JpegHeader& header, Bytes seek_points, Region region);

 private:
  // A DC table with every category, since a recoded difference may need one that the file lacks.
  struct DcCoder {
    bool build(Bytes original);
    bool put(BitWriter& writer, int difference) const;

    std::vector<uint8_t> codes;
    std::array<uint32_t, 12> code_of, length_of;
  };
  struct SeekPoint;

  bool copy_row(const JpegHeader& header, const SeekPoint& from, const SeekPoint& to,
                std::array<int, 3> written_predictors, BitWriter& writer);
  std::optional<size_t> recode_mcu(const JpegHeader& header,
                                   const std::array<int, 3>& written_predictors, BitWriter& writer);
  uint8_t* put_header(const JpegHeader& header, int height, int width, uint8_t* to) const;

  ScanReader scan_;
  std::array<DcCoder, 4> dc_coders_;
  Scratch joined_, file_;
};

}  // namespace tfreel
