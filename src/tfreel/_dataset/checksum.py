"""The checksum of a whole file, which a manifest lists for each shard."""

import io
from typing import Any, BinaryIO

from tfreel import _native


class ChecksumReader(io.RawIOBase):
    """Sums what is read through it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.crc32c = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._file.readinto(buffer)  # type: ignore[attr-defined]
        self.crc32c = _native.crc32c(memoryview(buffer)[:count], self.crc32c)
        return count


def crc32c_of(file: BinaryIO) -> int:
    crc = 0
    while piece := file.read(4 << 20):
        crc = _native.crc32c(piece, crc)
    return crc
