"""Encodes items that are whole records, changing only what the options ask for."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._dataset.dataset import Dataset
from tfreel._errors import Place, UsageError
from tfreel._images.codec import encode
from tfreel._images.convert import ImageOptions, convert
from tfreel._images.pixels import Pixels
from tfreel._packing.boxes import Scene
from tfreel._packing.classes import ClassMap
from tfreel._packing.encoder import Encoded, Form, form_of
from tfreel._packing.layouts import FOLD, INTEGER, needs_description
from tfreel._packing.options import Options
from tfreel._records.example import Features
from tfreel._schema.kinds import Bytes, Field, Label
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
from tfreel._schema.spatial_kinds import Image, Mask
from tfreel._sources.items import Item

SIZE_FEATURES = {
    "height": 0, "width": 1, "channels": 2, "depth": 2, "image/height": 0, "image/width": 1,
    "image/channels": 2, "image_height": 0, "image_width": 1, "image_channels": 2,
}  # fmt: skip


def changes_pixels(options: Options) -> bool:
    return options.for_images != ImageOptions()


def read_record(datasets: tuple[Dataset, ...], item: Item) -> tuple[Schema, bytes, Place]:
    data = datasets[item.image.part]
    return data.schema, *data._shards.payload(data._row(item.image.number))


def stored_picture(schema: Schema, key: str, features: Features, place: Place) -> Any:
    """An encoded image's bytes, or pixels."""
    if getattr(schema[key], "encoding", None) == "encoded":
        return schema.with_field(key, Bytes()).read(key, features, place)
    return schema.read(key, features, place)


def options_for(options: Options, field: Any) -> ImageOptions:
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
            "These records hold no image of known shape to convert. For raw pixels, pass --shape H,W,C."
        )


@dataclass(frozen=True)
class Rewriter:
    options: Options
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

    def _relabel(self, data: Dataset, features: Features, place: Place) -> bool:
        key, old = data.schema.class_key or "", data.classes or []
        field = data.schema.get(key)
        is_same = (self.classes.names or [])[: len(old)] == old
        if (
            not isinstance(field, Label)
            or field.dtype == "str"
            or is_same
            or features.get(key) is None
        ):
            return False
        numbers = np.atleast_1d(data.schema.read(key, features, place)).tolist()
        new = np.array(
            [self.classes.numbers[old[n]] if n >= 0 else n for n in numbers], field.dtype
        )
        features[key] = new if field.dtype == "int64" else [new.tobytes()]
        return True

    def _convert(self, schema: Schema, features: Features, place: Place, encoded: Encoded) -> None:
        stored, spatial = dict(features), Spatial.of(schema, list(schema))
        for key in reversed(spatial.images):  # the main one last, so that the sizes are its own
            field: Any = schema[key]
            image = convert(
                stored_picture(schema, key, stored, place), options_for(self.options, field)
            )
            features[key] = [image.data]
            for old in (*field.size_keys, f"{key}/dtype"):
                if old not in SIZE_FEATURES:
                    features.pop(old, None)
            if image.format == "raw":
                features |= {
                    f"{key}/shape": np.array(image.shape, np.int64),
                    f"{key}/dtype": [image.dtype.encode()],
                }
        features |= {
            key: image.shape[axis] for key, axis in SIZE_FEATURES.items() if key in features
        }
        if (
            image.format == "raw"
            and not needs_description(image.shape[2], image.dtype)
            and len(spatial.images) == 1
        ):
            del features[f"{key}/shape"], features[f"{key}/dtype"]
            features |= dict(zip(self._size_keys(schema), image.shape, strict=True))
        if "image/format" in features:
            features["image/format"] = [image.format.encode()]
        if "image/key/sha256" in features:
            features["image/key/sha256"] = [hashlib.sha256(image.data).hexdigest().encode()]
        scene = Scene(image, image.changes)
        for key in spatial.masks:
            features[key] = [encode(scene.mask(schema.read(key, stored, place)), "png")]
        for key in spatial.instances:
            masks = schema.read(key, stored, place)
            features[key] = [encode(scene.instance(mask, mask, False), "png") for mask in masks]
        encoded.form, encoded.changes, encoded.checkpoints = (
            form_of(image),
            image.changes,
            image.checkpoints,
        )

    @staticmethod
    def _size_keys(schema: Schema) -> list[str]:
        prefix = next((p for p in ("image/", "image_") if f"{p}height" in schema), "")
        return [prefix + side for side in ("height", "width", "channels")]

    def encode(self, item: Item, serial: int) -> Encoded:
        schema, payload, place = read_record(self.datasets, item)
        labels = (
            item.label if isinstance(item.label, tuple) else [item.label] * (item.label is not None)
        )
        encoded = Encoded(payload, classes=[self.classes.name_of(str(label)) for label in labels])
        if schema.payload == "other":
            return encoded
        features, key = schema.parse(payload, place), schema.roles.get("image", "")
        is_changed = self._relabel(self.datasets[item.image.part], features, place)
        if changes_pixels(self.options):
            self._convert(schema, features, place, encoded)
        elif (
            getattr(schema.get(key), "encoding", None) == "encoded"
            and len(features.get(key) or ()) == 1
        ):
            is_jpeg = features[key][0][:2] == b"\xff\xd8"
            encoded.checkpoints = _native.check_image(features[key][0])[4] if is_jpeg else b""
        if key != self.image_key:
            features = {self._renamed(name, key): value for name, value in features.items()}
        if is_changed or encoded.form or key != self.image_key or self.options.folds:
            encoded.features = features
        return encoded

    def _renamed(self, name: str, key: str) -> str:
        is_own = name in (key, f"{key}/shape", f"{key}/dtype")
        return self.image_key + name.removeprefix(key) if is_own else name

    def schema(self, forms: set[Form]) -> Schema:
        schema = self.datasets[0].schema
        fields: dict[str, Field] = dict(schema)
        for other in (data.schema for data in self.datasets[1:]):
            for key in {*fields, *other}:
                if key not in fields or key not in other or other[key].optional:
                    fields[key] = replace(fields.get(key) or other[key], optional=True)
                elif isinstance(field := fields[key], Image) and field.shape != getattr(
                    other[key], "shape", None
                ):
                    fields[key] = replace(field, shape=None) if field.size_keys else field
        spatial = Spatial.of(schema, list(schema))
        for key in spatial.images if forms else ():
            is_raw, dtype, height, width, channels = min(forms)
            for old in set(getattr(schema[key], "size_keys", ())) - set(SIZE_FEATURES):
                fields.pop(old, None)
            is_plain = len(spatial.images) == 1 and not needs_description(channels, dtype)
            keys = self._size_keys(schema) if is_plain else [f"{key}/shape"]
            shape = (height, width, channels) if is_raw and is_plain and len(forms) == 1 else None
            fields[key] = Image(
                shape,
                channels,
                "hwc",
                dtype,
                "raw" if is_raw else "encoded",
                tuple(keys[:2]) * is_raw,
            )
            fields |= dict.fromkeys(keys if is_raw and is_plain else (), INTEGER)
            fields |= {mask: Mask(encoding="encoded") for mask in spatial.masks}
        key = schema.roles.get("image", "")
        if isinstance(field := fields.get(key), Image):
            fields[key] = replace(
                field, size_keys=tuple(self._renamed(k, key) for k in field.size_keys)
            )
        fields = {self._renamed(name, key): field for name, field in fields.items()}
        roles = {role: self._renamed(name, key) for role, name in schema.roles.items()}
        return Schema(
            fields | ({FOLD: INTEGER} if self.options.folds else {}), roles, schema.payload
        )
