"""A dataset's small fields as whole columns, which are filtered, sorted and charted."""

import math
import re
import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.columns import read_columns
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.preview import class_name
from tfreel._dataset.shards import Rows
from tfreel._errors import UsageError
from tfreel._schema.kinds import Field, Text
from tfreel._schema.numbers import Array, Label
from tfreel._text import listed, suggestion

Mask = NDArray[np.bool_]
SPLIT = "split"
# Whole numbers are shown as classes only under such a name, since 3 may as well be an epoch.
CLASS_WORDS = re.compile(r"pred|label|class|target|guess|truth|top_?1", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    """A class has both a number and a text. A constant has one value, which stands for all."""

    known: Mask
    numbers: NDArray[Any] | None = None
    texts: NDArray[Any] | None = None
    classes: list[str] | None = None
    owners: Rows | None = None  # the record of each value, if a record has a list of them

    @cached_property
    def ascending(self) -> Rows:
        """The records that have a value, in its order."""
        indices = np.flatnonzero(self.known)
        if self.numbers is not None:
            return indices[np.argsort(self.numbers[indices], kind="stable")]
        assert self.texts is not None
        texts = self.texts[indices].tolist()
        return indices[np.array(sorted(range(len(texts)), key=texts.__getitem__), np.int64)]

    def order(self, is_descending: bool) -> Rows:
        found = self.ascending[::-1] if is_descending else self.ascending
        return np.concatenate([found, np.flatnonzero(~self.known)])


def _is_small(field: Field) -> bool:
    is_number = isinstance(field, Array) and field.shape == () and "complex" not in str(field.dtype)
    return is_number or isinstance(field, Text | Label)


def _numbers(chunks: list[Any], dtype: str) -> tuple[Mask, NDArray[Any]]:
    """Floats keep their type, so that 4.6 in a condition is the 4.6 that was stored."""

    def filled(chunk: Any) -> NDArray[Any]:
        if isinstance(chunk, np.ndarray):
            return chunk
        values = [math.nan if value is None else value for value in chunk]
        return np.array(values, dtype if "float" in dtype else None)

    numbers = np.concatenate(list(map(filled, chunks)) or [np.zeros(0)])
    return numbers == numbers, numbers


def _classes(
    known: Mask, numbers: NDArray[Any], names: list[str], owners: Rows | None = None
) -> Column:
    known = known & (numbers >= 0)
    codes = np.where(known, numbers, -1).astype(np.int64)
    texts = np.array([*names, ""], object)[np.where(codes < len(names), codes, -1)]
    return Column(known, codes, texts, names, owners)


class Columns:
    """Each is read when it is first needed, and kept."""

    def __init__(self, data: Dataset, splits: dict[str, int]) -> None:
        """`splits` has the number of records in each."""
        self._data, self._splits, self.count = data, splits, len(data)
        self._kept: dict[str, Column] = {}
        self._lock = threading.Lock()
        schema, added = data.schema, reader_of(data).shards.overlay.keys
        names_keys = {getattr(field, "names_key", None) for field in schema.values()}
        roles = {key: role for role, key in schema.roles.items() if role not in schema.fields}
        small = [k for k, field in schema.items() if _is_small(field) and k not in names_keys]
        small.sort(key=lambda key: (key not in added, key != schema.class_key))
        self.keys = {roles.get(key, key): key for key in small}  # by the name that is shown
        self.added = [name for name, key in self.keys.items() if key in added]
        self._aliases = {key: name for name, key in self.keys.items()}

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.keys, *[SPLIT] * (len(self._splits) > 1)]))

    def __contains__(self, name: str) -> bool:
        return name in self.keys or name in self._aliases or name == SPLIT

    def is_list(self, name: str) -> bool:
        return getattr(self._data.schema.get(self.keys.get(name, "")), "multiple", False)

    def checked(self, name: str) -> str:
        if name in self:
            return name if name in self.keys else self._aliases.get(name, name)
        if name in self._data.schema:
            raise UsageError(f"{name} is neither a number nor text, so it cannot be compared.")
        raise UsageError(
            f"No column is called {name!r}.{suggestion(name, self.names)} "
            f"The columns: {listed(self.names, 20)}."
        )

    def __getitem__(self, name: str) -> Column:
        return self.read([name])[0]

    def read(self, names: list[str]) -> list[Column]:
        """Those that are still missing take one pass over the data together."""
        names, reader = list(map(self.checked, names)), reader_of(self._data)
        with self._lock:
            due = [n for n in dict.fromkeys(names) if n not in self._kept and n in self.keys]
            keys, schema = [self.keys[name] for name in due], self._data.schema
            found = read_columns(reader.shards, schema, keys, reader.rows, skips_faults=True)
            chunks = list(found) if due else []
            for number, name in enumerate(due):
                self._kept[name] = self._column(name, [chunk[number] for chunk in chunks])
            if SPLIT in names and SPLIT not in self._kept:
                texts = np.array(list(self._splits), object).repeat(list(self._splits.values()))
                self._kept[SPLIT] = Column(np.ones(self.count, bool), texts=texts)
        return [self._kept[name] for name in names]

    def class_names(self, name: str) -> list[str]:
        """Those that the column's numbers may stand for."""
        key, schema = self.keys.get(name, ""), self._data.schema
        if isinstance(field := schema.get(key), Label) and key not in schema.class_keys:
            return list(field.names or ())
        return (
            (self._data.classes or [])
            if isinstance(field, Label) or CLASS_WORDS.search(name)
            else []
        )

    def _column(self, name: str, chunks: list[Any]) -> Column:
        field, classes = self._data.schema[self.keys[name]], self.class_names(name)
        if isinstance(field, Text):
            texts = np.fromiter((text or "" for chunk in chunks for text in chunk), object)
            return self._text_column(texts, classes)
        if self.is_list(name):
            lists = [np.zeros(0, np.int64) if own is None else own for c in chunks for own in c]
            numbers = np.concatenate([np.zeros(0, np.int64), *lists])
            owners = np.arange(len(lists)).repeat(list(map(len, lists)))
            return _classes(np.ones(len(numbers), bool), numbers, classes, owners)
        known, numbers = _numbers(chunks, dtype := str(getattr(field, "dtype", "")))
        # pandas turns whole numbers into floats where one is missing.
        may_be_classes = dtype != "bool" and np.isin(numbers[known], range(-1, len(classes))).all()
        if isinstance(field, Label) or (classes and may_be_classes):
            return _classes(known, numbers, classes)
        return Column(known, numbers)

    @staticmethod
    def _text_column(texts: NDArray[Any], classes: list[str]) -> Column:
        codes = {name: number for number, name in enumerate(classes)} | {"": -1}
        if classes and codes.keys() >= set(texts):
            numbers = np.fromiter(map(codes.__getitem__, texts), np.int64, len(texts))
            return Column(numbers >= 0, numbers, texts, classes)
        return Column(np.not_equal(texts, ""), texts=texts)

    def text_of(self, name: str, value: Any) -> str:
        """How one record's value is shown."""
        if isinstance(value, np.ndarray):
            return ", ".join(self.text_of(name, entry) for entry in value.tolist())
        if value is None or value != value:
            return ""
        if isinstance(value, str | bool):
            return str(value)
        field = self._data.schema[self.keys[name]]
        # Reading an added column whole takes no pass over the data.
        is_class = isinstance(field, Label) or (name in self.added and self[name].classes)
        if is_class:
            return class_name(self.class_names(name), int(value))
        return (
            f"{value:.4g}"
            if value % 1
            else f"{value:.0f}"
            if isinstance(value, float)
            else str(value)
        )
