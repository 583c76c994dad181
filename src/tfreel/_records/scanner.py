"""Reads a file front to back, checking everything, and finds its feet again after damage."""

import itertools
import math
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._errors import CorruptRecordError, RecordLocation
from tfreel._native import ScanStop
from tfreel._records.inflate import Break, inflate
from tfreel._records.sniff import HEAD_SIZE, compression_of, lookalike

HEADER_SIZE = 12
OVERHEAD = 16
BAD_HEADER = "the checksum of the record's length is wrong"
BAD_PAYLOAD = "the checksum of the record's content is wrong"
TOO_LARGE = f"the record declares more than the limit of {_native.MAX_PAYLOAD_SIZE:,} bytes"
CUT_SHORT = "the file ends inside this record, so it was cut short or its writer was not closed"
_READ_SIZE = 1 << 20
_PATIENCE = 16 << 20  # bytes of junk; a search through compressed junk gets a sixteenth
_POOLED_SIZE, _SPARE_ROOMS = _READ_SIZE * 3 // 2, 8


class Block(NamedTuple):
    """Whole, checked records. `offsets` bound them within `data`, which starts at `start`."""

    start: int
    first_record: int
    data: memoryview
    offsets: NDArray[np.uint64]

    @property
    def records(self) -> int:
        return len(self.offsets) - 1

    def payloads(self) -> Iterator[tuple[int, bytes]]:
        """With the offset of each one's record."""
        for begin, end in itertools.pairwise(self.offsets.tolist()):
            yield self.start + begin, bytes(self.data[begin + HEADER_SIZE : end - 4])


class Gap(NamedTuple):
    """Bytes that hold no sound record. In a compressed file, they count inflated bytes."""

    start: int
    end: int
    record: int
    reason: str
    is_foreign: bool = False  # the whole file is something else
    runs_on: bool = False  # it ends somewhere after `end`

    def error(self, file: str) -> CorruptRecordError:
        if self.is_foreign:
            return CorruptRecordError(f"{file} is {self.reason}.", file, 0, 0)
        return RecordLocation(file, self.record, self.start).corrupt(self.reason)


def not_records(description: str) -> str:
    return f"not a TFRecord file: it is {description}"


def read_head(file: BinaryIO) -> bytes:
    """Stops early on a pipe, once the compression can be told."""
    head = b""
    while len(head) < HEADER_SIZE and (more := file.read(HEAD_SIZE)):
        head += more
    return head


