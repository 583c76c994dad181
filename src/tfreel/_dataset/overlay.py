"""Columns that are held in memory and laid over the stored records."""

import hashlib
import pickle
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._records.example import Features, encode_record
from tfreel._records.scanner import HEADER_SIZE
from tfreel._schema.kinds import Field
from tfreel._schema.numbers import Label

Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class AddedColumn:
    key: str
    field: Field
    rows: Rows  # sorted, and each once
    places: Rows  # where each row's value is
    values: NDArray[Any]

    @cached_property
    def feature_keys(self) -> frozenset[str]:
        names_key = getattr(self.field, "names_key", None) or self.key
        return frozenset([self.key, f"{self.key}/shape", f"{self.key}/dtype", names_key])

    def place_of(self, row: int) -> int:
        """As `places_of`, without the cost of arrays for one row."""
        near = min(int(self.rows.searchsorted(row)), len(self.rows) - 1)
        return int(self.places[near]) if self.rows[near] == row else -1

    def places_of(self, rows: Rows) -> Rows:
        """Returns -1 for a row that it has no value for."""
        near = self.rows.searchsorted(rows).clip(max=len(self.rows) - 1)
        return np.where(self.rows[near] == rows, self.places[near], -1)

    def features(self, place: int) -> Features:
        if (value := self.values[place]) is None:
            return self.field._encode_none(self.key)  # noqa: SLF001
        plain = value.item() if isinstance(value, np.int64) else value
        return self.field._encode(self.key, plain, None)  # type: ignore[arg-type]  # noqa: SLF001

    def payloads(self, rows: Rows) -> list[bytes]:
        """Returns an Example of this column alone for each row."""
        places = self.places_of(rows)
        # Labels repeat, so each is encoded once.
        is_label = isinstance(self.field, Label) and self.values.dtype != object
        kinds = (self.values[places] if is_label else places).tolist()
        firsts = dict(zip(kinds, places.tolist(), strict=True))
        made = {k: encode_record(self.features(p))[HEADER_SIZE:-4] for k, p in firsts.items()}
        return [made[k] if p >= 0 else b"" for k, p in zip(kinds, places.tolist(), strict=True)]


class Overlay(tuple[AddedColumn, ...]):
    """Several columns have one key only if they lie over different parts of a sum."""

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(column.key for column in self))

    def replaced(self, columns: Iterable[AddedColumn]) -> "Overlay":
        new = {column.key: column for column in columns if len(column.rows)}
        return Overlay([*(old for old in self if old.key not in new), *new.values()])

    def features_over(self, row: int) -> set[str]:
        return {key for own in self if own.place_of(row) >= 0 for key in own.feature_keys}

    def applied(self, row: int, stored: Features) -> Features:
        for column in self:
            if (place := column.place_of(row)) >= 0:
                stored = {k: v for k, v in stored.items() if k not in column.feature_keys}
                stored |= column.features(place)
        return stored

    def values(self, key: str, rows: Rows) -> Any:
        """Returns an array or a list, or None unless one column has them all."""
        for column in self:
            if column.key == key and (places := column.places_of(rows)).min(initial=0) >= 0:
                found = column.values[places]
                return list(found) if found.dtype == object else found
        return None

    def amend(self, job: _native.Job, rows: Rows, keys: Collection[str]) -> None:
        """Gives the job the values of those features. Joined Examples read as one."""
        if parts := [own.payloads(rows) for own in self if not own.feature_keys.isdisjoint(keys)]:
            job.amend(list(map(b"".join, zip(*parts, strict=True))))

    def digest(self) -> bytes:
        digest = hashlib.blake2b(digest_size=16)
        for column in self:
            digest.update(repr((column.key, column.field)).encode())
            for array in (column.rows, column.places, column.values):
                is_plain = array.dtype != object
                digest.update(np.ascontiguousarray(array).data if is_plain else pickle.dumps(array))
        return digest.digest()
