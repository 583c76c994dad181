"""What planning has to learn from the images themselves: sizes, identities and duplicates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.catalog import find
from tfreel._dataset.columns import read_columns
from tfreel._dataset.dataset import open_catalog, open_dataset, reader_of
from tfreel._edits.layout import FOLD
from tfreel._errors import DataError
from tfreel._images import similar
from tfreel._images.codec import decode_values
from tfreel._images.convert import ImageOptions, convert
from tfreel._images.pixels import Pixels
from tfreel._images.probe import probe
from tfreel._images.similar import content_hash
from tfreel._packing.recipe import Recipe
from tfreel._packing.splitting import Numbers
from tfreel._packing.workers import Workers
from tfreel._records.example import encode_record
from tfreel._schema.conventions import SOURCE_ID
from tfreel._schema.kinds import Misfit, Sequence
from tfreel._sources.items import Item
from tfreel._sources.source import Source
from tfreel._storage import Location
from tfreel._text import is_integer
from tfreel._threads import spans

Hashes = NDArray[np.uint64]

_ITEMS_A_TASK = 64
_COMPARED_SIDE = 128


def _each(context: tuple[Callable[..., Any], Recipe], items: list[Item]) -> list[Any]:
    function, recipe = context
    results = []
    for item in items:
        try:
            results.append(function(recipe, item))
        except (DataError, Misfit):
            results.append(None)  # it is skipped, with its reason, when it is written
    return results


def value_hash(feature: Any) -> int:
    return content_hash(encode_record({"": feature}))


def _source_hash(recipe: Recipe, item: Item) -> int:
    picture = recipe.picture(item)
    return content_hash(picture) if isinstance(picture, bytes) else similar.pixel_hash(picture)


def _stored_size(recipe: Recipe, item: Item) -> int:
    return len(recipe.record(item).encoded()[0])


def _stored_hashes(recipe: Recipe, item: Item, keys: tuple[str | None, ...]) -> list[int]:
    stored = recipe.features(item, list(filter(None, keys)))
    return [value_hash(stored.get(key or "")) for key in keys]


def _thumbnail(recipe: Recipe, item: Item) -> str:
    return similar.thumbnail(_small_pixels(recipe, item)).hex()


def _small_pixels(recipe: Recipe, item: Item) -> Pixels:
    picture, options = recipe.picture(item), ImageOptions(max_side=_COMPARED_SIDE, encode="raw")
    if isinstance(picture, bytes) and ((info := probe(picture)).header or info.bits > 8):
        picture = decode_values(picture)
    image = convert(picture, options)
    return np.frombuffer(image.data, image.dtype).reshape(image.shape)


def _likeness(recipe: Recipe, item: Item) -> tuple[bytes, int, tuple[int, int]]:
    """Returns its signature, its hash, and its worth, which is its pixels and then its bytes."""
    picture = recipe.picture(item)
    height, width = probe(picture)[1:3] if isinstance(picture, bytes) else picture.shape[:2]
    signature = similar.signature(_small_pixels(recipe, item))
    return signature, _source_hash(recipe, item), (height * width, len(picture))


def _compare(recipe: Recipe, pair: tuple[Item, Item]) -> bool:
    return similar.look_the_same(*(_small_pixels(recipe, item) for item in pair))


@dataclass
class Survey:
    source: Source
    recipe: Recipe
    workers: Workers

    def _apply(
        self, function: Callable[..., Any], indices: Numbers, chunk: int = _ITEMS_A_TASK
    ) -> Iterator[Any]:
        tasks = (
            [self.source.item(i) for i in indices[s.start : s.stop].tolist()]
            for s in spans(len(indices), chunk)
        )
        return (
            r
            for results in self.workers.map(_each, (function, self.recipe), tasks)
            for r in results
        )

    def stored_hashes(self, indices: Numbers, keys: tuple[str | None, ...]) -> Hashes:
        found = zip(self._apply(partial(_stored_hashes, keys=keys), indices), indices, strict=True)
        return np.array([v or [i] * len(keys) for v, i in found], np.uint64).reshape(-1, len(keys))

    def thumbnails(self, indices: Numbers) -> Iterator[str | None]:
        return self._apply(_thumbnail, indices)

    def mean_stored_size(self, indices: Numbers) -> float | None:
        sizes = [size for size in self._apply(_stored_size, indices, 1) if size]
        return float(np.mean(sizes)) if sizes else None

    def best_copies(self, indices: Numbers, ranks: Numbers) -> Numbers:
        """For each item, the position of the best that shows the same picture.

        That has the lowest rank; then the most pixels, and the most bytes.
        """
        worths = np.zeros((len(indices), 2), np.int64)
        signatures = np.zeros((len(indices), similar.SIGNATURE_SIZE), np.uint8)
        hashes = np.arange(len(indices), dtype=np.uint64)
        for position, found in enumerate(self._apply(_likeness, indices)):
            if found:
                signatures[position], hashes[position] = np.frombuffer(found[0], np.uint8), found[1]
                worths[position] = found[2]

        def confirm(pairs: list[list[int]]) -> Iterator[bool]:
            items = ((self.source.item(indices[a]), self.source.item(indices[b])) for a, b in pairs)
            return self.workers.map(_compare, self.recipe, items)

        groups = similar.group_copies(signatures, hashes, confirm)
        worst_first = np.lexsort((-np.arange(len(indices)), worths[:, 1], worths[:, 0], -ranks))
        best = np.zeros(len(indices), np.int64)
        np.maximum.at(best, groups[worst_first], np.arange(len(indices)))
        return worst_first[best[groups]]


@dataclass
class Existing:
    """The records of the dataset that is appended to, a few bytes each."""

    hashes: Hashes  # a column for each key
    splits: Numbers  # positions in `split_names`
    folds: Numbers
    split_names: list[str]

    @classmethod
    def read(cls, folder: Location, keys: tuple[str | None, ...]) -> "Existing":
        catalog = find(folder)
        hashes, splits, folds = [], [], []
        for position, split in enumerate(catalog.splits):
            data = open_catalog(catalog, split)
            schema, wanted = data.schema, [key or "" for key in (*keys, FOLD)]
            for key in wanted:
                schema = schema.with_field(key, Sequence(optional=True))
            for *columns, fold in read_columns(
                reader_of(data).shards, schema, wanted, reader_of(data).rows
            ):
                hashes.append(np.array([list(map(value_hash, c)) for c in columns], np.uint64).T)
                folds.append(np.fromiter(map(_fold_in, fold), np.int64))
                splits.append(np.full(len(fold), position, np.int64))
        joined = np.concatenate(hashes), np.concatenate(splits), np.concatenate(folds)
        return cls(*joined, list(catalog.splits))


def _fold_in(feature: Any) -> int:
    return int(feature[0]) if isinstance(feature, np.ndarray) and len(feature) else -1


def largest_source_id(folder: Location) -> int:
    data = open_dataset(folder, "all")
    ids = data.column(SOURCE_ID) if SOURCE_ID in data.schema else ()
    return max((int(text) for text in map(str, ids) if is_integer(text)), default=0)
