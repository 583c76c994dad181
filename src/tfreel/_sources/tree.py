"""The files of a folder, a URL or an archive, listed and found in one way."""

import gzip
import os
import posixpath
import re
import shutil
import stat
import tarfile
import unicodedata
import zipfile
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._sources.items import Member, Ref, Slice, Source, read_ref
from tfreel._storage import Local, Location

MAX_DEPTH = 64
HIDDEN = "hidden or system entries"
_SYSTEM_NAMES = {
    "thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "__pycache__", "$recycle.bin",
    "system volume information", "@eadir", "lost+found", "icon\r",
}  # fmt: skip
_SURVEYED_FOLDERS = 400
_SURVEYED_PER_SUFFIX = 100
_MAX_INFLATION = 200  # of a compressed tar, once it is past the first gigabyte


class Entry(NamedTuple):
    path: str  # relative, with forward slashes
    size: int
    version: object
    ref: Ref  # None for a folder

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


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def join(*parts: str) -> str:
    path = posixpath.normpath(posixpath.join(*parts))
    return "" if path == "." else path


def is_archive(head: bytes) -> bool:
    if head.startswith(b"\x1f\x8b"):
        try:
            head = zlib.decompressobj(31).decompress(head, 512)
        except zlib.error:
            return False
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06")) or head[257:262] == b"ustar"


class Tree:
    def __init__(self, root: Location, source: Source) -> None:
        self.root, self._source = root, source

    def shown(self, path: str) -> str:
        return str(self.root / path) if path else str(self.root)

    def read(self, entry: Entry) -> bytes:
        try:
            return read_ref(entry.ref)
        except ImageError as error:
            raise DataError(f"{self.shown(entry.path)}: {error}.") from None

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
        names = sorted(os.listdir(base)) if os.path.isdir(base) else []
        return [_local_entry(prefix + name, base + name) for name in names]

    def get(self, path: str) -> Entry | None:
        """The file or folder at exactly this path."""
        if not isinstance(self.root, Local):
            return (
                self._listing(posixpath.dirname(path)).get(path) if path else Entry("", 0, "", None)
            )
        entry = _local_entry(path, os.path.join(self.root.path, path))
        return None if entry.version is None else entry

    @cached_property
    def _listings(self) -> dict[str, dict[str, Entry]]:
        return {}

    def _listing(self, folder: str) -> dict[str, Entry]:
        if folder not in self._listings:
            is_inside = not folder.startswith(("..", "/"))
            self._listings[folder] = {e.path: e for e in self.children(folder)} if is_inside else {}
        return self._listings[folder]

    def _is_entered(self, entry: Entry, ancestors: tuple[object, ...], counts: bool) -> bool:
        destination = self._source.options.destination
        if destination and _is_same(self.root / entry.path, destination):
            return False
        if isinstance(self.root, Local) and entry.version in ancestors:
            self._source.passed_over["links that lead back to their own folder"] += counts
            return False
        if len(ancestors) > MAX_DEPTH:
            raise UsageError(f"{self.shown(entry.path)} lies more than {MAX_DEPTH} folders deep.")
        return True

    def walk(self, folder: str = "", *, counts: bool = False) -> Iterator[Entry]:
        """Every visible file. With `counts`, what is passed over is entered in the source."""
        top = self.get(folder)
        return self._walk(folder, (top.version if top else None,), counts)

    def _walk(self, folder: str, ancestors: tuple[object, ...], counts: bool) -> Iterator[Entry]:
        for entry in self.children(folder):
            if is_hidden(entry.name):
                self._source.passed_over[HIDDEN] += counts
            elif entry.ref is not None:
                yield entry
            elif self._is_entered(entry, ancestors, counts):
                yield from self._walk(entry.path, (*ancestors, entry.version), counts)

    @cached_property
    def survey(self) -> list[Entry]:
        """Some files of each type from the upper folders: enough to tell what the source is."""
        found: list[Entry] = []
        folders = deque([""])
        for _ in range(_SURVEYED_FOLDERS):
            seen: dict[str, int] = defaultdict(int)
            for entry in self.children(folders.popleft()) if folders else ():
                if is_hidden(entry.name):
                    continue
                if entry.ref is None:
                    is_shallow = entry.path.count("/") < 4 and self._is_entered(entry, (), False)
                    folders += [entry.path] * is_shallow
                elif seen[suffix := entry.name.rpartition(".")[2]] < _SURVEYED_PER_SUFFIX:
                    seen[suffix] += 1
                    found.append(entry)
        return found


