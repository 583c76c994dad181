// Steps, and the drawing of their parameters, which turns them into ops. It happens once, on the
// host, whichever executor then runs the ops.
#pragma once

#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <numbers>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/random.h"
#include "ops/objects.h"

namespace tfreel {

struct FillsByField {
  std::map<std::string, Fill> fills;
};

struct FieldNames : std::vector<std::string> {};

// Halves go to the even neighbour, as in Python and so in torchvision.
inline int round_even(double value) {
  return static_cast<int>(std::nearbyint(std::min(value, 2e9)));
}

inline double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

// The comments say what `values` holds.
enum class StepKind {
  kResize,
  kResizeShortSide,  // the long side's limit, or 0
  kCenterCrop,
  kRandomCrop,         // padding: left, top, right, bottom; whether to pad a small image further
  kRandomResizedCrop,  // the ranges of scale and ratio
  kFlip,               // its probability
  kLetterbox,
  kCover,
  kVerticalFlip,  // its probability
  kPad,           // left, top, right, bottom
  kAffine,        // the range of degrees; the most shift in x and y; the ranges of scale and shears
  kErase,         // the ranges of scale and ratio
  kIouCrop,  // the ranges of scale and ratio; the number of trials; the least overlaps to draw from
  kZoomOut,  // the range of the factor
  kScaleJitter,   // the range of the factor
  kShortestSize,  // the sizes to draw from; `height` limits the long side, unless it is 0
  kSanitize,      // the least side, and the least area
  kEffect,        // one that moves pixels; others are of the kind that they are like
  // These draw one magnitude from their values.
  kColour,
  kRotate,
  kShearX,
  kShearY,
  kTranslateX,
  kTranslateY,
  // These apply their children.
  kSequence,
  kShuffle,
  kChoice,  // the children's weights, as running sums up to 1
};

struct Step {
  StepKind kind;
  int height = 0, width = 0;
  std::vector<double> values = {};
  OpKind op = OpKind::kResample;  // what kColour and kErase become
  double chance = 1;
  bool is_range = false;     // a magnitude lies between two values, instead of being one of them
  bool is_relative = false;  // a translation is a share of the side
  bool expand = false;
  bool antialias = true;
  Interpolation interpolation = Interpolation::kBilinear;
  PadMode pad_mode = PadMode::kConstant;
  Fill fill = {};
  std::optional<std::array<double, 2>> center = {};  // x and y
  std::vector<Step> children = {};

  // It does not fold into the crops and resizes before it.
  bool resamples_anew = false;
  // With the sample's seed, this starts the step's draws. At 0, those of the step before go on.
  uint64_t salt = 0;
  std::shared_ptr<const FillsByField> fills = {};  // which `fill` points to
  std::shared_ptr<const FieldNames> only = {};
  const Effect* effect = nullptr;  // which then draws it, whatever its kind
  bool picks_corners = false;
};

// The first op is always a kResample, which can be done while the source is decoded.
using Ops = std::vector<Op>;

enum class Drawn { kOk, kTooSmall, kTooLarge };

// Crops begin at multiples of `grid`.
Drawn draw_ops(std::span<const Step> steps, int height, int width, uint64_t seed, Ops& ops,
               BoxChoice* choice = nullptr, int grid = 1);

// Nothing if the result is too large, or if a fill or an op does not suit the channels or the type.
std::optional<Shape> shape_after(std::span<const Op> ops, int channels, Element element);

}  // namespace tfreel
