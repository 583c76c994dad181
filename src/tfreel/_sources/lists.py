"""Lists of images: `path label` text, CSV, TSV and JSON Lines."""

import math
from collections.abc import Callable
from typing import Any

from tfreel._errors import DataError, ImageError
from tfreel._schema.kinds import Array
from tfreel._sources.box_list import box_columns, read_box_rows
from tfreel._sources.cells import AS_TEXT, ColumnType, Reading, text_of
from tfreel._sources.finder import Finder, image_finder
from tfreel._sources.items import Item, Source, Spool
from tfreel._sources.masks import MaskFinder
from tfreel._sources.roles import assign_roles
from tfreel._sources.table import LABEL_COLUMNS, SPACES, Table, plain_name, read_table
from tfreel._sources.text import class_name, read_names, split_in_name, split_of_folder
from tfreel._sources.tree import Entry, Tree, join
from tfreel._text import count_of, is_integer

_CLASS_FILES = ("classes.txt", "synsets.txt")
_TAG_COLUMNS = ("tags", "labels", "attribute_ids", "genres", "classes")
_CLASS_COLUMNS = set(LABEL_COLUMNS) - {"target", "y"}

LabelReader = Callable[[Any], str | tuple[str, ...] | float | None]


def _tag_separator(name: str, cells: set[str]) -> str | None:
    """Only where the column's name, or a list of nothing but numbers, says that it holds tags."""
    has_spaces = any(" " in cell for cell in cells)
    if has_spaces and all(is_integer(tag) for cell in cells for tag in cell.split()):
        return " "
    if plain_name(name) not in _TAG_COLUMNS:
        return None
    if mark := next((mark for mark in "|;," if any(mark in cell for cell in cells)), None):
        return mark
    # "golden retriever" is one class. A tag that is joined by spaces also occurs alone.
    joined = {tag for cell in cells if " " in cell for tag in cell.split()}
    return " " if joined & cells or (joined and plain_name(name) == "tags") else None


def _tags(cell: Any, separator: str | None) -> tuple[str, ...]:
    if not isinstance(cell, list):
        cell = text_of(cell).split(separator) if separator else [cell]
    return tuple(dict.fromkeys(filter(None, (class_name(text_of(tag)) for tag in cell))))


