"""Tables with one row a box."""

import math
import re
from collections import defaultdict
from typing import Any, NamedTuple

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._sources.cells import text_of
from tfreel._sources.finder import Finder
from tfreel._sources.items import Item, Objects, Source
from tfreel._sources.masks import MaskFinder, add_with_mask
from tfreel._sources.roles import find_column
from tfreel._sources.table import IMAGE_COLUMNS, LABEL_COLUMNS, Table, plain_name
from tfreel._sources.text import class_name, is_true, parse_coordinate, split_of_folder
from tfreel._sources.tree import Entry
from tfreel._text import listed

_CORNERS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("x0", "y0", "x1", "y1"))
_EXTENTS = (
    ("x", "y", "w", "h"),
    ("xmin", "ymin", "w", "h"),
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"),
    ("x", "y", "width", "height"),
)
_FLAGS = {"difficult": "difficult", "truncated": "truncated", "iscrowd": "is_crowd"}
_LABELS = (*LABEL_COLUMNS, "labelname", "label_name", "name")
_LARGEST_FRACTION = 1.05  # boxes overhang a little


class Sides(NamedTuple):
    columns: list[int]
    are_extents: bool  # the last two are width and height


class _Columns(NamedTuple):
    sides: Sides
    image: int
    label: int | None
    split: int | None
    size: list[int]  # height and width, or neither
    flags: dict[str, int]  # by the stored key


class _Box(NamedTuple):
    corners: list[float]
    name: str
    flags: list[int]
    image_size: tuple[int, int] | None


def box_columns(table: Table) -> Sides | None:
    names = [re.sub(r"[\s_-]", "", name.lower()) for name in table.header or ()]
    for wanted in (*_CORNERS, *_EXTENTS):
        if set(wanted) <= set(names):
            return Sides([names.index(name) for name in wanted], wanted in _EXTENTS)
    return None


def _assign_columns(table: Table, sides: Sides, source: Source) -> _Columns:
    header, options = table.header or [], source.options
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
    if options.label_column:
        label: int | None = find_column(table, header, options.label_column, "--label-column")
    elif (label := take(*_LABELS)) is None:
        source.note(f"{table.name} has no column of classes, so every box is an 'object'.")
    height, width = take("height", "image_height"), take("width", "image_width")
    size = [] if height is None or width is None else [height, width]
    split = take("split")
    flags = {key: column for name, key in _FLAGS.items() if (column := take(name)) is not None}
    if unused := [name for name, column in free.items() if column != label]:
        source.note(f"{table.name}: these columns are not stored: {listed(unused)}.")
    return _Columns(sides, image, label, split, size, flags)


def _number(cell: str, where: str) -> float:
    try:
        return parse_coordinate(cell) if cell else math.nan
    except ValueError:
        raise DataError(f"{where}: {cell!r:.40} is not a number. Mend it there.") from None


def _box(cells: list[str], columns: _Columns, where: str) -> _Box:
    x0, y0, x1, y1 = (_number(cells[column], where) for column in columns.sides.columns)
    size = [_number(cells[column], where) for column in columns.size]
    return _Box(
        [x0, y0, x0 + x1, y0 + y1] if columns.sides.are_extents else [x0, y0, x1, y1],
        "object" if columns.label is None else class_name(cells[columns.label]),
        [int(is_true(cells[column])) for column in columns.flags.values()],
        (int(size[0]), int(size[1])) if size and all(map(math.isfinite, size)) else None,
    )


def _objects(rows: list[_Box], columns: _Columns, are_fractions: bool) -> Objects:
    # A row with no coordinates stands for an image without objects.
    boxes = [row for row in rows if not all(map(math.isnan, row.corners))]
    extras: dict[str, Any] = {
        key: [box.flags[i] for box in boxes] for i, key in enumerate(columns.flags)
    }
    corners, names = [box.corners for box in boxes], [box.name for box in boxes]
    return Objects(corners, names, are_fractions, rows[0].image_size, extras)


def read_box_rows(
    table: Table, sides: Sides, finder: Finder, source: Source, split: str | None
) -> set[str]:
    """Returns the paths of the images that it used."""
    columns = _assign_columns(table, sides, source)
    finder.expect(text_of(row[columns.image]) for _, row in table.full_rows())
    boxes: dict[tuple[Entry, str | None], list[_Box]] = defaultdict(list)
    missing = set()
    for line, row in table.full_rows():
        cells = list(map(text_of, row))
        name, stated = cells[columns.image], "" if columns.split is None else cells[columns.split]
        own_split = split_of_folder(stated) or stated or split
        try:
            image = finder.find(name, own_split or "")
        except ImageError as error:
            if name not in missing:
                reason = f"{error}: line {line} of {table.name}"
                source.skip(name or f"line {line}", reason, own_split)
            missing.add(name)
        else:
            boxes[image, own_split].append(_box(cells, columns, f"{table.name}, line {line}"))
    values = (value for rows in boxes.values() for row in rows for value in row.corners)
    are_fractions = 0 < max(filter(math.isfinite, values), default=0) <= _LARGEST_FRACTION
    if are_fractions:
        source.note(f"{table.name}: no coordinate is above 1, so they were read as fractions.")
    masks = MaskFinder(source) if source.options.masks else None
    for (image, own_split), rows in boxes.items():
        objects = _objects(rows, columns, are_fractions)
        item = Item(finder.name_of(image), image.ref, split=own_split, objects=objects)
        add_with_mask(source, masks, item, image)
    if masks:
        masks.finish()
    return {image.path for image, _ in boxes}
