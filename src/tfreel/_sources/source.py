"""The items of a source, which may be millions, and what they have in common."""

import hashlib
import os
import pickle
import tempfile
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfreel._errors import Skip
from tfreel._schema import kinds
from tfreel._schema.kinds import Field
from tfreel._sources.items import MAX_FILE_SIZE, Item, Objects
from tfreel._sources.options import SourceOptions
from tfreel._sources.spool import Spool

LARGEST_FRACTION = 1.05  # boxes overhang a little


class Source:
    """What was found. Planning needs only the arrays: a few bytes an item."""

    def __init__(self, options: SourceOptions, parts: tuple["Source", ...] = ()) -> None:
        """`parts` are sources whose scratch files its items point into."""
        self.options, self._parts = options, parts
        self.kind = ""
        self.strata: dict[Any, int] = {}  # labels, in the order first seen
        self.splits: dict[str | None, int] = {}
        self.stratum_codes, self.split_codes, self.sizes = array("i"), array("i"), array("q")
        self.class_names: set[str] = set()
        self.class_order: list[str] | None = None  # if the source fixes one
        self.first_class = 0  # the entries of `class_order` before it only hold its place
        self.is_numbered = False  # the labels are class numbers already
        self.label_kind: str | None = None  # class, tags or target
        self.has_boxes = self.has_masks = self.has_outlines = False
        self.image_keys: tuple[str, ...] = ()  # if a scene has several
        self.fields: dict[str, Field] = {}
        self.field_counts: Counter[str] = Counter()
        self.object_extras: dict[str, None] = {}
        self.point_names: dict[str, None] = {}  # of the keypoints, in order
        self.flip_order: list[int] | None = None  # of the keypoints, if the source states it
        self.caption_key: str | None = None
        self.mask_colours: list[int] | None = None
        self.default_channels: int | None = None
        self.holds_arrays = self.holds_files = False
        self.is_shared = True  # other machines can read its files
        self.skipped: list[tuple[str | None, Skip]] = []  # with their splits
        self.passed_over: Counter[str] = Counter()
        self.keys_left_out: dict[str, None] = {}
        self.notes: list[str] = []
        self.digest = hashlib.blake2b(digest_size=16)
        self.folders: set[str] = set()  # the local ones that were looked into
        self.has_merged_splits = False  # it was opened as one, though its items know their splits
        self.new_labels: dict[str, str | None] = {}  # None for a class that is left out
        self._largest_coordinate = 0.0  # of the boxes that were given as pixels
        self._items = Spool()
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def __len__(self) -> int:
        return len(self.sizes)

    def __getstate__(self) -> dict[str, Any]:
        """Scratch files last as long as the original does."""
        return vars(self) | {"digest": None, "_scratch": None, "_parts": ()}

    def flush(self) -> None:
        self._items.flush()

    def item(self, index: int) -> Item:
        return self.given_item(index).relabelled(self.new_labels)

    def given_item(self, index: int) -> Item:
        """With the classes that the source has."""
        item = Item(*self._items[index])
        if item.objects and self.boxes_are_fractions:
            return item._replace(objects=item.objects._replace(fractions=True))
        return item

    @property
    def boxes_are_fractions(self) -> bool:
        """Converters write fractions into formats that are meant for pixels."""
        return 0 < self._largest_coordinate <= LARGEST_FRACTION

    @property
    def has_labels(self) -> bool:
        """Of any kind. Arrays and records are taken as they are."""
        is_annotated = self.has_boxes or self.has_masks or self.caption_key or self.image_keys
        return bool(self.label_kind or is_annotated or self.holds_arrays or self.kind == "tfrecord")

    def take_over(self, part: "Source", split: str | None) -> None:
        """All that `part` says of itself. Its items are added separately."""
        if part.class_order:
            order = part.class_order[part.first_class :]
            self.class_order = list(dict.fromkeys([*(self.class_order or ()), *order]))
        for key, field in part.fields.items():
            self.declare(key, field)
        for name in ("is_numbered", "has_boxes", "point_names", "keys_left_out", "folders"):
            setattr(self, name, getattr(self, name) | getattr(part, name))
        for name in ("image_keys", "caption_key", "flip_order", "mask_colours", "default_channels"):
            setattr(self, name, getattr(self, name) or getattr(part, name))
        self.holds_arrays |= part.holds_arrays
        self.holds_files |= not part.holds_arrays
        self.is_shared &= part.is_shared
        self.skipped += [(own or split, skip) for own, skip in part.skipped]
        self.passed_over += part.passed_over
        self.notes = list(dict.fromkeys(self.notes + part.notes))
        self.digest.update(part.digest.digest())

    def scratch_file(self) -> Path:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="tfreel-")
        self.is_shared = False
        return Path(self._scratch.name, os.urandom(8).hex())

    def close(self) -> None:
        for part in self._parts:
            part.close()
        if self._scratch:
            self._scratch.cleanup()

    def skip(self, name: str, reason: str, split: str | None = None) -> None:
        self.skipped.append((split, Skip(name, reason)))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def leave_out(self, keys: Iterable[str]) -> None:
        """Keys of the annotations that the records have no place for. The summary names them."""
        self.keys_left_out |= dict.fromkeys(keys)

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
            self._see_objects(item.objects)
            stratum = tuple(sorted(set(item.objects.names)))
        if item.fields:
            self.field_counts.update(item.fields.keys())
        self.has_masks |= item.mask is not None
        self.stratum_codes.append(self.strata.setdefault(stratum, len(self.strata)))
        self.split_codes.append(self.splits.setdefault(item.split, len(self.splits)))
        self.sizes.append(size)
        self._items.append(tuple(item))
        content = item.name, item.label, item.split, item.fields, item.objects, size, version
        self.digest.update(pickle.dumps(content, 5))

    def _see_objects(self, objects: Objects) -> None:
        self.has_boxes = True
        self.has_outlines |= any(objects.outlines or ())
        self.class_names.update(objects.names)
        self.object_extras |= dict.fromkeys(objects.extras or ())
        for points in objects.points or ():
            self.point_names |= dict.fromkeys(points)
        if not objects.fractions and self._largest_coordinate <= LARGEST_FRACTION:
            # A missing coordinate is NaN, which is never the larger.
            values = (value for box in objects.boxes for value in box)
            self._largest_coordinate = max([self._largest_coordinate, *values])
