"""Reads a list as rows. The files that exist settle its encoding, separator and image column."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._images.probe import EXTENSIONS, has_image_extension
from tfreel._sources.files.finder import Finder
from tfreel._sources.files.resolver import Resolver
from tfreel._sources.files.text import ambiguous_encoding, parse_json, readings
from tfreel._sources.files.tree import Entry

Row = tuple[int, list[Any]]  # with its line number

IMAGE_COLUMNS = (
    "image", "image_path", "path", "filepath", "file_path", "filename", "file_name", "file",
    "image_name", "image_id", "imageid", "img", "id", "id_code", "name", "left",
)  # fmt: skip
LABEL_COLUMNS = (
    "label", "labels", "class", "class_name", "classname", "category", "target", "tags", "breed",
    "species", "diagnosis", "class_id", "category_id", "label_id", "y", "classid",
    "categoryid", "labelid", "class_label", "class_index", "class_idx", "label_idx", "fine_label",
    "cls",
    "标签", "類別", "类别", "標籤",
)  # fmt: skip
SPACES = " "
_WORDS = "words"  # which only spaces set apart, also within what may be a path
_EXTENSION = rf"\.(?:npy|{'|'.join(sorted(EXTENSIONS))})"
_IMAGE_NAME = re.compile(rf"{_EXTENSION}\b", re.IGNORECASE)
_PATH = re.compile(rf'(?:"([^"]+)"|(.+?{_EXTENSION}))(?:\s+|$)', re.IGNORECASE)
_JSON_START = re.compile(r'\s*(\[\s*[{\]"]|\{\s*["}])')
_BY_FILE_NAME = re.compile(rf'\s*\{{\s*"[^"\n]+{_EXTENSION}"\s*:', re.IGNORECASE)
# FiftyOne's labels.json, which has the names of the classes and each image's label.
LABEL_MAP = re.compile(r'\s*\{\s*("classes"\s*:\s*(null|\[[^\]]*\])\s*,\s*)?"labels"\s*:\s*\{')
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.]+")
_JUDGED_ROWS, _FIRST_ROWS, _MOST_TITLES = 60, 200, 4
MAX_KEYS = 1000
_MAX_CELL = 1 << 24


class Names(Protocol):
    """The images that a table may name."""

    def exact(self, name: str) -> object:
        """Returns something true if that is one's very path."""

    def knows(self, name: str) -> bool: ...


def check_width(lacking: int, name: str) -> None:
    """Every row has a cell for each key, so rows that all bring new keys would take ever longer."""
    if lacking > MAX_KEYS:
        raise UsageError(
            f"{name} has a row that lacks over {MAX_KEYS:,} keys of others, which is the limit. "
            "Put those that vary inside one key, whose dict is then stored as it is."
        )


def plain_name(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.strip().lower())


@dataclass
class Table:
    name: str
    header: list[str] | None
    separator: str | None  # None for JSON
    rows: Callable[[], Iterator[Row]]  # the data, without empty rows
    image_columns: list[int]  # those that name existing files, best first
    width: int
    encoding: str = "utf-8"
    is_embedded: bool = False  # its images are entries of the same file, not names
    class_names: dict[int, list[str]] = field(default_factory=dict)  # by column, if it states any
    attached: dict[int, dict[str, Any]] = field(default_factory=dict)  # further files, by line
    attached_fields: dict[str, Any] = field(default_factory=dict)
    _resolvers: dict[int, Resolver] = field(default_factory=dict, init=False)

    @property
    def is_json(self) -> bool:
        return self.separator is None

    @cached_property
    def first_rows(self) -> list[list[Any]]:
        return [cells for _, cells in itertools.islice(self.full_rows(), _FIRST_ROWS)]

    @cached_property
    def first_values(self) -> list[Any]:
        """Of each column: the first that is not empty, or else None."""
        found: list[Any] = [None] * self.width
        for _, cells in itertools.islice(self.full_rows(), 1000 if self.is_embedded else None):
            found = [
                cell if old is None and not _is_empty(cell) else old
                for old, cell in zip(found, cells, strict=True)
            ]
            if None not in found:
                break
        return found

    def file_in(self, cells: list[Any], column: int, finder: Finder, near: str = "") -> Entry:
        """Each column has one rule for all its rows."""
        if isinstance(cell := cells[column], Entry):
            return cell
        if not _is_given(cell):
            raise ImageError("no image")
        if column not in self._resolvers:
            names = (str(row[column]) for _, row in self.full_rows() if _is_given(row[column]))
            self._resolvers[column] = Resolver(finder, names)
        return self._resolvers[column].find(str(cell), near)

    def named(self, column: int, label: str) -> str:
        names = self.class_names.get(column, ())
        return names[int(label)] if label.isdecimal() and int(label) < len(names) else label

    def full_rows(self) -> Iterator[Row]:
        """Each with exactly one cell a column."""
        for line, cells in self.rows():
            if any(cells[self.width :]):
                raise DataError(
                    f"{self.name}, line {line}: {len(cells)} cells, but {self.width} columns. "
                    f"Put quotes around a value that holds {self.separator!r}."
                )
            yield line, (cells + [""] * self.width)[: self.width]


