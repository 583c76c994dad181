"""Zip and tar archives, read as folders."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator

from tfreel._errors import DataError, UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.tar_headers import headers
from tfreel._sources.files.tree import MAX_DEPTH, ROOT, Entry, Tree, join
from tfreel._sources.refs import Member, Slice
from tfreel._storage import Local, Location

_ZIP_MARKS = (b"PK\x03\x04", b"PK\x05\x06")
_GZIP_MARK, _BZIP2_MARK, _XZ_MARK = b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0"
_MAX_INFLATION = 200  # of a compressed tar, once it is past the first gigabyte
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


def _seekable_path(archive: Location, source: SourceBuilder, only_first: int | None = None) -> str:
    """The archive itself, or else a local, uncompressed copy: whole, or of its first bytes."""
    head = archive.read(0, len(_XZ_MARK))
    is_compressed = head.startswith((_GZIP_MARK, _BZIP2_MARK, _XZ_MARK))
    if isinstance(archive, Local) and not is_compressed:
        return str(archive.path)
    path, found = source.scratch.file(), archive.stat()
    limit = max(1 << 30, _MAX_INFLATION * (found.size if found else 0))
    with archive.open() as stored, path.open("wb") as copy:
        inflated: io.BufferedIOBase | None = None
        if head.startswith(_GZIP_MARK):
            inflated = gzip.GzipFile(fileobj=stored)
        elif is_compressed:
            inflated = (lzma.LZMAFile if head == _XZ_MARK else bz2.BZ2File)(stored)
        while copy.tell() < (only_first or limit + 1) and (
            piece := (inflated or stored).read(1 << 20)
        ):
            copy.write(piece)
        if copy.tell() > limit:
            raise UsageError(f"{archive} grows over {_MAX_INFLATION}-fold. Unpack it first.")
    return str(path)


def tar_members(
    archive: Location, source: SourceBuilder, only_first: int | None = None
) -> Iterator[Entry]:
    """Its plain files in their own order, without holding them all. See `_seekable_path`."""
    with _explaining_damage(archive):
        path = _seekable_path(archive, source, only_first)
        with open(path, "rb", buffering=4096) as file:
            for header in headers(file, os.fstat(file.fileno()).st_size):
                name = header.name.decode(source.options.encoding or "utf-8", "surrogateescape")
                if header.is_regular:
                    where = Slice(path, header.offset, header.size)
                    yield Entry(_inside(name), header.size, header.checksum, where)
                else:
                    source.skip(name, "unreadable in the archive: not a regular file")


class Archive(Tree):
    """Members are read where they lie; their names are never used as paths."""

    def __init__(self, root: Location, source: SourceBuilder) -> None:
        super().__init__(root, source)
        self._listings[""] = {}
        head = root.read(0, len(_XZ_MARK))
        members = self._zip_members if head.startswith(_ZIP_MARKS) else self._tar_members
        with _explaining_damage(root):
            for entry in members(_seekable_path(root, source)):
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
                    yield Entry(member.filename, member.file_size, member.CRC, Member(path, number))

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
                where = Slice(path, target.offset_data, target.size)
                yield Entry(member.name, target.size, target.chksum, where)
            elif not member.isdir():
                self._source.skip(member.name, "unreadable in the archive: not a regular file")
