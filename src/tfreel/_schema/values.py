"""Finds the field that holds a user's own values without changing any of them."""

import contextlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import UsageError
from tfreel._images.pillow import pixels_of_pillow
from tfreel._images.probe import format_of
from tfreel._schema.conventions import dense_field, is_dense_key, is_mask_key
from tfreel._schema.infer import encoded_field, is_picture
from tfreel._schema.kinds import Bytes, Field, Json, Sequence, Text
from tfreel._schema.numbers import DOUBLE, FLOAT, INTEGER, Array
from tfreel._schema.pictures import Dense, Image, Mask
from tfreel._schema.scales import Size, simple_scale

_WHOLE_FLOATS = 2**24  # float32 has every whole number up to this
_NO_ENTRIES = Sequence()  # an empty list, which any list of values may join


def fits_float32(values: Any) -> bool:
    """Whether float32 gives each number back, exactly or with the digits that it was given in."""
    if type(values) is float and abs(values) < _WHOLE_FLOATS:
        return float(short := np.float32(values)) == values or float(str(short)) == values
    wide = np.asarray(values, np.float64)
    with np.errstate(over="ignore"):
        narrow = wide.astype(np.float32)
    inexact = (narrow != wide) & (wide == wide)
    # Whole numbers are identifiers and times, of which the last digit counts.
    if (wide[inexact] % 1 == 0).any():
        return False
    return bool((narrow[inexact].astype(str).astype(np.float64) == wide[inexact]).all())


def numbers_field(key: str, shape: tuple[int | None, ...], dtype: str) -> Array:
    """An Example has lists of int64 and of float32. Anything else is stored as its bytes."""
    is_list = dtype in ("int64", "float32") and len(shape) < 2
    if is_list or (dtype, shape) == ("uint64", ()):
        return Array(shape, dtype, "values")
    return Array(shape, dtype, "raw", f"{key}/shape" if shape else None)


def narrowest(values: NDArray[Any]) -> str:
    """Returns the type for numbers that came with none of their own, as Python's do."""
    if values.dtype.kind in "fc":
        return "float32" if values.dtype.kind == "f" and fits_float32(values) else values.dtype.name
    return "uint64" if values.dtype == np.uint64 and values.max(initial=0) >= 2**63 else "int64"


def _array_field(key: str, array: NDArray[Any], size: Callable[[], Size | None] | None) -> Field:
    shape, dtype, size_keys = array.shape, array.dtype.name, (f"{key}/shape",)
    if len(shape) == 2 and is_mask_key(key) and dtype[0] in "ui":
        return Mask(dtype=dtype, encoding="raw", size_keys=size_keys)
    if len(shape) in (2, 3) and array.dtype.kind in "biuf" and size and (frame := size()):
        is_named = is_dense_key(key) or is_mask_key(key)
        is_over_it = simple_scale((shape[0], shape[1]), frame) if is_named else shape[:2] == frame
        if is_over_it and (is_named or not is_picture(shape, dtype, key)):
            return replace(dense_field(key, shape, dtype, "raw"), size_keys=size_keys)
    if is_picture(shape, dtype, key):
        return Image(channels=(*shape, 1)[2], dtype=dtype, encoding="raw", size_keys=size_keys)
    is_wide = array.dtype.kind in "fuc" and array.itemsize > 4
    return numbers_field(
        key, shape, dtype if len(shape) > 1 or (shape and is_wide) else narrowest(array)
    )


def _bytes_field(key: str, value: bytes) -> Field:
    found = encoded_field(key, [value], []) if format_of(value) else None
    if type(found) is Image and is_dense_key(key):
        found = dense_field(
            key, (None, None, found.channels)[: 2 + (found.channels != 1)], found.dtype, "encoded"
        )
    return found or Bytes()


def _list_field(key: str, values: list[Any] | tuple[Any, ...]) -> Field:
    if not values:
        return _NO_ENTRIES
    if all(isinstance(value, str) for value in values):
        return Sequence(Text())
    if all(isinstance(value, bytes) for value in values):
        are_images = all(map(format_of, values))
        return Sequence((are_images and encoded_field(key, list(values), [])) or Bytes())
    with contextlib.suppress(ValueError):  # it is ragged
        array = np.array(values)
        is_rounded = array.dtype.kind == "f" and array.tolist() != list(values) and array.ndim == 1
        if array.dtype.kind in "biuf" and not (is_rounded and not np.isnan(array).any()):
            return numbers_field(key, array.shape, narrowest(array))
    return Json()


def _is_photo(value: Any) -> bool:
    own = plain_value(value) if hasattr(value, "getbands") or hasattr(value, "shape") else None
    return own is not None and own.dtype == np.uint8 and own.ndim == 3 and own.shape[2] in (1, 3, 4)


def field_for(key: str, value: Any, size: Callable[[], Size | None] | None = None) -> Field | None:
    """Returns None for None, which says nothing of its kind. `size` gives that of the image."""
    if value is None:
        return None
    if isinstance(value, str):
        return Text()
    if type(value) is int and abs(value) < 2**63:
        return INTEGER
    if type(value) is float:
        return FLOAT if fits_float32(value) else DOUBLE
    if isinstance(value, bytes | bytearray | memoryview):
        return _bytes_field(key, bytes(value))
    if isinstance(value, list | tuple) and value and all(map(_is_photo, value)):
        return Sequence(
            Image(
                channels=max(np.shape(own)[2] for own in map(plain_value, value)),
                encoding="encoded",
            )
        )
    if isinstance(value, list | tuple):
        return _list_field(key, value)
    array = np.asarray(value) if not isinstance(value, Mapping) else np.array(None)
    if array.dtype.kind in "SUO" and array.ndim:
        return _list_field(key, array.tolist())
    return _array_field(key, array, size) if array.dtype.kind in "biufc" else Json()


