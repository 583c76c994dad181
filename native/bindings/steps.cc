#include "bindings/steps.h"

#include "effects/effect.h"
#include "ops/taps.h"

namespace tfreel {
namespace {

Fill to_fill(const std::vector<float>& values) {
  if (values.size() > kMaxChannels) throw std::invalid_argument("a fill has at most four values");
  Fill fill{static_cast<int>(values.size())};
  std::copy(values.begin(), values.end(), fill.values);
  return fill;
}

// The source pixel that is nearest to each pixel of the content, in the order of the output.
NewArray<int64_t> nearest_of(const Axis& axis) {
  const Taps taps(axis);
  std::vector<int64_t> sources;
  for (int pixel = 0; pixel < axis.end - axis.begin; ++pixel)
    sources.push_back(taps.nearest(pixel));
  if (axis.flipped) std::reverse(sources.begin(), sources.end());
  return to_array(std::move(sources));
}

using NamedFills = std::vector<std::pair<std::string, std::vector<float>>>;

void set_fields(Step& step, const NamedFills& fills, const std::vector<std::string>& only) {
  if (!only.empty()) step.only = std::make_shared<FieldNames>(FieldNames{only});
  if (fills.empty()) return;
  FillsByField named;
  for (const auto& [name, values] : fills) named.fills[name] = to_fill(values);
  step.fills = std::make_shared<FillsByField>(named);
  step.fill.by_field = step.fills.get();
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
  nb::enum_<PictureKind>(module, "PictureKind")
      .value("IMAGE", PictureKind::kImage)
      .value("MASK", PictureKind::kMask)
      .value("DENSE", PictureKind::kDense)
      .value("INSTANCE", PictureKind::kInstance);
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
      .value("EFFECT", StepKind::kEffect)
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
      .value("REMAP", OpKind::kRemap)
      .value("PAD", OpKind::kPad)
      .value("BLUR", OpKind::kBlur)
      .value("SHARPNESS", OpKind::kSharpness)
      .value("PAINT", OpKind::kPaint)
      .value("ERASE", OpKind::kErase)
      .value("ERASE_OUTPUT", OpKind::kEraseOutput)
      .value("TURN_VECTORS", OpKind::kTurnVectors)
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
  nb::class_<Motion>(module, "Motion")
      .def(nb::init<PictureKind, std::vector<std::string>, float, Interpolation, int,
                    std::array<double, 2>>());
  nb::class_<Axis>(module, "Axis")
      .def_ro("source", &Axis::source)
      .def_ro("size", &Axis::size)
      .def_ro("begin", &Axis::begin)
      .def_ro("end", &Axis::end)
      .def_ro("start", &Axis::from)
      .def_ro("stop", &Axis::to)
      .def_ro("flipped", &Axis::flipped)
      .def("nearest", &nearest_of);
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
      .def_prop_ro("is_whole",
                   [](const Op& op) { return op.kind == OpKind::kResample && op.crop.is_whole(); });
  nb::class_<OpList>(module, "Ops")
      .def("list", [](const OpList& list) { return list.ops; })
      .def_prop_ro("source_size",
                   [](const OpList& list) {
                     return std::tuple(list.ops[0].source_height, list.ops[0].source_width);
                   })
      .def("shape_after",
           [](const OpList& list, int channels,
              Element element) -> std::optional<std::tuple<int, int, int>> {
             const auto shape = shape_after(list.ops, channels, element);
             if (!shape) return {};
             return std::tuple(shape->height, shape->width, shape->channels);
           })
      .def("adapted", [](OpList list, const Motion& motion, int height, int width) {
        if (height < 1 || width < 1) throw std::invalid_argument("the image is empty");
        adapt(list.ops, motion, height, width);
        return list;
      });
}

}  // namespace

void bind_steps(nb::module_& module) {
  module.attr("MAX_PIXELS") = kMaxPixels;
  module.attr("MAX_BANDS") = kMaxBands;
  bind_names(module);
  bind_ops(module);
  nb::class_<Effect>(module, "Effect")
      .def_ro("bends", &Effect::bends)
      .def_prop_ro("takes_floats",
                   [](const Effect& own) { return !own.paint_bytes || own.paint_floats; })
      .def_prop_ro("needs_cpu", [](const Effect& own) { return own.paint_bytes || own.locate; });
  module.def("effect", [](const std::string& name) { return effect_named(name); });
  nb::class_<Step>(module, "Step")
      .def(
          "__init__",
          [](Step* step, StepKind kind, int height, int width, std::vector<double> values,
             OpKind op, double chance, bool is_range, bool is_relative, bool expand, bool antialias,
             Interpolation interpolation, PadMode pad_mode, std::vector<float> fill,
             std::optional<std::array<double, 2>> center, std::vector<Step> children,
             bool resamples_anew, uint64_t salt, NamedFills fills, std::vector<std::string> only,
             std::string effect, bool picks_corners) {
            new (step) Step{kind,           height,   width,         values, op,
                            chance,         is_range, is_relative,   expand, antialias,
                            interpolation,  pad_mode, to_fill(fill), center, children,
                            resamples_anew, salt};
            set_fields(*step, fills, only);
            step->effect = effect.empty() ? nullptr : &effect_named(effect);
            step->picks_corners = picks_corners;
          },
          "kind"_a, "height"_a, "width"_a, "values"_a, "op"_a, "chance"_a, "is_range"_a,
          "is_relative"_a, "expand"_a, "antialias"_a, "interpolation"_a, "pad_mode"_a, "fill"_a,
          "center"_a.none(), "children"_a, "resamples_anew"_a, "salt"_a, "fills"_a, "only"_a,
          "effect"_a, "picks_corners"_a);
  nb::class_<Steps>(module, "Steps")
      .def(nb::init<std::vector<Step>>())
      .def("draw_for",
           [](const Steps& list, std::array<int, 2> frame, uint64_t seed, std::vector<Box> boxes,
              const Motion& motion, std::array<int, 2> size) {
             OpList drawn;
             BoxChoice choice{boxes};
             const Drawn outcome =
                 draw_ops(list.steps, frame[0], frame[1], seed, drawn.ops, &choice);
             if (outcome != Drawn::kOk) return nb::cast(outcome);
             if (size[0] < 1 || size[1] < 1) return nb::cast(Drawn::kTooSmall);
             adapt(drawn.ops, motion, size[0], size[1]);
             return nb::cast(std::move(drawn));
           })
      .def("draw", [](const Steps& list, int height, int width, uint64_t seed,
                      std::vector<Box> boxes) {
        OpList drawn;
        drawn.choice.boxes = boxes;
        const Drawn outcome = draw_ops(list.steps, height, width, seed, drawn.ops, &drawn.choice);
        drawn.choice.boxes = {};
        if (outcome == Drawn::kOk) drawn.ops = OpList::of_image(drawn.ops).ops;
        return outcome == Drawn::kOk ? nb::cast(std::move(drawn)) : nb::cast(outcome);
      });
}

}  // namespace tfreel
