"""Many shards as one numbered sequence of checked records."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._dataset.overlay import Overlay
from tfreel._dataset.shard import Shard
from tfreel._dataset.translation import Translation
from tfreel._errors import DataError, RecordLocation
from tfreel._records.example import encode_record, parse
from tfreel._records.scanner import HEADER_SIZE, fault_of
from tfreel._storage.ranges import Spread
from tfreel._threads import ordered_map

Rows = NDArray[np.int64]

_CONNECTIONS = 8
_log = logging.getLogger("tfreel")


class Records(Protocol):
    """What a batch is read from."""

    table: _native.ShardTable
    overlay: Overlay

    def payload(self, row: int) -> tuple[bytes, RecordLocation]: ...

    def as_read(self, row: int, stored: bytes) -> bytes:
        """Returns a stored payload with the keys, class numbers and columns of the dataset."""

    def place(self, row: int) -> RecordLocation: ...

    def check_unchanged(self, rows: Rows) -> None:
        """Called once the rows have been read."""

    def supply(self, job: _native.Job, rows: Rows, keys: Sequence[str] | None) -> None:
        """Gives the job the records that it cannot read from the table."""


class ShardSet:
    """Shards are attached on first use. There is no lock: a race only attaches one twice."""

    def __init__(
        self,
        files: Sequence[Shard],
        *,
        preload: bool = False,
        translations: Mapping[int, Translation] | None = None,
    ) -> None:
        self.files, self.preload, self.translations = list(files), preload, translations or {}
        self.overlay = Overlay()
        is_slow = len(files) > 1 and any(file.records is None for file in files)
        extents = list((ordered_map if is_slow else map)(lambda file: file.extent, files))
        self.counts = [count for count, _ in extents]
        self.sizes = [size for _, size in extents]
        self.starts = np.cumsum([0, *self.counts])
        self.period = max(len(self), 1)  # a sum of parts of one dataset repeats its shards
        self.close()
        if preload:
            for _ in ordered_map(self.attach, range(len(files))):
                pass

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"table": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.close()

    def with_overlay(self, overlay: Overlay) -> "ShardSet":
        """The two share their open files."""
        twin = object.__new__(ShardSet)
        vars(twin).update(vars(self), overlay=overlay)
        return twin

    def close(self) -> None:
        self.table = _native.ShardTable(self.counts)
        for shard, (keys, class_key, classes) in self.translations.items():
            self.table.translate(shard, list(keys), class_key, list(classes))
        self._detached = {i for i, count in enumerate(self.counts) if count}
        self._damaged_at_source: set[int] = set()

    @property
    def mean_record_size(self) -> int:
        return sum(self.sizes) // max(len(self), 1) + 1

    @cached_property
    def has_copies(self) -> bool:
        return any(file.is_cached for file in self.files)

    @cached_property
    def has_far_records(self) -> bool:
        return any(file.is_far for file in self.files)

    @cached_property
    def has_made_records(self) -> bool:
        return any(file.is_made for file in self.files)

    def attach(self, shard: int) -> None:
        self.table.attach(shard, self.files[shard].load(preload=self.preload))
        self._detached.discard(shard)

    def detach(self, shard: int) -> None:
        self._detached.add(shard)
        self.table.attach(shard, None)

    def attached(self) -> set[int]:
        return set(np.flatnonzero(self.counts).tolist()) - self._detached

    def check_unchanged(self, rows: Rows) -> None:
        """An open file keeps its old records when it is replaced, but not when it is rewritten."""
        for shard in self.table.rewritten(rows):
            self.attach(shard)  # which refuses, unless only the file's time is new

    def missing(self, rows: Rows) -> list[int]:
        if not self._detached:
            return []
        return [shard for shard in self.table.shards_of(rows) if shard in self._detached]

    def require(self, rows: Rows) -> None:
        for shard in self.missing(rows):
            self.attach(shard)

    def place(self, row: int) -> RecordLocation:
        shard = self.table.shard_of(row)
        record = row - int(self.starts[shard])
        return self.files[shard].place(record, self.table.offset_of(row))

    def grouped(self, rows: Rows) -> dict[int, Rows]:
        """`rows` are sorted."""
        shards, firsts = np.unique(np.searchsorted(self.starts, rows, "right") - 1, True)
        return dict(zip(shards.tolist(), np.split(rows, firsts[1:]), strict=False))

    def is_far(self, row: int) -> bool:
        return self.files[self.table.shard_of(row)].is_far

    def fetch(self, shard: int, rows: Rows, spread: Spread, *, keeps: bool) -> dict[int, bytes]:
        """Returns what the core cannot read by itself, by row."""
        start = int(self.starts[shard])
        found = self.files[shard].fetch((rows - start).tolist(), spread, keeps=keeps)
        return {start + record: data for record, data in found.items()}

    def _stored_keys(self, shard: int, row: int, keys: Sequence[str]) -> tuple[str, ...]:
        """An added column lies over all of a shard's rows that the dataset has, or over none."""
        stored = {read: key for key, read in self.translations.get(shard, Translation()).keys}
        added = self.overlay.features_over(row)
        return tuple(stored.get(key, key) for key in keys if key not in added)

    def supply(
        self,
        job: _native.Job,
        rows: Rows,
        keys: Sequence[str] | None,
        fetched: Mapping[int, bytes] | None = None,
    ) -> None:
        """`keys` are the features that the job reads, or None if a draft would not do."""
        if not (fetched or (self.has_made_records and keys is not None)):
            return
        if fetched is None:
            far = [
                pair for pair in self.grouped(np.unique(rows)).items() if self.files[pair[0]].is_far
            ]
            spread = partial(ordered_map, threads=_CONNECTIONS)
            fetches = (
                ordered_map(lambda pair: self.fetch(*pair, spread, keeps=False), far, _CONNECTIONS)
                if far
                else ()
            )
            fetched = {row: data for own in fetches for row, data in own.items()}
        shards = (np.searchsorted(self.starts, rows, "right") - 1).tolist()
        one_row = dict(zip(shards, rows.tolist(), strict=True))
        stored = {n: self._stored_keys(n, row, keys or ()) for n, row in one_row.items()}
        for slot, (row, shard) in enumerate(zip(rows.tolist(), shards, strict=True)):
            if keys is not None or not self.files[shard].is_made:
                record = row - int(self.starts[shard])
                self.files[shard].supply(job, slot, record, stored[shard], fetched.get(row))

    def _read(self, row: int, shard: int) -> tuple[bytes | None, RecordLocation]:
        if not self.table.is_attached(shard):
            file, record = self.files[shard], row - int(self.starts[shard])
            if file.is_remote and not file.cached_copy() and file.takes_ranges():
                return file.fetch([record], map, keeps=False)[record], self.place(row)
            self.attach(shard)
        return self.table.read_frame(row), self.place(row)

    def translated(self, row: int, stored: bytes) -> bytes:
        translation = self.translations.get(self.table.shard_of(row)) if self.translations else None
        return translation.payload(stored) if translation else stored

    def as_read(self, row: int, stored: bytes) -> bytes:
        payload = self.translated(row, stored)
        if not self.overlay or (features := parse(payload)) is None:
            return payload
        return encode_record(self.overlay.applied(row, features))[HEADER_SIZE:-4]

    def payload(self, row: int, fetched: bytes | None = None) -> tuple[bytes, RecordLocation]:
        record, place = self.framed(row, fetched)
        return self.as_read(row, record[HEADER_SIZE:-4]), place

    def seek_points(self, row: int, framed: bytes, key: str) -> bytes:
        """Those that are kept for the record. Empty if there are none."""
        shard, crc = self.table.shard_of(row), int.from_bytes(framed[-4:], "little")
        if made := self.files[shard].make(row - int(self.starts[shard])):
            return made[1]
        return self.table.read_seek_points(row, crc, key.encode(errors="surrogateescape"))

    def outline(self, row: int, keys: Sequence[str]) -> bytes | None:
        """A payload with at least those features, if that is had more cheaply than all of it."""
        shard = self.table.shard_of(row)
        found = self.files[shard].outline(
            row - int(self.starts[shard]), self._stored_keys(shard, row, keys)
        )
        return found and self.as_read(row, found)

    def framed(self, row: int, fetched: bytes | None = None) -> tuple[bytes, RecordLocation]:
        """The record as it is stored, checked."""
        shard = self.table.shard_of(row)
        if made := self.files[shard].make(row - int(self.starts[shard]), fetched):
            return made[0], self.place(row)
        if fetched and not fault_of(fetched):
            return fetched, self.place(row)
        record, place = self._read(row, shard)
        if fault := fault_of(record):
            was_read, file = record is not None, self.files[shard]
            # A copy is made again, in case the fault lay in the copy and not in the data.
            if was_read and file.is_cached and shard not in self._damaged_at_source:
                file.discard_copy()
                self.detach(shard)
            try:
                if not was_read:
                    self.attach(shard)  # the cache has evicted it, or the file was touched
                record, place = self._read(row, shard)
            except DataError:
                raise place.corrupt(fault) from None
            if lasting := fault_of(record):
                self._damaged_at_source.add(shard)
                raise place.corrupt(lasting)
            if was_read:
                _log.warning("%s was damaged when first read, and whole the second time.", place)
        self.check_unchanged(np.array([row], np.int64))
        assert record is not None
        return record, place


