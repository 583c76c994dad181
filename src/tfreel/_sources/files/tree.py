"""The files of a folder or a URL, listed and found in one way."""

import io
import os
import posixpath
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.text import read_text
from tfreel._sources.refs import Slice, read_ref
from tfreel._sources.spool import Spool
from tfreel._storage import Local, Location
from tfreel._storage.location import unless_forbidden
from tfreel._threads import ordered_map

MAX_DEPTH = 64
HEAD_SIZE = 1 << 16
HIDDEN = "hidden or system entries"
_SYSTEM_NAMES = {
    "thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "__pycache__", "$recycle.bin",
    "system volume information", "@eadir", "lost+found", "icon\r",
}  # fmt: skip
_SURVEYED_FOLDERS = 400
_SURVEYED_PER_SUFFIX = 100
_SURVEYED_DEPTH = 4
_LISTINGS_AT_ONCE = 8


class Entry(NamedTuple):
    path: str  # relative, with forward slashes
    size: int
    version: object  # of a local folder: its device and inode
    ref: Any  # a Ref, or None for a folder

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    def head(self, size: int = HEAD_SIZE) -> bytes:
        """Raises ImageError if the file is unreadable."""
        if isinstance(self.ref, Location):
            return self.ref.read(0, min(self.size, size))
        if isinstance(self.ref, Slice):
            return read_ref(self.ref._replace(size=min(self.size, size)))
        return read_ref(Slice(self.ref, 0, size) if isinstance(self.ref, str) else self.ref)[:size]


ROOT = Entry("", 0, "", None)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def join(*parts: str) -> str:
    path = posixpath.normpath(posixpath.join(*parts))
    return "" if path == "." else path


