"""Turns one item into one record."""

import hashlib
import math
import posixpath
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.codec import encode
from tfreel._images.convert import Converted, ImageOptions, convert
from tfreel._images.masks import to_classes
from tfreel._images.pillow import load_indices
from tfreel._images.pixels import Pixels
from tfreel._packing import layouts
from tfreel._packing.boxes import Placed, Scene
from tfreel._packing.classes import ClassMap, labels_in
from tfreel._packing.config import RecordOptions
from tfreel._packing.layouts import ImageShape, Layout, field_key, needs_description
from tfreel._records.example import Features
from tfreel._schema.keypoints import FLIP_ORDER, POINT_COUNTS, POINT_KEYS, POINT_NAMES, Keypoints
from tfreel._schema.layouts import BOX_KEYS, OBJECT_PREFIX, SHA256
from tfreel._sources.items import Item, Objects, Ref, read_ref


@dataclass
class Encoded:
    features: Features | bytes  # or the framed record, if nothing in it changes
    form: ImageShape | None = None
    classes: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    seek_points: bytes = b""
    boxes_given: int = 0


class Encoder(Protocol):
    @property
    def image_key(self) -> str: ...

    def encode(self, item: Item, serial: int) -> Encoded:
        """Raises DataError if the item has to be skipped."""

    def picture(self, item: Item) -> bytes | Pixels: ...


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _point_features(field: Keypoints, points: Pixels, height: int, width: int) -> Features:
    x, y, visibility = np.ascontiguousarray(points.reshape(-1, 3).T)
    stored = x / np.float32(width), y / np.float32(height), visibility.astype(np.int64)
    features: Features = dict(zip(POINT_KEYS, stored, strict=True))
    features[POINT_COUNTS] = np.count_nonzero(points[..., 2], axis=1).astype(np.int64)
    features[POINT_NAMES] = list(map(_utf8, field.names or ())) * len(points)
    if field.pairs is not None:
        features[FLIP_ORDER] = np.array(field._flip_order, np.int64)
    return features


