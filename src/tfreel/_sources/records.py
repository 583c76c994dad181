"""Other TFRecords, and datasets whose functions are run as they are packed."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tfreel._dataset.catalog import UNNAMED_SPLIT, Catalog, find_parts
from tfreel._dataset.columns import as_rows, read_columns
from tfreel._dataset.dataset import Dataset, open_catalog, reader_of
from tfreel._dataset.description import NumberingError
from tfreel._dataset.labels import label_key
from tfreel._errors import RecordLocation, UsageError
from tfreel._records.scanner import HEADER_SIZE
from tfreel._schema.label_maps import ZERO_NAMES, reserves_zero
from tfreel._schema.numbers import Array
from tfreel._schema.record import Record
from tfreel._schema.schema import Schema
from tfreel._schema.settling import settled
from tfreel._sources.items import Item
from tfreel._sources.options import SourceOptions
from tfreel._sources.source import Source, SourceClasses, Summary
from tfreel._sources.spool import Spool


@dataclass(frozen=True)
class StoredRecords:
    data: Dataset
    schema: Schema
    classes: list[str]

    @cached_property
    def _widened(self) -> list[str]:
        """The fields to which a function has given another kind in some records."""
        stored = ((key, own) for key, own in self.data.schema.items() if isinstance(own, Array))
        return [
            k for k, own in stored if isinstance(now := self.schema.get(k), Array) and now != own
        ]

    def record(self, item: Item) -> Record:
        reader, key = reader_of(self.data), self.schema.roles.get("image", "")
        shards, row = reader.shards, reader.row(item.image)
        frame, place = shards.framed(row)
        translation = shards.translations.get(shards.table.shard_of(row))
        features, gone, values = item.fields or ({}, (), {})
        # A sum may have renamed the image, and a function may have changed it.
        is_same = key not in features and not (translation and translation.keys)
        is_file = getattr(self.schema.get(key), "encoding", None) == "encoded"
        points = shards.seek_points(row, frame, key) if is_file and is_same else b""
        if not (translation or shards.overlay or features or gone or values or self._widened):
            return Record(self.schema, item.name, frame=frame, place=place, seek_points=points)
        stored = self.schema.parse(shards.translated(row, frame[HEADER_SIZE:-4]), place)
        stored = shards.overlay.applied(row, stored) | features
        stored = {name: feature for name, feature in stored.items() if name not in gone}
        behind = (name for name in self._widened if name in stored and name not in values)
        values = {name: self.data.schema.read(name, stored, place) for name in behind} | dict(
            values
        )
        return Record(self.schema, item.name, dict(values), stored, place=place, seek_points=points)

    outline = record

    def place_of(self, item: Item) -> RecordLocation:
        reader = reader_of(self.data)
        return reader.shards.place(reader.row(item.image))


def settled_schema(data: Dataset) -> Schema:
    return settled(data.schema, reader_of(data).examples)


def datasets_in(source: Source) -> list[Dataset]:
    return [part.data for part in source.parts if isinstance(part, StoredRecords)]


def splits_by_index(data: Dataset) -> list[str | None]:
    splits = np.empty(len(data), object)
    for name, indices in reader_of(data).indices_by_split().items():
        splits[as_rows(indices)] = None if name in (UNNAMED_SPLIT, "all") else name
    return splits.tolist()


def stored_item(
    index: int, name: str | None, label: Any, split: str | None, classes: list[str]
) -> Item:
    """`label` has numbers, as the record does."""
    numbers = np.atleast_1d(-1 if label is None else label).tolist()
    names = tuple(classes[number] for number in numbers if 0 <= number < len(classes))
    own = names if np.ndim(label) else names[0] if names else None
    return Item(name or f"{split or 'record'}_{index:05}", index, own, split)


def _items_of(data: Dataset) -> Iterator[Item]:
    schema, reader, classes = data.schema, reader_of(data), data.classes or []
    name, label = schema.name_key, label_key(schema)
    keys = list(filter(None, (name, label)))
    chunks = (
        read_columns(reader.shards, schema, keys, reader.rows, skips_faults=True) if keys else ()
    )
    rows = (
        dict(zip(keys, row, strict=True)) for chunk in chunks for row in zip(*chunk, strict=True)
    )
    for index, split in enumerate(splits_by_index(data)):
        row: dict[Any, Any] = next(rows, {})
        yield stored_item(index, row.get(name), row.get(label), split, classes)


def source_of(parts: Sequence[StoredRecords], items: Iterable[Item], *, is_one: bool) -> Source:
    for part in parts[1:]:
        if (part.schema.payload, part.schema.roles) != (
            parts[0].schema.payload,
            parts[0].schema.roles,
        ):
            raise UsageError(
                f"{part.data!r} stores other fields ({part.schema.roles}) than {parts[0].data!r} "
                f"({parts[0].schema.roles}). Pack each with --layout plain first, and then "
                "merge them."
            )
    spool, summary, digest = Spool(), Summary(), hashlib.blake2b(digest_size=16)
    sizes = [reader_of(part.data).shards.mean_record_size for part in parts]
    for item in items:
        summary.add(item.label, item.split, sizes[item.part])
        spool.append(tuple(item))
        digest.update(pickle.dumps(item.fields, 5) if item.fields else b"")
    digest.update(repr([reader_of(part.data).fingerprint for part in parts]).encode())
    for overlay in filter(None, (reader_of(part.data).shards.overlay for part in parts)):
        digest.update(overlay.digest())
    digest.update(repr(summary.splits).encode() + summary.split_codes.tobytes())
    order = list(dict.fromkeys(name for part in parts for name in part.classes))
    order = parts[0].classes if len(parts) == 1 else order
    has_background = bool(parts) and reserves_zero(parts[0].schema.class_key, order)
    # An item names only its tags, though its boxes may have any of the classes.
    both = (part.classes for part in parts if len(part.schema.class_keys) > 1)
    used = summary.labels().union(*(own[own[0] in ZERO_NAMES :] for own in both if own))
    classes = SourceClasses(used, order or None, has_background=has_background)
    return Source(
        "tfrecord", tuple(parts), spool, summary, classes, digest.hexdigest(), is_one_dataset=is_one
    )


def _opened(catalog: Catalog, options: SourceOptions) -> list[Dataset]:
    """Returns a dataset for each split, or for each file if they number their classes apart."""
    datasets = [open_catalog(catalog, split, options.shape) for split in catalog.splits]
    try:
        _ = [data.classes for data in datasets if len(data)]
    except NumberingError:
        alone = ((split, file) for split, files in catalog.splits.items() for file in files)
        return [open_catalog(replace(catalog, splits={s: [f]}), s, options.shape) for s, f in alone]
    return datasets


def read_records(given: Any, options: SourceOptions) -> Source:
    """`given` is a dataset, or whatever `tfreel.open` takes for one."""
    datasets = [given]
    if not isinstance(given, Dataset):
        datasets = [
            data for part in find_parts(given) for data in _opened(part, options) if len(data)
        ]
    parts = [StoredRecords(d, settled_schema(d), d.classes or []) for d in datasets]
    items = (
        item._replace(part=number)
        for number, data in enumerate(datasets)
        for item in _items_of(data)
    )
    return source_of(parts, items, is_one=isinstance(given, Dataset))
