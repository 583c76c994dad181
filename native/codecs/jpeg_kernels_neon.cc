#include "base/cpu.h"

#ifdef TFREEL_ARM
#include "base/vectors_neon.h"
#include "codecs/jpeg_vector_kernels.h"

const tfreel::JpegKernels tfreel::kNeonKernels{transform, convert};
#endif
