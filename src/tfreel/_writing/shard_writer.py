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
        self._pieces: list[bytes | memoryview] = []  # that belong at `size`
        self.size = self.crc32c = 0

    @property
    def records(self) -> int:
        return len(self._sizes)

    def _put_pieces(self) -> None:
        """A caller may go on after Ctrl-C. What that left half done is then done again."""
        if len(self._pieces) > 1:
            self._file.seek(self.size)
        size, crc = self.size, self.crc32c
        for piece in self._pieces:
            self._file.write(piece)
            size, crc = size + len(piece), _native.crc32c(piece, crc)
        self.size, self.crc32c, self._pieces = size, crc, []

    def write(self, framed: bytes | memoryview, sizes: Iterable[int] | None = None) -> None:
        """One record, or several with their sizes."""
        # In one call, so that Ctrl-C cannot come between deflating and keeping the result.
        self._pieces.extend(map(self._deflater.compress, [framed]) if self._deflater else [framed])
        self._sizes.extend([len(framed)] if sizes is None else sizes)
        self._put_pieces()

    def finish(self) -> Offsets:
        self._pieces.append(self._deflater.flush() if self._deflater else b"")
        self._put_pieces()
        return np.cumsum(np.concatenate([[0], np.array(self._sizes, np.int64)])).astype(np.uint64)
