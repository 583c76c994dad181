"""Other TFRecords."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tfreel._dataset.catalog import UNNAMED_SPLIT, Catalog, find_parts
from tfreel._dataset.columns import as_rows, read_columns
from tfreel._dataset.dataset import Dataset, open_catalog, reader_of
from tfreel._dataset.labels import label_key
from tfreel._errors import UsageError
from tfreel._sources.items import Item, RecordRef
from tfreel._sources.options import SourceOptions
from tfreel._sources.source import Source


class Stated(NamedTuple):
    name: str | None
    label: Any  # numbers
    split: str | None


def splits_of(data: Dataset) -> list[str | None]:
    """By index."""
    splits = np.empty(len(data), object)
    for name, indices in reader_of(data).indices_by_split().items():
        splits[as_rows(indices)] = None if name in (UNNAMED_SPLIT, "all") else name
    return splits.tolist()


def stated_in(data: Dataset) -> Iterator[Stated]:
    schema, reader = data.schema, reader_of(data)
    wanted = schema.name_key, label_key(schema)
    keys = list(filter(None, wanted))
    chunks = (
        read_columns(reader.shards, schema, keys, reader.rows, skips_faults=True) if keys else ()
    )
    rows = (
        dict(zip(keys, row, strict=True)) for chunk in chunks for row in zip(*chunk, strict=True)
    )
    for split, row in zip(
        splits_of(data), itertools.chain(rows, itertools.repeat({})), strict=False
    ):
        yield Stated(row.get(wanted[0] or ""), row.get(wanted[1] or ""), split)


class RecordSource(Source):
    """Each item stands for a whole record, which is read when it is written."""

    datasets: tuple[Dataset, ...] = ()

    def add_dataset(self, data: Dataset, stated: Iterable[Stated] | None = None) -> None:
        """`stated` has what is otherwise read from the records."""
        schema, classes, reader = data.schema, data.classes or [], reader_of(data)
        first = self.datasets[0].schema if self.datasets else schema
        if (first.payload, first.roles) != (schema.payload, schema.roles):
            raise UsageError(
                f"{data!r} stores other fields ({schema.roles}) than {self.datasets[0]!r} "
                f"({first.roles}). Pack each with --layout plain first, and then merge them."
            )
        self.kind, part = "tfrecord", len(self.datasets)
        self.datasets += (data,)
        self.class_order = (
            list(dict.fromkeys([*(self.class_order or ()), *classes])) if part else classes
        )
        size = reader.shards.mean_record_size
        for index, (name, label, split) in enumerate(stated or stated_in(data)):
            name = name or f"{split or 'record'}_{index:05}"
            self.add(Item(name, RecordRef(part, index), _names(label, classes), split), size)
        self.digest.update(reader.fingerprint.encode())
        self.class_order = self.class_order or None

    def add_catalog(self, catalog: Catalog, schema: Any) -> None:
        for split in catalog.splits:
            data = open_catalog(catalog, split, schema)
            if len(data):
                self.add_dataset(data)


def _names(label: Any, classes: list[str]) -> str | tuple[str, ...] | None:
    if isinstance(label, np.ndarray):
        return tuple(classes[n] for n in label.tolist() if 0 <= n < len(classes))
    return classes[label] if label is not None and 0 <= label < len(classes) else None


def read_records(given: Any, options: SourceOptions) -> RecordSource:
    """`given` is a dataset, or whatever `tfreel.open` takes for one."""
    source = RecordSource(options)
    if isinstance(given, Dataset):
        source.add_dataset(given)
        source.has_merged_splits = True
    else:
        for part in find_parts(given):
            source.add_catalog(part, options.shape)
    return source
