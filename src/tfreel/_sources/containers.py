"""A file that holds many pictures, such as a tar, as it was when it was listed."""

import bz2
import contextlib
import functools
import gzip
import io
import lzma
import os
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

from tfreel._errors import ImageError, StorageError, UsageError
from tfreel._storage import Local, Location, Stat, cache, locate

_INFLATERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ\0": lzma.LZMAFile,
}
_MAX_INFLATION = 200  # once it is past the first gigabyte
_PIECE = 1 << 20
_located = functools.lru_cache(1024)(locate)


def _local_version(path: str) -> str:
    with contextlib.suppress(OSError):
        found = os.stat(path)
        return f"{found.st_mtime_ns} {found.st_ino} {found.st_size}"
    return ""


class Container(NamedTuple):
    """It pickles small, since every item names it."""

    address: str
    size: int
    version: str
    is_remote: bool
    is_compressed: bool = False

    @classmethod
    def of(cls, location: Location, found: Stat | None = None) -> "Container":
        if not (found := found or location.stat()):
            raise location.not_found()
        if isinstance(location, Local):
            return cls(path := str(location.path), found.size, _local_version(path), False)
        # With no ETag or time, a copy cannot be trusted beyond this process.
        return cls(
            vars(location)["url"], found.size, found.version or f"\0{os.urandom(8).hex()}", True
        )

    def sniffed(self) -> "Container":
        """Returns it with its compression known."""
        head = self.location.read(0, min(self.size, 6))
        return self._replace(is_compressed=head.startswith(tuple(_INFLATERS)))

    @property
    def location(self) -> Location:
        return _located(self.address)

    @property
    def key(self) -> str:
        return cache.key_of(*self)

    def check_unchanged(self) -> None:
        problem = f"{self.location} changed or vanished after it was opened. Open the data again"
        if not self.is_remote and _local_version(self.address) != self.version:
            raise ImageError(problem)
        if self.is_remote and self.location.stat() != self._stat:
            raise StorageError(f"{problem}.")

    @property
    def _stat(self) -> Stat:
        return Stat(self.size, self.version.partition("\0")[0])

    def pieces(self) -> Iterator[bytes]:
        """Yields its plain bytes, front to back."""
        size, limit = 0, max(1 << 30, _MAX_INFLATION * self.size)
        with self.location.open(self._stat) as stored:
            head = self.location.read(0, min(self.size, 6)) if self.is_compressed else b""
            inflaters = (own for mark, own in _INFLATERS.items() if head.startswith(mark))
            plain = next(inflaters, lambda file: file)(stored)
            while piece := plain.read(_PIECE):
                if (size := size + len(piece)) > limit:
                    problem = f"{self.location} grows over {_MAX_INFLATION}-fold."
                    raise UsageError(f"{problem} Unpack it first.")
                yield piece

    def path_at_hand(self) -> str | None:
        """Returns a local file with its plain bytes, if there is one already."""
        if not (self.is_remote or self.is_compressed):
            self.check_unchanged()
            return self.address
        return str(copy) if (copy := cache.find("inflated", self.key)) else None

    def path(self) -> str:
        """Makes a copy in the cache if it must."""

        def copy(sink: cache.Sink) -> None:
            for piece in self.pieces():
                sink.write(piece)
            self.check_unchanged()

        return self.path_at_hand() or str(
            cache.obtain("inflated", self.key, str(self.location), copy)
        )

    @property
    def takes_ranges(self) -> bool:
        return not self.is_compressed and self.location.serves_ranges()

    def read(self, offset: int, size: int, *, checks: bool = True) -> bytes:
        """Unless it `checks`, the caller must see afterwards that a remote file is unchanged."""
        if not (path := self.path_at_hand()) and self.takes_ranges:
            try:
                return self.location.read(offset, size)
            finally:
                self.check_unchanged() if checks else None
        with open(path or self.path(), "rb", buffering=512) as file:
            file.seek(offset)
            return file.read(size)

    def open(self) -> BinaryIO:
        """A remote one is read by the very ranges that are asked for."""
        if (path := self.path_at_hand()) or not self.takes_ranges:
            return open(path or self.path(), "rb", buffering=4096)
        return _Ranges(self)  # type: ignore[return-value]


class _Ranges(io.RawIOBase):
    def __init__(self, container: Container) -> None:
        self._container, self._position = container, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._container.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._container.size - self._position)
        data = self._container.location.read(self._position, left if size < 0 else min(size, left))
        self._position += len(data)
        return data
