"""Turns a field's new value into features of the kind that the field has."""

import hashlib
from typing import Any

import numpy as np

from tfreel._images.codec import encode
from tfreel._records.example import Features
from tfreel._schema.keypoints import POINT_COUNTS, POINT_NAMES, Keypoints
from tfreel._schema.kinds import Array, Field, Label, Sequence
from tfreel._schema.layouts import SHA256, SIZE_FEATURES
from tfreel._schema.spatial_kinds import Boxes, Image, Mask
from tfreel._writing.values import feature_of

Size = tuple[int, int]


class Misfit(Exception):
    """A value is not of its field's kind. The message says what the field takes."""


def _picture(field: Image, value: Any) -> tuple[bytes, tuple[int, ...]]:
    pixels = np.asarray(value)
    if isinstance(field, Mask) and pixels.dtype.kind in "biu" and pixels.size:
        is_fit = 0 <= pixels.min() <= pixels.max() < 1 << 16
        narrow = "uint8" if pixels.max() < 256 else "uint16"
        pixels = (
            pixels.astype(narrow if field.encoding == "encoded" else field.dtype)
            if is_fit
            else pixels
        )
        if is_fit and field.encoding == "encoded" and pixels.ndim == 2:
            return encode(pixels, "png"), pixels.shape
    channels = 1 if isinstance(field, Mask) else field.channels or 3
    if (
        pixels.dtype != field.dtype
        or pixels.ndim not in (2, 3)
        or np.atleast_3d(pixels).shape[2] != channels
    ):
        raise Misfit(f"pixels of {field.dtype} with {channels} channels")
    pixels = np.atleast_3d(pixels)
    if field.encoding == "encoded":
        return encode(pixels, "png"), pixels.shape  # which loses nothing more
    if field.encoding != "raw" or not (field.size_keys or field.shape == pixels.shape):
        raise Misfit("pixels as they are stored")
    return (pixels.transpose(2, 0, 1) if field.layout == "chw" else pixels).tobytes(), pixels.shape


def _image_features(key: str, field: Image, value: Any, old: Features, is_main: bool) -> Features:
    data, shape = _picture(field, value)
    made: Features = {key: [data]}
    if is_main:
        made |= {name: shape[axis] for name, axis in SIZE_FEATURES.items() if name in old}
        if SHA256 in old:
            made[SHA256] = [hashlib.sha256(data).hexdigest().encode()]
        if "image/format" in old and field.encoding == "encoded":
            made["image/format"] = [b"png"]
    if field.encoding == "raw" and len(field.size_keys) == 2:
        made |= dict(zip(field.size_keys, shape, strict=False))
    elif field.encoding == "raw" and field.size_keys:
        sides = (shape[2], *shape[:2]) if field.layout == "chw" else shape
        is_whole = len(old[field.size_keys[0]]) == 3
        made[field.size_keys[0]] = np.array(sides if is_whole else shape[:2], np.int64)
    return made


def class_numbers(field: Label, value: Any) -> Any:
    numbers = np.asarray(-1 if value is None else value)
    if (numbers.dtype.kind not in "biu" and numbers.size) or numbers.ndim != field.multiple:
        raise Misfit("a list of class numbers" if field.multiple else "a class number")
    return numbers.astype(np.int64)


def _label_features(key: str, field: Label, value: Any, classes: list[str]) -> Features:
    numbers = class_numbers(field, value).reshape(-1)
    names = [b"" if n < 0 else classes[n].encode() for n in numbers.tolist()]
    stored: Any = names if field.dtype == "str" else numbers
    if field.dtype not in ("str", "int64"):
        if (numbers.astype(field.dtype) != numbers).any():
            raise Misfit(f"class numbers that fit {field.dtype}")
        stored = [numbers.astype(field.dtype).tobytes()]
    return {key: stored} | ({field.names_key: names} if field.names_key else {})


def _box_features(field: Boxes, value: Any, size: Size) -> Features:
    boxes = np.array(value, np.float64)
    if boxes.size and boxes.shape[1:] != (4,):
        raise Misfit("boxes of shape (N, 4)")
    boxes = boxes.reshape(-1, 4) / (size[::-1] * 2 if field.fractions else 1)
    if field.order == "xywh":
        boxes[:, 2:] -= boxes[:, :2]
    boxes = (boxes[:, [1, 0, 3, 2]] if field.order == "yxyx" else boxes).astype(np.float32)
    parts = np.ascontiguousarray(boxes.T) if len(field.keys) == 4 else [boxes.reshape(-1)]
    return dict(zip(field.keys, parts, strict=True))


def _point_features(field: Keypoints, value: Any, size: Size, old: Features) -> Features:
    points = np.array(value, np.float32)
    if points.size and points.shape[1:] != (field.count, 3):
        raise Misfit(f"keypoints of shape (N, {field.count}, 3)")
    points = points.reshape(-1, field.count, 3)
    x, y, visibility = np.ascontiguousarray(points.reshape(-1, 3).T)
    stored = x / np.float32(size[1]), y / np.float32(size[0]), visibility.astype(np.int64)
    made: Features = dict(zip(field.keys, stored, strict=False))
    if POINT_COUNTS in old:
        made[POINT_COUNTS] = np.count_nonzero(points[..., 2], axis=1).astype(np.int64)
    if POINT_NAMES in old:
        made[POINT_NAMES] = [name.encode() for name in field.names or ()] * len(points)
    return made


def _array_features(key: str, field: Array, value: Any) -> Features:
    array = np.asarray(value)
    sides = zip(field.shape, array.shape, strict=False)
    has_shape = array.ndim == len(field.shape) and all(a in (None, b) for a, b in sides)
    fits = not array.size or np.can_cast(array.dtype, field.dtype or array.dtype, "same_kind")
    if not (fits and (has_shape or field.shape_key) and field.encoding in ("values", "raw")):
        raise Misfit(f"numbers that fit {field!r}")
    array = array.astype(field.dtype or array.dtype)
    made: Features = {key: [array.tobytes()]}
    if field.encoding == "values":
        made = {key: array.reshape(-1).astype(np.float32 if array.dtype.kind == "f" else np.int64)}
    return made | ({field.shape_key: np.array(array.shape, np.int64)} if field.shape_key else {})


def features_for(
    key: str, field: Field, value: Any, old: Features, size: Size, classes: list[str], is_main: bool
) -> Features:
    """`size` is that of the record's new image, and `is_main` says that this field is that."""
    if isinstance(field, Label):
        return _label_features(key, field, value, classes)
    if value is None and field.optional:
        return {key: None}
    if isinstance(field, Image):
        return _image_features(key, field, value, old, is_main)
    if isinstance(field, Boxes):
        return _box_features(field, value, size)
    if isinstance(field, Keypoints):
        return _point_features(field, value, size, old)
    if isinstance(field, Array):
        return _array_features(key, field, value)
    if isinstance(field, Sequence) and isinstance(field.item, Image):
        return {key: [_picture(field.item, picture)[0] for picture in value]}
    if isinstance(field, Sequence) and field.item and not len(value):
        return {key: []}
    is_text = isinstance(
        value[0] if isinstance(value, list | tuple) and value else value, str | bytes
    )
    if getattr(field, "item", True) and not (
        is_text and isinstance(value, str | bytes) != isinstance(field, Sequence)
    ):
        raise Misfit("a list of texts" if isinstance(field, Sequence) else "text")
    return feature_of(key, value)
