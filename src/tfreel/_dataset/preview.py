"""Turns records into tiles to look at, guessing a shape where none is stored."""

import base64
import binascii
import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfreel._dataset.description import sample_rows
from tfreel._dataset.reader import RecordReader
from tfreel._errors import DataError, RecordLocation
from tfreel._images.display import Bands, Display
from tfreel._images.geometry import move_boxes, move_points
from tfreel._images.pixels import Pixels
from tfreel._images.shapes import Guess, guess_shapes
from tfreel._images.sheet import Tile
from tfreel._images.steps import Step, draw_ops
from tfreel._native import StepKind
from tfreel._records.example import Features
from tfreel._schema.kinds import Text
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image
from tfreel._schema.schema import Schema
from tfreel._schema.settling import Example
from tfreel._schema.spatial import Spatial
from tfreel._storage import Local, locate

_GUESSED_FROM, _DISPLAYS_FROM, _MOST_PICTURES = 32, 24, 4
_LARGEST_TILE = 512


def shape_candidates(data: RecordReader) -> list[tuple[Image, Guess]]:
    """The fields that could read the image role, best first, if its shape is not stored."""
    schema = data.description.schema
    key = schema.roles.get("image")
    if key is None or isinstance(field := schema[key], Image):
        return []
    values = []
    for row in sample_rows(data.shards, _GUESSED_FROM):
        try:
            payload, place = data.shards.payload(row)
            value = schema.read(key, schema.parse(payload, place), place)
            if value is not None and len(value):
                values.append(base64.urlsafe_b64decode(value) if isinstance(field, Text) else value)
        except (DataError, binascii.Error, ValueError):
            continue
    if len({len(value) for value in values}) != 1:
        return []
    encoding = {Text: "base64", Array: "values"}.get(type(field), "raw")
    return [
        (Image(g.shape, layout=g.layout, dtype=g.dtype, encoding=encoding), g)
        for g in guess_shapes(values)
    ]


def viewing_schema(data: RecordReader) -> tuple[Schema, Image | None]:
    """The schema with the best guess filled in, and that guess."""
    schema, candidates = data.description.schema, shape_candidates(data)
    if not candidates:
        return schema, None
    return schema.with_field(schema.roles["image"], candidates[0][0]), candidates[0][0]


def class_name(classes: Sequence[str] | None, number: int) -> str:
    if number < 0:
        return "unlabelled"
    return classes[number] if classes and number < len(classes) else str(number)


def caption_of(label: Any, classes: Sequence[str] | None, is_class: bool) -> str:
    if label is None or isinstance(label, str | bytes):
        return label.decode(errors="replace") if isinstance(label, bytes) else label or ""
    values = np.ravel(label).tolist()[:16]
    if is_class:
        return ", ".join(class_name(classes, int(number)) for number in values)
    return ", ".join(f"{value:.4g}" if isinstance(value, float) else str(value) for value in values)


def _names_in_record(
    schema: Schema, key: str, features: Features, place: RecordLocation
) -> list[str]:
    names_key = getattr(schema[key], "names_key", None)
    names = schema.read(names_key, features, place) if names_key and names_key in schema else None
    return [names] if isinstance(names, str) and names else names or []


def has_pictures(schema: Schema) -> bool:
    spatial = Spatial.of(schema, list(schema))
    return bool(spatial.pictures or spatial.lists)


def captions(
    schema: Schema, classes: Sequence[str] | None, features: Features, place: RecordLocation
) -> tuple[str, str]:
    """The record's label and its file name, as text."""
    name = schema.read(schema.name_key, features, place) if schema.name_key else None
    key, caption = schema.roles.get("label"), ""
    if key:
        caption = ", ".join(_names_in_record(schema, key, features, place))
        label = schema.read(key, features, place)
        caption = caption or caption_of(label, classes, isinstance(schema[key], Label))
    return caption, name or ""


def text_of(schema: Schema, features: Features, place: RecordLocation) -> str:
    """What the role `caption` holds."""
    key = schema.roles.get("caption")
    texts = schema.read(key, features, place) if key else None
    return texts if isinstance(texts, str) else " | ".join(texts or ())


def name_by_place(place: RecordLocation) -> str:
    """For a record that names no file."""
    return f"{locate(place.file).name}, record {place.record}"


def _first_frame(
    schema: Schema, key: str, features: Features, place: RecordLocation
) -> list[Pixels]:
    stored = features.get(key)
    frames = schema.read(key, {key: [] if stored is None else stored[:1]}, place)
    return [frame for frame in frames or [] if frame is not None]


def _box_classes(
    schema: Schema, classes: Sequence[str] | None, features: Features, place: RecordLocation
) -> list[tuple[int, str]]:
    key = schema.roles.get("box_labels")
    if key is None or not isinstance(schema[key], Label):
        return []
    numbers = np.ravel(schema.read(key, features, place)).tolist()
    names = _names_in_record(schema, key, features, place)
    if len(names) != len(numbers):
        names = [class_name(classes, number) for number in numbers]
    return list(zip(numbers, names, strict=True))


