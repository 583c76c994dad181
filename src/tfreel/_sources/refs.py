"""The ways in which an item points to a picture, and how each is read."""

import contextlib
import functools
import io
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels, has_channels_first
from tfreel._images.regions import Regions
from tfreel._schema.record import Deferred
from tfreel._schema.values import plain_value
from tfreel._sources.containers import Container
from tfreel._sources.files.parquet_cells import Cell
from tfreel._storage import Location

MAX_FILE_SIZE = 1 << 30


class Slice(NamedTuple):
    """Part of a file, such as a member of a tar archive."""

    path: str | Container
    offset: int
    size: int


class Member(NamedTuple):
    archive: str | Container
    number: int


class Several(NamedTuple):
    """The images of a list."""

    refs: tuple[Any, ...]

    def read(self) -> list[Any]:
        return list(map(read_ref, self.refs))


class Values(NamedTuple):
    """A .npy file that holds no picture."""

    ref: Any

    def read(self) -> Any:
        try:
            return np.load(io.BytesIO(read_ref(self.ref)), allow_pickle=False)
        except (ValueError, EOFError, MemoryError) as error:
            raise ImageError(f"unreadable array: {error}") from None


# A local path, a file elsewhere, a part of a file, or the bytes or pixels themselves.
Ref: TypeAlias = str | Location | Slice | Member | Cell | Several | Values | bytes | Pixels


@functools.lru_cache(maxsize=4)
def _zip_file(path: str, _identity: object) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def read_ref(ref: Ref | None) -> Any:
    """Returns bytes or pixels. Raises ImageError if a file is gone or unreadable."""
    try:
        if isinstance(ref, str):
            with open(ref, "rb", buffering=0) as file:
                return file.read()
        if isinstance(ref, Slice) and isinstance(ref.path, Container):
            return ref.path.read(ref.offset, ref.size)
        if isinstance(ref, Slice) and isinstance(ref.path, str):
            with open(ref.path, "rb", buffering=512) as buffered:
                buffered.seek(ref.offset)
                return buffered.read(ref.size)
        if isinstance(ref, Member):
            path = ref.archive if isinstance(ref.archive, str) else ref.archive.path()
            archive = _zip_file(path, (os.getpid(), os.stat(path).st_ino, ref.archive))
            with archive.open(archive.infolist()[ref.number]) as member:
                return member.read(MAX_FILE_SIZE)
        return ref.read() if isinstance(ref, Location | Cell | Several | Values) else ref
    except OSError as error:
        raise ImageError(f"unreadable file: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise ImageError(f"unreadable in the archive: {error}") from None


def container_of(ref: Any) -> Container | None:
    is_part = isinstance(ref, Slice | Member | Cell) and isinstance(ref[0], Container)
    return ref[0] if is_part else None


def local_place(ref: Any) -> tuple[str, int, int | None] | None:
    """Returns the path, offset and size at which its very bytes lie on this machine, if they do."""
    if isinstance(ref, Cell):
        return ref.place()
    if not isinstance(ref, Slice):
        return (ref, 0, None) if isinstance(ref, str) else None
    path = ref.path if isinstance(ref.path, str) else ref.path.path_at_hand()
    return (path, ref.offset, ref.size) if path else None


@dataclass(frozen=True, slots=True)
class Linked(Deferred):
    """A picture that a record reads only when it needs it."""

    ref: Ref
    reader: Callable[[str], Any] | None = None  # the user's
    suffix: str = ""  # of its file's name

    @property
    def name(self) -> str:
        return str(self.ref) if isinstance(self.ref, str | Location) else ""

    def _by_reader(self, path: str) -> Any:
        assert self.reader
        try:
            value = self.reader(path)
        except Exception as error:  # whatever a user's function raises is about that file
            raise ImageError(f"read= has failed: {type(error).__name__}: {error}") from None
        if value is None:
            return read_ref(self.ref)
        if (pixels := np.asarray(plain_value(value))).ndim not in (
            2,
            3,
        ) or pixels.dtype.kind not in "biuf":
            raise ImageError(f"not a picture: read= gave {pixels.dtype} of shape {pixels.shape}")
        return np.moveaxis(pixels, 0, 2) if has_channels_first(pixels.shape) else pixels

    def read(self) -> Any:
        if not self.reader or isinstance(self.ref, np.ndarray):
            return read_ref(self.ref)
        if isinstance(self.ref, str):
            return self._by_reader(self.ref)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, f"picture{self.suffix}")).write_bytes(read_ref(self.ref))
            return (
                np.array(own) if isinstance(own := self._by_reader(str(path)), np.ndarray) else own
            )

    def open(self) -> BinaryIO:
        """For files that may be too large to read whole."""
        if isinstance(self.ref, str):
            return open(self.ref, "rb")
        return self.ref.open() if isinstance(self.ref, Location) else io.BytesIO(read_ref(self.ref))

    def in_regions(self, *, are_numbers: bool) -> Any:
        """Returns a TIFF as its regions where that is possible, and anything else whole."""
        is_file = not (self.reader or isinstance(self.ref, np.ndarray))
        with contextlib.suppress(OSError):  # which reading it explains
            if is_file and (regions := Regions.of(self.open, are_numbers=are_numbers)):
                return regions
        return self.read()


def suffix_of(name: str) -> str:
    """Returns the ending by which a library may know a file, as .nii.gz is."""
    return "".join(re.findall(r"(?:\.[A-Za-z]\w{0,7}){1,2}$", name))
