"""The cache file in which a source's records are noted, each without the bytes of its image.

It begins with a slot for each record, the offset and the size of its entry, or zeros. Entries are
appended as records are first read, by any process. An entry is framed as a record is, and holds:

- six 64-bit numbers: the record's own, the offset and the size of the image in its file, and the
  sizes of the next three parts;
- the image's path, which is empty if the whole record is here;
- the seek points;
- the framed record up to the image, and then what follows the image.

The core puts the record together again, so its CRC shows whether the image is still the same.
"""

import contextlib
import os
import struct
from pathlib import Path

from tfreel import _native
from tfreel._sources.refs import Ref, Slice
from tfreel._storage import cache

_SLOT, _LINK = struct.Struct("<2Q"), struct.Struct("<6Q")
_SHARE_OF_CACHE = 0.5


def create(key: str, count: int, name: str) -> Path | None:
    with contextlib.suppress(cache.CacheUnwritableError):
        return cache.obtain("links", key, name, lambda sink: sink.grow(_SLOT.size * count))
    return None


def note(
    path: Path, record: int, framed: bytes, seek_points: bytes, image: bytes, ref: Ref
) -> None:
    """`image` is what `ref` holds. A failure costs only time."""
    name, offset = (
        (ref, 0) if isinstance(ref, str) else ref[:2] if isinstance(ref, Slice) else ("", 0)
    )
    at = framed.find(image) if name and image else -1
    linked, at, size = (os.fsencode(name), at, len(image)) if at >= 0 else (b"", len(framed), 0)
    numbers = _LINK.pack(record, offset, size, len(linked), len(seek_points), at)
    entry = _native.frame(
        b"".join([numbers, linked, seek_points, framed[:at], framed[at + size :]])
    )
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
