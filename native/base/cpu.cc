#include "base/cpu.h"

#include <atomic>

#if defined(TFREEL_X86)
#include <immintrin.h>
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

Features detect() {
#if defined(TFREEL_X86) && defined(_MSC_VER)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const uint64_t saved =
      basic[2] >> 27 & 1 ? _xgetbv(0) : 0;  // the registers that the system keeps
  return {(basic[2] >> 20 & 1) != 0, (saved & 6) == 6 && (extended[1] & 0x120) == 0x120,
          (saved & 0xE6) == 0xE6 && (extended[1] >> 30 & 1) && (extended[2] & 0x42) == 0x42};
#elif defined(TFREEL_X86)
  __builtin_cpu_init();
  // Before VBMI2 came, AVX-512 lowered the clock, and so slowed the Huffman decoding around it.
  return {__builtin_cpu_supports("sse4.2") != 0,
          __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"),
          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi") &&
              __builtin_cpu_supports("avx512vbmi2")};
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
