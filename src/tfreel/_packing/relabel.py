"""Renumbers and renames a stored record's labels, and drops objects with their class."""

from collections.abc import Mapping

import numpy as np

from tfreel._dataset.dataset import Dataset
from tfreel._errors import RecordLocation, UsageError
from tfreel._packing.classes import ClassMap
from tfreel._records.example import Features
from tfreel._schema.keypoints import FLIP_ORDER
from tfreel._schema.kinds import Label
from tfreel._schema.schema import Schema


def _keep_objects(schema: Schema, features: Features, kept: list[int], count: int) -> None:
    """Each list has the same number of values for every object."""
    for key in (schema.object_keys & features.keys()) - {FLIP_ORDER}:
        values = features[key]
        if values is not None and len(values) and len(values) % count == 0:
            each = len(values) // count
            places = [n * each + i for n in kept for i in range(each)]
            features[key] = (
                values[places] if isinstance(values, np.ndarray) else [values[i] for i in places]
            )


def relabel(
    data: Dataset,
    features: Features,
    place: RecordLocation,
    classes: ClassMap,
    new_labels: Mapping[str, str | None],
) -> bool:
    """Tells whether anything changed."""
    schema, old = data.schema, data.classes or []
    key = schema.class_key or ""
    field = schema.get(key)
    if not isinstance(field, Label) or features.get(key) is None:
        return False
    numbers = np.atleast_1d(schema.read(key, features, place)).tolist()
    were = [old[n] if 0 <= n < len(old) else "" for n in numbers]
    names = [new_labels.get(name, name) for name in were]
    kept = [i for i, name in enumerate(names) if name is not None]
    if key in schema.object_keys:
        _keep_objects(schema, features, kept, len(names))
    elif new_labels:  # tags that have been merged count once
        kept = [i for i in kept if names.index(names[i]) == i]
    new = [classes.numbers[name] if (name := names[i]) else numbers[i] for i in kept]
    if names == were and (new == numbers or field.dtype == "str"):
        return False
    texts = [(names[i] or "").encode(errors="backslashreplace") for i in kept]
    if names != were and field.names_key in features:
        features[field.names_key or ""] = texts
    if field.dtype == "str":
        features[key] = texts
        return True
    if max(new, default=0) > np.iinfo(field.dtype).max:
        raise UsageError(f"{key!r} is one byte, too small for these classes. Add --layout plain.")
    stored = np.array(new, field.dtype)
    features[key] = stored if field.dtype == "int64" else [stored.tobytes()]
    return True
