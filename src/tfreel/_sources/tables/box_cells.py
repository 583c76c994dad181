"""How boxes are written in a table: under which names, within one cell, and in which order."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tfreel._errors import ImageError
from tfreel._images.probe import probe
from tfreel._sources.files.text import class_name, parse_coordinate
from tfreel._sources.files.tree import Entry
from tfreel._sources.items import read_ref
from tfreel._sources.shapes import around_turned
from tfreel._sources.source import LARGEST_FRACTION, Source
from tfreel._sources.tables.cells import structure_in, text_of
from tfreel._sources.tables.table import LABEL_COLUMNS, plain_name

UNNAMED = "object"
BOX_COLUMN = re.compile(r"(.*_)?(b?box(es)?|bounding_?box(es)?|rects?)(_.*)?|objects")
BOX_LABELS = (
    *LABEL_COLUMNS, "labelname", "label_name", "name", "categories", "classes", "box_labels",
    "rectanglelabels",
)  # fmt: skip
_PREFIX = re.compile(r"^(bbox|box|bb|rect)(?=.)")
_FIRST = (
    ("xmin", "ymin"),
    ("x1", "y1"),
    ("x0", "y0"),
    ("minx", "miny"),
    ("left", "top"),
    ("xtl", "ytl"),
)
_LAST = (
    ("xmax", "ymax"),
    ("x2", "y2"),
    ("x1", "y1"),
    ("maxx", "maxy"),
    ("right", "bottom"),
    ("xbr", "ybr"),
)
_MIDDLE = (
    ("cx", "cy"), ("xc", "yc"), ("xcenter", "ycenter"), ("centerx", "centery"),
    ("xcentre", "ycentre"), ("centrex", "centrey"), ("xmid", "ymid"),
)  # fmt: skip
_SIZES = (("w", "h"), ("width", "height"))
_HEADERS = [
    *(((*first, *last), "xyxy") for first, last in zip(_FIRST, _LAST, strict=True)),
    *(((*first, *size), "xywh") for size in _SIZES for first in (("x", "y"), *_FIRST)),
    *(((*middle, *size), "cxcywh") for size in _SIZES for middle in _MIDDLE),
]
_NUMBER = r"-?\d+(?:\.\d+)?(?:e-?\d+)?"
_GROUP = re.compile(rf"({_NUMBER}),({_NUMBER}),({_NUMBER}),({_NUMBER})(?:,([^\s,]+))?")
_ORDERS = {
    "xyxy": "x0, y0, x1, y1", "xywh": "x, y, width, height", "cxcywh": "centre, width, height",
}  # fmt: skip
JUDGED_BOXES = 200
_ENOUGH_TO_TELL = 12  # boxes that all happen to have their third number above their first


class Sides(NamedTuple):
    columns: list[int]  # four, or one that holds the whole box
    order: str | None  # None if the names do not tell


class CellBox(NamedTuple):
    values: Sequence[float]
    name: str | None = None
    order: str | None = None
    turn: float = 0

    def corners(self, usual: str) -> list[float]:
        a, b, c, d = self.values
        box = {
            "xyxy": [a, b, c, d],
            "yxyx": [b, a, d, c],
            "xywh": [a, b, a + c, b + d],
            "cxcywh": [a - c / 2, b - d / 2, a + c / 2, b + d / 2],
        }[self.order or usual]
        return around_turned(box, self.turn) if self.turn else box


def sides_among(names: Sequence[str]) -> Sides | None:
    plain = [re.sub(r"[\W_]", "", name.lower()) for name in names]
    # bbox_width is the box's, even if width stands before it.
    found = {name: plain.index(name) for name in plain}
    found |= {_PREFIX.sub("", name): n for n, name in enumerate(plain) if _PREFIX.match(name)}
    for wanted, order in _HEADERS:
        if all(name in found for name in wanted):
            return Sides([found[name] for name in wanted], order)
    return None


def _is_box(value: Any) -> bool:
    is_four = isinstance(value, list | tuple) and len(value) == 4
    return is_four and all(isinstance(side, int | float) for side in value)


def _under(described: dict[Any, Any], names: Iterable[str]) -> Any:
    plain = {plain_name(str(key)): value for key, value in described.items()}
    return next((plain[name] for name in names if plain.get(name) is not None), None)


def name_in(value: Any) -> str | None:
    value = value[0] if isinstance(value, list) and value else value
    return None if value is None else class_name(text_of(value))


def _described_box(described: dict[Any, Any]) -> CellBox | None:
    name = name_in(_under(described, (name for name in BOX_LABELS if name != "y")))
    if sides := sides_among(list(map(str, described))):
        values = [parse_coordinate(list(described.values())[n]) for n in sides.columns]
        if "original_width" not in described:
            return CellBox(values, name, sides.order)
        if described.get("rotation"):
            raise ValueError("Label Studio's rotated boxes are not read")
        return CellBox([value / 100 for value in values], name, sides.order)  # its percentages
    inner: Any = next((v for key, v in described.items() if BOX_COLUMN.fullmatch(str(key))), None)
    box = _described_box(inner) if isinstance(inner, dict) else _is_box(inner) and CellBox(inner)
    return box._replace(name=name) if box else None


def one_box_in(cell: Any) -> CellBox | None:
    value = structure_in(cell)
    if isinstance(value, str) and re.fullmatch(
        rf"[\[(\s]*{_NUMBER}([\s,;]+{_NUMBER}){{3}}[\])\s]*", value
    ):
        return CellBox(list(map(float, re.findall(_NUMBER, value))))
    if isinstance(value, dict):
        return _described_box(value)
    return CellBox(value) if _is_box(value) else None


def boxes_in(cell: Any) -> list[CellBox] | None:
    """All of an image's boxes; None if the cell holds something else."""
    value = structure_in(cell)
    if isinstance(value, dict):  # Hugging Face's: a list for each property
        listed = next((v for key, v in value.items() if BOX_COLUMN.fullmatch(str(key))), None)
        boxes = boxes_in(listed) if isinstance(listed, list) else None
        return boxes and with_names(boxes, _under(value, BOX_LABELS))
    if isinstance(value, str):  # x0,y0,x1,y1,class for each
        groups = [_GROUP.fullmatch(group) for group in value.split()]
        found = [g and CellBox(list(map(float, g.groups()[:4])), g[5]) for g in groups]
    elif isinstance(value, list):
        found = [
            one_box_in(part) if isinstance(part, list | tuple | dict) else None for part in value
        ]
    else:
        return [] if value is None else None
    return None if None in found else list(filter(None, found))


