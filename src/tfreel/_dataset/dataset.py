"""Records as a sequence."""

import html
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, overload

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.adding import with_columns
from tfreel._dataset.catalog import Catalog, Data, find
from tfreel._dataset.columns import as_column, as_rows, join, read_columns
from tfreel._dataset.description import Description
from tfreel._dataset.joining import join_readers
from tfreel._dataset.mixture import SOURCE, Mixture
from tfreel._dataset.preview import preview
from tfreel._dataset.reader import RecordReader
from tfreel._dataset.shards import Rows, ShardSet
from tfreel._errors import DataError, UsageError
from tfreel._images.sheet import sheet_html
from tfreel._records.example import Features, parse
from tfreel._schema.kinds import Field
from tfreel._schema.schema import Schema
from tfreel._text import check_count, count_of, listed

MAX_LENGTH = 1 << 40  # of a mixture, whose draws are counted across millions of epochs
_log = logging.getLogger("tfreel")


class Dataset:
    """What `tfreel.open` returns. An index gives a sample; a slice, list or mask gives a dataset.

    It pickles, and is safe across threads and forks.
    """

    _PREVIEWED: ClassVar[int] = 12

    def __init__(self, reader: RecordReader) -> None:
        self._reader = reader

    def __len__(self) -> int:
        return len(self._reader)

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

    @property
    def indices(self) -> NDArray[np.int64]:
        """Each record's index in the dataset that was opened, however subsets were taken since."""
        return as_rows(self._reader.rows) % self._reader.shards.period

    def _select(self, rows: range | Rows) -> Self:
        return type(self)(self._reader.select(rows))

    def __add__(self, other: "Dataset") -> "Dataset":
        return concat([self, other]) if isinstance(other, Dataset) else NotImplemented

    def __radd__(self, other: int) -> Self:
        """So that `sum(datasets)` works."""
        return self if other == 0 else NotImplemented

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Any: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> Self: ...

    def __getitem__(self, index: Any) -> Any:
        reader = self._reader
        if isinstance(index, slice) and reader.mixture:
            return self._select(reader.rows_at(as_rows(range(len(self))[index])))
        if isinstance(index, slice):
            return self._select(reader.rows[index])
        if isinstance(index, str):
            raise UsageError(f"A dataset is indexed by number. Did you mean .column({index!r})?")
        if np.ndim(index) == 0:
            sample: Any = self.schema.decode(*reader.features(index))
            if mixture := reader.mixture:
                sample[SOURCE] = int(mixture.sources(mixture.as_sequence([index % len(self)]))[0])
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
        return self._select(reader.rows_at(chosen.astype(np.int64) % max(len(self), 1)))

    def __iter__(self) -> Iterator[Any]:
        reader = self._reader
        for index in range(len(self)):
            if 2 * len(self) > len(reader.shards):  # a few records are fetched by themselves
                reader.shards.require(reader.rows_at(np.array([index])))
            yield self[index]

    def map(self, function: Callable[[Any], Any]) -> Self:
        """A dataset whose samples have passed through a function, as they are read.

        Args:
            function: Takes a sample, which is a dict, and returns one.
        """
        if not callable(function):
            raise UsageError(f"map takes a function from a sample to a sample, not {function!r}.")
        return type(self)(replace(self._reader, maps=(*self._reader.maps, function)))

    def with_columns(self, /, **columns: Any) -> Self:
        """A dataset with these fields added or replaced. No record is copied or rewritten.

        Loaders, `column`, subsets, sums, `pack` and `view` see them. Replacing `label` relabels,
        and takes class numbers or names.

        Example:
            scored = data.with_columns(prediction=predictions, loss=losses)

        Args:
            **columns: For each name, one number, text or array for each record, in this dataset's
                order. Each keeps its type, and None leaves a gap.
        """
        return type(self)(with_columns(self._reader, columns))

    def payload(self, index: int) -> bytes:
        """The record's bytes, whatever they are.

        Args:
            index: The record's number in this dataset.
        """
        return self._reader.payload(index)[0]

    def features(self, index: int) -> Features:
        """The record's features as they are stored.

        Each is a list of bytes, an int64 or float32 array, or None if it has no kind. A
        SequenceExample's feature list is a list of those.

        Args:
            index: The record's number in this dataset.
        """
        payload, place = self._reader.payload(index)
        features = parse(payload)
        if features is None:
            raise DataError(f"{place} is not an Example. payload({index}) gives its bytes.")
        return {k: list(v) if isinstance(v, tuple) else v for k, v in features.items()}

    def column(self, name: str) -> NDArray[Any]:
        """One field of every record, with no image decoded. Irregular values come as objects.

        A missing number is NaN. The functions of `map` are applied, and what they use is decoded.

        Args:
            name: A stored key, or a role such as "label".
        """
        if name == SOURCE and (mixture := self._reader.mixture):
            return mixture.sources(mixture.as_sequence(np.arange(len(self))))
        if self._reader.maps:
            return as_column([self._reader.mapped_value(i, name) for i in range(len(self))])
        key, rows = self.schema.key_of(name), self._reader.rows
        order = None if isinstance(rows, range) else np.argsort(rows, kind="stable")
        rows = rows if order is None else np.asarray(rows)[order]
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


