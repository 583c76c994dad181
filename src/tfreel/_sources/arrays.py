"""A source whose images are rows of arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import DataError, UsageError
from tfreel._schema.kinds import Array, Text
from tfreel._sources.items import Item, Source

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

    def item(self, index: int) -> Item:
        part = self.part_of(index)
        row = index - part.start
        label = None if part.labels is None else part.labels[row].item()
        fields = {
            key: [str(values[row]).encode()]
            if values.dtype.kind == "U"
            else values[row].reshape(-1)
            for key, values in part.fields.items()
        }
        label = label if label is None or isinstance(label, float) else str(label)
        return Item(
            self.names_of(part, [row])[0], np.asarray(part.images[row]), label, part.split, fields
        )

    def add_rows(self, where: str, part: Part) -> None:
        images, labels = _as_images(part.images, where, self), _as_labels(part.labels, where, self)
        for values in (labels, part.names, *part.fields.values()):
            if values is not None and len(values) != len(images):
                raise DataError(
                    f"{where} has {len(images):,} images, but {len(values):,} labels or values."
                )
        first = self.parts[0].images if self.parts else images
        if (first.dtype, first.shape[3]) != (images.dtype, images.shape[3]):
            raise DataError(f"{where}: its images differ from the others in type or channels.")
        strata, codes = [None], np.zeros(len(images), int)
        if labels is not None and labels.dtype.kind == "f":
            self.label_kind = "target"
        elif labels is not None:
            found, codes = np.unique(labels, return_inverse=True)
            strata = [str(label) for label in found.tolist()]  # type: ignore[misc]
            self.label_kind, self.is_numbered = "class", labels.dtype.kind != "U"
            self.class_names.update(map(str, strata))
        known = np.array([self.strata.setdefault(s, len(self.strata)) for s in strata], np.int32)
        split = self.splits.setdefault(part.split, len(self.splits))
        fields = {
            k: v if v.dtype.kind == "U" else v.astype("float32" if v.dtype.kind == "f" else "int64")
            for k, v in part.fields.items()
        }
        for key, values in fields.items():
            is_text = values.dtype.kind == "U"
            self.declare(
                key, Text() if is_text else Array(values.shape[1:], values.dtype.name, "values")
            )
            self.field_counts[key] += len(images)
        self.parts += (part._replace(start=len(self), images=images, labels=labels, fields=fields),)
        self.stratum_codes.frombytes(known[codes].tobytes())
        self.split_codes.frombytes(np.full(len(images), split, np.int32).tobytes())
        self.sizes.frombytes(np.full(len(images), images[:1].nbytes, np.int64).tobytes())
        self.holds_arrays, self.is_shared = True, False
        self.digest.update(repr((part.split, images.shape)).encode() + codes.tobytes())


def _as_images(images: NDArray[Any], where: str, source: Source) -> NDArray[Any]:
    if images.ndim not in (3, 4) or images.dtype.kind not in "uif" or not images.size:
        raise UsageError(
            f"{where} holds {images.dtype} of shape {images.shape}. Images are numbers of shape "
            "(count, height, width) or (count, height, width, channels); reshape it first."
        )
    if (
        images.ndim == 4
        and images.shape[1] in (1, 3, 4)
        and images.shape[3] > max(4, images.shape[1])
    ):
        source.note(f"{where} has its channels first; they were moved last.")
        images = images.transpose(0, 2, 3, 1)
    return images[..., None] if images.ndim == 3 else images


def _as_labels(labels: NDArray[Any] | None, where: str, source: Source) -> NDArray[Any] | None:
    if labels is None or source.options.wants_labels is False:
        return None
    labels = labels.reshape(len(labels), -1)
    if labels.shape[1] > 1:
        if labels.dtype.kind in "SU" or not (
            np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()
        ):
            raise UsageError(
                f"{where}: its labels have shape {labels.shape}. Give one a row, or pass --no-labels."
            )
        source.note("The labels were one-hot, and are stored as class numbers.")
        return labels.argmax(axis=1)
    labels = labels[:, 0]
    if labels.dtype.kind in "SU":
        return np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
    is_whole = labels.dtype.kind != "f" or (np.isfinite(labels).all() and (labels % 1 == 0).all())
    return labels.astype(np.int64 if is_whole else np.float32)
