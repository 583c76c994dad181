#include "base/file.h"

#include <algorithm>
#include <mutex>
#include <vector>

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <filesystem>
#else
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#endif

namespace tfreel {
namespace {

constexpr size_t kLargestRead = size_t{1} << 30;

#ifdef _WIN32

intptr_t open_path(const std::string& path, bool is_writable) {
  const std::filesystem::path wide(std::u8string(path.begin(), path.end()));
  const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  const DWORD access = GENERIC_READ | (is_writable ? GENERIC_WRITE : 0);
  return reinterpret_cast<intptr_t>(
      CreateFileW(wide.c_str(), access, sharing, nullptr, OPEN_EXISTING, 0, nullptr));
}

OVERLAPPED place_at(uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

size_t read_some(intptr_t handle, uint64_t offset, std::span<uint8_t> to) {
  OVERLAPPED place = place_at(offset);
  DWORD size = static_cast<DWORD>(std::min(to.size(), kLargestRead));
  return ReadFile(reinterpret_cast<HANDLE>(handle), to.data(), size, &size, &place) ? size : 0;
}

size_t open_file_limit() { return 1024; }

#else

intptr_t open_path(const std::string& path, bool is_writable) {
  return ::open(path.c_str(), (is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);
}

size_t read_some(intptr_t handle, uint64_t offset, std::span<uint8_t> to) {
  ssize_t size;
  do {
    size = pread(static_cast<int>(handle), to.data(), std::min(to.size(), kLargestRead),
                 static_cast<off_t>(offset));
  } while (size < 0 && errno == EINTR);
  return size < 0 ? 0 : static_cast<size_t>(size);
}

size_t open_file_limit() {
  rlimit limit{256, 256};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<size_t>(limit.rlim_cur / 4, 4, 1024);
}

#endif

struct Registry {
  std::mutex mutex;
  std::vector<LazyFile*> open_files;  // oldest first
};

// Never destroyed: files may be closed while the process exits.
Registry& registry = *new Registry;

#ifndef _WIN32
// A child must not inherit the lock from a thread that it does not have.
[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { registry.mutex.lock(); }, [] { registry.mutex.unlock(); },
                   [] { registry.mutex.unlock(); });
#endif

}  // namespace

#ifdef _WIN32

OpenFile::~OpenFile() { CloseHandle(reinterpret_cast<HANDLE>(handle_)); }

bool OpenFile::write(uint64_t offset, Bytes from) const {
  OVERLAPPED place = place_at(offset);
  DWORD size = static_cast<DWORD>(from.size());
  return WriteFile(reinterpret_cast<HANDLE>(handle_), from.data(), size, &size, &place) &&
         size == from.size();
}

OpenFile::Identity OpenFile::identity() const {
  BY_HANDLE_FILE_INFORMATION info{};
  GetFileInformationByHandle(reinterpret_cast<HANDLE>(handle_), &info);
  return {uint64_t{info.nFileSizeHigh} << 32 | info.nFileSizeLow,
          load<uint64_t>(&info.ftLastWriteTime)};
}

#else

OpenFile::~OpenFile() { close(static_cast<int>(handle_)); }

bool OpenFile::write(uint64_t offset, Bytes from) const {
  return pwrite(static_cast<int>(handle_), from.data(), from.size(), static_cast<off_t>(offset)) ==
         static_cast<ssize_t>(from.size());
}

OpenFile::Identity OpenFile::identity() const {
  struct stat info = {};
  fstat(static_cast<int>(handle_), &info);
#ifdef __APPLE__
  const timespec time = info.st_mtimespec;
#else
  const timespec time = info.st_mtim;
#endif
  return {static_cast<uint64_t>(info.st_size),
          static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(time.tv_nsec)};
}

#endif

bool OpenFile::read(uint64_t offset, std::span<const std::span<uint8_t>> parts) const {
#ifdef __linux__
  if (parts.size() == 3) {
    iovec vectors[3];
    ssize_t total = 0;
    for (size_t i = 0; i < 3; ++i) {
      vectors[i] = {parts[i].data(), parts[i].size()};
      total += static_cast<ssize_t>(parts[i].size());
    }
    if (preadv(static_cast<int>(handle_), vectors, 3, static_cast<off_t>(offset)) == total) {
      return true;
    }
  }
#endif
  for (std::span<uint8_t> part : parts) {
    while (!part.empty()) {
      const size_t size = read_some(handle_, offset, part);
      if (!size) return false;
      part = part.subspan(size);
      offset += size;
    }
  }
  return true;
}

void OpenFile::expect([[maybe_unused]] uint64_t offset, [[maybe_unused]] uint64_t size) const {
#if defined(__APPLE__)
  radvisory advice{static_cast<off_t>(offset), static_cast<int>(size)};
  fcntl(static_cast<int>(handle_), F_RDADVISE, &advice);
#elif !defined(_WIN32)
  // Linux reads no more than the device's read-ahead size for each call.
  constexpr uint64_t kPiece = 128 << 10;
  for (uint64_t done = 0; done < size; done += kPiece) {
    posix_fadvise(static_cast<int>(handle_), static_cast<off_t>(offset + done),
                  static_cast<off_t>(std::min(kPiece, size - done)), POSIX_FADV_WILLNEED);
  }
#endif
}

std::shared_ptr<const OpenFile> open_file(const std::string& path, Access access) {
  const intptr_t handle = open_path(path, access == Access::kReadWrite);
  return handle == -1 ? nullptr : std::make_shared<const OpenFile>(handle);
}

LazyFile::~LazyFile() {
  const std::lock_guard lock(registry.mutex);
  if (open_) std::erase(registry.open_files, this);
}

std::shared_ptr<const OpenFile> LazyFile::open() {
  {
    const std::lock_guard lock(registry.mutex);
    if (open_) return open_;
  }
  const auto file = open_file(path_, access_);  // may be slow, so it is done without the lock
  if (!file) {
    const std::lock_guard lock(registry.mutex);
    was_lost_ = true;
    return nullptr;
  }
  const OpenFile::Identity identity = file->identity();
  const size_t limit = open_file_limit();

  const std::lock_guard lock(registry.mutex);
  was_lost_ = is_fixed() && identity_ && *identity_ != identity;
  if (was_lost_) return nullptr;
  identity_ = identity;
  if (!open_) {
    auto& open_files = registry.open_files;
    for (; open_files.size() >= limit; open_files.erase(open_files.begin())) {
      open_files.front()->open_.reset();
    }
    open_files.push_back(this);
    open_ = file;
  }
  return open_;
}

bool LazyFile::is_rewritten() {
  std::unique_lock lock(registry.mutex);
  if (is_fixed() && was_lost_) return true;
  const std::shared_ptr<const OpenFile> file = is_fixed() ? open_ : nullptr;
  const std::optional<OpenFile::Identity> first = identity_;
  lock.unlock();
  return file && first != file->identity();
}

LargeMemory allocate_large(size_t size) {
  constexpr size_t kHugePage = 2 << 20;
  const size_t alignment = size >= kHugePage ? kHugePage : 64;
  auto* memory = static_cast<uint8_t*>(operator new(size, std::align_val_t{alignment}));
#ifdef MADV_HUGEPAGE
  if (size >= kHugePage) madvise(memory, size, MADV_HUGEPAGE);
#endif
  return LargeMemory(memory, {alignment});
}

}  // namespace tfreel
