#include "effects/lab.h"

#include <cmath>

#include "base/cpu.h"
#include "base/portable.h"

namespace tfreel {
namespace {

// Equalising magnifies every rounding of L, so light is counted in as many steps as in OpenCV.
constexpr int kLightSteps = 255 * 8, kFineSteps = 4096;

struct LabTables {
  LabTables() {
    for (int level = 0; level < 256; ++level) {
      const double v = level / 255.0;
      const double linear = v <= 0.04045 ? v / 12.92 : std::pow((v + 0.055) / 1.055, 2.4);
      light[level] = static_cast<uint16_t>(std::lround(linear * kLightSteps));
    }
    for (int step = 0; step <= kLightSteps; ++step) {
      const double t = 1.0 * step / kLightSteps;
      const double f = t < 216 / 24389.0 ? t * 841 / 108 + 16 / 116.0 : std::cbrt(t);
      root[step] = static_cast<uint16_t>(std::lround(f * 32768));
    }
    for (int step = 0; step <= kFineSteps; ++step) {
      const double t = 1.0 * step / kFineSteps;
      const double v = t <= 0.0031308 ? t * 12.92 : 1.055 * std::pow(t, 1 / 2.4) - 0.055;
      encoded[step] = static_cast<uint8_t>(std::lround(v * 255));
    }
  }

  uint16_t light[256], root[kLightSteps + 1];
  uint8_t encoded[kFineSteps + 1];
};

const LabTables& lab_tables() {
  static const LabTables tables;
  return tables;
}

}  // namespace

void to_lab(uint8_t* planes, size_t area) {
  const LabTables& tables = lab_tables();
  const auto level = [](int fine) {
    return static_cast<uint8_t>(within((fine + 16384) >> 15, 0, 255));
  };
  for (uint8_t *at = planes, *end = planes + area; at < end; ++at) {
    const int r = tables.light[at[0]], g = tables.light[at[area]], b = tables.light[at[2 * area]];
    // X, Y and Z over those of daylight, in 4096ths.
    const int x = tables.root[(1777 * r + 1541 * g + 778 * b + 2048) >> 12];
    const int y = tables.root[(871 * r + 2929 * g + 296 * b + 2048) >> 12];
    const int z = tables.root[(73 * r + 448 * g + 3575 * b + 2048) >> 12];
    at[0] = level(296 * y - 1336934);
    at[area] = level(500 * (x - y) + (128 << 15));
    at[2 * area] = level(200 * (y - z) + (128 << 15));
  }
}

void from_lab(uint8_t* planes, size_t area) {
  constexpr size_t kBlock = 512;
  vectorised([planes, area, encoded = lab_tables().encoded] {
    const auto cubed = [](float f) {
      return f > 6 / 29.0f ? f * f * f : (f - 16 / 116.0f) * (108 / 841.0f);
    };
    const auto step = [](float light) {
      return within(round_to_even(light * kFineSteps), 0, kFineSteps);
    };
    int steps[3][kBlock];
    for (size_t first = 0; first < area; first += kBlock) {
      uint8_t* const at = planes + first;
      const size_t count = lesser(kBlock, area - first);
      for (size_t i = 0; i < count; ++i) {
        const float f = at[i] * (100 / 255.0f / 116) + 16 / 116.0f, y = cubed(f);
        const float x = cubed(f + (at[area + i] - 128.0f) * 0.002f) * 0.950456f;
        const float z = cubed(f - (at[2 * area + i] - 128.0f) * 0.005f) * 1.088754f;
        steps[0][i] = step(3.240479f * x - 1.53715f * y - 0.498535f * z);
        steps[1][i] = step(1.875991f * y - 0.969256f * x + 0.041556f * z);
        steps[2][i] = step(0.055648f * x - 0.204043f * y + 1.057311f * z);
      }
      for (size_t c = 0; c < 3; ++c) {
        for (size_t i = 0; i < count; ++i) at[c * area + i] = encoded[steps[c][i]];
      }
    }
  });
}

}  // namespace tfreel
