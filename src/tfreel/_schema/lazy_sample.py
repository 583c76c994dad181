"""A sample that decodes a field when it is first used, and knows which ones were changed."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from tfreel._schema.schema import Sample

_UNREAD = object()


def _are_same(first: Any, second: Any) -> bool:
    if isinstance(first, list) and not isinstance(second, str | bytes | None):
        is_as_long = hasattr(second, "__len__") and len(first) == len(second)
        return is_as_long and all(map(_are_same, first, second))
    if isinstance(first, np.ndarray):
        is_alike = isinstance(second, np.ndarray) and first.dtype == second.dtype
        return is_alike and np.array_equal(first, second, equal_nan=first.dtype.kind == "f")
    second = second.item() if isinstance(second, np.generic) else second
    return type(first) is type(second) and (first == second or first != first)


class Originals:
    """One record's values, as they were before any function had them."""

    def __init__(self, read: Callable[[str], Any]) -> None:
        self._read, self._values = read, dict[str, Any]()

    def __getitem__(self, key: str) -> Any:
        if key not in self._values:
            self._values[key] = self._read(key)
        return self._values[key]

    def changes_in(self, result: Mapping[str, Any], stored: Iterable[str]) -> dict[str, Any]:
        """The new values, and those of `stored` keys that differ."""
        pairs = dict.items(result) if isinstance(result, LazySample) else result.items()
        known = set(stored)
        return {
            key: value
            for key, value in pairs
            if value is not _UNREAD and not (key in known and _are_same(self[key], value))
        }


class LazySample(Sample):
    """With an `__iter__` of its own, `dict(sample)` and `{**sample}` go through `__getitem__`."""

    originals: Originals

    @classmethod
    def of(cls, keys: Iterable[str], roles: Mapping[str, str], originals: Originals) -> Self:
        sample = cls.fromkeys(keys, _UNREAD)
        assert isinstance(sample, cls)
        sample.roles, sample.originals = roles, originals
        return sample

    def _fetch(self, *keys: str) -> None:
        for key in keys:
            if dict.get(self, key) is _UNREAD:
                dict.__setitem__(self, key, copy.deepcopy(self.originals[key]))

    def __getitem__(self, name: str) -> Any:
        self._fetch(self._key(name))
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.keys(self))

    def values(self) -> Any:
        self._fetch(*self)
        return super().values()

    def items(self) -> Any:
        self._fetch(*self)
        return super().items()

    def pop(self, key: str, *default: Any) -> Any:
        self._fetch(key)
        return super().pop(key, *default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        self._fetch(key)
        return super().setdefault(key, default)

    def copy(self) -> Self:
        twin = self.of((), self.roles, self.originals)
        dict.update(twin, dict.items(self))
        return twin

    def __or__(self, other: Any) -> Any:
        twin = self.copy()
        twin.update(other)
        return twin

    def __reduce__(self) -> Any:
        return Sample, (dict(self),), {"roles": self.roles}
