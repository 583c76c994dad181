"""Which fields a loader reads and delivers, and how their values become one batch."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.columns import is_regular
from tfreel._errors import DataError, UsageError
from tfreel._loading.pipeline import Pipeline
from tfreel._schema.kinds import Array, Label
from tfreel._schema.schema import Schema
from tfreel._schema.spatial import Spatial
from tfreel._schema.spatial_kinds import Boxes, Image

INDEX, VALID = "_index", "_valid"


def _tuple_names(schema: Schema) -> list[str]:
    roles = schema.roles
    images = schema.keys_of(Image) or [roles[role] for role in ("image",) if role in roles]
    for targets in (["label"], ["boxes", "box_labels"], ["mask"], ["boxes"], []):
        if all(role in roles for role in targets) and (images or targets):
            return images + [roles[role] for role in targets]
    raise UsageError(
        "These records have no image or label. Name the tuple's parts with fields=[...]."
    )


class Selection:
    """`names` are delivered (None: whatever the samples hold), and `keys` are read for them."""

    def __init__(
        self, schema: Schema, fields: Sequence[str] | None, as_tuple: bool, pipeline: Pipeline
    ) -> None:
        self.schema, self._pipeline = schema, pipeline
        if not isinstance(fields, Iterable | None):
            raise UsageError(f"fields is a list such as ['image', 'label'], not {fields!r}.")
        # The boxes stand for the features that they are made of.
        boxes = {key: field for key, field in schema.items() if isinstance(field, Boxes)}
        parts = {part for key, field in boxes.items() for part in field.keys if part != key}
        everything = [key for key in schema if key not in parts]
        self.names = [fields] if isinstance(fields, str) else fields and list(fields)
        if self.names is None and as_tuple:
            self.names = _tuple_names(schema)
        if self.names == []:
            raise UsageError("fields is empty. Leave it out to get all of them.")
        asked = [n for n in self.names or everything if n not in (INDEX, VALID)]
        # A function may read a field that is not delivered, or make one that is not stored.
        keys = [schema.key_of(n) for n in asked if n in schema or not pipeline.has_functions]
        if pipeline.has_functions:
            is_made = len(keys) < len(asked)
            pictures = schema.keys_of(Image) if is_made else []
            scalars = [
                k
                for k in everything
                if k not in schema.object_keys and not isinstance(schema[k], Image | Boxes)
            ]
            keys += pictures + scalars
        if pipeline.folds and any(key in schema.object_keys for key in keys):
            keys += boxes  # a crop drops these with their boxes
        keys += [schema.key_of(name) for fold in pipeline.folds for name in fold.swap or ()]
        self.keys = list(dict.fromkeys(keys))
        self.spatial = Spatial.of(schema, self.keys)
        if pipeline.folds:
            self.spatial.check_movable()
        if pipeline.folds or pipeline.normalize:
            self.check_has_pictures()

    def check_has_pictures(self) -> None:
        if self._pipeline.has_functions:  # one of them may give the pixels their shape
            return
        key = self.schema.roles.get("image")
        if key in self.keys and not isinstance(self.schema[key], Image):
            raise UsageError(
                f"{key!r} holds pixels of unknown shape, so it cannot be transformed. Open it with "
                f"schema={{{key!r}: tfreel.Image(shape=(height, width, channels))}}; "
                "`tfreel inspect` lists the shapes that fit."
            )

    def is_delivered(self, key: str) -> bool:
        roles = self.schema.roles
        return self.names is None or any(key in (name, roles.get(name)) for name in self.names)

    def is_stacked(self, key: str, values: list[Any]) -> bool:
        """Decided by the field where there is one, so that every batch has the same type."""
        field = self.schema.get(key)
        is_numeric = all(isinstance(v, np.ndarray | np.generic | int | float) for v in values)
        if key in self.schema.object_keys or isinstance(field, Boxes):
            return is_numeric and self._pipeline.pads_boxes
        if isinstance(field, Image):
            return not field.optional and all(hasattr(value, "__array__") for value in values)
        if isinstance(field, Array | Label) and not is_regular(field):
            return False
        return is_numeric and len({np.shape(value) for value in values}) == 1

    def stack(self, key: str, values: list[Any], into: Any, places: Any) -> NDArray[Any]:
        """Uses `into` if the values fit it; many of them are its own rows already."""
        shapes = [tuple(np.shape(value)) for value in values]
        odd = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), None)
        if odd is not None:
            raise UsageError(
                f"The images in {key!r} differ in size, so they do not make one batch: {shapes[0]} "
                f"in {places(0)}, but {shapes[odd]} in {places(odd)}. Add "
                "transform=[tfreel.transforms.Resize((224, 224))], or a crop, or pack with --size."
            )
        if isinstance(into, np.ndarray) and into.ndim > 1 and into.shape[1:] == shapes[0]:
            for row, value in enumerate(values):
                if not np.may_share_memory(value, into):
                    into[row] = value
            return into
        field = self.schema.get(key)
        stacked = np.array([np.asarray(value) for value in values])
        is_scalar = isinstance(values[0], int | float) and isinstance(field, Array)
        same_kind = is_scalar and np.dtype(getattr(field, "dtype", None)).kind == stacked.dtype.kind
        return stacked.astype(getattr(field, "dtype", None)) if same_kind else stacked


def hot_vectors(labels: Any, count: int) -> NDArray[np.float32]:
    """One-hot, or multi-hot where a row has several labels. An unlabelled row is all zeros."""
    vectors = np.zeros((len(labels), count), np.float32)
    if isinstance(labels, np.ndarray):
        rows, numbers = np.arange(len(labels)), labels
    else:
        lists = [np.atleast_1d(-1 if label is None else label) for label in labels]
        rows = np.repeat(np.arange(len(lists)), [len(labels) for labels in lists])
        numbers = np.concatenate(lists).astype(np.int64)
    if len(numbers) and numbers.max() >= count:
        raise DataError(f"The label {numbers.max()} is not among the {count} classes.")
    vectors[rows[numbers >= 0], numbers[numbers >= 0]] = 1
    return vectors
