"""The kinds of field. Each turns stored features into a value, or says why it cannot."""

import dataclasses
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import UsageError
from tfreel._records.example import Features, kind_of
from tfreel._records.tensor import parse_tensor
from tfreel._text import count_of


class Mismatch(Exception):
    """A record does not fit a field. `override` would read it."""

    def __init__(self, found: str, override: "Field") -> None:
        super().__init__(found)
        self.override = override


@dataclass(frozen=True, repr=False)
class Field:
    """With `optional`, a record may lack the field, which then reads as None."""

    optional: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, list):
                object.__setattr__(self, field.name, tuple(value))
            elif field.name == "dtype" and value is not None:
                try:
                    name = "str" if value in (str, "str") else np.dtype(value).name
                except TypeError:
                    raise UsageError(f"{value!r} is not a NumPy type.") from None
                object.__setattr__(self, "dtype", name)

    def _settings(self) -> dict[str, Any]:
        fields = sorted(dataclasses.fields(self), key=lambda field: field.kw_only is True)
        values = {field.name: getattr(self, field.name) for field in fields}
        return {f.name: values[f.name] for f in fields if values[f.name] != f.default}

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings().items())
        return f"tfreel.{type(self).__name__}({settings})"

    def _helper_keys(self) -> tuple[str, ...]:
        """The other features that reading it takes."""
        return ()

    def _decode(self, value: Any, features: Features) -> Any:
        return value

    def _is_missing(self, value: Any) -> bool:
        if value is None and not self.optional:
            raise Mismatch("it is missing", replace(self, optional=True))
        return value is None

    def _read(self, value: Any, features: Features) -> Any:
        return None if self._is_missing(value) else self._decode(value, features)

    def _one_bytes(self, value: Any) -> bytes:
        if not isinstance(value, list):
            raise Mismatch(
                f"it holds {kind_of(value)}, not bytes", Sequence(optional=self.optional)
            )
        if len(value) != 1:
            item = replace(self, optional=False)
            raise Mismatch(f"it holds {len(value)} values", Sequence(item, optional=self.optional))
        return value[0]


@dataclass(frozen=True, repr=False)
class Bytes(Field):
    """One byte string, as it is stored."""

    def _decode(self, value: Any, features: Features) -> bytes:
        return self._one_bytes(value)


@dataclass(frozen=True, repr=False)
class Text(Field):
    """One UTF-8 string."""

    def _decode(self, value: Any, features: Features) -> str:
        try:
            return self._one_bytes(value).decode()
        except UnicodeDecodeError:
            raise Mismatch("it is not UTF-8", Bytes(optional=self.optional)) from None


@dataclass(frozen=True, repr=False)
class Sequence(Field):
    """A list: several byte strings, or a SequenceExample's steps.

    Args:
        item: The kind of each entry. Without it, the feature comes as it is stored.
        optional: Lets a record lack the field, which then reads as None.
    """

    item: Field | None = None

    def _helper_keys(self) -> tuple[str, ...]:
        return self.item._helper_keys() if self.item else ()

    def _decode(self, value: Any, features: Features) -> Any:
        if self.item is None:
            return list(value) if isinstance(value, tuple) else value
        if isinstance(value, np.ndarray) and len(value):
            raise Mismatch(f"it holds {kind_of(value)}", Sequence(optional=self.optional))
        steps = value if isinstance(value, tuple) else [[item] for item in value]
        try:
            return [self.item._read(step, features) for step in steps]
        except Mismatch as mismatch:
            raise Mismatch(str(mismatch), replace(self, item=mismatch.override)) from None


def is_blank(value: Any) -> bool:
    """Some writers store None as one empty string, whatever the key's kind."""
    return isinstance(value, list) and value == [b""]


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
                # Only floats may be rounded. The way back shows what a comparison would round too.
                is_exact = np.array_equal(values, stored) and np.array_equal(
                    values.astype(stored.dtype), stored
                )
            if not is_exact and not values.dtype.kind == stored.dtype.kind == "f":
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


@dataclass(frozen=True, repr=False)
class Label(Field):
    """A class number. -1 means that the record is unlabelled.

    Args:
        names: The classes' names, in the order of their numbers.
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
