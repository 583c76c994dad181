"""Reads whatever was given as a source."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tfreel._dataset import catalog
from tfreel._dataset.dataset import Dataset, concat, reader_of
from tfreel._dataset.manifest import MANIFEST, PLAN, PRIVATE_FOLDER
from tfreel._errors import UsageError
from tfreel._images.probe import format_of
from tfreel._records.sniff import HEAD_SIZE, starts_with_record
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.detect.choose import (
    REMEDY_BY_SUFFIX,
    SHARDS,
    account_for,
    choose,
    other_readings,
)
from tfreel._sources.detect.review import review
from tfreel._sources.dicts import read_dicts
from tfreel._sources.exported import ExportNotes
from tfreel._sources.files.archives import is_archive, open_tree
from tfreel._sources.files.splits import split_and_rest, split_of_folder, splits_of
from tfreel._sources.files.tree import Entry, Tree
from tfreel._sources.format import Listing, head_of
from tfreel._sources.formats import parquet, webdataset
from tfreel._sources.formats.numpy import are_pictures, read_arrays_in_memory
from tfreel._sources.hub_dataset import is_hub_dataset, read_hub_dataset
from tfreel._sources.log import Log
from tfreel._sources.mapped import read_mapped
from tfreel._sources.merge import merge_sources
from tfreel._sources.options import SourceOptions
from tfreel._sources.records import read_records
from tfreel._sources.registry import format_called
from tfreel._sources.siblings import look_at_siblings
from tfreel._sources.source import Source
from tfreel._sources.tables import workbook
from tfreel._storage import Local, Location, PathLike, Stat, locate
from tfreel._storage.location import is_pattern, unless_forbidden
from tfreel._threads import ordered_map

_ZIPS_THAT_ARE_FILES = (".npz", *workbook.SUFFIXES)
_MOST_NAMES, _LISTED_PAST = 1_000_000, 64

Found = tuple[Location, Stat]


def _is_container(name: str) -> bool:
    return name.lower().endswith((".tar", ".parquet"))


def _holds_records(location: Location, found: Stat) -> bool:
    if _is_container(location.name) and not found.is_folder:
        return False
    if found.is_folder:
        signs = (MANIFEST, "dataset_info.json", f"{PRIVATE_FOLDER}/pending/{PLAN}")
        is_arrow = (location / "state.json").exists()  # Hugging Face has a dataset_info.json too
        return not is_arrow and any((location / name).exists() for name in signs)
    head = location.read(0, min(found.size, HEAD_SIZE))
    return catalog.is_shard(location, found) or starts_with_record(head)


def _braces(text: str) -> list[str]:
    """Expands a pattern as WebDataset does, in which :: joins several."""
    from braceexpand import braceexpand

    parts = re.split(r"(?<!\[)::(?![\da-f:]*\])", text)  # but not within an IPv6 address
    try:
        names = (name for part in parts for name in braceexpand(part, escape=False))
        found = list(itertools.islice(names, _MOST_NAMES + 1))
    except ValueError:  # its braces are not balanced
        return [text]
    if len(found) > _MOST_NAMES:
        raise UsageError(f"{locate(text)} names over {_MOST_NAMES:,} files, which is the limit.")
    return found


def _stats(places: list[Location]) -> Iterator[Stat | None]:
    """An object store lists a thousand files in the time that it takes to look at one."""
    first, known = places[0], {}
    if isinstance(first, Local):
        return (place.stat() for place in places)
    if len(places) > _LISTED_PAST and not str(first).lower().startswith("http"):
        known = {
            first.parent / name: own
            for name, own in (unless_forbidden(first.parent.children) or {}).items()
        }
    return ordered_map(lambda place: known.get(place) or place.stat(), places, 16)


def _expanded(path: PathLike) -> Iterator[tuple[Location, Stat | None]]:
    """A name is taken literally first; then as WebDataset's {000..099}, or as a pattern."""
    location = locate(path)
    if found := location.stat():
        yield location, found
    elif not isinstance(path, Location) and len(names := _braces(os.fspath(path))) > 1:
        for own, found in zip(places := list(map(locate, names)), _stats(places), strict=True):
            if not found:
                raise own.not_found()
            yield own, found
    else:
        matches = location.matches() if is_pattern(str(location)) else []
        yield from ((match, match.stat()) for match in matches or [location])


def expanded_paths(given: Any) -> dict[Location, Stat | None]:
    """Empty if what was given are no paths."""
    paths = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(path, str | os.PathLike | Location) for path in paths):
        return {}
    return dict(pair for path in paths for pair in _expanded(path))


def _check_named(tree: Tree, entry: Entry) -> None:
    name = tree.shown(entry.path)
    if format_of(head_of(entry)) not in (None, "npy"):
        raise UsageError(f"{name} is one image. Name its folder, or a list.")
    if remedy := REMEDY_BY_SUFFIX.get(entry.suffix):
        raise UsageError(f"{name}: tfreel does not read {entry.suffix}. {remedy} first.")


