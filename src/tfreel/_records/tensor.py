"""TensorProto, as `tf.io.serialize_tensor` and `make_tensor_proto` write it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_STRING, _BFLOAT16, _FLOAT16 = 7, 14, 19
# By dtype code: NumPy's type, and the field of the typed list.
_TYPES = {
    1: ("float32", 5), 2: ("float64", 6), 3: ("int32", 7), 4: ("uint8", 7), 5: ("int16", 7),
    6: ("int8", 7), _STRING: ("object", 8), 8: ("complex64", 9), 9: ("int64", 10),
    10: ("bool", 11), _BFLOAT16: ("uint16", 13), 17: ("uint16", 7), 18: ("complex128", 12),
    _FLOAT16: ("uint16", 13), 22: ("uint32", 16), 23: ("uint64", 17),
}  # fmt: skip
_MAX_DIMENSIONS = 32
_MAX_REPEATED = 1 << 22  # elements that a short typed list may be stretched to


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return value & (2**64 - 1), at
    raise ValueError("varint too long")


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        if tag & 7 == 0:
            value, at = _varint(data, at)
            yield tag >> 3, value
            continue
        size, at = _varint(data, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
        if at + size > len(data):
            raise ValueError("field too long")
        yield tag >> 3, data[at : at + size]
        at += size


def _typed_list(parts: list[Any], dtype: str) -> NDArray[Any]:
    if dtype == "object":
        return np.array(parts, object)
    if np.dtype(dtype).kind in "fc":
        return np.frombuffer(b"".join(parts), dtype)
    numbers = []
    for part in parts:
        at = 0
        while isinstance(part, bytes) and at < len(part):
            number, at = _varint(part, at)
            numbers.append(number)
        if isinstance(part, int):
            numbers.append(part)
    return np.array(numbers, np.uint64).astype(dtype)


def _parse(data: bytes) -> NDArray[Any]:
    fields: dict[int, list[Any]] = {}
    for number, value in _fields(data):
        fields.setdefault(number, []).append(value)
    code = fields[1][0]
    dtype, list_field = _TYPES[code]
    shape = [dict(_fields(axis)).get(1, 0) for _, axis in _fields(fields[2][0])]
    if len(shape) > _MAX_DIMENSIONS or set(fields) - {1, 2, 3, 4, list_field}:
        raise ValueError("not a tensor")
    count = math.prod(shape)
    if 4 in fields:
        values = np.frombuffer(fields[4][0], dtype).copy()
    else:
        values = _typed_list(fields.get(list_field, []), dtype)[:count].copy()
        if len(values) < count <= _MAX_REPEATED:
            last = values[-1] if len(values) else b"" if code == _STRING else 0
            values = np.concatenate([values, np.full(count - len(values), last, dtype)])
    if code == _BFLOAT16:
        values = (values.astype(np.uint32) << 16).view(np.float32)
    return (values.view(np.float16) if code == _FLOAT16 else values).reshape(shape)


def parse_tensor(data: bytes) -> NDArray[Any] | None:
    """None if `data` is not a tensor. bfloat16, which NumPy lacks, is widened to float32."""
    if data[:1] != b"\x08" or data[2:3] != b"\x12":
        return None
    try:
        return _parse(data)
    except (ValueError, LookupError, TypeError, OverflowError):
        return None
