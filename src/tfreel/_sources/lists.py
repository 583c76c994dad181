"""Lists of images: `path label` text, CSV, TSV and JSON Lines."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._schema.kinds import Array
from tfreel._sources.box_list import box_columns, read_box_rows
from tfreel._sources.cells import ColumnType, text_of
from tfreel._sources.items import Item, Source
from tfreel._sources.masks import MaskFinder
from tfreel._sources.table import LABEL_COLUMNS, SPACES, Row, Table, plain_name, read_table
from tfreel._sources.text import read_names, read_text, split_in_name, split_of_folder
from tfreel._sources.tree import Entry, Finder, Tree, image_finder, join
from tfreel._text import count_of, is_integer, listed, suggestion

_CLASS_FILES = ("classes.txt", "synsets.txt")
_TAG_COLUMNS = ("tags", "labels", "attribute_ids", "genres", "classes")
_SPLIT_COLUMNS = ("split", "set", "subset", "dataset", "partition")
_NEVER_LABELS = re.compile(
    r"width|height|fold|kfold|index|unnamed.*|column_\d+|.*id|caption|text|url"
)
_COLUMN_KINDS = ("image", "mask", "label", "split", "field", "text", "skip")


@dataclass
class _Roles:
    names: list[str]
    images: list[int] = field(default_factory=list)
    mask: int | None = None
    label: int | None = None
    split: int | None = None
    filename: int | None = None
    as_text: set[int] = field(default_factory=set)
    dropped: set[int] = field(default_factory=set)

    @property
    def others(self) -> list[int]:
        taken = {*self.images, self.mask, self.label, self.split, self.filename, *self.dropped}
        return [column for column in range(len(self.names)) if column not in taken]


def _column(table: Table, names: list[str], wanted: str, option: str) -> int:
    for spell in (str, plain_name):
        if spell(wanted) in (spelled := list(map(spell, names))):
            return spelled.index(spell(wanted))
    if wanted.isdecimal() and 0 < int(wanted) <= len(names):
        return int(wanted) - 1
    near = suggestion(wanted, names)
    raise UsageError(
        f"{option}: {table.name} has no column {wanted!r}.{near} It has {listed(names, 30)}."
    )


def _names(table: Table) -> list[str]:
    names = [name or f"column_{i + 1}" for i, name in enumerate(table.header or [""] * table.width)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise DataError(f"{table.name}: two columns are called {twice[0]!r}. Rename one.")
    return names


def _declared(table: Table, roles: _Roles, columns: tuple[tuple[str, str], ...]) -> None:
    for position, (name, kind) in enumerate(columns):
        if kind not in _COLUMN_KINDS or (not table.header and position >= table.width):
            raise UsageError(
                f"--columns takes name:kind for up to {table.width} columns, where kind is one of "
                f"{', '.join(_COLUMN_KINDS)}; not {name}:{kind}."
            )
        column = _column(table, roles.names, name, "--columns") if table.header else position
        roles.names[column] = name
        if kind == "image":
            roles.images.append(column)
        elif kind in ("text", "skip"):
            (roles.as_text if kind == "text" else roles.dropped).add(column)
        elif kind != "field":
            setattr(roles, kind, column)


def _find_images(table: Table, roles: _Roles, first: list[Any]) -> None:
    if not table.image_columns:
        raise UsageError(
            f"No column of {table.name} names an image that exists; its first row is "
            f"{listed(first, 4)}. Say where the images are with --images DIR."
        )
    plain = list(map(plain_name, roles.names))
    if "image" in plain and "filename" in plain and plain.index("image") in table.image_columns:
        roles.filename = plain.index("filename")  # as `unpack` writes it
    # Small numbers match files by chance, so a further image must be named with its extension.
    paths = [
        c
        for c in table.image_columns
        if c != roles.filename and "." in str(first[c]) and has_image_extension(str(first[c]))
    ]
    masks = [c for c in paths if re.search("mask|seg", plain[c]) and len(paths) > 1]
    roles.mask = next(iter(masks), roles.mask)
    paths = [c for c in paths if c != roles.mask]
    is_same = len({str(first[c]).replace("\\", "/").rpartition("/")[2] for c in paths}) == 1
    is_repeat = is_same and any("/" not in str(first[c]).replace("\\", "/") for c in paths)
    roles.images = paths[:1] if is_repeat else sorted(paths) or table.image_columns[:1]
    if not table.header and len(roles.images) == 2:
        roles.names[roles.images[0]], roles.names[roles.images[1]] = "left", "right"


def _find_label(table: Table, roles: _Roles, source: Source, filled: set[int]) -> None:
    plain = {plain_name(roles.names[column]): column for column in roles.others if column in filled}
    roles.label = next((plain[name] for name in LABEL_COLUMNS if name in plain), None)
    possible = [
        c for name, c in plain.items() if not (table.header and _NEVER_LABELS.fullmatch(name))
    ]
    if roles.label is None and len(possible) == 1:
        roles.label = possible[0]
    elif roles.label is None and possible and roles.mask is None and len(roles.images) == 1:
        names = listed([roles.names[column] for column in possible], 12)
        raise UsageError(
            f"{table.name}: which column is the label? Choose from {names} with "
            "--label-column, or pass --no-labels. The others are kept as fields."
        )


def _assign_roles(table: Table, source: Source) -> _Roles:
    options, roles = source.options, _Roles(_names(table))
    _declared(table, roles, options.columns)
    if options.image_column:
        roles.images = [_column(table, roles.names, options.image_column, "--image-column")]
    if options.label_column:
        roles.label = _column(table, roles.names, options.label_column, "--label-column")
    filled: set[int] = set()
    splits = {c for c in roles.others if plain_name(roles.names[c]) in _SPLIT_COLUMNS}
    first: list[Any] = []
    for _, cells in _rectangular(table):
        first = [old or new for old, new in zip(first or cells, cells, strict=True)]
        filled.update(column for column, cell in enumerate(cells) if cell not in (None, ""))
        splits = {c for c in splits if table.separator is None or split_of_folder(str(cells[c]))}
    if not roles.images:
        _find_images(table, roles, first)
    roles.split = min(splits, default=None) if roles.split is None else roles.split
    roles.dropped |= {
        c for c in roles.others if c not in filled and roles.names[c].startswith("column_")
    }
    if roles.label is None and options.wants_labels is not False and not options.masks:
        _find_label(table, roles, source, filled)
    return roles


def _rectangular(table: Table) -> Iterator[Row]:
    for line, cells in table.rows():
        if any(cells[table.width :]):
            raise DataError(
                f"{table.name}, line {line}: {len(cells)} cells, but {table.width} columns. "
                f"Put quotes around a value that holds {table.separator!r}."
            )
        yield line, (cells + [""] * table.width)[: table.width]


def _tag_separator(table: Table, name: str, cells: set[str]) -> str | None:
    """Only where the column's name, or a list of nothing but numbers, says that it holds tags."""
    if table.separator == SPACES and all(is_integer(t) for cell in cells for t in cell.split()):
        return " " if any(" " in cell for cell in cells) else None
    for separator in "|;, " if plain_name(name) in _TAG_COLUMNS else "":
        tags = [tag.strip() for cell in cells for tag in cell.split(separator)]
        if len(tags) > len(cells) and (separator != " " or len(set(tags)) < len(tags)):
            return separator
    return None