class Tree:
    def __init__(self, root: Location, source: SourceBuilder, *, is_unlisted: bool = False) -> None:
        """If it `is_unlisted`, only a few of its files are asked for, and so none is listed."""
        self.root, self._source, self._is_unlisted = root, source, is_unlisted
        self.is_picture = source.is_picture
        self.files_read: set[str] = set()
        self.empty_folders: list[str] = []  # of those that were walked
        self._everything: Spool | None = None
        self._listings: dict[str, dict[str, Entry]] = {}  # by folder, then by path

    def below(self, folder: str) -> "Tree":
        return _Subtree(self, folder, self._source)

    def shown(self, path: str) -> str:
        return str(self.root / path) if path else str(self.root)

    def read(self, entry: Entry) -> bytes:
        self.files_read.add(entry.path)
        try:
            return read_ref(entry.ref)
        except ImageError as error:
            raise DataError(f"{self.shown(entry.path)}: {error}.") from None

    def open(self, entry: Entry) -> BinaryIO:
        return entry.ref.open() if isinstance(entry.ref, Location) else io.BytesIO(self.read(entry))

    def text(self, entry: Entry) -> str:
        return read_text(self.read(entry), self._source.options.encoding, self.shown(entry.path))

    def children(self, folder: str) -> list[Entry]:
        """Sorted, hidden ones included."""
        prefix = f"{folder}/" if folder else ""
        location = self.root / folder if folder else self.root
        if not isinstance(location, Local):
            return [
                Entry(prefix + name, s.size, s.version, None if s.is_folder else location / name)
                for name, s in location.children().items()
            ]
        base = os.path.join(location.path, "")
        self._source.folders.add(str(location.path))
        try:
            names = sorted(os.listdir(base)) if os.path.isdir(base) else []
        except PermissionError:
            raise DataError(f"{location} may not be read. Allow it, or move it away.") from None
        return [_local_entry(prefix + name, base + name) for name in names]

    def get(self, path: str) -> Entry | None:
        """The file or folder at exactly this path."""
        if not isinstance(self.root, Local):
            if self._is_unlisted:
                found = unless_forbidden((self.root / path).stat)
                return found and Entry(
                    path, *found[:2], None if found.is_folder else self.root / path
                )
            return self._listing(posixpath.dirname(path)).get(path) if path else ROOT
        absolute = os.path.join(self.root.path, path)
        self._source.folders.add(os.path.dirname(absolute))
        entry = _local_entry(path, absolute)
        return None if entry.version is None else entry

    def within(self, path: str) -> str:
        """A path that leaves the root and comes back into it, without the detour."""
        if not (isinstance(self.root, Local) and path.startswith(("../", "/"))):
            return path
        whole = Path(os.path.normpath(self.root.path / path))
        is_inside = whole.is_relative_to(self.root.path)
        return join(whole.relative_to(self.root.path).as_posix()) if is_inside else path

    def _listing(self, folder: str) -> dict[str, Entry]:
        if folder not in self._listings:
            is_inside = not folder.startswith(("..", "/"))
            self._listings[folder] = {e.path: e for e in self.children(folder)} if is_inside else {}
        return self._listings[folder]

    def _is_entered(self, entry: Entry, ancestors: tuple[object, ...], counts: bool) -> bool:
        destination = self._source.options.destination
        if destination and is_same_place(self.root / entry.path, destination):
            return False
        if isinstance(entry.version, tuple) and entry.version in ancestors:
            self._source.log.passed_over["links that lead back to their own folder"] += counts
            return False
        if len(ancestors) > MAX_DEPTH:
            raise UsageError(f"{self.shown(entry.path)} lies more than {MAX_DEPTH} folders deep.")
        return True

    def walk(self, folder: str = "", *, counts: bool = False) -> Iterator[Entry]:
        """Every visible file. With `counts`, what is passed over is entered in the source."""
        top = self.get(folder)
        return self._walk(self.children(folder), (top.version if top else None,), counts)

    def everything(self) -> Iterator[Entry]:
        """Every visible file. The folders are walked only once, however often this is called."""
        if self._everything is None:
            self._everything = Spool()
            for entry in self.walk(counts=True):
                self._everything.append(tuple(entry))
        return map(Entry._make, self._everything)

    def _children_of(self, folders: Iterable[Entry]) -> Iterator[list[Entry]]:
        """In order. A server is asked for several at once, since each answer is long in coming."""
        paths = [folder.path for folder in folders]
        if isinstance(self.root, Local) or len(paths) < 2:
            return map(self.children, paths)
        return ordered_map(self.children, paths, _LISTINGS_AT_ONCE)

    def _walk(
        self, entries: list[Entry], ancestors: tuple[object, ...], counts: bool
    ) -> Iterator[Entry]:
        folders = (entry for entry in entries if entry.ref is None and not is_hidden(entry.name))
        entered = {f.path: f for f in folders if self._is_entered(f, ancestors, counts)}
        listings = self._children_of(entered.values())
        for entry in entries:
            if is_hidden(entry.name):
                self._source.log.passed_over[HIDDEN] += counts
            elif entry.ref is not None:
                yield entry
            elif entry.path in entered:
                within = next(listings)
                if counts and all(is_hidden(child.name) for child in within):
                    self.empty_folders.append(entry.path)
                yield from self._walk(within, (*ancestors, entry.version), counts)

    @cached_property
    def survey(self) -> list[Entry]:
        """Some files of each type from the upper folders: enough to tell what the source is."""
        found: list[Entry] = []
        top = self.get("")
        level, entered, left = [ROOT], {top.version if top else None}, _SURVEYED_FOLDERS
        for _ in range(_SURVEYED_DEPTH + 1):
            listings = self._children_of(level)
            left -= len(level)
            level = []
            for entries in listings:
                suffixes: Counter[str] = Counter()
                for entry in (entry for entry in entries if not is_hidden(entry.name)):
                    if entry.ref is not None:
                        suffixes[suffix := entry.suffix] += 1
                        if suffixes[suffix] <= _SURVEYED_PER_SUFFIX:
                            found.append(entry)
                    elif len(level) < left and self._is_new(entry, entered):
                        level.append(entry)
        return found

    def _is_new(self, folder: Entry, entered: set[object]) -> bool:
        """Links can give one local folder many names."""
        if isinstance(folder.version, tuple) and folder.version in entered:
            return False
        entered.add(folder.version)
        return self._is_entered(folder, (), False)


class _Subtree(Tree):
    """A folder of another tree, which may be an archive."""

    def __init__(self, whole: Tree, folder: str, source: SourceBuilder) -> None:
        super().__init__(whole.root / folder, source)
        self._whole, self._folder = whole, folder

    def children(self, folder: str) -> list[Entry]:
        found = self._whole.children(join(self._folder, folder))
        return [entry._replace(path=join(folder, entry.name)) for entry in found]

    def get(self, path: str) -> Entry | None:
        entry = self._whole.get(join(self._folder, path))
        return entry and entry._replace(path=path)


def is_same_place(first: Location, second: Location) -> bool:
    if isinstance(first, Local) and isinstance(second, Local):
        return first.path == second.path
    return str(first).rstrip("/") == str(second).rstrip("/")


def _local_entry(path: str, absolute: str) -> Entry:
    try:
        found = os.stat(absolute)
    except (OSError, ValueError):
        return Entry(path, 0, None, absolute)  # a broken link: reading it gives the reason
    if stat.S_ISDIR(found.st_mode):
        return Entry(path, 0, (found.st_dev, found.st_ino), None)
    # Opening a pipe or a device could wait for ever, so it reads as empty.
    return Entry(
        path, found.st_size, found.st_mtime_ns, absolute if stat.S_ISREG(found.st_mode) else b""
    )
