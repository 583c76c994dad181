"""What `unpack` notes beside an export, so that `pack` reads it back exactly."""

import base64
import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tfreel._errors import DataError
from tfreel._json import load_json
from tfreel._schema.keypoints import Keypoints
from tfreel._schema.kinds import Bytes, Field, Json, Sequence
from tfreel._schema.numbers import Array, Label
from tfreel._schema.schema import field_from_json, field_to_json
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.tree import Entry, Tree
from tfreel._sources.items import Item, Objects
from tfreel._sources.refs import read_ref

NOTES = ".tfreel-export.json"
UNFINISHED = ".tfreel-unfinished/names.json"  # of what lies, or is about to, at the top
_SIDES = ("xmin", "ymin", "xmax", "ymax")


def plain(value: Any) -> Any:
    """Returns a value as JSON can hold it."""
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, np.ndarray) and (value.dtype.kind == "c" or 0 in value.shape[:-1]):
        return plain(value.tobytes()) | {"shape": value.shape}
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value) if value == value else None
    return value


def _restored(field: Field, cell: Any) -> Any:
    """The reverse of `plain`, for a value of that field."""
    if isinstance(field, Json) or (cell is None and field.optional):
        return cell
    if isinstance(cell, Entry):  # Parquet's reader takes any image for a column of them
        return read_ref(cell.ref)
    if isinstance(cell, dict):
        data = base64.b64decode(cell["base64"])
        is_array = isinstance(field, Array)
        return np.frombuffer(data, field.dtype).reshape(cell["shape"]) if is_array else data  # type: ignore[attr-defined]
    if isinstance(field, Sequence):
        is_numeric = any(isinstance(entry, int | float) for entry in cell) and not field.item
        return np.array(cell) if is_numeric else [_restored(field.item or Bytes(), c) for c in cell]
    return np.array(cell, field.dtype) if isinstance(field, Array) else cell


class Column(NamedTuple):
    key: str  # in the dataset
    field: Field


