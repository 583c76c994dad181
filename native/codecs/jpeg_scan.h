// Reads the blocks of a plain scan, from its start or from seek points.
//
// Each look-up waits for the one before it, so one stream leaves most of a processor idle. Seek
// points make rows independent, and `read_blocks` then takes turns at several.
#pragma once

#include <optional>

#include "codecs/jpeg_header.h"
#include "codecs/jpeg_huffman.h"

namespace tfreel {

// The tables for each block of an MCU, in a ring.
class ScanCodes {
 public:
  struct Block {
    const HuffmanTable *dc, *ac;
    size_t component;
    const Block* next;
  };

  ScanCodes() = default;
  ScanCodes(const ScanCodes&) = delete;
  bool build(const JpegHeader& header);

  std::array<Block, 10> blocks;
  size_t count = 0;

 private:
  // Most files have two of each, and each takes 16 KB.
  std::array<std::unique_ptr<HuffmanTable>, 4> dc_, ac_;
};

// Where a reader stands.
struct BitStream {
  const uint8_t* data;
  size_t position, end;  // in bits
  const ScanCodes::Block* codes;
  int16_t* block;  // the one being filled
  unsigned passed;
  size_t blocks_left;
  std::array<int, 3> predictors;
};

class ScanReader {
 public:
  // Takes the scan's bytes from the one in which the MCU before `mcu` ends. `header` and `codes`
  // must outlive the calls that follow.
  void start(const JpegHeader& header, const ScanCodes& codes, Bytes stuffed, size_t mcu,
             size_t first_bit = 0, const std::array<int, 3>& predictors = {});
  // Sets out to read up to `mcus` MCUs, but not past a restart marker, and says how many. It gives
  // 0 if a marker is due and missing. `blocks` are zeros, with room for one value more.
  size_t expect(size_t mcus, int16_t* blocks);

  // The place between two MCUs, if a seek point can hold it. It counts from `start`'s bytes.
  std::optional<uint64_t> seek_point();
  bool has_run_out() const { return stream.position > stream.end; }
  // Nothing but padding is left, and the end marker follows.
  bool is_at_end() const;
  // What follows the bits. libjpeg takes fill bytes even before a stuffed zero.
  bool ends_in_fill_bytes() const { return as_text(rest_).starts_with("\xFF\xFF"); }

  BitStream stream;

 private:
  bool restart();

  const ScanCodes* codes_ = nullptr;
  Scratch memory_;                          // the bits, without stuffed zeros and restart markers
  std::vector<size_t> stuffed_, run_ends_;  // where each of those stood
  size_t zeros_passed_ = 0, restarts_ = 0;
  size_t interval_ = 0, mcus_until_restart_ = 0;
  Bytes rest_;
};

constexpr size_t kStreamsAtOnce = 3;

// Reads until one stream has all the blocks that it expects, and says which. Nothing if a code is
// invalid, or the data runs out.
std::optional<size_t> read_blocks(std::span<BitStream* const> streams);
bool skip_blocks(BitStream& stream);

}  // namespace tfreel
