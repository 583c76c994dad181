// JPEG and PNG headers, the walk, decodes from sound and from damaged seek points, and every op.
// Whatever our decoder accepts, libjpeg-turbo must accept too, with the same pixels.
#include <cstdlib>

#include "base/cpu.h"
#include "base/crc32c.h"
#include "checks/every_step.h"
#include "codecs/sparse_mask.h"
#include "pipeline/augmenter.h"

using namespace tfreel;

namespace {

void compare_with_libjpeg(ImageReader& reader, Bytes file, int by, size_t channels) {
  const Region all{0, 0, ceil_div(reader.height, by), ceil_div(reader.width, by)};
  Pixels ours, theirs;
  if (!*JpegDecoder::version() ||
      !reader.baseline.decode(reader.jpeg_header, {by, all}, channels, ours))
    return;
  if (reader.jpeg.decode(file, channels, by, all, theirs) != Decoded::kOk) std::abort();
  for (int y = 0; y < all.bottom; ++y) {
    if (std::memcmp(ours.data + y * ours.stride, theirs.data + y * theirs.stride,
                    all.right * channels))
      std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr int kSide = 11;
  static Augmenter augmenter;
  ImageReader& reader = augmenter.reader;
  const Bytes file(data, size);
  if (const auto patch = decode_patch(file);
      patch && patch->height * int64_t{patch->width} < 1 << 20) {
    const auto again =
        decode_patch(encode_patch(patch->height, patch->width, patch->area, patch->pixels));
    if (!again || again->pixels != patch->pixels) std::abort();
  }
  if (!reader.open(file) || int64_t{reader.height} * reader.width > 1 << 16) return 0;
  const uint64_t seed = crc32c(file);
  std::vector<uint8_t> seek_points;
  const bool is_sound = reader.check(seek_points) == Decoded::kOk;
  // Claiming a large file gets even a tiny one its seek points.
  if (reader.is_jpeg) reader.baseline.walk(reader.jpeg_header, 1 << (11 + seed % 8), seek_points);

  const size_t channels = std::array{1, 3, 3, 4}[seed >> 8 & 3];
  limit_instructions(static_cast<Instructions>((seed >> 24) % 3));
  if (reader.is_jpeg) compare_with_libjpeg(reader, file, 1 << (seed >> 20 & 3), channels);
  const auto draw = [&](const DecodeOptions& options) {
    std::vector<uint8_t> pixels(2 * kSide * kSide * channels);
    std::vector<View> views(1 + (seed >> 14 & 1));
    for (size_t i = 0; i < views.size(); ++i) {
      const uint64_t own = seed + i;
      draw_ops(every_step(kSide), reader.height, reader.width, own, views[i].ops);
      views[i].target = {&pixels[i * pixels.size() / 2]};
    }
    if (augmenter.decode_and_run(options, views) != Decoded::kOk) pixels.clear();
    return pixels;
  };
  DecodeOptions options{channels, (seed >> 10 & 7) == 0, (seed >> 13 & 1) == 0, {}};
  const std::vector<uint8_t> whole = draw(options);
  options.seek_points = seek_points;
  const std::vector<uint8_t> cut = draw(options);
  if (is_sound && !whole.empty() && reader.used_seek_points && whole != cut) std::abort();

  if (!seek_points.empty()) {
    seek_points[(seed >> 16) % seek_points.size()] ^= static_cast<uint8_t>(1 << seed % 8);
    draw(options);
  }
  return 0;
}
