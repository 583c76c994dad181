// Calls libjpeg-turbo, where the build has it, and treats every warning as a failure.
#pragma once

#include <string>

#include "codecs/jpeg_layout.h"
#include "ops/render.h"

namespace tfreel {

enum class Decoded {
  kOk,
  kUnsupported,  // another decoder may manage
  kIrregular,    // breaks the standard in a way that costs no pixels
  kSuspect,      // a scan has data left over: mostly from damage, but some cameras write it
  kDamaged,      // pixels are lost
};

class JpegDecoder {
 public:
  static const char* version();  // empty if the build lacks it

  // Decodes at 1/`reduction` of the size, at least `region` (in reduced pixels) of it.
  // Only a region that reaches the bottom has the end of the file checked.
  // With 0 `channels`, it gives as many as are stored.
  Decoded decode(Bytes file, size_t channels, int reduction, Region region, Pixels& pixels);

  std::string message;  // why the last call failed

 private:
  Scratch pixels_;
};

}  // namespace tfreel
