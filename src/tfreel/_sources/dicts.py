"""Python iterables of dicts."""

import contextlib
import os
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tfreel import _native
from tfreel._errors import ImageError, UsageError
from tfreel._images.keep import upright_frame
from tfreel._images.patches import Patch
from tfreel._images.pillow import pixels_of_pillow
from tfreel._schema.conventions import BOX_KEYS, BOX_LABEL, BOX_TEXT, OBJECT_PREFIX, SOURCE_ID
from tfreel._schema.describing import ALWAYS_DESCRIBING, AXES
from tfreel._schema.keypoints import FLIP_ORDER, POINT_COUNTS, POINT_KEYS, POINT_NAMES
from tfreel._schema.label_maps import with_placeholders
from tfreel._schema.pictures import Image
from tfreel._schema.record import size_of
from tfreel._schema.schema import OWN_IMAGE, OWN_MASK
from tfreel._schema.values import field_for
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.items import Item, Objects, labels_in
from tfreel._sources.refs import Ref, read_ref
from tfreel._storage import Local, locate
from tfreel._text import listed

_SHAPES = {"masks": "height x width", "keypoints": "x, y and a visibility for each point"}
# A packed sample has these beside its boxes and its image, and a pack makes them anew.
_REMADE = {
    *BOX_KEYS,
    BOX_TEXT,
    *POINT_KEYS,
    POINT_COUNTS,
    POINT_NAMES,
    FLIP_ORDER,
    "image/class/text",
}


class _Picture(NamedTuple):
    ref: Ref
    size: int
    version: object


def _picture(value: Any, *, is_mask: bool = False) -> _Picture:
    if isinstance(value, Mapping) and "bytes" in value:  # as Hugging Face leaves an image undecoded
        value = value["bytes"] or value.get("path")
    if isinstance(value, str | os.PathLike):
        location = locate(value)
        found = location.stat()
        ref = str(location.path) if isinstance(location, Local) else location
        return _Picture(ref, found.size if found else 0, found)
    if isinstance(value, bytes | bytearray):
        return _Picture(bytes(value), len(value), _native.crc32c(value))
    is_opened = hasattr(value, "getbands")
    pixels = np.ascontiguousarray(pixels_of_pillow(value, is_mask=is_mask) if is_opened else value)
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"an image is a path, bytes, an array or a PIL image, not {value!r:.60}.")
    return _Picture(pixels, pixels.nbytes, _native.crc32c(pixels.reshape(-1).view(np.uint8)))


def _size_of(ref: Ref) -> tuple[int, int] | None:
    try:
        picture = read_ref(ref)
        if isinstance(picture, bytes):
            return upright_frame(picture)[0]
        return size_of(picture) if picture.ndim > 1 else None
    except ImageError:
        return None  # it will be skipped, with the reason


def _label(value: Any, source: SourceBuilder) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in value)
        names = tuple(_label(v, source) for v in whole)
        if not all(isinstance(name, str) for name in names):
            raise UsageError(
                f"A list of labels has names or class numbers, not {value!r:.60}. Give a vector "
                "of targets another key."
            )
        return names
    if isinstance(value, int):
        source.is_numbered = True
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or isinstance(value, str | float):
        return value
    raise UsageError(f"A label is text, a number or a list of those, not {value!r:.60}.")


def _objects(row: dict[str, Any], source: SourceBuilder) -> Objects | None:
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
    outlines = None if masks is None else [Patch.of(np.asarray(mask) != 0) for mask in masks]
    lists = () if points is None else np.asarray(points, float).tolist()
    named = [{str(n): (*point, 2)[:3] for n, point in enumerate(own)} for own in lists]
    extras = {}
    for key in [key for key in row if str(key).startswith(OBJECT_PREFIX)]:
        values, name = row.pop(key), key.removeprefix(OBJECT_PREFIX)
        if not isinstance(values, Collection) or len(values) not in (0, len(boxes)):
            raise UsageError(f"{key} needs one entry for each box.")
        if len(values) and (field := field_for(key, values)):
            source.declare_for_objects(name, field)
            extras[name] = list(values)
    return Objects(boxes, names, extras=extras or None, outlines=outlines, points=named or None)


def _by_role(row: Mapping[str, Any]) -> dict[str, Any]:
    """A dataset's sample answers to roles that are not among its keys."""
    roles = {key: role for role, key in getattr(row, "roles", {}).items() if role != "caption"}
    if BOX_LABEL in roles and len(row.get(BOX_TEXT) or ()) == len(row[BOX_LABEL]):
        row = {**row, BOX_LABEL: row.get(BOX_TEXT) or []}
    if "image/encoded" not in roles:
        return {
            roles.get(k, k): v for k, v in row.items() if "boxes" not in row or k not in _REMADE
        }
    names = roles | {"image/filename": "filename"}
    described = {f"image/{axis}" for axis in AXES} | ALWAYS_DESCRIBING.keys()
    return {names.get(k, k): v for k, v in row.items() if k not in _REMADE and k not in described}


