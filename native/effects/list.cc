#include <stdexcept>

#include "effects/effect.h"

#define TFREEL_EFFECTS(X)  \
  X(kAffineEffect)         \
  X(kClaheEffect)          \
  X(kCropEffect)           \
  X(kElasticEffect)        \
  X(kFitEffect)            \
  X(kGainEffect)           \
  X(kGammaEffect)          \
  X(kHolesEffect)          \
  X(kHsvEffect)            \
  X(kMotionBlurEffect)     \
  X(kNoiseEffect)          \
  X(kPadToEffect)          \
  X(kPerspectiveInEffect)  \
  X(kPerspectiveOutEffect) \
  X(kQuarterTurnsEffect)   \
  X(kScaleEffect)          \
  X(kSizedCropEffect)      \
  X(kVisibleEffect)

namespace tfreel {

#define TFREEL_DECLARE(effect) extern const Effect effect;
#define TFREEL_ADDRESS(effect) &effect,
TFREEL_EFFECTS(TFREEL_DECLARE)

std::span<const Effect* const> all_effects() {
  static constexpr const Effect* kAll[] = {TFREEL_EFFECTS(TFREEL_ADDRESS)};
  return kAll;
}

const Effect& effect_named(std::string_view name) {
  for (const Effect* effect : all_effects()) {
    if (effect->name == name) return *effect;
  }
  throw std::invalid_argument("there is no such effect");
}

}  // namespace tfreel
