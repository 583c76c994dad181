"""A list that lives in a temporary file."""

import io
import os
import pickle
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_RUN, _RUN_BYTES = 128, 1 << 20  # entries that a pass reads at once
_LARGEST_READ = 1 << 30  # that one system call is sure to make


class Spool:
    """It takes 8 bytes of memory an entry."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)  # a flush could only fail again
        self._ends = array("q", [0])
        self._lock = threading.Lock()
        self._is_at_end = True

    def __len__(self) -> int:
        return len(self._ends) - 1

    def append(self, value: tuple[Any, ...]) -> None:
        if not self._is_at_end:
            self._file.seek(0, os.SEEK_END)
            self._is_at_end = True
        self._ends.append(self._ends[-1] + self._file.write(pickle.dumps(value, 5)))

    def __getstate__(self) -> tuple[bytes, "array[int]"]:
        return self._read(0, len(self)), self._ends

    def __setstate__(self, state: tuple[bytes, "array[int]"]) -> None:
        Spool.__init__(self)
        self._file.write(state[0])
        self._ends = state[1]
        self.flush()

    def flush(self) -> None:
        """Before a fork, or the child would write what is pending a second time."""
        self._file.flush()

    def _read(self, first: int, last: int) -> bytes:
        start, size = self._ends[first], self._ends[last] - self._ends[first]
        if hasattr(os, "pread") and size < _LARGEST_READ:  # forked processes share the position
            self.flush()
            return os.pread(self._file.fileno(), size, start)
        with self._lock:
            self._is_at_end = False
            self._file.seek(start)
            return self._file.read(size)

    def __getitem__(self, index: int) -> Any:
        return pickle.loads(self._read(index, index + 1))

    def __iter__(self) -> Iterator[Any]:
        for first in range(0, len(self), _RUN):
            last = min(first + _RUN, len(self))
            if self._ends[last] - self._ends[first] > _RUN_BYTES:
                yield from map(self.__getitem__, range(first, last))
            else:
                run = io.BytesIO(self._read(first, last))
                yield from (pickle.load(run) for _ in range(first, last))


class Scratch:
    """Temporary files that items point into. A pickled copy leaves them to the original."""

    def __init__(self) -> None:
        self.folders: list[tempfile.TemporaryDirectory[str]] = []

    def __bool__(self) -> bool:
        return bool(self.folders)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Scratch, ()

    def file(self) -> Path:
        if not self.folders:
            self.folders.append(tempfile.TemporaryDirectory(prefix="tfreel-"))
        return Path(self.folders[0].name, os.urandom(8).hex())

    def add(self, other: "Scratch") -> None:
        self.folders += other.folders

    def close(self) -> None:
        for folder in self.folders:
            folder.cleanup()
