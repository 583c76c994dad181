#include "bindings/bindings.h"
#include "codecs/sparse_mask.h"

namespace tfreel {
namespace {

using PatchPixels = nb::ndarray<const uint8_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

// The pixels, their top and left, and the whole mask's size.
nb::object patch_to_python(Patch patch) {
  const Rectangle& area = patch.area;
  const nb::object flat = nb::cast(to_array(std::move(patch.pixels)));
  return nb::make_tuple(flat.attr("reshape")(area.height, area.width), area.top, area.left,
                        nb::make_tuple(patch.height, patch.width));
}

void check_mask_size(int height, int width) {
  if (height < 1 || width < 1 || int64_t{height} * width > kMaxPixels) {
    throw std::invalid_argument("the mask is empty or too large");
  }
}

}  // namespace

void bind_patches(nb::module_& module) {
  module.def("fill_polygons", [](std::vector<std::vector<double>> polygons, int height, int width) {
    check_mask_size(height, width);
    for (const auto& polygon : polygons) {
      if (polygon.size() % 2) throw std::invalid_argument("a polygon has an x without its y");
    }
    return patch_to_python(fill_polygons(polygons, height, width));
  });
  module.def("encode_patch", [](PatchPixels pixels, int top, int left, std::array<int, 2> size) {
    const auto [height, width] = size;
    check_mask_size(height, width);
    if (top < 0 || left < 0 || top + pixels.shape(0) > static_cast<size_t>(height) ||
        left + pixels.shape(1) > static_cast<size_t>(width)) {
      throw std::invalid_argument("the patch reaches outside its mask");
    }
    const Rectangle area{top, left, static_cast<int>(pixels.shape(0)),
                         static_cast<int>(pixels.shape(1))};
    return to_bytes(encode_patch(height, width, area, {pixels.data(), pixels.size()}));
  });
  module.def("decode_patch", [](nb::handle png) -> nb::object {
    auto patch = decode_patch(Buffer(png).bytes());
    return patch ? patch_to_python(std::move(*patch)) : nb::none();
  });
}

}  // namespace tfreel
