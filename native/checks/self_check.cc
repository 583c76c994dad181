// Augments raw images from files on several threads, by the vector paths and by the portable ones.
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
  shard->file = std::make_unique<LazyFile>(path, true);
  return shard;
}

std::optional<uint32_t> digest(const std::shared_ptr<Shard>& shard, size_t channels) {
  Output form{{kSide, kSide, static_cast<int>(channels)}, channels % 2 == 1, Element::kFloat16};
  for (size_t i = 0; i < 256 * channels; ++i) {
    form.levels.push_back(encode(form.element, static_cast<float>(i) / 57 - 2));
  }
  const PictureColumn image{
      "image", form.shape.channels, false, RawLayout{0, 0, false, {"shape"}}, {form}};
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

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return std::fprintf(stderr, "usage: self_check SCRATCH_FILE\n"), 2;
  std::printf("crc=%d vectors=%d", has_crc_instructions(), has_vector_instructions());
  for (size_t channels = 1; channels <= 4; ++channels) {
    const auto shard = write_shard(arguments[1], channels);
    const auto fast = digest(shard, channels);
    force_portable(true);
    const auto portable = digest(shard, channels);
    force_portable(false);
    if (!fast || fast != portable) return std::fprintf(stderr, "the paths differ\n"), 1;
    std::printf(" %08x", *fast);
  }
  std::printf("\n");
}
