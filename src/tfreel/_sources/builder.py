"""Collects what a format finds, and makes a source of it."""

import hashlib
import pickle
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tfreel._errors import UsageError
from tfreel._images.probe import has_image_extension
from tfreel._schema.boxes import Boxes
from tfreel._schema.conventions import BOX_KEYS, BOX_LABEL, INSTANCE_MASK, OBJECT_PREFIX, SOURCE_ID
from tfreel._schema.keypoints import POINT_KEYS, Keypoints, pairs_in_order
from tfreel._schema.kinds import Field, Sequence, Text
from tfreel._schema.numbers import DOUBLE, FLOAT, Array, Label
from tfreel._schema.pictures import Image, Mask
from tfreel._schema.schema import (
    OWN_BOXES,
    OWN_IMAGE,
    OWN_LABEL,
    OWN_MASK,
    OWN_NAME,
    OWN_POINTS,
    Schema,
)
from tfreel._schema.values import FieldFinder, fits_float32, widest
from tfreel._sources.item_records import FRACTIONS, ItemRecords
from tfreel._sources.items import NO_CLASS, Item, ItemLabel, Objects
from tfreel._sources.log import Log
from tfreel._sources.mask_survey import MaskReading, survey_masks
from tfreel._sources.options import SourceOptions
from tfreel._sources.picture_survey import SURVEYED, PictureSurvey
from tfreel._sources.pictures import Links
from tfreel._sources.refs import MAX_FILE_SIZE
from tfreel._sources.source import Source, SourceClasses, Summary
from tfreel._sources.spool import Scratch, Spool
from tfreel._sources.unlisted import Unlisted, is_worth_deferring
from tfreel._text import sorted_names

FILES = Image(channels=3, encoding="encoded")
_NEVER_PICTURES = re.compile(
    r"\.(txt|lst|[ct]sv|jsonl?|xml|md|ya?ml|html?|py|ipynb|pdf|xlsx?)$", re.I
)
LARGEST_FRACTION = 1.05  # boxes overhang a little
_OBJECT_EXTRAS: dict[str, Field] = {
    "area": Array((None,), "float32", "values"),
    "view": Sequence(Text()),
}
_WHOLE_NUMBERS = Array((None,), "int64", "values")


