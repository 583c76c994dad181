"""Zip and tar archives, read as folders."""

import contextlib
import itertools
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator

from tfreel._errors import DataError, UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.containers import Container
from tfreel._sources.files.tars import TarMember, members_of, scan
from tfreel._sources.files.tree import MAX_DEPTH, ROOT, Entry, Tree, join
from tfreel._sources.refs import Member, Slice
from tfreel._storage import Location, local

_ZIP_MARKS = (b"PK\x03\x04", b"PK\x05\x06")
_GZIP_MARK, _BZIP2_MARK, _XZ_MARK = b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0"
_FIRST_MEGABYTES = 16
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError)


def is_archive(head: bytes) -> bool:
    if head.startswith(_GZIP_MARK):
        try:
            head = zlib.decompressobj(31).decompress(head, 512)
        except zlib.error:
            return False
    is_bzip2 = head.startswith(_BZIP2_MARK) and head[4:10] == b"1AY&SY"
    return is_bzip2 or head.startswith((*_ZIP_MARKS, _XZ_MARK)) or head[257:262] == b"ustar"


def open_tree(location: Location, source: SourceBuilder) -> Tree:
    found = location.stat()
    if found is None:
        raise location.not_found()
    if not found.is_folder and not is_archive(location.read(0, min(found.size, 4096))):
        raise UsageError(f"{location} should be a folder, or a zip or tar archive.")
    return (Tree if found.is_folder else Archive)(location, source)


def _inside(name: str) -> str:
    """The name with no leading slash and no `..`."""
    if "/" not in name and "\\" not in name and name.strip("."):
        return name
    return join("/", name.replace("\\", "/")).lstrip("/")


@contextlib.contextmanager
def _explaining_damage(archive: Location) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise  # the disk's fault; decompressors give no number
        raise DataError(
            f"{archive} is damaged or cut short ({error}). Download it again."
        ) from None


def _seekable(container: Container, source: SourceBuilder) -> str | Container:
    """A pack reads all of it in any order, so it takes a copy that the cache cannot evict."""
    if source.options.is_in_place or not (container.is_remote or container.is_compressed):
        return container
    with (path := source.scratch.file()).open("wb") as copy:
        copy.writelines(container.pieces())
    return str(path)


def _entries(
    members: Iterable[TarMember], home: str | Container, source: SourceBuilder
) -> Iterator[Entry]:
    for member in members:
        name = member.name.decode(source.options.encoding or "utf-8", "surrogateescape")
        if member.is_regular:
            where = (
                Slice(home, member.offset, member.size)
                if member.content is None
                else member.content
            )
            yield Entry(_inside(name), member.size, member.checksum, where)
        else:
            source.skip(name, "unreadable in the archive: not a regular file")


def first_members(container: Container, source: SourceBuilder) -> Iterator[Entry]:
    """Yields a tar's first files, and may end with an error where it has not read on."""
    with _explaining_damage(container.location):
        if (container := container.sniffed()).is_compressed:
            with (path := source.scratch.file()).open("wb") as copy:
                copy.writelines(itertools.islice(container.pieces(), _FIRST_MEGABYTES))
            container = Container.of(local(path))
        yield from _entries(scan(container), container, source)


def tar_members(
    container: Container, source: SourceBuilder, saved: Location | None
) -> Iterator[Entry]:
    """Yields its plain files in their own order. `saved` is its file in an index."""
    with _explaining_damage(container.location):
        if source.options.is_in_place:
            container, members = members_of(container, saved)
            yield from _entries(members, container, source)
        else:
            home = _seekable(container.sniffed(), source)
            plain = Container.of(local(home)) if isinstance(home, str) else home
            yield from _entries(scan(plain), home, source)


class Archive(Tree):
    """Members are read where they lie; their names are never used as paths."""

    def __init__(self, root: Location, source: SourceBuilder) -> None:
        super().__init__(root, source)
        self._listings[""] = {}
        head = root.read(0, len(_XZ_MARK))
        members = self._zip_members if head.startswith(_ZIP_MARKS) else self._tar_members
        with _explaining_damage(root):
            self._home = home = _seekable(Container.of(root).sniffed(), source)
            for entry in members(home if isinstance(home, str) else home.path()):
                self._enter(entry._replace(path=_inside(entry.path)))

    def children(self, folder: str) -> list[Entry]:
        return sorted(self._listings.get(folder, {}).values(), key=lambda entry: entry.path)

    def get(self, path: str) -> Entry | None:
        return self._listings.get(posixpath.dirname(path), {}).get(path) if path else ROOT

    def _enter(self, entry: Entry) -> None:
        if entry.path.count("/") > MAX_DEPTH:
            raise UsageError(f"{self.root} holds a name more than {MAX_DEPTH} folders deep.")
        if entry.folder not in self._listings:
            self._listings[entry.folder] = {}
            self._enter(Entry(entry.folder, 0, "", None))
        if entry.path in self._listings[entry.folder]:
            self._source.log.passed_over["archive members that a later one replaces"] += 1
        self._listings[entry.folder][entry.path] = entry

    def _zip_members(self, path: str) -> Iterator[Entry]:
        try:
            archive = zipfile.ZipFile(
                path, metadata_encoding=self._source.options.encoding or "utf-8"
            )
        except UnicodeDecodeError as error:
            readings = [
                f"{error.object.decode(e, 'replace')!r} as {e}" for e in ("gbk", "big5", "cp437")
            ]
            raise UsageError(
                f"{self.root} does not say how its names are encoded: one reads "
                f"{', '.join(readings)}. Choose with --encoding."
            ) from None
        with archive:
            for number, member in enumerate(archive.infolist()):
                if not member.filename.endswith(("/", "\\")):
                    yield Entry(
                        member.filename, member.file_size, member.CRC, Member(self._home, number)
                    )

    def _tar_members(self, path: str) -> Iterator[Entry]:
        with tarfile.open(path, "r:", encoding=self._source.options.encoding or "utf-8") as archive:
            members = archive.getmembers()
        by_name = {join(member.name): member for member in members}
        for member in members:
            target: tarfile.TarInfo | None = member
            if member.issym() or member.islnk():
                base = posixpath.dirname(member.name) if member.issym() else ""
                target = by_name.get(join(base, member.linkname))
            if target and target.isreg() and not target.issparse():
                where = Slice(self._home, target.offset_data, target.size)
                yield Entry(member.name, target.size, target.chksum, where)
            elif not member.isdir():
                self._source.skip(member.name, "unreadable in the archive: not a regular file")
