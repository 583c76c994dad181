"""Which column of an export each field of a dataset becomes, and a record's values in those."""

import re
from collections.abc import Container
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from tfreel._dataset.dataset import Dataset
from tfreel._dataset.preview import class_name
from tfreel._errors import ImageError, UsageError
from tfreel._export.orientation import without_orientation
from tfreel._images.codec import encode, fits_png
from tfreel._schema.conventions import OBJECT_PREFIX, SOURCE_ID
from tfreel._schema.keypoints import FLIP_ORDER, POINT_COUNTS
from tfreel._schema.kinds import Field, Json, Sequence
from tfreel._schema.label_maps import reserves_zero
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image, Mask
from tfreel._schema.record import Record
from tfreel._schema.schema import OWN_IMAGE, OWN_LABEL, OWN_MASK
from tfreel._schema.spatial import Spatial
from tfreel._sources.exported import Column, ExportNotes, plain, reserved_columns

Columns: TypeAlias = dict[str, Any]  # one record; a picture is the bytes of its file
_OF_AN_ANNOTATION = (
    "id",
    "image_id",
    "category_id",
    "category",
    "label",
    "bbox",
    "segmentation",
    "keypoints",
    "xmin",
    "ymin",
    "xmax",
    "ymax",
)


def _storable(key: str, field: Field) -> Field:
    """Returns a field for the same values in a form that a pack can write."""
    if isinstance(field, Array) and field.encoding != "values":
        return Array(
            field.shape,
            field.dtype or "uint8",
            "raw",
            (field.shape and f"{key}/shape") or None,
            optional=field.optional,
        )
    if isinstance(field, Sequence) and isinstance(field.item, Array | Label | Sequence):
        return Json(optional=field.optional)
    return replace(field, names_key=None) if isinstance(field, Label) else field


def _picture_field(field: Image) -> Image:
    plain = replace(field, shape=None, layout="hwc", size_keys=(), encoding="encoded")
    if isinstance(plain, Mask):
        return replace(plain, names=None, channels=None)
    return plain if field.encoding == "encoded" else replace(plain, encoding="raw")


def _free(name: str, taken: Container[str]) -> str:
    while name in taken:
        name = f"source_{name}"
    return name


def _by_object(key: str, values: Any, count: int) -> Any:
    """A flat list may have several numbers for each object."""
    if values is None or len(values) in (0, count):
        return values
    if not count or len(values) % count or not isinstance(values, np.ndarray):
        raise ImageError(f"{key!r} has {len(values)} entries for {count} boxes")
    return values.reshape(count, -1)


