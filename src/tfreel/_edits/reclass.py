"""Renumbers and renames classes, and drops tags and objects with theirs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfreel._errors import UsageError
from tfreel._schema.numbers import Label
from tfreel._schema.record import Record
from tfreel._schema.schema import Schema


class Reclass:
    def __init__(
        self, schema: Schema, numbers: Sequence[int | None], names: Sequence[str] | None
    ) -> None:
        """`numbers` has the new one for each old one, or None for a class that goes."""
        self._numbers = dict(enumerate(numbers))
        self._labels = {
            key: field for key in schema.class_keys if isinstance(field := schema[key], Label)
        }
        for key, label in self._labels.items():
            if (
                label.dtype != "str"
                and max(filter(None, numbers), default=0) > np.iinfo(label.dtype).max
            ):
                raise UsageError(
                    f"{key!r} is one byte, too small for these classes. Add --layout plain."
                )
        known: Any = {"names": names and tuple(names)}
        named = {key: replace(schema[key], **known) for key in schema.class_keys}
        self.schema = schema.with_fields({**schema, **named})

    def apply(self, record: Record) -> Record:
        values: dict[str, Any] = {}
        for key, label in self._labels.items():
            if (old := record.held(key)) is None:
                continue
            if not label.multiple:
                values[key] = self._numbers.get(old, old)
                continue
            new = [self._numbers.get(number, number) for number in np.asarray(old).tolist()]
            kept = [place for place, number in enumerate(new) if number is not None]
            values[key] = [new[place] for place in kept]
            if key in self.schema.object_keys:
                record = record.with_objects(kept, len(new))
            else:  # tags that have been merged count once
                values[key] = list(dict.fromkeys(values[key]))
        return record.replaced(values, self.schema)