def _listing(group: list[Found], source: SourceBuilder) -> Listing:
    """`group` is one folder or file; or files of one folder that are shards of one dataset."""
    (location, found), options = group[0], source.options
    if found.is_folder:
        return Listing(Tree(location, source), options)
    tree = Tree(location.parent, source, is_unlisted=_is_container(location.name))
    # A server need not list its folders, and may take long to.
    known = (isinstance(at, Local) and tree.get(at.name) for at, _ in group)
    named = [
        own or Entry(at.name, s.size, s.version, at)
        for own, (at, s) in zip(known, group, strict=True)
    ]
    listing = Listing(tree, options, named)
    if group[1:] or (options.kind in SHARDS and location.name.endswith((".tar", ".parquet"))):
        return listing
    is_file = location.name.lower().endswith(_ZIPS_THAT_ARE_FILES)
    if is_file or not is_archive(location.read(0, min(found.size, 4096))):
        _check_named(tree, named[0])
    elif not _are_shards(listing):
        return Listing(open_tree(location, source), options)
    return listing


def _are_shards(listing: Listing) -> bool:
    if kind := listing.options.kind:
        return kind in SHARDS
    return bool(webdataset.detect(listing) or parquet.detect(listing))


def _groups(found: list[Found], options: SourceOptions) -> Iterator[list[Found]]:
    def place(pair: Found) -> object:
        return pair[0].parent, pair[0].name.rpartition(".")[2], pair[1].is_folder

    for _, alike in itertools.groupby(found, key=place):
        group = list(alike)
        named = [Entry(at.name, s.size, s.version, at) for at, s in group if not s.is_folder]
        tree = Tree(group[0][0].parent, SourceBuilder(options))
        if len(named) > 1 and _are_shards(Listing(tree, options, named)):
            yield group
        else:
            yield from ([pair] for pair in group)


def _read_group(group: list[Found], options: SourceOptions) -> SourceBuilder:
    source = SourceBuilder(options)
    if not (options.kind or options.files) and _holds_records(*group[0]):
        source.kind = "tfrecord"
        return source
    try:
        listing = _listing(group, source)
        source.takes_npy = are_pictures(listing)
        source.export = ExportNotes.read(listing.tree)
        if source.export and not options.names_columns:
            source.export.declare(source)
        else:
            source.export = None
        choice = choose(listing)
        source.kind = choice.kind
        format_called(choice.kind).read(listing, choice.claim.files, source)
        if source.kind != "tfrecord":
            account_for(listing, choice, source)
            source.log.remedy = source.log.remedy or other_readings(choice)
            review(source)
            source.decisions["kind"] = source.kind
    except BaseException:
        source.scratch.close()  # an unpacked archive may be large
        raise
    return source


def _splits_of(places: list[Location]) -> list[str | None]:
    """train.csv and val/all.csv are splits, but one bullet_train among other folders is none."""
    if all(splits := [split_and_rest(place.name)[0] for place in places]):
        return splits
    above = splits_of({place.parent.name for place in places})
    return [
        split_of_folder(place.name.partition(".")[0])
        or (above[place.parent.name] if len(set(above.values())) > 1 else None)
        for place in places
    ]


def _read_paths(paths: list[PathLike], options: SourceOptions) -> SourceBuilder | None:
    """Returns None if they are TFRecords."""
    expanded = expanded_paths(paths)
    found = [(location, stat) for location, stat in expanded.items() if stat]
    # Records have their own ways of being found, and of saying that they are not there.
    if len(found) < len(expanded):
        return None
    is_pattern_given = len(found) > len(paths)
    holding = (_holds_records(*pair) for pair in found)
    if not (options.kind or options.files) and (any(holding) if is_pattern_given else all(holding)):
        return None
    groups = list(_groups(found, options))
    if len(groups) > 1:  # whose parts are merged item by item
        options = replace(options, is_deferred=False)
    with contextlib.ExitStack() as stack:
        parts = {}
        for group in groups:
            parts[str(group[0][0])] = part = _read_group(group, options)
            stack.callback(part.scratch.close)
        if records := [name for name, part in parts.items() if part.kind == "tfrecord"]:
            if len(records) == len(parts):
                return None
            raise UsageError(
                f"{records[0]} holds TFRecords, and the other sources do not. Pack those first, "
                "and then merge the results."
            )
        if len(groups) == 1:
            look_at_siblings(groups[0][0][0], part, lambda *own: _read_group([own[:2]], own[2]))
        else:
            part = merge_sources(parts, _splits_of([group[0][0] for group in groups]), options)
        stack.pop_all()
    return part


def read_source(given: Any, options: SourceOptions, log: Log) -> Source:
    is_path = isinstance(given, str | os.PathLike | Location)
    is_list = isinstance(given, list | tuple) and given and isinstance(given[0], str | os.PathLike)
    if isinstance(given, list | tuple) and given and isinstance(given[0], Dataset):
        given = concat(given)
    if isinstance(given, Dataset) and reader_of(given).maps:
        return read_mapped(given, options, log)
    source: SourceBuilder | None = None
    if options.kind == "tfrecord" or isinstance(given, Dataset):
        pass
    elif is_hub_dataset(given):
        read_hub_dataset(given, source := SourceBuilder(options))
        review(source)
    elif is_path or is_list:
        source = _read_paths([given] if is_path else list(given), options)
    elif isinstance(given, Mapping | np.ndarray):
        read_arrays_in_memory(given, source := SourceBuilder(options))
    elif isinstance(given, Iterable):
        read_dicts(given, source := SourceBuilder(options))
        review(source)
    else:
        raise UsageError(f"A source is a path, a URL or dicts, not {given!r:.60}.")
    if source is None:
        return read_records(given, options)
    try:
        return source.finish()
    except BaseException:
        source.scratch.close()
        raise
    finally:
        log.add(source.log)