def _readers(function: str, datasets: Iterable[Dataset]) -> list[RecordReader]:
    is_list = isinstance(datasets, Iterable) and not isinstance(datasets, Dataset | Mapping)
    given = list(datasets) if is_list else []
    if not given or not all(isinstance(data, Dataset) for data in given):
        raise UsageError(
            f"{function} takes a list of what tfreel.open gives, not {datasets!r:.80}."
        )
    return list(map(reader_of, given))


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """One dataset after the other, as `a + b` gives them. Nothing is copied.

    Classes are merged by name, and the first dataset keeps its numbers. Fields are matched by role,
    and take the first dataset's keys. A field that only some have is None in the others.

    Example:
        both = tfreel.concat([tfreel.open("pets", split="train"), tfreel.open("more-pets")])

    Args:
        datasets: What `tfreel.open` gives, or subsets or sums of that.
    """
    return Dataset(join_readers(_readers("concat", datasets)))


def mix(
    datasets: Iterable[Dataset], weights: Sequence[float] | None = None, length: int | None = None
) -> Dataset:
    """A dataset whose batches hold the sources in fixed proportions.

    In a loader, each source goes through all its records, shuffled, before any repeats, also across
    epochs. The field "_source" says whose a row is. Classes and fields are matched as by `concat`.

    Example:
        loader = tfreel.Loader(tfreel.mix([real, synthetic], weights=[0.8, 0.2]), 64)

    Args:
        datasets: The sources.
        weights: One for each source. They need not add up to 1. By default all are equal.
        length: An epoch's size. By default it is the sum of the sources' sizes.
    """
    readers = _readers("mix", datasets)
    sizes = tuple(map(len, readers))
    try:
        shares = np.ones(len(sizes)) if weights is None else np.array(weights, float)
    except (TypeError, ValueError):
        shares = np.zeros(0)
    if shares.shape != (len(sizes),) or not (
        0 <= shares.min() <= shares.max() < np.inf and shares.any()
    ):
        raise UsageError(
            f"weights needs {len(sizes)} numbers, none negative and not all zero; not {weights!r}."
        )
    if empty := [n for n, size in enumerate(sizes) if shares[n] and not size]:
        raise UsageError(f"Source {empty[0]} has no records to draw. Leave it out.")
    if any(reader.mixture for reader in readers):
        raise UsageError("A mixture is no source. Mix all the sources at once, with their weights.")
    shares *= 2.0 ** -math.frexp(shares.max())[1]  # which is exact, and keeps their sum finite
    length = sum(sizes) if length is None else check_count("length", length, 1, MAX_LENGTH)
    mixture = Mixture(sizes, tuple((shares / shares.sum()).tolist()), length)
    return Dataset(replace(join_readers(readers), mixture=mixture))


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


def open_dataset(data: Data, split: str | None = None) -> Dataset:
    dataset = open_catalog(find(data), split)
    check_not_empty(reader_of(dataset).shards)
    return dataset
