#include "bindings/steps.h"

#include "ops/pixel_math.h"
#include "ops/taps.h"

namespace tfreel {
namespace {

Fill to_fill(const std::vector<float>& values) {
  if (values.size() > kMaxChannels) throw std::invalid_argument("a fill has at most four values");
  Fill fill{static_cast<int>(values.size())};
  std::copy(values.begin(), values.end(), fill.values);
  return fill;
}

std::vector<float> from_fill(const Fill& fill) { return {fill.values, fill.values + fill.count}; }

// For each pixel of the content, in the order of the output: its source pixels, which may lie
// outside the axis, and their weights, which are not yet normalised.
nb::tuple taps_of_axis(const Axis& axis) {
  const Taps taps(axis);
  const bool is_copy = axis.scale() == 1 && axis.from == std::floor(axis.from);
  const bool is_single = is_copy || is_nearest(axis.interpolation);
  const int count = axis.end - axis.begin;
  const int length = is_single ? 1 : static_cast<int>(2 * taps.support) + 2;
  std::vector<int64_t> sources;
  std::vector<double> weights;
  for (int slot = 0; slot < count; ++slot) {
    const int pixel = axis.flipped ? count - 1 - slot : slot;
    const double center = taps.center(pixel);
    const int first =
        is_single ? taps.nearest(pixel) : static_cast<int>(center - taps.support + 0.5);
    for (int source = first; source < first + length; ++source) {
      const bool is_inside = axis.low <= source && source < axis.high;
      sources.push_back(within(source, axis.low, axis.high - 1));
      weights.push_back(is_single ? 1 : is_inside ? taps.weight(source, center) : 0);
    }
  }
  return nb::make_tuple(to_array(std::move(sources)), to_array(std::move(weights)));
}

// Height x width x channels of the erased area, flat.
NewArray<float> erased_values(const Op& op, int channels) {
  std::vector<float> values;
  for (int y = op.area.top; y < op.area.top + op.area.height; ++y) {
    for (int x = op.area.left; x < op.area.left + op.area.width; ++x) {
      for (int c = 0; c < channels; ++c) {
        values.push_back(erased_value(op, op.fill.count ? c % kMaxChannels : c, y, x));
      }
    }
  }
  return to_array(std::move(values));
}

// The source's row or column for each of a padded image's.
NewArray<int64_t> padded_indices(const Op& op, bool is_across) {
  std::vector<int64_t> indices;
  for (int i = 0; i < (is_across ? op.width : op.height); ++i) {
    indices.push_back(is_across ? unpad(i - op.area.left, op.source_width, op.pad_mode)
                                : unpad(i - op.area.top, op.source_height, op.pad_mode));
  }
  return to_array(std::move(indices));
}

void bind_names(nb::module_& module) {
  nb::enum_<Interpolation>(module, "Interpolation")
      .value("BILINEAR", Interpolation::kBilinear)
      .value("BICUBIC", Interpolation::kBicubic)
      .value("NEAREST", Interpolation::kNearest)
      .value("NEAREST_EXACT", Interpolation::kNearestExact);
  nb::enum_<PadMode>(module, "PadMode")
      .value("CONSTANT", PadMode::kConstant)
      .value("EDGE", PadMode::kEdge)
      .value("REFLECT", PadMode::kReflect)
      .value("SYMMETRIC", PadMode::kSymmetric);
  nb::enum_<Drawn>(module, "Drawn")
      .value("OK", Drawn::kOk)
      .value("TOO_SMALL", Drawn::kTooSmall)
      .value("TOO_LARGE", Drawn::kTooLarge);
  nb::enum_<StepKind>(module, "StepKind")
      .value("RESIZE", StepKind::kResize)
      .value("RESIZE_SHORT_SIDE", StepKind::kResizeShortSide)
      .value("CENTER_CROP", StepKind::kCenterCrop)
      .value("RANDOM_CROP", StepKind::kRandomCrop)
      .value("RANDOM_RESIZED_CROP", StepKind::kRandomResizedCrop)
      .value("FLIP", StepKind::kFlip)
      .value("LETTERBOX", StepKind::kLetterbox)
      .value("COVER", StepKind::kCover)
      .value("VERTICAL_FLIP", StepKind::kVerticalFlip)
      .value("PAD", StepKind::kPad)
      .value("AFFINE", StepKind::kAffine)
      .value("ERASE", StepKind::kErase)
      .value("IOU_CROP", StepKind::kIouCrop)
      .value("ZOOM_OUT", StepKind::kZoomOut)
      .value("SCALE_JITTER", StepKind::kScaleJitter)
      .value("SHORTEST_SIZE", StepKind::kShortestSize)
      .value("SANITIZE", StepKind::kSanitize)
      .value("COLOUR", StepKind::kColour)
      .value("ROTATE", StepKind::kRotate)
      .value("SHEAR_X", StepKind::kShearX)
      .value("SHEAR_Y", StepKind::kShearY)
      .value("TRANSLATE_X", StepKind::kTranslateX)
      .value("TRANSLATE_Y", StepKind::kTranslateY)
      .value("SEQUENCE", StepKind::kSequence)
      .value("SHUFFLE", StepKind::kShuffle)
      .value("CHOICE", StepKind::kChoice);
  nb::enum_<OpKind>(module, "OpKind")
      .value("RESAMPLE", OpKind::kResample)
      .value("WARP", OpKind::kWarp)
      .value("PAD", OpKind::kPad)
      .value("BLUR", OpKind::kBlur)
      .value("SHARPNESS", OpKind::kSharpness)
      .value("ERASE", OpKind::kErase)
      .value("ERASE_OUTPUT", OpKind::kEraseOutput)
      .value("CONTRAST", OpKind::kContrast)
      .value("AUTOCONTRAST", OpKind::kAutocontrast)
      .value("EQUALIZE", OpKind::kEqualize)
      .value("BRIGHTNESS", OpKind::kBrightness)
      .value("SOLARIZE", OpKind::kSolarize)
      .value("SOLARIZE_ADD", OpKind::kSolarizeAdd)
      .value("POSTERIZE", OpKind::kPosterize)
      .value("INVERT", OpKind::kInvert)
      .value("SATURATION", OpKind::kSaturation)
      .value("HUE", OpKind::kHue)
      .value("GREY", OpKind::kGrey)
      .value("PERMUTE", OpKind::kPermute);
}

void bind_ops(nb::module_& module) {
  nb::class_<Axis>(module, "Axis")
      .def_ro("source", &Axis::source)
      .def_ro("size", &Axis::size)
      .def_ro("begin", &Axis::begin)
      .def_ro("end", &Axis::end)
      .def_ro("start", &Axis::from)
      .def_ro("stop", &Axis::to)
      .def_ro("flipped", &Axis::flipped)
      .def("taps", &taps_of_axis);
  nb::class_<Op>(module, "Op")
      .def_ro("kind", &Op::kind)
      .def_ro("amount", &Op::amount)
      .def_ro("interpolation", &Op::interpolation)
      .def_prop_ro("y", [](const Op& op) { return op.crop.y; })
      .def_prop_ro("x", [](const Op& op) { return op.crop.x; })
      .def_prop_ro("size", [](const Op& op) { return std::tuple(op.height, op.width); })
      .def_prop_ro("source_size",
                   [](const Op& op) { return std::tuple(op.source_height, op.source_width); })
      .def_prop_ro("matrix", [](const Op& op) { return std::to_array(op.matrix); })
      .def_prop_ro("area",
                   [](const Op& op) {
                     return std::tuple(op.area.top, op.area.left, op.area.height, op.area.width);
                   })
      .def_prop_ro("fill",
                   [](const Op& op) {
                     return from_fill(op.kind == OpKind::kResample ? op.crop.fill : op.fill);
                   })
      .def_prop_ro("is_whole",
                   [](const Op& op) { return op.kind == OpKind::kResample && op.crop.is_whole(); })
      .def("without_fill",
           [](Op op) {
             op.fill = {};
             return op;
           })
      .def("erased_values", &erased_values)
      .def("padded_indices", &padded_indices);
  nb::class_<OpList>(module, "Ops")
      .def("list", [](const OpList& list) { return list.ops; })
      .def_prop_ro("source_size",
                   [](const OpList& list) {
                     return std::tuple(list.ops[0].source_height, list.ops[0].source_width);
                   })
      .def("shape_after",
           [](const OpList& list, int channels) -> std::optional<std::tuple<int, int, int>> {
             const auto shape = shape_after(list.ops, channels);
             if (!shape) return {};
             return std::tuple(shape->height, shape->width, shape->channels);
           })
      .def("for_boxes_alone", [](const OpList& list) { return OpList{list.ops}; })
      .def("for_mask",
           [](OpList list, float padding) {
             adapt_to_mask(list.ops, padding);
             return list;
           })
      .def("for_size", [](OpList list, int height, int width) {
        if (height < 1 || width < 1) throw std::invalid_argument("the image is empty");
        adapt_to_size(list.ops, height, width);
        return list;
      });
}

}  // namespace

void bind_steps(nb::module_& module) {
  module.attr("MAX_PIXELS") = kMaxPixels;
  module.attr("MASK_PADDING") = static_cast<int>(kMaskPadding);
  bind_names(module);
  bind_ops(module);
  nb::class_<Step>(module, "Step")
      .def(
          "__init__",
          [](Step* step, StepKind kind, int height, int width, std::vector<double> values,
             OpKind op, double chance, bool is_range, bool is_relative, bool expand, bool antialias,
             Interpolation interpolation, PadMode pad_mode, std::vector<float> fill,
             std::optional<std::array<double, 2>> center, std::vector<Step> children,
             bool resamples_anew, uint64_t salt) {
            new (step) Step{kind,           height,   width,         values, op,
                            chance,         is_range, is_relative,   expand, antialias,
                            interpolation,  pad_mode, to_fill(fill), center, children,
                            resamples_anew, salt};
          },
          "kind"_a, "height"_a, "width"_a, "values"_a, "op"_a, "chance"_a, "is_range"_a,
          "is_relative"_a, "expand"_a, "antialias"_a, "interpolation"_a, "pad_mode"_a, "fill"_a,
          "center"_a.none(), "children"_a, "resamples_anew"_a, "salt"_a);
  nb::class_<Steps>(module, "Steps")
      .def(nb::init<std::vector<Step>>())
      .def("draw", [](const Steps& list, int height, int width, uint64_t seed,
                      std::vector<Box> boxes) {
        OpList drawn;
        drawn.choice.boxes = boxes;
        const Drawn outcome = draw_ops(list.steps, height, width, seed, drawn.ops, &drawn.choice);
        drawn.choice.boxes = {};
        return outcome == Drawn::kOk ? nb::cast(std::move(drawn)) : nb::cast(outcome);
      });
}

}  // namespace tfreel
