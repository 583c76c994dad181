"""Turns the shapes that people draw in a labelling tool into objects."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfreel._images.masks import from_outline, to_run_lengths
from tfreel._images.pixels import Pixels
from tfreel._images.probe import check_pixel_count
from tfreel._sources.files.class_files import distinct
from tfreel._sources.items import Objects

Point = Sequence[float]
TURNED = "Rotated boxes are stored as the upright boxes around them."
LINES = "Lines are stored as the boxes around them."
_ELLIPSE_CORNERS = 64


class Shape(NamedTuple):
    label: str
    corners: Sequence[Point] = ()  # of a box, a line or a polygon
    is_filled: bool = False  # a polygon, which gives a mask
    mask: Pixels | None = None  # of the whole image
    points: dict[str, Point] | None = None  # keypoints: x, y and visibility, by name
    group: object = None  # shapes that share one, and a label, are parts of one object
    is_loose: bool = False  # points that belong to the object that they lie on, if there is one


def extent(points: Sequence[Point]) -> list[float]:
    xs, ys = [point[0] for point in points], [point[1] for point in points]
    return [min(xs), min(ys), max(xs), max(ys)]


def turned(points: Sequence[Point], degrees: float) -> list[Point]:
    """Clockwise about their middle, as CVAT turns them."""
    x0, y0, x1, y1 = extent(points)
    middle = complex(x0 + x1, y0 + y1) / 2
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    moved = (middle + (complex(x, y) - middle) * turn for x, y in points)
    return [(round(point.real, 6), round(point.imag, 6)) for point in moved]


def corners_of(box: Sequence[float]) -> list[Point]:
    x0, y0, x1, y1 = box
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]


def around_turned(box: Sequence[float], degrees: float) -> list[float]:
    return extent(turned(corners_of(box), degrees))


def ellipse(x: float, y: float, across: float, down: float) -> list[Point]:
    angles = (2 * math.pi * n / _ELLIPSE_CORNERS for n in range(_ELLIPSE_CORNERS))
    return [(x + across * math.cos(angle), y + down * math.sin(angle)) for angle in angles]


def box_around(mask: Pixels) -> list[float]:
    rows, columns = np.nonzero(mask)
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] if len(rows) else [0] * 4
    return [float(side) for side in box]


def line_shape(label: str, points: Sequence[Point]) -> Shape:
    x0, y0, x1, y1 = extent(points)
    return Shape(label, [(x0, y0), (x1, y1)])


def points_shape(label: str, places: Sequence[Point], visibility: int = 2) -> Shape:
    """One point is called by its label, and several by their order."""
    names = [label] if len(places) == 1 else list(map(str, range(len(places))))
    points: dict[str, Point] = {n: (*at, visibility) for n, at in zip(names, places, strict=True)}
    return Shape(label, points=points, is_loose=True)


def patch_shape(label: str, patch: Pixels, left: int, top: int, size: tuple[int, int]) -> Shape:
    """A mask that is given only within its box."""
    check_pixel_count(*size)
    rows, columns = np.nonzero(patch)
    rows, columns = rows + top, columns + left
    inside = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
    rows, columns, mask = rows[inside], columns[inside], np.zeros(size, np.uint8)
    mask[rows, columns] = 1
    return Shape(label, corners_of(box_around(mask)), mask=mask)


def _outline(parts: list[Shape]) -> Any:
    polygons = [[v for point in part.corners for v in point] for part in parts if part.is_filled]
    masks = [part.mask for part in parts if part.mask is not None]
    if not masks:
        return polygons
    return to_run_lengths(np.bitwise_or.reduce([*masks, from_outline(polygons, *masks[0].shape)]))


def _box(parts: list[Shape]) -> list[float]:
    corners = [point for part in parts for point in part.corners]
    known = [point for part in parts for point in (part.points or {}).values() if point[2]]
    x0, y0, x1, y1 = extent(corners or known or [(math.nan, math.nan)])
    # A point, or a line along an axis, has no area of its own.
    is_thin = not corners or (len(parts[0].corners) == 2 and not parts[0].is_filled)
    across, down = (0.5 * (is_thin and side == 0) for side in (x1 - x0, y1 - y0))
    return [x0 - across, y0 - down, x1 + across, y1 + down]


def _points(parts: list[Shape]) -> dict[str, Point]:
    named = [pair for part in parts for pair in (part.points or {}).items()]
    return dict(zip(distinct(name for name, _ in named), (at for _, at in named), strict=True))


def _owner(loose: Shape, objects: list[list[Shape]]) -> list[Shape] | None:
    """The object of its group, or else the smallest that it lies on and that lacks these points."""
    if loose.group is not None:
        return next((parts for parts in objects if parts[0].group == loose.group), None)
    points, found = loose.points or {}, []
    left, top, right, bottom = extent(list(points.values()))
    for parts in objects:
        x0, y0, x1, y1 = _box(parts)
        is_free = not any(points.keys() & (part.points or {}).keys() for part in parts)
        if parts[0].corners and is_free and x0 <= left <= right <= x1 and y0 <= top <= bottom <= y1:
            found.append(((x1 - x0) * (y1 - y0), parts))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def objects_of(shapes: list[Shape], size: tuple[int, int] | None) -> Objects:
    grouped: dict[object, list[Shape]] = defaultdict(list)
    for number, shape in enumerate(shape for shape in shapes if not shape.is_loose):
        grouped[number if shape.group is None else (shape.label, shape.group)].append(shape)
    objects = list(grouped.values())
    for shape in (shape for shape in shapes if shape.is_loose):
        if owner := _owner(shape, objects):
            owner.append(shape)
        else:
            objects.append([shape])
    return Objects(
        boxes=[_box(parts) for parts in objects],
        names=[parts[0].label for parts in objects],
        size=size,
        outlines=[_outline(parts) for parts in objects],
        points=list(map(_points, objects)),
    )
