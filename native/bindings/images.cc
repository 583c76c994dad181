#include <deque>

#include "bindings/steps.h"
#include "ops/neighbours.h"
#include "pipeline/job.h"

namespace tfreel {
namespace {

template <class T>
using PixelArray = nb::ndarray<T, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

constexpr size_t kSlowPixels = 1 << 12;

// Decoders keep their scratch memory for the life of the thread.
Augmenter& thread_augmenter() {
  thread_local const auto augmenter = std::make_unique<Augmenter>();
  return *augmenter;
}

size_t pixel_count(const ImageReader& reader) {
  return static_cast<size_t>(reader.height) * static_cast<size_t>(reader.width);
}

// (is JPEG, height, width, stored channels, bits, has alpha, is a JPEG with metadata), or None.
nb::object probe_image(nb::handle data) {
  const Buffer buffer(data);
  ImageReader& reader = thread_augmenter().reader;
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
  ImageReader& reader = thread_augmenter().reader;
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

// A picture's ops, the form that its result takes, and the memory for that.
using Request = std::tuple<const OpList*, const Output*, nb::handle>;

View view_of(const Request& request, Shape source, std::deque<Buffer>& buffers) {
  const auto& [list, output, memory] = request;
  const Buffer& buffer = buffers.emplace_back(memory, PyBUF_WRITABLE);
  const Op& first = list->ops[0];
  if (first.source_height != source.height || first.source_width != source.width ||
      source.channels < 1 || source.channels > kMaxChannels ||
      shape_after(list->ops, source.channels) != output->shape ||
      buffer.bytes().size() != output->size()) {
    throw std::invalid_argument("the arrays do not have the shapes of the ops");
  }
  return {list->ops, output->target(buffer.data())};
}

// (outcome, message, the seek points were used)
std::tuple<Decoded, std::string, bool> decode_views(nb::handle data, int channels,
                                                    const std::vector<Request>& requests,
                                                    bool allow_reduced, nb::bytes seek_points) {
  const Buffer buffer(data), seek_point_buffer(seek_points);
  Augmenter& augmenter = thread_augmenter();
  ImageReader& reader = augmenter.reader;
  if (!reader.open(buffer.bytes())) return {Decoded::kUnsupported, "", false};
  std::deque<Buffer> buffers;
  std::vector<View> views;
  for (const Request& request : requests) {
    views.push_back(view_of(request, {reader.height, reader.width, channels}, buffers));
  }
  const ReleaseIfLarge release(pixel_count(reader), kSlowPixels);
  const DecodeOptions options{static_cast<size_t>(channels), false, allow_reduced,
                              seek_point_buffer.bytes()};
  const Decoded outcome = augmenter.decode_and_run(options, views);
  return {outcome, reader.jpeg.message, reader.used_seek_points};
}

// Many at a call, since taking the GIL back can cost milliseconds.
void run_ops(const std::vector<PixelArray<const uint8_t>>& pictures,
             const std::vector<Request>& requests) {
  std::deque<Buffer> buffers;
  std::vector<View> views;
  size_t work = 0;
  for (const auto& pixels : pictures) {
    const auto side = [&](size_t i) { return static_cast<int>(pixels.shape(i)); };
    views.push_back(view_of(requests.at(views.size()), {side(0), side(1), side(2)}, buffers));
    work += pixels.size() + buffers.back().bytes().size();
  }
  const ReleaseIfLarge release(work, 1 << 16);
  for (size_t i = 0; i < views.size(); ++i) {
    const size_t channels = pictures[i].shape(2);
    thread_augmenter().run({pictures[i].data(), pictures[i].shape(1) * channels, channels},
                           {&views[i], 1});
  }
}

NewArray<float> warp_floats(PixelArray<const float> pixels, const Op& op) {
  const auto channels = static_cast<int>(pixels.shape(2));
  if (op.kind != OpKind::kWarp || pixels.shape(0) != static_cast<size_t>(op.source_height) ||
      pixels.shape(1) != static_cast<size_t>(op.source_width) || pixels.size() > INT32_MAX ||
      (op.fill.count > 1 && op.fill.count != channels)) {
    throw std::invalid_argument("the array does not have the shape of the op");
  }
  std::vector<float> warped(Shape{op.height, op.width, channels}.size());
  {
    const ReleaseIfLarge release(warped.size(), kSlowPixels);
    warp(pixels.data(), channels, op, warped.data());
  }
  return to_array(std::move(warped));
}

void mix_images(nb::handle batch, size_t count, Element element, float own, float other) {
  const Buffer buffer(batch, PyBUF_WRITABLE);
  const ReleaseIfLarge release(buffer.bytes().size());
  const size_t size = buffer.bytes().size() / size_of(element) / std::max<size_t>(count, 1);
  mix_up(buffer.data(), count, size, element, {own, other});
}

void make_output(Output* output, std::array<int, 3> shape, bool planar, Element element,
                 std::optional<Vector<uint32_t>> levels) {
  const auto [height, width, channels] = shape;
  const size_t level_count = element == Element::kUint8 ? 0 : 256u * channels;
  if (height < 1 || width < 1 || channels < 1 || channels > kMaxChannels ||
      (levels ? levels->size() : 0) != level_count) {
    throw std::invalid_argument("not a valid output");
  }
  new (output) Output{{height, width, channels}, planar, element};
  if (levels) output->levels.assign(levels->data(), levels->data() + level_count);
}

}  // namespace

void bind_images(nb::module_& module) {
  module.attr("JPEG_DECODER") = JpegDecoder::version();
  module.attr("PNG_DECODER") = PngDecoder::version();
  nb::enum_<Decoded>(module, "Decoded")
      .value("OK", Decoded::kOk)
      .value("UNSUPPORTED", Decoded::kUnsupported)
      .value("IRREGULAR", Decoded::kIrregular)
      .value("SUSPECT", Decoded::kSuspect)
      .value("DAMAGED", Decoded::kDamaged);
  nb::enum_<Element>(module, "Element")
      .value("UINT8", Element::kUint8)
      .value("FLOAT32", Element::kFloat32)
      .value("FLOAT16", Element::kFloat16)
      .value("BFLOAT16", Element::kBfloat16);
  nb::class_<Output>(module, "Output")
      .def("__init__", &make_output, "shape"_a, "planar"_a = false, "element"_a = Element::kUint8,
           "levels"_a = nb::none());
  module.def("probe_image", &probe_image);
  module.def("check_image", &check_image);
  module.def("decode_views", &decode_views);
  module.def("run_ops", &run_ops);
  module.def("warp_floats", &warp_floats);
  module.def("mix_up", &mix_images);
}

}  // namespace tfreel
