"""Turns the shapes that people draw in a labelling tool into objects."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfreel._images.patches import Patch, from_outline, joined
from tfreel._images.pixels import Pixels
from tfreel._images.probe import check_pixel_count
from tfreel._schema.conventions import PAINTS
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.items import NO_CLASS, Objects
from tfreel._text import distinct, listed

Point = Sequence[float]
TURNED = "Rotated boxes are stored as the upright boxes around them."
LINES = "Lines are stored as the boxes around them, and as masks ten pixels wide."
_ELLIPSE_CORNERS, _LINE_WIDTH = 64, 10
RESERVED = {"_background_": 0, "__ignore__": -1}  # LabelMe's, with what they paint


class Shape(NamedTuple):
    label: str
    corners: Sequence[Point] = ()  # of a box, a line or a polygon
    is_filled: bool = False  # a polygon, which gives a mask
    mask: Patch | None = None
    points: dict[str, Point] | None = None  # keypoints: x, y and visibility, by name
    group: object = None  # shapes that share one, and a label, are parts of one object
    is_loose: bool = False  # points that belong to the object that they lie on, if there is one
    strokes: Sequence[list[float]] = ()  # the polygons that draw a line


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


def line_shape(label: str, points: Sequence[Point]) -> Shape:
    """Its mask is a stroke as wide as LabelMe draws it."""
    x0, y0, x1, y1 = extent(points)
    strokes = []
    for start, end in itertools.pairwise(complex(*point) for point in points):
        aside = (end - start) / (abs(end - start) or 1) * 1j * _LINE_WIDTH / 2
        corners = start + aside, end + aside, end - aside, start - aside
        strokes.append([value for corner in corners for value in (corner.real, corner.imag)])
    return Shape(label, [(x0, y0), (x1, y1)], strokes=strokes)


def points_shape(label: str, places: Sequence[Point], visibility: int = 2) -> Shape:
    """One point is called by its label, and several by their order."""
    names = [label] if len(places) == 1 else list(map(str, range(len(places))))
    points: dict[str, Point] = {n: (*at, visibility) for n, at in zip(names, places, strict=True)}
    return Shape(label, points=points, is_loose=True)


def patch_shape(label: str, patch: Pixels, left: int, top: int, size: tuple[int, int]) -> Shape:
    """A mask that is given only within its box."""
    check_pixel_count(*size)
    mask = Patch.of(patch != 0, top, left, size)
    return Shape(label, corners_of(mask.box), mask=mask)


def _polygons(part: Shape, *, fills_boxes: bool) -> Sequence[list[float]]:
    if (
        part.strokes
        or part.mask is not None
        or not (part.is_filled or (fills_boxes and part.corners))
    ):
        return part.strokes
    corners = corners_of(extent(part.corners)) if len(part.corners) == 2 else part.corners
    return [[value for point in corners for value in point]]


def _outline(parts: list[Shape], *, fills_boxes: bool = False) -> Any:
    """A lone box needs none."""
    fills_boxes |= sum(bool(part.corners) for part in parts) > 1
    polygons = [own for part in parts for own in _polygons(part, fills_boxes=fills_boxes)]
    masks = [part.mask for part in parts if part.mask is not None]
    if not masks:
        return polygons
    return joined([*masks, from_outline(polygons, *masks[0].size)])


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


def _add_loose_points(shapes: list[Shape], objects: list[list[Shape]]) -> None:
    """Each joins the object of its group, or else the smallest under it that lacks it."""
    groups = {parts[0].group: parts for parts in reversed(objects)}
    drawn = [parts for parts in objects if parts[0].corners]
    boxes = np.array([_box(parts) for parts in drawn]).reshape(-1, 4)
    order = np.argsort((boxes[:, 2:] - boxes[:, :2]).prod(axis=1), kind="stable")
    names = [{name for part in parts for name in part.points or ()} for parts in drawn]
    for shape in shapes:
        owner, points = groups.get(shape.group), shape.points or {}
        if shape.group is None:
            own = np.array(extent(list(points.values())))
            holds: Any = ((boxes[:, :2] <= own[:2]) & (own[2:] <= boxes[:, 2:])).all(axis=1)
            free = (n for n in order[holds[order]].tolist() if names[n].isdisjoint(points))
            owner = None
            if (number := next(free, None)) is not None:
                owner = drawn[number]
                names[number].update(points)
        if owner is None:
            objects.append(owner := [])
            groups[shape.group] = owner
        owner.append(shape)


def _layers(shapes: list[Shape], size: tuple[int, int] | None) -> Objects:
    """For a mask of classes, in which each shape paints over those before it."""
    return Objects(
        boxes=[_box([shape]) for shape in shapes],
        names=[NO_CLASS if shape.label in RESERVED else shape.label for shape in shapes],
        size=size,
        extras={PAINTS: [RESERVED.get(shape.label, 1) for shape in shapes]},
        outlines=[_outline([shape], fills_boxes=True) for shape in shapes],
    )


def objects_of(shapes: list[Shape], size: tuple[int, int] | None, source: SourceBuilder) -> Objects:
    if source.options.wants_masks and not source.options.masks:
        return _layers(shapes, size)
    if any(shape.label in RESERVED for shape in shapes):
        source.note(f"{listed(RESERVED)} are no objects. --layout deeplab paints them into masks.")
        shapes = [shape for shape in shapes if shape.label not in RESERVED]
    grouped: dict[object, list[Shape]] = defaultdict(list)
    for number, shape in enumerate(shape for shape in shapes if not shape.is_loose):
        grouped[number if shape.group is None else (shape.label, shape.group)].append(shape)
    objects = list(grouped.values())
    _add_loose_points([shape for shape in shapes if shape.is_loose], objects)
    return Objects(
        boxes=[_box(parts) for parts in objects],
        names=[parts[0].label for parts in objects],
        size=size,
        outlines=[_outline(parts) for parts in objects],
        points=list(map(_points, objects)),
    )