class _Reader:
    def __init__(self, source: SourceBuilder) -> None:
        self._source = source
        self._forms: set[tuple[str, int] | None] = set()  # type and channels; None for a file
        self._label_types: set[type] = set()
        self._redundant = {*AXES, "class_name"}  # which so far only repeat what a pack writes
        self._class_names: dict[str, str] = {}

    def _check_redundant(self, item: Item) -> None:
        fields = item.fields
        if not isinstance(fields.get("class_name", ""), str | list):
            is_same = False
        elif "class_name" in fields and self._source.is_numbered and isinstance(item.label, str):
            is_same = (
                self._class_names.setdefault(item.label, fields["class_name"])
                == fields["class_name"]
            )
        else:
            is_same = fields.get("class_name", "") in (item.label, "", list(labels_in(item.label)))
        self._redundant -= set() if is_same is True else {"class_name"}
        if stated := [axis for axis in AXES if axis in self._redundant and axis in fields]:
            with contextlib.suppress(ImageError):  # it will be skipped, with the reason
                picture = read_ref(item.image)
                is_file = isinstance(picture, bytes)
                shape = (*upright_frame(picture)[0], 3) if is_file else np.atleast_3d(picture).shape
                self._redundant -= {
                    a for a in stated if not np.array_equal(fields[a], shape[AXES.index(a)])
                }

    def add(self, number: int, row: dict[str, Any], image_key: str) -> None:
        source, value, mask = self._source, row.pop(image_key), row.pop("mask", None)
        image, masks = _picture(value), [] if mask is None else [_picture(mask, is_mask=True)]
        own = os.fspath(value) if isinstance(value, os.PathLike | str) else f"image_{number:05}"
        name = str(
            row.pop("filename", None) or own.partition("?")[0]
        )  # a URL's query may be secret
        label = _label(row.pop(source.options.label_column or "label", None), source)
        split, objects = row.pop("split", None), _objects(row, source)
        stated_id = row.pop(SOURCE_ID, None) if objects else None
        fields = source.fields.kinds_in(row, f"Item {number}", partial(_size_of, image.ref))
        pictures = {OWN_MASK: masks[0].ref} if masks else None
        item = Item(
            name, image.ref, label, split and str(split), fields, pictures, objects, stated_id
        )
        if not isinstance(image.ref, np.ndarray):
            self._forms.add(None)
        elif image.ref.ndim in (2, 3):
            self._forms.add((image.ref.dtype.name, np.atleast_3d(image.ref).shape[2]))
        self._label_types |= set() if label is None else {type(label)}
        if len(dtypes := {form[0] for form in self._forms if form}) > 1:
            raise ValueError(f"the images mix {listed(sorted(dtypes))}. Use one.")
        if float in self._label_types and len(self._label_types) > 1:
            raise ValueError("the labels mix floats with classes. Use one kind.")
        self._check_redundant(item)
        source.add(item, sum(p.size for p in (image, *masks)), [p.version for p in (image, *masks)])

    def finish(self) -> None:
        source, arrays = self._source, list(filter(None, self._forms))
        for key in self._redundant:
            source.fields.forget(key)
        names = {int(n): name for n, name in self._class_names.items() if name and n.isdecimal()}
        if "class_name" in self._redundant and len(set(names.values())) == len(names) > 0:
            source.class_order = with_placeholders(names)
        if arrays:
            dtype, channels = arrays[0] if len(self._forms) == 1 else (arrays[0][0], 3)
            encoding = None if None in self._forms else "raw"  # no one form suits both
            source.pictures[OWN_IMAGE] = Image(channels=channels, dtype=dtype, encoding=encoding)


def read_dicts(rows: Iterable[Any], source: SourceBuilder) -> None:
    source.kind, source.is_in_memory = "python", True
    image_key, reader = source.options.image_column or "image", _Reader(source)
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping) or image_key not in row:
            raise UsageError(
                f"Item {number} should be a dict with {image_key!r} in it, not {row!r:.80}."
            )
        try:
            reader.add(number, _by_role(row) if image_key == "image" else dict(row), image_key)
        except ValueError as error:
            raise UsageError(f"Item {number}: {error}") from None
    reader.finish()