class SourceBuilder:
    """Only the readers of formats write to it. All else sees the frozen `Source`."""

    def __init__(self, options: SourceOptions) -> None:
        self.options, self.kind = options, ""
        self.log, self.scratch, self.summary = Log(), Scratch(), Summary()
        self.note, self.skip = self.log.note, self.log.skip
        self.items: Any = Spool()
        self.digest = hashlib.blake2b(digest_size=16)
        self.folders: set[str] = set()  # the local ones that were looked into
        self.is_in_memory = False
        self.decisions: dict[str, Any] = {}  # what detection has found, as keywords of `pack`
        self.siblings: list[SourceBuilder] = []  # the other splits, if only one was named
        self.unlisted: list[Unlisted] = []  # all its shards, if only the first has been read
        self.export: Any = None  # the notes of the `unpack` that wrote it
        # The labels.
        self.class_names: set[str] = set()
        self.class_order: list[str] | None = None  # if the source fixes one
        self.first_class = 0  # the entries of `class_order` before it only hold its place
        self.is_numbered = False  # the labels are class numbers already
        self.label_kind: str | None = None  # class, tags or target
        self.target: Any = FLOAT
        # The pictures and the other fields.
        self.image_key = OWN_IMAGE  # or its column's name, if a scene has several
        self.pictures: dict[str, Field] = {}  # those whose type the format knows
        self.picture_kinds: dict[str, type[Image] | None] = {}  # of the others; None if unsaid
        self.optional_pictures: set[str] = set()
        self.takes_npy = False  # each such file is one picture
        self.fields = FieldFinder()
        self.caption_key: str | None = None
        self.mask_colours: list[int] | None = None
        # The objects.
        self.has_boxes = self.has_outlines = False
        self.object_fields: dict[str, Field] = {}
        self.point_names: dict[str, None] = {}  # of the keypoints, in order
        self.flip_order: list[int] | None = None  # of the keypoints, if the source states it
        self.keys_left_out: dict[str, None] = {}
        self._object_names: set[str] = set()
        self._largest_coordinate = 0.0  # of the boxes that were given as pixels

    def __len__(self) -> int:
        return len(self.summary)

    def item(self, index: int) -> Item:
        return Item(*self.items[index])

    @property
    def boxes_are_fractions(self) -> bool:
        """Converters write fractions into formats that are meant for pixels."""
        return 0 < self._largest_coordinate <= LARGEST_FRACTION

    @property
    def has_masks(self) -> bool:
        return OWN_MASK in self.pictures or OWN_MASK in self.picture_kinds

    @property
    def has_labels(self) -> bool:
        """Whether it has any of any kind. Arrays are taken as they are."""
        return bool(
            self.label_kind
            or self.has_boxes
            or self.caption_key
            or self.pictures
            or self.picture_kinds
        )

    def is_picture(self, name: str) -> bool:
        """Whether a file of that name is one, as far as its name tells."""
        if self.options.read:
            return "." in name.rpartition("/")[2] and not _NEVER_PICTURES.search(name)
        return has_image_extension(name) or (self.takes_npy and name.lower().endswith(".npy"))

    def decide(self, **keywords: Any) -> None:
        """What differs between the parts of a source cannot be said by one option."""
        for name, value in keywords.items():
            self.decisions[name] = value if self.decisions.get(name, value) == value else None

    def defers(self, shards: list[Unlisted], *, is_remote: bool) -> bool:
        """Whether the first shard will do for now, if its labels allow that."""
        is_worth = self.options.index or is_worth_deferring(shards, is_remote=is_remote)
        has_counts = all(shard.records is not None for shard in shards) and len(shards) > 1
        if not self.options.is_deferred:
            return False
        return self.options.is_streamed or bool(
            self.options.is_in_place and has_counts and is_worth
        )

    @property
    def knows_its_classes(self) -> bool:
        """Whether further shards can bring no class that would change the numbers of these."""
        is_stated = self.class_order or self.is_numbered or self.options.has_class_names
        return bool(is_stated or not self.class_names or self.options.is_streamed)

    def add_classes(self, names: Iterable[str]) -> None:
        """Adds those that are new to the order of the classes."""
        self.class_order = list(dict.fromkeys([*(self.class_order or ()), *names]))

    def declare_for_objects(self, name: str, field: Field) -> None:
        """`field` holds one record's list of the property."""
        own = replace(field, shape=(None, *field.shape[1:])) if isinstance(field, Array) else field
        both = widest(OBJECT_PREFIX + name, self.object_fields.get(name, own), own)
        if both is None:
            raise UsageError(f"The objects' {name!r} is of several kinds. Give it one.")
        self.object_fields[name] = both

    def leave_out(self, keys: Iterable[str]) -> None:
        """Notes keys of the annotations that the records have no place for, for the summary."""
        self.keys_left_out |= dict.fromkeys(keys)

    def add(self, item: Item, size: int, version: object = "") -> None:
        """`size` and `version` tell a later run whether the input is still the same."""
        if size > MAX_FILE_SIZE and not self.options.is_tiled:
            return self.skip(item.name, f"too large: past {MAX_FILE_SIZE:,} bytes", item.split)
        if self.options.wants_labels is False:
            item = item._replace(label=None)
        stratum = self._see_label(item.label)
        if item.objects is not None:
            self._see_objects(item.objects)
            stratum = tuple(sorted(set(item.objects.names)))
        for key in item.pictures or ():
            if key not in self.pictures and key not in self.picture_kinds:
                self.picture_kinds[key] = Mask if key == OWN_MASK else None
        self.fields.note(item.fields)
        self.summary.add(stratum, item.split, size)
        self.items.append(tuple(item))
        content = item.name, item.label, item.split, item.fields, item.objects, size, version
        self.digest.update(pickle.dumps(content, 5))

    def _see_label(self, label: ItemLabel) -> object:
        """Returns the stratum by which splits are dealt."""
        if isinstance(label, str):
            self.label_kind = self.label_kind or "class"
            self.class_names.add(label)
        elif isinstance(label, tuple):
            self.label_kind = "tags"
            self.class_names.update(label)
        elif label is not None:
            self.label_kind = "target"
            is_exact = self.target.dtype == "float32" and fits_float32(label)
            if np.shape(label) != self.target.shape or not is_exact:
                self.target = replace(FLOAT if is_exact else DOUBLE, shape=np.shape(label))
            return None
        return label

    def _see_objects(self, objects: Objects) -> None:
        self.has_boxes = True
        self.has_outlines |= any(objects.outlines or ())
        self.class_names.update(names := set(objects.names) - {NO_CLASS})
        self._object_names |= names
        for name in objects.extras or ():
            self.object_fields.setdefault(name, _OBJECT_EXTRAS.get(name, _WHOLE_NUMBERS))
        for points in filter(None, objects.points or ()):
            self.point_names |= dict.fromkeys(points)
        if not objects.fractions and self._largest_coordinate <= LARGEST_FRACTION:
            # A missing coordinate is NaN, which is never the larger.
            values = (value for box in objects.boxes for value in box)
            self._largest_coordinate = max([self._largest_coordinate, *values])

    def _object_fields(self) -> dict[str, Field]:
        fields: dict[str, Field] = {BOX_LABEL: Label(multiple=True)}
        fields |= {OBJECT_PREFIX + name: field for name, field in self.object_fields.items()}
        if self.has_outlines:
            fields[INSTANCE_MASK] = Sequence(Mask(encoding="encoded"))
        if names := tuple(self.point_names):
            pairs = None if self.flip_order is None else pairs_in_order(self.flip_order)
            fields[OWN_POINTS] = Keypoints(pairs, names, len(names), POINT_KEYS)
        return fields | {OWN_BOXES: Boxes(BOX_KEYS, parallel=tuple(fields)), SOURCE_ID: Text()}

    def _schema(self, pictures: dict[str, Field]) -> Schema:
        fields = {self.image_key: FILES, OWN_NAME: Text()} | pictures
        if self.label_kind:
            is_target = self.label_kind == "target"
            fields[OWN_LABEL] = (
                self.target if is_target else Label(multiple=self.label_kind == "tags")
            )
        fields |= self._object_fields() if self.has_boxes else {}
        users = self.fields.fields()
        if clash := users.keys() & fields.keys():
            raise UsageError(
                f"The source has two different things called {min(clash)!r}. Rename one."
            )
        roles = {"image": self.image_key, "label": OWN_LABEL, "mask": OWN_MASK, "boxes": OWN_BOXES}
        roles |= {
            "box_labels": BOX_LABEL,
            "masks": INSTANCE_MASK,
            "caption": self.caption_key or "",
        }
        fields |= users
        return Schema(fields, {r: key for r, key in roles.items() if key in fields}, describing={})

    def _surveyed(
        self, links: Links
    ) -> tuple[dict[str, Field], dict[str, MaskReading], dict[str, Any]]:
        """Returns the fields of pictures, how masks are read, and the options that this settles."""
        options, fields, readings = self.options, dict(self.pictures), dict[str, MaskReading]()
        spread = range(0, len(self), -(-len(self) // SURVEYED) or 1)
        sample = (
            list(map(self.item, spread))
            if self.image_key not in fields or self.picture_kinds
            else []
        )
        survey = PictureSurvey(links, sample, options.pages, self.log)
        if self.image_key not in fields:
            fields[self.image_key] = survey.image(
                has_others=bool(self.picture_kinds.keys() - {OWN_MASK})
            )
        colours = self.mask_colours or options.mask_colours
        for key, kind in self.picture_kinds.items():
            if kind is not Mask:
                fields[key] = survey.further(key, kind)
                continue
            parts = (self, *self.siblings)
            found = links.all_to((own.item(n) for own in parts for n in range(len(own))), key)
            log = Log() if self.mask_colours else self.log
            field, reading = survey_masks(links, found, options.mask_values, colours, log)
            colours = self.mask_colours or reading.colours
            if isinstance(field, Mask):
                readings[key] = reading._replace(colours=colours, scale=survey.scale_of(key))
            fields[FRACTIONS if key == OWN_MASK and key not in readings else key] = field
        fields |= {
            key: replace(fields[key], optional=True)
            for key in self.optional_pictures & fields.keys()
        }
        values = {"binary" if reading.is_binary else "keep" for reading in readings.values()}
        decided = {"mask_colours": colours, "pages": survey.pages}
        return (
            fields,
            readings,
            decided | {"mask_values": values.pop() if len(values) == 1 else None},
        )

    def _order(self) -> list[str] | None:
        """The classes of objects come first, so that the tags of images take none of their
        numbers.
        """
        tags = self.class_names - self._object_names - {""}
        if not (self.label_kind and self._object_names and tags) or self.export:
            return self.class_order
        order = self.class_order or sorted_names(self.class_names - {""})
        return sorted(order, key=tags.__contains__)

    def finish(self) -> Source:
        options, labels = self.options, sorted(self.class_names - {""})
        first = self.item(0) if len(self) else None
        links = Links.of(self.image_key, options.read, first, by_regions=options.is_tiled)
        pictures, readings, decided = self._surveyed(links)
        part = ItemRecords(
            self._schema(pictures),
            labels,
            links,
            readings,
            options.bad_boxes,
            self.boxes_are_fractions,
        )
        if isinstance(self.items, Spool):
            self.items.flush()
        return Source(
            self.kind,
            (part,),
            self.items,
            self.summary,
            SourceClasses(frozenset(labels), self._order(), self.first_class, self.is_numbered),
            self.digest.hexdigest(),
            is_shared=not (self.is_in_memory or self.scratch),
            decided=decided,
            unlisted=tuple(self.unlisted),
            is_in_place=options.is_in_place,
            options={name: value for name, value in self.decisions.items() if value},
            folders=frozenset(self.folders),
            scratch=self.scratch,
        )
