// Framing, Example parsing and encoding, and a job over one record.
#include <cstdlib>

#include "pipeline/job.h"
#include "records/example_writer.h"
#include "records/framing.h"

using namespace tfreel;

namespace {

void check_round_trip(Bytes payload) {
  Example example, again;
  Values values;
  if (!example.parse(payload) || !example.check(values)) return;
  Record record;
  for (const Entry& entry : example.features) {
    example.read(entry, values);
    record.features.push_back({std::string(entry.key), {values}});
  }
  std::vector<uint8_t> framed(record.payload_size() + kFrameOverhead);
  if (record.write(framed.data()) != framed.data() + framed.size()) std::abort();
  const auto written = unframe(framed);
  if (!written || !again.parse(*written)) std::abort();
  for (size_t i = 0; i < record.features.size(); ++i) {
    const Values& expected = record.features[i].steps[0];
    const bool is_same = again.read(again.features.at(i), values) && values.kind == expected.kind &&
                         values.ints == expected.ints &&
                         values.floats.size() == expected.floats.size() &&
                         values.bytes.size() == expected.bytes.size();
    if (!is_same) std::abort();
  }
}

void run_job(Bytes payload) {
  static Workspace workspace;
  auto shard = std::make_shared<Shard>();
  shard->offsets = {0, payload.size() + kFrameOverhead};
  shard->memory = allocate_large(shard->offsets[1]);
  append(shard->memory.get() + kHeaderSize, payload);
  seal_frame(shard->memory.get(), payload.size());

  const RawLayout raw{0, 0, payload.size() % 2 == 1, {"height", "width"}};
  const PictureColumn image{"image", 3, raw, {{{5, 5, 3}}}};
  const Column label{"label", ColumnKind::kInts, 8};
  const Step crop{StepKind::kRandomResizedCrop, 5, 5, {0.08, 1, 0.75, 1.33}};
  // Without the crop, an image of another size spills.
  const Program program{
      {label}, {image}, {std::vector(payload.size() % 3 > 0, crop)}, {"x", "names"}};
  std::vector<uint8_t> pixels(75), number(label.row_size);
  Job job(std::make_shared<Program>(program), {{{shard, 0}}}, {payload.size()},
          {number.data(), pixels.data()});
  job.run(0, 1, workspace);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Bytes input(data, size);
  std::vector<uint64_t> ends;
  scan_frames(input, false, ends);
  scan_frames(input, true, ends);
  find_header(input);
  check_round_trip(input);
  run_job(input);
  return 0;
}
