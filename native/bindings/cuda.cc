#include <nanobind/stl/pair.h>

#include "bindings/jobs.h"
#include "cuda/staged_batch.h"

namespace tfreel {
namespace {

using cuda::Kernel;
using LaunchTuple = std::tuple<size_t, uint32_t, uint32_t, uint32_t>;

// Threads drop it without the GIL, so Python must not be its owner.
struct BoundBatch {
  std::shared_ptr<cuda::StagedBatch> batch;
};

// (start, size, memory, rows, launches) for each wave.
nb::list write_waves(const BoundBatch& self, nb::handle upload,
                     const std::vector<uint64_t>& addresses) {
  const Buffer buffer(upload, PyBUF_WRITABLE);
  std::vector<cuda::Wave> waves;
  {
    const WithoutGil release;
    waves = self.batch->write({buffer.data(), buffer.bytes().size()}, addresses);
  }
  nb::list list;
  for (const cuda::Wave& wave : waves) {
    std::vector<LaunchTuple> launches;
    for (const auto& [kernel, first, tasks, groups] : wave.launches) {
      launches.emplace_back(static_cast<size_t>(kernel), first, tasks, groups);
    }
    list.append(nb::make_tuple(wave.start, wave.size, wave.memory, wave.rows, launches));
  }
  return list;
}

// `owner` lives for as long as whoever takes the capsule needs the memory.
nb::object dlpack_capsule(uint64_t address, const std::vector<size_t>& shape, uint8_t code,
                          uint8_t bits, std::pair<int, int> device, nb::handle owner) {
  return nb::cast(nb::ndarray<>(reinterpret_cast<void*>(address), shape.size(), shape.data(), owner,
                                nullptr, {code, bits, 1}, device.first, device.second),
                  nb::rv_policy::reference);
}

}  // namespace

void bind_cuda(nb::module_& module) {
#define TFREEL_NAME(name) #name,
  module.attr("KERNELS") = std::vector<std::string>{TFREEL_KERNELS(TFREEL_NAME)};
  module.def("kernel_source", [] {
    return std::vector<std::string>{
#include "kernel_source.inc"
    };
  });
  module.attr("GROUP_SIZE") = cuda::kGroupSize;
  nb::class_<BoundBatch>(module, "StagedBatch")
      .def("__init__",
           [](BoundBatch* self, BoundJob& bound, size_t limit) {
             Job& job = *bound.job;
             auto batch = std::make_shared<cuda::StagedBatch>(job.program, job.rows.size(), limit);
             job.send_images_to(batch);
             new (self) BoundBatch{batch};
           })
      .def_prop_ro("decoded", [](BoundBatch& self) { return self.batch->decoded.load(); })
      .def("pad", [](BoundBatch& self, size_t output, int height,
                     int width) { self.batch->pad(output, height, width); })
      .def("drop", [](BoundBatch& self, size_t row) { self.batch->drop(row); })
      .def(
          "mix",
          [](BoundBatch& self, size_t output, float own, float other,
             std::optional<std::array<int, 4>> box) {
            std::optional<Rectangle> area;
            if (box) area = {(*box)[0], (*box)[1], (*box)[2] - (*box)[0], (*box)[3] - (*box)[1]};
            self.batch->mix(output, {own, other}, area);
          },
          "output"_a, "own"_a, "other"_a, "box"_a.none())
      .def("upload_size", [](BoundBatch& self) { return self.batch->upload_size(); })
      .def("write", &write_waves);
  module.def(
      "run_kernel",
      [](LaunchTuple launch, uint64_t memory, bool is_reversed) {
        const auto [kernel, first, tasks, groups] = launch;
        if (kernel >= static_cast<size_t>(Kernel::kCount))
          throw std::out_of_range("no such kernel");
        cuda::run_on_cpu({static_cast<Kernel>(kernel), first, tasks, groups},
                         reinterpret_cast<uint8_t*>(memory), is_reversed);
      },
      nb::call_guard<WithoutGil>());
  module.def("dlpack_capsule", &dlpack_capsule);
}

}  // namespace tfreel
