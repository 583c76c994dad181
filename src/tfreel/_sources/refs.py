"""The ways in which an item points to a picture, and how each is read."""

import functools
import os
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels
from tfreel._schema.record import Deferred
from tfreel._storage import Location
from tfreel._storage.portable import changed_ns

MAX_FILE_SIZE = 1 << 30


class Slice(NamedTuple):
    """Part of a file, such as a member of a tar archive."""

    path: str
    offset: int
    size: int


class Member(NamedTuple):
    archive: str
    number: int


# A local path, a file elsewhere, a part of a file, or the bytes or pixels themselves.
Ref: TypeAlias = str | Location | Slice | Member | bytes | Pixels


@functools.lru_cache(maxsize=4)
def _zip_file(path: str, _identity: object) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def read_ref(ref: Ref | None) -> Any:
    """Returns bytes or pixels. Raises ImageError if a file is gone or unreadable."""
    try:
        if isinstance(ref, str):
            with open(ref, "rb", buffering=0) as file:
                return file.read()
        if isinstance(ref, Slice):
            with open(ref.path, "rb", buffering=512) as buffered:
                buffered.seek(ref.offset)
                return buffered.read(ref.size)
        if isinstance(ref, Member):
            archive = _zip_file(ref.archive, (os.getpid(), changed_ns(os.stat(ref.archive))))
            with archive.open(archive.infolist()[ref.number]) as member:
                return member.read(MAX_FILE_SIZE)
        return ref.read() if isinstance(ref, Location) else ref
    except OSError as error:
        raise ImageError(f"unreadable file: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise ImageError(f"unreadable in the archive: {error}") from None


@dataclass(frozen=True, slots=True)
class Linked(Deferred):
    """A picture that a record reads only when it needs it."""

    ref: Ref

    def read(self) -> Any:
        return read_ref(self.ref)
