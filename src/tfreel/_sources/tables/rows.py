"""Tables with one row an image."""

import itertools
import math
from collections.abc import Callable
from typing import Any

from tfreel._errors import DataError, ImageError
from tfreel._schema.schema import OWN_IMAGE, OWN_MASK
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.finder import Finder
from tfreel._sources.files.layout import Add
from tfreel._sources.files.tree import Entry
from tfreel._sources.items import Item, ItemLabel, Objects
from tfreel._sources.spool import Spool
from tfreel._sources.tables import box_cells, flags, labels, points
from tfreel._sources.tables.box_rows import box_columns, one_box_a_row, read_box_rows
from tfreel._sources.tables.cells import AS_TEXT, ColumnType, Reading, structure_in, text_of
from tfreel._sources.tables.roles import as_options, assign_roles, split_in
from tfreel._sources.tables.table import Table
from tfreel._text import count_of, listed

_ABSENT = Entry("", 0, "", b"")


class _RowReader:
    """Finds the files of each row first, so that a row of totals or units decides no type."""

    def __init__(self, table: Table, finder: Finder, source: SourceBuilder) -> None:
        self._table, self._finder, self._source = table, finder, source
        self._roles = roles = assign_roles(table, finder, source.options)
        typed = [*([] if roles.label is None else [roles.label]), *roles.targets, *roles.fields]
        self._types = {c: ColumnType(roles.names[c], table.is_json) for c in typed}
        self._rows = Spool()  # the line, cells, split and files of each row whose files exist
        self._label_texts: set[str] = set()
        self._flag_counts: set[int] = set()

    def read(self, split: str | None, near: str, add: Add | None) -> set[str]:
        """Returns the paths of the files that it used."""
        self._find_files(split, near)
        self._describe()
        roles, source = self._roles, self._source
        label_of, order = self._label_reader(), self._box_order()
        converters = [(roles.names[c], c, self._field_converter(c)) for c in roles.fields]
        in_fractions = bool(roles.points) and points.are_fractions(self._table, roles.points)
        others = [roles.names[c] for c in roles.images[1:] + roles.maps]
        others += [OWN_MASK] * (roles.mask is not None)
        further = (c for c in roles.kinds if c != roles.images[0])
        source.picture_kinds |= {roles.names[c]: roles.kinds[c] for c in further}
        source.pictures |= self._table.attached_fields
        used: set[str] = set()
        repeats = 0
        for line, cells, own_split, files in self._rows:
            if not self._table.is_embedded:
                repeats += files[0].path in used
                used.update(file.path for file in files)
            stated_name = "" if roles.filename is None else text_of(cells[roles.filename])
            item = Item(
                name=stated_name or self._finder.name_of(files[0]),
                image=files[0].ref,
                label=label_of(cells),
                split=own_split,
                fields={name: convert(cells[column]) for name, column, convert in converters},
                pictures=self._pictures(line, dict(zip(others, files[1:], strict=True))),
                objects=self._objects(line, cells, order) if order else None,
            )
            if roles.points:
                item = item._replace(objects=self._landmarks(item, cells, in_fractions))
            if add and roles.mask is None:
                add(item, files[0])
            else:
                source.add(item, sum(f.size for f in files), [f.version for f in files])
        if repeats and len(roles.images) == 1:
            found = f"{count_of(repeats, 'row')} of {self._table.name}"
            source.note(f"Each row is a record, so an image is stored again for {found}.")
        return used

    def _pictures(self, line: int, files: dict[str, Entry]) -> dict[str, Any] | None:
        found = {key: file.ref for key, file in files.items() if file != _ABSENT}
        found |= self._table.attached.get(line, {})
        self._source.optional_pictures |= {*files, *self._table.attached_fields} - found.keys()
        return found or None

    def _find_files(self, split: str | None, near: str) -> None:
        table, roles = self._table, self._roles
        for line, cells in table.full_rows():
            at = roles.split
            own_split = (None if at is None else split_in(cells[at], roles.names[at])) or split
            files: list[Entry] = []
            try:
                for column in roles.files:
                    hints = f"{roles.names[column]} {near} {own_split or ''}"
                    # Samples of a shard may differ in their number of images.
                    is_absent = (
                        files
                        and table.is_embedded
                        and cells[column] is None
                        and column != roles.mask
                    )
                    files.append(
                        _ABSENT if is_absent else table.file_in(cells, column, self._finder, hints)
                    )
            except ImageError as error:
                name = text_of(cells[roles.files[len(files)]]) or f"line {line}"
                self._source.skip(name, f"{error}: line {line} of {table.name}", own_split)
            else:
                self._rows.append((line, cells, own_split, files))
                self._see(line, cells)

    def _see(self, line: int, cells: list[Any]) -> None:
        for column, kind in self._types.items():
            kind.see(line, cells[column])
        if self._roles.label is not None:
            self._label_texts.add(text_of(cells[self._roles.label]))
        if self._roles.flags:
            self._flag_counts.add(sum(flags.is_set(cells[c]) for c in self._roles.flags))

    def _describe(self) -> None:
        table, roles, source = self._table, self._roles, self._source
        source.image_key = roles.names[roles.images[0]] if roles.images[1:] else OWN_IMAGE
        if roles.label is not None and roles.label not in roles.as_text:
            source.is_numbered |= not self._types[roles.label].has_words
        if not table.is_embedded:
            source.decide(**as_options(table, roles))
        if roles.caption is not None:
            source.caption_key = roles.names[roles.caption]
            # The name of the role must find the column that plays it.
            if source.caption_key != "caption" and "caption" in roles.names:
                roles.names[column := roles.names.index("caption")] = "source_caption"
                self._types.get(column, ColumnType("", False)).name = "source_caption"
        if not table.header:
            if roles.mask is not None:
                source.note("The second image of each row is a mask. --columns overrules that.")
            return
        found: dict[str, list[Any]] = {
            "images": roles.images,
            "masks": [roles.mask],
            "other pictures": roles.maps,
            "boxes": [roles.objects],
            "captions": [roles.caption],
            "keypoints": [column for pair in roles.points.values() for column in pair],
            "labels": roles.flags or roles.targets or [roles.label],
            "splits": [roles.split],
        }
        names = {k: [repr(roles.names[c]) for c in v if c is not None] for k, v in found.items()}
        parts = [f"{role} from {listed(own)}" for role, own in names.items() if own]
        is_bare = len(parts) == 1 + (roles.split is not None)
        is_plain = {name for own in names.values() for name in own} <= {
            "'image'",
            "'label'",
            "'caption'",
        }
        if not (is_plain and source.options.is_in_place):  # `open` speaks only where it has guessed
            source.note(f"{table.name}: {', '.join(parts)}{', and no labels' * is_bare}.")
        if roles.other_labels:
            others = listed([repr(roles.names[column]) for column in roles.other_labels])
            source.note(f"Kept as plain fields: {others}. --label-column makes one the label.")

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
        if self._table.is_embedded and self._table.is_json and kind.is_empty:
            self._source.fields.declare(kind.name, None, self._table.name)  # other shards may tell
            return lambda _: None
        self._source.fields.declare(kind.name, reading.field, self._table.name)
        if (word := kind.stray_word) and column not in self._roles.as_text:
            self._source.note(
                f"{self._table.name}, line {word.line}: {word.text!r:.40} is not a number, "
                f"so all of {kind.name!r} is stored as text."
            )
        return reading.convert

    def _take_class_names(self, column: int) -> None:
        if names := self._table.class_names.get(column):
            self._source.add_classes(names)

    def _label_reader(self) -> Callable[[list[Any]], ItemLabel]:
        table, roles, source = self._table, self._roles, self._source
        if roles.flags:
            source.is_numbered |= not table.header
            names = [roles.names[c] if table.header else str(n) for n, c in enumerate(roles.flags)]
            of_flags = labels.flag_reader(names, self._flag_counts, source)
            return lambda cells: of_flags([cells[column] for column in roles.flags])
        if roles.targets:
            return self._vector_reader()
        if (column := roles.label) is None:
            return lambda _: None
        if column in roles.as_text:
            return lambda cells: labels.one_class(cells[column])
        if column in table.class_names:
            self._take_class_names(column)
            return lambda cells: _stated_label(table, column, cells[column])
        kind, texts = self._types[column], self._label_texts
        read = labels.label_reader(kind, texts, lambda: self._settle(column), table.name, source)
        return lambda cells: read(cells[column])

    def _vector_reader(self) -> Callable[[list[Any]], ItemLabel]:
        for kind in (self._types[column] for column in self._roles.targets):
            if word := kind.first_word:
                where = f"{self._table.name}, line {word.line}"
                raise DataError(f"{where}: {word.text!r:.40} is not a number. Mend it there.")
        readers = [(column, self._settle(column).convert) for column in self._roles.targets]

        def vector_in(cells: list[Any]) -> ItemLabel:
            values = (convert(cells[column]) for column, convert in readers)
            return [math.nan if value in (None, "") else float(value) for value in values]

        return vector_in

    def _landmarks(self, item: Item, cells: list[Any], in_fractions: bool) -> Objects:
        found = points.points_in(cells, self._roles.points)
        if not (box := points.box_around(found, is_in_fractions=in_fractions)):
            return Objects([], [])
        name = item.label if isinstance(item.label, str) else box_cells.UNNAMED
        return Objects([box], [name], in_fractions, points=[found])

    def _boxes(self, line: int, cells: list[Any]) -> list[box_cells.CellBox]:
        roles = self._roles
        cell = cells[roles.objects or 0]
        try:
            if (boxes := box_cells.boxes_in(cell)) is None:
                raise ValueError(f"{text_of(cell)!r:.60} is not a list of boxes")
            if roles.object_labels is None or not boxes:
                return boxes
            return box_cells.with_names(boxes, structure_in(cells[roles.object_labels]))
        except ValueError as error:
            raise DataError(f"{self._table.name}, line {line}: {error}. Mend it there.") from None

    def _box_order(self) -> str | None:
        table, roles = self._table, self._roles
        if roles.objects is None:
            return None
        self._source.is_numbered = True
        self._take_class_names(
            roles.objects if roles.object_labels is None else roles.object_labels
        )
        step = len(self._rows) // box_cells.JUDGED_BOXES + 1
        rows = map(self._rows.__getitem__, range(0, len(self._rows), step))
        found = ((b, files[0]) for line, cells, _, files in rows for b in self._boxes(line, cells))
        judged = list(itertools.islice(found, 5 * box_cells.JUDGED_BOXES))
        # COCO's order is Hugging Face's too. PyTorch's `boxes`, and lists of boxes, have corners.
        is_corners = not table.header or roles.names[roles.objects] == "boxes"
        usual = "xyxy" if is_corners else "xywh"
        return box_cells.settle_order(
            judged,
            usual,
            table.name,
            self._source,
            is_stated=roles.names[roles.objects] == "objects",
        )

    def _objects(self, line: int, cells: list[Any], order: str) -> Objects:
        boxes, roles = self._boxes(line, cells), self._roles
        if line <= box_cells.JUDGED_BOXES:
            self._source.leave_out(sorted(box_cells.keys_left_out(cells[roles.objects or 0])))
        column = roles.objects if roles.object_labels is None else roles.object_labels
        names = [self._table.named(column or 0, box.name or box_cells.UNNAMED) for box in boxes]
        return Objects([box.corners(order) for box in boxes], names)


