"""The two rebuildable files that speed a shard up: record offsets and JPEG seek points."""

import struct
from array import array
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tfreel import _native

Offsets = NDArray[np.uint64]

_MAGIC = b"tfreel1o"
# Magic, the shard's identity, its record count and plain size, and the CRC of the offsets.
_HEADER = struct.Struct("<8s16sQQI")
HEADER_SIZE = _HEADER.size + 4  # with its own CRC


def encode_offsets(identity: str, offsets: Offsets) -> bytes:
    count, size, crc = len(offsets) - 1, int(offsets[-1]), _native.crc32c(offsets)
    header = _HEADER.pack(_MAGIC, bytes.fromhex(identity), count, size, crc)
    return b"".join([header, struct.pack("<I", _native.crc32c(header)), offsets.data])


def decode_header(identity: str, data: bytes) -> tuple[int, int, int] | None:
    """Record count, plain size and CRC; None if the file is damaged or for other data."""
    header = data[: _HEADER.size]
    if data[_HEADER.size : HEADER_SIZE] != struct.pack("<I", _native.crc32c(header)):
        return None
    magic, owner, count, size, crc = _HEADER.unpack(header)
    return (count, size, crc) if (magic, owner.hex()) == (_MAGIC, identity) else None


def decode_offsets(identity: str, data: bytes) -> Offsets | None:
    header = decode_header(identity, data)
    if header is None or len(data) != HEADER_SIZE + 8 * (header[0] + 1):
        return None
    offsets = np.frombuffer(data, np.uint64, offset=HEADER_SIZE)
    return offsets if _native.crc32c(offsets) == header[2] else None


class SeekPointWriter:
    """Writes each record's entry, then the table that finds them. The core reads this file."""

    def __init__(self, write: Callable[[bytes], object], image_key: str) -> None:
        self._write = write
        self._key_crc = _native.crc32c(image_key.encode(errors="surrogateescape"))
        self._ends = array("Q", [0])

    @property
    def is_empty(self) -> bool:
        return self._ends[-1] == 0

    def add(self, seek_points: bytes, record_crc: bytes) -> None:
        entry = seek_points and seek_points + record_crc
        if entry:
            entry += struct.pack("<I", _native.crc32c(entry, self._key_crc))
            self._write(entry)
        self._ends.append(self._ends[-1] + len(entry))

    def skip(self, records: int) -> None:
        self._ends.extend(self._ends[-1:] * records)

    def finish(self) -> None:
        self._write(self._ends.tobytes())


def seek_point_table(file_size: int, records: int) -> int:
    return max(0, file_size - 8 * (records + 1))
