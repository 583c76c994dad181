"""The folder of an export, which is never taken for whole before it is.

While it is written it holds a mark that `open` and `pack` refuse. On a disk the files also wait
inside that mark, where no other program finds them.
"""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from tfreel._errors import StorageError, UsageError
from tfreel._json import load_json
from tfreel._sources.exported import UNFINISHED
from tfreel._storage import Local, Location
from tfreel._storage.location import is_plain_name
from tfreel._storage.portable import locked

_MARK = UNFINISHED.partition("/")[0]
_LOCK = f"{_MARK}.lock"


class ExportFolder:
    def __init__(self, root: Location) -> None:
        self.root, self._mark = root, root / _MARK
        self._work = self._mark / "files" if isinstance(root, Local) else root
        self._names: list[str] = []

    def place_for(self, path: str) -> Location:
        if (name := path.partition("/")[0]) not in self._names:
            self._names.append(name)
            if self._work is self.root:
                self._note_names()
        return self._work / path

    def _note_names(self) -> None:
        (self.root / UNFINISHED).write(json.dumps(self._names).encode())

    def _clear(self) -> None:
        """Removes what an unfinished export has left, and nothing else."""
        with contextlib.suppress(ValueError, TypeError):
            for name in filter(
                is_plain_name, load_json((self.root / UNFINISHED).read_if_present() or "[]")
            ):
                (self.root / name).remove()
        self._mark.remove()

    def _check_empty(self) -> None:
        if (found := self.root.stat()) and (
            not found.is_folder or self.root.children().keys() - {_MARK, _LOCK}
        ):
            raise UsageError(
                f"{self.root} is not empty, and unpack never writes over a file. Name a new folder."
            )

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if isinstance(self.root, Local):
                if not self.root.exists():
                    stack.callback(_remove_if_empty, self.root.path)
                self.root.path.mkdir(parents=True, exist_ok=True)
                lock = self.root.path / _LOCK
                try:
                    stack.enter_context(locked(lock, wait=False))
                except TimeoutError:
                    raise UsageError(
                        f"Another unpack is writing {self.root}. Wait for it."
                    ) from None
                stack.callback(_remove_lock, lock)
            yield

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        self.root.check_writable()
        if not (self.root / UNFINISHED).exists():
            self._check_empty()
        with self._exclusive():
            self._clear()
            self._check_empty()
            try:
                self._note_names()
                yield
                self._note_names()
                for name in self._names if self._work is not self.root else ():
                    (self._work / name).move_to(self.root / name)
            except BaseException:
                with contextlib.suppress(OSError, StorageError):  # or the mark stays, and says so
                    self._clear()
                raise
            self._mark.remove()


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _remove_lock(lock: Path) -> None:
    with contextlib.suppress(OSError):  # Windows keeps a file that is open
        lock.unlink()
