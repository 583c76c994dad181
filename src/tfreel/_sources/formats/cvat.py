"""CVAT for images: one XML file, with the shapes and tags of every image."""

import re
from collections import Counter
from functools import partial
from xml.etree.ElementTree import Element, ParseError

import numpy as np

from tfreel._errors import DataError, UsageError
from tfreel._images.probe import check_pixel_count
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.drawings import Drawing, Drawn, read_drawings
from tfreel._sources.files.markup import read_xml, text_at
from tfreel._sources.files.splits import split_of_folder
from tfreel._sources.files.text import class_name, is_true, parse_coordinate
from tfreel._sources.files.tree import Entry, Tree
from tfreel._sources.format import Claim, Listing, start_of
from tfreel._sources.shapes import (
    LINES,
    TURNED,
    Point,
    Shape,
    corners_of,
    ellipse,
    line_shape,
    patch_shape,
    points_shape,
    turned,
)

_ROOT = re.compile(r"<annotations[\s>]")
_NOT_SHAPES = ("tag", "attribute")


def detect(listing: Listing) -> Claim | None:
    files = [entry for entry in listing.with_suffix(".xml")[:64] if _ROOT.search(start_of(entry))]
    return Claim(files, listing.image_count) if files else None


def _numbers(element: Element, *names: str) -> list[float]:
    return [parse_coordinate(element.attrib[name]) for name in names]


def _points(element: Element) -> list[Point]:
    pairs = (pair.split(",") for pair in element.attrib["points"].split(";") if pair.strip())
    return [(float(x), float(y)) for x, y in pairs]


def _visibility(element: Element) -> int:
    return 0 if is_true(element.get("outside")) else 1 if is_true(element.get("occluded")) else 2


def _mask(element: Element, label: str, size: tuple[int, int]) -> Shape:
    """Run lengths go along the rows of the mask's box, and begin with one of zeros."""
    left, top, width, height = map(int, _numbers(element, "left", "top", "width", "height"))
    counts = [int(count) for count in element.attrib["rle"].split(",")]
    check_pixel_count(height, width)
    if sum(counts) != height * width or min(counts) < 0:
        raise ValueError("its run lengths do not add up to its size")
    patch = (np.arange(len(counts)) % 2).astype(np.uint8).repeat(counts).reshape(height, width)
    return patch_shape(label, patch, left, top, size)


def _shape(element: Element, size: tuple[int, int], source: SourceBuilder) -> Shape:
    label, kind = class_name(element.get("label", "")), element.tag
    if kind == "mask":
        return _mask(element, label, size)
    if kind == "skeleton":
        parts = element.findall("points")
        return Shape(
            label, points={p.attrib["label"]: (*_points(p)[0], _visibility(p)) for p in parts}
        )
    if kind == "points":
        return points_shape(label, _points(element), _visibility(element))
    if kind == "polyline":
        source.note(LINES)
        return line_shape(label, _points(element))
    if kind == "box":
        corners = corners_of(_numbers(element, "xtl", "ytl", "xbr", "ybr"))
    elif kind == "ellipse":
        corners = ellipse(*_numbers(element, "cx", "cy", "rx", "ry"))
    elif kind == "cuboid":
        names = [f"{side}{face}" for side in ("tl", "tr", "bl", "br") for face in "12"]
        corners = [_numbers(element, f"x{name}", f"y{name}") for name in names]
    else:
        corners = _points(element)
    if degrees := parse_coordinate(element.get("rotation") or 0):
        source.note(TURNED)
        corners = turned(corners, degrees)
    return Shape(label, corners, is_filled=kind in ("polygon", "ellipse"))


def _drawn(image: Element, has_shapes: bool, source: SourceBuilder) -> Drawn:
    size = int(image.get("height") or 0), int(image.get("width") or 0)
    shapes, has_points = [], image.find(".//points") is not None
    boxes = Counter((box.get("group_id"), box.get("label")) for box in image.iterfind("box"))
    elements = [element for element in image if element.tag not in _NOT_SHAPES]
    if source.options.wants_masks:
        elements.sort(key=lambda element: int(element.get("z_order") or 0))
    for element in elements:
        group = element.get("group_id")
        shape = _shape(element, size, source)
        # Boxes that are grouped stay objects of their own, unlike the parts of an outline.
        is_part = element.tag != "box" or (has_points and boxes[group, element.get("label")] == 1)
        group = group if is_part and group != "0" else None
        shapes.append(
            shape._replace(group=group, is_loose=shape.is_loose or bool(group and shape.points))
        )
    source.leave_out(attribute.get("name", "") for attribute in image.iter("attribute"))
    tags = [class_name(tag.get("label", "")) for tag in image.iterfind("tag")]
    return Drawn(shapes if has_shapes else None, size, tags)


def _drawings(tree: Tree, source: SourceBuilder, entry: Entry) -> list[Drawing]:
    file = tree.shown(entry.path)
    try:
        root = read_xml(tree.read(entry), source.options.encoding, file, "annotations")
    except UsageError:
        raise
    except (ParseError, ValueError, LookupError) as error:
        raise DataError(f"{file} is not CVAT's XML: {error}. Export it again.") from None
    if root.find("track") is not None:
        raise UsageError(f"{file} is CVAT for video. Export the task as CVAT for images instead.")
    labels = (label for label in root.iterfind("meta//label") if label.find("parent") is None)
    names = [class_name(text_at(label, "name")) for label in labels]
    images = root.findall("image")
    used = (class_name(element.get("label", "")) for image in images for element in image)
    source.add_classes(filter(None, [*names, *used]))
    # A skeleton's points come in the order in which they were drawn, so the task's is taken.
    parts = (label for label in root.iterfind("meta//label") if label.find("parent") is not None)
    if root.find("image/skeleton") is not None:
        source.point_names |= dict.fromkeys(text_at(label, "name") for label in parts)
    has_shapes = any(element.tag not in _NOT_SHAPES for image in images for element in image)
    drawings = []
    for image in images:
        subset = image.get("subset", "")
        split = split_of_folder(subset) or (subset if subset.lower() != "default" else "")
        read = partial(_drawn, image, has_shapes, source)
        drawings.append(Drawing(image.get("name", ""), read, split))
    return drawings


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    read_drawings(listing, files, source, partial(_drawings, listing.tree, source))
