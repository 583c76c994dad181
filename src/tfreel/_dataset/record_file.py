"""One file of records. A compressed or remote one is read through a copy in the cache."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tfreel import _native
from tfreel._dataset import index, outlines
from tfreel._dataset.checksum import ChecksumReader, crc32c_of
from tfreel._dataset.index import Offsets
from tfreel._dataset.manifest import read_manifest, sidecar
from tfreel._dataset.shard import Entry, Shard
from tfreel._errors import CorruptRecordError, DataError, Error, RecordLocation, StorageError
from tfreel._records.scanner import OVERHEAD, Block, Gap, RecordScanner, scan_offsets
from tfreel._records.sniff import HEAD_SIZE, Compression, compression_of
from tfreel._storage import Local, Location, Stat, cache
from tfreel._storage.portable import changed_ns
from tfreel._storage.ranges import Spread, read_parts

_COPY_SIZE = 4 << 20
_JPEG_START = b"\xff\xd8\xff"
NOT_AS_LISTED = "not the shard that the manifest lists: its records are sound, but are other ones"


class LongDamageError(CorruptRecordError):
    """Damage whose end has not been looked for yet."""


def entries_of(walk: Iterable[Block | Gap], name: str, expected: int | None) -> Iterator[Entry]:
    count = end = 0
    for found in walk:
        if isinstance(found, Gap):
            # Its records have been given, so it cannot be skipped.
            if found.reason == NOT_AS_LISTED:
                raise StorageError(f"{name} is {NOT_AS_LISTED}. Copy it again.")
            expected, error = None, found.error(name)
            yield (
                LongDamageError(str(error), name, found.record, found.start)
                if found.runs_on
                else error
            )
            continue
        bounds = found.offsets.tolist()
        for number, (begin, stop) in enumerate(itertools.pairwise(bounds), found.first_record):
            yield bytes(found.data[begin:stop]), RecordLocation(name, number, found.start + begin)
        count, end = count + found.records, found.start + bounds[-1]
    if expected not in (None, count):
        yield RecordLocation(name, count, end).corrupt(
            f"the file ends, but {expected:,} records are listed"
        )


@dataclass
class RecordFile(Shard):
    location: Location
    stat: Stat | None = None  # as it was when the data was opened
    # What a manifest, or TFDS's description, promises.
    records: int | None = None
    size: int | None = None
    crc32c: int | None = None
    stated_compression: Compression | None = None
    forgives_damage: bool = False  # each damaged stretch counts as one unreadable record

    def __post_init__(self) -> None:
        self.is_remote = not self.is_local

    @property
    def is_local(self) -> bool:
        return isinstance(self.location, Local)

    @property
    def is_cached(self) -> bool:
        return not self.is_local or self.compression != "none"

    @property
    def stored_size(self) -> int:
        return self.size if self.size is not None else self.known_stat().size

    def place(self, record: int, offset: int | None) -> RecordLocation:
        if offset is None and (offsets := vars(self).get("_range_offsets")) is not None:
            offset = int(offsets[record])
        return RecordLocation(self.name, record, offset)

    def known_stat(self) -> Stat:
        if self.stat is None:
            self.stat = self.location.stat()
        if self.stat is None:
            raise DataError(f"{self.name} is missing, though the dataset's description lists it.")
        return self.stat

    def _changed(self) -> Error:
        kind = DataError if self.is_local else StorageError
        return kind(f"{self.name} changed or vanished after it was opened. Open the data again.")

    @contextlib.contextmanager
    def _expected(self) -> Iterator[None]:
        """Around what reads a file that was there when the data was opened."""
        try:
            yield
        except FileNotFoundError:
            raise self._changed() from None

    @contextlib.contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        with self._expected():
            file = self.location.open(self.known_stat())
        with file:
            yield file

    def check_unchanged(self, now: Stat | None = None) -> None:
        known, now = self.known_stat(), now or self.location.stat()
        if now == known:
            return
        # Jobs that keep scratch space from being purged touch files, and change nothing in them.
        if now and self.is_local and self._is_as_packed() and now.size == known.size:
            with self.opened() as file:
                if crc32c_of(file) == self.crc32c:
                    self.stat = now
                    return
        raise self._changed()

    def check_still_listed(self) -> None:
        """A remote shard is first seen long after `open`, and may have no ETag to go by."""
        if self.is_local or self.crc32c is None:
            return
        with contextlib.suppress(OSError, StorageError):  # the index vouches in a few bytes
            header = sidecar(self.location, "offsets").read(0, index.HEADER_SIZE)
            if index.decode_header(self.packed_identity, header):
                return
        manifest = read_manifest(self.location.parent)
        listed = (s for split in manifest.splits.values() for s in split.shards) if manifest else ()
        if (self.location.name, self.crc32c) not in ((s.name, s.crc32c) for s in listed):
            raise self._changed()

    def walk(self, *, is_hasty: bool = False, compares: bool = True) -> Iterator[Block | Gap]:
        """Front to back, past the cache. With `compares`, another shard's bytes end in a gap."""
        size, is_sound = self.known_stat().size, True
        with self.opened() as file:
            summed = ChecksumReader(file) if compares and self._is_as_packed() else None
            for found in RecordScanner(summed or file, size, is_hasty=is_hasty):  # type: ignore[arg-type]
                self.check_unchanged(self.location.stat_of_open(file) or self.stat)
                is_sound &= isinstance(found, Block)
                yield found
            self.check_unchanged(self.location.stat_of_open(file) or self.stat)
        if summed and is_sound and summed.crc32c != self.crc32c:
            yield Gap(0, size, 0, NOT_AS_LISTED, is_foreign=True)

    def entries(self) -> Iterator[Entry]:
        if not self.is_local:
            self.check_unchanged()
            self.check_still_listed()
        walk = self.walk(is_hasty=True, compares=not self.is_local)
        return entries_of(walk, self.name, self.records)

    @cached_property
    def _ends(self) -> tuple[Compression, int]:
        size = self.known_stat().size
        with self._expected():
            head = self.location.read(0, min(size, HEAD_SIZE))
            tail = self.location.read(max(0, size - HEAD_SIZE), HEAD_SIZE) if self.is_local else b""
        return compression_of(head), _native.crc32c(tail, _native.crc32c(head))

    @property
    def compression(self) -> Compression:
        return self.stated_compression or self._ends[0]

    @property
    def content_id(self) -> tuple[int, int]:
        return self.stored_size, self._ends[1] if self.crc32c is None else self.crc32c

    @cached_property
    def cache_key(self) -> str:
        stat = self.known_stat()
        if isinstance(self.location, Local):
            # The change time shows a rewrite that kept both the size and the modification time.
            with self._expected():
                found = self.location.path.stat()
            origin: object = found.st_ino, changed_ns(found), self._ends
        else:
            # With no ETag or time, a copy cannot be trusted beyond this process.
            origin = self.name, self.crc32c, stat.version or self.crc32c or os.urandom(8)
        return cache.key_of(stat, origin, self.forgives_damage)

    @property
    def packed_identity(self) -> str:
        return cache.key_of(self.size, self.crc32c)

    def _is_as_packed(self) -> bool:
        return self.crc32c is not None and self.size == self.known_stat().size

    def known_offsets(self) -> Offsets | None:
        """Without reading the shard."""
        offsets = None
        if path := cache.find("offsets", self.cache_key):
            with contextlib.suppress(OSError):
                offsets = index.decode_offsets(self.cache_key, path.read_bytes())
        if offsets is None and self._is_as_packed() and not self.is_local:
            offsets = self._packed_offsets()
            if offsets is not None:
                self._remember(offsets)
        return offsets

    def _packed_offsets(self) -> Offsets | None:
        with contextlib.suppress(OSError, StorageError):
            data = sidecar(self.location, "offsets").read()
            return index.decode_offsets(self.packed_identity, data)
        return None

    def _remember(self, offsets: Offsets) -> None:
        self.check_unchanged()
        cache.keep("offsets", self.cache_key, index.encode_offsets(self.cache_key, offsets))

    def offsets(self) -> Offsets:
        offsets = self._packed_offsets() if self.is_local and self._is_as_packed() else None
        if offsets is None:
            offsets = self.known_offsets()
        if offsets is None:
            offsets = (
                self._plain_offsets() if self.compression == "none" else self._inflated_offsets()
            )
        if self.records not in (None, len(offsets) - 1) and not self.forgives_damage:
            raise CorruptRecordError(
                f"{self.name} holds {len(offsets) - 1:,} records, but the dataset's description "
                f"lists {self.records:,}. Copy it again, or save the rest with `tfreel repair`.",
                self.name,
                len(offsets) - 1,
                int(offsets[-1]),
            )
        return offsets

    def _plain_offsets(self) -> Offsets:
        offsets = None
        if not self.is_local:
            # Only the source is believed about damage, since the fault may be the copy's.
            with contextlib.suppress(cache.CacheUnwritableError, CorruptRecordError, OSError):
                size = self.known_stat().size
                with self._whole_path(size).open("rb", buffering=0) as copy:
                    offsets = scan_offsets(copy, size, self.name)
        if offsets is None:
            with self.opened() as file:
                offsets = self._scan(file, self.known_stat().size)
        self._remember(offsets)
        return offsets

    def _inflated_offsets(self) -> Offsets:
        """Found as the source is inflated, since a copy could have lost its last records."""
        with contextlib.suppress(cache.CacheUnwritableError):
            self.plain_path()
        offsets = self.known_offsets()
        return self._inflate(lambda _: None) if offsets is None else offsets

    def _scan(self, file: BinaryIO, size: int) -> Offsets:
        try:
            return scan_offsets(file, size, self.name)
        except CorruptRecordError:
            if not self.forgives_damage:
                raise
        file.seek(0)
        ends = [np.zeros(1, np.uint64)]
        for found in RecordScanner(file, size):
            if isinstance(found, Block):
                ends.append(found.offsets[1:] + np.uint64(found.start))
            elif found.is_foreign:
                raise found.error(self.name)
            elif OVERHEAD <= found.end - found.start <= _native.MAX_PAYLOAD_SIZE:
                ends.append(np.array([found.end], np.uint64))
        return np.concatenate(ends)

    @cached_property
    def extent(self) -> tuple[int, int]:
        is_trusted = self.size is None or not self.is_local or self._is_as_packed()
        if self.records is not None and is_trusted:
            return self.records, self.stored_size
        if self.records is None and (path := cache.find("offsets", self.cache_key)):
            with contextlib.suppress(OSError), path.open("rb") as file:
                if header := index.decode_header(self.cache_key, file.read(index.HEADER_SIZE)):
                    return header[:2]
        offsets = self.offsets()
        return len(offsets) - 1, int(offsets[-1])

    def cached_copy(self) -> Path | None:
        return cache.find("fetched" if self.compression == "none" else "inflated", self.cache_key)

    def discard_copy(self) -> None:
        for kind in ("fetched", "inflated"):
            cache.discard(kind, self.cache_key)

    def plain_path(self) -> Path:
        if self.compression != "none":
            return cache.obtain(
                "inflated",
                self.cache_key,
                f"{self.name}, inflated,",
                lambda sink: self._inflate(sink.write),
            )
        if isinstance(self.location, Local):
            return self.location.path
        try:
            return cache.obtain("fetched", self.cache_key, self.name, self._fetch)
        except _WrongChecksum:
            again = partial(self._fetch, accepts_damage=True)
            return cache.obtain("fetched", self.cache_key, self.name, again)

    def _whole_path(self, plain_size: int) -> Path:
        """A copy that was cut short, as by a power cut, is made again."""
        if self.is_cached and (copy := self.cached_copy()):
            with contextlib.suppress(OSError):
                if copy.stat().st_size < plain_size:
                    self.discard_copy()
        return self.plain_path()

    def _fetch(self, sink: cache.Sink, accepts_damage: bool = False) -> None:
        crc = 0
        with self.opened() as file:
            while piece := file.read(_COPY_SIZE):
                crc = _native.crc32c(piece, crc)
                sink.write(piece)
        if self.crc32c in (None, crc):
            return
        if not accepts_damage:
            raise _WrongChecksum
        # Wrong twice. Lasting damage is reported record by record; sound records are other data.
        if all(isinstance(found, Block) for found in self.walk(is_hasty=True, compares=False)):
            raise StorageError(
                f"{self.name} is not the shard that the manifest lists: the dataset was "
                "rewritten. Open the data again."
            )

    def _inflate(self, write: Callable[[bytes | memoryview], None]) -> Offsets:
        ends = [np.zeros(1, np.uint64)]
        for found in self.walk(is_hasty=not self.forgives_damage, compares=not self.is_local):
            if isinstance(found, Block):
                write(found.data)
                ends.append(found.offsets[1:] + ends[-1][-1])
            elif self.forgives_damage and not found.is_foreign:
                write(_native.frame(b"")[:-4] + bytes(4))  # a record that fails its CRC
                ends.append(ends[-1][-1:] + np.uint64(OVERHEAD))
            else:
                raise found.error(self.name)
        self._remember(offsets := np.concatenate(ends))
        return offsets

    def takes_ranges(self) -> bool:
        is_plain = not self.is_local and self.compression == "none"
        return is_plain and self._range_offsets is not None and self.location.serves_ranges()

    @cached_property
    def _range_offsets(self) -> Offsets | None:
        return self.known_offsets()

    def fetch(self, records: list[int], spread: Spread, *, keeps: bool) -> dict[int, bytes]:
        """Returns them framed and unchecked. Only whole shards are kept, whatever `keeps` says."""
        offsets = self._range_offsets
        assert offsets is not None
        parts = [(int(offsets[n]), int(offsets[n + 1] - offsets[n])) for n in records]
        try:
            return dict(zip(records, read_parts(self.location.read, parts, spread), strict=True))
        finally:
            self.check_unchanged()
            if not self.known_stat().has_exact_version:
                self.check_still_listed()

    def supply(
        self, job: _native.Job, slot: int, record: int, keys: tuple[str, ...], fetched: bytes | None
    ) -> None:
        if fetched:
            job.supply(slot, fetched)

    def outline(self, record: int, keys: Sequence[str]) -> bytes | None:
        if self.is_local or self.crc32c is None:
            return None
        found = _outlines(self.location, self.packed_identity)
        return (
            found[record] if record < len(found) and outlines.serves(found[record], keys) else None
        )

    def seek_point_path(self) -> Path | None:
        if self._is_as_packed():
            packed = sidecar(self.location, "checkpoints")
            if isinstance(packed, Local):
                if packed.exists():
                    return packed.path
            else:
                with contextlib.suppress(StorageError, cache.CacheUnwritableError):
                    return cache.obtain(
                        "checkpoints",
                        self.cache_key,
                        str(packed),
                        lambda sink: sink.write(packed.read_if_present() or b""),
                    )
        return cache.find("checkpoints", self.cache_key)

    def _noted_seek_points(self, plain: Path, offsets: Offsets) -> Path | None:
        """A file of zeros, which the core fills as it decodes. Only JPEGs have any use for it."""
        with contextlib.suppress(OSError, cache.CacheUnwritableError), plain.open("rb") as file:
            if _JPEG_START in file.read(min(int(offsets[:4][-1]), _COPY_SIZE)):
                size = _native.Shard.noted_size(int(offsets[-1]))
                return cache.obtain("noted", self.cache_key, self.name, lambda s: s.grow(size))
        return None

    def load(self, *, preload: bool) -> _native.Shard:
        offsets, packed, table = self.offsets(), self.seek_point_path(), 0
        with contextlib.suppress(OSError):
            table = index.seek_point_table(packed.stat().st_size if packed else 0, len(offsets) - 1)
        for _ in range(3):  # another process may evict the copy before it is opened
            if self.is_local:
                self.check_unchanged()
            plain = self._whole_path(int(offsets[-1]))
            seek_points = packed if table else self._noted_seek_points(plain, offsets)
            paths = os.fsencode(plain), os.fsencode(seek_points or b"")
            shard = _native.Shard.of_file(
                paths[0], offsets, not self.is_cached, preload, paths[1], table or None
            )
            if shard is not None:
                return shard
            self.discard_copy()
        raise DataError(f"{self.name} cannot be opened. Check its permissions, and `ulimit -n`.")


@functools.lru_cache(16)
def _outlines(shard: Location, identity: str) -> list[bytes]:
    side, key = sidecar(shard, "outlines"), cache.key_of(str(shard), identity)
    with contextlib.suppress(StorageError, OSError, cache.CacheUnwritableError):
        path = cache.obtain(
            "outlines", key, str(side), lambda sink: sink.write(side.read_if_present() or b"")
        )
        return outlines.decode_outlines(path.read_bytes(), identity, str(side))
    return []


class _WrongChecksum(Exception):
    pass
