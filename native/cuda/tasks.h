// What the host tells the kernels. A task is one kernel's work on one picture; a launch runs the
// tasks of many pictures at once.
#pragma once

#include "codecs/jpeg_math.h"
#include "ops/element.h"
#include "ops/op.h"

namespace tfreel::cuda {

// Each has a function of that name in kernels.h, and an entry point.
#define TFREEL_KERNELS(X) \
  X(make_codes)           \
  X(make_taps)            \
  X(decode_bits)          \
  X(decode_blocks)        \
  X(decode_colours)       \
  X(resample)             \
  X(clear_summary)        \
  X(count_levels) X(make_tables) X(map_pixels) X(apply_op) X(put_output) X(mix_batch)

#define TFREEL_ENUMERATOR(name) name,
enum class Kernel : uint32_t { TFREEL_KERNELS(TFREEL_ENUMERATOR) kCount };

constexpr uint32_t kGroupSize = 128;  // threads

// An offset into a row's share of the upload or, with this bit, of the work space. So a row is
// staged without knowing where it will lie.
using Place = uint32_t;
constexpr Place kInWork = 1u << 31;

// Its offsets count from the start of the wave's memory, which begins with a flag for each row.
struct Task {
  uint32_t first_group, threads;
  uint32_t upload, work, levels;
  uint32_t row;
  Place description;
  uint64_t output;  // an address
};

struct Context {
  uint8_t* memory;
  const Task& task;

  template <class T>
  T* at(Place place) const {
    const uint32_t offset = place & kInWork ? task.work + (place - kInWork) : task.upload + place;
    return reinterpret_cast<T*>(memory + offset);
  }
  template <class T>
  const T& description() const {
    return *at<const T>(task.description);
  }
  // The CPU must look at this row: only it says what is wrong, and whether anything is.
  void give_up() const { reinterpret_cast<uint32_t*>(memory)[task.row] = 1; }
  bool has_given_up() const { return reinterpret_cast<const uint32_t*>(memory)[task.row]; }
};

// Interleaved pixels, of which the first is (top, left). In the work space each takes four bytes.
struct Surface {
  Place place;
  int width, step;
  int top, left;
};

constexpr int kCodeBits = 10;    // that one look-up resolves
constexpr int kMostBlocks = 10;  // in an MCU

struct JpegPlane : JpegSampling {
  int dc, ac;         // which of the code tables
  int columns, rows;  // blocks in the region
  int top, left;      // the region's first sample
  Place coefficients, samples;
};

struct alignas(16) JpegTask {
  uint16_t quantisation[3][64];  // in natural order
  int components, code_tables;
  int mcu_blocks;
  uint8_t block_components[kMostBlocks], block_numbers[kMostBlocks];
  int spacing, restart_interval, file_columns;
  int first_row, first_column, columns;  // the region, in MCUs
  int stretches;                         // in each of its rows, from one seek point to the next
  Place codes[6];                        // sixteen counts, then the symbols
  Place lookups;
  Place seek_points;  // one more a row than it has stretches, with positions in `bits`
  Place bits;         // without stuffed zeros and restart markers
  JpegPlane planes[3];
  Surface pixels;
};

// For each output pixel of an axis: its first source pixel, their count, and then the weights.
struct TapList {
  Place place;
  int stride;  // bytes
};

struct ResampleTask {
  CropPlan plan;
  int channels;
  Surface from;
  Place to;
  int to_width;  // more than the plan's, if it fills a part of a mosaic
  TapList down, across;
};

struct Summary {
  uint64_t grey_sum;
  uint32_t histograms[3][256];
  uint8_t tables[3][256];
  float mean_grey;
};

// One op, a run of point-wise ones, or the erasing that follows normalisation.
struct OpTask {
  Place ops;
  int count;
  Shape shape;  // before
  Place from, to, summary;
  // One direction of a blur.
  Place weights;
  int reach;
  bool is_across;
  // The output. Where it is larger than the image, it is filled with zeros.
  Shape padded;
  bool planar;
  Element element;
};

constexpr int kCountedAThread = 32;  // pixels

// MixUp, or CutMix if it has an area, on a whole output.
struct MixTask {
  Shape shape;
  int rows;
  bool planar, is_cut;
  Element element;
  MixWeights weights;
  Rectangle area;
};

}  // namespace tfreel::cuda
