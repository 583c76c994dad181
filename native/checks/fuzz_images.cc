// JPEG and PNG headers, the walk, the cut with sound and with damaged seek points, and resizing.
#include <cstdlib>

#include "base/crc32c.h"
#include "codecs/image_reader.h"

using namespace tfreel;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr int kSide = 11;
  static ImageReader reader;
  static JpegCutter cutter;
  const Bytes file(data, size);
  if (!reader.open(file) || int64_t{reader.height} * reader.width > 1 << 16) return 0;
  const uint64_t seed = crc32c(file);
  std::vector<uint8_t> seek_points;
  const bool is_sound = reader.check(seek_points) == Decoded::kOk;
  // Claiming a large file gets even a tiny one its seek points.
  if (reader.is_jpeg) cutter.walk(reader.jpeg_header, 1 << (11 + seed % 8), seek_points);

  const std::vector<Step> steps{{StepKind::kRandomResizedCrop, kSide, kSide, {0.01, 1, 0.2, 5}},
                                {StepKind::kFlip, 0, 0, {0.5}},
                                {StepKind::kRandomCrop, kSide, kSide, {4}}};
  const CropPlan plan = *make_plan(steps, reader.height, reader.width, seed);
  const size_t channels = std::array{1, 3, 3, 4}[seed >> 8 & 3];
  std::vector<uint8_t> whole(kSide * kSide * channels), cut(whole.size());
  DecodeOptions options{channels, (seed >> 10 & 7) == 0, (seed >> 13 & 1) == 0, {}};
  const bool is_drawn = reader.draw(plan, options, {whole.data()}) == Decoded::kOk;
  options.seek_points = seek_points;
  reader.draw(plan, options, {cut.data()});
  if (is_sound && is_drawn && reader.was_cut && whole != cut) std::abort();

  if (!seek_points.empty()) {
    seek_points[(seed >> 16) % seek_points.size()] ^= static_cast<uint8_t>(1 << seed % 8);
    reader.draw(plan, options, {cut.data()});
  }
  return 0;
}