class Contents:
    def __init__(self, data: Dataset) -> None:
        schema = self.schema = data.schema
        spatial = self.spatial = Spatial.of(schema, list(schema))
        if getattr(schema.get("box_labels"), "names", None) == ():
            raise UsageError(
                "The image's label and the boxes number their classes apart, and an export has one "
                "list of classes. Drop one of them with `map`, and pack the result first."
            )
        if not spatial.images:
            raise UsageError(
                f"{data!r} holds no images of known shape. `tfreel cat` prints any records; "
                "--shape describes raw pixels."
            )
        self.first_class = int(reserves_zero(schema.class_key, data.classes))  # 0 may hold a place
        self.classes = data.classes
        self.states_splits = False  # which the names of files cannot always do
        self.label = schema[schema.roles["label"]] if "label" in schema.roles else None
        self.label = self.label if isinstance(self.label, Label | Array) else None
        self.points = schema.get(spatial.points or "")
        self._taken = set(reserved_columns(bool(spatial.boxes)))
        self.pictures = self._picture_keys()  # by column, as the next two are
        self.fields = {self._column(key): key for key in self._own_keys()}
        self.objects = self._object_keys()
        caption = schema.roles.get("caption")
        self.caption = next((column for column, key in self.fields.items() if key == caption), None)
        self.unknown: dict[str, None] = {}  # features that the schema has never seen

    def _column(self, name: str) -> str:
        self._taken.add(column := _free(name, self._taken))
        return column

    def _picture_keys(self) -> dict[str, str]:
        """The name of a picture's column is a part of paths, so it has only plain letters."""
        images, masks = self.spatial.images, self.spatial.masks
        usual = {images[0]: "image"} if len(images) == 1 or images[0] == "image" else {}
        usual |= dict.fromkeys(masks[:1], "mask")
        return {
            usual.get(key) or self._column(re.sub(r"\W", "_", key.lower())): key
            for key in self.spatial.pictures
        }

    def _own_keys(self) -> list[str]:
        """Returns the user's fields, which are all but those that a layout makes."""
        schema, boxes = self.schema, self.spatial.boxes
        used = {*self.pictures.values(), *schema.object_keys, *schema.describing, schema.name_key}
        used |= {helper for key in self.pictures.values() for helper in schema[key]._helper_keys()}
        used |= (
            {schema.roles["label"], getattr(self.label, "names_key", None)} if self.label else set()
        )
        used |= {boxes, SOURCE_ID, FLIP_ORDER} if boxes else set()
        return sorted((key for key in schema if key not in used), key=self._taken.__contains__)

    def _object_keys(self) -> dict[str, str]:
        """Returns the objects' further properties, by the names that COCO would give them."""
        schema, spatial = self.schema, self.spatial
        labels = schema.roles.get("box_labels")
        own = {labels, getattr(schema.get(labels or ""), "names_key", None), *spatial.instances[:1]}
        own |= {spatial.points, POINT_COUNTS} if spatial.points else set()
        names = {key: key.removeprefix(OBJECT_PREFIX) for key in spatial.parallel if key not in own}
        taken = {*_OF_AN_ANNOTATION, "iscrowd"}
        return {
            "iscrowd" if name == "is_crowd" else _free(name, taken): key
            for key, name in names.items()
        }

    @property
    def label_kind(self) -> str | None:
        if not isinstance(self.label, Label):
            return "targets" if self.label else None
        return "tags" if self.label.multiple else "labels"

    @property
    def class_names(self) -> list[str]:
        """Those that an export numbers from 0."""
        return (
            self.classes[self.first_class :]
            if self.classes
            else ["object"] * bool(self.spatial.boxes)
        )

    @property
    def annotations(self) -> list[str]:
        """What the records are for. A format that cannot hold one of these is refused."""
        has = {
            self.label_kind: True,
            "boxes": self.spatial.boxes,
            "class masks": self.spatial.masks,
            "several images": self.spatial.pictures[1:] != self.spatial.masks[:1],
        }
        return [name for name, found in has.items() if name and found]

    def pack_options(self) -> dict[str, Any]:
        """Returns what a format without notes needs to give the same pixels again."""
        image: Any = self.schema[self.spatial.images[0]]
        options = {
            "encode": None if image.encoding == "encoded" else "raw",
            "channels": image.channels if image.channels in (1, 4) else None,
        }
        return {name: value for name, value in options.items() if value}

    def notes(self) -> ExportNotes:
        schema: Any = self.schema
        own = {"image": OWN_IMAGE if len(self.spatial.images) == 1 else "image", "mask": OWN_MASK}
        objects = {
            name: Column(key.removeprefix(OBJECT_PREFIX), _storable(key, schema[key]))
            for name, key in self.objects.items()
        }
        return ExportNotes(
            self.class_names or None,
            self.classes[0] if self.classes and self.first_class else None,
            self.label
            and _storable(
                OWN_LABEL,
                replace(self.label, names=None) if isinstance(self.label, Label) else self.label,
            ),
            self.fields.get(self.caption or ""),
            self.points
            and replace(
                schema[self.spatial.points], names=tuple(schema[self.spatial.points]._point_names)
            ),
            {
                c: Column(own.get(c, key), _picture_field(schema[key]))
                for c, key in self.pictures.items()
            },
            {
                column: Column(key, _storable(key, schema[key]))
                for column, key in self.fields.items()
            },
            objects if self.spatial.boxes else None,
        )

    def is_png(self, key: str) -> bool:
        """Whether a picture that is no file becomes a PNG. Otherwise it becomes a .npy."""
        return fits_png(self.spatial.forms[key].dtype, self.spatial.forms[key].channels)

    def _file(self, record: Record, key: str) -> bytes | None:
        picture = record.held(key)
        if not isinstance(picture, bytes):
            return (
                None if picture is None else encode(picture, "png" if self.is_png(key) else "npy")
            )
        return (
            without_orientation(picture)
            if self.spatial.boxes or self.spatial.masks + self.spatial.dense
            else picture
        )

    def _label(self, record: Record) -> Any:
        label = plain(record["label"])
        if self.label_kind == "targets" or label is None:
            return label
        named = [class_name(self.classes, n) for n in np.atleast_1d(label).tolist() if n >= 0]
        return named if isinstance(label, list) else next(iter(named), None)

    def _objects(self, record: Record, has_masks: bool) -> list[dict[str, Any]]:
        """Returns COCO's annotations, with the dataset's own class numbers."""
        spatial, roles = self.spatial, self.schema.roles
        boxes = record[spatial.boxes or ""].astype(float).round(3)
        lists = {"bbox": np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).round(3)}
        lists["category_id"] = (
            record[roles["box_labels"]] if "box_labels" in roles else np.ones(len(boxes), int)
        )
        if spatial.points:
            points = record[spatial.points].astype(float).round(3)
            lists["keypoints"] = points.reshape(len(points), 3 * points.shape[1])
            lists["num_keypoints"] = np.count_nonzero(points[..., 2], axis=1)
        for name, key in self.objects.items():
            lists[name] = _by_object(key, record[key], len(boxes))
        plains = {
            name: plain(v)
            for name, v in lists.items()
            if v is not None and len(v) == len(boxes) > 0
        }
        if has_masks and spatial.instances and (patches := record.held(spatial.instances[0])):
            plains["segmentation"] = [patch.run_lengths() for patch in patches]
        return [dict(zip(plains, own, strict=True)) for own in zip(*plains.values(), strict=True)]

    def columns(self, record: Record, *, has_instance_masks: bool = True) -> Columns:
        """Raises DataError if the record cannot be read."""
        schema = self.schema
        row: Columns = {column: self._file(record, key) for column, key in self.pictures.items()}
        if not next(iter(row.values())):
            raise ImageError("it has no image")
        row["filename"] = (record[schema.name_key] if schema.name_key else None) or record.name
        row |= {"label": self._label(record)} if self.label else {}
        row |= {column: record.held(key) for column, key in self.fields.items()}
        self.unknown |= dict.fromkeys(key for key in record if key not in schema)
        if self.spatial.boxes:
            row["height"], row["width"] = record.size
            stated = record[SOURCE_ID] if SOURCE_ID in schema else None
            row["source_id"] = str(stated) if isinstance(stated, str | int) else None
            row["objects"] = self._objects(record, has_instance_masks)
        return row

    def files(self, row: Columns) -> dict[str, bytes]:
        return {column: row[column] for column in self.pictures if row[column]}

    def as_json(self, row: Columns) -> Columns:
        """Returns all but its pictures and objects, as JSON can hold them."""
        columns = ("filename", *["label"] * bool(self.label), *self.fields)
        columns += ("split",) * self.states_splits
        return {column: plain(row[column]) for column in columns}
