"""A source whose images are rows of arrays."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import DataError, UsageError
from tfreel._schema.kinds import Array, Text
from tfreel._sources.items import Item
from tfreel._sources.source import Source

MAX_INFLATED = 16 << 30


class Part(NamedTuple):
    start: int
    images: NDArray[Any]
    labels: NDArray[Any] | None
    split: str | None
    names: list[str] | None
    fields: dict[str, NDArray[Any]]


class ArraySource(Source):
    """Items are made on demand, so that adding a million rows costs one call."""

    parts: tuple[Part, ...] = ()

    def part_of(self, index: int) -> Part:
        return next(part for part in reversed(self.parts) if part.start <= index)

    def names_of(self, part: Part, rows: list[int]) -> list[str]:
        if part.names:
            return [part.names[row] for row in rows]
        return [f"{part.split or 'image'}_{row:05}" for row in rows]

    def given_item(self, index: int) -> Item:
        part = self.part_of(index)
        row = index - part.start
        label = None if part.labels is None else part.labels[row].item()
        if not (label is None or isinstance(label, float)):
            label = str(label)
        fields = {key: _stored(values[row]) for key, values in part.fields.items()}
        name = self.names_of(part, [row])[0]
        return Item(name, np.asarray(part.images[row]), label, part.split, fields)

    def add_rows(self, where: str, part: Part) -> None:
        images, labels = _as_images(part.images, where, self), _as_labels(part.labels, where, self)
        for values in (labels, part.names, *part.fields.values()):
            if values is not None and len(values) != len(images):
                raise DataError(
                    f"{where} has {len(images):,} images, but {len(values):,} labels or values."
                )
        is_target = labels is not None and labels.dtype.kind == "f"
        if labels is not None and self.label_kind and is_target != (self.label_kind == "target"):
            raise DataError(f"{where}: one split has whole numbers as labels, another decimals.")
        first = self.parts[0].images if self.parts else images
        if (first.dtype, first.shape[3]) != (images.dtype, images.shape[3]):
            raise DataError(f"{where}: its images differ from the others in type or channels.")
        codes = self._stratum_codes(labels, len(images))
        split = self.splits.setdefault(part.split, len(self.splits))
        fields = {key: self._declared(key, values) for key, values in part.fields.items()}
        self.parts += (part._replace(start=len(self), images=images, labels=labels, fields=fields),)
        self.stratum_codes.frombytes(codes.tobytes())
        self.split_codes.frombytes(np.full(len(images), split, np.int32).tobytes())
        self.sizes.frombytes(np.full(len(images), images[:1].nbytes, np.int64).tobytes())
        self.holds_arrays, self.is_shared = True, False
        self.digest.update(repr((part.split, images.shape)).encode() + codes.tobytes())

    def _stratum_codes(self, labels: NDArray[Any] | None, count: int) -> NDArray[np.int32]:
        if labels is None or labels.dtype.kind == "f":
            if labels is not None:
                self.label_kind = "target"
            return np.full(count, self.strata.setdefault(None, len(self.strata)), np.int32)
        found, positions = np.unique(labels, return_inverse=True)
        names = [str(label) for label in found.tolist()]
        self.label_kind, self.is_numbered = "class", labels.dtype.kind != "U"
        self.class_names.update(names)
        codes = [self.strata.setdefault(name, len(self.strata)) for name in names]
        return np.array(codes, np.int32)[positions]

    def _declared(self, key: str, values: NDArray[Any]) -> NDArray[Any]:
        """The values in a type that a record can hold."""
        self.field_counts[key] += len(values)
        if values.dtype.kind == "U":
            self.declare(key, Text())
            return values
        dtype = "float32" if values.dtype.kind == "f" else "int64"
        self.declare(key, Array(values.shape[1:], dtype, "values"))
        return values.astype(dtype)


def _stored(value: Any) -> Any:
    return [value.encode()] if isinstance(value, str) else value.reshape(-1)


def as_text(values: NDArray[Any]) -> NDArray[Any]:
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values


def _as_images(images: NDArray[Any], where: str, source: Source) -> NDArray[Any]:
    if images.ndim not in (3, 4) or images.dtype.kind not in "uif" or not images.size:
        raise UsageError(
            f"{where} holds {images.dtype} of shape {images.shape}. Images are numbers of shape "
            "(count, height, width) or (count, height, width, channels); reshape it first."
        )
    if images.ndim == 4 and images.shape[1] in (1, 3, 4) and images.shape[3] > 4:
        source.note(f"{where} has its channels first; they were moved last.")
        images = images.transpose(0, 2, 3, 1)
    return images[..., None] if images.ndim == 3 else images


def _is_one_hot(labels: NDArray[Any]) -> bool:
    if labels.ndim != 2 or labels.dtype.kind in "SU":
        return False
    return bool(np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all())


def _as_labels(labels: NDArray[Any] | None, where: str, source: Source) -> NDArray[Any] | None:
    if labels is None or source.options.wants_labels is False:
        return None
    if labels.dtype.kind not in "biufSU" or not labels.ndim:
        raise UsageError(f"{where}: its labels must be numbers or text, one an image.")
    if math.prod(labels.shape[1:]) != 1:
        if not _is_one_hot(labels):
            raise UsageError(
                f"{where}: its labels have the shape {labels.shape}. "
                "Give one an image, or pass --no-labels."
            )
        source.note("The labels were one-hot, and are stored as class numbers.")
        return labels.argmax(axis=1)
    labels = labels.reshape(-1)
    if labels.dtype.kind in "SU":
        return as_text(labels)
    is_whole = labels.dtype.kind != "f" or (np.isfinite(labels).all() and (labels % 1 == 0).all())
    return labels.astype(np.int64 if is_whole else np.float32)