@dataclass
class ExportNotes:
    classes: list[str] | None = None  # without a background's place holder
    background: str | None = None  # that place holder, which some boxes may have after all
    label: Field | None = None
    caption: str | None = None
    points: Field | None = None
    pictures: dict[str, Column] = field(default_factory=dict)  # the image is the first
    fields: dict[str, Column] = field(default_factory=dict)
    objects: dict[str, Column] | None = None  # their further properties, if there are boxes
    as_json: list[str] = field(default_factory=list)  # the columns that hold JSON text

    def to_json(self) -> str:
        return json.dumps(vars(self), default=field_to_json, indent=1)

    @classmethod
    def read(cls, tree: Tree) -> "ExportNotes | None":
        if tree.get(UNFINISHED):
            raise DataError(
                f"{tree.root} is unfinished: an unpack is writing it, or was interrupted. "
                "Running the same `tfreel unpack` command again completes it."
            )
        if not (entry := tree.get(NOTES)):
            return None
        try:
            content = load_json(tree.read(entry))
            for name in ("label", "points"):
                content[name] = content[name] and field_from_json(content[name])
            for name in ("pictures", "fields", "objects"):
                for column, (key, kind) in (content[name] or {}).items():
                    content[name][column] = Column(key, field_from_json(kind))
            return cls(**content)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise DataError(f"{tree.shown(NOTES)} is damaged ({error}). Delete it.") from None

    def declare(self, source: SourceBuilder) -> None:
        source.image_key = next(iter(self.pictures.values())).key
        source.pictures |= dict(self.pictures.values())
        source.caption_key, source.has_boxes = self.caption, self.objects is not None
        source.add_classes(self.classes or ())
        for key, kind in self.fields.values():
            source.fields.declare(key, kind, NOTES)
        source.object_fields |= dict((self.objects or {}).values())
        if isinstance(self.points, Keypoints):
            source.point_names = dict.fromkeys(self.points.names or ())
            source.flip_order = (
                None if self.points.pairs is None else list(self.points._flip_order or ())
            )
        if isinstance(self.label, Array):
            source.label_kind, source.target = "target", self.label
        elif isinstance(self.label, Label):
            source.label_kind = "tags" if self.label.multiple else "class"

    @cached_property
    def _known(self) -> set[str]:
        return set(self.classes or ())

    def _class_name(self, label: Any) -> str | None:
        if isinstance(label, int) and self.classes:
            return self.classes[label] if label >= 0 else None
        return None if label is None else str(label)

    def _label(self, cell: Any) -> Any:
        if isinstance(self.label, Array):
            return _restored(self.label, cell).tolist() if cell is not None else None
        return (
            tuple(map(self._class_name, cell)) if isinstance(cell, list) else self._class_name(cell)
        )

    def _objects(self, cell: Any) -> Objects:
        """Parquet has a list for each property, and the others a dict for each object."""
        if isinstance(cell, dict):
            lists = {name: values for name, values in cell.items() if values is not None}
            cell = [dict(zip(lists, own, strict=True)) for own in zip(*lists.values(), strict=True)]
        boxes = np.array([own.get("bbox") or [own[side] for side in _SIDES] for own in cell], float)
        if cell and "bbox" in cell[0]:
            boxes[:, 2:] += boxes[:, :2]
        stated_classes = (own.get("label", own.get("category")) for own in cell)
        names = [self._class_name(own) or self.background or "" for own in stated_classes]
        extras: dict[str, Any] = {}
        for name, (key, kind) in (self.objects or {}).items():
            blank = math.nan if getattr(kind, "dtype", None) in ("float32", "float64") else None
            extras[key] = [blank if own.get(name) is None else own[name] for own in cell]
            if not any(name in own for own in cell):
                extras[key] = ()
            elif isinstance(getattr(kind, "item", None), Bytes):
                extras[key] = _restored(kind, extras[key])
        stated = (np.reshape(own.get("keypoints") or (), (-1, 3)).tolist() for own in cell)
        points = [dict(zip(getattr(self.points, "names", ()), own, strict=False)) for own in stated]
        outlines: Any = [own.get("segmentation") for own in cell]
        outlines = outlines if any(outlines) else ()
        return Objects(boxes.tolist(), names, extras=extras, outlines=outlines, points=points)

    def add(
        self, row: dict[str, Any], files: dict[str, Entry], split: str | None, source: SourceBuilder
    ) -> None:
        """`files` are its pictures, by column. A column that somebody has added is kept too."""
        (_, image), *others = files.items()
        name = str(row.get("filename") or image.path)
        try:
            row |= {c: load_json(row[c]) for c in self.as_json if row.get(c) is not None}
            fields = {key: _restored(kind, row.get(c)) for c, (key, kind) in self.fields.items()}
            objects = None if self.objects is None else self._objects(row.get("objects") or [])
            label = self._label(row.get("label")) if self.label else None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return source.skip(name, f"unreadable annotation: {error!r}", split)
        known = {*self.fields, *self.pictures, *reserved_columns(self.objects is not None)}
        fields |= source.fields.kinds_in({k: v for k, v in row.items() if k not in known}, name)
        pictures = {self.pictures[column].key: file.ref for column, file in others}
        stated_id = row.get("source_id") if objects else None
        item = Item(
            name, image.ref, label, row.get("split") or split, fields, pictures, objects, stated_id
        )
        for name in sorted(set(item.classes) - source.class_names - self._known - {""}):
            order = source.class_order or []
            source.class_order = [name, *order] if name == self.background else [*order, name]
        source.add(item, sum(f.size for f in files.values()), [f.version for f in files.values()])


def reserved_columns(has_boxes: bool) -> tuple[str, ...]:
    of_boxes = ("id", "source_id", "file_name", "height", "width", "objects")
    return ("image", "mask", "label", "filename", "split", *(of_boxes if has_boxes else ()))
