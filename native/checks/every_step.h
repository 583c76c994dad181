// A list that can draw every op, in every mode, and always ends at `side` x `side`.
#pragma once

#include "ops/steps.h"

namespace tfreel {

inline std::vector<Step> every_step(int side) {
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
