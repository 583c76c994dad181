"""One schema for the records of several datasets."""

from collections.abc import Sequence
from dataclasses import replace

from tfreel._errors import UsageError
from tfreel._schema.keypoints import KEYPOINTS
from tfreel._schema.kinds import Array, Field, Label
from tfreel._schema.schema import SIZE_KEYS, Schema
from tfreel._schema.spatial_kinds import Boxes, Image, Mask


def _partners(schema: Schema) -> dict[object, str]:
    """The keys that mean the same in any layout, by their meaning."""
    found: dict[object, str | None] = {**schema.roles, "file name": schema.name_key}  # type: ignore[dict-item]
    for role, key in schema.roles.items():
        field = schema.get(key)
        found[role, "names"] = getattr(field, "names_key", None)
        parts = field.keys if isinstance(field, Boxes) else ()
        found |= {(role, n): part for n, part in enumerate(parts)}
    sides = next((keys for keys in SIZE_KEYS if keys[0] in schema), None)
    if sides:
        keys = (*sides, sides[0].replace("height", "channels"))
        found |= {("size", n): key for n, key in enumerate(keys) if key in schema}
    return {meaning: key for meaning, key in found.items() if key}


def keys_to_rename(schema: Schema, like: Schema) -> dict[str, str]:
    """What gives the fields of `schema` the keys that their partners have in `like`."""
    own, other = _partners(schema), _partners(like)
    return {key: other[m] for m, key in own.items() if other.get(m, key) != key}


def renamed(schema: Schema, keys: dict[str, str]) -> Schema:
    def new(key: str) -> str:
        return keys.get(key, key)

    def inner(field: Field) -> Field:
        if isinstance(field, Image):
            return replace(field, size_keys=tuple(map(new, field.size_keys)))
        if isinstance(field, Boxes):
            return replace(
                field, keys=tuple(map(new, field.keys)), parallel=tuple(map(new, field.parallel))
            )
        if isinstance(field, Label) and field.names_key:
            return replace(field, names_key=new(field.names_key))
        return field

    fields = {new(key): inner(field) for key, field in schema.items()}
    return Schema(fields, {role: new(key) for role, key in schema.roles.items()}, schema.payload)


def _widened(field: Field, other: Field) -> Field:
    """`field`, loosened in all that may vary from one record to the next."""
    if isinstance(field, Image) and isinstance(other, Image):
        if field.shape != other.shape and (field.size_keys or field.encoding == "encoded"):
            field = replace(field, shape=None)
        if field.encoding == "encoded":
            channels = max(field.channels or 0, other.channels or 0)  # or colour is read as grey
            field = replace(field, channels=channels or None)
    elif isinstance(field, Boxes) and isinstance(other, Boxes):
        field = replace(field, parallel=tuple(dict.fromkeys(field.parallel + other.parallel)))
    elif isinstance(field, Array) and isinstance(other, Array):
        are_lists = field.shape != other.shape and len(field.shape) == len(other.shape) == 1
        field = replace(field, shape=(None,)) if are_lists else field
    return replace(field, optional=field.optional or other.optional)


def can_share(field: Field, other: Field) -> bool:
    """Whether one description reads both."""

    def essence(own: Field) -> Field:
        if isinstance(own, Label):
            return replace(own, names=None, names_key=None)
        if isinstance(own, Image) and own.encoding == "encoded":
            own = replace(own, size_keys=())
        if isinstance(own, Mask):
            return replace(own, names=None)
        return replace(own, parallel=()) if isinstance(own, Boxes) else own

    return essence(_widened(field, other)) == essence(_widened(other, field))


def fields_of_all(schemas: Sequence[Schema]) -> dict[str, Field]:
    """Optional where some lack them. Where they differ otherwise, the first one's."""
    fields = dict(schemas[0])
    for other in schemas[1:]:
        has_points = schemas[0].point_parts or other.point_parts
        if has_points and fields.get(KEYPOINTS) != other.get(KEYPOINTS):
            raise UsageError(
                f"The keypoints differ: {fields.get(KEYPOINTS)}, and {other.get(KEYPOINTS)}."
            )
        own = dict(other)
        for key in {**fields, **own}:
            if key in fields and key in own:
                fields[key] = _widened(fields[key], own[key])
            else:
                fields[key] = replace(fields[key] if key in fields else own[key], optional=True)
    return fields
