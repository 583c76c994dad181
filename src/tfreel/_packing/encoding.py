"""Turns a run of items into framed records, and counts what happened to them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._edits.layout import FOLD
from tfreel._errors import DataError, ImageError, Skip, UsageError
from tfreel._images.codec import SUSPECT_JPEG, Stored
from tfreel._packing.recipe import Recipe
from tfreel._packing.splitting import Numbers
from tfreel._schema.kinds import Field, Misfit, Text, as_bytes
from tfreel._schema.numbers import FLOAT, Array, Label, is_exact
from tfreel._schema.record import Record
from tfreel._sources.arrays import ArrayItems
from tfreel._sources.items import Item
from tfreel._sources.placing import BadBox


class Numbered(NamedTuple):
    item: Item
    serial: int
    fold: int | None


@dataclass
class PackStats:
    """What happened to some items."""

    skipped: list[Skip] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=Counter)
    changes: dict[str, int] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)  # an item for each change
    # Of each raw image, at most two shapes, which already tell that they vary.
    shapes: dict[str, set[tuple[int, ...]]] = field(default_factory=dict)
    boxes: int = 0  # that were written
    suspects: list[str] = field(default_factory=list)  # written, though probably damaged

    def add_shape(self, key: str, shape: tuple[int, ...]) -> None:
        if len(known := self.shapes.setdefault(key, set())) < 2:
            known.add(shape)

    def add(self, other: "PackStats") -> None:
        self.skipped += other.skipped
        for own, counts in ((self.classes, other.classes), (self.changes, other.changes)):
            for name, count in counts.items():
                own[name] += count
        self.examples = other.examples | self.examples
        for key, shapes in other.shapes.items():
            for shape in shapes:
                self.add_shape(key, shape)
        self.boxes += other.boxes
        self.suspects += other.suspects


@dataclass
class Piece:
    """Consecutive records of a shard."""

    stats: PackStats = field(default_factory=PackStats)
    records: list[bytes] = field(default_factory=list)
    seek_points: list[bytes] = field(default_factory=list)
    sizes: list[int] | None = None  # if `records` is one run of many


def _class_names(recipe: Recipe, item: Item, record: Record) -> Iterable[str]:
    names, keys = recipe.classes.names, record.schema.class_keys
    if names and keys and keys[-1] in record.given and isinstance(record.schema[keys[-1]], Label):
        numbers = record.given[keys[-1]]
        numbers = [] if numbers is None else [numbers] if isinstance(numbers, int) else numbers
        return [names[number] for number in numbers if 0 <= number < len(names)]
    return [recipe.classes.name_of(name) for name in item.classes if name in recipe.classes.numbers]


def _count(stats: PackStats, recipe: Recipe, item: Item, record: Record) -> None:
    for name in _class_names(recipe, item, record):
        stats.classes[name] += 1
    for change in record.changes:
        stats.changes[change] += 1
        stats.examples.setdefault(change, item.name)
    if SUSPECT_JPEG in record.changes:
        stats.suspects.append(item.name)
    for key, value in record.given.items():
        if isinstance(value, Stored) and value.format == "raw":
            stats.add_shape(key, value.shape)
    stats.boxes += len(record.given.get("boxes", ())) if "boxes" in record.schema.roles else 0


def encode_items(recipe: Recipe, items: Iterable[Numbered]) -> Piece:
    piece = Piece()
    for item, serial, fold in items:
        try:
            record = recipe.record(item, serial, fold)
            frame, seek_points = record.encoded()
        except BadBox:
            raise
        except Misfit as misfit:
            raise UsageError(f"{item.name}: {misfit}. Give the field one kind of value.") from None
        except DataError as error:
            reason = str(error) if isinstance(error, ImageError) else f"unreadable record: {error}"
            piece.stats.skipped.append(Skip(item.name, reason))
        else:
            piece.records.append(frame)
            piece.seek_points.append(seek_points)
            _count(piece.stats, recipe, item, record)
    return piece


def _repeated(values: list[Any], codes: Numbers) -> Any:
    """Returns a column from one feature for each code."""
    if isinstance(values[0], list):
        return np.array([value[0] for value in values], object)[codes].tolist()
    return np.array(values)[codes]


def _column(field: Field, values: NDArray[Any]) -> Any:
    """Returns None unless the field stores each row of the array as the core can."""
    if isinstance(field, Text):
        return list(map(as_bytes, values.tolist()))
    if not isinstance(field, Array) or not is_exact(own := values.astype(field.dtype), values):
        return None if field != FLOAT else values.astype(np.float32).reshape(-1, 1)
    rows = np.ascontiguousarray(own).reshape(len(own), -1)
    if field.encoding == "raw":
        return rows.view(np.uint8)
    return rows.astype(np.float32 if rows.dtype.kind == "f" else np.int64)


def encode_rows(
    recipe: Recipe, items: ArrayItems, indices: Numbers, folds: Numbers | None
) -> Piece | None:
    """Gives the same bytes as `encode_items` for unchanged rows of one array, many times sooner."""
    block, start = items.block_at(int(indices.min()))
    rows, schema, relayout = indices - start, recipe.schema, recipe.relayout
    is_plain = block.images.dtype.isnative and block.masks is None
    if not (relayout and is_plain and rows.max() < len(block.images)):
        return None
    piece, image = Piece(), schema.roles["image"]
    first = recipe.record(items[int(indices[0])], fold=None if folds is None else 0)
    if first.changes or first.given[image][1:3] != ("raw", block.images.shape[1:]):
        return None
    zeros = np.zeros(len(rows), np.int64)
    varying = {relayout.key_for(key): values[rows] for key, values in block.fields.items()}
    varying |= {} if folds is None else {FOLD: folds[indices]}
    varying[schema.name_key or ""] = np.array(
        list(map(relayout.stored_name, block.names_of(rows.tolist()))), object
    )
    columns = {
        key: _repeated([value], zeros) for key, value in first.features().items() if key != image
    }
    if block.labels is not None and block.labels.dtype.kind == "f":
        varying[schema.roles["label"]] = block.labels[rows]
    elif block.labels is not None:
        _, places, codes = np.unique(block.labels[rows], return_index=True, return_inverse=True)
        keys = schema.roles["label"], getattr(first.schema["label"], "names_key", "")
        examples = [items[index] for index in indices[places].tolist()]
        records = [recipe.outline(item) for item in examples]
        stored = [record.features(keys) for record in records]
        columns |= {key: _repeated([own[key] for own in stored], codes) for key in keys}
        for item, record, count in zip(examples, records, np.bincount(codes).tolist(), strict=True):
            for name in _class_names(recipe, item, record):
                piece.stats.classes[name] += count
    columns |= {key: _column(schema[key], values) for key, values in varying.items()}
    if any(column is None for column in columns.values()):
        return None
    pixels = (
        np.take(block.images, rows, axis=0)
        if block.images.flags.c_contiguous
        else block.images[rows]
    )
    columns[image] = np.ascontiguousarray(pixels).reshape(len(rows), -1).view(np.uint8)
    framed, sizes = _native.encode_columns(columns, len(rows))
    piece.stats.add_shape(image, block.images.shape[1:])
    return replace(piece, records=[framed], sizes=sizes.tolist())
