"""A list that lives in a temporary file."""

import io
import os
import pickle
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterator
from typing import Any

_RUN, _RUN_BYTES = 128, 1 << 20  # entries that a pass reads at once


class Spool:
    """It takes 8 bytes of memory an entry."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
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

    def _read(self, first: int, last: int) -> bytes:
        with self._lock:
            self._is_at_end = False
            self._file.seek(self._ends[first])
            return self._file.read(self._ends[last] - self._ends[first])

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
