// The host's share of decoding a JPEG on a GPU: it copies out the bits that a region needs.
#pragma once

#include "codecs/image_reader.h"
#include "cuda/staged_row.h"

namespace tfreel::cuda {

constexpr int kDecodedLevel = 4;  // the first at which a pass finds the pixels

// Where the window's pixels will be. Nothing if the file, or its seek points, are not wholly
// ordinary; the row may then have grown, and the CPU decodes.
std::optional<Surface> stage_jpeg(const JpegHeader& header, Bytes seek_points, size_t channels,
                                  const JpegWindow& window, StagedRow& row);

}  // namespace tfreel::cuda
