"""Reads GZIP and ZLIB streams to their true end, and past damage when asked to."""

import math
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tfreel._records.sniff import GZIP_MAGIC, WINDOW_BITS, Compression, starts_zlib

_INPUT_SIZE = 1 << 16
_OUTPUT_SIZE = 1 << 20
_TRIAL_SIZE = 1 << 14
_TRAILER_SIZE = {"gzip": 8, "zlib": 4}
_GZIP_MEMBER = -1


class Break(NamedTuple):
    """The compressed stream is damaged from `start`, and is taken up again at `end`."""

    start: int
    end: int
    reason: str
    runs_on: bool = False  # the search for its end was put off


def _bit_prefix(bits: int) -> tuple[bytes, int]:
    """Deflate blocks that end `bits` bits into a byte: their whole bytes, and those last bits.

    zlib cannot start within a byte. After these it stands there, aligned as in the real stream.
    """
    empty, one_literal = "010" + "0" * 7, "010" + "1" * 9 + "0" * 7
    stream = one_literal if bits % 2 else ""
    while len(stream) % 8 != bits:
        stream += empty
    value, whole = int(stream[::-1] or "0", 2), len(stream) // 8
    return (value & ((1 << 8 * whole) - 1)).to_bytes(whole, "little"), value >> 8 * whole


def _block_candidates(data: bytes) -> Iterator[tuple[int, int]]:
    """(byte, bit) where a gzip member, or a stored or dynamic block (RFC 1951), may start."""
    raw = np.frombuffer(data + bytes(16), np.uint8).astype(np.int64)
    count = len(data)
    words = raw[:-3] | raw[1:-2] << 8 | raw[2:-1] << 16 | raw[3:] << 24  # 32 bits from each byte
    # A stored block is three header bits, then its length and the complement of that.
    stored = (words[1 : count + 1] & 0xFFFF) ^ (words[1 : count + 1] >> 16) == 0xFFFF
    found = [(int(at), 5) for at in np.flatnonzero(stored & (raw[:count] >> 5 == 0))]
    members = np.flatnonzero(words[:count] & 0xFFFFFF == int.from_bytes(GZIP_MAGIC, "little"))
    found += [(int(at), _GZIP_MEMBER) for at in members]
    for bit in range(8):
        head = words[:count] >> bit
        # A dynamic block has type 2, and at most 286 literal and 30 distance codes.
        at = np.flatnonzero((head & 6 == 4) & (head >> 3 & 31 < 30) & (head >> 8 & 31 < 30))
        # The code that describes a dynamic block's codes must be complete.
        used, total = (head[at] >> 13 & 15) + 4, np.zeros(len(at), np.int64)
        for i in range(19):
            position = bit + 17 + 3 * i
            length = words[at + position // 8] >> position % 8 & 7
            total += np.where((i < used) & (length > 0), 128 >> length, 0)
        found += [(int(byte), bit) for byte in at[total == 128]]
    return iter(sorted(found))


def _start_at(data: bytes, at: int, bit: int) -> tuple[Any, bytes]:
    if bit == _GZIP_MEMBER:
        return zlib.decompressobj(WINDOW_BITS["gzip"]), data[at:]
    # What came before is unknown, so zeros stand in. A record that refers to it fails its CRC.
    inflater = zlib.decompressobj(-15, zdict=bytes(1 << 15))
    prefix, last_bits = _bit_prefix(bit)
    inflater.decompress(prefix)
    return inflater, bytes([data[at] >> bit << bit | last_bits]) + data[at + 1 :]


class _Inflation:
    def __init__(
        self, read: Callable[[int], bytes], head: bytes, compression: Compression, patience: float
    ) -> None:
        self._read, self._compression, self._patience = read, compression, patience
        self._pending, self._total_read = head, len(head)
        self._is_headless = False  # a stream taken up in its middle leaves its trailer unread

    @property
    def _position(self) -> int:
        return self._total_read - len(self._pending)

    def _fill(self, size: int) -> bool:
        while len(self._pending) < size and (more := self._read(_INPUT_SIZE)):
            self._pending += more
            self._total_read += len(more)
        return len(self._pending) >= size

    def _inflate(self, inflater: Any) -> Iterator[bytes]:
        """Raises zlib.error only after every byte before the fault has been given."""
        while not inflater.eof:
            has_input = self._fill(1)
            before = inflater.copy()
            try:
                data = inflater.decompress(self._pending, _OUTPUT_SIZE)
            except zlib.error:
                pending = self._pending
                for at in range(len(pending)):
                    try:
                        yield before.decompress(pending[at : at + 1])
                    except zlib.error:
                        self._pending = pending[at + 1 :]
                        break
                raise
            self._pending = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if not (data or has_input or inflater.eof):
                raise zlib.error("it is cut short")
            yield data

    def _resynchronise(self, until: float) -> Any:
        while (self._fill(_INPUT_SIZE + _TRIAL_SIZE) or self._pending) and self._position < until:
            for at, bit in _block_candidates(self._pending[: _INPUT_SIZE + 16]):
                trial, data = _start_at(self._pending[at : at + _TRIAL_SIZE], 0, bit)
                try:
                    if not trial.decompress(data, _OUTPUT_SIZE):
                        continue
                except zlib.error:
                    continue
                inflater, self._pending = _start_at(self._pending, at, bit)
                self._is_headless = bit != _GZIP_MEMBER
                return inflater
            self._pending = self._pending[_INPUT_SIZE:]
        return None

    def pieces(self) -> Iterator[bytes | Break]:
        inflater = zlib.decompressobj(WINDOW_BITS[self._compression])
        while inflater is not None:
            try:
                yield from self._inflate(inflater)
                if self._is_headless:
                    self._fill(trailer := _TRAILER_SIZE[self._compression])
                    self._pending, self._is_headless = self._pending[trailer:], False
                self._fill(len(GZIP_MAGIC))
                if not self._pending:
                    return
                if self._pending.startswith(GZIP_MAGIC) or starts_zlib(self._pending):
                    inflater = zlib.decompressobj(32 + 15)  # either header
                    continue
                reason = "other bytes follow its end"
            except zlib.error as error:
                reason = str(error).rpartition(": ")[2]
            start = self._position
            inflater = self._resynchronise(start + self._patience)
            runs_on = inflater is None and bool(self._pending)
            reason = f"the {self._compression} stream is bad: {reason}"
            yield Break(start, self._position, reason, runs_on)
            if runs_on:
                inflater = self._resynchronise(math.inf)


def inflate(
    file: BinaryIO, head: bytes, compression: Compression, patience: float = math.inf
) -> Iterator[bytes | Break]:
    """The content in pieces of bounded size. `head` is what was already read from `file`."""
    return _Inflation(file.read, head, compression, patience).pieces()