def _is_empty(cell: Any) -> bool:
    """Also Hugging Face's objects of an image that has none."""
    if isinstance(cell, dict) and cell:
        return all(value == [] for value in cell.values())
    return cell in (None, "", [], "[]", "{}")


def _spaced_cells(line: str) -> list[str]:
    """Paths may hold spaces, so they are told by their extensions."""
    cells: list[str] = []
    rest = line.strip()
    while len(cells) < 8 and (match := _PATH.match(rest[:4096])):
        cells.append(match[1] or match[2])
        rest = rest[match.end() :]
    if not cells:
        return rest.rsplit(None, 1)
    return [*cells, rest] if rest else cells


def _holds_rows(cell: str, separator: str) -> bool:
    return "\n" in cell and separator in cell and bool(_IMAGE_NAME.search(cell))


def _text_rows(text: str, separator: str, name: str) -> Iterator[Row]:
    if separator == _WORDS:
        rows = enumerate(map(str.split, io.StringIO(text)), 1)
        yield from ((n, cells) for n, cells in rows if cells and not cells[0].startswith("#"))
        return
    if separator == SPACES:
        lines = enumerate(io.StringIO(text), 1)
        yield from (
            (n, _spaced_cells(line)) for n, line in lines if line.strip()[:2] not in ("", "# ")
        )
        return
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            cells = [cell.strip().strip("\0") for cell in cells]
            if any(_holds_rows(cell, separator) for cell in cells):
                raise csv.Error("a quote is not closed, and swallows the rows after it")
            if any(cells) and not cells[0].startswith("# "):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{name}, line {line}: {error}. Mend it there.") from None


def _json_table(text: str, name: str) -> tuple[list[str], Callable[[], Iterator[Row]]]:
    def objects() -> Iterator[tuple[int, Any]]:
        if (is_map := LABEL_MAP.match(text)) or _BY_FILE_NAME.match(text):
            content = parse_json(text, name)
            pairs = enumerate((content["labels"] if is_map else content).items(), 1)
            for n, (image, said) in pairs:
                yield n, {"image": image} | (said if isinstance(said, dict) else {"label": said})
        elif text.lstrip().startswith("["):
            yield from enumerate(parse_json(text, name), 1)
        elif re.match(r"\s*\{ *\n", text):
            parse_json(text, name)
            raise UsageError(
                f"{name} is neither COCO (images, annotations, categories) nor a list of objects "
                'such as {"image": "a.jpg", "label": "cat"}. Save it as one of those.'
            )
        else:
            lines = enumerate(io.StringIO(text), 1)
            yield from ((n, parse_json(line, name, n)) for n, line in lines if line.strip())

    keys: dict[str, None] = {}
    for line, row in objects():
        if not isinstance(row, dict):
            raise DataError(
                f'{name}, line {line}: expected an object such as {{"image": "a.jpg"}}.'
            )
        keys |= dict.fromkeys(row)
        check_width(len(keys) - len(row), name)
    return list(keys), lambda: ((line, [row.get(key) for key in keys]) for line, row in objects())


def _is_image(cell: Any, finder: Names) -> bool:
    text = str(cell)
    is_name = isinstance(cell, str | int) and 0 < len(text) < 4096
    return is_name and bool(finder.knows(text))


def _scores(rows: list[Row], finder: Names) -> list[int]:
    """For each column, how many different files it names."""
    columns = [
        set(map(str, filter(_is_given, c))) for c in itertools.zip_longest(*(r for _, r in rows))
    ]
    # The loose search lists every file, which is not needed if some column names them exactly.
    exact = [sum(bool(finder.exact(cell[:4096])) for cell in column) for column in columns]
    if 2 * max(exact, default=0) > len(rows):
        return [
            count or sum(_is_image(cell, finder) for cell in column if _IMAGE_NAME.search(cell))
            for count, column in zip(exact, columns, strict=True)
        ]
    return [sum(_is_image(cell, finder) for cell in column) for column in columns]


