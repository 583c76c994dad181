// The part of a job that makes pictures, mosaics and their objects.
#include <algorithm>
#include <utility>

#include "pipeline/job.h"

namespace tfreel {
namespace {

Bytes interleave(Bytes planes, const PictureColumn& picture, Scratch& scratch) {
  uint8_t* to = scratch.reserve(planes.size());
  const auto channels = static_cast<size_t>(picture.channels);
  const size_t size = size_of(picture.element), count = planes.size() / picture.pixel_size();
  for (size_t c = 0; c < channels; ++c) {
    for (size_t byte = 0; byte < size; ++byte) {
      const uint8_t* from = &planes[c * count * size + byte];
      for (size_t i = 0; i < count; ++i) to[(i * channels + c) * size + byte] = from[i * size];
    }
  }
  return {to, planes.size()};
}

Pixels pixels_of(const uint8_t* data, int width, const PictureColumn& picture) {
  return {data,           width * picture.pixel_size(), static_cast<size_t>(picture.channels), 0, 0,
          picture.element};
}

// The size that the first picture has, or would have, beside this one.
std::array<int, 2> frame_of(const Source& source, const Motion& motion) {
  return {round_even(source.size[0] / motion.scale[0]),
          round_even(source.size[1] / motion.scale[1])};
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

bool Job::draw(Reading& reading) {
  if (std::exchange(reading.is_drawn, true)) return true;
  Workspace& workspace = reading.workspace;
  const auto [height, width] = rows[reading.row].size;
  workspace.drawn.resize(program->views.size());
  workspace.choices.assign(program->views.size(), {workspace.objects.boxes()});
  for (size_t i = 0; i < program->views.size(); ++i) {
    if (draw_ops(program->views[i], height, width, seed_of(reading.row), workspace.drawn[i],
                 &workspace.choices[i], program->grid) != Drawn::kOk) {
      return false;
    }
  }
  return true;
}

// Adapts each view's ops to a picture of this size, and finds the memory that it goes to.
bool Job::prepare_views(Reading& reading, size_t index, std::array<int, 2> size) {
  if (!draw(reading)) return false;
  const PictureColumn& picture = program->pictures[index];
  std::vector<View>& views = reading.workspace.views;
  views.resize(program->views.size());
  for (size_t i = 0; i < views.size(); ++i) {
    Ops& ops = views[i].ops = reading.workspace.drawn[i];
    adapt(ops, picture.motion, size[0], size[1]);
    const Output& output = picture.outputs[i];
    const auto shape = shape_after(ops, picture.channels, picture.element);
    if (!shape || shape->channels != output.shape.channels) return false;
    const size_t place = output_of(index, i);
    uint8_t* to = outputs_[place] ? outputs_[place] + reading.row * output.size() : nullptr;
    if (is_sent(place) && program->pads) {
      extras[reading.row].sent_shapes.resize(outputs_.size());
      extras[reading.row].sent_shapes[place] = *shape;
    } else if (is_sent(place) && *shape != output.shape) {
      return false;
    } else if (!is_sent(place) && (!to || *shape != output.shape)) {
      std::vector<uint8_t> bytes(shape->size() * size_of(output.element));
      to = bytes.data();
      extras[reading.row].spills.push_back({place, *shape, std::move(bytes)});
      ++spills;
    }
    views[i].target = output.target(to);
  }
  return true;
}

std::optional<Source> Job::open_picture(Reading& reading, size_t index) {
  const PictureColumn& picture = program->pictures[index];
  Workspace& workspace = reading.workspace;
  Source source;
  if (reading.handed) {
    source = reading.handed->pictures[index];
    if (!source.is_file && !source.size[0]) return source;
  } else if (const auto value = read_bytes(reading, picture.key, output_of(index, 0))) {
    source = {*value, {}, !picture.raw};
    if (picture.raw && !find_raw_size(reading, *picture.raw, source.size)) return {};
  } else {
    const bool is_absent = workspace.example.read(picture.key, workspace.values) &&
                           workspace.values.bytes.empty() && workspace.values.ints.empty() &&
                           workspace.values.floats.empty();
    return picture.is_optional && is_absent && !is_sent(output_of(index, 0)) ? std::optional(source)
                                                                             : std::nullopt;
  }
  if (ImageReader& reader = workspace.augmenter.reader; source.is_file) {
    if (!reader.open(source.bytes, reading.is_draft)) return {};
    source.size = {reader.height, reader.width};
  }
  const Shape shape{source.size[0], source.size[1], 1};
  if (shape.height < 1 || shape.width < 1 || shape.area() > kMaxPixels) return {};
  if (!source.is_file && source.bytes.size() != shape.area() * picture.pixel_size()) return {};
  return source;
}

bool Job::read_objects(Reading& reading, std::array<int, 2> size, const Ops* tile) {
  if (!program->objects) return true;
  ObjectReader& objects = reading.workspace.objects;
  if (reading.handed) return objects.take(*program->objects, *reading.handed, tile), true;
  return objects.read(*program->objects, reading.workspace.example, size[0], size[1], tile);
}

// Executes the workspace's views, or hands them to the sink.
bool Job::render(Reading& reading, size_t index, const Source& source, const Destination& to) {
  const PictureColumn& picture = program->pictures[index];
  Workspace& workspace = reading.workspace;
  Augmenter& augmenter = workspace.augmenter;
  if (!source.is_file) {
    const bool is_planar = !reading.handed && picture.raw->planar;
    const Bytes bytes =
        is_planar ? interleave(source.bytes, picture, workspace.interleaved) : source.bytes;
    const Pixels pixels = pixels_of(bytes.data(), source.size[1], picture);
    if (is_sent(to.output)) return sink_->take_pixels(to, augmenter, pixels, workspace.views);
    augmenter.run(pixels, workspace.views);
    return true;
  }
  const bool is_image = picture.motion.kind == PictureKind::kImage;
  DecodeOptions options{static_cast<size_t>(picture.channels),
                        !is_image && picture.channels == 1,
                        program->allow_reduced && is_image,
                        {},
                        nullptr,
                        picture.element};
  options.is_unchecked = reading.is_draft;
  if (!reading.shard) {
    return is_sent(to.output) && !reading.handed
               ? sink_->take_file(to, augmenter, options, workspace.views)
               : augmenter.decode_and_run(options, workspace.views) == Decoded::kOk;
  }
  const Shard& shard = *reading.shard;
  const SeekPointOwner owner{
      reading.record, shard.offsets[reading.record], shard.offsets[reading.record + 1],
      load<uint32_t>(reading.payload.data() + reading.payload.size()),
      reading.translation ? reading.translation->stored_key(picture.key) : picture.key};
  std::vector<uint8_t>& found = workspace.found_seek_points;
  found.clear();
  if (shard.links && !reading.is_draft) {
    if (index == 0) options.seek_points = reading.linked_seek_points;
  } else if (augmenter.reader.is_jpeg) {
    options.seek_points = shard.read_seek_points(owner, workspace.seek_points);
    if (shard.noted_seek_points && index == 0) options.found_seek_points = &found;
  }
  if (is_sent(to.output) ? !sink_->take_file(to, augmenter, options, workspace.views)
                         : augmenter.decode_and_run(options, workspace.views) != Decoded::kOk) {
    return false;
  }
  if (!found.empty()) shard.noted_seek_points->note(owner, found, workspace.seek_points);
  if (!is_sent(to.output) && augmenter.reader.used_seek_points) ++seeks;
  return true;
}

bool Job::fill_picture(Reading& reading, size_t index, const Source& source) {
  const PictureColumn& picture = program->pictures[index];
  const size_t output = output_of(index, 0);
  if (outputs_[output] && program->leaves_as_stored(picture) &&
      Shape{source.size[0], source.size[1], picture.channels} == picture.outputs[0].shape) {
    put_unchanged(reading, output, source.bytes);
    return true;
  }
  if (is_verbatim(output) && reading.verbatim_is_placed) return false;  // in another shape
  return prepare_views(reading, index, source.size) &&
         render(reading, index, source, {reading.row, output});
}

bool Job::fill_pictures(Reading& reading) {
  reading.workspace.objects.clear();
  if (program->mosaic) return fill_mosaic(reading) && place_objects(reading);
  std::array<int, 2>& frame = rows[reading.row].size;
  if (reading.handed) read_objects(reading, frame = reading.handed->size, nullptr);
  for (size_t index = 0; index < program->pictures.size(); ++index) {
    const auto source = open_picture(reading, index);
    if (!source) return false;
    if (!source->size[0]) {
      for (size_t view = 0; view < program->views.size(); ++view, ++spills) {
        extras[reading.row].spills.push_back({output_of(index, view), {}, {}});
      }
      continue;
    }
    if (!frame[0]) {
      frame = index ? frame_of(*source, program->pictures[index].motion) : source->size;
      if (!read_objects(reading, frame, nullptr)) return false;
    }
    if (!fill_picture(reading, index, *source)) return false;
  }
  return frame[0] && place_objects(reading);
}

// Puts the pictures of the record that has just been parsed onto their canvases.
bool Job::add_tile(Reading& reading, size_t number) {
  const Mosaic& mosaic = *program->mosaic;
  Workspace& workspace = reading.workspace;
  std::optional<Tile> tile;
  for (size_t index = 0; index < program->pictures.size(); ++index) {
    const PictureColumn& picture = program->pictures[index];
    const auto source = open_picture(reading, index);
    if (!source || !source->size[0]) return false;
    const auto [height, width] = source->size;
    if (index == 0) {
      tile = mosaic.tile(seed_of(reading.row), number, height, width);
      if (!tile || !read_objects(reading, source->size, &tile->ops)) return false;
    }
    workspace.views.resize(1);
    View& view = workspace.views[0];
    const Rectangle area = tile->place(picture.motion, height, width, view.ops);
    if (!area.height || !area.width) continue;
    const size_t line = area.width * picture.pixel_size();
    const size_t stride = picture.motion.scaled(mosaic.width, 1) * picture.pixel_size();
    uint8_t* from = workspace.tile.reserve(line * area.height);
    view.target = {from, false, picture.element};
    const size_t output = output_of(index, 0);
    if (!render(reading, index, *source, {reading.row, output, area})) return false;
    if (is_sent(output)) continue;
    uint8_t* to =
        workspace.canvases[index].reserve(stride * picture.motion.scaled(mosaic.height, 0));
    for (int y = area.top; y < area.top + area.height; ++y, from += line) {
      std::memcpy(to + y * stride + area.left * picture.pixel_size(), from, line);
    }
  }
  return true;
}

bool Job::add_partner(const Reading& first, size_t number) {
  Workspace& workspace = first.workspace;
  Reading partner{first.row, false, nullptr, 0, nullptr, workspace, workspace.records[number]};
  if (first.handed) {
    const std::vector<Handed>& handed = extras[first.row].handed;
    return number < handed.size() && (partner.handed = &handed[number], add_tile(partner, number));
  }
  const RecordAddress& address = partners_[first.row * (kMosaicTiles - 1) + number - 1];
  partner.shard = address.shard.get();
  partner.record = address.record;
  partner.translation = address.translation.get();
  return partner.shard && read_record(partner) &&
         workspace.example.parse(partner.payload, partner.translation) && add_tile(partner, number);
}

bool Job::fill_mosaic(Reading& reading) {
  const Mosaic& mosaic = *program->mosaic;
  Workspace& workspace = reading.workspace;
  workspace.canvases.resize(std::max(workspace.canvases.size(), program->pictures.size()));
  if (!add_tile(reading, 0)) return false;
  for (size_t number = 1; number < mosaic.count(seed_of(reading.row)); ++number) {
    if (!add_partner(reading, number)) return false;
  }
  rows[reading.row].size = {mosaic.height, mosaic.width};
  for (size_t index = 0; index < program->pictures.size(); ++index) {
    const PictureColumn& picture = program->pictures[index];
    const int height = picture.motion.scaled(mosaic.height, 0);
    const int width = picture.motion.scaled(mosaic.width, 1);
    if (!height || !width || !prepare_views(reading, index, {height, width})) return false;
    if (const size_t output = output_of(index, 0); is_sent(output)) {
      if (!sink_->take_mosaic({reading.row, output}, picture.channels, workspace.views))
        return false;
      continue;
    }
    const uint8_t* canvas =
        workspace.canvases[index].reserve(picture.pixel_size() * height * width);
    workspace.augmenter.run(pixels_of(canvas, width, picture), workspace.views);
  }
  return true;
}

bool Job::place_objects(Reading& reading) {
  if (!program->objects && !program->keeps_ops) return true;
  if (!draw(reading)) return false;
  Workspace& workspace = reading.workspace;
  Extras& own = extras[reading.row];
  if (program->keeps_ops) {
    own.ops = workspace.drawn;
    own.object_numbers.resize(program->views.size());
  }
  own.objects.resize(program->objects ? program->views.size() : 0);
  for (size_t i = 0; i < own.objects.size(); ++i) {
    if (!workspace.objects.place(*program->objects, workspace.drawn[i], workspace.choices[i],
                                 program->objects->moves[i], workspace.augmenter, own.objects[i],
                                 program->keeps_ops ? &own.object_numbers[i] : nullptr)) {
      return false;
    }
  }
  return true;
}

}  // namespace tfreel
