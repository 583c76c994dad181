"""Writes framed records to one file, and keeps what the index and the manifest need."""

import zlib
from array import array
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from tfreel import _native
from tfreel._dataset.index import Offsets
from tfreel._records.sniff import WINDOW_BITS


class ShardWriter:
    def __init__(self, file: BinaryIO, compression: str | None = None) -> None:
        self._file = file
        # One member with no name or time: repeatable, and the only form that TensorFlow never cuts.
        self._deflater = (
            zlib.compressobj(6, wbits=WINDOW_BITS[compression]) if compression else None
        )
        self._sizes = array("q")
        self.size = self.crc32c = 0

    @property
    def records(self) -> int:
        return len(self._sizes)

    def _put(self, data: bytes | memoryview) -> None:
        self._file.write(data)
        self.crc32c = _native.crc32c(data, self.crc32c)
        self.size += len(data)

    def write(self, framed: bytes | memoryview, sizes: Iterable[int] | None = None) -> None:
        """One record, or several with their sizes."""
        self._put(self._deflater.compress(framed) if self._deflater else framed)
        self._sizes.extend([len(framed)] if sizes is None else sizes)

    def finish(self) -> Offsets:
        if self._deflater:
            self._put(self._deflater.flush())
        return np.cumsum(np.concatenate([[0], np.array(self._sizes, np.int64)])).astype(np.uint64)
