"""All the labels of a dataset, and what they say about its order."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfreel._dataset.columns import read_columns
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.preview import class_name
from tfreel._errors import DataError
from tfreel._schema.numbers import Label
from tfreel._schema.schema import Schema


def label_key(schema: Schema) -> str | None:
    return schema.class_key if isinstance(schema.get(schema.class_key or ""), Label) else None


def _mapped_or_none(data: Dataset, index: int, key: str) -> Any:
    try:
        return reader_of(data).mapped_value(index, key)
    except DataError:
        return None


def forgiving_column(data: Dataset, key: str | None) -> Iterator[Any]:
    """A field chunk by chunk, with None for a record that cannot be read."""
    if key is not None and reader_of(data).maps:
        yield [_mapped_or_none(data, index, key) for index in range(len(data))]
    elif key is not None:
        for (chunk,) in read_columns(
            reader_of(data).shards, data.schema, [key], reader_of(data).rows, skips_faults=True
        ):
            yield chunk


class Labels(NamedTuple):
    """Every label of a dataset, with the index of the record that has it."""

    numbers: np.ndarray[Any, Any]
    owners: np.ndarray[Any, Any]

    @classmethod
    def read(cls, data: Dataset) -> "Labels":
        """Unreadable records have none."""
        numbers, owners, start = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 0
        for chunk in forgiving_column(data, label_key(data.schema)):
            records = np.arange(start, start + len(chunk))
            if isinstance(chunk, list):
                lists = [np.array([] if n is None else n, np.int64).ravel() for n in chunk]
                numbers.append(np.concatenate(lists))
                owners.append(records.repeat([len(labels) for labels in lists]))
            else:
                numbers.append(chunk)
                owners.append(records)
            start += len(chunk)
        return cls(np.concatenate(numbers), np.concatenate(owners))

    def counts(self, classes: list[str] | None) -> dict[str, int]:
        found: Counter[str] = Counter()
        for number, count in zip(*np.unique(self.numbers, return_counts=True), strict=True):
            found[class_name(classes, int(number))] += int(count)
        return dict(found)

    @property
    def are_ordered(self) -> bool:
        """Whether neighbours share a class far more often than they would after a shuffle."""
        firsts = self.numbers[np.diff(self.owners, prepend=-1) > 0]
        shares = np.unique(firsts, return_counts=True)[1] / max(len(firsts), 1)
        expected = (1 - (shares**2).sum()) * len(firsts)
        changes = np.count_nonzero(np.diff(firsts))
        return bool(expected - changes > max(expected / 2, 1.2 * expected**0.5) and expected >= 4)
