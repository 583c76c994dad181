#include "bindings/jobs.h"

namespace tfreel {

std::vector<uint8_t*> BoundJob::hold(const Program& program, nb::list outputs, size_t rows) {
  const std::vector<size_t> sizes = program.row_sizes();
  if (outputs.size() != sizes.size()) throw std::invalid_argument("a job needs all its outputs");
  std::vector<uint8_t*> addresses;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i >= program.columns.size() && outputs[i].is_none()) {
      addresses.push_back(nullptr);
      continue;
    }
    const Buffer& buffer = buffers.emplace_back(outputs[i], PyBUF_WRITABLE);
    if (buffer.bytes().size() != rows * sizes[i]) {
      throw std::invalid_argument("an output has the wrong size");
    }
    addresses.push_back(buffer.data());
  }
  return addresses;
}

// None, the bytes of a file, or an array whose first two axes are its height and width.
Source BoundJob::hold(nb::handle picture) {
  if (picture.is_none()) return {};
  const Bytes bytes = buffers.emplace_back(picture).bytes();
  if (nb::isinstance<nb::bytes>(picture)) return {bytes, {}, true};
  const nb::object shape = picture.attr("shape");
  return {bytes, {nb::cast<int>(shape[0]), nb::cast<int>(shape[1])}};
}

BoundJob::BoundJob(const BoundProgram& bound, nb::list handed, std::vector<uint64_t> seeds,
                   nb::list outputs) {
  const Program& program = *bound.program;
  if (seeds.size() != handed.size() || !program.columns.empty()) {
    throw std::invalid_argument("handed rows have a seed each, and no columns");
  }
  job = std::make_shared<Job>(bound.program, std::vector<Job::Row>(handed.size()), std::move(seeds),
                              hold(program, outputs, handed.size()));
  const ObjectColumns objects = program.objects.value_or(ObjectColumns());
  for (size_t row = 0; row < handed.size(); ++row) {
    for (nb::handle record : handed[row]) {
      Handed& own = job->extras[row].handed.emplace_back();
      own.size = nb::cast<std::array<int, 2>>(record[0]);
      for (nb::handle picture : record[1]) own.pictures.push_back(hold(picture));
      own.boxes = nb::cast<std::vector<Box>>(record[2]);
      for (const auto& [x, y, visibility] :
           nb::cast<std::vector<std::array<float, 3>>>(record[3])) {
        own.points.push_back({x, y, visibility});
      }
      bool is_sound = own.pictures.size() == program.pictures.size() && objects.fields.empty() &&
                      own.points.size() == own.boxes.size() * objects.point_count;
      for (nb::handle given : record[4]) {
        const Source& mask = own.masks.emplace_back(hold(given));
        const uint64_t area = Shape{mask.size[0], mask.size[1]}.area();
        is_sound &= mask.is_file || (area && mask.bytes.size() == area);
      }
      if (!is_sound || own.masks.size() != (objects.mask_key.empty() ? 0 : own.boxes.size())) {
        throw std::invalid_argument("a handed row does not fit its program");
      }
    }
  }
}

}  // namespace tfreel