class FetchedRecords:
    """Shards, with some of their rows at hand."""

    def __init__(self, shards: ShardSet, fetched: dict[int, bytes]) -> None:
        self._shards, self._fetched, self.table = shards, fetched, shards.table
        self.overlay = shards.overlay

    def as_read(self, row: int, stored: bytes) -> bytes:
        return self._shards.as_read(row, stored)

    def place(self, row: int) -> RecordLocation:
        return self._shards.place(row)

    def check_unchanged(self, rows: Rows) -> None:
        self._shards.check_unchanged(rows)

    def payload(self, row: int) -> tuple[bytes, RecordLocation]:
        return self._shards.payload(row, self._fetched.get(row))

    def supply(self, job: _native.Job, rows: Rows, keys: Sequence[str] | None) -> None:
        self._shards.supply(job, rows, keys, self._fetched)


class RecordsInMemory:
    """Checked records, such as a stream's, in the form that the core reads."""

    def __init__(self, records: Sequence[tuple[bytes, RecordLocation]]) -> None:
        self._records, self.overlay = records, Overlay()
        offsets = np.cumsum([0, *(len(record) for record, _ in records)], dtype=np.uint64)
        self.table = _native.ShardTable([len(records)])
        self.table.attach(0, _native.Shard.of_bytes(b"".join(r for r, _ in records), offsets))

    def payload(self, row: int) -> tuple[bytes, RecordLocation]:
        record, place = self._records[row]
        return record[HEADER_SIZE:-4], place

    def as_read(self, row: int, stored: bytes) -> bytes:
        return stored

    def place(self, row: int) -> RecordLocation:
        return self._records[row][1]

    def check_unchanged(self, rows: Rows) -> None:
        return

    def supply(self, job: _native.Job, rows: Rows, keys: Sequence[str] | None) -> None:
        return
