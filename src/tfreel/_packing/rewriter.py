"""Encodes items that are whole records, changing only what the options ask for."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._errors import RecordLocation, UsageError
from tfreel._images.codec import encode, seek_points_of
from tfreel._images.convert import Converted, ImageOptions, convert
from tfreel._images.pixels import Pixels
from tfreel._packing.boxes import Scene
from tfreel._packing.classes import ClassMap, labels_in
from tfreel._packing.config import RecordOptions
from tfreel._packing.encoder import Encoded
from tfreel._packing.layouts import FOLD, INTEGER, ImageShape, needs_description
from tfreel._packing.relabel import relabel
from tfreel._records.example import Features
from tfreel._records.scanner import HEADER_SIZE
from tfreel._schema.kinds import Bytes, Field
from tfreel._schema.layouts import OBJECT_PREFIX, SHA256, SIZE_FEATURES
from tfreel._schema.matching import fields_of_all
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
from tfreel._schema.spatial_kinds import Image, Mask
from tfreel._sources.items import Item

_AREA = OBJECT_PREFIX + "area"


def read_record(datasets: tuple[Dataset, ...], item: Item) -> tuple[Schema, bytes, RecordLocation]:
    data = datasets[item.image.part]
    return data.schema, *reader_of(data).payload(item.image.number)


def stored_picture(schema: Schema, key: str, features: Features, place: RecordLocation) -> Any:
    """An encoded image's bytes, or pixels."""
    if getattr(schema[key], "encoding", None) == "encoded":
        return schema.with_field(key, Bytes()).read(key, features, place)
    return schema.read(key, features, place)


def options_for(options: RecordOptions, field: Any) -> ImageOptions:
    # Readers of records ignore EXIF, and any boxes were drawn accordingly.
    own = replace(options.for_images, upright=False)
    return replace(
        own,
        channels=own.channels or field.channels,
        depth=16 if field.dtype == "uint16" else own.depth,
    )


def check_has_pictures(schema: Schema) -> None:
    if not isinstance(schema.get("image"), Image):
        raise UsageError(
            "These records hold no image of known shape to convert. "
            "For raw pixels, pass --shape H,W,C."
        )


def _plain_size_keys(schema: Schema, channels: int, dtype: str) -> list[str]:
    """Where raw pixels state height, width and channels; none if they need KEY/shape instead."""
    if needs_description(channels, dtype) or len(schema.keys_of(Image)) > 1:
        return []
    prefix = next((p for p in ("image/", "image_") if f"{p}height" in schema), "")
    return [prefix + side for side in ("height", "width", "channels")]


def _put_image(features: Features, schema: Schema, key: str, image: Converted) -> None:
    """Replaces an image, and all that describes it."""
    features[key] = [image.data]
    for old in {*getattr(schema[key], "size_keys", ()), f"{key}/dtype"} - set(SIZE_FEATURES):
        features.pop(old, None)
    features |= {k: image.shape[axis] for k, axis in SIZE_FEATURES.items() if k in features}
    if image.format == "raw":
        if keys := _plain_size_keys(schema, image.shape[2], image.dtype):
            features |= dict(zip(keys, image.shape, strict=True))
        else:
            features[f"{key}/shape"] = np.array(image.shape, np.int64)
            features[f"{key}/dtype"] = [image.dtype.encode()]
    if "image/format" in features:
        features["image/format"] = [image.format.encode()]
    if SHA256 in features:
        features[SHA256] = [hashlib.sha256(image.data).hexdigest().encode()]


def _describe_converted(fields: dict[str, Field], schema: Schema, forms: set[ImageShape]) -> None:
    """What `Rewriter._convert` does to the records, done to their fields."""
    spatial, form = Spatial.of(schema, list(schema)), min(forms)
    plain = _plain_size_keys(schema, form.channels, form.dtype) if form.is_raw else []
    shape = (form.height, form.width, form.channels) if plain and len(forms) == 1 else None
    for key in spatial.images:
        for old in set(getattr(schema[key], "size_keys", ())) - set(SIZE_FEATURES):
            fields.pop(old, None)
        if form.is_raw:
            size_keys = tuple(plain[:2] or [f"{key}/shape"])
            fields[key] = Image(shape, form.channels, "hwc", form.dtype, "raw", size_keys)
        else:
            fields[key] = Image(None, form.channels, "hwc", form.dtype, "encoded")
    fields |= dict.fromkeys(plain, INTEGER)
    fields |= dict.fromkeys(spatial.masks, Mask(encoding="encoded"))


