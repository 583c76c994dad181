"""--join: a table of further columns, whose rows are matched to the records by file name."""

import io
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

from tfreel._dataset.dataset import Dataset
from tfreel._dataset.labels import forgiving_column
from tfreel._dataset.names import NameIndex, parts_of_name
from tfreel._errors import DataError, UsageError, import_extra
from tfreel._images.probe import has_image_extension
from tfreel._sources.files.finder import loose, stem_of
from tfreel._sources.tables.cells import ColumnType
from tfreel._sources.tables.table import (
    IMAGE_COLUMNS,
    Table,
    plain_name,
    read_table,
    with_named_files,
)
from tfreel._storage import PathLike, locate
from tfreel._text import count_of, distinct, is_integer, listed
from tfreel._viewer.columns import CLASS_WORDS

_log = logging.getLogger("tfreel")
_TRUTHS = {"true": True, "false": False, "": None}


class Join(NamedTuple):
    file: PathLike
    encoding: str | None = None
    decimal: str | None = None


class _RecordNames:
    def __init__(self, names: list[str | None]) -> None:
        self._paths, self._stems = NameIndex[int](), NameIndex[int]()
        for index, name in enumerate(names):
            if name:
                self._paths.add(parts_of_name(name), index)
                self._stems.add(self._loosely(name), index)

    @staticmethod
    def _loosely(name: str) -> tuple[str, ...]:
        return tuple(map(loose, parts_of_name(stem_of(name))))

    def exact(self, name: str) -> list[int]:
        return self._paths.find(parts_of_name(name))

    def find(self, name: str) -> list[int]:
        return self.exact(name) or self._stems.find(self._loosely(name))

    def knows(self, name: str) -> bool:
        return bool(self.find(name))


def _table(file: PathLike, encoding: str | None, names: _RecordNames) -> Table:
    location = locate(file)
    if not (found := location.stat()) or found.is_folder:
        raise location.not_found()
    data = location.read()
    if not data.startswith(b"PAR1"):
        return read_table(data, str(location), encoding, names)
    parquet = import_extra("pyarrow.parquet", "parquet", "Reading Parquet")
    try:
        columns = parquet.read_table(io.BytesIO(data)).to_pydict()
    except (OSError, ValueError) as error:
        raise DataError(f"{location} is damaged: {error}. Write it again.") from None

    def rows() -> Any:
        return enumerate(map(list, zip(*columns.values(), strict=True)), 1)

    return with_named_files(
        Table(str(location), list(columns), None, rows, [], len(columns)), names
    )


def _name_columns(table: Table) -> list[int]:
    """Predictions of 0 and 1 also fit 0.jpg and 1.jpg, so a column of real names rules them out."""
    titles = table.header or [""] * table.width
    stated = [
        number
        for number, (title, cell) in enumerate(zip(titles, table.first_values, strict=True))
        if plain_name(title) in IMAGE_COLUMNS or has_image_extension(str(cell))
    ]
    return [number for number in table.image_columns if number in stated or not stated]


def _record_of(
    table: Table, line: int, cells: list[Any], names: _RecordNames, splits: list[str]
) -> int | None:
    name = str(cells[table.image_columns[0]])
    found = names.find(name)
    if len(found) > 1:
        stated = {*parts_of_name(name)[:-1], *map(str, cells)}
        found = [index for index in found if splits[index] in stated] or found
    if len(found) > 1:
        raise UsageError(
            f"{table.name}, line {line}: {len(found):,} records are called {name}. Give more of "
            "its path, or add a column with its split."
        )
    return found[0] if found else None


def _converters(
    table: Table, rows: Iterable[tuple[int, list[Any]]], names: list[str], decimal: str | None
) -> list[Any]:
    """Returns, for each column, what reads its cells."""
    kinds, words = [ColumnType(name, table.is_json) for name in names], [set[str]() for _ in names]
    for line, cells in rows:
        for kind, seen, cell in zip(kinds, words, cells, strict=True):
            kind.see(line, cell)
            if len(seen) <= len(_TRUTHS):
                seen.add(cell.lower() if isinstance(cell, str) else "?")
    for kind in kinds:
        if word := kind.stray_word:
            _log.warning("%s, line %d: %r makes %s a column of text.", table.name, *word, kind.name)
    has_comma = any(kind.has_decimal_comma for kind in kinds)
    return [
        (lambda cell: _TRUTHS[cell.lower()])
        if seen <= _TRUTHS.keys()
        else kind.settle(
            table.name,
            decimal,
            "," if has_comma else kind.doubtful_mark if table.separator == ";" else ".",
        ).convert
        for kind, seen in zip(kinds, words, strict=True)
    ]


def _spelled(title: str, values: list[Any], classes: list[str]) -> list[Any]:
    """Where the classes are called 1, 2 and 3, a cell of 1 may be a name or a class's number."""
    names = {int(name): name for name in classes if is_integer(name)}
    found = {value for value in values if type(value) in (int, float)}
    if not found <= names.keys() or all(classes[int(n) :][:1] == [names[int(n)]] for n in found):
        return values
    if found <= set(range(len(classes))):
        _log.warning("%s is read as the classes' names, though it could hold their numbers.", title)
    return [names[int(value)] if type(value) in (int, float) else value for value in values]


def with_table(data: Dataset, splits: list[str], join: Join) -> Dataset:
    """`splits` has each record's. A record that no row names gets gaps."""
    if not (key := data.schema.name_key):
        raise UsageError(
            "--join matches rows by file name, and these records have none. In Python, use "
            "tfreel.view(data.with_columns(...))."
        )
    stored = [name for chunk in forgiving_column(data, key) for name in chunk]
    table = _table(join.file, join.encoding, names := _RecordNames(stored))
    table.image_columns = _name_columns(table)
    if not table.image_columns:
        raise UsageError(
            f"No column of {table.name} names these records. It needs one with their file names, "
            f"such as {next(filter(None, stored), '')}."
        )
    if not table.header:
        raise UsageError(f"{table.name} needs a first line that names its columns.")
    rows: dict[int, tuple[int, list[Any]]] = {}
    strangers = []
    for line, cells in table.full_rows():
        if (index := _record_of(table, line, cells, names, splits)) is None:
            strangers.append(cells[table.image_columns[0]])
        elif rows.setdefault(index, (line, cells))[1] != cells:
            raise UsageError(
                f"{table.name}, lines {rows[index][0]} and {line}: both are for {stored[index]}. "
                "Keep one row for each record."
            )
    if strangers:
        found = count_of(len(strangers), "row")
        _log.warning(
            "%s has %s for no record here, such as %s.", table.name, found, listed(strangers, 2)
        )
    titles = [title.strip().lstrip("_") for title in table.header]
    taken = {*data.schema, *data.schema.roles, *data.schema.helper_keys, "split"}
    own = distinct(f"{title}_joined" if title in taken else title for title in titles)
    columns = {}
    for number, convert in enumerate(_converters(table, rows.values(), own, join.decimal)):
        # pandas writes its row numbers under no name.
        if number != table.image_columns[0] and titles[number] not in ("", "split"):
            values: list[Any] = [None] * len(data)
            for index, (_, cells) in rows.items():
                values[index] = None if cells[number] in (None, "") else convert(cells[number])
            is_class = CLASS_WORDS.search(own[number])
            columns[own[number]] = (
                _spelled(own[number], values, data.classes or []) if is_class else values
            )
    if not columns:
        raise UsageError(f"{table.name} has file names, and no other column to join.")
    return data.with_columns(**columns)
