// Augments raw images from files on several threads, and decodes JPEGs, by every path there is.
// It prints a digest that must be the same on every processor, and fails if the paths differ.
#include <cstdio>
#include <fstream>
#include <thread>

#include "base/cpu.h"
#include "base/crc32c.h"
#include "checks/every_step.h"
#include "pipeline/work_queue.h"
#include "records/example_writer.h"
#include "records/framing.h"

using namespace tfreel;

namespace {

constexpr size_t kRecords = 48, kJobs = 24;
constexpr int kSide = 37;

std::shared_ptr<Shard> write_shard(const std::string& path, size_t channels) {
  auto shard = std::make_shared<Shard>();
  shard->offsets = {0};
  std::ofstream file(path, std::ios::binary);
  Draws draws(channels);
  for (size_t i = 0; i < kRecords; ++i) {
    Values size, image;
    size.kind = Kind::kInt;
    size.ints = {1 + draws.up_to(150), 1 + draws.up_to(150)};
    std::vector<uint8_t> pixels(size.ints[0] * size.ints[1] * channels);
    for (uint8_t& value : pixels) value = static_cast<uint8_t>(draws.up_to(255));
    image.kind = Kind::kBytes;
    image.bytes = {pixels};
    const Record record{{{"image", {image}}, {"shape", {size}}}, {}};
    std::vector<uint8_t> framed(record.payload_size() + kFrameOverhead);
    record.write(framed.data());
    file << as_text(framed);
    shard->offsets.push_back(shard->offsets.back() + framed.size());
  }
  shard->file = std::make_unique<LazyFile>(path, Access::kReadFixed);
  return shard;
}

std::optional<uint32_t> digest(const std::shared_ptr<Shard>& shard, size_t channels) {
  Output form{{kSide, kSide, static_cast<int>(channels)}, channels % 2 == 1, Element::kFloat16};
  for (size_t i = 0; i < 256 * channels; ++i) {
    form.levels.push_back(encode(form.element, static_cast<float>(i) / 57 - 2));
  }
  const PictureColumn image{
      "image", form.shape.channels, RawLayout{0, 0, false, {"shape"}}, {form}};
  const auto program = std::make_shared<Program>(Program{{}, {image}, {every_step(kSide)}});
  std::vector<uint8_t> output(kJobs * kRecords * form.size());

  WorkQueue queue;
  std::atomic<bool> has_failed = false;
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      const auto workspace = std::make_unique<Workspace>();
      while (queue.serve(*workspace)) has_failed = true;
    });
  }
  for (size_t job = 0; job < kJobs; ++job) {
    std::vector<Job::Row> rows;
    std::vector<uint64_t> seeds;
    for (size_t i = 0; i < kRecords; ++i) {
      rows.push_back({{shard, permute(i, kRecords, job)}});
      seeds.push_back(hash_counter(job, i));
    }
    const std::vector<uint8_t*> outputs{&output[job * kRecords * form.size()]};
    const auto made = std::make_shared<Job>(program, rows, seeds, outputs);
    queue.submit(static_cast<int64_t>(job), made, 5, false);
  }
  for (size_t job = 0; job < kJobs; ++job) {
    while (!queue.wait(static_cast<int64_t>(job), std::chrono::milliseconds(1))) continue;
  }
  queue.close();
  for (std::thread& thread : threads) thread.join();
  mix_up(output.data(), kJobs * kRecords, form.shape.size(), form.element, {0.3f, 0.7f});
  return has_failed ? std::nullopt : std::optional(crc32c(output));
}

// At every scale, in order and from seek points.
std::optional<uint32_t> digest_of_jpeg(Bytes file) {
  const auto reader = std::make_unique<ImageReader>();
  std::vector<uint8_t> seek_points;
  if (!reader->open(file) || reader->check(seek_points) != Decoded::kOk) return {};
  reader->baseline.walk(reader->jpeg_header, 1 << 16, seek_points);  // a tiny file would get none
  uint32_t crc = 0;
  for (int i = 0; i < 16; ++i) {
    const int by = 1 << i % 4;
    const size_t channels = 3 + i / 8;
    const JpegWindow window{by, {0, 0, ceil_div(reader->height, by), ceil_div(reader->width, by)}};
    Pixels pixels;
    if (!(i & 4 ? reader->baseline.decode_from(seek_points, reader->jpeg_header, window, channels,
                                               pixels)
                : reader->baseline.decode(reader->jpeg_header, window, channels, pixels))) {
      return {};
    }
    for (int y = 0; y < window.region.bottom; ++y) {
      crc = crc32c({pixels.data + y * pixels.stride, window.region.right * channels}, crc);
    }
  }
  return crc;
}

template <class Digest>
bool print_if_same(const Digest& digest_of) {
  const std::optional<uint32_t> first = digest_of();
  for (const auto most : {Instructions::kPortable, Instructions::kVectors, Instructions::kAll}) {
    limit_instructions(most);
    if (!first || digest_of() != first) return std::fprintf(stderr, "the paths differ\n"), false;
  }
  return std::printf(" %08x", *first);
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 2) return std::fprintf(stderr, "usage: self_check SCRATCH_FILE [JPEG...]\n"), 2;
  std::printf("crc=%d vectors=%d", has_crc_instructions(), has_vector_instructions());
  for (size_t channels = 1; channels <= 4; ++channels) {
    const auto shard = write_shard(arguments[1], channels);
    if (!print_if_same([&] { return digest(shard, channels); })) return 1;
  }
  for (int i = 2; i < count; ++i) {
    std::ifstream file(arguments[i], std::ios::binary);
    const std::string jpeg{std::istreambuf_iterator(file), {}};
    if (!print_if_same([&] { return digest_of_jpeg(as_bytes(jpeg)); })) return 1;
  }
  std::printf("\n");
}