def _is_same(first: Location, second: Location) -> bool:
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


class Archive(Tree):
    """Members are read where they lie; their names are never used as paths."""

    def __init__(self, root: Location, source: Source) -> None:
        super().__init__(root, source)
        self._listings.setdefault("", {})
        try:
            path = self._seekable_path()
            members = self._zip_members(path) if _is_zip(path) else self._tar_members(path)
            for entry in members:
                self._enter(
                    entry._replace(path=join("/", entry.path.replace("\\", "/"))[1:].lstrip("/"))
                )
        except (
            zipfile.BadZipFile,
            tarfile.TarError,
            EOFError,
            zlib.error,
            gzip.BadGzipFile,
        ) as error:
            raise DataError(
                f"{root} is damaged or cut short ({error}). Download it again."
            ) from None

    def _enter(self, entry: Entry) -> None:
        if entry.path.count("/") > MAX_DEPTH:
            raise UsageError(f"{self.root} holds a name more than {MAX_DEPTH} folders deep.")
        if entry.folder not in self._listings:
            self._listings[entry.folder] = {}
            self._enter(Entry(entry.folder, 0, "", None))
        if entry.path in self._listings[entry.folder]:
            self._source.passed_over[
                "archive members replaced by a later one of the same name"
            ] += 1
        self._listings[entry.folder][entry.path] = entry

    def _seekable_path(self) -> str:
        is_gzip = self.root.read(0, 2) == b"\x1f\x8b"
        if isinstance(self.root, Local) and not is_gzip:
            return str(self.root.path)
        path, found = self._source.scratch_file(), self.root.stat()
        limit = max(1 << 30, _MAX_INFLATION * (found.size if found else 0))
        with self.root.open() as stored, path.open("wb") as copy:
            if not is_gzip:
                shutil.copyfileobj(stored, copy)
            with gzip.open(stored) as inflated:
                while is_gzip and (piece := inflated.read(1 << 20)):
                    if copy.write(piece) and copy.tell() > limit:
                        raise UsageError(
                            f"{self.root} grows over {_MAX_INFLATION}-fold. Unpack it first."
                        )
        return str(path)

    def _zip_members(self, path: str) -> Iterator[Entry]:
        with zipfile.ZipFile(path) as archive:
            for number, member in enumerate(archive.infolist()):
                name = (
                    member.filename
                    if member.flag_bits & 0x800
                    else self._legacy_name(member.filename)
                )
                if not name.endswith(("/", "\\")):
                    yield Entry(name, member.file_size, member.CRC, Member(path, number))

    def _legacy_name(self, name: str) -> str:
        """A zip file does not say which code page its names are in."""
        stored = name.encode("cp437")
        try:
            return stored.decode(self._source.options.encoding or "utf-8")
        except UnicodeDecodeError:
            readings = [f"{stored.decode(e, 'replace')!r} as {e}" for e in ("gbk", "big5", "cp437")]
            raise UsageError(
                f"{self.root} does not say how its names are encoded: one reads "
                f"{', '.join(readings)}. Choose with --encoding."
            ) from None

    def _tar_members(self, path: str) -> Iterator[Entry]:
        with tarfile.open(path, "r:", encoding=self._source.options.encoding or "utf-8") as archive:
            for member in archive:
                target: tarfile.TarInfo | None = member
                if member.issym() or member.islnk():
                    base = posixpath.dirname(member.name) if member.issym() else ""
                    linked = join(base, member.linkname)
                    target = next(
                        (m for m in (_member(archive, p + linked) for p in ("", "./")) if m), None
                    )
                if target and target.isreg() and not target.issparse():
                    where = Slice(path, target.offset_data, target.size)
                    yield Entry(member.name, target.size, target.chksum, where)
                elif not member.isdir():
                    self._source.skip(member.name, "unreadable in the archive: not a regular file")

    def children(self, folder: str) -> list[Entry]:
        return sorted(self._listings.get(folder, {}).values(), key=lambda entry: entry.path)

    def get(self, path: str) -> Entry | None:
        return (
            self._listings.get(posixpath.dirname(path), {}).get(path)
            if path
            else Entry("", 0, "", None)
        )