def _stated_label(table: Table, column: int, cell: Any) -> ItemLabel:
    """Of a column whose classes the table names. Hugging Face gives a test set the label -1."""
    if isinstance(cell, list):
        return tuple(table.named(column, str(number)) for number in cell)
    return None if cell in (None, -1) else table.named(column, str(cell))


def _read_exported(
    table: Table, finder: Finder, source: SourceBuilder, split: str | None
) -> set[str]:
    used: set[str] = set()
    for line, cells in table.full_rows():
        row = dict(zip(table.header or (), cells, strict=True))
        try:
            stated = (c for n, c in enumerate(source.export.pictures) if row.get(c) or not n)
            if next(iter(source.export.pictures)) not in row:
                raise ImageError("no image")
            files = {c: table.file_in(cells, list(row).index(c), finder) for c in stated}
        except ImageError as error:
            source.skip(
                text_of(row.get("filename")), f"{error}: line {line} of {table.name}", split
            )
        else:
            source.export.add(row, files, split, source)
            used.update(file.path for file in files.values())
    return used


def read_rows(
    table: Table,
    finder: Finder,
    source: SourceBuilder,
    split: str | None,
    near: str,
    add: Add | None = None,
) -> set[str]:
    """Adds the table's items, through `add` if they get further files.

    Returns the paths it used.
    """
    if source.export and table.header:
        return _read_exported(table, finder, source, split)
    table = one_box_a_row(table, source)
    if sides := box_columns(table, source):
        return read_box_rows(table, sides, finder, source, split, add)
    return _RowReader(table, finder, source).read(split, near, add)
