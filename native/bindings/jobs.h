// Programs and jobs, as Python holds them.
#pragma once

#include <deque>

#include "bindings/bindings.h"
#include "pipeline/job.h"

namespace tfreel {

// Threads drop programs without the GIL, so Python must not be their owner.
struct BoundProgram {
  std::shared_ptr<const Program> program;
};

using Seeds = Vector<uint64_t>;

// For each of a job's rows, None if it has failed; or its boxes, points, masks and fields.
nb::list objects_to_python(Job& job, size_t view);

// A job, and the arrays that it writes into.
struct BoundJob {
  BoundJob(const BoundProgram& bound, const ShardTable& table, Vector<int64_t> numbers,
           std::optional<Seeds> seeds, nb::list outputs,
           std::optional<Vector<int64_t>> partner_numbers) {
    if (seeds && seeds->size() != numbers.size()) throw std::invalid_argument("a row has no seed");
    std::vector<uint8_t*> addresses = hold(*bound.program, outputs, numbers.size());
    std::vector<Job::Row> rows(numbers.size());
    for (size_t i = 0; i < rows.size(); ++i) rows[i].address = table.locate(numbers(i));
    std::vector<uint64_t> all_seeds;
    if (seeds) all_seeds.assign(seeds->data(), seeds->data() + seeds->size());
    std::vector<RecordAddress> partners;
    if (partner_numbers) {
      for (int64_t number : span_of(*partner_numbers)) partners.push_back(table.locate(number));
    }
    if (bound.program->mosaic &&
        (all_seeds.empty() || partners.size() != rows.size() * (kMosaicTiles - 1))) {
      throw std::invalid_argument("a mosaic needs a seed and three partners for every row");
    }
    job = std::make_shared<Job>(bound.program, std::move(rows), std::move(all_seeds),
                                std::move(addresses), std::move(partners));
  }
  // Each of `handed` is a row's list of (size, pictures, boxes, points, masks).
  BoundJob(const BoundProgram& bound, nb::list handed, std::vector<uint64_t> seeds,
           nb::list outputs);
  BoundJob(const BoundJob&) = delete;

  std::deque<Buffer> buffers;
  std::shared_ptr<Job> job;

 private:
  std::vector<uint8_t*> hold(const Program& program, nb::list outputs, size_t rows);
  Source hold(nb::handle picture);
};

}  // namespace tfreel
