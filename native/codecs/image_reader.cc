#include "codecs/image_reader.h"

namespace tfreel {
namespace {

int choose_reduction(const CropPlan& plan) {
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

bool ImageReader::open(Bytes file) {
  file_ = file;
  is_jpeg = jpeg_header.parse(file);
  if (!is_jpeg && !png_header.parse(file)) return false;
  height = is_jpeg ? jpeg_header.height : png_header.height;
  width = is_jpeg ? jpeg_header.width : png_header.width;
  return true;
}

Decoded ImageReader::decode_jpeg(CropPlan& plan, const DecodeOptions& options, Pixels& pixels) {
  const int by = options.allow_reduced && !options.is_mask ? choose_reduction(plan) : 1;
  if (by > 1) {
    plan.y = plan.y.on_scaled_source(1.0 / by, ceil_div(height, by));
    plan.x = plan.x.on_scaled_source(1.0 / by, ceil_div(width, by));
  }
  const auto [top, bottom] = with_margin(plan.y, jpeg_header.mcu_height != 8);
  const auto [left, right] = with_margin(plan.x, jpeg_header.mcu_width != 8);
  const bool is_whole = bottom - top == plan.y.source && right - left == plan.x.source;
  const Region stored{top * by, left * by, std::min(bottom * by, height),
                      std::min(right * by, width)};
  if (!is_whole && !options.seek_points.empty()) {
    if (const auto cut = cutter_.cut(jpeg_header, options.seek_points, stored)) {
      const int y = cut->top / by, x = cut->left / by;
      const Region region{top - y, left - x, bottom - y, right - x};
      was_cut = jpeg.decode(cut->file, options.channels, by, region, pixels) == Decoded::kOk;
      pixels.top += y;
      pixels.left += x;
      if (was_cut) return Decoded::kOk;
    }
  }
  return jpeg.decode(file_, options.channels, by, {top, left, bottom, right}, pixels);
}

Decoded ImageReader::draw(const CropPlan& plan, const DecodeOptions& options,
                          const Target& target) {
  CropPlan decoded_plan = plan;
  Pixels pixels{.channels = options.channels};
  was_cut = false;
  if (plan.is_empty()) {
    // Nothing but padding is left.
  } else if (is_jpeg) {
    const Decoded outcome = decode_jpeg(decoded_plan, options, pixels);
    if (outcome != Decoded::kOk) return outcome;
  } else if (!png.decode(file_, options.channels, options.is_mask, pixels)) {
    return Decoded::kUnsupported;
  }
  renderer.render(pixels, decoded_plan, options.is_mask, target);
  return Decoded::kOk;
}

Decoded ImageReader::check(std::vector<uint8_t>& seek_points) {
  Pixels pixels;
  seek_points.clear();
  if (int64_t{height} * width > kMaxPixels) return Decoded::kUnsupported;
  if (!is_jpeg) {
    const size_t channels = png_header.is_grey() ? 1 : 3;
    return png.decode(file_, channels, false, pixels) ? Decoded::kOk : Decoded::kUnsupported;
  }
  const ScanEnd walk = cutter_.walk(jpeg_header, file_.size(), seek_points);
  if (walk == ScanEnd::kShort) {
    jpeg.message = "its data ends before the picture does";
    return Decoded::kDamaged;
  }
  // After a whole walk only the tables are left to check. Otherwise the smallest scale still
  // reads every bit.
  const int rows = walk == ScanEnd::kWhole ? 0 : ceil_div(height, 8);
  const Decoded outcome = jpeg.decode(file_, 0, 8, {0, 0, rows, ceil_div(width, 8)}, pixels);
  // Pillow cannot read arithmetic coding past its first 64 KiB.
  return outcome == Decoded::kOk && jpeg_header.arithmetic ? Decoded::kUnsupported : outcome;
}

}  // namespace tfreel
