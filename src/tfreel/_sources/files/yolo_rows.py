"""The rows of YOLO's label files: a class, and then a box, a polygon or a box with points."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tfreel._sources.files.text import parse_coordinate
from tfreel._sources.items import Objects
from tfreel._sources.shapes import extent

ROW = re.compile(r"\s*(\d+(\.0+)?|\d\.\d+[eE]\+\d+)([ \t]+[-+\d.,eE]+){4,}[ \t]*($|\n)")
_ROUNDING = 0.005


class Row(NamedTuple):
    line: int
    label: float
    values: list[float]


class PointShape(NamedTuple):
    names: list[str]
    numbers: int  # for each point: 2, or 3 with a visibility


def rows_of(text: str) -> list[Row]:
    """Raises ValueError with the line."""
    rows = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            cells = line.split() if len(line.split()) > 1 else line.split(",")
            try:
                label, *values = (parse_coordinate(cell.strip(",;")) for cell in cells)
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
            rows.append(Row(number, label, values))
    return rows


def _lies_in_its_box(values: list[float]) -> bool:
    x, y, width, height = values[:4]
    points = [(a, b) for a, b in zip(values[4::2], values[5::2], strict=True) if a > 0 or b > 0]
    return all(abs(a - x) <= 0.6 * width and abs(b - y) <= 0.6 * height for a, b in points)


def guess_points(rows: Iterable[Row]) -> tuple[int, int] | None:
    """How many points of how many numbers follow each box, if the rows look like poses."""
    rows = list(rows)
    lengths = {len(row.values) - 4 for row in rows}
    if len(lengths) != 1 or (length := lengths.pop()) < 3:
        return None
    if length % 3 == 0 and {v for row in rows for v in row.values[6::3]} <= {0, 1, 2}:
        return length // 3, 3
    return (
        (length // 2, 2)
        if length % 2 == 0 and all(_lies_in_its_box(r.values) for r in rows)
        else None
    )


def are_oriented_boxes(rows: list[Row]) -> bool:
    """A turned rectangle is a parallelogram in fractions of any picture."""
    sides = [row.values[axis::2] for row in rows for axis in (0, 1)]
    are_even = all(len(v) == 4 and abs(v[0] + v[2] - v[1] - v[3]) < _ROUNDING for v in sides)
    return are_even and any(len(set(values)) > 2 for values in sides)


def _points(values: list[float], shape: PointShape) -> dict[str, tuple[float, ...]]:
    if len(values) != len(shape.names) * shape.numbers:
        raise ValueError(
            f"it has {len(values)} numbers after its box, which kpt_shape does not say"
        )
    points: dict[str, tuple[float, ...]] = {}
    for number, name in enumerate(shape.names):
        x, y, *stated = values[number * shape.numbers : (number + 1) * shape.numbers]
        is_given = min(x, y) >= 0 and max(x, y) > 0
        points[name] = x, y, (stated[0] if stated else 2) * is_given
    return points


def objects_of(rows: list[Row], names: dict[int, str] | None, shape: PointShape | None) -> Objects:
    """Raises ValueError with the line."""
    boxes, labels, outlines, points = [], [], [], []
    for line, label, values in rows:
        if not label.is_integer() or label < 0 or (names and label not in names):
            raise ValueError(f"line {line} has class {label:g}, which is not among the names")
        labels.append(names[int(label)] if names else str(int(label)))
        is_box = len(values) in (4, 5) or (shape and len(values) > 4)  # a fifth is a confidence
        try:
            points.append(_points(values[4:], shape) if shape and len(values) > 5 else {})
            if not is_box and (len(values) < 6 or len(values) % 2):
                raise ValueError("it is neither a class with a box, nor one with a polygon")
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
        if is_box:
            x, y, width, height = values[:4]
            boxes.append([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        else:
            boxes.append(extent(list(zip(values[::2], values[1::2], strict=True))))
        outlines.append([] if is_box else [values])
    return Objects(boxes, labels, fractions=True, outlines=outlines, points=points)
