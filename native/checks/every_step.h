// A list that can draw every op, in every mode, and always ends at `side` x `side`.
#pragma once

#include "effects/effect.h"

namespace tfreel {

// A GPU has no effects.
inline std::vector<Step> every_step(int side, bool has_effects = true) {
  using enum Interpolation;
  const Fill fill{1, {77}};
  const auto any_of = [](std::vector<Step> steps) {
    Step choice{.kind = StepKind::kChoice, .children = steps};
    for (size_t i = 1; i <= steps.size(); ++i) {
      choice.values.push_back(static_cast<double>(i) / static_cast<double>(steps.size()));
    }
    return choice;
  };
  std::vector<Step> crops, others;
  for (const Interpolation mode : {kBilinear, kBicubic, kNearest, kNearestExact}) {
    for (const bool antialias : {true, true, false}) {
      crops.push_back({.kind = StepKind::kRandomResizedCrop,
                       .height = side,
                       .width = side,
                       .values = {0.01, 1, 0.2, 5},
                       .antialias = antialias,
                       .interpolation = mode});
    }
    others.push_back({.kind = StepKind::kAffine,
                      .values = {-180, 180, 0.6, 0.6, 0.3, 3, -40, 40, -40, 40},
                      .interpolation = mode,
                      .fill = fill});
  }
  others.push_back({.kind = StepKind::kAffine,  // a zoom alone
                    .values = {0, 0, 0.6, 0.6, 0.3, 3, 0, 0, 0, 0},
                    .interpolation = kBilinear,
                    .fill = fill});
  for (const PadMode mode :
       {PadMode::kConstant, PadMode::kEdge, PadMode::kReflect, PadMode::kSymmetric}) {
    others.push_back({.kind = StepKind::kRandomCrop,
                      .height = side,
                      .width = side,
                      .values = {40, 3, 5, 17, 0},
                      .pad_mode = mode,
                      .fill = fill});
  }
  const auto colour = [&](OpKind op, double least, double most) {
    others.push_back({.kind = StepKind::kColour,
                      .height = 23,
                      .width = 5,
                      .values = {least, most},
                      .op = op,
                      .is_range = true});
  };
  using enum OpKind;
  for (const OpKind op : {kBlur, kSharpness, kContrast, kBrightness, kSaturation, kPosterize}) {
    colour(op, 0.1, 4);
  }
  for (const OpKind op : {kAutocontrast, kEqualize, kInvert, kGrey}) colour(op, 0, 0);
  for (const OpKind op : {kSolarize, kSolarizeAdd}) colour(op, 0, 255);
  colour(kHue, -0.5, 0.5);
  colour(kPermute, 0, 5.9);
  const auto effect = [&](std::string_view name, std::vector<double> values) {
    const size_t turn = others.size();
    if (!has_effects) return;
    others.push_back({.kind = StepKind::kEffect,
                      .height = 3,
                      .width = 4,
                      .values = values,
                      .op = kErase,
                      .interpolation = static_cast<Interpolation>(turn % 3),
                      .pad_mode = static_cast<PadMode>(turn % 4),
                      .fill = fill,
                      .effect = &effect_named(name)});
  };
  for (int i = 0; i < 4; ++i)
    effect("affine", {0.2, 3, 0.2, 3, -9, 9, -9, 9, -180, 180, -40, 40, -40, 40, 0, 1});
  effect("quarter_turns", {0, 1, 2, 3, 4, 5, 6, 7});
  effect("perspective_out", {1});
  effect("perspective_in", {0, 0.3, 1});
  effect("elastic", {90, 9, 73, 0, 1, 0});
  effect("gain", {0, 3, -1, 1});
  effect("gamma", {0.2, 3});
  effect("hsv", {-180, 180, -255, 255, -255, 255});
  effect("clahe", {1, 40});
  effect("motion_blur", {3, 51, 0, 360, -1, 1, 1});
  effect("noise", {-0.1, 0.1, 0, 1, 1});
  effect("holes", {0, 5, 0, 99, 0, 99, 0});
  Step erase{.kind = StepKind::kErase, .values = {0, 1, 0.2, 5}, .op = kErase, .chance = 0.5};
  others.push_back(erase);
  erase.op = kEraseOutput;
  Step other = any_of(others);
  other.chance = 0.8;
  return {any_of(crops),
          {StepKind::kFlip, 0, 0, {0.5}},
          {StepKind::kVerticalFlip, 0, 0, {0.5}},
          other,
          other,
          other,
          {StepKind::kFlip, 0, 0, {0.5}},
          erase};
}

}  // namespace tfreel
