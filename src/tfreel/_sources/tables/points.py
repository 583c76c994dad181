"""Columns of x and y, which are the keypoints of one object."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any

from tfreel._errors import UsageError
from tfreel._sources.builder import LARGEST_FRACTION
from tfreel._sources.files.text import parse_coordinate
from tfreel._sources.shapes import extent
from tfreel._sources.tables.table import Table

Columns = dict[str, tuple[int, int]]  # those of x and y, by the point's name
_AXIS = re.compile(
    r"(?P<name>.*?)[-_ .]?(?:(?<![a-zA-Z])(?P<axis>[xy])|(?<![A-Z])(?P<upper>[XY]))"
    r"|(?P<first>[xyXY])(?:[-_ .]|(?=\d))(?P<last>.+)"
)
_NO_PLACE = re.compile(r"gaze|vel|speed|acc|scale|res|size|spacing|offset|shift|rot|tile|dpi", re.I)


def _number(cell: Any) -> float:
    try:
        return parse_coordinate(cell)
    except ValueError:
        return math.nan


def paired_axes(names: Sequence[str], columns: Collection[int]) -> Columns:
    axes: dict[str, dict[str, int]] = {}
    for column in columns:
        if match := _AXIS.fullmatch(names[column].strip()):
            axis = (match["axis"] or match["upper"] or match["first"]).lower()
            axes.setdefault(match["name"] or match["last"] or "point", {})[axis] = column
    return {name: (own["x"], own["y"]) for name, own in axes.items() if len(own) == 2}


def stated_points(names: Sequence[str], columns: list[int]) -> Columns:
    """Where their names do not pair them, the columns are x and y by turns."""
    if 2 * len(found := paired_axes(names, columns)) == len(columns):
        return found
    if len(columns) % 2:
        raise UsageError("--columns needs an x and a y for each point, in that order.")
    return {names[x]: (x, y) for x, y in zip(columns[::2], columns[1::2], strict=True)}


def find_points(table: Table, columns: Collection[int]) -> Columns:
    """A pair that is often negative, or not numbers at all, is no place in an image."""
    found = {}
    for name, pair in paired_axes(table.header or [""] * table.width, columns).items():
        cells = [row[column] for row in table.first_rows for column in pair if row[column] != ""]
        values = [value for value in map(_number, cells) if value == value]
        inside = sum(value >= 0 or value == -1 for value in values)
        if inside > 0.8 * len(cells) and set(values) - {0, 1, -1} and not _NO_PLACE.search(name):
            found[name] = pair
    return found


def points_in(cells: Sequence[Any], columns: Columns) -> dict[str, tuple[float, ...]]:
    """An empty cell, or -1 for both, marks a point that was not labelled."""
    places = {name: (_number(cells[x]), _number(cells[y])) for name, (x, y) in columns.items()}
    return {
        name: (*at, 2) if math.isfinite(sum(at)) and at != (-1, -1) else (0, 0, 0)
        for name, at in places.items()
    }


def are_fractions(table: Table, columns: Columns) -> bool:
    places = (at for row in table.first_rows for at in points_in(row, columns).values())
    return max((max(at[:2]) for at in places), default=0) <= LARGEST_FRACTION


def box_around(
    points: dict[str, tuple[float, ...]], *, is_in_fractions: bool
) -> list[float] | None:
    """A point has no area of its own, so the box has a margin."""
    if not (known := [at for at in points.values() if at[2]]):
        return None
    x0, y0, x1, y1 = extent(known)
    margin = 0.02 if is_in_fractions else 0.5
    return [max(x0 - margin, 0), max(y0 - margin, 0), x1 + margin, y1 + margin]
