"""Items whose images are rows of arrays."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import DataError, UsageError
from tfreel._images.pixels import has_channels_first
from tfreel._schema.kinds import Field
from tfreel._schema.numbers import DOUBLE
from tfreel._schema.pictures import Image, Mask
from tfreel._schema.schema import OWN_IMAGE, OWN_MASK
from tfreel._schema.values import field_for, fits_float32, narrowest, numbers_field
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.items import Item

MAX_INFLATED = 16 << 30


class Block(NamedTuple):
    """Arrays with a row for each image."""

    images: NDArray[Any]
    labels: NDArray[Any] | None
    split: str | None
    names: list[str] | None
    fields: dict[str, NDArray[Any]]
    masks: NDArray[Any] | None = None

    def names_of(self, rows: list[int]) -> list[str]:
        if self.names:
            return [self.names[row] for row in rows]
        return [f"{self.split or 'image'}_{row:05}" for row in rows]


@dataclass
class ArrayItems:
    """Items are made on demand, so that adding a million rows costs one call."""

    blocks: dict[int, Block] = field(default_factory=dict)  # by the index of the first row

    def block_at(self, index: int) -> tuple[Block, int]:
        """Returns the block with that item, and the index of its first."""
        start = next(start for start in reversed(self.blocks) if start <= index)
        return self.blocks[start], start

    def __getitem__(self, index: int) -> Item:
        block, start = self.block_at(index)
        row = index - start
        label = None if block.labels is None else block.labels[row].item()
        if not (label is None or isinstance(label, float)):
            label = str(label)
        fields = {key: values[row] for key, values in block.fields.items()}
        masks = None if block.masks is None else {OWN_MASK: np.asarray(block.masks[row])}
        image = np.asarray(block.images[row])
        return Item(block.names_of([row])[0], image, label, block.split, fields, masks)


def _stratum_codes(
    source: SourceBuilder, labels: NDArray[Any] | None, count: int
) -> NDArray[np.int32]:
    strata = source.summary.strata
    if labels is None or labels.dtype.kind == "f":
        if labels is not None:
            source.label_kind = "target"
            source.target = source.target if fits_float32(labels) else DOUBLE
        return np.full(count, strata.setdefault(None, len(strata)), np.int32)
    found, positions = np.unique(labels, return_inverse=True)
    names = [str(label) for label in found.tolist()]
    source.label_kind, source.is_numbered = "class", labels.dtype.kind != "U"
    source.class_names.update(names)
    return np.array([strata.setdefault(name, len(strata)) for name in names], np.int32)[positions]


def _column_field(key: str, values: NDArray[Any], size: tuple[int, int]) -> Field | None:
    if values.dtype.kind == "U" or values.ndim > 2:
        return field_for(key, values[0], lambda: size)
    return numbers_field(key, values.shape[1:], narrowest(values))


def add_block(source: SourceBuilder, where: str, block: Block) -> None:
    images, labels = (
        _as_images(block.images, where, source),
        _as_labels(block.labels, where, source),
    )
    for values in (labels, block.names, *block.fields.values()):
        if values is not None and len(values) != len(images):
            raise DataError(
                f"{where} has {len(images):,} images, but {len(values):,} labels or values."
            )
    is_target = labels is not None and labels.dtype.kind == "f"
    if labels is not None and source.label_kind and is_target != (source.label_kind == "target"):
        raise DataError(f"{where}: one split has whole numbers as labels, another decimals.")
    own = Image(channels=images.shape[3], dtype=images.dtype.name, encoding="raw")
    if source.pictures.setdefault(OWN_IMAGE, own) != own:
        raise DataError(f"{where}: its images differ from the others in type or channels.")
    fields = dict(block.fields)
    masks = next(
        (fields.pop(k) for k in ("mask", "masks") if k in fields and fields[k].ndim > 2), None
    )
    if masks is not None:
        source.picture_kinds[OWN_MASK] = Mask
    for key, values in fields.items():
        source.fields.declare(key, _column_field(key, values, images.shape[1:3]), where)
    source.fields.note(dict.fromkeys(fields, True), len(images))
    if not len(source):
        source.items, source.is_in_memory = ArrayItems(), True
    source.items.blocks[len(source)] = Block(
        images, labels, block.split, block.names, fields, masks
    )
    summary, codes = source.summary, _stratum_codes(source, labels, len(images))
    split = summary.splits.setdefault(block.split, len(summary.splits))
    summary.stratum_codes.frombytes(codes.tobytes())
    summary.split_codes.frombytes(np.full(len(images), split, np.int32).tobytes())
    summary.sizes.frombytes(np.full(len(images), images[:1].nbytes, np.int64).tobytes())
    source.digest.update(repr((block.split, images.shape)).encode() + codes.tobytes())


def as_text(values: NDArray[Any]) -> NDArray[Any]:
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values


def _as_images(images: NDArray[Any], where: str, source: SourceBuilder) -> NDArray[Any]:
    if images.ndim not in (3, 4) or images.dtype.kind not in "uif" or not images.size:
        raise UsageError(
            f"{where} holds {images.dtype} of shape {images.shape}. Images are numbers of shape "
            "(count, height, width) or (count, height, width, channels); reshape it first."
        )
    if images.ndim == 4 and has_channels_first(images.shape[1:]):
        source.note(f"{where} has its channels first; they were moved last.")
        images = images.transpose(0, 2, 3, 1)
    return images[..., None] if images.ndim == 3 else images


def _is_one_hot(labels: NDArray[Any]) -> bool:
    if labels.ndim != 2 or labels.dtype.kind in "SU":
        return False
    return bool(np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all())


def _as_labels(
    labels: NDArray[Any] | None, where: str, source: SourceBuilder
) -> NDArray[Any] | None:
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
    return labels.astype(np.int64) if is_whole else labels
