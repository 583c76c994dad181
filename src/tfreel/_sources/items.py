"""The one type that every source yields, and the ways in which it points to a picture."""

import functools
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tfreel._errors import ImageError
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


class RecordRef(NamedTuple):
    part: int
    number: int


# A local path, a Location, a Slice, a Member or a RecordRef; or the bytes or pixels themselves.
Ref = Any


@functools.lru_cache(maxsize=4)
def _zip_file(path: str, _identity: object) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def read_ref(ref: Ref) -> Any:
    """Bytes or pixels. Raises ImageError if a file is gone or unreadable."""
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


class Objects(NamedTuple):
    boxes: Sequence[Sequence[float]]  # x0, y0, x1, y1
    names: Sequence[str]
    fractions: bool = False
    size: tuple[int, int] | None = None  # the image's, as the annotation states it
    extras: dict[str, Any] | None = None  # one entry a box, by the name after "image/object/"
    outlines: Sequence[Any] | None = None  # COCO's segmentations
    points: Sequence[Mapping[str, Sequence[float]]] | None = None  # x, y and visibility, by name

    def only(self, kept: Sequence[int]) -> "Objects":
        def of(values: Any) -> Any:
            return values if values is None or not len(values) else [values[i] for i in kept]

        return self._replace(
            boxes=of(self.boxes),
            names=of(self.names),
            extras=self.extras and {name: of(values) for name, values in self.extras.items()},
            outlines=of(self.outlines),
            points=of(self.points),
        )


class Item(NamedTuple):
    name: str
    image: Ref
    label: str | tuple[str, ...] | float | None = None
    split: str | None = None
    fields: dict[str, Any] | None = None
    others: tuple[Ref, ...] = ()  # further images of the same scene
    mask: Ref = None
    objects: Objects | None = None
    source_id: int | None = None

    def renamed(self, name_of: Callable[[str], str]) -> "Item":
        """With other names for its classes."""
        label, objects = self.label, self.objects
        if isinstance(label, tuple):
            label = tuple(dict.fromkeys(map(name_of, label)))
        return self._replace(
            label=name_of(label) if isinstance(label, str) else label,
            objects=objects and objects._replace(names=list(map(name_of, objects.names))),
        )

    def relabelled(self, labels: Mapping[str, str | None]) -> "Item":
        """Without the tags and the objects whose new label is None."""
        if not labels:
            return self
        label, objects = self.label, self.objects
        if isinstance(label, tuple):
            label = tuple(own for own in label if labels.get(own, own) is not None)
        if objects:
            objects = objects.only(
                [i for i, n in enumerate(objects.names) if labels.get(n, n) is not None]
            )
        item = self._replace(label=label, objects=objects)
        return item.renamed(lambda own: labels.get(own) or own)
