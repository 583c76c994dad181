// Which instructions this processor has, decided at run time.
#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#define TFREEL_X86 1
#elif defined(__aarch64__)
#define TFREEL_ARM 1
#endif

#ifdef _MSC_VER
#define TFREEL_TARGET(features)
#else
#define TFREEL_TARGET(features) __attribute__((target(features)))
#endif

namespace tfreel {

bool has_crc_instructions();
bool has_vector_instructions();  // AVX2 or NEON

// Makes both answers false, so that tests can compare the paths.
void force_portable(bool portable);

}  // namespace tfreel
