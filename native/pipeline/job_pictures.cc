// The part of a job that makes pictures, mosaics and their objects.
#include <algorithm>

#include "pipeline/job.h"

namespace tfreel {
namespace {

Bytes interleave(Bytes planes, size_t channels, Scratch& scratch) {
  uint8_t* to = scratch.reserve(planes.size());
  const size_t count = planes.size() / channels;
  for (size_t c = 0; c < channels; ++c) {
    for (size_t i = 0; i < count; ++i) to[i * channels + c] = planes[c * count + i];
  }
  return {to, planes.size()};
}

}  // namespace

bool Job::find_raw_size(Reading& reading, const RawLayout& raw, std::array<int, 2>& size) {
  int64_t sides[2] = {raw.height, raw.width};
  const std::vector<int64_t>& ints = reading.workspace.values.ints;
  for (size_t i = 0; i < raw.size_keys.size(); ++i) {
    if (!reading.workspace.example.read(raw.size_keys[i], reading.workspace.values)) return false;
    if (raw.size_keys.size() == 2 && ints.size() == 1) {
      sides[i] = ints[0];
    } else if (raw.size_keys.size() == 1 && (ints.size() == 2 || ints.size() == 3)) {
      std::copy_n(ints.begin() + (raw.planar && ints.size() == 3), 2, sides);
    } else {
      return false;
    }
  }
  size = {static_cast<int>(sides[0]), static_cast<int>(sides[1])};
  return size[0] == sides[0] && size[1] == sides[1];
}

// Draws each view's ops, and finds the memory that it goes to.
bool Job::draw_views(Reading& reading, size_t index, std::array<int, 2> size) {
  const PictureColumn& picture = program->pictures[index];
  const auto [height, width] = rows[reading.row].size;
  BoxChoice choice{reading.workspace.objects.boxes()};
  std::vector<View>& views = reading.workspace.views;
  views.resize(program->views.size());
  for (size_t i = 0; i < views.size(); ++i) {
    Ops& ops = views[i].ops;
    if (draw_ops(program->views[i], height, width, seed_of(reading.row), ops, &choice) !=
        Drawn::kOk) {
      return false;
    }
    if (picture.is_mask) adapt_to_mask(ops, kMaskPadding);
    adapt_to_size(ops, size[0], size[1]);
    const Output& output = picture.outputs[i];
    const auto shape = shape_after(ops, picture.channels);
    if (!shape || shape->channels != output.shape.channels) return false;
    const size_t place = output_of(index, i);
    uint8_t* to = outputs_[place] ? outputs_[place] + reading.row * output.size() : nullptr;
    if (!to && program->pads) {
      extras[reading.row].sent_shapes.resize(outputs_.size());
      extras[reading.row].sent_shapes[place] = *shape;
    } else if (*shape != output.shape) {
      if (!to) return false;
      std::vector<uint8_t> bytes(shape->size() * size_of(output.element));
      to = bytes.data();
      extras[reading.row].spills.push_back({place, *shape, std::move(bytes)});
      ++spills;
    }
    views[i].target = output.target(to);
  }
  return true;
}

std::optional<Job::Stored> Job::open_picture(Reading& reading, size_t index) {
  const PictureColumn& picture = program->pictures[index];
  ImageReader& image = reading.workspace.augmenter.reader;
  std::array<int, 2> size;
  const auto value = read_bytes(reading, picture.key, output_of(index, 0));
  if (!value || (picture.raw ? !find_raw_size(reading, *picture.raw, size) : !image.open(*value))) {
    return {};
  }
  if (!picture.raw) size = {image.height, image.width};
  if (size[0] < 1 || size[1] < 1 || int64_t{size[0]} * size[1] > kMaxPixels) return {};
  if (picture.raw && value->size() != Shape{size[0], size[1], picture.channels}.size()) return {};
  return Stored{*value, size};
}

// Executes the workspace's views, or hands them to the sink.
bool Job::render(Reading& reading, size_t index, const Stored& stored, const Destination& to) {
  const PictureColumn& picture = program->pictures[index];
  Workspace& workspace = reading.workspace;
  Augmenter& augmenter = workspace.augmenter;
  const auto channels = static_cast<size_t>(picture.channels);
  const bool is_sent = !outputs_[to.output];
  if (is_sent && !sink_) return false;
  if (picture.raw) {
    const bool is_planar = picture.raw->planar;
    const Bytes bytes =
        is_planar ? interleave(stored.bytes, channels, workspace.interleaved) : stored.bytes;
    const Pixels pixels{bytes.data(), static_cast<size_t>(stored.size[1]) * channels, channels};
    if (is_sent) return sink_->take_pixels(to, augmenter, pixels, workspace.views);
    augmenter.run(pixels, workspace.views);
    return true;
  }
  DecodeOptions options{channels, picture.is_mask, program->allow_reduced, {}};
  const Shard& shard = reading.shard;
  const SeekPointOwner owner{
      reading.record, shard.offsets[reading.record], shard.offsets[reading.record + 1],
      load<uint32_t>(reading.payload.data() + reading.payload.size()),
      reading.translation ? reading.translation->stored_key(picture.key) : picture.key};
  std::vector<uint8_t>& found = workspace.found_seek_points;
  found.clear();
  if (shard.links) {
    if (index == 0) options.seek_points = reading.linked_seek_points;
  } else if (augmenter.reader.is_jpeg) {
    options.seek_points = shard.read_seek_points(owner, workspace.seek_points);
    if (shard.noted_seek_points && index == 0) options.found_seek_points = &found;
  }
  if (is_sent ? !sink_->take_file(to, augmenter, options, workspace.views)
              : augmenter.decode_and_run(options, workspace.views) != Decoded::kOk) {
    return false;
  }
  if (!found.empty()) shard.noted_seek_points->note(owner, found, workspace.seek_points);
  if (!is_sent && augmenter.reader.used_seek_points) ++seeks;
  return true;
}

bool Job::fill_picture(Reading& reading, size_t index) {
  const PictureColumn& picture = program->pictures[index];
  Workspace& workspace = reading.workspace;
  const auto stored = open_picture(reading, index);
  if (!stored) return false;
  const auto [height, width] = stored->size;
  if (index == 0) {
    rows[reading.row].size = stored->size;
    const auto& objects = program->objects;
    if (objects && !workspace.objects.read(*objects, workspace.example, height, width, nullptr)) {
      return false;
    }
  }
  const size_t output = output_of(index, 0);
  if (outputs_[output] && program->leaves_as_stored(picture) &&
      Shape{height, width, picture.channels} == picture.outputs[0].shape) {
    put_unchanged(reading, output, stored->bytes);
    return true;
  }
  if (is_verbatim(output) && reading.verbatim_is_placed) return false;  // in another shape
  return draw_views(reading, index, stored->size) &&
         render(reading, index, *stored, {reading.row, output});
}

// Puts the pictures of the record that has just been parsed onto their canvases.
bool Job::add_tile(Reading& reading, size_t number) {
  const Mosaic& mosaic = *program->mosaic;
  Workspace& workspace = reading.workspace;
  std::optional<Tile> tile;
  for (size_t index = 0; index < program->pictures.size(); ++index) {
    const PictureColumn& picture = program->pictures[index];
    const auto stored = open_picture(reading, index);
    if (!stored) return false;
    const auto [height, width] = stored->size;
    if (index == 0) {
      if (!(tile = mosaic.tile(seed_of(reading.row), number, height, width))) return false;
      const auto& objects = program->objects;
      if (objects &&
          !workspace.objects.read(*objects, workspace.example, height, width, &tile->ops)) {
        return false;
      }
    }
    const Rectangle& area = tile->area;
    const auto channels = static_cast<size_t>(picture.channels);
    const size_t line = area.width * channels, stride = mosaic.width * channels;
    uint8_t* from = workspace.tile.reserve(line * area.height);
    workspace.views.assign(1, {tile->within_area(), {from}});
    if (picture.is_mask) adapt_to_mask(workspace.views[0].ops, kMaskPadding);
    adapt_to_size(workspace.views[0].ops, height, width);
    const size_t output = output_of(index, 0);
    if (!render(reading, index, *stored, {reading.row, output, area})) return false;
    if (!outputs_[output]) continue;
    uint8_t* to = workspace.canvases[index].reserve(stride * mosaic.height) + area.left * channels;
    for (int y = area.top; y < area.top + area.height; ++y, from += line) {
      std::memcpy(to + y * stride, from, line);
    }
  }
  return true;
}

bool Job::fill_mosaic(Reading& reading) {
  const Mosaic& mosaic = *program->mosaic;
  Workspace& workspace = reading.workspace;
  workspace.canvases.resize(std::max(workspace.canvases.size(), program->pictures.size()));
  if (!add_tile(reading, 0)) return false;
  for (size_t number = 1; number < mosaic.count(seed_of(reading.row)); ++number) {
    const auto& [shard, record, translation] =
        partners_[reading.row * (kMosaicTiles - 1) + number - 1];
    if (!shard) return false;
    Reading partner{reading.row,
                    false,
                    *shard,
                    record,
                    translation.get(),
                    workspace,
                    workspace.records[number]};
    if (!read_record(partner) || !workspace.example.parse(partner.payload, partner.translation))
      return false;
    if (!add_tile(partner, number)) return false;
  }
  rows[reading.row].size = {mosaic.height, mosaic.width};
  for (size_t index = 0; index < program->pictures.size(); ++index) {
    const int channels = program->pictures[index].channels;
    if (!draw_views(reading, index, rows[reading.row].size)) return false;
    if (const size_t output = output_of(index, 0); !outputs_[output]) {
      if (!sink_->take_mosaic({reading.row, output}, channels, workspace.views)) return false;
      continue;
    }
    const size_t stride = static_cast<size_t>(mosaic.width) * channels;
    const uint8_t* canvas = workspace.canvases[index].reserve(stride * mosaic.height);
    workspace.augmenter.run({canvas, stride, static_cast<size_t>(channels)}, workspace.views);
  }
  return true;
}

bool Job::place_objects(Reading& reading) {
  if (!program->objects) return true;
  ObjectReader& objects = reading.workspace.objects;
  const auto [height, width] = rows[reading.row].size;
  std::vector<PlacedObjects>& views = extras[reading.row].objects;
  views.resize(program->views.size());
  BoxChoice choice{objects.boxes()};
  Ops ops;
  for (size_t i = 0; i < views.size(); ++i) {
    if (draw_ops(program->views[i], height, width, seed_of(reading.row), ops, &choice) !=
            Drawn::kOk ||
        !objects.place(*program->objects, ops, choice, program->objects->moves[i],
                       reading.workspace.augmenter, views[i])) {
      return false;
    }
  }
  return true;
}

}  // namespace tfreel