@dataclass(frozen=True)
class ItemEncoder:
    options: RecordOptions
    for_images: ImageOptions
    layout: Layout
    classes: ClassMap
    object_extras: tuple[str, ...]

    @property
    def image_key(self) -> str:
        return self.layout.images[0]

    def picture(self, item: Item) -> bytes | Pixels:
        return read_ref(item.image)

    def stored_name(self, name: str) -> bytes:
        return _utf8(posixpath.basename(name) if self.layout.name == "inception" else name)

    def label_features(self, label: Any) -> tuple[Features, list[str]]:
        """The features, and the names of the classes to count."""
        layout, label_as = self.layout, self.options.label_as
        if layout.label_kind is None:
            return {}, []
        if layout.label_kind == "target":
            return {layout.label: np.array([math.nan if label is None else label], np.float32)}, []
        labels = [label for label in labels_in(label) if self._is_class(label)]
        numbers = [self.classes.numbers[label] for label in labels]
        names = [self.classes.name_of(label) for label in labels]
        texts = list(map(_utf8, names))
        stored: Any = np.array(numbers, np.int64)
        if layout.label_kind == "class":
            stored, texts = (numbers[0], texts) if labels else (-1, [b""])
        if label_as in ("text", "byte"):
            stored = texts if label_as == "text" else [bytes(numbers)]
        return {layout.label: stored, layout.class_name: texts}, names

    def _is_class(self, label: str) -> bool:
        """Among named classes, -1 stands for none."""
        return bool(label) and (self.classes.numbers[label] >= 0 or not self.classes.names)

    def image_features(self, key: str, image: Converted) -> Features:
        layout, (height, width, channels) = self.layout, image.shape
        features: Features = {key: [image.data]}
        if image.format == "raw" and needs_description(channels, image.dtype):
            features |= {
                f"{key}/shape": np.array(image.shape, np.int64),
                f"{key}/dtype": [image.dtype.encode()],
            }
        if key == self.image_key:
            features |= {layout.height: height, layout.width: width, layout.channels: channels}
            features |= {name: [value.encode()] for name, value in layout.constants.items()}
            if layout.format:
                name = image.format.upper() if layout.name == "inception" else image.format
                features[layout.format] = [name.encode()]
        return features

    def encode(self, item: Item, serial: int) -> Encoded:
        layout = self.layout
        if len(item.others) + 1 != len(layout.images):
            raise ImageError(f"another number of images: the others have {len(layout.images)}")
        images = [convert(read_ref(ref), self.for_images) for ref in (item.image, *item.others)]
        image = images[0]
        features, names = self.label_features(item.label)
        changes = [change for converted in images for change in converted.changes]
        encoded = Encoded(features, ImageShape.of(image), names, changes, image.seek_points)
        for key, converted in zip(layout.images, images, strict=True):
            if ImageShape.of(converted) != encoded.form:
                raise ImageError("images of different sizes: raw pixels need one size a record")
            features |= self.image_features(key, converted)
        features[layout.filename] = [self.stored_name(item.name)]
        for key, value in (item.fields or {}).items():
            features[field_key(layout, self.options, key)] = value
        if layout.has_boxes or layout.has_masks:
            features |= self._annotations(item, Scene(image, changes), encoded)
        if layout.has_boxes:
            number = serial if item.source_id is None else item.source_id
            features[layouts.SOURCE_ID] = [str(number).encode()]
            features[SHA256] = [hashlib.sha256(image.data).hexdigest().encode()]
        return encoded

    def _annotations(self, item: Item, scene: Scene, encoded: Encoded) -> Features:
        layout, objects = self.layout, item.objects or Objects([], [])
        features: Features = {}
        mask = None
        if layout.has_boxes or item.mask is None:
            placed = scene.place(objects, self.options.bad_boxes, item.name)
            labels = [objects.names[i] for i in placed.kept]
            numbers = [self.classes.numbers[label] for label in labels]
            encoded.classes = [self.classes.name_of(label) for label in labels]
            encoded.boxes_given = len(objects.boxes)
            if layout.has_boxes:
                features = self._box_features(objects, placed, scene)
                features[layouts.BOX_LABEL] = np.array(numbers, np.int64)
                features[layouts.BOX_TEXT] = list(map(_utf8, encoded.classes))
            elif item.objects is not None:
                mask = scene.class_mask(objects, placed, numbers)
        if not layout.has_masks:
            return features
        if item.mask is not None:
            mask = scene.mask(self._read_mask(item.mask))
        if mask is None:
            raise ImageError("no mask")
        features[layout.mask] = [encode(mask, "png")]
        if layout.mask_format:
            features[layout.mask_format] = [b"png"]
        return features

    def _box_features(self, objects: Objects, placed: Placed, scene: Scene) -> Features:
        height, width = scene.image.shape[:2]
        fractions = (placed.boxes / np.array([width, height] * 2, np.float64)).astype(np.float32)
        features: Features = dict(zip(BOX_KEYS, np.ascontiguousarray(fractions.T), strict=True))
        masks = list(scene.instances(objects, placed)) if self.layout.has_instances else []
        for name in self.object_extras:
            given = (objects.extras or {}).get(name) or [0] * len(objects.boxes)
            key, values = OBJECT_PREFIX + name, [given[i] for i in placed.kept]
            if name == "view":
                features[key] = [_utf8(str(value or "")) for value in values]
            elif name == "area":
                # COCO's size bands go by the area, so a missing one is measured.
                areas = scene.areas(
                    [math.nan if objects.fractions else v or math.nan for v in values]
                )
                boxed = (placed.boxes[:, 2:] - placed.boxes[:, :2]).prod(axis=1)
                for n in np.flatnonzero(np.isnan(areas)):
                    areas[n] = np.count_nonzero(masks[n]) if masks else boxed[n]
                features[key] = areas
            else:
                features[key] = np.array(values, np.int64)
        if self.layout.has_instances:
            features[layouts.INSTANCE_MASK] = [encode(mask, "png") for mask in masks]
        if points := self.layout.points:
            features |= _point_features(
                points, scene.points(objects, placed, points.names or ()), height, width
            )
        return features

    def _read_mask(self, ref: Ref) -> Pixels:
        stored = read_ref(ref)
        values = load_indices(stored) if isinstance(stored, bytes) else stored
        is_flat = values.ndim == 3 and values.shape[2] == 1
        return to_classes(values[..., 0] if is_flat else values, self.options.mask_colours)
