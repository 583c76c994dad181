// Our own decoder of baseline JPEG, with libjpeg-turbo's pixels bit for bit. It gives up at
// anything unusual, and then libjpeg-turbo judges the file.
//
// Huffman data can only be read from its start. A walk notes, every few MCUs, the bit position and
// the DC predictors. With those seek points, only the blocks of a region need be read.
#pragma once

#include "codecs/jpeg_planes.h"
#include "codecs/jpeg_scan.h"

namespace tfreel {

enum class ScanEnd {
  kWhole,     // every block is there, and the end marker follows the last
  kShort,     // the data ends before the picture does
  kDoubtful,  // only libjpeg can tell
};

// Holds the scratch memory of one thread.
class BaselineDecoder {
 public:
  // Steps over the whole scan. `seek_points` stay empty if they would pass their share of
  // `file_size`.
  ScanEnd walk(const JpegHeader& header, size_t file_size, std::vector<uint8_t>& seek_points);
  // Reads from the start down to the region's last row. Given `seek_points` to fill, or if it
  // `reads_all`, it goes on to the end, as a walk does.
  bool decode(const JpegHeader& header, const JpegWindow& window, size_t channels, Pixels& pixels,
              size_t file_size = 0, std::vector<uint8_t>* seek_points = nullptr,
              bool reads_all = false);
  // Reads only the region.
  bool decode_from(Bytes seek_points, const JpegHeader& header, const JpegWindow& window,
                   size_t channels, Pixels& pixels);

 private:
  // One stream, and the blocks that it has read but not yet handed on.
  struct Lane {
    ScanReader reader;
    int row = 0, first_held = 0, column = 0;
    alignas(64) int16_t blocks[64 * kBlocksATurn + 1] = {};
  };

  bool open(const JpegHeader& header, const JpegWindow& window, size_t channels, Pixels& pixels);
  bool expect(Lane& lane, int end_column);
  bool hand_on(Lane& lane);
  bool start_row(Lane& lane, Bytes seek_points, int spacing, int row);
  bool read_band(Bytes seek_points, int spacing, int row, int end_row);
  bool read_stretch(int end_column, const Region& mcus);
  ScanEnd read_in_order(const Region& mcus, int rows, int spacing,
                        std::vector<uint8_t>* seek_points);

  const JpegHeader* header_ = nullptr;
  JpegLayout layout_;
  ScanCodes codes_;
  JpegPlanes planes_;
  std::array<Lane, kStreamsAtOnce> lanes_;
  bool are_blocks_clear_ = true;
  std::vector<uint64_t> noted_;
  Scratch pixels_;
};

}  // namespace tfreel
