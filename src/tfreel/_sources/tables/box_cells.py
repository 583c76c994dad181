"""How boxes are written in a table: under which names, within one cell, and in which order."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tfreel._errors import ImageError, UsageError
from tfreel._images.probe import probe
from tfreel._sources.builder import LARGEST_FRACTION, SourceBuilder
from tfreel._sources.files.text import NUMBER, class_name, parse_coordinate
from tfreel._sources.files.tree import Entry
from tfreel._sources.refs import read_ref
from tfreel._sources.shapes import around_turned
from tfreel._sources.tables.cells import structure_in, text_of
from tfreel._sources.tables.table import LABEL_COLUMNS, plain_name

UNNAMED = "object"
BOX_COLUMN = re.compile(r"(.*_)?(b?box(es)?|bounding_?box(es)?|rects?)(_.*)?|objects")
BOX_LABELS = (
    *LABEL_COLUMNS, "labelname", "label_name", "name", "categories", "classes", "box_labels",
    "rectanglelabels",
)  # fmt: skip
_PREFIX = re.compile(r"^(bbox|box|bb|rect)(?=.)")
_CORNERS = [
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("left", "top", "right", "bottom"),
    *(
        tuple(form.format(axis=axis, corner=corner) for corner in pair for axis in "xy")
        for pair in (
            ("min", "max"), ("tl", "br"), ("start", "end"), ("topleft", "bottomright"),
            ("upperleftcorner", "lowerrightcorner"),
        )
        for form in ("{corner}{axis}", "{axis}{corner}")
    ),
]  # fmt: skip
SIZED = "sized"  # x, y, width and height, where x and y may be a corner or the centre
_MIDDLE = (
    ("cx", "cy"), ("xc", "yc"), ("xcenter", "ycenter"), ("centerx", "centery"),
    ("xcentre", "ycentre"), ("centrex", "centrey"), ("xmid", "ymid"),
)  # fmt: skip
_SIZES = (("w", "h"), ("width", "height"))
_HEADERS = [
    *((corners, "xyxy") for corners in _CORNERS),
    *((("x", "y", *size), SIZED) for size in _SIZES),
    *(((*corners[:2], *size), "xywh") for size in _SIZES for corners in _CORNERS),
    *(((*middle, *size), "cxcywh") for size in _SIZES for middle in _MIDDLE),
]
_GROUP = re.compile(rf"({NUMBER}),({NUMBER}),({NUMBER}),({NUMBER})(?:,([^\s,]+))?")
_ORDERS = {
    "xyxy": "x0, y0, x1, y1", "xywh": "x, y, width, height", "cxcywh": "centre, width, height",
}  # fmt: skip
JUDGED_BOXES = 200
_ENOUGH_TO_TELL = 12  # fewer boxes may fit another order by chance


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
        }[usual if self.order in (None, SIZED) else self.order]
        return around_turned(box, self.turn) if self.turn else box


def _letters(names: Sequence[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", name.lower()) for name in names]


def has_further_points(names: Sequence[str]) -> bool:
    """Then x1, y1, x2 and y2 are no box, but a part of a polygon or of some landmarks."""
    plain = set(_letters(names))
    has_more = {"x0", "y0"} <= plain or {"x3", "y3"} <= plain
    return has_more and {"x1", "y1", "x2", "y2"} <= plain and "xmin" not in plain


def sides_among(names: Sequence[str]) -> Sides | None:
    plain = _letters(names)
    # bbox_width is the box's, even if width stands before it.
    found = {name: plain.index(name) for name in plain}
    found |= {_PREFIX.sub("", name): n for n, name in enumerate(plain) if _PREFIX.match(name)}
    if has_further_points(names):
        return None
    for wanted, order in _HEADERS:
        if all(name in found for name in wanted):
            return Sides([found[name] for name in wanted], order)
    return None


def _listed_box(value: Any) -> CellBox | None:
    if not (isinstance(value, list | tuple) and len(value) == 4):
        return None
    is_box = all(isinstance(v, int | float) or re.fullmatch(NUMBER, str(v)) for v in value)
    return CellBox(list(map(float, value))) if is_box else None


def _under(described: dict[Any, Any], names: Iterable[str]) -> Any:
    plain = {plain_name(str(key)): value for key, value in described.items()}
    return next((plain[name] for name in names if plain.get(name) is not None), None)


def name_in(value: Any) -> str | None:
    value = value[0] if isinstance(value, list) and value else value
    value = int(value) if isinstance(value, float) and value.is_integer() else value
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
    box = _described_box(inner) if isinstance(inner, dict) else _listed_box(inner)
    return box._replace(name=name) if box else None


def one_box_in(cell: Any) -> CellBox | None:
    value = structure_in(cell)
    if isinstance(value, str) and re.fullmatch(
        rf"[\[(\s]*{NUMBER}([\s,;]+{NUMBER}){{3}}[\])\s]*", value
    ):
        return CellBox(list(map(float, re.findall(NUMBER, value))))
    if isinstance(value, dict):
        return _described_box(value)
    return _listed_box(value)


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


def keys_left_out(cell: Any) -> set[str]:
    """What a cell says of its boxes' outlines, points and other properties."""
    value = structure_in(cell)
    described = [
        part for part in (value if isinstance(value, list) else [value]) if isinstance(part, dict)
    ]
    names = {str(key) for part in described for key, said in part.items() if said}
    sides = sides_among(ordered := sorted(names))
    names -= {ordered[column] for column in sides.columns} if sides else set()
    known = (*BOX_LABELS, "id", "area")
    return {n for n in names if plain_name(n) not in known and not BOX_COLUMN.fullmatch(n)}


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


def settle_order(
    found: list[tuple[CellBox, Entry]],
    usual: str,
    table: str,
    source: SourceBuilder,
    *,
    is_stated: bool = False,
) -> str:
    """For boxes whose order is not stated: the one in which most of them fit their images.

    Where the format's custom `is_stated`, that order is kept if it fits.
    """
    found = [(box, image) for box, image in found if box.order in (None, SIZED)]
    if source.options.box_format or not found:
        return source.options.box_format or usual
    are_fractions = max(max(box.values) for box, _ in found) <= LARGEST_FRACTION
    sizes = {image: (1, 1) if are_fractions else _size(image) for image in {i for _, i in found}}
    boxes = [(box, sizes[image]) for box, image in found]
    misfits = {order: _misfits(boxes, order) for order in _ORDERS}
    fewest = min(misfits.values())
    if found[0][0].order == SIZED:
        # Boxes may overhang, so only a clear difference overrules the usual meaning.
        is_clear = len(boxes) >= _ENOUGH_TO_TELL and 5 * misfits["xywh"] > len(boxes)
        if not is_clear or 5 * misfits["cxcywh"] >= misfits["xywh"] - 1:
            source.decide(box_format="xywh")
            return "xywh"
        misfits, fewest = {"cxcywh": 0}, 0
    if fewest > max(1, len(boxes) / 3):
        raise UsageError(
            f"{table}: in no usual order do the numbers make boxes that fit their images. If they "
            "are boxes, name their order with --box-format."
        )
    best = [order for order, count in misfits.items() if count == fewest]
    order = usual if usual in best and (is_stated or len(boxes) < _ENOUGH_TO_TELL) else best[0]
    source.decide(box_format=order)
    reason = "as is usual; others fit too" if len(best) > 1 else "which fits the images best"
    source.note(f"{table}: boxes are read as {_ORDERS[order]}, {reason}. --box-format overrules.")
    return order
