"""Makes the record of an item: one picture with all that a format has said of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.regions import Regions
from tfreel._schema.conventions import AREA, BOX_LABEL, INSTANCE_MASK, OBJECT_PREFIX, SOURCE_ID
from tfreel._schema.keypoints import Keypoints
from tfreel._schema.kinds import Sequence
from tfreel._schema.numbers import Label
from tfreel._schema.pictures import Dense, Image, Mask
from tfreel._schema.record import Record
from tfreel._schema.schema import OWN_BOXES, OWN_LABEL, OWN_MASK, OWN_POINTS, Schema
from tfreel._sources.items import Item, Objects, labels_in
from tfreel._sources.mask_survey import MaskReading
from tfreel._sources.pictures import Links
from tfreel._sources.placing import Frame, PlacedObjects
from tfreel._sources.refs import Linked

FRACTIONS = "mask"  # the key of masks that have turned out to hold a measurement


@dataclass(frozen=True)
class ItemRecords:
    schema: Schema
    classes: list[str]
    links: Links
    masks: Mapping[str, MaskReading]  # those that are not stored as they are
    bad_boxes: str
    boxes_are_fractions: bool

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.classes)}

    @cached_property
    def _pictures(self) -> dict[str, None]:
        """A picture that an item lacks is None, since converting asks for each."""
        fields = ((key, getattr(field, "item", field)) for key, field in self.schema.items())
        return dict.fromkeys(key for key, field in fields if isinstance(field, Image))

    def _label(self, label: Any) -> Any:
        field = self.schema.fields[OWN_LABEL]
        if not isinstance(field, Label):
            return (
                np.full(getattr(field, "shape", ()), math.nan).tolist() if label is None else label
            )
        numbers = [self._numbers[name] for name in labels_in(label) if name]
        return numbers if field.multiple else numbers[0] if numbers else None

    def _mask(self, picture: Any, reading: MaskReading, frame: Frame) -> Any:
        if isinstance(picture, Regions):
            frame.check_mask(picture.shape)
            return picture.mapped(reading.classes_of)
        return frame.mask(reading.classes_of(picture), reading.scale)

    def _objects(self, item: Item, frame: Frame) -> dict[str, Any]:
        objects, fields = item.objects or Objects([], []), self.schema.fields
        objects = objects._replace(fractions=objects.fractions or self.boxes_are_fractions)
        placed = PlacedObjects(objects, frame, self.bad_boxes, item.name)
        values: dict[str, Any] = {OWN_BOXES: placed.boxes}
        values[BOX_LABEL] = [self._numbers.get(name, 0) for name in placed.of(objects.names)]
        if INSTANCE_MASK in fields:
            values[INSTANCE_MASK] = [] if objects.outlines == () else placed.masks()
        if isinstance(points := fields.get(OWN_POINTS), Keypoints):
            values[OWN_POINTS] = placed.points(points.names or ())
        extras = objects.extras or {}
        values |= {OBJECT_PREFIX + name: [] for name, own in extras.items() if own == ()}
        if AREA in fields and AREA not in values:
            values[AREA] = placed.areas(values.get(INSTANCE_MASK))
        for key in getattr(fields[OWN_BOXES], "parallel", ()):
            if key not in values:
                stated = placed.of(extras.get(key.removeprefix(OBJECT_PREFIX)))
                absent = "" if isinstance(fields[key], Sequence) else 0
                values[key] = [absent if value is None else value for value in stated]
                if getattr(fields[key], "shape", None) == (None,) and np.ndim(stated[:1]) > 1:
                    values[key] = np.ravel(values[key])
        return values | ({} if item.source_id is None else {SOURCE_ID: str(item.source_id)})

    def outline(self, item: Item) -> Record:
        """Returns the record without its annotations, for which the picture would be read."""
        fields = self.schema.fields
        values: dict[str, Any] = dict(self._pictures)
        values |= {key: value for key, value in (item.fields or {}).items() if key in fields}
        for key in (*(item.pictures or ()), self.links.image_key):
            values[key if key in fields else FRACTIONS] = self.links.to(item, key)
        if OWN_LABEL in fields:
            values[OWN_LABEL] = self._label(item.label)
        if OWN_BOXES in fields:
            values |= dict.fromkeys((OWN_BOXES, *getattr(fields[OWN_BOXES], "parallel", ())), ())
        return Record(self.schema, item.name, values)

    def record(self, item: Item) -> Record:
        record, fields = self.outline(item), self.schema.fields
        numbers = self.schema.keys_of(Mask) + self.schema.keys_of(Dense)
        for key, link in record.given.items() if self.links.by_regions else ():
            if isinstance(link, Linked):
                record.given[key] = self.links.load(link, are_numbers=key in numbers)
        if not numbers and OWN_BOXES not in fields:
            return record
        frame = Frame(record.held(self.schema.roles["image"]), record.changes)
        values = self._objects(item, frame) if OWN_BOXES in fields else {}
        for key in numbers:
            with record.naming(key):
                if record.given.get(key) is None and not fields[key].optional:
                    raise ImageError("no mask" if key == OWN_MASK else "no picture")
                if key in self.masks and (picture := record.held(key)) is not None:
                    values[key] = self._mask(picture, self.masks[key], frame)
                elif frame.is_turned and record.given.get(key) is not None:
                    values[key] = frame.upright(record[key])
        return record.remade(self.schema, record.given | values, {}, frame.size)
