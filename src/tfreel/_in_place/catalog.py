"""Finds the records that a path stands for: TFRecords if there are any, or else a source."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tfreel._dataset import catalog as records
from tfreel._dataset.catalog import Catalog, NoRecordsError
from tfreel._dataset.manifest import MANIFEST, Manifest
from tfreel._dataset.tfds_folder import INFO
from tfreel._records.sniff import HEAD_SIZE, starts_with_record
from tfreel._storage import Location, Stat, locate
from tfreel._text import listed

_SOURCE_SUFFIXES = (
    ".json", ".jsonl", ".csv", ".tsv", ".txt", ".lst", ".xlsx", ".xls", ".ods", ".yaml", ".yml",
    ".xml", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".parquet", ".pq", ".npy",
    ".npz", "-ubyte", "-ubyte.gz",
)  # fmt: skip


def _names_a_source(path: Any) -> bool:
    location = locate(path)
    if not location.name.lower().endswith(_SOURCE_SUFFIXES) or location.name in (MANIFEST, INFO):
        return False
    if not (found := location.stat()):
        return any(sign in location.name for sign in "*?[{")
    return not found.is_folder and not starts_with_record(
        location.read(0, min(found.size, HEAD_SIZE))
    )


def _of_source(given: Any, options: dict[str, Any], paths: list[Any]) -> Catalog:
    # Opening TFRecords should not wait for the packer's imports.
    from tfreel._in_place.listing import listing_of
    from tfreel._in_place.shard import SourceShard

    name = listed([str(locate(path)) for path in paths], 3) or "the given images"
    listing = listing_of(given, options, name)
    source, classes = listing.source, listing.recipe.classes.names
    catalog = Catalog(name, manifest=Manifest({}, listing.schema, classes, {}))
    sizes = np.array(source.summary.sizes)
    for split, indices in source.by_split().items():
        size, location = int(sizes[indices].sum()), locate(paths[0] if paths else name)
        shard = SourceShard(
            location,
            Stat(size, ""),
            len(indices),
            size,
            None,
            "none",
            listing=listing,
            indices=indices,
            split=split,
        )
        catalog.splits[split] = [shard]
    return catalog


def find(data: Any, options: Mapping[str, Any] | None = None) -> Catalog:
    """`options` are those of `pack` that say how a source is read."""
    is_one = isinstance(
        data, str | os.PathLike | Location | Mapping | np.ndarray
    ) or not isinstance(data, Iterable)
    given = [data] if is_one else list(data)
    if given and isinstance(given[0], Mapping | np.ndarray):
        return _of_source(data if is_one else given, dict(options or {}), [])
    if not options and not (given and all(map(_names_a_source, given))):
        try:
            return records.find(given)
        except NoRecordsError:
            pass
    return _of_source(data if is_one else given, dict(options or {}), given)
