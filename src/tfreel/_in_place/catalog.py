"""Finds the records that a path stands for: TFRecords if there are any, or else a source."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tfreel._dataset import catalog as records
from tfreel._dataset.catalog import Catalog, NoRecordsError
from tfreel._dataset.manifest import MANIFEST
from tfreel._dataset.tfds_folder import INFO
from tfreel._records.sniff import starts_with_record
from tfreel._storage import Location, locate
from tfreel._storage.location import is_pattern
from tfreel._text import listed

_SOURCE_SUFFIXES = (
    ".json", ".jsonl", ".csv", ".tsv", ".txt", ".lst", ".xlsx", ".xls", ".ods", ".yaml", ".yml",
    ".xml", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".parquet", ".pq", ".npy",
    ".arrow", ".npz", "-ubyte", "-ubyte.gz",
)  # fmt: skip


def _names_a_source(path: Any) -> bool:
    location = locate(path)
    if not location.name.lower().endswith(_SOURCE_SUFFIXES) or location.name in (MANIFEST, INFO):
        return False
    if "{" in str(location) or "::" in str(location):
        return True
    if not (found := location.stat()):
        return is_pattern(str(location))
    return not found.is_folder and not starts_with_record(location.read(0, min(found.size, 4096)))


def _pinned(path: Any) -> Any:
    if not (isinstance(path, str) and path.startswith("hf://")):
        return path
    from tfreel._storage import backends, retry

    with contextlib.suppress(FileNotFoundError):  # which opening it explains
        return retry.with_retries(path, lambda: backends.pinned(path), was_retried=True)
    return path


def _of_source(
    given: Any, options: dict[str, Any], paths: list[Any], *, is_streamed: bool
) -> Catalog:
    # Opening TFRecords should not wait for the packer's imports.
    from tfreel._in_place.sharding import catalog_of_source

    name = listed([str(locate(path)) for path in paths], 3) or "the given images"
    return catalog_of_source(given, options, name, locate(paths[0] if paths else name), is_streamed)


def find(
    data: Any, options: Mapping[str, Any] | None = None, *, is_streamed: bool = False
) -> Catalog:
    """`options` are those of `pack` that say how a source is read."""
    if type(data).__module__.startswith("datasets."):
        return _of_source(data, dict(options or {}), [], is_streamed=False)
    is_one = isinstance(
        data, str | os.PathLike | Location | Mapping | np.ndarray
    ) or not isinstance(data, Iterable)
    given = list(map(_pinned, [data] if is_one else data))
    data = given[0] if is_one else given
    if given and isinstance(given[0], Mapping | np.ndarray):
        return _of_source(data if is_one else given, dict(options or {}), [], is_streamed=False)
    if not options and not (given and all(map(_names_a_source, given))):
        try:
            return records.find(given)
        except NoRecordsError:
            pass
    return _of_source(
        data if is_one else given, dict(options or {}), given, is_streamed=is_streamed
    )
