// GCC 12 takes the undefined vectors inside its own AVX-512 functions for mistakes (its bug
// 105593).
#pragma once

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#else
#include <immintrin.h>
#endif

// These versions of Clang have the wide registers as a feature apart, which Zig switches off.
#if defined(__clang__) && !defined(__apple_build_version__) && __clang_major__ >= 18 && \
    __clang_major__ < 22
#define TFREEL_AVX512_FEATURES "avx512f,avx512bw,evex512"
#else
#define TFREEL_AVX512_FEATURES "avx512f,avx512bw"
#endif
