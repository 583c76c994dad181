"""A dataset's records in the one form that every exporter takes."""

import base64
import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.preview import class_name
from tfreel._errors import DataError, ImageError, RecordLocation, Skip, UsageError
from tfreel._export.orientation import without_orientation
from tfreel._images.codec import encode
from tfreel._packing.classes import reserves_zero
from tfreel._packing.relayout import kept_keys
from tfreel._packing.rewriter import stored_picture
from tfreel._records.example import Features
from tfreel._schema.keypoints import POINT_COUNTS
from tfreel._schema.kinds import Label
from tfreel._schema.layouts import OBJECT_PREFIX
from tfreel._schema.spatial import Spatial

_TAKEN = ("image", "mask", "label", "filename", "split")
_TAKEN_WITH_BOXES = ("id", "file_name", "height", "width", "objects")
_TAKEN_BY_OBJECTS = ("id", "image_id", "category_id", "bbox", "segmentation")


class Record(NamedTuple):
    name: str
    files: dict[str, bytes]  # by column: "image", or the keys of several; and "mask"
    label: Any  # a class's name, a list of names, a target, or None
    fields: dict[str, Any]
    size: tuple[int, int] = (0, 0)  # this and what follows only with boxes
    source_id: str = ""
    boxes: Any = ()
    # An entry for each box, by the name that COCO gives it.
    objects: Mapping[str, Any] = MappingProxyType({})


def plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class RecordReading:
    def __init__(self, data: Dataset) -> None:
        self.data, self.schema = data, data.schema
        self.spatial = Spatial.of(self.schema, list(self.schema))
        if not self.spatial.images:
            raise UsageError(
                f"{data!r} holds no images of known shape. `tfreel cat` prints any records; "
                "--shape describes raw pixels."
            )
        self.classes = data.classes
        taken = _TAKEN + (_TAKEN_WITH_BOXES if self.spatial.boxes else ())
        self.kept = {f"source_{k}" if k in taken else k: k for k in kept_keys(self.schema)}
        caption = self.schema.roles.get("caption")
        self.caption = next((column for column, key in self.kept.items() if key == caption), None)
        self.object_keys = self._object_keys()

    @property
    def label_kind(self) -> str | None:
        if not (field := self.schema.get(self.schema.roles.get("label", ""))):
            return None
        return "targets" if not isinstance(field, Label) else "tags" if field.multiple else "labels"

    @property
    def annotations(self) -> list[str]:
        """What the records are for. A format that cannot hold one of these is refused."""
        has = {
            self.label_kind: True,
            "boxes": self.spatial.boxes,
            "class masks": self.spatial.masks,
            "several images": self.spatial.images[1:],
        }
        return [name for name, found in has.items() if name and found]

    @property
    def first_class(self) -> int:
        """1 if class 0 is only a background's place."""
        return int(reserves_zero(self.data))

    def pack_options(self) -> dict[str, Any]:
        image: Any = self.schema[self.spatial.images[0]]
        options = {
            "encode": None if image.encoding == "encoded" else "raw",
            "channels": image.channels if image.channels in (1, 4) else None,
            "depth": 16 if image.dtype == "uint16" else None,
        }
        return {name: value for name, value in options.items() if value}

    def _file(self, key: str, features: Features, place: RecordLocation) -> bytes:
        picture = stored_picture(self.schema, key, features, place)
        if not len(picture):
            raise ImageError("it has no image")
        if not isinstance(picture, bytes):
            return encode(picture, "png")
        is_annotated = self.spatial.boxes or self.spatial.masks
        return without_orientation(picture) if is_annotated else picture

    def _label(self, features: Features, place: RecordLocation) -> Any:
        key = self.schema.roles.get("label")
        label = plain(self.schema.read(key, features, place)) if key else None
        if self.label_kind == "targets" or label is None:
            return label
        named = [class_name(self.classes, n) for n in np.atleast_1d(label).tolist() if n >= 0]
        return named if isinstance(label, list) else next(iter(named), None)

    def read(self, index: int) -> Record | Skip:
        try:
            return self._record(index, *reader_of(self.data).features(index))
        except DataError as error:
            reason = str(error).replace("Use --encode raw", "Read it with tfreel.open")
            return Skip(f"record {index}", reason)

    def _record(self, index: int, features: Features, place: RecordLocation) -> Record:
        schema, spatial = self.schema, self.spatial
        name = schema.read(schema.name_key, features, place) if schema.name_key else None
        columns = spatial.images if len(spatial.images) > 1 else ("image",)
        files = {
            c: self._file(key, features, place)
            for c, key in zip(columns, spatial.images, strict=True)
        }
        if spatial.masks:
            files["mask"] = encode(schema.read(spatial.masks[0], features, place), "png")
        fields = {column: schema.read(key, features, place) for column, key in self.kept.items()}
        record = Record(name or f"{index:06}", files, self._label(features, place), fields)
        if not spatial.boxes:
            return record
        boxes = schema.read(spatial.boxes, features, place).astype(float)
        objects = {own: schema.read(key, features, place) for own, key in self.object_keys.items()}
        return record._replace(
            size=schema.picture_size(features, place),
            source_id=(features.get("image/source_id") or [b""])[0].decode(errors="replace"),
            boxes=boxes,
            objects={"category_id": np.ones(len(boxes), np.int64)}
            | {k: v for k, v in objects.items() if v is not None and len(v) == len(boxes)},
        )

    def _object_keys(self) -> dict[str, str]:
        """What is known of each box, by the name that COCO's annotation gives it."""
        keys = {}
        for key in self.spatial.parallel:
            name = key.removeprefix(OBJECT_PREFIX)
            if key == self.schema.roles.get("box_labels"):
                keys["category_id"] = key
            elif key in self.spatial.instances[:1]:
                keys["segmentation"] = key
            elif key == POINT_COUNTS and self.spatial.points:
                keys["num_keypoints"] = key
            elif key not in self.spatial.instances and name != "class/text":
                name = f"source_{name}" if name in _TAKEN_BY_OBJECTS else name
                keys["iscrowd" if name == "is_crowd" else name] = key
        return keys
