"""Records as a sequence."""

import html
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, overload

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.catalog import Catalog, Data, find
from tfreel._dataset.columns import as_rows, join, read_columns
from tfreel._dataset.description import Description, check_arguments
from tfreel._dataset.preview import preview
from tfreel._dataset.reader import RecordReader
from tfreel._dataset.shards import ShardSet
from tfreel._errors import DataError, UsageError
from tfreel._images.sheet import sheet_html
from tfreel._records.example import Features, parse
from tfreel._schema.kinds import Field
from tfreel._schema.schema import Schema
from tfreel._text import count_of, listed

_log = logging.getLogger("tfreel")


class Dataset:
    """What `tfreel.open` returns. An index gives a sample; a slice, list or mask gives a dataset.

    It pickles, and is safe across threads and forks.
    """

    _PREVIEWED: ClassVar[int] = 12

    def __init__(self, reader: RecordReader) -> None:
        self._reader = reader

    def __len__(self) -> int:
        return len(self._reader.rows)

    def __repr__(self) -> str:
        # Grain compares this text when it restores a checkpoint, so it holds no address.
        split = f", split={self._reader.split!r}" if self._reader.split else ""
        name = self._reader.description.catalog.name
        return f"<tfreel.Dataset {name!r}{split}: {count_of(len(self), 'record')}>"

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{html.escape(key)}</td><td>{html.escape(kind['kind'])}</td></tr>"
            for key, kind in self.schema.to_json()["fields"].items()
        )
        tiles, _ = preview(self._reader, range(min(len(self), self._PREVIEWED)))
        table = f"<table><tr><th>field</th><th>kind</th></tr>{rows}</table>"
        return f"<p><b>{html.escape(repr(self)[1:-1])}</b></p>{sheet_html(tiles)}{table}"

    @property
    def schema(self) -> Schema:
        """The fields by stored key; `schema.roles` says which is the image, the label and so on."""
        return self._reader.description.schema

    @property
    def classes(self) -> list[str] | None:
        """`classes[label]` is the label's name. None if the records have no classes."""
        return self._reader.description.classes

    def _with(self, **changes: Any) -> Self:
        return type(self)(replace(self._reader, **changes))

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Any: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> Self: ...

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._with(rows=self._reader.rows[index])
        if isinstance(index, str):
            raise UsageError(f"A dataset is indexed by number. Did you mean .column({index!r})?")
        if np.ndim(index) == 0:
            sample: Any = self.schema.decode(*self._reader.features(index))
            for function in self._reader.maps:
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
            self._reader.row(extreme)
        return self._with(rows=self._reader.rows_at(chosen.astype(np.int64) % max(len(self), 1)))

    def __iter__(self) -> Iterator[Any]:
        for index in range(len(self)):
            self._reader.shards.require(as_rows(self._reader.rows[index : index + 1]))
            yield self[index]

    def map(self, function: Callable[[Any], Any]) -> Self:
        """A dataset whose samples have passed through `function`, as they are read."""
        if not callable(function):
            raise UsageError(f"map takes a function from a sample to a sample, not {function!r}.")
        return self._with(maps=(*self._reader.maps, function))

    def payload(self, index: int) -> bytes:
        """The record's bytes, whatever they are."""
        return self._reader.payload(index)[0]

    def features(self, index: int) -> Features:
        """As stored: a list of bytes, an int64 or float32 array, or None for no kind.

        A SequenceExample's feature list is a list of those.
        """
        payload, place = self._reader.payload(index)
        features = parse(payload)
        if features is None:
            raise DataError(f"{place} is not an Example. payload({index}) gives its bytes.")
        return {k: list(v) if isinstance(v, tuple) else v for k, v in features.items()}

    def column(self, name: str) -> NDArray[Any]:
        """One field of every record, with no image decoded. Irregular values come as objects."""
        key = self.schema.key_of(name)
        order = (
            None
            if isinstance(self._reader.rows, range)
            else np.argsort(self._reader.rows, kind="stable")
        )
        rows = self._reader.rows if order is None else np.asarray(self._reader.rows)[order]
        chunks = read_columns(self._reader.shards, self.schema, [key], rows)
        values = join(self.schema[key], [values for (values,) in chunks])
        return values if order is None else values[np.argsort(order)]

    def close(self) -> None:
        """Lets go of open files and preloaded data. A later read opens them again."""
        self._reader.shards.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def reader_of(data: Dataset) -> RecordReader:
    """The one way in to a dataset for the rest of the package."""
    return data._reader  # noqa: SLF001


def open_catalog(
    catalog: Catalog,
    split: str | None = None,
    schema: Mapping[str, Field] | None = None,
    *,
    preload: bool = False,
) -> Dataset:
    shards = ShardSet(catalog.files(split), preload=preload)
    description = Description(catalog, shards, schema or {})
    return Dataset(RecordReader(shards, description, range(len(shards)), split))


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
    dataset = open_catalog(find(data), split, schema, preload=preload)
    check_not_empty(reader_of(dataset).shards)
    if schema:
        _ = dataset.schema  # a wrong override is reported here, not at the first read
    return dataset
