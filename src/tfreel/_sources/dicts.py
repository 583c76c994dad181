"""Python iterables of dicts."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tfreel import _native
from tfreel._errors import UsageError
from tfreel._images.masks import to_run_lengths
from tfreel._records.scanner import HEADER_SIZE
from tfreel._schema.infer import SAMPLE_RECORDS, infer_schema
from tfreel._sources.items import Item, Objects, Ref
from tfreel._sources.source import Source
from tfreel._storage import Local, locate
from tfreel._text import listed
from tfreel._writing.values import encode_record, features_of

_WRITTEN_BY_PACK = ("height", "width", "channels", "class_name")
_SHAPES = {"masks": "height x width", "keypoints": "x, y and a visibility for each point"}
_ARRAY_MODES = ("L", "RGB", "RGBA", "I;16", "F")


class _Picture(NamedTuple):
    ref: Ref = None
    size: int = 0
    version: object = None


def _picture(value: Any, *, is_mask: bool = False) -> _Picture:
    if isinstance(value, str | os.PathLike):
        location = locate(value)
        found = location.stat()
        ref = str(location.path) if isinstance(location, Local) else location
        return _Picture(ref, found.size if found else 0, found)
    if isinstance(value, bytes | bytearray):
        return _Picture(bytes(value), len(value), _native.crc32c(value))
    if isinstance(value, Image.Image) and not is_mask and value.mode not in _ARRAY_MODES:
        value = value.convert("RGBA" if value.has_transparency_data else "RGB")
    pixels = np.ascontiguousarray(value)
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"an image is a path, bytes, an array or a PIL image, not {value!r:.60}.")
    return _Picture(pixels, pixels.nbytes, _native.crc32c(pixels.reshape(-1).view(np.uint8)))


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
    masks, points = row.pop("masks", None), row.pop("keypoints", None)
    for key, values in (("masks", masks), ("keypoints", points)):
        if values is not None and (len(values) != len(boxes) or np.ndim(values) not in (1, 3)):
            raise UsageError(f"{key} needs one entry for each box: {_SHAPES[key]}.")
    outlines = None if masks is None else [to_run_lengths(np.asarray(mask)) for mask in masks]
    lists = () if points is None else np.asarray(points, float).tolist()
    named = [{str(n): (*point, 2)[:3] for n, point in enumerate(own)} for own in lists]
    return Objects(boxes, names, outlines=outlines, points=named or None)


def _item(number: int, row: dict[str, Any], key: str, source: Source) -> tuple[Item, int, object]:
    """With its size and version. `key` is the image's."""
    value, mask_value = row.pop(key), row.pop("mask", None)
    image = _picture(value)
    mask = _Picture() if mask_value is None else _picture(mask_value, is_mask=True)
    own = os.fspath(value) if isinstance(value, os.PathLike | str) else f"image_{number:05}"
    name = str(row.pop("filename", None) or own.partition("?")[0])  # a URL's query may be secret
    label = _label(row.pop(source.options.label_column or "label", None), source)
    split, objects = row.pop("split", None), _objects(row, source)
    fields = features_of({k: v for k, v in row.items() if k not in _WRITTEN_BY_PACK})
    item = Item(name, image.ref, label, split and str(split), fields, (), mask.ref, objects)
    return item, image.size + mask.size, (image.version, mask.version)


class Examples:
    """The first records, and then one of each make-up: enough to infer the fields' kinds."""

    def __init__(self) -> None:
        self.payloads: list[bytes] = []
        self._seen: set[object] = set()

    def see(self, fields: dict[str, Any], record: bytes) -> None:
        make_up = tuple(
            (key, type(value), getattr(value, "dtype", None), min(np.size(value), 64))
            for key, value in fields.items()
        )
        room = SAMPLE_RECORDS if make_up in self._seen else 4 * SAMPLE_RECORDS
        if len(self.payloads) < room:
            self._seen.add(make_up)
            self.payloads.append(record[HEADER_SIZE:-4])  # without its framing


def read_dicts(rows: Iterable[Any], source: Source) -> None:
    source.kind, source.is_shared = "python", False
    image_key, examples = source.options.image_column or "image", Examples()
    dtypes, channels, label_types = set(), set(), set()
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping) or image_key not in row:
            raise UsageError(
                f"Item {number} should be a dict with {image_key!r} in it, not {row!r:.80}."
            )
        # A dataset's sample answers to roles that are not among its keys.
        key = getattr(row, "roles", {}).get(image_key, image_key)
        try:
            item, size, version = _item(number, dict(row), key, source)
        except ValueError as error:
            raise UsageError(f"Item {number}: {error}") from None
        if not isinstance(item.image, np.ndarray):
            source.holds_files = True
        else:
            source.holds_arrays = True
            if item.image.ndim in (2, 3):
                dtypes.add(item.image.dtype.name)
                channels.add(np.atleast_3d(item.image).shape[2])
        if item.label is not None:
            label_types.add(type(item.label))
        if len(dtypes) > 1:
            raise UsageError(f"Item {number}: the images mix {listed(sorted(dtypes))}. Use one.")
        if float in label_types and len(label_types) > 1:
            raise UsageError(f"Item {number}: the labels mix floats with classes. Use one kind.")
        record = encode_record(item.fields or {})
        examples.see(item.fields or {}, record)
        source.add(item, size, (version, _native.crc32c(record)))
    if len(channels) > 1 or (channels and source.holds_files):
        source.default_channels = 3
    for key, field in infer_schema(examples.payloads, recognises=False).items():
        source.declare(key, field)
