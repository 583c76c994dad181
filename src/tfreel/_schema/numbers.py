"""The kinds of field that hold numbers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfreel._records.example import Features, kind_of
from tfreel._records.tensor import parse_tensor
from tfreel._schema.kinds import (
    Bytes,
    Context,
    Field,
    Misfit,
    Mismatch,
    Sequence,
    as_bytes,
    is_blank,
)
from tfreel._text import count_of


@dataclass(frozen=True, repr=False)
class Array(Field):
    """Numbers.

    Args:
        shape: () is a scalar, and None stands for a length that varies.
        dtype: A NumPy type. By default it is found from the data.
        encoding: "values" (an int64 or float list), "raw" (bytes), "bfloat16" (such bytes) or
            "tensor" (a serialised tensor). By default it is found from the data.
        shape_key: The feature that holds each record's shape.
        optional: Lets a record lack the field, which then reads as None.
    """

    shape: tuple[int | None, ...] = (None,)
    dtype: str | None = None
    encoding: str | None = None
    shape_key: str | None = None

    def _helper_keys(self) -> tuple[str, ...]:
        return (self.shape_key,) if self.shape_key else ()

    def _values(self, value: Any) -> NDArray[Any]:
        if self.encoding == "tensor":
            tensor = parse_tensor(self._one_bytes(value))
            if tensor is None:
                raise Mismatch("it is not a serialised tensor", Bytes(optional=self.optional))
            return tensor
        if self.encoding == "bfloat16":
            halves = Array(dtype="uint16", encoding="raw")._values(value)
            return (halves.astype(np.uint32) << 16).view(np.float32)
        if self.encoding == "raw":
            data, dtype = self._one_bytes(value), np.dtype(self.dtype or "uint8")
            if len(data) % dtype.itemsize:
                raise Mismatch(f"{len(data)} bytes are not {dtype}", Bytes(optional=self.optional))
            return np.frombuffer(data, dtype).copy()
        if not isinstance(value, np.ndarray):
            if value:
                raise Mismatch(f"it holds {kind_of(value)}", Sequence(optional=self.optional))
            return np.empty(0, self.dtype)
        # An Example has no unsigned numbers, so writers store their bits.
        return value.view(np.uint64) if (self.dtype, value.dtype) == ("uint64", np.int64) else value

    def _decode(self, value: Any, features: Features) -> Any:
        if self.optional and self.encoding != "raw" and is_blank(value):
            return None
        values = stored = self._values(value)
        if self.dtype and values.dtype != self.dtype:
            with np.errstate(all="ignore"):
                values = stored.astype(self.dtype)
                fits = values.dtype.kind == stored.dtype.kind == "f" or is_exact(values, stored)
            if not fits:
                found = f"its {stored.dtype} values do not fit {self.dtype}"
                if values.dtype.kind == "f":
                    raise Mismatch(found, Sequence(optional=self.optional))
                raise Mismatch(found, replace(self, dtype=stored.dtype.name))
        if self.shape_key:
            shape = features.get(self.shape_key)
            if not isinstance(shape, np.ndarray) or math.prod(shape.tolist()) != values.size:
                raise Mismatch(f"it does not fit {self.shape_key!r}", Bytes(optional=self.optional))
            return values.reshape(shape)
        if self.encoding == "tensor":
            sides = zip(self.shape, values.shape, strict=False)
            if self.shape != (None,) and (
                len(self.shape) != values.ndim or any(a not in (None, b) for a, b in sides)
            ):
                raise Mismatch(f"its shape is {values.shape}", replace(self, shape=(None,)))
        else:
            try:
                values = values.reshape([-1 if side is None else side for side in self.shape])
            except ValueError:
                found = f"it holds {count_of(values.size, 'value')}"
                raise Mismatch(found, replace(self, shape=(None,))) from None
        return values.item() if values.ndim == 0 else values

    @cached_property
    def _type(self) -> np.dtype[Any]:
        return np.dtype(self.dtype)

    def _fitted(self, value: Any) -> NDArray[Any]:
        """Returns it in the field's type. Only a float may be rounded, and only to a float."""
        try:
            given = np.asarray(value, self.dtype if self.dtype == "uint64" else None)
        except (ValueError, OverflowError, TypeError):
            given = np.array(None)
        sides = zip(self.shape, given.shape, strict=False)
        has_shape = given.ndim == len(self.shape) and all(a in (None, b) for a, b in sides)
        if given.dtype.kind in "biufc" and (has_shape or self.shape_key):
            if self.dtype is None or self._type == given.dtype:
                return given
            with np.errstate(all="ignore"):
                array = given.astype(self.dtype)
                if given.dtype.kind == array.dtype.kind == "f" or is_exact(array, given):
                    return array
        raise Misfit(f"numbers that fit {self!r}")

    def _encode(self, key: str, value: Any, record: Context) -> Features:
        if (
            type(value) is int
            and abs(value) < 2**63
            and self.dtype == "int64"
            and (self.shape, self.encoding) == ((), "values")
        ):
            return {key: np.array([value], np.int64)}
        array = self._fitted(value)
        if self.encoding == "values":
            stored = np.float32 if array.dtype.kind == "f" else np.int64
            return {key: array.astype(stored, copy=False).ravel()}
        if self.encoding != "raw":
            raise Misfit("numbers as they are stored")
        return raw_features(key, array, self.shape_key)

    def _loosened(self, other: Self) -> Self:
        if len(self.shape) != len(other.shape):
            return replace(self, shape=(None,)) if self.shape_key and other.shape_key else self
        shape = tuple(a if a == b else None for a, b in zip(self.shape, other.shape, strict=True))
        return replace(self, shape=shape) if self.shape_key or shape.count(None) < 2 else self

    def _renamed(self, keys: Mapping[str, str]) -> Self:
        return replace(self, shape_key=keys.get(self.shape_key or "", self.shape_key))


