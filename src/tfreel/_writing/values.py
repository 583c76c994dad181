"""Turns Python values into features, losing nothing but a Python float's extra digits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import UsageError
from tfreel._records.example import Features

_STRINGS = (bytes, bytearray, memoryview, str)


def _as_bytes(key: str, value: Any) -> bytes:
    try:
        return value.encode(errors="surrogateescape") if isinstance(value, str) else bytes(value)
    except UnicodeEncodeError as error:
        raise UsageError(f"{key!r} is not valid text: {error}. Pass bytes instead.") from None


def _as_numbers(key: str, values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        if (np.isinf(narrow) != np.isinf(values)).any():
            raise UsageError(f"{key!r} is too large for float32. Pass a float64 NumPy array.")
        return narrow
    is_too_large = values.dtype.kind == "u" and int(values.max(initial=0)) >= 2**63
    if values.dtype.kind not in "biu" or is_too_large:
        raise UsageError(
            f"{key!r} cannot be stored. A value is bytes, text, a number that fits int64 or "
            "float32, a list of one of those, an array or a Pillow image."
        )
    return values.astype(np.int64)


def _as_array(key: str, value: Any) -> NDArray[Any]:
    if hasattr(value, "getbands") and value.mode == "P":
        value = value.convert("RGB")  # NumPy would take the palette's indices for the colours
    try:
        array = np.asarray(value)
    except ValueError:
        raise UsageError(f"{key!r} is ragged. Store each row under a key of its own.") from None
    is_float_list = isinstance(value, list | tuple) and array.dtype.kind == "f" and len(value)
    if is_float_list and all(isinstance(item, int) for item in value):
        return array.astype(object)  # NumPy rounds integers that do not fit
    return array


def _is_list(array: NDArray[Any], dimensions: int) -> bool:
    """Whether the values go into an int64 or float list, rather than into bytes with a shape."""
    is_wide = array.dtype.kind == "c" or (array.dtype.kind in "fu" and array.itemsize > 4)
    return array.dtype.kind not in "biufc" or dimensions == 0 or (dimensions == 1 and not is_wide)


def _description(key: str, shape: tuple[int, ...], array: NDArray[Any]) -> Features:
    return {f"{key}/shape": np.array(shape, np.int64), f"{key}/dtype": [array.dtype.name.encode()]}


def _little_endian(array: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<"))


def _check_keys(sample: Mapping[str, Any], features: Features, expected: int) -> None:
    if len(features) != expected:
        raise UsageError(f"An array's KEY/shape or KEY/dtype clashes with one of {list(sample)}.")


def _items(sample: Any) -> Any:
    if not isinstance(sample, Mapping) or not all(isinstance(key, str) for key in sample):
        raise UsageError(f"A record is a dict with text keys, not {sample!r:.80}.")
    return sample.items()


def feature_of(key: str, value: Any) -> Features:
    """One feature; or for an array, its bytes with its shape and type beside them."""
    if value is None:
        return {key: None}
    if isinstance(value, _STRINGS):
        return {key: [_as_bytes(key, value)]}
    if type(value) is int and -(2**63) <= value < 2**63:
        return {key: value}
    is_plain = isinstance(value, list | tuple)
    if is_plain and any(isinstance(item, _STRINGS) for item in value):
        if not all(isinstance(item, _STRINGS) for item in value):
            raise UsageError(f"{key!r} mixes text with other values.")
        return {key: [_as_bytes(key, item) for item in value]}
    array = _as_array(key, value)
    if not is_plain and array.ndim <= 1 and array.size and isinstance(array.flat[0], _STRINGS):
        return feature_of(key, array.reshape(-1).tolist())
    if is_plain and not len(value):
        return {key: np.empty(0, np.int64)}
    if (is_plain and array.ndim == 1) or _is_list(array, array.ndim):
        return {key: _as_numbers(key, array.reshape(-1))}
    return {key: [_little_endian(array).tobytes()], **_description(key, array.shape, array)}


def features_of(sample: Mapping[str, Any]) -> Features:
    parts = [feature_of(key, value) for key, value in _items(sample)]
    features = {key: value for part in parts for key, value in part.items()}
    _check_keys(sample, features, sum(map(len, parts)))
    return features


def columns_of(batch: Mapping[str, Any], rows: int) -> Features | None:
    """The batch as the core encodes it in one call; None if it has to go record by record."""
    columns: Features = {}
    expected = 0
    for key, values in _items(batch):
        expected += 1
        if isinstance(values, list | tuple) and all(isinstance(v, _STRINGS) for v in values):
            columns[key] = [_as_bytes(key, value) for value in values]
            continue
        if isinstance(values, list | tuple) and {type(v) for v in values} not in ({int}, {float}):
            return None
        array = _as_array(key, values)
        if array.dtype.kind in "SUO":
            return None
        if _is_list(array, array.ndim - 1):
            columns[key] = np.ascontiguousarray(_as_numbers(key, array).reshape(rows, -1))
        else:
            columns[key] = _little_endian(array).reshape(rows, -1).view(np.uint8)
            shape, dtype = _description(key, array.shape[1:], array).values()
            columns |= {f"{key}/shape": np.tile(shape, (rows, 1)), f"{key}/dtype": dtype * rows}
            expected += 2
    _check_keys(batch, columns, expected)
    return columns
