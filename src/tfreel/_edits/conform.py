"""Stores the records of one dataset as those of others are stored, to merge or to append."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tfreel._errors import UsageError
from tfreel._schema.kinds import Bytes, Field, Json, Sequence, Text
from tfreel._schema.matching import Disagreement, merged
from tfreel._schema.numbers import Array
from tfreel._schema.pictures import Dense, Mask
from tfreel._schema.record import Record
from tfreel._schema.schema import Schema
from tfreel._schema.values import widest


def _for_appending(key: str, old: Field, new: Field, *, is_of_format_2: bool) -> Field | None:
    """The old records stay as they are, so their field has to take the new values."""
    if new == Sequence(optional=True):  # it has no values at all
        return replace(old, optional=True)
    if isinstance(old, Mask) and isinstance(new, Mask) and np.can_cast(new.dtype, old.dtype):
        new = replace(
            new, dtype=old.dtype, encoding=old.encoding, size_keys=old.size_keys, fill=old.fill
        )
    if isinstance(old, Array) and isinstance(new, Dense) and old.dtype == new.dtype:
        return old._merged(widest(key, old, new) or new)
    if is_of_format_2 and isinstance(old, Text) and isinstance(new, Json | Bytes | Sequence):
        return replace(old, optional=old.optional or new.optional)
    if is_of_format_2 and isinstance(old, Array) and isinstance(new, Array):
        new = replace(new, shape=()) if (old.shape, new.shape) == ((), (1,)) else new
    if isinstance(old, Array) and isinstance(new, Array) and old.dtype != new.dtype:
        is_rounded = (old.dtype, new.dtype) == ("float32", "float64") and not is_of_format_2
        if is_rounded or np.dtype(new.dtype).kind == "f" != np.dtype(old.dtype).kind:
            return None
        new = replace(old, shape=new.shape, optional=new.optional)
    both = widest(key, old, new)
    return both and old._merged(both)


def appended(old: Schema, new: Schema, *, is_of_format_2: bool) -> Schema:
    """Returns the schema of a dataset after appending."""
    try:
        schema = merged([old, new], partial(_for_appending, is_of_format_2=is_of_format_2))
        odd = {*old.roles.values()} ^ {*new.roles.values()}
        key = min(
            (key for key in odd if key not in old.fields or key not in new.fields), default=None
        )
    except Disagreement as disagreement:
        key = disagreement.key
    if key is not None:
        raise UsageError(
            f"The dataset has {key!r} as {old.fields.get(key)!r:.200}, and the new records as "
            f"{new.fields.get(key)!r:.200}, so they cannot be appended. Merge them into a "
            "new folder."
        )
    return schema


def _as_stored(value: Any, own: Field, target: Field) -> Any:
    """Formats 1 and 2 held nested values as text, and a list of one entry as that entry."""
    if value is not None and isinstance(own, Json) and isinstance(target, Text):
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    is_single = isinstance(target, Text) or getattr(target, "shape", None) == ()
    is_list = isinstance(value, list | tuple) or getattr(value, "shape", None) == (1,)
    return value[0] if is_single and is_list and len(value) == 1 else value


class Conform:
    def __init__(self, schema: Schema, whole: Schema) -> None:
        """`whole` has been merged from this schema and others."""
        self.keys = [key for key, field in schema.items() if not field._merged(whole[key])]
        self.schema = schema.with_fields({**schema, **{key: whole[key] for key in self.keys}})

    def apply(self, record: Record) -> Record:
        present = (key for key in self.keys if key in record.given or key in record.stored)
        values = {k: _as_stored(record.held(k), record.schema[k], self.schema[k]) for k in present}
        return record.replaced(values, self.schema)
