"""A new file that reaches the disk while it is being written, so that the last sync is short."""

import io
import os
import threading
from functools import partial
from pathlib import Path
from typing import Any

from tfreel._storage.portable import sync_file

_BUFFER_SIZE = 1 << 20
_SYNC_STEP = 8 << 20


# No Python may run below the buffer: after a Ctrl-C there, it would write its content again.
class SyncedFile(io.BufferedWriter):
    def __init__(self, path: Path, mode: int = 0o666) -> None:
        self._unsynced = 0
        self._syncer: threading.Thread | None = None
        self._failure: OSError | None = None
        super().__init__(io.FileIO(path, "xb", opener=partial(os.open, mode=mode)), _BUFFER_SIZE)

    def _sync(self, descriptor: int) -> None:
        try:
            sync_file(descriptor)
        except OSError as error:  # the system reports a lost write only once
            self._failure = error

    def _wait(self) -> None:
        if self._syncer and self._syncer.is_alive():
            self._syncer.join()

    def write(self, data: Any) -> int:
        size = super().write(data)
        self._unsynced += size
        if self._unsynced >= _SYNC_STEP and not (self._syncer and self._syncer.is_alive()):
            self._unsynced = 0
            arguments = [self.fileno()]
            self._syncer = threading.Thread(None, self._sync, "tfreel-sync", arguments, daemon=True)
            self._syncer.start()
        return size

    def sync(self) -> None:
        """Raises if any part of the file may not have reached the disk."""
        self.flush()
        self._sync(self.fileno())
        self._wait()
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._wait()
        super().close()