def _label_reader(table: Table, roles: _Roles, source: Source) -> Callable[[Any], Any]:
    column, options = roles.label, source.options
    if column is None:
        return lambda _: None
    name, kind = roles.names[column], ColumnType(roles.names[column], table.separator is None)
    texts, has_lists = set(), False
    for line, cells in _rectangular(table):
        kind.see(line, cells[column])
        has_lists |= isinstance(cells[column], list)
        texts.add(text_of(cells[column]))
    separator = options.label_sep or (None if has_lists else _tag_separator(table, name, texts))
    if separator or has_lists:
        source.note(
            f"Each row has several labels in {name!r}; batches give them as multi-hot vectors."
        )

        def tags(cell: Any) -> tuple[str, ...]:
            parts = cell if isinstance(cell, list) else text_of(cell).split(separator or "\0")
            return tuple(dict.fromkeys(filter(None, (text_of(part).strip() for part in parts))))

        return tags
    settled, convert = kind.settle(table.name, table.separator, options.decimal)
    if isinstance(settled, Array) and settled.dtype == "float32":
        source.note(f"{name!r} holds decimals, so it is stored as a float target, not as a class.")
        return lambda cell: None if (value := convert(cell)) is None else float(value[0])
    if isinstance(settled, Array):
        return lambda cell: None if (value := convert(cell)) is None else str(value)
    return lambda cell: text_of(cell) or None


