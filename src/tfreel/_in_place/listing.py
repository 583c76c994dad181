"""What a source holds. It is kept in the cache for as long as no file that was seen has changed."""

import contextlib
import logging
import os
import pickle
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

import tfreel
from tfreel import _native
from tfreel._dataset.manifest import FORMAT_VERSION, Manifest
from tfreel._errors import UsageError
from tfreel._in_place.drafts import Drafts
from tfreel._packing.classes import read_classes
from tfreel._packing.config import PackConfig
from tfreel._packing.encoding import Numbered, PackStats, encode_items
from tfreel._packing.losses import check_losses
from tfreel._packing.recipe import Recipe, make_recipe
from tfreel._packing.report import skip_summary
from tfreel._packing.splitting import Numbers
from tfreel._schema.schema import Schema
from tfreel._sources.arrays import ArrayItems
from tfreel._sources.containers import Container
from tfreel._sources.items import Item
from tfreel._sources.log import Log
from tfreel._sources.read import expanded_paths, read_source
from tfreel._sources.records import datasets_in
from tfreel._sources.refs import container_of
from tfreel._sources.source import Source
from tfreel._storage import Local, cache, locate
from tfreel._storage.portable import changed_ns
from tfreel._text import count_of
from tfreel._threads import ordered_map

_log = logging.getLogger("tfreel")
_CLOCK_TICK = 20_000_000  # nanoseconds; a file's time lags by up to this
_LAYOUT = 2  # of the pickle
_SECOND = 1_000_000_000
_JUDGED_IMAGES = 100


@dataclass
class Listing:
    source: Source
    recipe: Recipe
    log: Log
    schema: Schema
    identity: str  # the same for a copy of the source with the same times
    reads_by_function: bool = False
    folders: dict[str, str] = field(default_factory=dict)  # what was in each

    @cached_property
    def drafts(self) -> Drafts:
        return Drafts(self.source, self.recipe, reads_by_function=self.reads_by_function)

    @cached_property
    def containers(self) -> tuple[list[Container | None], Numbers]:
        """The tars or Parquet files, and the number of each item's. Loose files have none."""
        numbers: dict[Container | None, int] = {}
        if self.source.kind not in ("webdataset", "parquet"):
            return [None], np.zeros(len(self.source), np.int64)
        found = (container_of(Item(*item).image) for item in self.source.items)  # type: ignore[attr-defined]
        codes = np.fromiter((numbers.setdefault(own, len(numbers)) for own in found), np.int64)
        return list(numbers), codes


def _is_newer(found: os.stat_result, since: int) -> bool:
    """A time in whole seconds is from a file system such as FAT, which may lag by two."""
    changed = changed_ns(found)
    return changed + (0 if changed % _SECOND else 2 * _SECOND) > since


def _state_of(folder: str, since: int = 1 << 63) -> str:
    """Empty if something in it has changed since that time."""
    found = []
    with contextlib.suppress(OSError):
        for entry in os.scandir(folder):
            with contextlib.suppress(OSError):
                own = None if entry.is_dir() else entry.stat()
                if own and _is_newer(own, since):
                    return ""
                found.append((entry.name, own and (own.st_size, own.st_mtime_ns, own.st_ctime_ns)))
    return cache.key_of(sorted(found, key=lambda pair: pair[0]))


def _check_losses(source: Source, recipe: Recipe, log: Log, max_skipped: float | None) -> None:
    """Stops where `pack` would. Boxes are judged by some images, since each must be read."""
    stats = PackStats()
    if "boxes" in source.parts[0].schema.roles:
        spread = range(0, len(source), len(source) // _JUDGED_IMAGES + 1)
        for piece in ordered_map(
            lambda n: encode_items(recipe, [Numbered(source.item(n), 1, None)]), spread
        ):
            stats.add(piece.stats)
    stats.skipped = [skip for _, skip in log.skipped]
    check_losses(stats, len(source) + len(log.skipped), log.allowed(max_skipped), False, log.remedy)


def list_source(given: Any, config: PackConfig, name: str, like: Manifest | None = None) -> Listing:
    """`like` describes the dataset of which the source is one shard."""
    classes = config.selection.classes
    order = None if classes is None else read_classes(classes, config.source.encoding)
    source = read_source(given, config.source, log := Log())
    if not len(source):
        lost = ". {}: {}".format(*log.skipped[0][1]) if log.skipped else ""
        raise UsageError(f"{name} holds no TFRecord files, and no images that can be read{lost}.")
    if datasets_in(source):
        raise UsageError(f"{name} holds TFRecords, which are opened without pack's options.")
    recipe = make_recipe(source, config.records, order, like, log)
    _check_losses(source, recipe, log, config.run.max_skipped)
    shapes: dict[str, set[tuple[int, ...]]] = {}
    if isinstance(source.items, ArrayItems) and not config.records.channels:
        shapes[recipe.schema.roles["image"]] = {
            b.images.shape[1:] for b in source.items.blocks.values()
        }
    schema = recipe.final_schema(shapes, None)
    identity = cache.key_of(source.identity, recipe.options, recipe.classes, schema.to_json())
    return Listing(source, recipe, log, schema, identity, bool(config.source.read))


def _key(given: Any, config: PackConfig) -> str | None:
    named = given if isinstance(given, list) else [given]
    is_local = all(
        isinstance(own, str | os.PathLike | Local) and isinstance(locate(own), Local)
        for own in named
    )
    if config.source.read or not is_local or not (paths := expanded_paths(given)):
        return None
    classes = config.selection.classes
    order = None if classes is None else read_classes(classes, config.source.encoding)
    return cache.key_of(
        list(paths),
        config.source,
        config.records,
        config.run,
        order,
        tfreel.__version__,
        FORMAT_VERSION,
        _LAYOUT,
    )


def _kept(key: str) -> Listing | None:
    # A damaged pickle raises whatever it likes.
    with (
        contextlib.suppress(Exception),
        (cache.find("listings", key) or cache.root()).open("rb") as file,
    ):
        # Unpickling runs code, so the file must be the user's own.
        if not hasattr(os, "getuid") or os.fstat(file.fileno()).st_uid == os.getuid():
            checksum, content = file.read(4), file.read()
            listing: Listing = pickle.loads(content) if checksum == _checksum(content) else None  # type: ignore[assignment]
            if all(_state_of(folder) == state for folder, state in listing.folders.items()):
                return listing
    return None


def _checksum(content: bytes) -> bytes:
    return _native.crc32c(content).to_bytes(4, "little")


def listing_of(given: Any, config: PackConfig, name: str) -> Listing:
    key = _key(given, config)
    if not (listing := key and _kept(key)):
        began = time.time_ns() - _CLOCK_TICK
        listing = list_source(given, config, name)
        source = listing.source
        if key and source.is_shared and source.folders:
            listing.folders = {folder: _state_of(folder, began) for folder in source.folders}
            if all(listing.folders.values()):
                _ = listing.containers  # so that it is kept too
                content = pickle.dumps(listing, 5)
                cache.keep("listings", key, _checksum(content) + content)
    for note in listing.log.notes:
        _log.warning("%s: %s", name, note.removeprefix(f"{name}: "))
    if lost := [skip for _, skip in listing.log.skipped]:
        _log.warning(
            "%s: %s left out (%s), such as %s. `tfreel pack --dry-run` says more.",
            *(
                name,
                count_of(len(lost), "input is", "inputs are"),
                skip_summary(lost),
                lost[0].source,
            ),
        )
    return listing
