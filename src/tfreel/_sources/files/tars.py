"""The members of a tar shard, with the contents of the small ones, found in one pass and kept."""

import os
import tarfile
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import msgspec

from tfreel import _native
from tfreel._images.probe import has_image_extension
from tfreel._records.scanner import HEADER_SIZE, fault_of
from tfreel._sources.containers import Container
from tfreel._sources.files.tar_headers import headers
from tfreel._storage import Location, cache

_LARGEST_KEPT = 1 << 16  # of a member such as a caption, which listing would have to fetch again
_HOPS, _HOP, _STRIDE = 24, 3072, 8 << 20


class TarMember(NamedTuple):
    name: bytes
    offset: int
    size: int
    checksum: int
    is_regular: bool
    content: bytes | None


class _Hopping:
    """Reads a remote tar. A few large members are stepped over, and many are streamed past."""

    def __init__(self, container: Container) -> None:
        self._container, self._requests = container, 0
        self._start, self._held, self._position = 0, b"", 0

    def seek(self, position: int) -> int:
        self._position = position
        return position

    def read(self, size: int) -> bytes:
        at = self._position - self._start
        if not 0 <= at <= len(self._held) - size:
            self._requests += 1
            wanted = max(size, _HOP if self._requests <= _HOPS else _STRIDE)
            self._start, at = self._position, 0
            self._held = self._container.location.read(
                self._position, max(0, min(wanted, self._container.size - self._position))
            )
        self._position += len(data := self._held[at : at + size])
        return data


def _members(file: BinaryIO, size: int, *, keeps: bool) -> Iterator[TarMember]:
    for header in headers(file, size):
        name, content = header.name.decode(errors="replace"), None
        is_small = header.size <= _LARGEST_KEPT and not name.endswith(".npy")
        if keeps and is_small and not has_image_extension(name):
            file.seek(header.offset)
            content = file.read(header.size)
        yield TarMember(*header, content)


def scan(container: Container, *, keeps: bool = True) -> Iterator[TarMember]:
    """Raises tarfile.ReadError for damage."""
    if container.is_remote and not container.path_at_hand() and container.takes_ranges:
        yield from _members(_Hopping(container), container.size, keeps=keeps)  # type: ignore[arg-type]
        return container.check_unchanged()
    with open(container.path(), "rb", buffering=4096) as file:
        yield from _members(file, os.fstat(file.fileno()).st_size, keeps=keeps)


def encode_members(container: Container, members: list[TarMember]) -> bytes:
    return _native.frame(msgspec.msgpack.encode((container.size, container.is_compressed, members)))


def _decode(data: bytes | None, container: Container) -> tuple[Container, list[TarMember]] | None:
    if not data or fault_of(data):
        return None
    kind = tuple[int, bool, list[TarMember]]
    try:
        size, is_compressed, members = msgspec.msgpack.decode(data[HEADER_SIZE:-4], type=kind)
    except msgspec.DecodeError:
        return None
    return (
        (container._replace(is_compressed=is_compressed), members)
        if size == container.size
        else None
    )


def _is_still_so(container: Container, members: list[TarMember]) -> bool:
    """A saved index may outlive its tar.

    The last header tells, since it holds a time and a size.
    """
    if container.is_compressed or not members:
        return True
    block = container.read(members[-1].offset - tarfile.BLOCKSIZE, tarfile.BLOCKSIZE, checks=False)
    return sum(block) - sum(block[148:156]) + 256 == members[-1].checksum


def members_of(container: Container, saved: Location | None) -> tuple[Container, list[TarMember]]:
    """`saved` is its file in an index. The container comes back with its compression known."""
    key, path = container.key, cache.find("members", container.key)
    if found := _decode(path.read_bytes() if path else None, container):
        return found
    found = _decode(saved.read_if_present() if saved else None, container)
    if not (found and _is_still_so(*found)):
        found = (container := container.sniffed()), list(scan(container))
    if container.is_remote or container.is_compressed:
        cache.keep("members", key, encode_members(*found))
    return found