def with_names(boxes: list[CellBox], names: Any) -> list[CellBox]:
    """`names` has one for each box, or is one for all."""
    if not isinstance(names, list):
        return [box._replace(name=box.name or name_in(names)) for box in boxes]
    if len(names) != len(boxes):
        raise ValueError(f"there are {len(boxes)} boxes, but {len(names)} classes")
    return [box._replace(name=name_in(name)) for box, name in zip(boxes, names, strict=True)]


def _size(image: Entry) -> tuple[float, float]:
    try:
        return probe(read_ref(image.ref))[1:3]
    except ImageError:
        return float("inf"), float("inf")


def _misfits(boxes: list[tuple[CellBox, tuple[float, float]]], order: str) -> int:
    def fits(box: CellBox, height: float, width: float) -> bool:
        x0, y0, x1, y1 = box.corners(order)
        return (
            -0.02 * width <= x0 < x1 <= 1.02 * width and -0.02 * height <= y0 < y1 <= 1.02 * height
        )

    return sum(not fits(box, *size) for box, size in boxes)


def settle_order(found: list[tuple[CellBox, Entry]], usual: str, table: str, source: Source) -> str:
    """For boxes whose order is not stated: the one in which most of them fit their images."""
    found = [(box, image) for box, image in found if box.order is None]
    if source.options.box_format or not found:
        return source.options.box_format or usual
    are_fractions = max(max(box.values) for box, _ in found) <= LARGEST_FRACTION
    sizes = {image: (1, 1) if are_fractions else _size(image) for image in {i for _, i in found}}
    boxes = [(box, sizes[image]) for box, image in found]
    misfits = {order: _misfits(boxes, order) for order in _ORDERS}
    best = [order for order in _ORDERS if misfits[order] == min(misfits.values())]
    order = usual if usual in best and len(boxes) < _ENOUGH_TO_TELL else best[0]
    reason = "as is usual; others fit too" if len(best) > 1 else "which fits the images best"
    source.note(f"{table}: boxes are read as {_ORDERS[order]}, {reason}. --box-format overrules.")
    return order
