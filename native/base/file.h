// Positional reads and writes through a bounded set of open files. All system calls of the core are
// here. Nothing is mapped: a mapped file that is truncated kills the process.
#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"

namespace tfreel {

class OpenFile {
 public:
  explicit OpenFile(intptr_t handle) : handle_(handle) {}
  OpenFile(const OpenFile&) = delete;
  ~OpenFile();

  // Fills the parts, in order, from consecutive bytes. False on an error or at the file's end.
  bool read(uint64_t offset, std::span<const std::span<uint8_t>> parts) const;
  bool read(uint64_t offset, std::span<uint8_t> to) const { return read(offset, {&to, 1}); }
  bool write(uint64_t offset, Bytes from) const;
  // Asks the system to start reading, and does not wait.
  void expect(uint64_t offset, uint64_t size) const;

  struct Identity {
    uint64_t size = 0, modified = 0;
    bool operator==(const Identity&) const = default;
  };
  Identity identity() const;

 private:
  intptr_t handle_;
};

enum class Access {
  kRead,
  kReadFixed,  // a file whose size or time has changed since it was first opened is refused
  kReadWrite,
};

// Null on failure.
std::shared_ptr<const OpenFile> open_file(const std::string& path, Access access);

// A path that is opened on demand. When too many are open the oldest is closed, but only once its
// readers are done.
class LazyFile {
 public:
  LazyFile(std::string path, Access access) : path_(std::move(path)), access_(access) {}
  LazyFile(const LazyFile&) = delete;
  ~LazyFile();

  std::shared_ptr<const OpenFile> open();  // null on failure
  // Whether a fixed file has been written to since it was opened, or was lost.
  bool is_rewritten();

 private:
  bool is_fixed() const { return access_ == Access::kReadFixed; }

  std::string path_;
  Access access_;
  bool was_lost_ = false;  // it was closed, and could not be opened again as it had been
  std::optional<OpenFile::Identity> identity_;
  std::shared_ptr<const OpenFile> open_;
};

// Aligned memory, in huge pages where that is possible and worth it.
struct LargeDeleter {
  size_t alignment;
  void operator()(uint8_t* memory) const { operator delete(memory, std::align_val_t{alignment}); }
};
using LargeMemory = std::unique_ptr<uint8_t, LargeDeleter>;
LargeMemory allocate_large(size_t size);

}  // namespace tfreel
