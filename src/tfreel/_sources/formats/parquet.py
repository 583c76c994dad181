"""Parquet with the images inside it, as Hugging Face stores datasets; or with their paths."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, BinaryIO

from tfreel._errors import DataError, Error, UsageError, import_extra
from tfreel._images.probe import format_of, has_image_extension
from tfreel._json import load_json
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.finder import image_finder
from tfreel._sources.files.splits import split_of_path, splits_of_files
from tfreel._sources.files.tree import Entry, Tree
from tfreel._sources.format import Claim, Listing
from tfreel._sources.refs import Slice
from tfreel._sources.tables.embedded import EmbeddedRows
from tfreel._sources.tables.rows import read_rows
from tfreel._sources.tables.table import with_named_files
from tfreel._text import distinct

_SUFFIXES = (".parquet", ".pq")
_HUB_NAME = re.compile(r"(\w+)-\d{5}-of-\d{5}.*")
_ROWS_AT_ONCE = 64


def detect(listing: Listing) -> Claim | None:
    files = listing.with_suffix(*_SUFFIXES)
    if not files:
        return None
    # Beside images it is a list like any other, over which class folders win.
    is_main = listing.may_be_arrays or files[0].stem == "metadata" or listing.options.names_columns
    claim = Claim(files, listing.image_count, also=listing.called("dataset_infos.json"))
    return claim if is_main else claim._replace(weight=1, labelled=claim.labelled - 1)


def _class_names(feature: Any) -> list[str] | None:
    """Of Hugging Face's ClassLabel, also within a list or among the properties of objects."""
    if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
        return distinct(map(str, feature.get("names") or ())) or None
    inner = feature.values() if isinstance(feature, dict) else feature
    parts = inner if isinstance(feature, dict | list) else ()
    return next(filter(None, map(_class_names, parts)), None)


def _features(file: Any) -> dict[str, Any]:
    described = load_json((file.schema_arrow.metadata or {}).get(b"huggingface", b"{}"))
    return described.get("info", {}).get("features") or {}


@contextlib.contextmanager
def _opened(tree: Tree, entry: Entry) -> Iterator[Any]:
    arrow = import_extra("pyarrow", "parquet", "Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "Parquet")
    location = tree.root / entry.path
    try:
        with contextlib.ExitStack() as stack:
            opened = (
                entry.ref if isinstance(entry.ref, str) else stack.enter_context(tree.open(entry))
            )
            # Without a buffer, a whole group of rows is held at once, however large it is.
            yield parquet.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False)
    except (arrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise  # the disk's fault
        if isinstance(error, MemoryError):
            raise Error(
                f"There is not enough memory for a cell of {location}. Free some."
            ) from None
        found = " ".join(str(error).split())[:200].rstrip(".")
        raise DataError(f"{location} is not whole Parquet ({found}). Download it again.") from None


class _Images:
    """Copies images to one scratch file, from which they can be read in any order."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self._file, self._path = file, path

    def entry(self, cell: Any, name: str, version: object) -> Any:
        """The cell as an `Entry` if it holds an image, and otherwise as it is."""
        data, stated = cell, None
        if isinstance(cell, dict) and "bytes" in cell:
            data, stated = cell["bytes"], cell.get("path")
            if data is None:
                return stated
        elif not (isinstance(cell, bytes) and format_of(cell)):
            return cell
        if not (stated and has_image_extension(stated)):
            stated = f"{stated or name}.{(format_of(data) or 'png').replace('jpeg', 'jpg')}"
        where = Slice(self._path, self._file.tell(), len(data))
        self._file.write(data)
        return Entry(stated.partition("?")[0], len(data), version, where)


def _splits(files: list[Entry]) -> Iterator[str | None]:
    for entry, split in zip(files, splits_of_files([e.path for e in files]).values(), strict=True):
        named = _HUB_NAME.fullmatch(entry.name)
        yield split or (named[1] if named else None)


def _check_one_subset(tree: Tree, files: list[Entry]) -> None:
    """The Hub keeps each configuration of a dataset in a folder of its own."""
    homes = {e.folder for e in files if _HUB_NAME.fullmatch(e.name) and not split_of_path(e.folder)}
    if len(homes) > 1:
        raise UsageError(
            f"{tree.root} holds several datasets: {', '.join(sorted(homes))}. Name one."
        )


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, rows = listing.tree, defaultdict[str | None, EmbeddedRows](EmbeddedRows)
    files = listing.require(
        listing.named or [e for e in tree.walk() if e.suffix in _SUFFIXES], "parquet"
    )
    _check_one_subset(tree, files)
    stated: dict[str | None, dict[str, list[str] | None]] = {}
    homes, scratch = {}, source.scratch.file()
    with scratch.open("wb") as copy:
        images = _Images(copy, str(scratch))
        for entry, split in zip(files, _splits(files), strict=True):
            own, homes[split] = rows[split], entry.folder
            with _opened(tree, entry) as file:
                names = {key: _class_names(feature) for key, feature in _features(file).items()}
                if stated.setdefault(split, names) != names:
                    raise UsageError(
                        f"{tree.shown(entry.path)} has other columns or classes than the files "
                        "before it. Pack each by itself, and then merge the results."
                    )
                for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                    for row in batch.to_pylist():
                        name = f"{split or 'image'}_{len(own):05}"
                        row = {k: images.entry(v, name, entry.version) for k, v in row.items()}
                        own.add(row, [key for key, cell in row.items() if isinstance(cell, Entry)])
    for split, own in rows.items():
        table = own.table(tree.shown(files[0].path if len(files) == 1 else ""))
        finder = image_finder(tree, homes[split] if files[0].stem == "metadata" else "", source)
        if len(own):
            columns = enumerate(table.header or ())
            table.class_names = {
                c: known for c, key in columns if (known := stated[split].get(key))
            }
            table = table if table.image_columns else with_named_files(table, finder)
            read_rows(table, finder, source, split, split or "")