def _is_zip(path: str) -> bool:
    return read_ref(Slice(path, 0, 4)) in (b"PK\x03\x04", b"PK\x05\x06")


def _member(archive: tarfile.TarFile, name: str) -> tarfile.TarInfo | None:
    try:
        return archive.getmember(name)
    except KeyError:
        return None


def open_tree(location: Location, source: Source) -> Tree:
    found = location.stat()
    if found is None:
        raise location.not_found()
    if not found.is_folder and not is_archive(location.read(0, min(found.size, 4096))):
        raise UsageError(f"{location} should be a folder, or a zip or tar archive.")
    return (Tree if found.is_folder else Archive)(location, source)


def _loose(name: str) -> str:
    """Equal for names that Windows, macOS or a spreadsheet would not tell apart."""
    return re.sub(r"^0+(?=\d+$)", "", unicodedata.normalize("NFC", name).lower())


class Finder:
    """Finds the image that a list or an annotation means, however loosely it names it."""

    def __init__(self, tree: Tree, base: str = "", avoids: str | None = None) -> None:
        self._tree, self._base, self._avoids = (
            tree,
            base,
            avoids and re.compile(avoids, re.IGNORECASE),
        )

    @cached_property
    def images(self) -> list[Entry]:
        return [entry for entry in self._tree.walk(self._base) if has_image_extension(entry.name)]

    @cached_property
    def _by_stem(self) -> dict[str, list[Entry]]:
        found = defaultdict(list)
        for entry in self.images:
            found[_loose(entry.stem)].append(entry)
        return found

    def exact(self, name: str) -> Entry | None:
        entry = self._tree.get(join(self._base, name.strip().replace("\\", "/")))
        return entry if entry and entry.ref is not None else None

    def candidates(self, name: str, near: str = "") -> list[Entry]:
        """The best matches. `near` is a word or path that a likely folder shares."""
        if exact := self.exact(name):
            return [exact]
        *folders, last = name.strip().replace("\\", "/").split("/")
        stem = posixpath.splitext(last)[0] if has_image_extension(last) and "." in last else last
        words = set(re.findall(r"[^\W_]+", near.lower()))
        wanted = [_loose(folder) for folder in reversed(folders)]

        def merit(entry: Entry) -> tuple[object, ...]:
            own = [_loose(folder) for folder in reversed(entry.folder.split("/"))]
            shared = len(os.path.commonprefix([own, wanted]))  # type: ignore[arg-type]
            is_avoided = bool(self._avoids and self._avoids.search(entry.folder))
            hinted = len(words & set(re.findall(r"[^\W_]+", entry.folder.lower())))
            return (
                not is_avoided,
                shared,
                entry.stem == stem,
                _loose(entry.name) == _loose(last),
                hinted,
            )

        ranked = [(merit(entry), entry) for entry in self._by_stem.get(_loose(stem), ())]
        # If the named folder is there and lacks the file, a namesake elsewhere is another picture.
        if folders and self._tree.get(join(self._base, *folders)) and name[0] not in "/\\":
            ranked = [
                (m, entry) for m, entry in ranked if m[1] or not any(f.strip(".") for f in folders)
            ]
        best = max((m for m, _ in ranked), default=None)
        return [entry for m, entry in ranked if m == best]

    def find(self, name: str, near: str = "") -> Entry:
        found = self.candidates(name, near)
        if len(found) > 1:
            raise ImageError(f"ambiguous name: it may be {found[0].path} or {found[1].path}")
        if not found:
            raise ImageError("image not found")
        return found[0]

    def name_of(self, entry: Entry) -> str:
        return entry.path.removeprefix(f"{self._base}/") if self._base else entry.path


def image_finder(tree: Tree, base: str, source: Source) -> Finder:
    """Looks under --images if that was given, and otherwise under `base`."""
    avoids = r"mask|segmentation|annotation|panoptic"
    if source.options.images:
        return Finder(open_tree(source.options.images, source), "", avoids)
    return Finder(tree, base, avoids)
