"""What every kind of field can do, and the kinds that hold text and lists.

A field decodes its features, encodes a value, merges with another field, and moves with its image.
"""

import dataclasses
import datetime
import json
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Protocol, Self

import numpy as np

from tfreel._errors import UsageError
from tfreel._json import load_json
from tfreel._native import Ops
from tfreel._records.example import Features, kind_of

JSON = b"json"  # stands as KEY/dtype beside such text, for readers that have no manifest


class Mismatch(Exception):
    """A record does not fit a field. `override` would read it."""

    def __init__(self, found: str, override: "Field") -> None:
        super().__init__(found)
        self.override = override


class Misfit(Exception):
    """A value is not of its field's kind. The message says what the field takes."""


class Context(Protocol):
    """What a field may ask of the record in which it is encoded."""

    @property
    def schema(self) -> Container[str]: ...

    @property
    def size(self) -> tuple[int, int]: ...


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

    def _held(self, value: Any, features: Features) -> Any:
        """Returns the cheapest form of the value that `_encode` and `_moved` take."""
        return self._read(value, features)

    def _encode(self, key: str, value: Any, record: Context) -> Features:
        """Returns the features that hold the value, which is not None. Raises Misfit."""
        raise NotImplementedError

    def _entry(self, value: Any, record: Context) -> bytes:
        """Returns the value as one entry of a list."""
        return self._encode("", value, record)[""][0]

    def _encode_none(self, key: str) -> Features:
        if not self.optional:
            raise Misfit("a value, and not None")
        return {key: None}

    def _moved(self, value: Any, ops: Ops) -> Any:
        """Returns the value as it is once the ops have been applied to the record's image."""
        return value

    def _loosened(self, other: Self) -> Self:
        """Returns it without those of its settings that may vary from record to record."""
        return self

    def _merged(self, other: "Field") -> Self | None:
        """Returns one field that reads the stored features of both, if there is one."""
        if type(other) is not type(self):
            return None
        optional = self.optional or other.optional
        own, theirs = (
            replace(a._loosened(b), optional=optional) for a, b in ((self, other), (other, self))
        )
        return own if own._essence() == theirs._essence() else None

    def _essence(self) -> "Field":
        """Returns it without the settings that do not decide how features are read."""
        return self

    def _renamed(self, keys: Mapping[str, str]) -> Self:
        """Returns it for records in which those features have other keys."""
        return self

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

    def _encode(self, key: str, value: Any, record: Context) -> Features:
        return {key: [as_bytes(value)]}


@dataclass(frozen=True, repr=False)
class Text(Field):
    """One UTF-8 string."""

    def _decode(self, value: Any, features: Features) -> str:
        try:
            return self._one_bytes(value).decode()
        except UnicodeDecodeError:
            raise Mismatch("it is not UTF-8", Bytes(optional=self.optional)) from None

    def _encode(self, key: str, value: Any, record: Context) -> Features:
        return {key: [as_bytes(value)]}


@dataclass(frozen=True, repr=False)
class Json(Field):
    """Nested lists and dicts, such as a conversation. They are stored as JSON text."""

    def _decode(self, value: Any, features: Features) -> Any:
        try:
            return load_json(self._one_bytes(value))
        except ValueError:
            raise Mismatch("it is not JSON", Bytes(optional=self.optional)) from None

    def _encode(self, key: str, value: Any, record: Context) -> Features:
        try:
            text = json.dumps(value, ensure_ascii=False, default=_as_json)
        except (TypeError, ValueError, RecursionError):
            raise Misfit("text, numbers, and lists and dicts of those") from None
        return {key: [as_bytes(text)], f"{key}/dtype": [JSON]}


def _as_json(value: Any) -> Any:
    if isinstance(value, datetime.date | datetime.time | Decimal):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError


def as_bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace")  # a file's name need not be valid text
    if not isinstance(value, bytes | bytearray | memoryview):
        raise Misfit("text")
    return bytes(value)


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

    def _held(self, value: Any, features: Features) -> Any:
        if self.item is None or not isinstance(value, list):
            return self._read(value, features)
        return [self.item._held([entry], features) for entry in value]

    def _encode(self, key: str, value: Any, record: Context) -> Features:
        if not isinstance(value, list | tuple | np.ndarray):
            raise Misfit("a list")
        if self.item is None and isinstance(value, np.ndarray):
            return {key: value.astype(np.float32 if value.dtype.kind == "f" else np.int64).ravel()}
        item = self.item or Bytes()
        return {key: [item._entry(entry, record) for entry in value]}

    def _loosened(self, other: Self) -> Self:
        item = self.item and other.item and self.item._merged(other.item)
        return replace(self, item=item or self.item)

    def _essence(self) -> Field:
        return replace(self, item=self.item and self.item._essence())


def is_blank(value: Any) -> bool:
    """Some writers store None as one empty string, whatever the key's kind."""
    return isinstance(value, list) and value == [b""]
