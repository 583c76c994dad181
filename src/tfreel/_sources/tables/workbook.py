"""The sheets of an Excel or OpenDocument workbook, as the text that saving each as CSV would
give.
"""

import csv
import io
import re
import zipfile
from dataclasses import replace
from typing import Any

from tfreel._errors import DataError, UsageError, import_extra
from tfreel._sources.files.finder import Finder
from tfreel._sources.options import SourceOptions
from tfreel._sources.tables.table import Table, read_table
from tfreel._text import listed, suggestion

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MOST_BYTES, _MOST_CELLS = 2 << 30, 100_000_000
_LAST_CELL = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')


def _check_size(data: bytes, name: str) -> None:
    """The library holds every cell up to the last, and ends the process if memory runs out."""
    if not zipfile.is_zipfile(file := io.BytesIO(data)):
        return
    with zipfile.ZipFile(file) as archive:
        size, cells = sum(member.file_size for member in archive.infolist()), 0
        for member in (own for own in archive.namelist() if own.startswith("xl/worksheets/")):
            with archive.open(member) as sheet:
                if last := _LAST_CELL.search(sheet.read(4096)):
                    width = sum((letter - 64) * 26**n for n, letter in enumerate(last[1][::-1]))
                    cells = max(cells, width * int(last[2]))
    if size > _MOST_BYTES or cells > _MOST_CELLS:
        raise UsageError(
            f"{name} is past the limit of 2 GiB or {_MOST_CELLS:,} cells a sheet. Save it as CSV."
        )


def _text(cell: Any) -> Any:
    """A workbook has no whole numbers, so the id 7 is 7.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _rows(sheet: Any, has_merges: bool) -> list[list[Any]]:
    """A cell that is merged down a column stands for each of its rows."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _sheets(data: bytes, name: str) -> dict[str, bytes]:
    calamine, sheets = import_extra("python_calamine", "excel", "Reading a workbook"), {}
    has_merges = not name.lower().endswith(".ods")  # of which the library does not tell them
    try:
        _check_size(data, name)
        book = calamine.load_workbook(io.BytesIO(data))
        for title in book.sheet_names:
            rows = _rows(book.get_sheet_by_name(title, load_merged_cells=has_merges), has_merges)
            filled = (n for row in rows for n, cell in enumerate(row) if cell != "")
            if (first := min(filled, default=None)) is not None:
                csv.writer(text := io.StringIO()).writerows(map(_text, r[first:]) for r in rows)
                sheets[title] = text.getvalue().encode()
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        raise DataError(
            f"{name} is no workbook that can be read ({error}). Save it again."
        ) from None
    return sheets


def _by_rows(table: Table, text: bytes) -> Table:
    """A cell may hold several lines, and messages name the sheet's own rows."""
    reader, rows = csv.reader(io.StringIO(text.decode())), table.rows
    starts = [1, *(reader.line_num + 1 for _ in reader)]
    numbers = {line: number for number, line in enumerate(starts, 1)}
    return replace(table, rows=lambda: ((numbers.get(line, line), cells) for line, cells in rows()))


def read_workbook(
    data: bytes, name: str, options: SourceOptions, finder: Finder
) -> dict[str, Table]:
    """Returns the sheets that name images, by their titles; or the first, if none does."""
    sheets = _sheets(data, name)
    if not sheets:
        raise UsageError(f"{name} has no rows.")
    if options.sheet and options.sheet not in sheets:
        near = suggestion(options.sheet, sheets)
        raise UsageError(f"{name} has no sheet {options.sheet!r}.{near} It has {listed(sheets)}.")
    tables = {
        title: _by_rows(read_table(text, f"{name}, sheet {title}", "utf-8", finder, ","), text)
        for title, text in sheets.items()
        if options.sheet in (None, title)
    }
    lists = {title: table for title, table in tables.items() if table.image_columns}
    return lists or dict([next(iter(tables.items()))])
