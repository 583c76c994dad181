"""Other TFRecords."""

import itertools
from typing import Any

import numpy as np

from tfreel._dataset.catalog import UNNAMED_SPLIT, Catalog, find_parts
from tfreel._dataset.columns import read_columns
from tfreel._dataset.dataset import Dataset, open_catalog, reader_of
from tfreel._errors import UsageError
from tfreel._schema.kinds import Label
from tfreel._sources.items import Item, RecordRef
from tfreel._sources.options import SourceOptions
from tfreel._sources.source import Source


class RecordSource(Source):
    """Each item stands for a whole record, which is read when it is written."""

    datasets: tuple[Dataset, ...] = ()

    def add_dataset(self, data: Dataset, split: str | None) -> None:
        schema, classes = data.schema, data.classes or []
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
        key = schema.class_key if isinstance(schema.get(schema.class_key or ""), Label) else None
        keys = [k for k in (schema.name_key, key) if k]
        chunks = (
            read_columns(
                reader_of(data).shards, schema, keys, reader_of(data).rows, skips_faults=True
            )
            if keys
            else []
        )
        rows = (
            dict(zip(keys, row, strict=True))
            for chunk in chunks
            for row in zip(*chunk, strict=True)
        )
        size = reader_of(data).shards.mean_record_size
        for index, row in zip(
            range(len(data)), itertools.chain(rows, itertools.repeat({})), strict=False
        ):
            label = _names(row.get(key or ""), classes)
            name = row.get(schema.name_key or "") or f"{split or 'record'}_{index:05}"
            self.add(Item(name, RecordRef(part, index), label, split), size)
        self.digest.update(reader_of(data).fingerprint.encode())
        self.class_order = self.class_order or None

    def add_catalog(self, catalog: Catalog, schema: Any) -> None:
        for split in catalog.splits:
            data = open_catalog(catalog, split, schema)
            if len(data):
                self.add_dataset(data, None if split == UNNAMED_SPLIT else split)


def _names(label: Any, classes: list[str]) -> str | tuple[str, ...] | None:
    if isinstance(label, np.ndarray):
        return tuple(classes[n] for n in label.tolist() if 0 <= n < len(classes))
    return classes[label] if label is not None and 0 <= label < len(classes) else None


def read_records(given: Any, options: SourceOptions) -> RecordSource:
    """`given` is a dataset, or whatever `tfreel.open` takes for one."""
    source = RecordSource(options)
    if isinstance(given, Dataset):
        is_named = reader_of(given).split not in ("all", UNNAMED_SPLIT)
        source.add_dataset(given, reader_of(given).split if is_named else None)
    else:
        for part in find_parts(given):
            source.add_catalog(part, options.shape)
    return source
