#include "bindings/steps.h"
#include "pipeline/job.h"

namespace tfreel {
namespace {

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

// `memory` has room for the result, which has the source's type.
View view_of(const OpList& list, Shape source, Element element, const Buffer& memory) {
  const Op& first = list.ops[0];
  const auto shape = shape_after(list.ops, source.channels, element);
  if (first.source_height != source.height || first.source_width != source.width ||
      source.channels < 1 || !shape || memory.bytes().size() != shape->size() * size_of(element)) {
    throw std::invalid_argument("the arrays do not have the shapes of the ops");
  }
  return {list.ops, {memory.data(), false, element}};
}

// (outcome, message, the seek points were used)
std::tuple<Decoded, std::string, bool> decode_image(nb::handle data, int channels, Element element,
                                                    const OpList& ops, nb::handle out,
                                                    bool allow_reduced, nb::bytes seek_points) {
  const Buffer buffer(data), seek_point_buffer(seek_points), memory(out, PyBUF_WRITABLE);
  Augmenter& augmenter = thread_augmenter();
  ImageReader& reader = augmenter.reader;
  if (!reader.open(buffer.bytes())) return {Decoded::kUnsupported, "", false};
  View view = view_of(ops, {reader.height, reader.width, channels}, element, memory);
  const ReleaseIfLarge release(pixel_count(reader), kSlowPixels);
  const DecodeOptions options{static_cast<size_t>(channels), false,   allow_reduced,
                              seek_point_buffer.bytes(),     nullptr, element};
  const Decoded outcome = augmenter.decode_and_run(options, {&view, 1});
  return {outcome, reader.jpeg.message, reader.used_seek_points};
}

void run_ops(nb::handle pixels, std::array<int, 3> sides, Element element, const OpList& ops,
             nb::handle out) {
  const Buffer source(pixels), memory(out, PyBUF_WRITABLE);
  const Shape shape{sides[0], sides[1], sides[2]};
  const View view = view_of(ops, shape, element, memory);
  if (source.bytes().size() != shape.size() * size_of(element)) {
    throw std::invalid_argument("the pixels do not have that shape");
  }
  const ReleaseIfLarge release(source.bytes().size() + memory.bytes().size(), 1 << 16);
  const auto channels = static_cast<size_t>(shape.channels);
  thread_augmenter().run(
      {source.bytes().data(), shape.width * channels * size_of(element), channels, 0, 0, element},
      {&view, 1});
}

void mix_images(nb::handle batch, size_t count, Element element, float own, float other) {
  const Buffer buffer(batch, PyBUF_WRITABLE);
  const ReleaseIfLarge release(buffer.bytes().size());
  const size_t size = buffer.bytes().size() / size_of(element) / std::max<size_t>(count, 1);
  mix_up(buffer.data(), count, size, element, {own, other});
}

void make_output(Output* output, std::array<int, 3> shape, bool planar, Element element,
                 std::vector<uint32_t> levels, std::vector<float> factors) {
  const auto [height, width, channels] = shape;
  const auto fits = [count = static_cast<size_t>(channels)](size_t size, size_t each) {
    return !size || size == each * count;
  };
  if (height < 1 || width < 1 || channels < 1 || channels > kMaxBands ||
      !fits(levels.size(), 256) || !fits(factors.size(), 2)) {
    throw std::invalid_argument("not a valid output");
  }
  new (output) Output{{height, width, channels}, planar, element, levels, factors};
}

}  // namespace

void bind_images(nb::module_& module) {
  module.attr("JPEG_DECODER") = JpegDecoder::version();
  module.attr("PNG_DECODER") = PngDecoder::version();
  module.attr("WEBP_DECODER") = WebpDecoder::name();
  nb::enum_<Decoded>(module, "Decoded")
      .value("OK", Decoded::kOk)
      .value("UNSUPPORTED", Decoded::kUnsupported)
      .value("IRREGULAR", Decoded::kIrregular)
      .value("SUSPECT", Decoded::kSuspect)
      .value("DAMAGED", Decoded::kDamaged);
  nb::enum_<Element>(module, "Element")
      .value("UINT8", Element::kUint8)
      .value("INT8", Element::kInt8)
      .value("UINT16", Element::kUint16)
      .value("INT16", Element::kInt16)
      .value("UINT32", Element::kUint32)
      .value("INT32", Element::kInt32)
      .value("INT64", Element::kInt64)
      .value("FLOAT64", Element::kFloat64)
      .value("FLOAT32", Element::kFloat32)
      .value("FLOAT16", Element::kFloat16)
      .value("BFLOAT16", Element::kBfloat16);
  nb::class_<Output>(module, "Output")
      .def("__init__", &make_output, "shape"_a, "planar"_a, "element"_a, "levels"_a, "factors"_a);
  module.def("probe_image", &probe_image);
  module.def("check_image", &check_image);
  module.def("decode_image", &decode_image);
  module.def("run_ops", &run_ops);
  module.def("mix_up", &mix_images);
}

}  // namespace tfreel
