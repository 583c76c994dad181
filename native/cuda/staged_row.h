// One record's share of a GPU's work: the bytes to upload, and the passes over them.
#pragma once

#include <map>
#include <vector>

#include "base/bytes.h"
#include "cuda/tasks.h"

namespace tfreel::cuda {

constexpr size_t kAlignment = 16;

inline size_t aligned(size_t size) { return ceil_div(size, kAlignment) * kAlignment; }

struct Pass {
  int level;  // it runs after the row's passes of lower levels
  Kernel kernel;
  uint32_t threads;
  Place description;
  size_t output = 0;  // which one it writes, if it does
};

struct StagedRow {
  // Offsets are only right while size() is within a wave's limit, which the caller checks.
  Place reserve_upload(size_t size) {
    const size_t start = aligned(upload.size());
    upload.resize(start + size);
    return static_cast<Place>(start);
  }
  Place reserve_work(uint64_t size) {
    work += aligned(size);
    return static_cast<Place>(work - aligned(size)) | kInWork;
  }
  template <class T>
  Place add(std::span<const T> values) {
    const Place place = reserve_upload(values.size_bytes());
    append(upload.data() + place,
           {reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes()});
    return place;
  }
  template <class T>
  Place add(const T& value) {
    return add(std::span<const T>(&value, 1));
  }
  void add_pass(int level, Kernel kernel, uint64_t threads, Place description, size_t output = 0) {
    if (threads)
      passes.push_back({level, kernel, static_cast<uint32_t>(threads), description, output});
  }
  uint64_t size() const { return aligned(upload.size()) + work + passes.size() * sizeof(Task); }

  std::vector<uint8_t> upload;
  uint64_t work = 0;
  std::vector<Pass> passes;
  std::map<size_t, Surface> canvases;  // of its mosaics, by output
};

}  // namespace tfreel::cuda
