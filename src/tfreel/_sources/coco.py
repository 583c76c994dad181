"""COCO's JSON: boxes, polygons and run-length masks."""

import contextlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tfreel._errors import DataError, ImageError
from tfreel._sources.finder import Finder, finder_for_annotations
from tfreel._sources.items import Item, Objects, Source
from tfreel._sources.masks import MaskFinder, add_with_mask
from tfreel._sources.text import (
    class_name,
    is_true,
    parse_coordinate,
    parse_json,
    split_in_name,
    split_of_path,
)
from tfreel._sources.tree import Entry, Tree
from tfreel._text import is_integer, listed, printable

Json = dict[str, Any]


@contextlib.contextmanager
def _reading(file: str, part: object) -> Iterator[None]:
    """Any value may be missing or of the wrong type. The message shows the entry at fault."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        shown = printable(part if isinstance(part, str) else json.dumps(part), 160)
        found = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(
            f"{file}, at {shown}: {found}. COCO needs images (id, file_name), "
            "annotations (image_id, category_id, bbox) and categories (id, name)."
        ) from None


def _id(value: Any) -> str:
    """Exporters write the same id as 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _number(value: Any) -> int:
    return int(_id(value)) if is_integer(_id(value)) else -1


def _box(annotation: Json) -> list[float]:
    box, polygons = annotation.get("bbox"), annotation.get("segmentation")
    if not box and isinstance(polygons, list) and polygons:
        xs, ys = ([float(v) for polygon in polygons for v in polygon[axis::2]] for axis in (0, 1))
        return [min(xs), min(ys), max(xs), max(ys)]
    values = [math.nan if v is None else parse_coordinate(v) for v in box or [None] * 4]
    if len(values) != 4:
        raise ValueError("bbox should be [x, y, width, height]")
    x, y, width, height = values
    return [x, y, x + width, y + height]


def _voc_extras(annotations: list[Json]) -> dict[str, list[Any]]:
    """Pascal VOC's attributes, as `tfreel unpack` writes them, if any annotation has them."""
    extras: dict[str, list[Any]] = {}
    for key in ("difficult", "truncated", "view"):
        values = [annotation.get(key) for annotation in annotations]
        if any(value is not None for value in values):
            extras[key] = values if key == "view" else [int(is_true(value)) for value in values]
    return extras


def _objects(file: str, image: Json, annotations: list[Json], names: dict[str, str]) -> Objects:
    boxes, labels = [], []
    extras: dict[str, list[Any]] = {
        key: [] for key in ("is_crowd", "area", "category_id", "annotation_id")
    }
    for annotation in annotations:
        with _reading(file, annotation):
            boxes.append(_box(annotation))
            labels.append(names.get(_id(annotation["category_id"]), ""))
            extras["is_crowd"].append(int(is_true(annotation.get("iscrowd"))))
            extras["area"].append(float(annotation.get("area") or 0))
            extras["category_id"].append(_number(annotation["category_id"]))
            extras["annotation_id"].append(_number(annotation.get("id")))
    extras |= _voc_extras(annotations)
    size = max(_number(image.get("height")), 0), max(_number(image.get("width")), 0)
    outlines = [annotation.get("segmentation") for annotation in annotations]
    return Objects(boxes, labels, size=size, extras=extras, outlines=outlines)


def _read_categories(file: str, categories: list[Json], source: Source) -> dict[str, str]:
    """Names by id. They are also added to the source's classes."""
    names: dict[str, str] = {}
    for category in categories:
        with _reading(file, category):
            key, stated = _id(category["id"]), category["name"]
            name = class_name("" if stated is None else str(stated)) or key
            if names.setdefault(key, name) != name:
                raise ValueError(f"{names[key]!r} has the same id")
    in_order = [names[key] for key in sorted(names, key=_number)]
    source.class_order = list(dict.fromkeys([*(source.class_order or ()), *in_order]))
    numbers = {name: str(number) for number, name in enumerate(source.class_order, 1)}
    if any(numbers[name] != key for key, name in names.items()):
        source.note("Classes are numbered from 1; COCO's own ids are in image/object/category_id.")
    return names


def _images_by_id(file: str, images: list[Json]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for image in images:
        with _reading(file, image):
            image["file_name"] = str(image["file_name"])
            if found.setdefault(_id(image["id"]), image) is not image:
                raise ValueError("an earlier image has the same id")
    return found


def _read_file(tree: Tree, entry: Entry, finder: Finder, source: Source, split: str | None) -> None:
    file = tree.shown(entry.path)
    content = parse_json(tree.text(entry), file)
    with _reading(file, "its top level"):
        listed_images = list(content["images"])
        annotations = list(content.get("annotations") or ())
        categories = list(content.get("categories") or ())
    names, images = _read_categories(file, categories, source), _images_by_id(file, listed_images)
    by_image = defaultdict(list)
    for annotation in annotations:
        with _reading(file, annotation):
            by_image[_id(annotation["image_id"])].append(annotation)
    masks = MaskFinder(source) if source.options.masks else None
    finder.expect(image["file_name"] for image in images.values())
    for image_id, image in images.items():
        name, own = image["file_name"].replace("\\", "/"), by_image.pop(image_id, [])
        try:
            found = finder.find(name, f"{entry.path} {split or ''}")
        except ImageError as error:
            source.skip(name, f"{error}: {entry.name} lists it", split)
            continue
        source_id = _number(image_id) if _number(image_id) >= 0 else None
        objects = _objects(file, image, own, names)
        item = Item(name, found.ref, split=split, objects=objects, source_id=source_id)
        add_with_mask(source, masks, item, found)
    for image_id, orphans in by_image.items():
        reason = f"image not listed: {len(orphans)} annotations in {entry.name} refer to it"
        source.skip(f"image id {image_id}", reason, split)
    if masks:
        masks.finish()


def read_coco(tree: Tree, files: list[Entry], source: Source, *, is_whole_folder: bool) -> None:
    source.kind, source.has_boxes = "coco", True
    if len(files) > 1:
        source.note(f"The annotations are those of {listed([entry.path for entry in files])}.")
    folders = dict.fromkeys(entry.folder for entry in files)
    finders = {folder: finder_for_annotations(tree, folder, source) for folder in folders}
    for entry in files:
        split = split_in_name(entry.stem) or split_of_path(entry.folder)
        _read_file(tree, entry, finders[entry.folder], source, split if is_whole_folder else None)
