"""Parquet with the images inside it, as Hugging Face stores datasets; or with their paths."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tfreel._errors import UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.containers import Container
from tfreel._sources.files.finder import image_finder
from tfreel._sources.files.hub import splits_of_shards
from tfreel._sources.files.parquet_cells import Cell, chunk_of, opened
from tfreel._sources.files.tree import Entry, Tree
from tfreel._sources.format import Claim, Listing
from tfreel._sources.refs import Ref, read_ref
from tfreel._sources.tables.arrow_rows import (
    ArrowRows,
    Placer,
    class_names_of,
    copying,
    features_of,
    picture_columns,
)
from tfreel._sources.unlisted import Unlisted
from tfreel._storage import Local, Location, Stat, cache, local
from tfreel._threads import ordered_map

_SUFFIXES = (".parquet", ".pq")
_ROWS_AT_ONCE, _CONNECTIONS = 64, 16


def detect(listing: Listing) -> Claim | None:
    files = listing.with_suffix(*_SUFFIXES)
    if not files:
        return None
    # Beside images it is a list like any other, over which class folders win.
    is_main = listing.may_be_arrays or files[0].stem == "metadata" or listing.options.names_columns
    claim = Claim(files, listing.image_count, also=listing.called("dataset_infos.json"))
    return claim if is_main else claim._replace(weight=1, labelled=claim.labelled - 1)


def _container(tree: Tree, entry: Entry, source: SourceBuilder) -> Container:
    if isinstance(entry.ref, str | Location):
        return Container.of(tree.root / entry.path, Stat(entry.size, str(entry.version)))
    (path := source.scratch.file()).write_bytes(read_ref(entry.ref))  # it lies in an archive
    return Container.of(local(path))


def _pictures(file: Any) -> list[str]:
    def first(column: str) -> Any:
        batch = next(file.iter_batches(_ROWS_AT_ONCE, columns=[column], use_threads=False), None)
        return next(filter(None, batch.column(0).to_pylist() if batch else ()), None)

    return picture_columns(file.schema_arrow, features_of(file.schema_arrow), first)


def _gaps(file: Any, group: int, column: str) -> int | None:
    """Returns how many of a group's cells lack the bytes of a picture, if the footer tells."""
    known = chunk_of(file, group, column).statistics
    return known.null_count if known and known.has_null_count else None


def _count(container: Container) -> int | None:
    """Returns the number of records, if the footer tells it."""
    if path := cache.find("members", container.key):
        return int(path.read_text())
    with opened(container) as file:
        pictures, count = _pictures(file)[:1], file.metadata.num_rows
        gaps = [_gaps(file, n, column) for n in range(file.num_row_groups) for column in pictures]
        is_download = {"status", "jpg"} <= set(file.schema_arrow.names)
    if not pictures or None in gaps or (any(gaps) and not is_download):
        return None
    cache.keep("members", container.key, b"%d" % (count := count - sum(filter(None, gaps))))
    return int(count)


def _in_place(
    container: Container, file: Any, pictures: list[str]
) -> Iterator[tuple[dict[str, Any], Placer]]:
    """Yields the rows. The bytes of pictures are left unread where the footer vouches for them."""
    leaves = [column.path for column in file.schema]
    for group in range(file.num_row_groups):
        chunks = {column: chunk_of(file, group, column) for column in pictures}
        unread = [column for column in pictures if _gaps(file, group, column) == 0]
        bare = [column for column in unread if column in leaves]
        # Of a list of plain bytes, nothing else would tell the length.
        unread = [
            c
            for c in unread
            if c in bare or chunks[c].path_in_schema.removesuffix("bytes") + "path" in leaves
        ]
        columns = [
            leaf for leaf in leaves if leaf not in {chunks[c].path_in_schema for c in unread}
        ]
        numbers = defaultdict[str, Iterator[int]](itertools.count)

        def place(
            column: str,
            data: bytes | None,
            group: int = group,
            chunks: Any = chunks,
            numbers: Any = numbers,
        ) -> tuple[Ref, int]:
            size = chunks[column].total_uncompressed_size // max(1, chunks[column].num_values)
            return Cell(container, group, column, next(numbers[column])), size

        count = file.metadata.row_group(group).num_rows
        batches = file.iter_batches(
            1024 if unread == pictures else _ROWS_AT_ONCE, [group], columns, use_threads=False
        )
        rows = (row for batch in batches for row in batch.to_pylist()) if columns else [{}] * count
        names = file.schema_arrow.names
        for row in rows:
            yield {key: True if key in bare else row[key] for key in names}, place


def _read_files(tree: Tree, splits: dict[Entry, str | None], source: SourceBuilder) -> None:
    rows: dict[str | None, ArrowRows] = {}
    stated: dict[str | None, dict[str, list[str] | None]] = {}
    homes, is_in_place = {}, source.options.is_in_place
    with contextlib.nullcontext() if is_in_place else copying(source) as copy:
        for entry, split in splits.items():
            own, homes[split] = (
                rows.get(split) or rows.setdefault(split, ArrowRows(split, source)),
                entry.folder,
            )
            with opened(
                container := _container(tree, entry, source), is_whole=not is_in_place
            ) as file:
                names, pictures = class_names_of(features_of(file.schema_arrow)), _pictures(file)
                if stated.setdefault(split, names) != names:
                    raise UsageError(
                        f"{tree.shown(entry.path)} has other columns or classes than the files "
                        "before it. Pack each by itself, and then merge the results."
                    )
                batches = () if is_in_place else file.iter_batches(_ROWS_AT_ONCE, use_threads=False)
                copied = ((row, copy) for batch in batches for row in batch.to_pylist())
                for row, place in _in_place(container, file, pictures) if is_in_place else copied:
                    own.add_row(row, pictures, place, entry.version)  # type: ignore[arg-type]
    first = next(iter(splits))
    for split, own in rows.items():
        finder = image_finder(tree, homes[split] if first.stem == "metadata" else "", source)
        own.read(tree.shown(first.path if len(splits) == 1 else ""), stated[split], finder)


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, options = listing.tree, source.options
    files = listing.require(
        listing.named or [e for e in tree.walk() if e.suffix in _SUFFIXES], "parquet"
    )
    splits = splits_of_shards(tree, files, reads_card=not listing.named)
    counts: Any = [None] * len(splits)
    if options.is_in_place and not options.is_streamed and len(splits) > 1:
        counts = ordered_map(
            lambda entry: _count(_container(tree, entry, source)), splits, _CONNECTIONS
        )
    unlisted = [
        Unlisted(tree.root / entry.path, Stat(entry.size, str(entry.version)), split, count)
        for (entry, split), count in zip(splits.items(), counts, strict=True)
    ]
    if source.defers(unlisted, is_remote=not isinstance(tree.root, Local)) and not source.scratch:
        first, *others = splits.items()
        _read_files(tree, dict([first]), source)
        source.unlisted = unlisted if source.knows_its_classes else []
        splits = {} if source.unlisted else dict(others)
    if splits:
        _read_files(tree, splits, source)