def is_exact(converted: NDArray[Any], given: NDArray[Any]) -> bool:
    """The way back shows what a comparison would round too."""
    back = converted.astype(given.dtype)
    return np.array_equal(converted, given) and np.array_equal(back, given)


def raw_features(key: str, array: NDArray[Any], shape_key: str | None = None) -> Features:
    """Returns an array's bytes, with its shape and type beside them."""
    return {
        key: [np.asarray(array, array.dtype.newbyteorder("<")).tobytes()],
        shape_key or f"{key}/shape": np.array(array.shape, np.int64),
        f"{key}/dtype": [array.dtype.name.encode()],
    }


@dataclass(frozen=True, repr=False)
class Label(Field):
    """A class number. -1 means that the record is unlabelled.

    Args:
        names: The classes' names, in the order of their numbers. With an empty list, the dataset's
            classes are not this field's.
        dtype: How it is stored: "int64" for an int list, another integer type for raw bytes, or
            "str" for the name itself.
        multiple: Says that each record has a list of classes.
        names_key: The feature that holds each record's class name.
        optional: Lets a record lack the field, which then reads as None.
    """

    names: tuple[str, ...] | None = None
    dtype: str = "int64"
    multiple: bool = False
    names_key: str | None = None

    @cached_property
    def _numbers(self) -> dict[bytes, int]:
        return {b"": -1} | {name.encode(): number for number, name in enumerate(self.names or ())}

    def _decode(self, value: Any, features: Features) -> Any:
        if self.optional and is_blank(value):
            return None
        if isinstance(value, list) and self.dtype == "str":
            unknown = [name for name in value if name not in self._numbers]
            if unknown:
                found = f"{unknown[0].decode(errors='replace')!r} is not among its names"
                raise Mismatch(found, Sequence(optional=self.optional))
            value = np.array([self._numbers[name] for name in value], np.int64)
        elif isinstance(value, list) and value:
            data = self._one_bytes(value)
            if len(data) % np.dtype(self.dtype).itemsize:
                found = f"its {len(data)} bytes are not {self.dtype}"
                raise Mismatch(found, Sequence(optional=self.optional))
            value = np.frombuffer(data, self.dtype)
        elif len(value) and (kind_of(value) != "int64" or self.dtype == "str"):
            raise Mismatch(f"it holds {kind_of(value)}", Sequence(optional=self.optional))
        if self.multiple:
            return np.array(value, np.int64)
        if len(value) != 1:
            raise Mismatch(f"it holds {len(value)} labels", replace(self, multiple=True))
        return int(value[0])

    def _encode(self, key: str, value: Any, record: Context) -> Features:
        numbers = self._checked(value)
        if self.names is None:
            names = [b"%d" % number for number in numbers]
        else:
            names = [as_bytes(self._name_of(number)) for number in numbers]
        stored: Any = names if self.dtype == "str" else np.array(numbers, np.int64)
        if self.dtype not in ("str", "int64"):
            if not is_exact(narrow := stored.astype(self.dtype), stored):
                raise Misfit(f"class numbers that fit {self.dtype}")
            stored = [narrow.tobytes()]
        return {key: stored, self.names_key: names} if self.names_key else {key: stored}

    def _encode_none(self, key: str) -> Features:
        named = replace(self, names=())
        return named._encode(key, [] if self.multiple else -1, None)  # type: ignore[arg-type]

    def _checked(self, value: Any) -> list[int]:
        if type(value) is int and not self.multiple:
            return [value]
        if type(value) is list and self.multiple and all(type(n) is int for n in value):
            return value
        numbers = np.asarray(value)
        if (numbers.dtype.kind not in "biu" and numbers.size) or numbers.ndim != self.multiple:
            raise Misfit("a list of class numbers" if self.multiple else "a class number")
        return numbers.astype(np.int64).ravel().tolist()

    def _name_of(self, number: int) -> str:
        names = self.names or ()
        return "" if number < 0 else names[number] if number < len(names) else str(number)

    def _essence(self) -> Field:
        return replace(self, names=None, names_key=None)

    def _renamed(self, keys: Mapping[str, str]) -> Self:
        return replace(self, names_key=keys.get(self.names_key or "", self.names_key))


INTEGER = Array((), "int64", "values")


FLOAT = Array((), "float32", "values")
DOUBLE = Array((), "float64", "raw")
