"""The one type that every source yields, and the collection that holds millions of them."""

import functools
import hashlib
import os
import pickle
import tempfile
import threading
import weakref
import zipfile
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tfreel._errors import ImageError
from tfreel._schema import kinds
from tfreel._schema.kinds import Field
from tfreel._storage import Location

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
            with open(ref.path, "rb") as buffered:
                buffered.seek(ref.offset)
                return buffered.read(ref.size)
        if isinstance(ref, Member):
            archive = _zip_file(ref.archive, (os.getpid(), os.stat(ref.archive).st_ctime_ns))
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


class Skip(NamedTuple):
    source: str
    reason: str


class Spool:
    """A list that lives in a temporary file, at 8 bytes of memory an entry."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("q", [0])
        self._lock = threading.Lock()
        self._is_at_end = True

    def __len__(self) -> int:
        return len(self._ends) - 1

    def append(self, value: tuple[Any, ...]) -> None:
        if not self._is_at_end:
            self._file.seek(0, os.SEEK_END)
            self._is_at_end = True
        self._ends.append(self._ends[-1] + self._file.write(pickle.dumps(value, 5)))

    def __getitem__(self, index: int) -> Any:
        with self._lock:
            self._is_at_end = False
            self._file.seek(self._ends[index])
            return pickle.loads(self._file.read(self._ends[index + 1] - self._ends[index]))

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))


@dataclass(frozen=True)
class SourceOptions:
    kind: str | None = None
    images: Location | None = None
    masks: Location | None = None
    encoding: str | None = None
    decimal: str | None = None
    image_column: str | None = None
    label_column: str | None = None
    label_sep: str | None = None
    label_pattern: str | None = None
    columns: tuple[tuple[str, str], ...] = ()
    wants_labels: bool | None = None  # None: if there seem to be any
    wants_masks: bool = False
    destination: Location | None = None  # never read, should it lie within the source


class Source:
    """What was found. Planning needs only the arrays: a few bytes an item."""

    def __init__(self, options: SourceOptions) -> None:
        self.options = options
        self.kind = ""
        self.strata: dict[Any, int] = {}  # labels, in the order first seen
        self.splits: dict[str | None, int] = {}
        self.stratum_codes, self.split_codes, self.sizes = array("i"), array("i"), array("q")
        self.class_names: set[str] = set()
        self.class_order: list[str] | None = None  # if the source fixes one
        self.is_numbered = False  # the labels are class numbers already
        self.label_kind: str | None = None  # class, tags or target
        self.has_boxes = self.has_masks = self.has_outlines = False
        self.image_keys: tuple[str, ...] = ()  # if a scene has several
        self.fields: dict[str, Field] = {}
        self.field_counts: Counter[str] = Counter()
        self.object_extras: dict[str, None] = {}
        self.mask_colours: list[int] | None = None
        self.default_channels: int | None = None
        self.holds_arrays = self.holds_files = False
        self.is_shared = True  # other machines can read its files
        self.skipped: list[tuple[str | None, Skip]] = []  # with their splits
        self.passed_over: Counter[str] = Counter()
        self.notes: list[str] = []
        self.digest = hashlib.blake2b(digest_size=16)
        self._items = Spool()
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def __len__(self) -> int:
        return len(self.sizes)

    def item(self, index: int) -> Item:
        return Item(*self._items[index])

    def scratch_file(self) -> Path:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="tfreel-")
        self.is_shared = False
        return Path(self._scratch.name, os.urandom(8).hex())

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    def skip(self, name: str, reason: str, split: str | None = None) -> None:
        self.skipped.append((split, Skip(name, reason)))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def declare(self, key: str, field: Field) -> None:
        """Where lists disagree on a field, it is kept in the loosest form that reads them all."""
        known = self.fields.setdefault(key, field)
        if replace(known, optional=False) == replace(field, optional=False):
            self.fields[key] = replace(field, optional=known.optional or field.optional)
        else:
            self.fields[key] = kinds.Sequence(optional=True)

    def add(self, item: Item, size: int, version: object = "") -> None:
        """`size` and `version` tell a later run whether the input is still the same."""
        if size > MAX_FILE_SIZE:
            return self.skip(item.name, f"too large: past {MAX_FILE_SIZE:,} bytes", item.split)
        if self.options.wants_labels is False:
            item = item._replace(label=None)
        stratum: Any = item.label
        if isinstance(stratum, str):
            self.label_kind = self.label_kind or "class"
            self.class_names.add(stratum)
        elif isinstance(stratum, tuple):
            self.label_kind = "tags"
            self.class_names.update(stratum)
        elif stratum is not None:
            self.label_kind, stratum = "target", None
        if item.objects is not None:
            self.has_boxes = True
            self.has_outlines |= any(item.objects.outlines or ())
            self.class_names.update(item.objects.names)
            self.object_extras |= dict.fromkeys(item.objects.extras or ())
            stratum = tuple(sorted(set(item.objects.names)))
        if item.fields:
            self.field_counts.update(item.fields.keys())
        self.has_masks |= item.mask is not None
        self.stratum_codes.append(self.strata.setdefault(stratum, len(self.strata)))
        self.split_codes.append(self.splits.setdefault(item.split, len(self.splits)))
        self.sizes.append(size)
        self._items.append(tuple(item))
        content = item.name, item.label, item.split, item.fields, item.objects, size, version
        self.digest.update(ascii(content).encode())
