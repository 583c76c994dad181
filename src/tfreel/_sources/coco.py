"""COCO's JSON: boxes, polygons and run-length masks."""

import math
import posixpath
from collections import defaultdict
from typing import Any

from tfreel._errors import DataError, ImageError
from tfreel._sources.items import Item, Objects, Source
from tfreel._sources.masks import MaskFinder
from tfreel._sources.text import parse_json, read_text, split_in_name, split_of_folder
from tfreel._sources.tree import Entry, Finder, Tree, image_finder
from tfreel._text import is_integer


def _number(value: Any) -> int:
    return int(value) if is_integer(str(value)) else -1


def _box(annotation: dict[str, Any]) -> list[float]:
    box = annotation.get("bbox")
    if not box and isinstance(polygons := annotation.get("segmentation"), list) and polygons:
        xs, ys = ([v for polygon in polygons for v in polygon[axis::2]] for axis in (0, 1))
        return [min(xs), min(ys), max(xs), max(ys)]
    x, y, width, height = map(float, box or [math.nan] * 4)
    return [x, y, x + width, y + height]


def _objects(image: dict[str, Any], annotations: list[Any], names: dict[str, str]) -> Objects:
    extras = {
        "is_crowd": [int(bool(int(a.get("iscrowd") or 0))) for a in annotations],
        "area": [float(a.get("area") or 0) for a in annotations],
        "category_id": [_number(a["category_id"]) for a in annotations],
        "annotation_id": [_number(a.get("id")) for a in annotations],
    }
    return Objects(
        [_box(annotation) for annotation in annotations],
        [names.get(str(annotation["category_id"]), "") for annotation in annotations],
        size=(int(image.get("height") or 0), int(image.get("width") or 0)),
        extras=extras,
        outlines=[annotation.get("segmentation") for annotation in annotations],
    )


def _read_file(
    content: Any, entry: Entry, finder: Finder, source: Source, split: str | None
) -> None:
    categories = sorted(content.get("categories", []), key=lambda category: _number(category["id"]))
    names = {str(category["id"]): str(category["name"]).strip() for category in categories}
    by_image = defaultdict(list)
    for annotation in content.get("annotations") or []:
        by_image[str(annotation["image_id"])].append(annotation)
    source.class_order = list(dict.fromkeys([*(source.class_order or ()), *names.values()]))
    if any(str(source.class_order.index(name) + 1) != number for number, name in names.items()):
        source.note("Classes are numbered from 1; COCO's own ids are in image/object/category_id.")
    masks = MaskFinder(source) if source.options.masks else None
    ids = [str(image["id"]) for image in content["images"]]
    if len(set(ids)) < len(ids):
        raise ValueError("two images have the same id")
    for image_id, image in zip(ids, content["images"], strict=True):
        name, annotations = str(image["file_name"]), by_image.pop(image_id, [])
        try:
            found = finder.find(name, f"{entry.path} {split or ''}")
        except ImageError as error:
            source.skip(name, f"{error}: {entry.name} lists it", split)
            continue
        source_id = _number(image_id) if _number(image_id) >= 0 else None
        objects = _objects(image, annotations, names)
        item = Item(
            name.replace("\\", "/"), found.ref, split=split, objects=objects, source_id=source_id
        )
        if masks:
            masks.add(item, found)
        else:
            source.add(item, found.size, found.version)
    for image_id, annotations in by_image.items():
        reason = f"image not listed: {len(annotations)} annotations in {entry.name} refer to it"
        source.skip(f"image id {image_id}", reason, split)
    if masks:
        masks.finish()


def read_coco(tree: Tree, files: list[Entry], source: Source, *, is_whole_folder: bool) -> None:
    source.kind, source.has_boxes = "coco", True
    finders: dict[str, Finder] = {}
    for entry in files:
        name = tree.shown(entry.path)
        above, last = posixpath.split(entry.folder)
        base = above if last.lower() == "annotations" else entry.folder
        if base not in finders:
            is_beside = not is_whole_folder and tree.root.name.lower() == "annotations"
            finders[base] = image_finder(
                Tree(tree.root.parent, source) if is_beside else tree, base, source
            )
        split = split_in_name(entry.stem) or split_of_folder(last) if is_whole_folder else None
        content = parse_json(read_text(tree.read(entry), source.options.encoding, name), name)
        try:
            _read_file(content, entry, finders[base], source, split)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            found = f"an entry lacks {error}" if isinstance(error, KeyError) else error
            raise DataError(
                f"{name} is not in COCO's form: {found}. It needs images (id, file_name), "
                "annotations (image_id, category_id, bbox) and categories (id, name)."
            ) from None
