#include "codecs/image_reader.h"

#include <algorithm>

namespace tfreel {
namespace {

int choose_reduction(const CropPlan& plan) {
  if (is_nearest(plan.y.interpolation) || !plan.y.antialias) return 1;  // those pick single pixels
  const double scale = std::min(plan.y.scale(), plan.x.scale());
  int reduction = 1;
  while (reduction < 8 && scale >= 4 * reduction) reduction *= 2;
  return reduction;
}

// Chroma is interpolated from its neighbours, and differently in a very narrow picture. With this
// margin neither shows.
std::array<int, 2> with_margin(const Axis& axis, bool is_subsampled) {
  constexpr int kMargin = 2, kNarrowest = 16;
  auto [low, high] = axis.needed();
  if (!is_subsampled) return {low, high};
  high = std::min(std::max(high + kMargin, kNarrowest), axis.source);
  return {std::max(std::min(low - kMargin, high - kNarrowest), 0), high};
}

}  // namespace

JpegWindow choose_window(const JpegHeader& header, std::span<CropPlan* const> plans,
                         bool allow_reduced) {
  int by = allow_reduced ? 8 : 1;
  for (const CropPlan* plan : plans) {
    if (!plan->is_empty()) by = std::min(by, choose_reduction(*plan));
  }
  Region all{header.height, header.width, 0, 0};
  for (CropPlan* plan : plans) {
    if (plan->is_empty()) continue;
    if (by > 1) {
      plan->y = plan->y.on_scaled_source(1, by, ceil_div(header.height, by));
      plan->x = plan->x.on_scaled_source(1, by, ceil_div(header.width, by));
    }
    const auto [top, bottom] = with_margin(plan->y, header.mcu_height != 8);
    const auto [left, right] = with_margin(plan->x, header.mcu_width != 8);
    all = {std::min(all.top, top), std::min(all.left, left), std::max(all.bottom, bottom),
           std::max(all.right, right)};
  }
  return {by, all};
}

bool ImageReader::open(Bytes file, bool takes_webp) {
  file_ = file;
  is_jpeg = jpeg_header.parse(file);
  is_webp = !is_jpeg && takes_webp && webp.open(file, height, width);
  if (is_webp) return true;
  if (!is_jpeg && !png_header.parse(file)) return false;
  height = is_jpeg ? jpeg_header.height : png_header.height;
  width = is_jpeg ? jpeg_header.width : png_header.width;
  return true;
}

Decoded ImageReader::decode_jpeg(std::span<CropPlan* const> plans, const DecodeOptions& options,
                                 Pixels& pixels) {
  const JpegWindow window = choose_window(jpeg_header, plans, options.allow_reduced);
  const size_t channels = options.channels;
  if (options.is_unchecked && (jpeg_header.may_be_turned || channels != 3)) {
    return Decoded::kUnsupported;
  }
  used_seek_points =
      baseline.decode_from(options.seek_points, jpeg_header, window, channels, pixels);
  if (used_seek_points || baseline.decode(jpeg_header, window, channels, pixels, file_.size(),
                                          options.found_seek_points, options.is_unchecked)) {
    return Decoded::kOk;
  }
  // libjpeg reads every scan of a progressive file, and so checks all of it.
  const bool is_read_whole =
      jpeg_header.progressive && !jpeg_header.arithmetic && jpeg_header.components.size() <= 3;
  if (options.is_unchecked && !is_read_whole) return Decoded::kUnsupported;
  return jpeg.decode(file_, channels, window.reduction, window.region, pixels);
}

Decoded ImageReader::decode(std::span<CropPlan* const> plans, const DecodeOptions& options,
                            Pixels& pixels) {
  const Element own =
      !is_jpeg && !is_webp && png_header.depth == 16 ? Element::kUint16 : Element::kUint8;
  pixels = {.channels = options.channels, .element = own};
  used_seek_points = false;
  const bool is_widened = options.are_numbers && options.element == Element::kUint16;
  if ((own != options.element && !is_widened) || options.channels > kMaxChannels ||
      options.channels == 2) {
    return Decoded::kUnsupported;
  }
  if (std::all_of(plans.begin(), plans.end(), [](CropPlan* plan) { return plan->is_empty(); })) {
    return Decoded::kOk;  // nothing but padding is left
  }
  if (is_jpeg) return decode_jpeg(plans, options, pixels);
  bool is_decoded;
  if (is_webp) {
    JpegHeader frame;  // of a picture whose chroma needs no margin, which the decoder adds itself
    frame.height = height, frame.width = width, frame.mcu_height = frame.mcu_width = 8;
    is_decoded = options.channels == 3 &&
                 webp.decode(file_, choose_window(frame, plans, false).region, pixels);
  } else {
    is_decoded = png.decode(file_, options.channels, options.are_numbers, pixels);
    const bool is_plain =
        !png.has_metadata && !png_header.has_alpha() &&
        (options.channels == 3 || (options.channels == 1 && png_header.is_grey()));
    is_decoded &= is_plain || !options.is_unchecked;
  }
  return is_decoded ? Decoded::kOk : Decoded::kUnsupported;
}

Decoded ImageReader::check(std::vector<uint8_t>& seek_points) {
  Pixels pixels;
  seek_points.clear();
  if (int64_t{height} * width > kMaxPixels) return Decoded::kUnsupported;
  if (!is_jpeg) {
    const size_t channels = png_header.is_grey() ? 1 : 3;
    return png.decode(file_, channels, false, pixels) ? Decoded::kOk : Decoded::kUnsupported;
  }
  const ScanEnd walk = baseline.walk(jpeg_header, file_.size(), seek_points);
  if (walk == ScanEnd::kShort) {
    jpeg.message = "its data ends before the picture does";
    return Decoded::kDamaged;
  }
  if (walk == ScanEnd::kWhole && JpegLayout().read(jpeg_header, 1)) return Decoded::kOk;
  // After a whole walk only the tables are left to check. Otherwise the smallest scale still
  // reads every bit.
  const int rows = walk == ScanEnd::kWhole ? 0 : ceil_div(height, 8);
  const Decoded outcome = jpeg.decode(file_, 0, 8, {0, 0, rows, ceil_div(width, 8)}, pixels);
  // Pillow cannot read arithmetic coding past its first 64 KiB.
  return outcome == Decoded::kOk && jpeg_header.arithmetic ? Decoded::kUnsupported : outcome;
}

}  // namespace tfreel
