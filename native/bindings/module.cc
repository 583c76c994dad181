#include "base/cpu.h"
#include "bindings/bindings.h"

NB_MODULE(_native, module) {
  // Datasets that live until exit are no leak.
  nanobind::set_leak_warnings(false);
  module.def("has_avx512", &tfreel::has_avx512);
  module.def("limit_instructions",
             [](int most) { tfreel::limit_instructions(static_cast<tfreel::Instructions>(most)); });
  module.def("has_crc_instructions", &tfreel::has_crc_instructions);
  module.def("has_vector_instructions", &tfreel::has_vector_instructions);
  tfreel::bind_records(module);
  tfreel::bind_steps(module);
  tfreel::bind_objects(module);
  tfreel::bind_patches(module);
  tfreel::bind_images(module);
  tfreel::bind_shards(module);
  tfreel::bind_batches(module);
  tfreel::bind_cuda(module);
}
