#include "bindings/bindings.h"
#include "pipeline/job.h"

namespace tfreel {
namespace {

using PixelArray = nb::ndarray<const uint8_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
using OutputArray = nb::ndarray<uint8_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

constexpr size_t kSlowPixels = 1 << 12;

// Decoders keep their scratch memory for the life of the thread.
ImageReader& thread_reader() {
  thread_local const auto reader = std::make_unique<ImageReader>();
  return *reader;
}

size_t pixel_count(const ImageReader& reader) {
  return static_cast<size_t>(reader.height) * static_cast<size_t>(reader.width);
}

void check_shapes(const CropPlan& plan, size_t height, size_t width, const OutputArray& out) {
  const auto equal = [](size_t a, int b) { return a == static_cast<size_t>(b); };
  if (!equal(height, plan.y.source) || !equal(width, plan.x.source) ||
      !equal(out.shape(0), plan.y.size) || !equal(out.shape(1), plan.x.size) || out.shape(2) < 1 ||
      out.shape(2) > 4) {
    throw std::invalid_argument("the arrays do not have the plan's shapes");
  }
}

// (is JPEG, height, width, stored channels, bits, has alpha, is a JPEG with metadata), or None.
nb::object probe_image(nb::handle data) {
  const Buffer buffer(data);
  ImageReader& reader = thread_reader();
  if (!reader.open(buffer.bytes())) return nb::none();
  if (reader.is_jpeg) {
    return nb::make_tuple(true, reader.height, reader.width, reader.jpeg_header.components.size(),
                          reader.jpeg_header.precision, false, reader.jpeg_header.has_metadata);
  }
  const PngHeader& png = reader.png_header;
  return nb::make_tuple(false, png.height, png.width, png.is_grey() ? 1 : 3, png.depth,
                        png.has_alpha(), false);
}

// (outcome, message, may be turned or transparent, is progressive, seek points)
nb::tuple check_image(nb::handle data) {
  const Buffer buffer(data);
  ImageReader& reader = thread_reader();
  std::vector<uint8_t> seek_points;
  Decoded outcome = Decoded::kUnsupported;
  if (reader.open(buffer.bytes())) {
    const ReleaseIfLarge release(pixel_count(reader), kSlowPixels);
    outcome = reader.check(seek_points);
  }
  const JpegHeader& jpeg = reader.jpeg_header;
  return nb::make_tuple(outcome, reader.jpeg.message,
                        reader.is_jpeg ? jpeg.has_metadata : reader.png.has_metadata,
                        jpeg.progressive, to_bytes(seek_points));
}

// (outcome, message, the seek points were used)
std::tuple<Decoded, std::string, bool> decode_image(nb::handle data, CropPlan plan, OutputArray out,
                                                    bool is_mask, bool allow_reduced,
                                                    nb::bytes seek_points) {
  const Buffer buffer(data), seek_point_buffer(seek_points);
  ImageReader& reader = thread_reader();
  if (!reader.open(buffer.bytes())) return {Decoded::kUnsupported, "", false};
  check_shapes(plan, reader.height, reader.width, out);
  const ReleaseIfLarge release(pixel_count(reader), kSlowPixels);
  if (is_mask) plan.fill = kMaskPadding;
  const DecodeOptions options{out.shape(2), is_mask, allow_reduced, seek_point_buffer.bytes()};
  const Decoded outcome = reader.draw(plan, options, {out.data()});
  return {outcome, reader.jpeg.message, reader.was_cut};
}

void render(PixelArray pixels, CropPlan plan, OutputArray out, bool is_mask) {
  check_shapes(plan, pixels.shape(0), pixels.shape(1), out);
  const size_t channels = pixels.shape(2);
  if (channels != out.shape(2)) throw std::invalid_argument("the arrays differ in channels");
  const ReleaseIfLarge release(pixels.size() + out.size(), 1 << 16);
  if (is_mask) plan.fill = kMaskPadding;
  const Pixels source{pixels.data(), pixels.shape(1) * channels, channels};
  thread_reader().renderer.render(source, plan, is_mask, {out.data()});
}

CropPlan plan_on_source(CropPlan plan, int height, int width) {
  if (height < 1 || width < 1) throw std::invalid_argument("the image is empty");
  plan.y = plan.y.on_scaled_source(1.0 * height / plan.y.source, height);
  plan.x = plan.x.on_scaled_source(1.0 * width / plan.x.source, width);
  return plan;
}

}  // namespace

void bind_images(nb::module_& module) {
  module.attr("MAX_PIXELS") = kMaxPixels;
  module.attr("MASK_PADDING") = kMaskPadding;
  module.attr("JPEG_DECODER") = JpegDecoder::version();
  module.attr("PNG_DECODER") = PngDecoder::version();
  nb::enum_<Decoded>(module, "Decoded")
      .value("OK", Decoded::kOk)
      .value("UNSUPPORTED", Decoded::kUnsupported)
      .value("IRREGULAR", Decoded::kIrregular)
      .value("SUSPECT", Decoded::kSuspect)
      .value("DAMAGED", Decoded::kDamaged);
  nb::enum_<StepKind>(module, "StepKind")
      .value("RESIZE", StepKind::kResize)
      .value("RESIZE_SHORT_SIDE", StepKind::kResizeShortSide)
      .value("CENTER_CROP", StepKind::kCenterCrop)
      .value("RANDOM_CROP", StepKind::kRandomCrop)
      .value("RANDOM_RESIZED_CROP", StepKind::kRandomResizedCrop)
      .value("FLIP", StepKind::kFlip)
      .value("LETTERBOX", StepKind::kLetterbox)
      .value("COVER", StepKind::kCover);
  nb::class_<Step>(module, "Step").def(nb::init<StepKind, int, int, std::array<double, 4>>());
  nb::class_<Axis>(module, "Axis")
      .def_ro("source", &Axis::source)
      .def_ro("size", &Axis::size)
      .def_ro("begin", &Axis::begin)
      .def_ro("end", &Axis::end)
      .def_ro("start", &Axis::from)
      .def_ro("stop", &Axis::to)
      .def_ro("low", &Axis::low)
      .def_ro("high", &Axis::high)
      .def_ro("flipped", &Axis::flipped);
  nb::class_<CropPlan>(module, "CropPlan")
      .def_ro("y", &CropPlan::y)
      .def_ro("x", &CropPlan::x)
      .def_ro("fill", &CropPlan::fill)
      .def("on_source", &plan_on_source);
  module.def("make_plan", &make_plan);
  module.def("probe_image", &probe_image);
  module.def("check_image", &check_image);
  module.def("decode_image", &decode_image);
  module.def("render", &render);
}

}  // namespace tfreel
