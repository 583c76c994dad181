// The GPU's kernels in a loop, on any file and with sound and damaged seek points. They must stay
// inside their memory, and either give up or give the CPU's bytes.
#include <cstdlib>

#include "base/crc32c.h"
#include "checks/every_step.h"
#include "cuda/staged_batch.h"

using namespace tfreel;

namespace {

constexpr int kSide = 11;

// Nothing if the kernels have given up.
std::optional<std::vector<uint8_t>> run_kernels(const cuda::StagedBatch& batch, size_t size,
                                                bool is_reversed) {
  std::vector<uint8_t> upload(batch.upload_size()), pixels(size);
  const auto address = reinterpret_cast<uint64_t>(pixels.data());
  const uint64_t addresses[] = {address, address + size / 2};
  for (const cuda::Wave& wave : batch.write(upload, addresses)) {
    std::vector<uint8_t> memory(wave.memory,
                                0xA5);  // no larger, so that the sanitizer sees its end
    std::copy_n(&upload[wave.start], wave.size, memory.begin());
    for (const cuda::Launch& launch : wave.launches)
      cuda::run_on_cpu(launch, memory.data(), is_reversed);
    if (memory[0]) return {};
  }
  return pixels;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static Augmenter augmenter;
  ImageReader& reader = augmenter.reader;
  std::vector<uint8_t> file(data, data + size), seek_points;
  if (!reader.open(file) || int64_t{reader.height} * reader.width > 1 << 16) return 0;
  const uint64_t seed = crc32c(file);
  // Claiming a large file gets even a tiny one its seek points.
  if (reader.is_jpeg) reader.baseline.walk(reader.jpeg_header, 1 << (11 + seed % 8), seek_points);

  const int channels = std::array{1, 3, 3, 4}[seed >> 8 & 3];
  const Output form{{kSide, kSide, channels}, (seed >> 10 & 1) == 1};
  const auto program =
      std::make_shared<Program>(Program{{}, {{"", channels, {}, {form, form}}}, {{}, {}}});
  const auto compare = [&] {
    const DecodeOptions options{static_cast<size_t>(channels), false, (seed >> 13 & 1) == 0,
                                seek_points};
    std::vector<uint8_t> expected(2 * form.size());
    std::vector<View> views(2);
    for (size_t i = 0; i < views.size(); ++i) {
      const uint64_t own = seed + i;
      draw_ops(every_step(kSide, false), reader.height, reader.width, own, views[i].ops);
      views[i].target = form.target(&expected[i * form.size()]);
    }
    std::vector<View> staged = views;
    cuda::StagedBatch batch(program, 1, 1 << 26);
    if (!batch.take_file({0, 0}, augmenter, options, staged)) return;
    const auto found = run_kernels(batch, expected.size(), seed >> 14 & 1);
    if (found && (augmenter.decode_and_run(options, views) != Decoded::kOk || *found != expected))
      std::abort();
  };
  compare();
  if (seek_points.empty()) return 0;
  // Bits that have changed since the walk, and then seek points that have.
  const size_t bits = reader.jpeg_header.entropy.size() - 2;
  file[size - 2 - 1 - (seed >> 16) % bits] ^= static_cast<uint8_t>(1 << seed % 8);
  compare();
  std::copy_n(data, size, file.begin());
  seek_points[(seed >> 16) % seek_points.size()] ^= static_cast<uint8_t>(1 << seed % 8);
  compare();
  return 0;
}
