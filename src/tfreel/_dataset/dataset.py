"""Records as a sequence."""

import copy
import html
import logging
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self, overload

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._dataset.catalog import Catalog, Data, find
from tfreel._dataset.columns import as_rows, join, read_columns
from tfreel._dataset.description import Description, check_arguments
from tfreel._dataset.preview import preview
from tfreel._dataset.shards import Rows, ShardSet
from tfreel._errors import DataError, UsageError
from tfreel._images.sheet import sheet_html
from tfreel._records.example import Features, parse
from tfreel._schema.kinds import Field
from tfreel._schema.schema import Schema
from tfreel._storage import cache
from tfreel._text import count_of, listed

_log = logging.getLogger("tfreel")


class Dataset:
    """What `tfreel.open` returns. An index gives a sample; a slice, list or mask gives a dataset.

    It pickles, and is safe across threads and forks.
    """

    _PREVIEWED: ClassVar[int] = 12

    def __init__(
        self,
        catalog: Catalog,
        split: str | None = None,
        schema: Mapping[str, Field] | None = None,
        *,
        preload: bool = False,
    ) -> None:
        self._split = split
        self._shards = ShardSet(catalog.files(split), preload=preload)
        self._description = Description(catalog, self._shards, schema or {})
        self._rows: range | Rows = range(len(self._shards))
        self._maps: tuple[Callable[[Any], Any], ...] = ()

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        # Grain compares this text when it restores a checkpoint, so it holds no address.
        split = f", split={self._split!r}" if self._split else ""
        name = self._description.catalog.name
        return f"<tfreel.Dataset {name!r}{split}: {count_of(len(self), 'record')}>"

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{html.escape(key)}</td><td>{html.escape(kind['kind'])}</td></tr>"
            for key, kind in self.schema.to_json()["fields"].items()
        )
        tiles, _ = preview(self, range(min(len(self), self._PREVIEWED)))
        table = f"<table><tr><th>field</th><th>kind</th></tr>{rows}</table>"
        return f"<p><b>{html.escape(repr(self)[1:-1])}</b></p>{sheet_html(tiles)}{table}"

    @property
    def schema(self) -> Schema:
        """The fields by stored key; `schema.roles` says which is the image, the label and so on."""
        return self._description.schema

    @property
    def classes(self) -> list[str] | None:
        """`classes[label]` is the label's name. None if the records have no classes."""
        return self._description.classes

    def _row(self, index: int) -> int:
        try:
            return int(self._rows[operator.index(index)])
        except IndexError:
            raise IndexError(f"No record {index} among {count_of(len(self), 'record')}.") from None

    def _with(self, rows: range | Rows, maps: tuple[Callable[[Any], Any], ...]) -> Self:
        other = copy.copy(self)
        other._rows, other._maps = rows, maps
        vars(other).pop("_fingerprint", None)
        return other

    def _rows_at(self, positions: Rows) -> Rows:
        rows = self._rows
        if not isinstance(rows, range):
            return rows[positions]
        return (
            positions if (rows.start, rows.step) == (0, 1) else rows.start + positions * rows.step
        )

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Any: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> Self: ...

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._with(self._rows[index], self._maps)
        if isinstance(index, str):
            raise UsageError(f"A dataset is indexed by number. Did you mean .column({index!r})?")
        if np.ndim(index) == 0:
            payload, place = self._shards.payload(self._row(index))
            sample: Any = self.schema.decode(self.schema.parse(payload, place), place)
            for function in self._maps:
                sample = function(sample)
            return sample
        chosen = np.asarray(index)
        if chosen.dtype == bool and chosen.shape == (len(self),):
            chosen = np.flatnonzero(chosen)
        if chosen.ndim != 1 or (chosen.dtype.kind not in "iu" and len(chosen)):
            raise UsageError(
                f"Select with whole numbers, or with a mask of {len(self):,} booleans."
            )
        for extreme in (chosen.min(), chosen.max()) if len(chosen) else ():
            self._row(extreme)
        return self._with(self._rows_at(chosen.astype(np.int64) % max(len(self), 1)), self._maps)

    def __iter__(self) -> Iterator[Any]:
        for index in range(len(self)):
            self._shards.require(as_rows(self._rows[index : index + 1]))
            yield self[index]

    def map(self, function: Callable[[Any], Any]) -> Self:
        """A dataset whose samples have passed through `function`, as they are read."""
        if not callable(function):
            raise UsageError(f"map takes a function from a sample to a sample, not {function!r}.")
        return self._with(self._rows, (*self._maps, function))

    def payload(self, index: int) -> bytes:
        """The record's bytes, whatever they are."""
        return self._shards.payload(self._row(index))[0]

    def features(self, index: int) -> Features:
        """As stored: a list of bytes, an int64 or float32 array, or None for no kind.

        A SequenceExample's feature list is a list of those.
        """
        payload, place = self._shards.payload(self._row(index))
        features = parse(payload)
        if features is None:
            raise DataError(f"{place} is not an Example. payload({index}) gives its bytes.")
        return {k: list(v) if isinstance(v, tuple) else v for k, v in features.items()}

    def column(self, name: str) -> NDArray[Any]:
        """One field of every record, with no image decoded. Irregular values come as objects."""
        key = self.schema.key_of(name)
        order = None if isinstance(self._rows, range) else np.argsort(self._rows, kind="stable")
        rows = self._rows if order is None else np.asarray(self._rows)[order]
        chunks = read_columns(self._shards, self.schema, [key], rows)
        values = join(self.schema[key], [values for (values,) in chunks])
        return values if order is None else values[np.argsort(order)]

    @cached_property
    def _fingerprint(self) -> str:
        """The same for a copy of the data elsewhere."""
        rows = self._rows
        selection = rows if isinstance(rows, range) else _native.crc32c(as_rows(rows))
        contents = [file.content_id for file in self._shards.files]
        return cache.key_of(contents, self._shards.counts, selection, len(rows))

    def close(self) -> None:
        """Lets go of open files and preloaded data. A later read opens them again."""
        self._shards.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def check_not_empty(shards: ShardSet) -> None:
    pairs = zip(shards.files, shards.counts, strict=True)
    empty = [file.name for file, count in pairs if not count and file.records is None]
    found = f"{listed(empty, 3)} {'is' if len(empty) == 1 else 'are'} empty"
    if empty and not len(shards):
        raise DataError(f"{found}: no records were written, or the copy failed.")
    if empty:
        _log.warning("%s: its writer may have failed.", found)


def open_dataset(
    data: Data,
    split: str | None = None,
    schema: Mapping[str, Field] | None = None,
    preload: bool = False,
) -> Dataset:
    """Opens a file, several files, a pattern, a folder or a URL as a sequence of samples.

    `split="all"` merges the splits. `schema` overrides the inferred fields one by one.
    `preload` holds the data in memory.

        data = tfreel.open("pets", split="train")
        data[7]["image"], data.classes[data[7]["label"]]
    """
    if isinstance(data, Dataset):
        raise UsageError(f"{data!r} is open already. Use it as it is.")
    check_arguments(split, schema)
    dataset = Dataset(find(data), split, schema, preload=preload)
    check_not_empty(dataset._shards)
    if schema:
        _ = dataset.schema  # a wrong override is reported here, not at the first read
    return dataset
