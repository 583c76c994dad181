"""The pictures of a remote shard that have been fetched, in one file of the cache with a place for
each.
"""

import contextlib
from pathlib import Path

import numpy as np

from tfreel import _native
from tfreel._dataset.index import Offsets
from tfreel._records.scanner import HEADER_SIZE, OVERHEAD, fault_of
from tfreel._storage import cache


class Kept:
    """Any process fills it. Each picture is framed as a record is, so a torn one is not used."""

    def __init__(self, key: str, offsets: Offsets, name: str) -> None:
        self._offsets, self._path = offsets, Path()
        with contextlib.suppress(cache.CacheUnwritableError):
            self._path = cache.obtain(
                "fetched", key, name, lambda sink: sink.grow(int(offsets[-1]))
            )

    def get(self, records: list[int]) -> dict[int, bytes]:
        found = {}
        with contextlib.suppress(OSError), self._path.open("rb", buffering=0) as file:
            for record in records:
                file.seek(int(self._offsets[record]))
                slot = file.read(int(np.diff(self._offsets[record : record + 2])[0]))
                framed = slot[: OVERHEAD + int.from_bytes(slot[:8], "little")]
                if len(framed) > OVERHEAD and not fault_of(framed):
                    found[record] = framed[HEADER_SIZE:-4]
        return found

    def put(self, pictures: dict[int, bytes]) -> None:
        with contextlib.suppress(OSError), self._path.open("r+b", buffering=0) as file:
            for record, data in pictures.items():
                start, end = self._offsets[record : record + 2].tolist()
                if len(data) + OVERHEAD <= end - start:
                    file.seek(start)
                    file.write(_native.frame(data))