class _ListReader:
    """Finds the files of each row first, so that a row of totals or units decides no type."""

    def __init__(self, table: Table, finder: Finder, source: Source) -> None:
        self._table, self._finder, self._source = table, finder, source
        self._roles = roles = assign_roles(table, source.options)
        typed = roles.fields if roles.label is None else [roles.label, *roles.fields]
        self._types = {c: ColumnType(roles.names[c], table.is_json) for c in typed}
        self._rows = Spool()  # the cells, split and files of each row whose files exist
        self._label_texts: set[str] = set()
        self._has_label_lists = False

    def read(self, split: str | None, near: str) -> set[str]:
        """Returns the paths of the files that it used."""
        self._find_files(split, near)
        self._describe()
        roles, source = self._roles, self._source
        label_of = self._label_reader()
        converters = {column: self._field_converter(column) for column in roles.fields}
        masks = MaskFinder(source) if source.options.masks and roles.mask is None else None
        used: set[str] = set()
        for cells, own_split, files in self._rows:
            used.update(file.path for file in files)
            stated_name = "" if roles.filename is None else text_of(cells[roles.filename])
            item = Item(
                name=stated_name or self._finder.name_of(files[0]),
                image=files[0].ref,
                label=None if roles.label is None else label_of(cells[roles.label]),
                split=own_split,
                fields={roles.names[c]: convert(cells[c]) for c, convert in converters.items()},
                others=tuple(file.ref for file in files[1 : len(roles.images)]),
                mask=None if roles.mask is None else files[-1].ref,
            )
            if masks:
                masks.add(item, files[0])
            else:
                source.add(item, sum(f.size for f in files), [f.version for f in files])
        if masks:
            masks.finish()
        return used

    def _find_files(self, split: str | None, near: str) -> None:
        table, roles = self._table, self._roles
        self._finder.expect(text_of(row[c]) for _, row in table.full_rows() for c in roles.files)
        for line, cells in table.full_rows():
            stated = "" if roles.split is None else text_of(cells[roles.split])
            own_split = split_of_folder(stated) or stated or split
            names = [text_of(cells[column]) for column in roles.files]
            files: list[Entry] = []
            try:
                for name in names:
                    files.append(self._finder.find(name, f"{near} {own_split or ''}"))
            except ImageError as error:
                reason = f"{error}: line {line} of {table.name}"
                self._source.skip(names[len(files)] or f"line {line}", reason, own_split)
            else:
                self._rows.append((cells, own_split, files))
                self._see(line, cells)

    def _see(self, line: int, cells: list[Any]) -> None:
        for column, kind in self._types.items():
            kind.see(line, cells[column])
        if self._roles.label is not None:
            self._label_texts.add(text_of(cells[self._roles.label]))
            self._has_label_lists |= isinstance(cells[self._roles.label], list)

    def _describe(self) -> None:
        table, roles, source = self._table, self._roles, self._source
        keys = tuple(roles.names[column] for column in roles.images)
        source.image_keys = keys if len(keys) > 1 else ()
        source.is_numbered |= table.separator == SPACES and not table.header
        if table.header:
            label = "no column" if roles.label is None else repr(roles.names[roles.label])
            images = " and ".join(map(repr, keys))
            source.note(f"{table.name}: images from {images}, labels from {label}.")

    def _settle(self, column: int) -> Reading:
        if column in self._roles.as_text:
            return AS_TEXT
        kind = self._types[column]
        if any(other.has_decimal_comma for other in self._types.values()):
            likely = ","
        else:
            likely = kind.doubtful_mark if self._table.separator == ";" else "."
        return kind.settle(self._table.name, self._source.options.decimal, likely)

    def _field_converter(self, column: int) -> Callable[[Any], Any]:
        kind, reading = self._types[column], self._settle(column)
        self._source.declare(kind.name, reading.field)
        if (word := kind.stray_word) and column not in self._roles.as_text:
            self._source.note(
                f"{self._table.name}, line {word.line}: {word.text!r:.40} is not a number, "
                f"so all of {kind.name!r} is stored as text."
            )
        return reading.convert

    def _label_reader(self) -> LabelReader:
        column, source = self._roles.label, self._source
        if column is None:
            return lambda _: None
        if column in self._roles.as_text:
            return _one_class
        kind = self._types[column]
        separator = source.options.label_sep
        if not (separator or self._has_label_lists or kind.has_fractions):
            separator = _tag_separator(kind.name, self._label_texts)
        if separator or self._has_label_lists:
            source.note(f"{kind.name!r} has several labels a row; batches give multi-hot vectors.")
            return lambda cell: _tags(cell, separator)
        field, convert = self._settle(column)
        if kind.has_fractions and (word := kind.stray_word):
            raise DataError(
                f"{self._table.name}, line {word.line}: {word.text!r:.40} is not a number, as the "
                f"rest of {kind.name!r} is. Mend it, or pass --columns {kind.name}:class."
            )
        if not isinstance(field, Array):
            return _one_class
        # pandas writes class numbers as 1.0 and 2.0 once the column has had a gap.
        is_class = not kind.has_fractions and plain_name(kind.name) in _CLASS_COLUMNS
        if field.dtype == "float32" and not is_class:
            source.note(f"{kind.name!r} holds decimals, so it is a float target, not a class.")
            return lambda cell: None if (value := convert(cell)) is None else float(value[0])
        return lambda cell: _class_number(convert(cell))


def _one_class(cell: Any) -> str | None:
    return class_name(text_of(cell)) or None


def _class_number(value: Any) -> str | None:
    if value is None or isinstance(value, int):
        return None if value is None else str(value)
    return str(int(value[0])) if math.isfinite(value[0]) else None


def _take_class_order(tree: Tree, folder: str, source: Source) -> None:
    for entry in filter(None, (tree.get(join(folder, name)) for name in _CLASS_FILES)):
        names = read_names(tree.text(entry))
        are_indices = all(is_integer(n) and -1 <= int(n) < len(names) for n in source.class_names)
        if source.class_names <= set(names) or are_indices:
            source.class_order = names
            source.note(f"The classes are those of {entry.name}.")
            return
        source.note(f"{entry.name} was not used, because it lacks some of the labels.")


def read_lists(tree: Tree, lists: list[Entry], source: Source, *, is_whole_folder: bool) -> None:
    source.kind = "list"
    folders = dict.fromkeys(entry.folder for entry in lists)
    finders = {folder: image_finder(tree, folder, source) for folder in folders}
    used: set[str] = set()
    for entry in lists:
        finder, named_split = finders[entry.folder], split_in_name(entry.stem)
        split = named_split if is_whole_folder else None
        table = read_table(
            tree.read(entry), tree.shown(entry.path), source.options.encoding, finder
        )
        if columns := box_columns(table):
            used |= read_box_rows(table, columns, finder, source, split)
        else:
            used |= _ListReader(table, finder, source).read(split, named_split or "")
    if source.label_kind == "class" and None in source.strata:
        unlabelled = source.stratum_codes.count(source.strata[None])
        source.note(f"{count_of(unlabelled, 'row')} without a label got the label -1.")
    if is_whole_folder:
        unlisted = {e.path for finder in finders.values() for e in finder.images} - used
        source.passed_over["images that no list names"] += len(unlisted)
    _take_class_order(tree, lists[0].folder, source)
