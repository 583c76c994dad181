"""The inside of a dataset: what every layer above this one may ask of its records."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._dataset.catalog import UNNAMED_SPLIT, Catalog
from tfreel._dataset.columns import as_rows, compact
from tfreel._dataset.description import Description
from tfreel._dataset.mixture import Mixture
from tfreel._dataset.shards import Rows, ShardSet
from tfreel._errors import DataError, RecordLocation, UsageError
from tfreel._records.example import Features
from tfreel._schema.lazy_sample import LazySample, Originals
from tfreel._schema.record import Record
from tfreel._schema.settling import MOST_EXAMPLES, Example
from tfreel._storage import cache
from tfreel._text import count_of


@dataclass(frozen=True, eq=False)
class RecordReader:
    """An index counts the dataset's records, and a row counts those of all its shards."""

    shards: ShardSet
    description: Description
    pool: range | Rows
    split: str | None = None
    maps: tuple[Callable[[Any], Any], ...] = ()  # what `Dataset.map` was given
    mixture: Mixture | None = None  # if so, `pool` has the rows that it draws from

    def __len__(self) -> int:
        return self.mixture.length if self.mixture else len(self.pool)

    @property
    def rows(self) -> range | Rows:
        return self.rows_at(np.arange(len(self))) if self.mixture else self.pool

    def unmixed(self) -> "RecordReader":
        """The sources of a mixture, one after the other."""
        return replace(self, mixture=None) if self.mixture else self

    def select(self, rows: range | Rows) -> "RecordReader":
        return replace(self, pool=rows, mixture=None)

    @property
    def catalog(self) -> Catalog:
        return self.description.catalog

    @property
    def is_whole(self) -> bool:
        is_range = isinstance(self.pool, range) and not self.mixture
        return is_range and self.pool == range(len(self.shards))

    def whole(self) -> "RecordReader":
        """Every record of the shards, as it is stored."""
        return replace(self.select(range(len(self.shards))), maps=())

    def row(self, index: int) -> int:
        try:
            if self.mixture:
                return int(self.rows_at(np.array([range(len(self))[index]]))[0])
            return int(self.pool[operator.index(index)])
        except IndexError:
            raise IndexError(f"No record {index} among {count_of(len(self), 'record')}.") from None

    def rows_at(self, indices: Rows) -> Rows:
        rows = self.pool
        indices = self.mixture.as_sequence(indices) if self.mixture else indices
        if not isinstance(rows, range):
            return rows[indices]
        return indices if (rows.start, rows.step) == (0, 1) else rows.start + indices * rows.step

    def shard_of(self, index: int) -> int:
        return self.shards.table.shard_of(self.row(index))

    def indices_by_split(self) -> dict[str, range | Rows]:
        """The splits that it has records of; or the one that was asked for, even if it is empty."""
        if self.split not in (None, "all") or not len(self):
            return {self.split or UNNAMED_SPLIT: range(len(self))}
        names = list(self.catalog.splits)
        codes = {id(f): n for n, files in enumerate(self.catalog.splits.values()) for f in files}
        by_shard = np.array([codes[id(file)] for file in self.shards.files], np.int32)
        if (by_shard == by_shard[0]).all():
            return {names[by_shard[0]]: range(len(self))}
        own = by_shard[np.searchsorted(self.shards.starts, as_rows(self.rows), side="right") - 1]
        return {names[code]: compact(np.flatnonzero(own == code)) for code in np.unique(own)}

    def payload(self, index: int) -> tuple[bytes, RecordLocation]:
        return self.shards.payload(self.row(index))

    def features(self, index: int) -> tuple[Features, RecordLocation]:
        payload, place = self.payload(index)
        return self.description.schema.parse(payload, place), place

    def examples(self) -> Iterator[Example]:
        """Yields the first records that are sound."""
        for index in range(min(len(self), MOST_EXAMPLES)):
            with contextlib.suppress(DataError):
                payload, place = self.payload(index)
                yield self.description.schema.parse(payload, place), place

    def record(self, index: int) -> Record:
        features, place = self.features(index)
        return Record(self.description.schema, f"{index:06}", stored=features, place=place)

    def mapped(self, record: Record) -> tuple[Any, Originals]:
        """Returns what the maps make of a record. Only the fields that they use are decoded."""
        originals = Originals(record.__getitem__)
        sample: Any = LazySample.of(record, record.schema.roles, originals)
        for function in self.maps:
            sample = function(sample)
        return sample, originals

    def mapped_value(self, index: int, name: str) -> Any:
        record = self.record(index)
        (sample, _), schema, place = self.mapped(record), record.schema, record.place
        key = name if name in sample else schema.roles.get(name, name)
        if key not in sample:
            raise UsageError(f"The mapped sample of {place} has no field {name!r}.")
        return sample[key]

    @cached_property
    def fingerprint(self) -> str:
        """The same for a copy of the data elsewhere."""
        rows = self.pool
        selection = rows if isinstance(rows, range) else _native.crc32c(as_rows(rows))
        contents = [file.content_id for file in self.shards.files]
        mixing = [astuple(self.mixture)] if self.mixture else []
        return cache.key_of(contents, self.shards.counts, selection, len(rows), *mixing)
