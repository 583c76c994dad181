#include "base/cpu.h"

#include <array>
#include <atomic>

#if defined(TFREEL_X86)
#include <immintrin.h>
#ifndef _MSC_VER
#include <cpuid.h>
#endif
#elif defined(TFREEL_ARM) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace tfreel {
namespace {

struct Features {
  bool crc = false;
  bool vectors = false;
  bool avx512 = false;
};

#ifdef TFREEL_X86
// The compilers' own test needs a library that Zig lacks.
std::array<uint32_t, 4> cpu_id(int leaf) {
  std::array<uint32_t, 4> found{};
#ifdef _MSC_VER
  __cpuidex(reinterpret_cast<int*>(found.data()), leaf, 0);
#else
  __cpuid_count(leaf, 0, found[0], found[1], found[2], found[3]);
#endif
  return found;
}

TFREEL_TARGET("xsave") uint64_t registers_that_the_system_keeps() {
  return static_cast<uint64_t>(_xgetbv(0));
}
#endif

Features detect() {
#ifdef TFREEL_X86
  const auto basic = cpu_id(1),
             extended = cpu_id(0)[0] >= 7 ? cpu_id(7) : std::array<uint32_t, 4>{};
  const uint64_t kept = basic[2] >> 27 & 1 ? registers_that_the_system_keeps() : 0;
  // Before VBMI2 came, AVX-512 lowered the clock, and so slowed the Huffman decoding around it.
  return {(basic[2] >> 20 & 1) != 0, (kept & 6) == 6 && (extended[1] & 0x120) == 0x120,
          (kept & 0xE6) == 0xE6 && (extended[1] >> 30 & 1) && (extended[2] & 0x42) == 0x42};
#elif defined(TFREEL_ARM) && defined(__linux__)
  return {(getauxval(AT_HWCAP) & HWCAP_CRC32) != 0, true};
#elif defined(TFREEL_ARM) && defined(__APPLE__)
  return {true, true};
#else
  return {};
#endif
}

const Features kFeatures = detect();
std::atomic<Instructions> allowed{Instructions::kAll};

}  // namespace

void copy_past_cache(uint8_t* to, Bytes from) {
#ifdef TFREEL_X86
  const size_t head = kCacheLine - reinterpret_cast<uintptr_t>(to) % kCacheLine;
  if (from.size() > head) {
    to = append(to, from.first(head));
    for (from = from.subspan(head); from.size() >= kCacheLine; from = from.subspan(kCacheLine)) {
      for (size_t i = 0; i < kCacheLine; i += sizeof(__m128i), to += sizeof(__m128i)) {
        const __m128i piece = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[i]));
        _mm_stream_si128(reinterpret_cast<__m128i*>(to), piece);
      }
    }
    _mm_sfence();
  }
#endif
  append(to, from);
}

bool has_crc_instructions() { return kFeatures.crc && allowed >= Instructions::kVectors; }
bool has_vector_instructions() { return kFeatures.vectors && allowed >= Instructions::kVectors; }
bool has_avx512() { return kFeatures.avx512 && allowed == Instructions::kAll; }
void limit_instructions(Instructions most) { allowed = most; }

}  // namespace tfreel
