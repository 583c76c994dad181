"""Tables with one row a box."""

import math
import re
from typing import Any

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._sources.cells import text_of
from tfreel._sources.items import Item, Objects, Source
from tfreel._sources.table import IMAGE_COLUMNS, LABEL_COLUMNS, Table, plain_name
from tfreel._sources.text import parse_coordinate, split_of_folder
from tfreel._sources.tree import Finder
from tfreel._text import listed

_CORNERS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("x0", "y0", "x1", "y1"))
_EXTENTS = (
    ("x", "y", "w", "h"),
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"),
    ("x", "y", "width", "height"),
)
_FLAGS = {"difficult": "difficult", "truncated": "truncated", "iscrowd": "is_crowd"}


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def box_columns(table: Table) -> tuple[list[int], bool] | None:
    """The four columns, and whether the last two are width and height."""
    names = list(map(_bare, table.header or ()))
    for wanted in (*_CORNERS, *_EXTENTS):
        if set(wanted) <= set(names):
            return [names.index(name) for name in wanted], wanted in _EXTENTS
    return None


def read_box_rows(
    table: Table, columns: tuple[list[int], bool], finder: Finder, source: Source, split: str | None
) -> set[str]:
    (sides, are_extents), options = columns, source.options
    free = {plain_name(n): c for c, n in enumerate(table.header or ()) if c not in sides and n}

    def take(*names: str | None) -> int | None:
        return next((free.pop(plain_name(n)) for n in names if n and plain_name(n) in free), None)

    image = take(options.image_column) if options.image_column else take(*IMAGE_COLUMNS[:-2])
    image = (
        next(iter(table.image_columns), None)
        if image is None and not options.image_column
        else image
    )
    label = (
        take(options.label_column)
        if options.label_column
        else take(*LABEL_COLUMNS, "labelname", "label_name", "name")
    )
    if image is None or (label is None and options.label_column):
        raise UsageError(
            f"{table.name} has the columns {listed(table.header or ())}. Name its --image-column and --label-column, and where the --images are."
        )
    height, width = take("height", "image_height"), take("width", "image_width")
    split_column = take("split")
    flags = {key: column for name, key in _FLAGS.items() if (column := take(name)) is not None}
    if unused := [name for name, column in free.items() if column != image]:
        source.note(f"{table.name}: these columns are not stored: {listed(unused)}.")

    rows_by_image: dict[tuple[str, str | None], list[tuple[int, list[Any]]]] = {}
    largest = 0.0
    for line, cells in table.rows():
        if any(cells[table.width :]):
            raise DataError(
                f"{table.name}, line {line}: more cells than columns. Put quotes around values with commas."
            )
        cells = [text_of(cell) for cell in cells] + [""] * table.width
        for column in (*sides, height, width, *flags.values()):
            try:
                if column is not None:
                    cells[column] = parse_coordinate(cells[column]) if cells[column] else math.nan
            except ValueError:
                where = f"{table.name}, line {line}"
                raise DataError(
                    f"{where}: {cells[column]!r} is not a number. Mend it there."
                ) from None
        largest = max([largest, *(cells[side] for side in sides if cells[side] == cells[side])])
        own = (
            split
            if split_column is None
            else split_of_folder(cells[split_column]) or cells[split_column] or split
        )
        rows_by_image.setdefault((cells[image], own), []).append((line, cells))
    fractions = 0 < largest <= 1.05
    if fractions:
        source.note(f"{table.name}: no coordinate is above 1, so they were read as fractions.")

    used = set()
    for (name, own), rows in rows_by_image.items():
        try:
            entry = finder.find(name, own or "")
        except ImageError as error:
            source.skip(name, f"{error}: line {rows[0][0]} of {table.name}", own)
            continue
        used.add(entry.path)
        # A row with no coordinates stands for an image without objects.
        filled = [cells for _, cells in rows if not all(math.isnan(cells[side]) for side in sides)]
        boxes = [[cells[side] for side in sides] for cells in filled]
        boxes = [[x, y, x + w, y + h] for x, y, w, h in boxes] if are_extents else boxes
        names = ["object" if label is None else cells[label] for cells in filled]
        stated = [rows[0][1][side] for side in (height, width) if side is not None]
        size = (
            (int(stated[0]), int(stated[1]))
            if len(stated) == 2 and all(map(math.isfinite, stated))
            else None
        )
        extras = {
            key: [int(cells[column] == 1) for cells in filled] for key, column in flags.items()
        }
        objects = Objects(boxes, names, fractions, size, extras)
        source.add(
            Item(finder.name_of(entry), entry.ref, split=own, objects=objects),
            entry.size,
            entry.version,
        )
    return used