def _widest_numbers(key: str, first: Array, second: Array) -> Field | None:
    if None in (first.dtype, second.dtype) or {first.encoding, second.encoding} - {"values", "raw"}:
        return None
    dtypes = {first.dtype, second.dtype}
    dtype = "uint64" if dtypes == {"int64", "uint64"} else np.result_type(*dtypes).name
    if len(first.shape) != len(second.shape):
        return Array((None,), dtype, "raw", f"{key}/shape")
    sides = zip(first.shape, second.shape, strict=True)
    return numbers_field(key, tuple(a if a == b else None for a, b in sides), dtype)


def _as_array(key: str, field: Any) -> Array:
    if isinstance(field, Array):
        return field
    return numbers_field(key, (None, None, field.channels)[: 3 - field._is_flat], field.dtype)


def widest(key: str, first: Field | None, second: Field | None) -> Field | None:
    """Returns a field in which the values of both can be encoded, if there is one."""
    if first is None or second is None:
        return None
    if both := first._merged(second):
        return both
    found: Field | None = None
    kinds = {type(first), type(second)}
    for own, other in ((first, second), (second, first)):
        if replace(own, optional=False) == _NO_ENTRIES and isinstance(other, Sequence):
            found = other
        elif replace(own, optional=False) == _NO_ENTRIES and isinstance(other, Array):
            found = _widest_numbers(key, other, replace(other, shape=(0,))) if other.shape else None
    if kinds in ({Dense}, {Dense, Array}):
        arrays = _widest_numbers(key, _as_array(key, first), _as_array(key, second))
        is_dense = kinds == {Dense} and isinstance(arrays, Array) and len(arrays.shape) > 1
        is_same = getattr(first, "channels", 0) == getattr(second, "channels", 0)
        found = replace(first, dtype=arrays.dtype) if is_dense and is_same else arrays  # type: ignore[call-arg,union-attr]
    elif isinstance(first, Array) and isinstance(second, Array):
        found = _widest_numbers(key, first, second)
    elif kinds in ({Bytes, Text}, {Bytes, Image}) and "raw" not in (
        getattr(f, "encoding", None) for f in (first, second)
    ):
        found = Bytes()
    if not found and all(map(_is_json, (first, second))):
        found = Json()
    return found and replace(found, optional=first.optional or second.optional)


def _is_json(field: Field) -> bool:
    if isinstance(field, Sequence):
        return field.item is None or isinstance(field.item, Text)
    return isinstance(field, Text | Json) or (isinstance(field, Array) and len(field.shape) < 2)


class FieldFinder:
    """Sees the values of one record after another, and finds the fields that hold them all."""

    def __init__(self) -> None:
        self.count = 0  # of the records
        self._fields: dict[str, Field | None] = {}  # None while only None has been seen
        self._counts = Counter[str]()

    def declare(self, key: str, field: Field | None, where: str) -> None:
        known = self._fields.setdefault(key, field)
        if field is None or known is field:
            return
        if (both := widest(key, known, field) if known else field) is None:
            raise UsageError(
                f"{where}: {key!r} is {field!r}, but was {known!r} before. Give it one kind."
            )
        self._fields[key] = both

    def note(self, values: Mapping[str, Any] | None, records: int = 1) -> None:
        """Counts records whose fields have been declared."""
        self.count += records
        for key, value in (values or {}).items():
            self._counts[key] += records * (value is not None)

    def kinds_in(
        self, values: Mapping[str, Any], where: str, size: Callable[[], Size | None] | None = None
    ) -> dict[str, Any]:
        """Declares the fields of these values, and returns them in a form that pickles."""
        plain = {key: plain_value(value) for key, value in values.items()}
        for key, value in plain.items():
            if not isinstance(key, str) or not key:
                raise UsageError(f"{where}: a field's name is some text, not {key!r:.60}.")
            self.declare(key, field_for(key, value, size), where)
        return plain

    def see(
        self, values: Mapping[str, Any], where: str, size: Callable[[], Size | None] | None = None
    ) -> dict[str, Any]:
        self.note(plain := self.kinds_in(values, where, size))
        return plain

    def declared(self) -> Mapping[str, Field | None]:
        return self._fields

    def forget(self, key: str) -> None:
        self._fields.pop(key, None)

    def fields(self) -> dict[str, Field]:
        fields = {}
        for key, field in self._fields.items():
            if field and replace(field, optional=False) == _NO_ENTRIES:
                field = Array((None,), "int64", "values", optional=field.optional)
            field = field or Sequence()
            fields[key] = replace(field, optional=field.optional or self._counts[key] < self.count)
            helpers = (f"{key}/shape", f"{key}/dtype") if _describes_itself(field) else ()
            if clash := next((helper for helper in helpers if helper in self._fields), None):
                raise UsageError(f"{clash!r} is needed to describe the field {key!r}. Rename one.")
        return fields


def _describes_itself(field: Field) -> bool:
    return isinstance(field, Json) or getattr(field, "encoding", None) == "raw"


def plain_value(value: Any) -> Any:
    """Returns a tensor or a Pillow image as an array, and anything else as it is."""
    if hasattr(value, "getbands"):
        return pixels_of_pillow(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, list | tuple) and value and hasattr(value[0], "getbands"):
        return [np.atleast_3d(plain_value(part)) for part in value]
    if isinstance(value, np.character):
        return value.item()
    return np.asarray(value) if hasattr(value, "__array__") else value