@dataclass(frozen=True)
class Rewriter:
    options: RecordOptions
    classes: ClassMap
    datasets: tuple[Dataset, ...]
    new_labels: Mapping[str, str | None]

    @property
    def image_key(self) -> str:
        return self.options.image_key or self.datasets[0].schema.roles.get("image", "")

    def picture(self, item: Item) -> bytes | Pixels:
        schema, payload, place = read_record(self.datasets, item)
        if not isinstance(schema.get("image"), Image):
            return payload
        return stored_picture(schema, schema.roles["image"], schema.parse(payload, place), place)

    def encode(self, item: Item, serial: int) -> Encoded:
        data, index = self.datasets[item.image.part], item.image.number
        schema, reader = data.schema, reader_of(data)
        key, names = (
            schema.roles.get("image", ""),
            list(map(self.classes.name_of, labels_in(item.label))),
        )
        is_file = getattr(schema.get(key), "encoding", None) == "encoded"
        framed, place = reader.shards.framed(row := reader.row(index))
        kept = reader.shards.seek_points(row, framed, key) if is_file else b""
        is_renamed = key != self.image_key or self.options.folds
        is_changed = is_renamed or self.options.changes_pixels or self._relabels[item.image.part]
        is_stored = reader.stored_row(index) is not None
        if is_stored and not is_changed and (kept or not is_file):
            return Encoded(framed, classes=names, seek_points=kept)
        stored = schema.parse(framed[HEADER_SIZE:-4], place)
        features = dict(stored) if is_stored else reader.features(index)[0]
        encoded = Encoded(framed, classes=names)
        is_relabelled = self._relabels[item.image.part] and relabel(
            data, features, place, self.classes, self.new_labels
        )
        if self.options.changes_pixels:
            image = self._convert(schema, features, place)
            encoded.form, encoded.changes = ImageShape.of(image), image.changes
            encoded.seek_points = image.seek_points
        elif is_file:
            # A sum may have renamed the image, and a function may have changed it.
            files = [value for value in stored.values() if isinstance(value, list)]
            is_same = kept and features.get(key) in files
            encoded.seek_points = kept if is_same else seek_points_of(features.get(key))
        if is_relabelled or encoded.form or is_renamed or not is_stored:
            encoded.features = {self._renamed(name, key): v for name, v in features.items()}
        return encoded

    @cached_property
    def _relabels(self) -> list[bool]:
        """For each dataset, whether any of its labels may change."""
        names = self.classes.names or []
        olds = (data.classes or [] for data in self.datasets)
        return [bool(self.new_labels) or names[: len(old)] != old for old in olds]

    def _convert(self, schema: Schema, features: Features, place: RecordLocation) -> Converted:
        """Converts the images and masks in `features`, and returns the main image."""
        stored, spatial = dict(features), Spatial.of(schema, list(schema))
        for key in reversed(spatial.images):  # the main one last, so that the sizes are its own
            picture = stored_picture(schema, key, stored, place)
            image = convert(picture, options_for(self.options, schema[key]))
            _put_image(features, schema, key, image)
        scene = Scene(image, image.changes)
        for key in spatial.masks:
            features[key] = [encode(scene.mask(schema.read(key, stored, place)), "png")]
        for key in spatial.instances:
            masks = schema.read(key, stored, place)
            features[key] = [encode(scene.instance(mask), "png") for mask in masks]
        if isinstance(areas := features.get(_AREA), np.ndarray) and areas.dtype == np.float32:
            features[_AREA] = scene.areas(areas.tolist())
        return image

    def _renamed(self, name: str, key: str) -> str:
        """--image-key renames the image `key`, and the features named after it."""
        is_own = name in (key, f"{key}/shape", f"{key}/dtype")
        return self.image_key + name.removeprefix(key) if is_own else name

    def schema(self, forms: set[ImageShape]) -> Schema:
        """`forms` are those of the images that were converted, if any were."""
        schema = self.datasets[0].schema
        fields = fields_of_all([data.schema for data in self.datasets])
        if forms:
            _describe_converted(fields, schema, forms)
        key = schema.roles.get("image", "")
        if isinstance(image := fields.get(key), Image):
            size_keys = tuple(self._renamed(name, key) for name in image.size_keys)
            fields[key] = replace(image, size_keys=size_keys)
        fields = {self._renamed(name, key): field for name, field in fields.items()}
        if self.options.folds:
            fields[FOLD] = INTEGER
        roles = {role: self._renamed(name, key) for role, name in schema.roles.items()}
        return Schema(fields, roles, schema.payload)
