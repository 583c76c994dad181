"""LabelMe: one JSON file an image, with the shapes that were drawn on it."""

import base64
import math
import re
from typing import Any

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._images.loading import load_indices
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.drawings import MALFORMED, Drawn, unreadable
from tfreel._sources.files.finder import image_finder
from tfreel._sources.files.layout import adding
from tfreel._sources.files.resolver import Resolver, annotated_path, image_of
from tfreel._sources.files.splits import splits_of
from tfreel._sources.files.text import class_name, parse_json, read_names
from tfreel._sources.files.tree import Entry, join
from tfreel._sources.format import Claim, Listing
from tfreel._sources.shapes import (
    LINES,
    RESERVED,
    Shape,
    ellipse,
    line_shape,
    patch_shape,
    points_shape,
)

SIGN = re.compile(r'"shapes"\s*:\s*\[|"imageData"\s*:')


def detect(listing: Listing) -> Claim | None:
    claim = listing.claim_each(listing.with_suffix(".json"), SIGN.search)
    return claim and claim._replace(also=listing.called("flags.txt"))


def _shape(drawn: dict[str, Any], size: tuple[int, int], source: SourceBuilder) -> Shape:
    label = "" if drawn["label"] is None else class_name(str(drawn["label"]))
    kind = drawn.get("shape_type") or "polygon"
    points = [(float(x), float(y)) for x, y in drawn["points"]]
    if not points:
        raise ValueError(f"the shape {label!r} has no points")
    if kind == "mask":
        patch = load_indices(base64.b64decode(drawn["mask"]))
        shape = patch_shape(label, patch, int(points[0][0]), int(points[0][1]), size)
    elif kind == "circle":
        radius = math.dist(*points)
        shape = Shape(label, ellipse(*points[0], radius, radius), is_filled=True)
    elif kind in ("point", "points"):
        shape = points_shape(label, points)
    elif kind in ("polygon", "oriented_rectangle", "rotation"):  # the last is AnyLabeling's
        shape = Shape(label, points, is_filled=True)
    elif kind in ("line", "linestrip"):
        source.note(LINES)
        shape = line_shape(label, points)
    elif kind == "rectangle":
        shape = Shape(label, points)
    else:
        raise ValueError(f"its shape_type {kind!r} is not known")
    return shape._replace(group=drawn.get("group_id"))


def _image_of(entry: Entry, content: dict[str, Any], images: Resolver) -> Entry:
    stated = str(content.get("imagePath") or "").replace("\\", "/")
    try:
        return image_of(entry, stated, images)
    except ImageError:
        if stated and (exact := images.finder.tree.get(join(entry.folder, stated))) and exact.ref:
            return exact
        if not content.get("imageData"):
            raise
    data = base64.b64decode(content["imageData"])
    name = join(entry.folder, stated.rpartition("/")[2] or entry.stem)
    return Entry(name, len(data), entry.version, data)


def _drawn(content: dict[str, Any], source: SourceBuilder) -> Drawn:
    size = int(content.get("imageHeight") or 0), int(content.get("imageWidth") or 0)
    shapes = [_shape(drawn, size, source) for drawn in content["shapes"]]
    for drawn in content["shapes"]:
        source.leave_out(name for name, is_set in (drawn.get("flags") or {}).items() if is_set)
    flags = content.get("flags") or {}
    tags = [class_name(name) for name, is_set in flags.items() if is_set]
    # With flags and no shapes, the task is to classify.
    return Drawn(shapes if shapes or not flags else None, size, tags)


def _take_class_order(listing: Listing, source: SourceBuilder) -> None:
    for entry in listing.called("labels.txt")[:1]:
        names = dict.fromkeys(read_names(listing.tree.text(entry)))
        if source.class_names <= names.keys():
            source.class_order = [name for name in names if name not in RESERVED]
            source.note(f"The classes are those of {entry.name}.")
        else:
            source.note(f"{entry.name} was not used, because it lacks some of the labels.")


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, folders = listing.tree, {entry.folder for entry in listing.require(files, "labelme")}
    finder = image_finder(tree, "", source)
    strangers = {entry.path for entry in listing.files} - {entry.path for entry in files}
    annotations = listing.named or [
        entry
        for entry in tree.walk(counts=True)
        if entry.suffix == ".json" and entry.path not in strangers
    ]
    splits, used = splits_of(folders | {entry.folder for entry in annotations}), set()
    images = Resolver(finder, map(annotated_path, annotations), are_annotations=True)
    with adding(source, finder.tree) as add:
        for entry in annotations:
            split = splits[entry.folder]
            try:
                content = parse_json(tree.text(entry), tree.shown(entry.path))
                drawn, image = _drawn(content, source), _image_of(entry, content, images)
                item = drawn.item(finder.name_of(image), image, split, source)
            except UsageError:
                raise
            except ImageError as error:
                source.skip(entry.path, str(error), split)
            except (DataError, *MALFORMED) as error:
                source.skip(entry.path, unreadable(error), split)
            else:
                used.add(image.path)
                add(item, image)
    if not listing.named:
        bare = sum(image.path not in used for image in finder.images)
        source.log.passed_over["images with no annotation file"] += bare
    _take_class_order(listing, source)
