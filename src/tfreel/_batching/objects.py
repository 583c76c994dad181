"""The fields with one entry an object, as far as the core can read and move them."""

from dataclasses import dataclass
from typing import Any

from tfreel import _native
from tfreel._batching.fields import Selection
from tfreel._native import ColumnKind
from tfreel._schema.boxes import Boxes
from tfreel._schema.keypoints import Keypoints
from tfreel._schema.kinds import Field, Sequence, Text
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Mask

_KINDS = {"int64": ColumnKind.INTS, "float32": ColumnKind.FLOATS}


def _column_kind(field: Field) -> ColumnKind | None:
    if isinstance(field, Label):
        return ColumnKind.INTS if field.multiple and field.dtype == "int64" else None
    if isinstance(field, Array) and (field.shape, field.encoding) == ((None,), "values"):
        return None if field.shape_key else _KINDS.get(field.dtype or "")
    return ColumnKind.BYTES if isinstance(field, Sequence) and field.item == Text() else None


@dataclass(frozen=True)
class NativeObjects:
    spec: _native.ObjectColumns
    keys: list[str]  # in the order in which the core gives them
    text_keys: list[str]

    def columns(self, job: _native.Job, view: int) -> dict[str, list[Any]] | None:
        """None if some text is not UTF-8."""
        rows = [row or [()] * len(self.keys) for row in job.objects(view)]
        columns = dict(zip(self.keys, map(list, zip(*rows, strict=True)), strict=True))
        try:
            texts = {k: [[t.decode() for t in row] for row in columns[k]] for k in self.text_keys}
        except UnicodeDecodeError:
            return None
        return columns | texts


def native_objects(selection: Selection, moves: list[bool]) -> NativeObjects | None:
    """`moves` tells of each view whether its steps move anything."""
    schema, spatial = selection.schema, selection.spatial
    boxes, points = schema.get(spatial.boxes or ""), schema.get(spatial.points or "")
    if not isinstance(boxes, Boxes) or spatial.pictures[:1] != (schema.roles.get("image"),):
        return None
    instances = [key for key in spatial.instances[:1] if key in spatial.parallel]
    items = [getattr(schema[key], "item", None) for key in instances]
    are_files = all(isinstance(item, Mask) and item.encoding == "encoded" for item in items)
    own = [key for key in (spatial.boxes, spatial.points, *instances) if key]
    rest = (key for key in spatial.parallel if key not in own and key.isprintable())
    kinds = {key: kind for key in rest if (kind := _column_kind(schema[key])) is not None}
    fields = [_native.Column(key, kind, 0) for key, kind in kinds.items()]
    if not (are_files and all(map(str.isprintable, [*boxes.keys, *own]))):
        return None
    points = points if isinstance(points, Keypoints) else Keypoints()
    spec = _native.ObjectColumns(
        boxes.keys,
        _native.BoxOrder[boxes.order.upper()],
        boxes.fractions,
        fields,
        points.keys,
        points.count,
        spatial.flip_order or (),
        next(iter(instances), ""),
        moves,
    )
    texts = [key for key, kind in kinds.items() if kind == ColumnKind.BYTES]
    return NativeObjects(spec, [*own, *kinds], texts)