def find_displays(schema: Schema, records: Iterable[Example], bands: Bands) -> dict[str, Display]:
    """Returns how each picture is shown, by what some records hold. A photo needs none read."""
    spatial = Spatial.of(schema, list(schema))
    forms = [spatial.forms[key] for key in spatial.images + spatial.dense]
    asked = {
        f.key: bands if f.key == forms[0].key or f.channels == forms[0].channels else ()
        for f in forms
    }
    samples = {
        f.key: list[Pixels]()
        for f in forms
        if not (f.is_image and f.dtype == np.uint8 and f.channels in (1, 3)) or asked[f.key]
    }
    for record in itertools.islice(records, _DISPLAYS_FROM) if samples else ():
        for key, own in samples.items():
            with contextlib.suppress(DataError):
                if (pixels := schema.read(key, *record)) is not None:
                    step = max(pixels.shape[:2]) // _LARGEST_TILE + 1
                    own.append(pixels[::step, ::step].copy())
    missing = {f.key: None if f.is_image else f.motion.fill for f in forms}
    return {k: Display.of(own, asked[k], missing=missing[k]) for k, own in samples.items() if own}


def tile_of(
    schema: Schema,
    classes: Sequence[str] | None,
    features: Features,
    place: RecordLocation,
    displays: Mapping[str, Display],
    longest: int = _LARGEST_TILE,
) -> Tile:
    """Decodes no more than is needed for a side of `longest`."""
    spatial = Spatial.of(schema, list(schema))
    caption, name = captions(schema, classes, features, place)
    tile = Tile(
        caption=caption or text_of(schema, features, place), detail=name or f"record {place.record}"
    )
    if spatial.lists and not spatial.images:
        frames = _first_frame(schema, spatial.lists[0], features, place)
        tile.pictures = [Display.of([frame]).show(frame) for frame in frames]
    size = schema.picture_size(features, place, next(iter(spatial.pictures), None))
    if size is None or min(size) < 1:
        return tile
    scale = min(1, longest / max(size))
    height, width = (max(1, round(side * scale)) for side in size)
    ops = draw_ops([Step(StepKind.RESIZE, height, width)], *size)
    for key in (spatial.images + spatial.dense)[:_MOST_PICTURES]:
        if (pixels := schema.read(key, features, place, ops, reduced=True)) is not None:
            tile.pictures.append(displays.get(key, Display()).show(pixels))
    box_classes = _box_classes(schema, classes, features, place)
    if spatial.masks:
        tile.mask = schema.read(spatial.masks[0], features, place, ops)
        tile.mask_fill = getattr(schema[spatial.masks[0]], "fill", None)
    elif spatial.instances:
        patches = schema.held(spatial.instances[0], features, place)
        tile.instances = [patch.moved(ops) for patch in patches]
    if spatial.points:
        tile.points = move_points(schema.read(spatial.points, features, place), ops, None)
    if spatial.boxes:
        tile.boxes, kept = move_boxes(schema.read(spatial.boxes, features, place), ops)
        if len(box_classes) == len(kept):
            tile.box_classes = [box_classes[i] for i in np.flatnonzero(kept)]
        if not tile.pictures and tile.mask is None:  # annotations whose images lie elsewhere
            tile.mask = np.zeros((height, width), np.uint8)
    return tile


def quick_classes(data: RecordReader) -> Sequence[str] | None:
    """The class names, unless finding them would mean reading much data."""
    description, shards = data.description, data.shards
    is_small = sum(shards.sizes) < 64 << 20 and isinstance(shards.files[0].location, Local)
    stated = getattr(description.schema.get(description.schema.class_key or ""), "names", None)
    try:
        return description.classes if is_small else stated
    except DataError:
        return None


def _sound(data: RecordReader, indices: Iterable[int]) -> Iterator[Example]:
    for index in indices:
        with contextlib.suppress(DataError):
            yield data.features(index)


def preview(
    data: RecordReader, indices: Iterable[int], bands: Bands = ()
) -> tuple[list[Tile], Image | None]:
    """A record that cannot be read gives a tile that says so."""
    schema, guess = viewing_schema(data)
    classes, tiles, indices = quick_classes(data), [], list(indices)
    displays = find_displays(schema, _sound(data, indices), bands)
    for index in indices if has_pictures(schema) else ():
        try:
            payload, place = data.payload(index)
            tiles.append(tile_of(schema, classes, schema.parse(payload, place), place, displays))
        except DataError as error:
            tiles.append(Tile(caption="damaged", detail=f"record {index}", fault=str(error)))
    return tiles, guess
