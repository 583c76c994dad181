"""The cache file in which a source's records are noted, each without the bytes of its image.

It begins with a slot for each record, the offset and the size of its entry, or zeros. Entries are
appended as records are first read, by any process. An entry is framed as a record is, and holds:

- eight 64-bit numbers: the record's own; the offset and the size of the image in its file; the
  sizes of the path, the seek points, the record up to the image and the watched paths; and a stamp
  of the watched files;
- the paths of the files that the record was made from, which are watched for a change;
- the image's path, which is empty if the whole record is here;
- the seek points;
- the framed record up to the image, and then what follows the image.

The core puts the record together again, so its CRC shows whether the image is still the same.
"""

import contextlib
import os
import struct
from pathlib import Path
from typing import NamedTuple

from tfreel import _native
from tfreel._sources.items import Item
from tfreel._sources.refs import container_of
from tfreel._storage import cache

VERSION = 2
_SLOT, _LINK = struct.Struct("<2Q"), struct.Struct("<8Q")
_SHARE_OF_CACHE = 0.5


class Watched(NamedTuple):
    paths: bytes
    stamp: int

    @classmethod
    def of(cls, item: Item) -> "Watched":
        """Is called before the files are read, so that no change falls in between."""
        refs = [item.image, *(item.pictures or {}).values()]
        containers = {own.address for own in map(container_of, refs) if own and not own.is_remote}
        names = [*(ref for ref in refs if isinstance(ref, str)), *containers]
        paths = b"".join(os.fsencode(name) + b"\0" for name in names)
        return cls(paths, _native.Shard.stamp_of(paths))


def create(kind: str, key: str, size: int, name: str) -> Path | None:
    with contextlib.suppress(cache.CacheUnwritableError):
        return cache.obtain(kind, key, name, lambda sink: sink.grow(size))
    return None


def note(
    path: Path,
    record: int,
    framed: bytes,
    seek_points: bytes,
    image: bytes,
    place: tuple[str, int, int | None] | None,
    watched: Watched,
) -> None:
    """`image` is what lies at `place`. A failure costs only time."""
    at = framed.find(image) if place and image else -1
    linked, offset, size = b"", 0, 0
    if place and at >= 0:
        linked, offset, size = os.fsencode(place[0]), place[1], len(image)
    at = at if size else len(framed)
    sizes = len(linked), len(seek_points), at, len(watched.paths)
    numbers = _LINK.pack(record, offset, size, *sizes, watched.stamp)
    parts = [numbers, watched.paths, linked, seek_points, framed[:at], framed[at + size :]]
    entry = _native.frame(b"".join(parts))
    with contextlib.suppress(OSError):
        if path.stat().st_size > cache.limit() * _SHARE_OF_CACHE:
            return
        cache.make_room(len(entry), is_new_file=False)
        appending = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
        with open(os.open(path, appending), "ab", buffering=0) as file:
            file.write(entry)
            end = file.tell()
        with path.open("r+b", buffering=0) as slots:
            slots.seek(_SLOT.size * record)
            slots.write(_SLOT.pack(end - len(entry), len(entry)))