def _read_rows(
    table: Table, finder: Finder, source: Source, split: str | None, near: str
) -> set[str]:
    roles = _assign_roles(table, source)
    label_of = _label_reader(table, roles, source)
    types = {
        column: ColumnType(roles.names[column], table.separator is None) for column in roles.others
    }
    for line, cells in _rectangular(table) if types else ():
        for column, kind in types.items():
            kind.see(line, "text" if column in roles.as_text else cells[column])
    converters = {}
    for column, kind in types.items():
        settled, converters[column] = kind.settle(
            table.name, table.separator, source.options.decimal
        )
        source.declare(kind.name, settled)
    source.image_keys = tuple(roles.names[c] for c in roles.images) if len(roles.images) > 1 else ()
    source.is_numbered |= table.separator == SPACES and not table.header
    if table.header:
        label = "no labels" if roles.label is None else f"labels from {roles.names[roles.label]!r}"
        images = " and ".join(repr(roles.names[column]) for column in roles.images)
        source.note(f"{table.name}: images from {images}, {label}.")
    masks = MaskFinder(source) if source.options.masks else None
    used = set()
    for line, cells in _rectangular(table):
        own = split if roles.split is None else text_of(cells[roles.split]) or split
        own = split_of_folder(own or "") or own
        named = [text_of(cells[c]) for c in (*roles.images, roles.mask) if c is not None]
        try:
            entries = [finder.find(name, f"{near} {own or ''}") for name in named]
        except ImageError as error:
            source.skip(named[0] or f"line {line}", f"{error}: line {line} of {table.name}", own)
            continue
        used.update(entry.path for entry in entries)
        label = None if roles.label is None else label_of(cells[roles.label])
        name = (
            finder.name_of(entries[0]) if roles.filename is None else text_of(cells[roles.filename])
        )
        fields = {
            roles.names[column]: convert(cells[column]) for column, convert in converters.items()
        }
        others = tuple(entry.ref for entry in entries[1 : len(roles.images)])
        mask = None if roles.mask is None else entries[-1].ref
        item = Item(name, entries[0].ref, label, own, fields, others, mask)
        if masks:
            masks.add(item, entries[0])
        else:
            source.add(item, sum(e.size for e in entries), [e.version for e in entries])
    if masks:
        masks.finish()
    return used


def read_lists(tree: Tree, lists: list[Entry], source: Source, *, is_whole_folder: bool) -> None:
    source.kind = "list"
    encoding, folder = source.options.encoding, lists[0].folder
    finders = {entry.folder: image_finder(tree, entry.folder, source) for entry in lists}
    used: set[str] = set()
    for entry in lists:
        finder, split = (
            finders[entry.folder],
            split_in_name(entry.stem) if is_whole_folder else None,
        )
        table = read_table(tree.read(entry), tree.shown(entry.path), encoding, finder)
        if columns := box_columns(table):
            used |= read_box_rows(table, columns, finder, source, split)
        else:
            used |= _read_rows(table, finder, source, split, split_in_name(entry.stem) or "")
    if unlabelled := int(
        np.count_nonzero(np.array(source.stratum_codes) == source.strata.get(None, -1))
    ):
        if source.label_kind == "class":
            source.note(f"{count_of(unlabelled, 'row')} without a label got the label -1.")
    if is_whole_folder:
        unlisted = {e.path for finder in finders.values() for e in finder.images} - used
        source.passed_over["images that no list names"] += len(unlisted)
    for name in _CLASS_FILES:
        if entry_of_classes := tree.get(join(folder, name)):
            names = read_names(read_text(tree.read(entry_of_classes), encoding, tree.shown(name)))
            are_indices = all(
                is_integer(n) and 0 <= int(n) < len(names) for n in source.class_names
            )
            if source.class_names <= set(names) or are_indices:
                source.class_order = names
                source.note(f"The classes are those of {name}.")
                break