class RecordScanner:
    """Iterates over the blocks and gaps of one file, in constant memory but for the largest record.

    `size` lets a plain file's impossible lengths be refused before anything is read for them.
    With `is_hasty`, a long gap is given before its end has been found.
    """

    def __init__(self, file: BinaryIO, size: int | None = None, *, is_hasty: bool = False) -> None:
        self._patience = _PATIENCE if is_hasty else math.inf
        self._file = file
        self._head = read_head(file)
        self.compression = compression_of(self._head)
        self._size = size if self.compression == "none" else None
        is_plain = self.compression == "none"
        self._pieces = (
            None if is_plain else inflate(file, self._head, self.compression, self._patience / 16)
        )
        self._data = memoryview(self._head if is_plain else b"")
        self._start = self._record = 0
        self._break: Break | None = None
        self._pool = _native.MemoryPool(_POOLED_SIZE, _SPARE_ROOMS)

    def _fill(self, size: int) -> bool:
        """Memory grows only as bytes really arrive. Reading stops at a break until it is told."""
        if self._size is not None and size > max(self._size - self._start, _READ_SIZE):
            return False
        if len(self._data) >= size:
            return True
        return self._read_to(size) if self._pieces is None else self._inflate_to(size, self._pieces)

    def _inflate_to(self, size: int, pieces: Iterator[bytes | Break]) -> bool:
        data = bytearray(self._data)  # it grows in place, where joined parts would be held twice
        while len(data) < size and not self._break and (piece := next(pieces, None)) is not None:
            if isinstance(piece, Break):
                self._break = piece
            else:
                data += piece
        self._data = memoryview(data)
        return len(data) >= size

    def _room_for(self, size: int) -> memoryview:
        """Used memory where it will do: touching new memory costs as much as reading into it."""
        room = self._pool.take() if size <= _POOLED_SIZE else np.empty(size, np.uint8)
        return room[:size].data

    def _read_to(self, size: int) -> bool:
        while (have := len(self._data)) < size:
            trusted = size if self._size is not None else min(size, 4 * have)
            room = self._room_for(max(trusted, have + _READ_SIZE))
            room[:have] = self._data
            while have < min(size, len(room)):
                if not (count := self._file.readinto(room[have:])):  # type: ignore[attr-defined]
                    self._data = room[:have]
                    return False
                have += count
            self._data = room[:have]
        return True

    def _drop(self, count: int) -> None:
        self._data = self._data[count:]
        self._start += count

    def _skip_to_header(self, until: float) -> bool:
        """False if it has given up."""
        while (found := _native.find_header(self._data)) is None:
            self._drop(max(0, len(self._data) - HEADER_SIZE + 1))
            if self._start > until:
                return False
            if not self._fill(HEADER_SIZE):
                found = len(self._data)
                break
        self._drop(found)
        return True

    def _pass_damage(self, reason: str) -> Gap:
        start, length = self._start, _native.read_header(self._data)
        if reason == BAD_PAYLOAD and length is not None:
            # If the next record is where it should be, only this one was hit. Otherwise bytes are
            # missing, and the next one may start inside it.
            end = length + OVERHEAD
            has_next = self._fill(end + HEADER_SIZE)
            if len(self._data) == end or (has_next and _is_header(self._data[end:])):
                self._drop(end)
        runs_on = False
        if self._start == start:
            self._drop(1)
            runs_on = not self._skip_to_header(start + self._patience)
        self._record += 1
        return Gap(start, self._start, self._record - 1, reason, runs_on=runs_on)

    def _report_break(self, start: int, record: int) -> Gap:
        assert self._break is not None
        found, self._break = self._break, None
        end = "on" if found.runs_on else f"to {found.end}"
        reason = f"{found.reason} (bytes {found.start} {end} of the compressed file)"
        return Gap(start, self._start, record, reason, runs_on=found.runs_on)

    def __iter__(self) -> Iterator[Block | Gap]:
        if description := lookalike(self._head):
            yield Gap(0, self._size or 0, 0, not_records(description), is_foreign=True)
            return
        while self._fill(1) or self._break:
            offsets, stop = _native.scan(self._data, True)
            if end := int(offsets[-1]):
                yield Block(self._start, self._record, self._data[:end], offsets)
                self._record += len(offsets) - 1
                self._drop(end)
            elif stop != ScanStop.NEED_MORE:
                yield (gap := self._pass_damage(_REASONS[stop]))
                if gap.runs_on:
                    self._skip_to_header(math.inf)
            elif not self._data:
                yield self._report_break(self._start, self._record)
            else:
                length = _native.read_header(self._data)
                if not self._fill(HEADER_SIZE if length is None else length + OVERHEAD):
                    gap = self._pass_damage(CUT_SHORT)
                    at_break = self._break and not self._data
                    yield self._report_break(gap.start, gap.record) if at_break else gap
                    if gap.runs_on:
                        self._skip_to_header(math.inf)

    def blocks(self, name: str) -> Iterator[Block]:
        """Raises at the first damage."""
        for found in self:
            if isinstance(found, Gap):
                raise found.error(name)
            yield found


_REASONS = {
    ScanStop.BAD_HEADER: BAD_HEADER,
    ScanStop.BAD_PAYLOAD: BAD_PAYLOAD,
    ScanStop.TOO_LARGE: TOO_LARGE,
}


def _is_header(data: memoryview) -> bool:
    return _native.read_header(data) is not None


def fault_of(record: bytes | None) -> str | None:
    """What is wrong with bytes that should be exactly one record."""
    if record is None:
        return "it cannot be read: the file was cut short, replaced or removed after it was opened"
    offsets, stop = _native.scan(record, True)
    if len(offsets) > 1 and offsets[1] == len(record):
        return None
    return _REASONS.get(stop, "the record does not have the length that the index gives")


def scan_offsets(file: BinaryIO, size: int, name: str) -> NDArray[np.uint64]:
    """The bounds of a plain file's records, from their headers alone."""
    found = [np.zeros(1, np.uint64)]
    position = records = 0
    read_size = _READ_SIZE
    while position < size:
        file.seek(position)
        data = file.read(read_size)
        offsets, stop = _native.scan(data, False)
        ends = offsets[1:] + np.uint64(position)
        whole = ends[ends <= size]
        found.append(whole)
        records += len(whole)
        start, position = position, int(whole[-1]) if len(whole) else position
        if stop != ScanStop.NEED_MORE or len(whole) < max(len(ends), 1):
            if position == 0 and (description := lookalike(data[:HEAD_SIZE])):
                raise Gap(0, size, 0, not_records(description), is_foreign=True).error(name)
            raise RecordLocation(name, records, position).corrupt(_REASONS.get(stop, CUT_SHORT))
        is_sparse = (position - start) / len(whole) > 1 << 16
        read_size = HEADER_SIZE if is_sparse else _READ_SIZE
    return np.concatenate(found)
