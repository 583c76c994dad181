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
from tfreel._packing.boxes import Scene
from tfreel._packing.classes import ClassMap
from tfreel._packing.layouts import Layout, field_key, needs_description
from tfreel._packing.options import Options
from tfreel._records.example import Features
from tfreel._schema.layouts import BOX_KEYS, OBJECT_PREFIX
from tfreel._sources.items import Item, Objects, read_ref
from tfreel._writing.values import feature_of

Form = tuple[bool, str, int, int, int]  # is raw, dtype, height, width, channels


@dataclass
class Encoded:
    features: Features | bytes  # or the payload itself, if nothing in it changes
    form: Form | None = None
    classes: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    checkpoints: bytes = b""
    boxes_given: int = 0


class Encoder(Protocol):
    @property
    def image_key(self) -> str: ...

    def encode(self, item: Item, serial: int) -> Encoded:
        """Raises DataError if the item has to be skipped."""

    def picture(self, item: Item) -> bytes | Pixels: ...


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def form_of(image: Converted) -> Form:
    height, width, channels = image.shape
    is_raw = image.format == "raw"
    return is_raw, image.dtype, height * is_raw, width * is_raw, channels


@dataclass(frozen=True)
class ItemEncoder:
    options: Options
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
        layout, label_as = self.layout, self.options.label_as
        if layout.label_kind is None:
            return {}, []
        if layout.label_kind == "target":
            return {layout.label: np.array([math.nan if label is None else label], np.float32)}, []
        labels = label if isinstance(label, tuple) else [label] * (label is not None)
        labels = [
            label
            for label in labels
            if label and (self.classes.numbers[label] >= 0 or not self.classes.names)
        ]
        numbers = [self.classes.numbers[label] for label in labels]
        names = [self.classes.name_of(label) for label in labels]
        is_blank = not labels and layout.label_kind == "class"
        texts = [b""] if is_blank else list(map(_utf8, names))
        stored: Any = (
            -1
            if is_blank
            else numbers[0]
            if layout.label_kind == "class"
            else np.array(numbers, np.int64)
        )
        if label_as in ("text", "byte"):
            stored = texts if label_as == "text" else [bytes(numbers)]
        return {layout.label: stored, layout.class_name: texts}, names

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
        encoded = Encoded(features, form_of(image), names, image.changes, image.checkpoints)
        for key, converted in zip(layout.images, images, strict=True):
            if form_of(converted) != encoded.form:
                raise ImageError("images of different sizes: raw pixels need one size a record")
            features |= self.image_features(key, converted)
        features[layout.filename] = [self.stored_name(item.name)]
        for key, value in (item.fields or {}).items():
            features[field_key(layout, self.options, key)] = value
        if layout.has_boxes or layout.has_masks:
            self._add_annotations(item, Scene(image, encoded.changes), encoded, features)
        if layout.has_boxes:
            number = serial if item.source_id is None else item.source_id
            features[layouts.SOURCE_ID] = [str(number).encode()]
            features[layouts.SHA256] = [hashlib.sha256(image.data).hexdigest().encode()]
        return encoded

    def _add_annotations(
        self, item: Item, scene: Scene, encoded: Encoded, features: Features
    ) -> None:
        layout, objects = self.layout, item.objects or Objects([], [])
        height, width = scene.image.shape[:2]
        if layout.has_boxes or item.mask is None:
            boxes, kept, is_stored = scene.boxes(objects, self.options.bad_boxes, item.name)
            encoded.boxes_given = len(objects.boxes)
            numbers = [self.classes.numbers[objects.names[i]] for i in kept]
            encoded.classes = [self.classes.name_of(objects.names[i]) for i in kept]
            outlines = [objects.outlines[i] if objects.outlines else None for i in kept]
            instances = (
                scene.instance(o, box, is_stored) for o, box in zip(outlines, boxes, strict=True)
            )
        if layout.has_boxes:
            fractions = (boxes / np.array([width, height] * 2, np.float64)).astype(np.float32)
            features |= {
                key: np.ascontiguousarray(side)
                for key, side in zip(BOX_KEYS, fractions.T, strict=True)
            }
            features[layouts.BOX_LABEL] = np.array(numbers, np.int64)
            features[layouts.BOX_TEXT] = list(map(_utf8, encoded.classes))
            for name in self.object_extras:
                given = (objects.extras or {}).get(name) or [0] * len(objects.boxes)
                values = [given[i] for i in kept]
                if name == "view":
                    features[OBJECT_PREFIX + name] = [_utf8(str(value or "")) for value in values]
                else:
                    scale = _area_scale(scene) if name == "area" else 1
                    stored = np.array(values, np.float32 if name == "area" else np.int64) * scale
                    features |= feature_of(OBJECT_PREFIX + name, stored)
            if layout.has_instances:
                features[layouts.INSTANCE_MASK] = [encode(mask, "png") for mask in instances]
        if not layout.has_masks:
            return
        if item.mask is not None:
            stored = read_ref(item.mask)
            indices = load_indices(stored) if isinstance(stored, bytes) else stored
            is_flat = indices.ndim == 3 and indices.shape[2] == 1
            mask = scene.mask(
                to_classes(indices[..., 0] if is_flat else indices, self.options.mask_colours)
            )
        elif item.objects is None or layout.has_boxes:
            raise ImageError("no mask")
        else:
            mask = scene.mask(np.zeros(scene.image.source_size, np.uint16))
            # Small objects are drawn last, so that they are not hidden.
            for number, inside in sorted(
                zip(numbers, instances, strict=True), key=lambda pair: -int(pair[1].sum())
            ):
                mask[inside != 0] = number
            mask = to_classes(mask, None)
        features[layout.mask] = [encode(mask, "png")]
        if layout.mask_format:
            features[layout.mask_format] = [b"png"]


def _area_scale(scene: Scene) -> float:
    return math.prod(
        (axis.end - axis.begin) / (axis.stop - axis.start) for axis in (scene.plan.y, scene.plan.x)
    )
