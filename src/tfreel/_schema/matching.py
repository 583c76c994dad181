"""One schema for the records of several datasets."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tfreel._schema.boxes import Boxes
from tfreel._schema.keypoints import Keypoints
from tfreel._schema.kinds import Field
from tfreel._schema.schema import Schema


class Disagreement(Exception):
    """No one field reads what two schemas have under a key."""

    def __init__(self, key: str, first: int, second: int) -> None:
        """`first` and `second` are the positions of the schemas."""
        self.key, self.first, self.second = key, first, second


def _partners(schema: Schema) -> dict[object, str]:
    """Returns the keys that mean the same in any layout, by their meaning."""
    found: dict[Any, str | None] = {**schema.roles, "file name": schema.name_key}
    for role, key in schema.roles.items():
        field = schema.get(key)
        found[role, "names"] = getattr(field, "names_key", None)
        parts = field.keys if isinstance(field, Boxes) else ()
        found |= {(role, n): part for n, part in enumerate(parts)}
    found |= {(aspect.lower(),): key for key, aspect in reversed(schema.describing.items())}
    return {meaning: key for meaning, key in found.items() if key}


def keys_to_rename(schema: Schema, like: Schema) -> dict[str, str]:
    """Returns what gives the fields of `schema` the keys that their partners have in `like`."""
    own, other = _partners(schema), _partners(like)
    return {key: other[m] for m, key in own.items() if other.get(m, key) != key}


def merged(
    schemas: Sequence[Schema], merge: Callable[[str, Field, Field], Field | None] | None = None
) -> Schema:
    """Returns a schema for the records of all. A field that some lack becomes optional.

    `merge` stands in for the fields' own rule where records may be encoded anew.
    """
    fields: dict[str, Field] = {}
    owners, counts = dict[str, int](), Counter[str]()
    for number, schema in enumerate(schemas):
        counts.update(schema.fields.keys())
        for key, field in schema.items():
            known = fields.get(key, field)
            both = merge(key, known, field) if merge else known._merged(field)
            if both is None:
                raise Disagreement(key, owners[key], number)
            fields[key] = both
            owners.setdefault(key, number)
    # A list with one entry a box is merely empty where it is missing.
    lists = {key for schema in schemas for key in schema.object_keys}
    for key in (key for key, count in counts.items() if count < len(schemas)):
        if isinstance(fields[key], Keypoints):
            raise Disagreement(
                key, owners[key], next(n for n, s in enumerate(schemas) if key not in s)
            )
        if key not in lists:
            fields[key] = replace(fields[key], optional=True)
    roles, describing = dict[str, str](), dict[str, str]()
    for schema in reversed(schemas):
        roles, describing = roles | schema.roles, describing | schema.describing
    # What is a user's own field in one of them must not be rewritten.
    own = {key for schema in schemas for key in schema.fields.keys() - schema.describing.keys()}
    shared = {key: aspect for key, aspect in describing.items() if key not in own}
    return Schema(fields, schemas[0].roles | roles, schemas[0].payload, shared)
