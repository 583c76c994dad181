"""A list that lives in a temporary file."""

import contextlib
import io
import os
import pickle
import shutil
import tempfile
import threading
import weakref
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tfreel._storage.portable import locked

_RUN, _RUN_BYTES = 128, 1 << 20  # entries that a pass reads at once
_SCRATCH = "tfreel-scratch-"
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


def _remove(folder: Path, lock: contextlib.ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child, which leaves the files to its parent
        lock.close()
        shutil.rmtree(folder, ignore_errors=True)


def _sweep() -> None:
    """Removes what killed runs have left. A folder is theirs if nobody holds its lock."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_SCRATCH}*/ready"):
        with contextlib.suppress(OSError):
            with locked(lock.with_name("lock"), wait=False):
                pass
            shutil.rmtree(lock.parent, ignore_errors=True)


class Scratch:
    """Temporary files that items point into. A pickled copy leaves them to the original."""

    def __init__(self) -> None:
        self._folders: list[tuple[Path, Callable[[], object]]] = []
        self._others: list[Scratch] = []

    def __bool__(self) -> bool:
        return bool(self._folders or any(self._others))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Scratch, ()

    def file(self) -> Path:
        if not self._folders:
            _sweep()
            folder, lock = Path(tempfile.mkdtemp(prefix=_SCRATCH)), contextlib.ExitStack()
            self._folders.append(
                (folder, weakref.finalize(self, _remove, folder, lock, os.getpid()))
            )
            lock.enter_context(locked(folder / "lock", wait=False))
            (folder / "ready").touch()
        return self._folders[0][0] / os.urandom(8).hex()

    def add(self, other: "Scratch") -> None:
        self._others.append(other)

    def close(self) -> None:
        for _, remove in self._folders:
            remove()
        for other in self._others:
            other.close()
