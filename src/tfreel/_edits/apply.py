"""Finds what a user's function has changed in a record, so that all else keeps its bytes."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tfreel._edits.convert import scaled_areas
from tfreel._errors import UsageError
from tfreel._images.masks import MaskValues
from tfreel._records.example import Features
from tfreel._schema.boxes import Boxes
from tfreel._schema.conventions import AREA
from tfreel._schema.keypoints import Keypoints
from tfreel._schema.kinds import Misfit
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image, Mask
from tfreel._schema.record import Record, size_of
from tfreel._schema.scales import Size
from tfreel._schema.schema import Schema
from tfreel._schema.values import FieldFinder, field_for, plain_value, widest

_MOST_NEW_CLASSES = 1_000_000


class Difference(NamedTuple):
    """What turns a stored record into the function's result."""

    features: Features  # for the fields that it had
    gone: list[str]
    values: dict[str, Any]  # of new fields, whose kinds are known only after the last record


class Apply:
    """A function tells its schema only by running, so this sees all records before writing."""

    def __init__(self, schema: Schema, classes: list[str] | None) -> None:
        self._before, self.classes = schema.with_classes(classes), list(classes or ())
        self._new, self._gone = FieldFinder(), Counter[str]()
        self._is_resized = False
        self._masks: dict[str, MaskValues] = defaultdict(MaskValues)  # that it has changed
        self._widened = Counter[str]()  # the records in which a plain field takes another kind

    def _outgrows(self, key: str, value: Any) -> bool:
        """Whether a field with no role needs another kind for this value, as for a fraction."""
        schema, own = self._before, self._before[key]
        if key in (*schema.roles.values(), *schema.object_keys, *schema.describing):
            return False
        kind = field_for(key, plain_value(value)) if isinstance(own, Array) else None
        both = widest(key, own, kind)
        return both is not None and not own._merged(both)

    def _follow_boxes(
        self, record: Record, result: Mapping[str, Any], changes: dict[str, Any]
    ) -> Record:
        """The lists that a function has not touched follow the boxes that it drops or scales."""
        schema = self._before
        if not isinstance(boxes := schema.get(key := schema.roles.get("boxes", "")), Boxes):
            return record
        old, new = record[key], np.reshape(changes.get(key, record[key]), (-1, 4))
        places = {tuple(box): place for place, box in enumerate(old.tolist())}
        kept = [places.get(tuple(box), -1) for box in new.tolist()]
        if len(new) != len(old) == len(places) and -1 not in kept:
            record = record.with_objects(kept, len(old))
        elif (
            len(new) == len(old)
            and key in changes
            and -1 in kept
            and AREA in result
            and AREA not in changes
        ):
            before, after = ((own[:, 2:] - own[:, :2]).prod(axis=1) for own in (old, new))
            changes |= scaled_areas(record, after / np.where(before > 0, before, 1))
        names = getattr(schema.get("box_labels"), "names_key", None)
        for name in (
            boxes.parallel if len(new) != len(old) or changes.keys() & boxes.parallel else ()
        ):
            is_remade = name == names and schema.class_key in changes
            values = (
                changes[name] if name in changes else record.held(name) if name in result else None
            )
            if values is not None and len(values) not in (0, len(new)) and not is_remade:
                raise UsageError(
                    f"{record.place}: the function leaves {len(new)} boxes, but {len(values)} "
                    f"entries in {name!r}. Change that too, or remove it."
                )
        return record

    def _see_classes(self, value: Any) -> None:
        """A number past the known classes gets a class that is called by it."""
        numbers = np.asarray(value)
        count = int(numbers.max(initial=-1)) + 1 if numbers.dtype.kind in "iu" else 0
        if count > len(self.classes) + _MOST_NEW_CLASSES:
            raise Misfit(f"{self._before.class_key!r} is not a class number")
        self.classes += map(str, range(len(self.classes), count))

    def _size_after(self, record: Record, changes: Mapping[str, Any]) -> Size | None:
        key = self._before.roles.get("image", "")
        if type(self._before.get(key)) is not Image:
            return None
        return size_of(changes[key]) if key in changes else record.size

    def patch(self, record: Record, result: Any, changes: dict[str, Any]) -> Difference:
        """`changes` are the result's values that differ. Raises Misfit if it is of another kind."""
        schema, stored = self._before, record.stored
        gone = [key for key in record if key not in result and key not in changes]
        if lost := [key for role, key in schema.roles.items() if key in gone and role != "caption"]:
            raise Misfit(f"{lost[0]!r} is gone")
        record = self._follow_boxes(record.remade(schema, {}, stored), result, changes)
        image = schema.roles.get("image", "")
        if image in changes and np.shape(changes[image])[:2] != record.size:
            self._is_resized = True
            for key in (*schema.keys_of(Boxes), *schema.keys_of(Keypoints)):
                changes.setdefault(key, record[key])  # as pixels, they stay where they are
        outgrown = {k for k in changes if k in schema.fields and self._outgrows(k, changes[k])}
        self._widened.update(outgrown)
        # Those that describe another field come first, so that it has the last word.
        known = sorted(
            changes.keys() & schema.fields.keys() - outgrown,
            key=lambda k: (k in schema.roles.values(), k),
        )
        if image in changes and np.ndim(changes[image]) < 2:
            raise Misfit(f"{image!r} is not pixels")
        features = record.replaced({key: changes[key] for key in known}).features()
        if isinstance(schema.get(schema.class_key or ""), Label) and schema.class_key in changes:
            self._see_classes(changes[schema.class_key])
        new = {k: v for k, v in changes.items() if k not in known and k != "split"}
        new = self._new.see(new, str(record.place), lambda: self._size_after(record, changes))
        self._gone.update(gone)
        for key in (key for key in schema.keys_of(Mask) if changes.get(key) is not None):
            self._masks[key].see(np.asarray(changes[key]))
        return Difference(
            {k: v for k, v in features.items() if k not in stored or v is not stored[k]}, gone, new
        )

    @property
    def schema(self) -> Schema:
        """That of the results so far."""
        always_gone = {key for key, count in self._gone.items() if count == self._new.count}
        fields = {}
        for key, own in self._before.items():
            if isinstance(own, Image) and self._is_resized:
                own = own._loosened(replace(own, shape=None))
            if isinstance(own, Mask) and (values := self._masks.get(key)):
                is_wider = own.encoding == "encoded" and values.dtype == "uint16"
                own = replace(own, dtype="uint16" if is_wider else own.dtype, fill=None)
            if isinstance(own, Boxes):
                own = replace(own, parallel=tuple(k for k in own.parallel if k not in always_gone))
            if key not in always_gone:
                fields[key] = replace(own, optional=own.optional or key in self._gone)
        new = self._new.fields()
        for key, count in self._widened.items():
            kind = replace(new[key], optional=fields[key].optional)
            new[key] = kind if count == self._new.count else widest(key, fields[key], kind) or kind
        return self._before.with_fields(fields | new).with_classes(self.classes or None)
