#include "base/cpu.h"

#ifdef TFREEL_X86
#define TFREEL_VECTOR_BITS 512
#include "base/vectors_x86.h"
#include "codecs/jpeg_vector_kernels.h"

const tfreel::JpegKernels tfreel::kAvx512Kernels{transform, convert};
#endif
