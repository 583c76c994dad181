"""How samples become the fields of a batch, and those the batch that the caller gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._batching.fields import SIZE, VALID, Selection
from tfreel._batching.padding import pad_samples
from tfreel._batching.reading import Columns
from tfreel._batching.sent import SentImages
from tfreel._dataset.columns import is_regular
from tfreel._dataset.mixture import SOURCE
from tfreel._errors import DataError, UsageError
from tfreel._sampling.sampler import BatchRequest
from tfreel._schema.boxes import Boxes
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image
from tfreel._seeds import key_for
from tfreel._transforms.base import INDEX, Sample, name_of
from tfreel._transforms.mixing import mix_images, mix_labels
from tfreel._transforms.program import Program
from tfreel._transforms.stages import ViewList

Batch = tuple[Any, ...] | dict[str, Any]


def _mapped(function: Callable[[Any], Any], views: type, value: Any) -> Any:
    if isinstance(value, list) and not (value and isinstance(value[0], str | bytes)):
        parts = [_mapped(function, views, part) for part in value]
        return views(parts) if isinstance(value, ViewList) else parts
    is_array = hasattr(value, "shape") and not isinstance(value, np.generic)
    return function(value) if is_array else value


def map_arrays(function: Callable[[Any], Any], batch: Batch, views: type = ViewList) -> Batch:
    """Through the lists in which views, and fields of varying length, come.

    It makes no cycle of references, which would hold the batch until the collector runs.
    """
    if isinstance(batch, dict):
        return {name: _mapped(function, views, value) for name, value in batch.items()}
    return tuple(_mapped(function, views, value) for value in batch)


def _is_numeric(value: Any) -> bool:
    """A tensor that a function has left counts too, and text that NumPy has wrapped does not."""
    is_array = hasattr(value, "__array__") and not isinstance(value, str | bytes)
    return isinstance(value, int | float) or (is_array and hasattr(value, "shape"))


@dataclass(frozen=True)
class BatchOptions:
    batch_size: int
    channels_first: bool
    hot_classes: int | None  # how long the label vectors are, if labels become vectors
    marks_validity: bool
    reduced_decode: bool
    pad_to_multiple: int | None
    allows_any_sizes: bool = False  # pictures that make no one array then come as a list


def hot_vectors(labels: Any, count: int) -> NDArray[np.float32]:
    """One-hot, or multi-hot where a row has several labels. An unlabelled row is all zeros."""
    if getattr(labels, "shape", ())[1:] == (count,) and labels.dtype.kind == "f":
        return labels.astype(np.float32)  # a function has made them vectors already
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


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_equal, first, second))
    is_float = getattr(first, "dtype", np.dtype(type(first))).kind == "f"
    return first is second or np.array_equal(first, second, equal_nan=is_float)


class Collator:
    def __init__(self, selection: Selection, program: Program, options: BatchOptions) -> None:
        self._selection, self._program, self._options = selection, program, options
        self._schema, self._spatial = selection.schema, selection.spatial
        self._pads_boxes, self._has_functions = program.pads_boxes, program.has_functions

    def _is_stacked(self, key: str, values: list[Any]) -> bool:
        """Decided by the field where there is one, so that every batch has the same type."""
        field = self._schema.get(key)
        is_numeric = all(map(_is_numeric, values))
        if key in self._spatial.instances:
            return False
        if key in self._schema.object_keys or isinstance(field, Boxes):
            return is_numeric and self._pads_boxes
        if isinstance(field, Image):
            return not field.optional and all(hasattr(value, "__array__") for value in values)
        if isinstance(field, Array | Label) and not is_regular(field):
            return False
        return is_numeric and len({tuple(np.shape(value)) for value in values}) == 1

    def _stack(self, key: str, values: list[Any], into: Any, request: BatchRequest) -> Any:
        """Uses `into` if the values fit it; many of them are its own rows already."""
        shapes = [tuple(np.shape(value)) for value in values]
        odd = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), None)
        if odd is not None and self._options.allows_any_sizes:
            return values
        if odd is not None:
            first, other = (request.records.place(int(request.rows[i])) for i in (0, odd))
            raise UsageError(
                f"The images in {key!r} differ in size, so they do not make one batch: {shapes[0]} "
                f"in {first}, but {shapes[odd]} in {other}. Add "
                "transform=[tfreel.transforms.Resize((224, 224))], a crop, or pad_to_multiple=32."
            )
        is_picture = isinstance(into, np.ndarray) and into.ndim > 1 and into.shape[1:] == shapes[0]
        if is_picture and all(value.dtype == into.dtype for value in values):
            for row, value in enumerate(values):
                if not np.may_share_memory(value, into):
                    into[row] = value
            return into
        field = self._schema.get(key)
        stacked = np.array([np.asarray(value) for value in values])
        is_scalar = isinstance(values[0], int | float) and isinstance(field, Array)
        same_kind = is_scalar and np.dtype(getattr(field, "dtype", None)).kind == stacked.dtype.kind
        return stacked.astype(getattr(field, "dtype", None)) if same_kind else stacked

    def columns(self, request: BatchRequest, samples: list[Sample], filled: Columns) -> Columns:
        """`filled` has the arrays in which a field's values may already lie."""
        columns: Columns = {}
        if multiple := self._options.pad_to_multiple:
            filled = filled | pad_samples(
                samples, self._spatial, multiple, self._options.channels_first
            )
        keys = dict.fromkeys(key for sample in samples for key in sample)
        for key in filter(self._selection.is_delivered, keys):
            values = [sample.get(key) for sample in samples]
            if isinstance(sent := filled.get(key), SentImages):
                columns[key] = sent.with_rows(values)
            elif all(isinstance(value, ViewList) for value in values):
                views = zip(*values, strict=True)
                columns[key] = ViewList(self._stack(key, list(v), None, request) for v in views)
            elif self._is_stacked(key, values):
                columns[key] = self._stack(key, values, filled.get(key), request)
            else:
                columns[key] = [v.item() if isinstance(v, np.character) else v for v in values]
        return columns

    def joined(self, views: Sequence[Columns], shared: frozenset[str]) -> Columns:
        """A field becomes a list of views if they can differ in it. `shared` ones came before."""
        if not self._program.has_views:
            return views[0]
        joined: Columns = {}
        for key in dict.fromkeys(key for view in views for key in view):
            values = ViewList(view.get(key) for view in views)
            is_shared = key in shared and key not in (*self._spatial.moved, SIZE)
            if is_shared and self._has_functions and not all(_equal(v, values[0]) for v in values):
                raise UsageError(
                    f"A function inside or after Views changes {key!r}, which all views share. "
                    "Let it make a new field instead: that comes as a list, with one for each view."
                )
            joined[key] = values[0] if is_shared else values
        return joined

    def _mix(self, request: BatchRequest, columns: Columns) -> None:
        name, label = name_of(self._program.batch_steps[0]), self._schema.roles.get("label", "")
        images = [columns[key] for key in self._spatial.images if key in columns]
        if not images or any(len(getattr(part, "shape", ())) != 4 for part in images):
            raise UsageError(f"{name} needs images that make one array. Add a crop or a Resize.")
        made = [key for key in columns if key not in self._spatial.stored]
        if label in columns:
            columns[label] = np.asarray(columns[label], np.float32)
        elif label in self._selection.keys and made:
            raise UsageError(
                f"{name} mixes the field {label!r}, and not {made[0]!r}. Keep that name."
            )
        assert request.seeds is not None
        generator = Random(key_for("batch", int(request.seeds[0])))
        is_planar = self._options.channels_first
        size = images[0].shape[2:] if is_planar else images[0].shape[1:3]
        for step in self._program.batch_steps:
            for mix in step._draw(generator, *size):
                for part in images:
                    if isinstance(part, SentImages):
                        part.mixes.append(mix)
                    else:
                        mix_images(part, mix, is_planar=is_planar)
                if label in columns:
                    columns[label] = mix_labels(columns[label], mix)

    def batch(self, request: BatchRequest, columns: Columns) -> Batch:
        schema, options, names = self._schema, self._options, self._selection.names
        key = schema.roles.get("label", "")
        if key in columns and self._selection.is_delivered(key):
            field = schema[key]
            if options.hot_classes is not None:
                columns[key] = hot_vectors(columns[key], options.hot_classes)
            elif isinstance(field, Label) and field.optional and not field.multiple:
                columns[key] = np.array([-1 if n is None else n for n in columns[key]], np.int64)
            elif getattr(field, "dtype", None) == "float64" and isinstance(
                columns[key], np.ndarray
            ):
                columns[key] = columns[key].astype(np.float32)  # which is what a loss takes
        if self._program.batch_steps:
            self._mix(request, columns)
        has_fillers = request.valid is not None and not request.valid.all()
        if VALID in (names or ()) or options.marks_validity or has_fillers:
            columns[VALID] = np.ones(len(request), bool) if request.valid is None else request.valid
        if mixture := self._selection.mixture:
            columns[SOURCE] = mixture.sources(request.indices)
        if names is None:
            return columns
        columns[INDEX] = request.indices
        try:
            values = [columns[n if n in columns else schema.roles.get(n, n)] for n in names]
        except KeyError as error:
            raise UsageError(f"No field {error} is stored, or made by a transform.") from None
        if self._selection.as_tuple:
            return tuple(values)
        added = {n: columns[n] for n in (SIZE, SOURCE, VALID) if n in columns and n not in names}
        return dict(zip(self._selection.titles or (), values, strict=True)) | added
