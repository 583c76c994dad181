"""One file of records. A compressed or remote one is read through a copy in the cache."""

import contextlib
import os
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from tfreel import _native
from tfreel._dataset import index
from tfreel._dataset.index import Offsets
from tfreel._dataset.manifest import sidecar
from tfreel._errors import CorruptRecordError, DataError, StorageError
from tfreel._records.scanner import OVERHEAD, Block, Gap, RecordScanner, scan_offsets
from tfreel._records.sniff import HEAD_SIZE, Compression, compression_of
from tfreel._storage import Local, Location, Stat, cache

_COPY_SIZE = 4 << 20


@dataclass
class ShardFile:
    location: Location
    stat: Stat | None = None  # as it was when the data was opened
    # What a manifest, or TFDS's description, promises.
    records: int | None = None
    size: int | None = None
    crc32c: int | None = None
    stated_compression: Compression | None = None
    forgives_damage: bool = False  # each damaged stretch counts as one unreadable record

    @property
    def name(self) -> str:
        return str(self.location)

    @property
    def is_local(self) -> bool:
        return isinstance(self.location, Local)

    @property
    def is_cached(self) -> bool:
        """Whether its records are read from a copy in the cache."""
        return not self.is_local or self.compression != "none"

    @property
    def stored_size(self) -> int:
        return self.size if self.size is not None else self.known_stat().size

    def known_stat(self) -> Stat:
        if self.stat is None:
            self.stat = self.location.stat()
        if self.stat is None:
            raise DataError(f"{self.name} is missing, though the dataset's description lists it.")
        return self.stat

    def check_unchanged(self) -> None:
        if self.known_stat() != self.location.stat():
            kind = DataError if self.is_local else StorageError
            raise kind(f"{self.name} changed or vanished after it was opened. Open the data again.")

    @cached_property
    def _ends(self) -> tuple[Compression, int]:
        size = self.known_stat().size
        head = self.location.read(0, min(size, HEAD_SIZE))
        tail = self.location.read(max(0, size - HEAD_SIZE), HEAD_SIZE) if self.is_local else b""
        return compression_of(head), _native.crc32c(tail, _native.crc32c(head))

    @property
    def compression(self) -> Compression:
        return self.stated_compression or self._ends[0]

    @property
    def content_id(self) -> tuple[int, int]:
        """The same for a copy of the file."""
        return self.stored_size, self._ends[1] if self.crc32c is None else self.crc32c

    @cached_property
    def cache_key(self) -> str:
        stat = self.known_stat()
        if isinstance(self.location, Local):
            # The change time shows a rewrite that kept both the size and the modification time.
            found = self.location.path.stat()
            origin: object = found.st_ino, found.st_ctime_ns, self._ends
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
        with cache.writing("offsets", self.cache_key, f"The index of {self.name}") as sink:
            sink.write(index.encode_offsets(self.cache_key, offsets))

    def offsets(self) -> Offsets:
        offsets = self._packed_offsets() if self.is_local and self._is_as_packed() else None
        if offsets is None:
            offsets = self.known_offsets()
        if offsets is None:
            offsets = self._scan(self.plain_path())
            self.check_unchanged()
            self._remember(offsets)
        if self.records not in (None, len(offsets) - 1) and not self.forgives_damage:
            raise CorruptRecordError(
                f"{self.name} holds {len(offsets) - 1:,} records, but the dataset's description "
                f"lists {self.records:,}. Copy it again, or save the rest with `tfreel repair`.",
                self.name,
                len(offsets) - 1,
                int(offsets[-1]),
            )
        return offsets

    def _scan(self, path: Path) -> Offsets:
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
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
        """The record count, and the size of the plain bytes (as stored, if that is not known)."""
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
                "inflated", self.cache_key, f"{self.name}, inflated,", self._inflate
            )
        if isinstance(self.location, Local):
            return self.location.path
        try:
            return cache.obtain("fetched", self.cache_key, self.name, self._fetch)
        except _WrongChecksum:
            again = partial(self._fetch, accepts_damage=True)
            return cache.obtain("fetched", self.cache_key, self.name, again)

    def _fetch(self, sink: cache.Sink, accepts_damage: bool = False) -> None:
        crc = 0
        with self.location.open(self.known_stat()) as file:
            while piece := file.read(_COPY_SIZE):
                crc = _native.crc32c(piece, crc)
                sink.write(piece)
        if self.crc32c in (None, crc):
            return
        if not accepts_damage:
            raise _WrongChecksum
        # Wrong twice. Lasting damage is reported record by record; sound records are other data.
        with self.location.open(self.known_stat()) as file:
            if not any(isinstance(found, Gap) for found in RecordScanner(file)):
                raise StorageError(
                    f"{self.name} is not the shard that the manifest lists: the dataset was "
                    "rewritten. Open the data again."
                )

    def _inflate(self, sink: cache.Sink) -> None:
        with self.location.open(self.known_stat()) as file:
            for found in RecordScanner(file):
                if isinstance(found, Block):
                    sink.write(found.data)
                elif self.forgives_damage and not found.is_foreign:
                    sink.write(_native.frame(b"")[:-4] + bytes(4))  # a record that fails its CRC
                else:
                    raise found.error(self.name)

    def seek_point_path(self) -> Path | None:
        if self._is_as_packed():
            packed = sidecar(self.location, "checkpoints")
            if isinstance(packed, Local):
                if packed.exists():
                    return packed.path
            else:
                with contextlib.suppress(StorageError):
                    return cache.obtain(
                        "checkpoints",
                        self.cache_key,
                        str(packed),
                        lambda sink: sink.write(packed.read_if_present() or b""),
                    )
        return cache.find("checkpoints", self.cache_key)

    def load(self, *, preload: bool) -> _native.Shard:
        offsets, seek_points, table = self.offsets(), self.seek_point_path(), 0
        with contextlib.suppress(OSError):
            size = seek_points.stat().st_size if seek_points else 0
            table = index.seek_point_table(size, len(offsets) - 1)
        for _ in range(3):  # another process may evict the copy before it is opened
            if self.is_local:
                self.check_unchanged()
            paths = (
                os.fsencode(self.plain_path()),
                os.fsencode(seek_points if seek_points and table else b""),
            )
            shard = _native.Shard.of_file(
                paths[0], offsets, not self.is_cached, preload, paths[1], table
            )
            if shard is not None:
                return shard
            self.discard_copy()
        raise DataError(f"{self.name} cannot be opened. Check its permissions, and `ulimit -n`.")


class _WrongChecksum(Exception):
    pass
