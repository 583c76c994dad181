"""Rows of Arrow, from Parquet or a Hugging Face dataset, with what their features say of them."""

import contextlib
from collections.abc import Callable
from typing import Any

from tfreel._images.probe import format_of, has_image_extension
from tfreel._json import load_json
from tfreel._schema.kinds import Sequence
from tfreel._sources.builder import FILES, SourceBuilder
from tfreel._sources.files.finder import Finder
from tfreel._sources.files.tree import Entry
from tfreel._sources.refs import Ref, Several, Slice
from tfreel._sources.tables.box_cells import BOX_LABELS
from tfreel._sources.tables.embedded import EmbeddedRows
from tfreel._sources.tables.rows import read_rows
from tfreel._sources.tables.table import with_named_files
from tfreel._text import distinct

# Gives a picture's reference and size, from its column and its bytes, if those were read.
Placer = Callable[[str, bytes | None], tuple[Ref, int]]
_OTHER_MEDIA = ("Audio", "Video", "Pdf", "Nifti")
_DOWNLOAD_KEYS = ("key", "status", "error_message", "width", "height")


def features_of(schema: Any) -> dict[str, Any]:
    described = load_json((schema.metadata or {}).get(b"huggingface", b"{}"))
    return described.get("info", {}).get("features") or {}


def _class_names(feature: Any) -> list[str] | None:
    """Of a ClassLabel, also within a list; or of that property of objects which is their class."""
    if isinstance(feature, list):
        return next(filter(None, map(_class_names, feature)), None)
    if not isinstance(feature, dict):
        return None
    if feature.get("_type") == "ClassLabel":
        return distinct(map(str, feature.get("names") or ())) or None
    keys = ["feature"] if "_type" in feature else BOX_LABELS
    return _class_names([feature[key] for key in keys if key in feature])


def class_names_of(features: dict[str, Any]) -> dict[str, list[str] | None]:
    return {key: _class_names(feature) for key, feature in features.items()}


def picture_columns(
    schema: Any, features: dict[str, Any], first: Callable[[str], Any]
) -> list[str]:
    """`first` gives a column's first value, for plain bytes whose name does not tell."""
    from pyarrow import types

    found = []
    for column in schema:
        kind = getattr(column.type, "value_type", column.type)
        is_bytes = types.is_binary(kind) or types.is_large_binary(kind)
        is_file = types.is_struct(kind) and kind.get_field_index("bytes") >= 0
        is_other = any(f"'{name}'" in str(features.get(column.name)) for name in _OTHER_MEDIA)
        is_named = has_image_extension(f"a.{column.name}") or column.name == "image"
        if is_bytes and not is_named:
            value = first(column.name)
            is_bytes = bool(value and format_of(value[0] if isinstance(value, list) else value))
        found += [column.name] * ((is_bytes or is_file) and not is_other)
    return found


@contextlib.contextmanager
def copying(source: SourceBuilder) -> Any:
    """Yields a `Placer` that copies to one scratch file, which can be read in any order."""
    with (path := source.scratch.file()).open("wb") as file:

        def place(_column: str, data: bytes | None) -> tuple[Ref, int]:
            where = Slice(str(path), file.tell(), len(data or b""))
            file.write(data or b"")
            return where, where.size

        yield place


class ArrowRows(EmbeddedRows):
    """Those of one split."""

    def __init__(self, split: str | None, source: SourceBuilder) -> None:
        super().__init__()
        self._split, self._source, self._extension = split, source, "jpg"

    def _entry(self, cell: Any, column: str, place: Placer, version: object) -> Any:
        """A picture whose bytes were not read is True, or a dict without them."""
        stated = cell.get("path") if isinstance(cell, dict) else None
        data = cell.get("bytes", True) if isinstance(cell, dict) else cell
        if data is None:
            return stated
        if data is not True:
            self._extension = (format_of(data) or "png").replace("jpeg", "jpg")
        if not (stated and has_image_extension(stated)):
            name = stated or f"{self._split or 'image'}_{len(self):05}"
            stated = f"{name}.{self._extension}"
        ref, size = place(column, None if data is True else data)
        return Entry(stated.partition("?")[0], size, version, ref)

    def add_row(
        self, row: dict[str, Any], pictures: list[str], place: Placer, version: object
    ) -> None:
        attached: dict[str, Any] = {}
        for key in pictures:
            if isinstance(row[key], list):
                entries = [self._entry(cell, key, place, version) for cell in row.pop(key)]
                entries = [entry for entry in entries if isinstance(entry, Entry)]
                attached[key] = Sequence(FILES), Several(tuple(entry.ref for entry in entries))
                if pictures[0] == key and "image" not in pictures:  # steps are drawn for the first
                    row["image"] = next(iter(entries), None)
            else:
                row[key] = self._entry(row[key], key, place, version)
        for key, cell in list(row.items()):
            if isinstance(cell, dict) and cell.keys() == {"bytes", "path"}:  # a sound or a video
                row |= {key: cell["bytes"], f"{key}_path": cell["path"]}
        if not self._source.export and row.keys() >= {"status", "jpg"}:  # img2dataset's
            if row["status"] != "success" and not row["jpg"]:
                self._source.log.passed_over["downloads that had failed"] += 1
                return
            row = {key: value for key, value in row.items() if key not in _DOWNLOAD_KEYS}
        self.add(row, [key for key, cell in row.items() if isinstance(cell, Entry)], attached)

    def read(self, name: str, class_names: dict[str, list[str] | None], finder: Finder) -> None:
        if len(self):
            table = self.table(name)
            columns = enumerate(table.header or ())
            table.class_names = {c: own for c, key in columns if (own := class_names.get(key))}
            table = table if table.image_columns else with_named_files(table, finder)
            read_rows(table, finder, self._source, self._split, self._split or "")
