// Which instructions this processor has, decided at run time, and the use of its cache.
#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#define TFREEL_X86 1
#elif defined(__aarch64__)
#define TFREEL_ARM 1
#endif

#include "base/bytes.h"

#ifdef _MSC_VER
#include <intrin.h>
#define TFREEL_TARGET(features)
#define TFREEL_INLINE __forceinline
#else
#define TFREEL_TARGET(features) __attribute__((target(features)))
#define TFREEL_INLINE __attribute__((always_inline)) inline
#endif

namespace tfreel {

constexpr size_t kCacheLine = 64;

// Asks for a line to be brought into the second-level cache. It never faults.
inline void prefetch([[maybe_unused]] const void* address) {
#ifndef _MSC_VER
  __builtin_prefetch(address, 0, 2);
  asm volatile("");  // or GCC takes a function that only prefetches for one without effect
#elif defined(TFREEL_X86)
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T1);
#endif
}

// Keeps a loop of look-ups from being vectorised, which makes it slower.
inline void keep_scalar() {
#ifndef _MSC_VER
  asm volatile("" ::: "memory");
#endif
}

// For more than the cache holds: the processor need not first read what it overwrites.
void copy_past_cache(uint8_t* to, Bytes from);

bool has_crc_instructions();
bool has_vector_instructions();  // AVX2 and BMI2, or NEON
bool has_avx512();

// Runs loops that the compiler vectorises, in their AVX2 form where the processor has that. NEON is
// part of every ARM64 build. `loops` should capture by value, or every store could change a bound.
#if defined(TFREEL_X86) && !defined(_MSC_VER)
template <class Loops>
__attribute__((target("avx2,bmi,bmi2,movbe"), flatten)) void with_avx2(const Loops& loops) {
  const Loops own = loops;
  own();
}

template <class Loops>
void vectorised(const Loops& loops) {
  has_vector_instructions() ? with_avx2(loops) : loops();
}
#else
template <class Loops>
void vectorised(const Loops& loops) {
  const Loops own = loops;
  own();
}
#endif

// Lets tests compare the paths.
enum class Instructions { kPortable, kVectors, kAll };
void limit_instructions(Instructions most);

}  // namespace tfreel
