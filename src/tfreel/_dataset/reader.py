"""The inside of a dataset: what every layer above this one may ask of its records."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tfreel import _native
from tfreel._dataset.catalog import Catalog
from tfreel._dataset.columns import as_rows
from tfreel._dataset.description import Description
from tfreel._dataset.shards import Rows, ShardSet
from tfreel._errors import RecordLocation
from tfreel._records.example import Features
from tfreel._storage import cache
from tfreel._text import count_of


@dataclass(frozen=True, eq=False)
class RecordReader:
    """An index counts the dataset's records, and a row counts those of all its shards."""

    shards: ShardSet
    description: Description
    rows: range | Rows
    split: str | None = None
    maps: tuple[Callable[[Any], Any], ...] = ()  # what `Dataset.map` was given

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def catalog(self) -> Catalog:
        return self.description.catalog

    @property
    def is_whole(self) -> bool:
        return isinstance(self.rows, range) and self.rows == range(len(self.shards))

    def whole(self) -> "RecordReader":
        """Every record of the shards, as it is stored."""
        return replace(self, rows=range(len(self.shards)), maps=())

    def row(self, index: int) -> int:
        try:
            return int(self.rows[operator.index(index)])
        except IndexError:
            raise IndexError(f"No record {index} among {count_of(len(self), 'record')}.") from None

    def rows_at(self, indices: Rows) -> Rows:
        rows = self.rows
        if not isinstance(rows, range):
            return rows[indices]
        return indices if (rows.start, rows.step) == (0, 1) else rows.start + indices * rows.step

    def shard_of(self, index: int) -> int:
        return self.shards.table.shard_of(self.row(index))

    def payload(self, index: int) -> tuple[bytes, RecordLocation]:
        return self.shards.payload(self.row(index))

    def features(self, index: int) -> tuple[Features, RecordLocation]:
        payload, place = self.payload(index)
        return self.description.schema.parse(payload, place), place

    @cached_property
    def fingerprint(self) -> str:
        """The same for a copy of the data elsewhere."""
        rows = self.rows
        selection = rows if isinstance(rows, range) else _native.crc32c(as_rows(rows))
        contents = [file.content_id for file in self.shards.files]
        return cache.key_of(contents, self.shards.counts, selection, len(rows))