def _is_given(cell: Any) -> bool:
    return cell is not None and cell != ""


def _judged(rows: Iterator[Row]) -> list[Row]:
    """The first rows, and some from all over, including ones on which encodings differ."""
    chosen: list[Row] = []
    foreign = 0
    try:
        for count, row in enumerate(rows, 1):
            is_foreign = foreign < _JUDGED_ROWS and not all(str(cell).isascii() for cell in row[1])
            foreign += is_foreign
            # The step grows with the count, so a list of any length gives about a hundred rows.
            if is_foreign or count % (count // _JUDGED_ROWS + 1) ** 2 == 0:
                chosen.append(row)
    except DataError:
        pass  # under another separator the text may be sound; if not, reading it says so
    return chosen


def _find_header(rows: list[Row], column: int, finder: Names) -> Row | None:
    """Above it may stand a title; below it, rows whose files are missing."""

    def is_data(cells: list[Any]) -> bool:
        cell = cells[column] if column < len(cells) else ""
        return ("." in cell and has_image_extension(cell)) or _is_image(cell, finder)

    before = list(itertools.takewhile(lambda row: not is_data(row[1]), rows))
    data = [cells for _, cells in rows[len(before) :]]
    known = {*IMAGE_COLUMNS, *LABEL_COLUMNS}
    named = [row for row in before if len(row[1]) > column and known & set(map(plain_name, row[1]))]
    if named:
        return max(named, key=lambda row: sum(map(bool, row[1])))
    values = {(i, cell) for cells in data for i, cell in enumerate(cells) if cell}
    width = max((sum(map(bool, cells)) for cells in data), default=0)
    full = [row for row in before if sum(map(bool, row[1])) >= max(width - 1, min(width, 2))]
    # So many rows are no titles, but data whose files are missing.
    likeliest = full[:1] if len(full) > _MOST_TITLES else full[::-1]
    return next((row for row in likeliest if not values & set(enumerate(row[1]))), None)


def _spaced_header(rows: list[Row]) -> Row | None:
    """The names over several columns that only spaces set apart, as in CelebA's lists."""
    before = list(itertools.takewhile(lambda row: not _IMAGE_NAME.search(row[1][0]), rows))
    rests = [" ".join(cells[1:]).split() for _, cells in rows[len(before) :]]
    if not before or len(widths := set(map(len, rests))) != 1 or (width := widths.pop()) < 2:
        return None
    names = " ".join(before[-1][1]).split()
    has_numbers = all(sum(map(bool, map(_NUMBER.fullmatch, rest))) >= width - 1 for rest in rests)
    return (before[-1][0], names) if has_numbers and len(names) - width in (0, 1) else None


def _has_spaced_columns(rows: list[Row]) -> bool:
    """A decimal and a word after each path are two values, and not the name of one class."""
    rests: list[list[str]] = [cells[1].split() if len(cells) == 2 else [] for _, cells in rows]
    if {len(rest) for rest in rests} not in ({2}, {3}):
        return False
    numbers = [list(filter(_NUMBER.fullmatch, column)) for column in zip(*rests, strict=True)]
    return [] in numbers and any(len(own) == len(rests) and "." in "".join(own) for own in numbers)


def _lacks_file_column(header: list[str], rows: list[Row]) -> bool:
    """R and pandas leave the first column without a name, and without a separator for it."""
    is_longer = all(len(cells) == len(header) + 1 for _, cells in rows)
    is_named = plain_name(header[0]) in IMAGE_COLUMNS
    return is_longer and not is_named and any(cells[-1] for _, cells in rows)


def _ranked_columns(scores: list[int], header: list[str] | None) -> list[int]:
    def merit(column: int) -> tuple[int, int]:
        name = plain_name(header[column]) if header and column < len(header) else ""
        return -scores[column], IMAGE_COLUMNS.index(name) if name in IMAGE_COLUMNS else 99

    return sorted((column for column, score in enumerate(scores) if score), key=merit)


def _exact_paths(table: Table, finder: Names) -> int:
    cells = (cell for _, row in _judged(table.rows()) for cell in row if _is_given(cell))
    return sum(bool(finder.exact(str(cell))) for cell in cells)


def _misses_foreign_names(table: Table, finder: Names) -> bool:
    column = next(iter(table.image_columns), None)
    cells = (
        str(cell)
        for _, row in _judged(table.rows())
        for cell in (row if column is None else row[column : column + 1])
    )
    return any(not cell.isascii() and not finder.knows(cell) for cell in cells)


def with_named_files(table: Table, finder: Names) -> Table:
    """For a table that was expected to hold its images, and only names them."""
    columns = _ranked_columns(_scores(_judged(table.rows()), finder), table.header)
    return replace(table, image_columns=columns, is_embedded=False)


def read_table(
    data: bytes, name: str, encoding: str | None, finder: Names, separator: str | None = None
) -> Table:
    texts = readings(data, encoding, name)
    if separator:
        return _text_table(texts["utf-8"], name, finder, [separator])[1]
    tables = {encoding: _table_of(text, name, finder) for encoding, text in texts.items()}
    if not encoding and "utf-8" in tables and _misses_foreign_names(tables["utf-8"][1], finder):
        # A little GBK can be valid UTF-8 by chance. Only finding more files overrules that.
        for legacy, text in readings(data, None, name, is_legacy=True).items():
            if (found := _table_of(text, name, finder))[0] > tables["utf-8"][0]:
                texts[legacy], tables[legacy] = text, found
    best = max(score for score, _ in tables.values())
    fitting = [encoding for encoding, (score, _) in tables.items() if score == best]
    if best and len(fitting) > 1:
        # A garbled folder name still finds its files, but only loosely.
        exact = {encoding: _exact_paths(tables[encoding][1], finder) for encoding in fitting}
        fitting = [encoding for encoding in fitting if exact[encoding] == max(exact.values())]
    if best and len(fitting) > 1:
        raise ambiguous_encoding({encoding: texts[encoding] for encoding in fitting}, name)
    table = replace(tables[fitting[0]][1], encoding=fitting[0])
    if next(table.rows(), None) is None:
        raise UsageError(f"{name} has no rows.")
    return table


def _table_of(text: str, name: str, finder: Names) -> tuple[int, Table]:
    """With the number of existing files that its best column names."""
    if _JSON_START.match(text) or name.lower().endswith((".json", ".jsonl")):
        keys, objects = _json_table(text, name)
        scores = _scores(_judged(objects()), finder)
        table = Table(name, keys, None, objects, _ranked_columns(scores, keys), len(keys))
        if LABEL_MAP.match(text) and "label" in keys:
            classes = list(map(str, parse_json(text, name).get("classes") or ()))
            table.class_names = {keys.index("label"): classes} if classes else {}
        return max(scores, default=0), table
    return _text_table(text, name, finder, [*(s for s in ",\t;|" if s in text), SPACES, _WORDS])


def _text_table(text: str, name: str, finder: Names, separators: list[str]) -> tuple[int, Table]:
    if stated := _SEPARATOR_LINE.match(text):
        separators, text = [stated[1]], "\n" + text[stated.end() :]
    trials: list[tuple[tuple[int, bool], str, list[Row], list[int]]] = []
    for separator in separators:
        if separator == _WORDS and any(score for (score, _), *_ in trials):
            break
        judged = _judged(_text_rows(text, separator, name))
        scores = _scores(judged, finder)
        # A separator that splits nothing finds the same files as spaces do.
        is_used = 2 * sum(len(cells) > 1 for _, cells in judged) > len(judged)
        trials.append(((max(scores, default=0), is_used), separator, judged, scores))
    (score, _), separator, judged, scores = max(trials, key=lambda trial: trial[0])
    column = scores.index(score) if scores else 0
    line, header = _find_header(judged[:_JUDGED_ROWS], column, finder) or (0, None)
    if spaced := separator == SPACES and _spaced_header(judged[:_JUDGED_ROWS]):
        line, header = spaced
    as_written = header
    is_spread = spaced or (separator == SPACES and not header and _has_spaced_columns(judged))

    def rows() -> Iterator[Row]:
        found = _text_rows(text, separator, name)
        if is_spread:
            found = ((n, [cells[0], *" ".join(cells[1:]).split()]) for n, cells in found)
        # Lists that were joined repeat their header.
        return (row for row in found if row[0] > line and row[1] != as_written)

    first_rows = list(itertools.islice(rows(), 2)) if header and column == 0 else []
    if header and _lacks_file_column(header, first_rows):
        header = ["image", *header]
    sample = itertools.islice(rows(), 1) if is_spread else judged
    width = len(header) if header else max((len(cells) for _, cells in sample), default=1)
    while not header and width > 1 and not any(any(cells[width - 1 :]) for _, cells in rows()):
        width -= 1  # every row ends in a separator
    columns = _ranked_columns(scores[:width], header)
    return score, Table(name, header, separator.replace(_WORDS, SPACES), rows, columns, width)
