"""Tables with one row a box."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.finder import Finder
from tfreel._sources.files.layout import Add
from tfreel._sources.files.text import NUMBER, class_name, is_true, parse_coordinate
from tfreel._sources.files.tree import Entry
from tfreel._sources.items import Item, Objects
from tfreel._sources.shapes import TURNED
from tfreel._sources.tables import box_cells
from tfreel._sources.tables.box_cells import BOX_COLUMN, BOX_LABELS, CellBox, Sides
from tfreel._sources.tables.cells import text_of
from tfreel._sources.tables.points import Columns, box_around, find_points, points_in
from tfreel._sources.tables.roles import find_column, find_split, split_in
from tfreel._sources.tables.table import IMAGE_COLUMNS, SPACES, Row, Table, plain_name
from tfreel._text import listed

_FLAGS = {"difficult": "difficult", "truncated": "truncated", "iscrowd": "is_crowd"}
_BITS = {"0", "1", "-1"}
_NOTHING = CellBox([math.nan] * 4, order="xyxy")
_NUMBER = re.compile(NUMBER)
# defect_type is a class, whereas image_type and shape_type say nothing of the object.
_SAYS_CLASS = re.compile(
    r"(?!(image|img|file|data|set|split|source|shape|region|annotation)_)"
    r"(.*_)?(label|class|type|tag|category|species)(_?name)?"
)


class _Columns(NamedTuple):
    sides: Sides
    image: int
    label: int | None
    split: int | None
    turn: int | None
    size: list[int]  # height and width, or neither
    flags: dict[str, int]  # by the stored key
    points: Columns
    has_float_labels: bool = False  # pandas writes 1.0 and 2.0 once the column has had a gap


class _Box(NamedTuple):
    box: CellBox
    flags: list[int]
    image_size: tuple[int, int] | None
    points: dict[str, tuple[float, ...]]


def _unnamed_sides(table: Table) -> Sides | None:
    """A path, and then four numbers with a class after or before them."""
    rows = [list(map(text_of, cells)) for _, cells in itertools.islice(table.full_rows(), 200)]
    rows = [cells for cells in rows if any(cells[1:])]
    if table.width != 6 or table.image_columns[:1] != [0] or not rows:
        return None
    columns = list(zip(*rows, strict=True))
    is_number = [all(map(_NUMBER.fullmatch, column)) for column in columns]
    is_whole = [all(map(str.isdecimal, column)) for column in columns]
    if not all(is_number[2:5]) or {cell for cells in rows for cell in cells[1:5]} <= _BITS:
        return None
    if is_number[5] and (not is_number[1] or not is_whole[5]):
        return Sides([2, 3, 4, 5], None)
    is_last = not is_number[5] or max(map(float, columns[5])) <= max(map(float, columns[1]))
    return Sides([1, 2, 3, 4] if is_last else [2, 3, 4, 5], None) if is_number[1] else None


def one_box_a_row(table: Table, source: SourceBuilder) -> Table:
    """If each path is followed by all of its boxes; else the table as it is."""
    options, is_spaced = source.options, table.separator == SPACES and table.width == 2
    is_ragged = (
        not table.is_json
        and len({sum(map(bool, row)) for _, row in itertools.islice(table.rows(), 200)}) > 1
    )
    if table.header or options.label_sep or not (is_spaced or (is_ragged and table.width > 6)):
        return table

    def words_in(cells: list[Any]) -> list[str]:
        return " ".join(cells[1:]).split() if is_spaced else list(filter(None, cells[1:]))

    judged = [words_in(cells) for _, cells in itertools.islice(table.rows(), 200)]
    length = next((n for n in (5, 4) if all(len(words) % n == 0 for words in judged)), None)
    # Tags may be four or five too, but they come in order.
    are_tags = all(all(map(str.isdecimal, w)) and w == sorted(w, key=int) for w in judged)
    if not length or (are_tags and not options.box_format):
        return table

    def rows() -> Iterator[Row]:
        for line, cells in table.rows():
            path, words = cells[0], words_in(cells)
            for start in range(0, len(words) or 1, length):
                box = words[start : start + length]
                yield line, [path, *box, *[box_cells.UNNAMED] * (length == 4)]

    spread = replace(table, rows=rows, width=6)
    return spread if _unnamed_sides(spread) else table


def box_columns(table: Table, source: SourceBuilder) -> Sides | None:
    if not table.header:
        return None if source.options.names_columns else _unnamed_sides(table)
    if sides := box_cells.sides_among(table.header):
        return sides._replace(order=source.options.box_format or sides.order)
    for column, cell in enumerate(table.first_values):
        try:
            box = box_cells.one_box_in(cell)
        except ValueError:
            continue
        if box and (box.order or BOX_COLUMN.fullmatch(plain_name(table.header[column]))):
            return Sides([column], None)
    # Where an image has several rows, each row's points are one object.
    names = [text_of(row[column]) for row in table.first_rows for column in table.image_columns[:1]]
    if len(set(names)) < len(names) and find_points(table, range(table.width)):
        return None if source.options.columns or table.is_embedded else Sides([], "xyxy")
    return None


def _assign_columns(table: Table, sides: Sides, source: SourceBuilder) -> _Columns:
    header, options = table.header, source.options
    if not header:
        source.is_numbered = True
        return _Columns(sides, 0, 1 if 5 in sides.columns else 5, None, None, [], {}, {})
    free = {plain_name(n): c for c, n in enumerate(header) if n and c not in sides.columns}

    def take(*names: str) -> int | None:
        return next((free.pop(name) for name in names if name in free), None)

    if options.image_column:
        image = find_column(table, header, options.image_column, "--image-column")
    else:
        # Sizes and class numbers match numbered files by chance.
        named = [c for c in table.image_columns if plain_name(header[c]) in IMAGE_COLUMNS]
        possible = named or [c for c in table.image_columns if c not in sides.columns]
        if not possible:
            raise UsageError(
                f"No column of {table.name} names an image that exists; it has {listed(header)}. "
                "Say where the images are with --images DIR."
            )
        image = possible[0]
    take(plain_name(header[image]))
    points = find_points(table, list(free.values()))
    for coordinate in itertools.chain.from_iterable(points.values()):
        take(plain_name(header[coordinate]))
    if options.label_column:
        label: int | None = find_column(table, header, options.label_column, "--label-column")
    elif (label := take(*BOX_LABELS)) is None:
        label = take(*sorted(filter(_SAYS_CLASS.fullmatch, free), key=lambda name: "type" in name))
        source.note(
            f"{table.name} has no column of classes, so every box is an 'object'. "
            "--label-column names one."
            if label is None
            else f"{table.name}: classes from {header[label]!r}. --label-column overrules."
        )
    height, width = take("height", "image_height"), take("width", "image_width")
    size = [] if height is None or width is None else [height, width]
    split, turn = take("split"), take("rotation")
    if split is None and (split := find_split(table, free)) is not None:
        take(plain_name(header[split]))
    angle = take("angle", "theta") if sides.order == "cxcywh" else None
    if angle is not None and any(text_of(c[angle]).strip("0.,") for _, c in table.full_rows()):
        raise UsageError(
            f"{table.name} holds oriented boxes, and does not say how {header[angle]!r} is "
            "measured. If it is in degrees, clockwise, call that column rotation."
        )
    flags = {key: column for name, key in _FLAGS.items() if (column := take(name)) is not None}
    if unused := [name for name, column in free.items() if column != label]:
        source.note(f"{table.name}: these columns are not stored: {listed(unused)}.")
    labels = () if label is None else (text_of(cells[label]) for _, cells in table.full_rows())
    are_floats = all(re.fullmatch(r"(\d+\.0)?", text) for text in labels)
    source.decide(image_column=header[image], label_column=None if label is None else header[label])
    return _Columns(sides, image, label, split, turn, size, flags, points, are_floats)


def _number(cell: Any, where: str) -> float:
    try:
        return parse_coordinate(cell) if text_of(cell) else math.nan
    except ValueError:
        raise DataError(f"{where}: {text_of(cell)!r:.40} is not a number. Mend it there.") from None


def _whole_box(cell: Any, where: str) -> CellBox:
    try:
        if box := _NOTHING if text_of(cell) in ("", "{}", "[]") else box_cells.one_box_in(cell):
            return box
    except ValueError:
        pass
    raise DataError(f"{where}: {text_of(cell)!r:.60} is not a box. Mend it there.")


def _box(cells: list[Any], columns: _Columns, table: Table, line: int) -> _Box:
    sides, where = columns.sides, f"{table.name}, line {line}"
    points = points_in(cells, columns.points)
    if not sides.columns:
        box = CellBox(box_around(points, is_in_fractions=False) or _NOTHING.values, order="xyxy")
    elif len(sides.columns) == 1:
        box = _whole_box(cells[sides.columns[0]], where)
    else:
        box = CellBox(
            [_number(cells[column], where) for column in sides.columns], None, sides.order
        )
    if columns.label is not None:
        label = text_of(cells[columns.label])
        label = label.removesuffix(".0") if columns.has_float_labels else label
        box = box._replace(name=class_name(table.named(columns.label, label)))
    if columns.turn is not None and text_of(cells[columns.turn]):
        box = box._replace(turn=_number(cells[columns.turn], where))
    size = [_number(cells[column], where) for column in columns.size]
    return _Box(
        box,
        [int(is_true(cells[column])) for column in columns.flags.values()],
        (int(size[0]), int(size[1])) if size and all(map(math.isfinite, size)) else None,
        points,
    )


def _drawn(rows: list[_Box]) -> list[_Box]:
    """A row with no coordinates stands for an image without objects."""
    return [row for row in rows if not all(map(math.isnan, row.box.values))]


def _objects(rows: list[_Box], columns: _Columns, order: str) -> Objects:
    drawn = _drawn(rows)
    extras = {key: [row.flags[i] for row in drawn] for i, key in enumerate(columns.flags)}
    names = [box_cells.UNNAMED if row.box.name is None else row.box.name for row in drawn]
    boxes, points = [row.box.corners(order) for row in drawn], [row.points for row in drawn]
    return Objects(
        boxes, names, False, rows[0].image_size, extras, None, points if columns.points else None
    )


def read_box_rows(
    table: Table,
    sides: Sides,
    finder: Finder,
    source: SourceBuilder,
    split: str | None,
    add: Add | None,
) -> set[str]:
    """Returns the paths of the images that it used."""
    columns = _assign_columns(table, sides, source)
    boxes: dict[tuple[Entry, str | None], list[_Box]] = defaultdict(list)
    missing = set()
    for line, cells in table.full_rows():
        name = text_of(cells[columns.image])
        at, header = columns.split, table.header or ()
        own_split = (None if at is None else split_in(cells[at], header[at])) or split
        try:
            image = table.file_in(cells, columns.image, finder, own_split or "")
        except ImageError as error:
            if name not in missing:
                reason = f"{error}: line {line} of {table.name}"
                source.skip(name or f"line {line}", reason, own_split)
            missing.add(name)
        else:
            boxes[image, own_split].append(_box(cells, columns, table, line))
    found = [(row.box, image) for (image, _), rows in boxes.items() for row in _drawn(rows)]
    if any(box.turn for box, _ in found):
        source.note(TURNED)
    judged = found[:: len(found) // box_cells.JUDGED_BOXES + 1]
    # A class before the numbers is YOLO's way.
    usual = "xywh" if table.header else "cxcywh" if columns.label == 1 else "xyxy"
    order = box_cells.settle_order(judged, usual, table.name, source)
    for (image, own_split), rows in boxes.items():
        objects = _objects(rows, columns, order)
        item = Item(finder.name_of(image), image.ref, split=own_split, objects=objects)
        add(item, image) if add else source.add(item, image.size, image.version)
    return {image.path for image, _ in boxes}
