"""Notes where each sample of some tars lies, so that a team opens them at once from anywhere."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tfreel._dataset.manifest import to_json_bytes
from tfreel._errors import UsageError
from tfreel._in_place.listing import list_source
from tfreel._packing.config import PackConfig
from tfreel._packing.workers import Workers
from tfreel._sources.containers import Container
from tfreel._sources.files.tars import encode_members, members_of
from tfreel._sources.formats.webdataset import INDEX, index_name
from tfreel._sources.log import Log
from tfreel._sources.read import read_source
from tfreel._sources.unlisted import Unlisted
from tfreel._storage import Location
from tfreel._text import sorted_names


def _index_one(place: Location, shard: Unlisted) -> tuple[str, int, list[str]]:
    """Returns its name in the index, the number of its samples, and the names of their classes."""
    container, members = members_of(Container.of(shard.location, shard.stat), None)
    (place / f"{(name := index_name(shard.location))}.members").write(
        encode_members(container, members)
    )
    config = PackConfig.of(
        {"kind": "webdataset", "index": place, "max_skipped": 1}, is_in_place=True
    )
    source = list_source(shard.location, config, str(shard.location)).source
    return name, len(source), [] if source.classes.are_numbers else list(source.classes.used)


def save_index(
    given: Any, place: Location, workers: Workers, progress: Callable[[int, int], None] | None
) -> tuple[int, int]:
    """Returns the numbers of files and of samples."""
    options = replace(PackConfig.of({}, is_in_place=True).source, is_streamed=True)
    source = read_source(given, options, Log())
    if source.kind != "webdataset" or not source.unlisted:
        raise UsageError("--save is for tar shards. Other data needs no index, or has its own.")
    counts, classes = {}, set[str]()
    for name, count, names in workers.map(_index_one, place, source.unlisted):
        counts[name] = count
        classes.update(names)
        progress(len(counts), len(source.unlisted)) if progress else None
    content = {"version": 1, "counts": counts, "classes": sorted_names(classes)}
    (place / INDEX).write(to_json_bytes(content))
    return len(counts), sum(counts.values())
