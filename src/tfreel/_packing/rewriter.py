"""Encodes items that are whole records, changing only what the options ask for."""

import hashlib
from dataclasses import dataclass, replace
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
from tfreel._packing.layouts import FOLD, INTEGER, SHA256, ImageShape, needs_description
from tfreel._records.example import Features
from tfreel._schema.keypoints import KEYPOINTS
from tfreel._schema.kinds import Bytes, Field, Label
from tfreel._schema.layouts import OBJECT_PREFIX
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
from tfreel._schema.spatial_kinds import Image, Mask
from tfreel._sources.items import Item

# Features that state an image's size, each with its axis.
SIZE_FEATURES = {
    "height": 0, "width": 1, "channels": 2, "depth": 2, "image/height": 0, "image/width": 1,
    "image/channels": 2, "image_height": 0, "image_width": 1, "image_channels": 2,
}  # fmt: skip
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


def _seek_points(schema: Schema, features: Features) -> bytes:
    key = schema.roles.get("image", "")
    if getattr(schema.get(key), "encoding", None) != "encoded":
        return b""
    return seek_points_of(features.get(key))


def _fields_of_all(schemas: list[Schema]) -> dict[str, Field]:
    """The fields of merged datasets: optional where some lack them."""
    fields = dict(schemas[0])
    for other in schemas[1:]:
        if fields.get(KEYPOINTS) != other.get(KEYPOINTS) and (
            schemas[0].point_parts or other.point_parts
        ):
            raise UsageError(
                f"The keypoints differ: {fields.get(KEYPOINTS)}, and {other.get(KEYPOINTS)}."
            )
        for key in {**fields, **other}:
            field = fields[key] if key in fields else other[key]
            if key not in fields or key not in other or other[key].optional:
                field = replace(field, optional=True)
            if isinstance(field, Image) and isinstance(also := other.get(key), Image):
                if field.shape != also.shape and (field.size_keys or field.encoding == "encoded"):
                    field = replace(field, shape=None)
                if (also.channels or 0) > (field.channels or 0):
                    field = replace(
                        field, channels=also.channels
                    )  # or colour would be read as grey
            fields[key] = field
    return fields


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

    @property
    def image_key(self) -> str:
        return self.options.image_key or self.datasets[0].schema.roles.get("image", "")

    def picture(self, item: Item) -> bytes | Pixels:
        schema, payload, place = read_record(self.datasets, item)
        if not isinstance(schema.get("image"), Image):
            return payload
        return stored_picture(schema, schema.roles["image"], schema.parse(payload, place), place)

    def encode(self, item: Item, serial: int) -> Encoded:
        schema, payload, place = read_record(self.datasets, item)
        encoded = Encoded(payload, classes=list(map(self.classes.name_of, labels_in(item.label))))
        if schema.payload == "other":
            return encoded
        features, key = schema.parse(payload, place), schema.roles.get("image", "")
        is_relabelled = self._relabel(self.datasets[item.image.part], features, place)
        if self.options.changes_pixels:
            image = self._convert(schema, features, place)
            encoded.form, encoded.changes = ImageShape.of(image), image.changes
            encoded.seek_points = image.seek_points
        else:
            encoded.seek_points = _seek_points(schema, features)
        if is_relabelled or encoded.form or key != self.image_key or self.options.folds:
            encoded.features = {self._renamed(name, key): v for name, v in features.items()}
        return encoded

    def _relabel(self, data: Dataset, features: Features, place: RecordLocation) -> bool:
        """Gives the labels their numbers in the merged classes, and tells whether they changed."""
        key, old = data.schema.class_key or "", data.classes or []
        field = data.schema.get(key)
        if not isinstance(field, Label) or field.dtype == "str" or features.get(key) is None:
            return False
        if (self.classes.names or [])[: len(old)] == old:
            return False
        numbers = np.atleast_1d(data.schema.read(key, features, place)).tolist()
        new = [self.classes.numbers[old[n]] if 0 <= n < len(old) else n for n in numbers]
        if new == numbers:
            return False
        if max(new) > np.iinfo(field.dtype).max:
            raise UsageError(
                f"{key!r} is one byte, too small for these classes. Add --layout plain."
            )
        stored = np.array(new, field.dtype)
        features[key] = stored if field.dtype == "int64" else [stored.tobytes()]
        return True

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
        fields = _fields_of_all([data.schema for data in self.datasets])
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
