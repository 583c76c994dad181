"""A source as planning and writing see it: items, which may be millions, and their records."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.catalog import UNNAMED_SPLIT
from tfreel._dataset.shards import Rows
from tfreel._schema.record import Record
from tfreel._schema.schema import Schema
from tfreel._sources.items import Item, labels_in
from tfreel._sources.spool import Scratch
from tfreel._sources.unlisted import Unlisted


class Part(Protocol):
    """Makes the records of items that share a schema. It pickles small."""

    @property
    def schema(self) -> Schema: ...

    @property
    def classes(self) -> list[str]:
        """The labels that its records' class numbers stand for."""

    def record(self, item: Item) -> Record:
        """Raises DataError if the item has to be skipped."""

    def outline(self, item: Item) -> Record:
        """Returns a record that may lack annotations, if that spares reading its picture."""


class Items(Protocol):
    def __getitem__(self, index: int, /) -> tuple[Any, ...]: ...


class Summary:
    """What planning needs of the items, in a few bytes each."""

    def __init__(self) -> None:
        self.strata: dict[Any, int] = {}  # labels, in the order first seen
        self.splits: dict[str | None, int] = {}
        self.stratum_codes, self.split_codes, self.sizes = array("i"), array("i"), array("q")

    def __len__(self) -> int:
        return len(self.sizes)

    def add(self, stratum: object, split: str | None, size: int, count: int = 1) -> None:
        self.stratum_codes.extend([self.strata.setdefault(stratum, len(self.strata))] * count)
        self.split_codes.extend([self.splits.setdefault(split, len(self.splits))] * count)
        self.sizes.extend([size] * count)

    def labels(self) -> frozenset[str]:
        return frozenset(label for stratum in self.strata for label in labels_in(stratum))


class SourceClasses(NamedTuple):
    """What a source says of its classes, before they are numbered."""

    used: frozenset[str] = frozenset()
    order: list[str] | None = None  # if it fixes one
    first: int = 0  # the entries of `order` before this one only hold its place
    are_numbers: bool = False  # the labels are class numbers already
    has_background: bool = False  # `order` begins with a layout's place holder
    renamed: dict[str, str | None] | None = None  # None for a label that is left out


class Tiling(NamedTuple):
    """What the items are tiles of. A block is what has to be decoded in order to cut one."""

    scenes: NDArray[np.int64]  # by item, as the next
    blocks: NDArray[np.int64]
    costs: NDArray[np.int64]  # the bytes of each block


@dataclass(frozen=True)
class Source:
    kind: str
    parts: tuple[Part, ...]
    items: Items
    summary: Summary
    classes: SourceClasses
    identity: str  # the same for as long as the inputs are
    is_shared: bool = True  # other machines can read its files
    is_one_dataset: bool = False  # it was opened as one, though its items know their splits
    decided: Mapping[str, Any] = field(default_factory=dict)  # options that reading has settled
    options: Mapping[str, Any] = field(default_factory=dict)  # that detection has decided
    unlisted: tuple[Unlisted, ...] = ()  # all its shards, if only the first has been read
    is_in_place: bool = False
    folders: frozenset[str] = frozenset()  # the local ones that were looked into
    scratch: Scratch | None = None
    tiling: Tiling | None = None

    def __len__(self) -> int:
        return len(self.summary)

    def item(self, index: int) -> Item:
        return Item(*self.items[index])

    def close(self) -> None:
        if self.scratch:
            self.scratch.close()

    def by_split(self) -> dict[str, Rows]:
        """Returns its items in the order in which they stand when it is read in place.

        TFRecords keep the order of their splits. Otherwise train is the first, and test the last.
        """
        default = "train" if any(self.summary.splits) else UNNAMED_SPLIT
        names = [split or default for split in self.summary.splits]
        by_item = np.array(names, object)[np.frombuffer(self.summary.split_codes, np.int32)]
        if self.kind != "tfrecord":
            names.sort(key=lambda name: (name != "train", name == "test", name))
        return {name: np.flatnonzero(by_item == name) for name in names}
