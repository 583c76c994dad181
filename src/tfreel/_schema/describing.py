"""The features that only describe a record's image, and are written anew whenever it changes.

They are found once for a dataset. A user's own `height` or `depth` is never among them.
"""

import contextlib
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.codec import Stored
from tfreel._records.example import Features
from tfreel._schema.kinds import Field, Mismatch, Text
from tfreel._schema.numbers import Array
from tfreel._schema.pictures import Image

# By what each one states.
ALWAYS_DESCRIBING = {
    "image/key/sha256": "sha256",
    "image/format": "format",
    "image/colorspace": "colorspace",
    "image/segmentation/class/format": "mask format",
}
AXES = ("height", "width", "channels")
_PREFIXES = ("image/", "image_", "")
_AGREEING = 0.9  # of the records; converters make slips


def _is_number(field: Field | None) -> bool:
    return isinstance(field, Array) and field.shape == () and field.dtype == "int64"


def _agrees(key: str, axis: int, image: tuple[str, Image], records: list[Features]) -> bool:
    (image_key, field), verdicts = image, []
    for record in records:
        with contextlib.suppress(Mismatch, ImageError, LookupError, TypeError):
            shape = *field._size(record[image_key], record), field.channels
            verdicts.append(record[key][0] == shape[axis])
    return sum(verdicts) >= _AGREEING * max(len(verdicts), 1)


def find_describing(
    fields: Mapping[str, Field], image_key: str, records: list[Features] | None = None
) -> dict[str, str]:
    """Returns what each such feature states. A bare name has to agree with the `records`."""
    image = fields.get(image_key)
    found = {
        key: aspect
        for key, aspect in ALWAYS_DESCRIBING.items()
        if isinstance(fields.get(key), Text)
    }
    if "image/colorspace" in found and "image/format" in found:  # Inception's converter
        found["image/format"] = "FORMAT"
    sized = [p for p in _PREFIXES if all(_is_number(fields.get(p + a)) for a in AXES[:2])]
    sides = {p + name: name for p in sized[:1] for name in AXES if _is_number(fields.get(p + name))}
    if records and isinstance(image, Image) and sized[:1] in ([], [""]):
        bare = {name: name for name in AXES} | {"depth": "channels"}
        sides = {
            key: aspect
            for key, aspect in bare.items()
            if _is_number(fields.get(key))
            and _agrees(key, AXES.index(aspect), (image_key, image), records)
        }
        sides = sides if sides.keys() >= set(AXES[:2]) else {}
    return found | sides


def describe(aspect: str, image: Stored) -> Any:
    """Returns the feature that states this of the image."""
    if aspect in AXES:
        return np.array([image.shape[AXES.index(aspect)]], np.int64)
    if aspect == "sha256":
        return [hashlib.sha256(image.data).hexdigest().encode()]
    if aspect == "colorspace":
        return [b"GRAY" if image.shape[2] == 1 else b"RGB"]
    name = "png" if aspect == "mask format" else image.format
    return [(name.upper() if aspect == "FORMAT" else name).encode()]
