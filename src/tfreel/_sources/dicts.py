"""Python iterables of dicts."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._errors import UsageError
from tfreel._schema.infer import SAMPLE_RECORDS, infer_schema
from tfreel._schema.schema import Schema
from tfreel._sources.items import Item, Objects, Ref, Source
from tfreel._storage import Local, locate
from tfreel._writing.values import encode_record, features_of

_REMEASURED = ("height", "width", "channels")


def _picture(value: Any, *, is_mask: bool = False) -> tuple[Ref, int, object]:
    """The reference, its size and its version."""
    if isinstance(value, str | os.PathLike):
        location = locate(value)
        found = location.stat()
        ref = str(location.path) if isinstance(location, Local) else location
        return ref, found.size if found else 0, found
    if (
        hasattr(value, "getbands")
        and not is_mask
        and value.mode not in ("L", "RGB", "RGBA", "I;16", "F")
    ):
        value = value.convert("RGBA" if value.has_transparency_data else "RGB")
    if isinstance(value, bytes | bytearray):
        return bytes(value), len(value), _native.crc32c(value)
    pixels = np.ascontiguousarray(value)
    return (
        pixels,
        pixels.nbytes,
        pixels.dtype.kind in "buif" and _native.crc32c(pixels.reshape(-1).view(np.uint8)),
    )


def _label(value: Any, source: Source) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return tuple(
            _label(int(v) if isinstance(v, float) and v.is_integer() else v, source) for v in value
        )
    if isinstance(value, int):
        source.is_numbered = True
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or isinstance(value, str | float):
        return value
    raise UsageError(f"A label is text, a number or a list of those, not {value!r:.60}.")


def _objects(row: dict[str, Any], source: Source) -> Objects | None:
    if "boxes" not in row:
        return None
    boxes = np.asarray(row.pop("boxes"), float).reshape(-1, 4).tolist()
    names = _label(row.pop("box_labels", ["object"] * len(boxes)), source)
    if not isinstance(names, tuple) or len(names) != len(boxes):
        raise UsageError("box_labels needs one entry for each box.")
    return Objects(boxes, names)


def read_dicts(rows: Iterable[Any], source: Source) -> None:
    source.kind, source.is_shared = "python", False
    image_key, label_key = (
        source.options.image_column or "image",
        source.options.label_column or "label",
    )
    examples: dict[object, bytes] = {}  # one record of each make-up, for the schema
    formats, label_types = set(), set()
    for number, given in enumerate(rows):
        if not isinstance(given, Mapping) or image_key not in given:
            raise UsageError(
                f"Item {number} should be a dict with {image_key!r} in it, not {given!r:.80}."
            )
        row = dict(given)
        value = row.pop(image_key if image_key in row else given.roles[image_key])  # type: ignore[attr-defined]
        image, size, version = _picture(value)
        if isinstance(image, np.ndarray):
            source.holds_arrays = True
            formats.add(
                (image.dtype.name, (*image.shape, 1, 1, 1)[2]) if image.ndim in (2, 3) else None
            )
        else:
            source.holds_files = True
        own = os.fspath(value) if isinstance(value, os.PathLike | str) else f"image_{number:05}"
        name = str(row.pop("filename", None) or own.partition("?")[0])
        try:
            label, split = _label(row.pop(label_key, None), source), row.pop("split", None)
            mask = (
                _picture(row.pop("mask"), is_mask=True)
                if row.get("mask") is not None
                else (None, 0, None)
            )
            objects = _objects(row, source)
            fields = features_of(
                {k: v for k, v in row.items() if k not in (*_REMEASURED, "class_name")}
            )
        except ValueError as error:
            raise UsageError(f"Item {number} ({name}): {error}") from None
        label_types.add(type(label))
        make_up = tuple(
            (k, type(v), getattr(v, "dtype", None), min(np.size(v), 64)) for k, v in fields.items()
        )
        if number < SAMPLE_RECORDS or (
            make_up not in examples and len(examples) < 4 * SAMPLE_RECORDS
        ):
            examples[number if make_up in examples else make_up] = encode_record(fields)[12:-4]
        item = Item(name, image, label, split and str(split), fields, (), mask[0], objects)
        source.add(item, size + mask[1], (version, mask[2], _native.crc32c(encode_record(fields))))
    formats.discard(None)
    if len({dtype for dtype, _ in formats}) > 1 or {float} < label_types - {type(None)}:  # type: ignore[misc]
        raise UsageError(
            "The images must all have one type, and the labels be all floats or all classes."
        )
    if len(formats) > 1 or (formats and source.holds_files):
        source.default_channels = 3
    schema: Schema = infer_schema(list(examples.values()), recognises=False)
    for key, field in schema.items():
        source.declare(key, field)
