"""A file or folder, on this machine or behind a URL."""

import contextlib
import glob
import os
import re
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple, TypeVar

from tfreel._errors import ForbiddenError, UsageError
from tfreel._storage.portable import open_for_reading, publish, replace_file, sync_folder
from tfreel._storage.synced_file import SyncedFile
from tfreel._text import suggestion

URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)


T = TypeVar("T")


def is_pattern(path: str) -> bool:
    return bool(set("*?[") & set(path))


def is_plain_name(name: object) -> bool:
    """Whether it names something directly within a folder. Names read from files are asked this."""
    if not isinstance(name, str) or name in ("", "..") or "\0" in name:
        return False
    return PurePath(name).name == name


def unless_forbidden(look: Callable[[], T]) -> T | None:
    """For what need not be there. S3 says 403 of an absent key to those who may not list."""
    try:
        return look()
    except ForbiddenError:
        return None


class Stat(NamedTuple):
    size: int
    version: str  # changes when the content does
    is_folder: bool = False

    @property
    def has_exact_version(self) -> bool:
        """A web server's Last-Modified counts only whole seconds."""
        return bool(self.version) and not self.version.endswith("GMT")


class Location(ABC):
    """`str()` gives a name that is safe to show: it holds no credentials."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def parent(self) -> "Location": ...

    @abstractmethod
    def __truediv__(self, name: str) -> "Location": ...

    @abstractmethod
    def stat(self) -> Stat | None: ...

    @abstractmethod
    def children(self) -> dict[str, Stat]:
        """By name, sorted. Empty if this is not a folder."""

    @abstractmethod
    def matches(self) -> list["Location"]:
        """What this names when read as a glob pattern."""

    @abstractmethod
    def open(self, known: Stat | None = None) -> BinaryIO:
        """A remote object that turns out to differ from `known` raises as it is read."""

    @abstractmethod
    def read(self, offset: int = 0, size: int | None = None) -> bytes: ...

    @abstractmethod
    def writing(self, *, replace: bool = True) -> contextlib.AbstractContextManager[BinaryIO]:
        """The file appears, whole and synced, only when the block ends without an error."""

    @abstractmethod
    def move_to(self, target: "Location") -> None: ...

    @abstractmethod
    def remove(self) -> None:
        """Removes the file or the whole folder, if it is there."""

    def serves_ranges(self) -> bool:
        return True

    def check_writable(self) -> None:
        """Raises early if nothing can ever be written here."""
        return

    def stat_of_open(self, file: BinaryIO) -> Stat | None:
        """That of the file which `open` gave, if it can differ from the one now at this name."""
        return None

    def exists(self) -> bool:
        return self.stat() is not None

    def read_if_present(self) -> bytes | None:
        try:
            return self.read()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def write(self, data: bytes) -> None:
        with self.writing() as file:
            file.write(data)

    def not_found(self) -> UsageError:
        near = suggestion(self.name, unless_forbidden(self.parent.children) or ())
        return UsageError(f"{self}: no such file or folder, and no match as a pattern.{near}")


def _stat_of(found: os.stat_result) -> Stat:
    return Stat(found.st_size, str(found.st_mtime_ns), stat.S_ISDIR(found.st_mode))


@dataclass(frozen=True)
class Local(Location):
    path: Path  # absolute, so that a change of working folder does no harm
    shown: str

    def __str__(self) -> str:
        return self.shown

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> "Local":
        shown = os.path.normpath(os.path.join(self.shown, os.pardir))
        return Local(self.path.parent, shown)

    def __truediv__(self, name: str) -> "Local":
        return Local(self.path / name, os.path.normpath(os.path.join(self.shown, name)))

    def stat(self) -> Stat | None:
        try:
            return _stat_of(self.path.stat())
        except PermissionError:
            raise
        except (OSError, ValueError):
            return None

    def stat_of_open(self, file: BinaryIO) -> Stat:
        return _stat_of(os.fstat(file.fileno()))

    @property
    def mode(self) -> int | None:
        """The permissions of the file, if there is one."""
        return stat.S_IMODE(self.path.stat().st_mode) if self.path.is_file() else None

    def is_pipe(self) -> bool:
        return self.path.exists() and not self.path.is_file() and not self.path.is_dir()

    def children(self) -> dict[str, Stat]:
        found = {}
        if self.path.is_dir():
            for entry in sorted(os.scandir(self.path), key=lambda entry: entry.name):
                try:
                    found[entry.name] = _stat_of(entry.stat())
                except OSError:
                    found[entry.name] = Stat(0, "")  # a broken link: reading it will say so
        return found

    def matches(self) -> list[Location]:
        # The folders that exist as they are written are no part of the pattern.
        given = Path(self.shown)
        known = next((f for f in given.parents if is_pattern(f.name) and f.is_dir()), None)
        pattern = (
            os.path.join(glob.escape(str(known)), given.relative_to(known)) if known else self.shown
        )
        return [local(path) for path in sorted(glob.glob(pattern, recursive=True))]

    def open(self, known: Stat | None = None) -> BinaryIO:
        return open(self.path, "rb", buffering=0, opener=open_for_reading)

    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    @contextlib.contextmanager
    def writing(self, *, replace: bool = True) -> Iterator[BinaryIO]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        temporary = self.path.with_name(f".{self.name[:50]}.{os.urandom(6).hex()}.part")
        try:
            with SyncedFile(temporary, self.mode or 0o666) as file:
                yield file
                file.sync()
            publish(temporary, self.path, replace=replace)
            sync_folder(self.path.parent)
        finally:
            temporary.unlink(missing_ok=True)

    def move_to(self, target: Location) -> None:
        assert isinstance(target, Local)
        target.path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(self.path, target.path)

    def remove(self) -> None:
        if self.path.is_dir() and not self.path.is_symlink():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)


def local(path: str | os.PathLike[str]) -> Local:
    shown = os.path.expanduser(os.fspath(path))
    return Local(Path(os.path.abspath(shown)), shown)
