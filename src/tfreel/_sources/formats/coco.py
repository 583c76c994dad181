"""COCO's JSON: boxes, polygons, run-length masks, keypoints and captions."""

import contextlib
import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import msgspec

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._images.patches import from_outline
from tfreel._json import MAX_DEPTH, load_json
from tfreel._schema.kinds import Sequence, Text
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.finder import Finder, finder_for_annotations
from tfreel._sources.files.layout import Add, adding
from tfreel._sources.files.resolver import Resolver
from tfreel._sources.files.splits import splits_of_files
from tfreel._sources.files.text import class_name, is_true, parse_coordinate, parse_json
from tfreel._sources.files.tree import HEAD_SIZE, Entry, Tree
from tfreel._sources.format import Claim, Listing, start_of
from tfreel._sources.items import Item, Objects
from tfreel._sources.shapes import TURNED, around_turned, extent
from tfreel._text import distinct, is_integer, listed, printable

Described = dict[str, Any]

_KEY = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[\s*[{\]]')
# Of a folder's files, those of the first task that it has are read.
_LATER_TASKS = ("keypoints", "captions", "stuff", "^labels_", "image_info", "panoptic")
_OWN_KEYS = {
    "id", "image_id", "category_id", "bbox", "segmentation", "area", "iscrowd", "keypoints",
    "num_keypoints", "attributes", "difficult", "truncated", "view", "ignore",
    "file_name", "height", "width", "license", "coco_url", "flickr_url", "date_captured",
}  # fmt: skip
_CAPTION = "caption"


def _is_coco(entry: Entry) -> bool:
    """Categories alone make no dataset, but the rest of a long file is not looked at here."""
    text = start_of(entry)
    keys = set(_KEY.findall(text)) if text.lstrip().startswith("{") else set()
    return "images" in keys or bool(keys and (entry.size > HEAD_SIZE or '"image_id"' in text))


def _task(entry: Entry) -> int:
    return next((n for n, task in enumerate(_LATER_TASKS, 1) if re.search(task, entry.name)), 0)


def detect(listing: Listing) -> Claim | None:
    by_folder = defaultdict(list)
    for entry in listing.with_suffix(".json"):
        by_folder[entry.folder].append(entry)
    found = [entry for entries in by_folder.values() for entry in entries[:64] if _is_coco(entry)]
    first = min(map(_task, found), default=0)
    files = [entry for entry in found if _task(entry) == first]
    lists = [entry for entry in found if "image_info" in entry.name]
    return Claim(files, listing.image_count, also=lists) if files else None


class _File(msgspec.Struct):
    """Annotations are parsed image by image: all at once, they take six times the file."""

    images: msgspec.Raw
    annotations: list[msgspec.Raw] | None = None
    categories: msgspec.Raw = msgspec.Raw(b"[]")


class _Owner(msgspec.Struct):
    image_id: Any


@dataclass(slots=True)
class _Reading:
    """Any value may be missing or of the wrong type. The message shows the entry at fault."""

    file: str
    part: object

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if error and isinstance(
            error, ValueError | TypeError | LookupError | AttributeError | OverflowError
        ):
            shown = printable(
                self.part if isinstance(self.part, str) else json.dumps(self.part), 160
            )
            found = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DataError(
                f"{self.file}, at {shown}: {found}. COCO needs images (id, file_name), "
                "annotations (image_id, category_id, bbox) and categories (id, name)."
            ) from None


def _id(value: Any) -> str:
    """Exporters write the same id as 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _number(value: Any) -> int:
    if type(value) is int and abs(value) < 10**18:
        return value
    return int(_id(value)) if is_integer(_id(value)) else -1


def _points(annotation: Described, names: list[str]) -> dict[str, tuple[float, ...]]:
    if not (stated := annotation.get("keypoints")):
        return {}
    values = [float(v) for part in stated for v in (part if isinstance(part, list) else [part])]
    if len(values) % 3:
        raise ValueError("keypoints should hold x, y and a visibility for each point")
    count = len(values) // 3
    # A category's names may fall short, as when they were left out.
    names = names if len(names) >= count else list(map(str, range(count)))
    return {names[n]: tuple(values[3 * n : 3 * n + 3]) for n in range(count)}


def _outline(annotation: Described) -> Any:
    outline = annotation.get("segmentation")
    return [] if outline == [[]] else outline


def _box(annotation: Described, source: SourceBuilder) -> list[float]:
    box = annotation.get("bbox")
    outline = None if box else _outline(annotation)
    if not box and isinstance(outline, list) and outline:
        xs, ys = ([float(v) for polygon in outline for v in polygon[axis::2]] for axis in (0, 1))
        return [min(xs), min(ys), max(xs), max(ys)]
    if not box and isinstance(outline, dict):
        with contextlib.suppress(ImageError):
            return from_outline(outline, 0, 0).box
    if not box and (known := [point for point in _points(annotation, []).values() if point[2]]):
        return extent(known)
    try:
        values = list(map(float, box or ()))
    except (ValueError, TypeError):
        values = [math.nan if v is None else parse_coordinate(v) for v in box or ()]
    values = values or [math.nan] * 4
    if len(values) != 4:
        oriented = ". Five numbers are an oriented box, which tfreel does not read"
        raise ValueError("bbox should be [x, y, width, height]" + oriented * (len(values) == 5))
    x, y, width, height = values
    attributes = annotation.get("attributes")
    # CVAT writes the box before its rotation, and the angle among its attributes.
    if isinstance(attributes, dict):
        source.leave_out(key for key, value in attributes.items() if value and key != "rotation")
        if degrees := float(attributes.get("rotation") or 0):
            source.note(TURNED)
            return around_turned([x, y, x + width, y + height], degrees)
    return [x, y, x + width, y + height]


def _voc_extras(annotations: list[Described]) -> dict[str, list[Any]]:
    """Pascal VOC's attributes, as `tfreel unpack` writes them, if any annotation has them."""
    extras: dict[str, list[Any]] = {}
    for key in ("difficult", "truncated", "view"):
        values = [annotation.get(key) for annotation in annotations]
        if values.count(None) < len(values):
            extras[key] = values if key == "view" else [int(is_true(value)) for value in values]
    return extras


def _class_names(file: str, categories: list[Described]) -> dict[str, str]:
    """By id, in order."""
    names: dict[str, str] = {}
    for category in categories:
        with _Reading(file, category):
            key, stated = _id(category["id"]), category["name"]
            name = class_name("" if stated is None else str(stated)) or key
            if names.setdefault(key, name) != name:
                raise ValueError(f"{names[key]!r} has the same id")
    # Roboflow lists the project itself as category 0, often under the name of its one class.
    is_project = any(c.get("supercategory") == names.get("0", ()) for c in categories)
    keys = [key for key in sorted(names, key=_number) if not (is_project and key == "0")]
    own = dict(zip(keys, distinct(names[key] for key in keys), strict=True))
    return {key: own.get(key, names[key]) for key in sorted(names, key=_number)}


def _images_by_id(file: str, images: list[Described]) -> dict[str, Described]:
    found: dict[str, Described] = {}
    for image in images:
        with _Reading(file, image):
            if "file_name" not in image and "coco_url" in image:  # LVIS
                image["file_name"] = "/".join(image["coco_url"].split("/")[-2:])
            image["file_name"] = str(image["file_name"])
            if found.setdefault(_id(image["id"]), image) is not image:
                raise ValueError("an earlier image has the same id")
    return found


def _load(tree: Tree, entry: Entry) -> tuple[list[Described], list[Any], list[Described]]:
    """The images, annotations and categories."""
    with contextlib.suppress(msgspec.DecodeError, ValueError, TypeError, RecursionError):
        content = msgspec.json.decode(tree.read(entry), type=_File)
        images, categories = (
            list(load_json(bytes(v))) for v in (content.images, content.categories)
        )
        return images, content.annotations or [], categories
    # Python's parser takes what the standard forbids, such as NaN, and names the place of a fault.
    file = tree.shown(entry.path)
    loose = parse_json(tree.text(entry), file)
    with _Reading(file, "its top level"):
        annotations, categories = (list(loose.get(k) or ()) for k in ("annotations", "categories"))
        return list(loose["images"]), annotations, categories


class _Reader:
    """Of one file."""

    def __init__(self, tree: Tree, entry: Entry, source: SourceBuilder) -> None:
        self._entry, self._source, self._file = entry, source, tree.shown(entry.path)
        images, annotations, categories = _load(tree, entry)
        self._names = _class_names(self._file, categories)
        self._point_names = {
            _id(category["id"]): distinct(map(str, category["keypoints"]))
            for category in categories
            if isinstance(category.get("keypoints"), list)
        }
        # `tfreel unpack` writes the pairs that the names do not tell.
        orders = (category["flip_order"] for category in categories if "flip_order" in category)
        source.flip_order = next(orders, source.flip_order)
        self._images = _images_by_id(self._file, images)
        self._by_image = defaultdict(list)
        owner_of = msgspec.json.Decoder(_Owner).decode
        for annotation in annotations:
            try:
                image_id = owner_of(annotation).image_id
            except (msgspec.DecodeError, ValueError, TypeError):
                with _Reading(self._file, parsed := self._parsed(annotation)):
                    image_id = parsed["image_id"]
            self._by_image[_id(image_id)].append(annotation)
        if annotations and "segments_info" in self._parsed(annotations[0]):
            raise UsageError(
                f"{self._file} is COCO panoptic, which tfreel does not read. "
                "Name a file of instances instead."
            )
        keys = {key for annotation in annotations[:100] for key in self._parsed(annotation)}
        self._has_captions = _CAPTION in keys and "bbox" not in keys
        self._own_keys = _OWN_KEYS | ({_CAPTION} if self._has_captions else set())
        placed = (
            self._parsed(a).keys() & {"bbox", "segmentation", "keypoints"} for a in annotations
        )
        self._has_tags = bool(annotations) and not self._has_captions and not any(placed)

    def _parsed(self, annotation: Any) -> Any:
        if not isinstance(annotation, msgspec.Raw):
            return annotation
        text = bytes(annotation)
        if text.count(b"[") + text.count(b"{") < MAX_DEPTH:
            try:
                return msgspec.json.decode(text)  # which takes a third of the time
            except msgspec.DecodeError:
                pass
        with _Reading(self._file, "an annotation"):
            return load_json(text)

    def _declare(self) -> None:
        source = self._source
        if self._has_captions:
            source.caption_key = _CAPTION
            return source.fields.declare(_CAPTION, Sequence(Text()), self._file)
        source.has_boxes |= not self._has_tags
        source.add_classes(self._names.values())
        numbers = {name: str(number) for number, name in enumerate(source.class_order or (), 1)}
        if source.has_boxes and any(numbers[name] != key for key, name in self._names.items()):
            source.note(
                "Classes are numbered from 1; COCO's own ids are in image/object/category_id."
            )

    def _objects(self, image: Described, annotations: list[Described]) -> Objects:
        boxes, labels, points = [], [], []
        extras: dict[str, list[Any]] = {
            key: [] for key in ("is_crowd", "area", "category_id", "annotation_id")
        }
        for annotation in annotations:
            with _Reading(self._file, annotation):
                category = _id(annotation["category_id"])
                boxes.append(_box(annotation, self._source))
                labels.append(self._names.get(category, ""))
                points.append(_points(annotation, self._point_names.get(category, [])))
                # Evaluation treats a region to ignore as it treats a crowd.
                is_crowd = is_true(annotation.get("iscrowd")) or is_true(annotation.get("ignore"))
                extras["is_crowd"].append(int(is_crowd))
                extras["area"].append(float(annotation.get("area") or math.nan))
                extras["category_id"].append(_number(annotation["category_id"]))
                extras["annotation_id"].append(_number(annotation.get("id")))
        extras |= _voc_extras(annotations)
        size = max(_number(image.get("height")), 0), max(_number(image.get("width")), 0)
        outlines = list(map(_outline, annotations))
        return Objects(boxes, labels, size=size, extras=extras, outlines=outlines, points=points)

    def _item(self, image: Described, annotations: list[Described], item: Item) -> Item:
        own_keys = self._own_keys
        for entry in (image, *annotations):
            if not entry.keys() <= own_keys:
                self._source.leave_out(k for k, v in entry.items() if v and k not in own_keys)
        if self._has_captions:
            texts = [str(a.get(_CAPTION) or "") for a in annotations]
            return item._replace(fields={_CAPTION: texts})
        if self._has_tags:
            with _Reading(self._file, annotations):
                tags = tuple(dict.fromkeys(self._names[_id(a["category_id"])] for a in annotations))
            return item._replace(label=tags[0] if len(tags) == 1 else tags or None)
        number = _number(image["id"])
        objects = self._objects(image, annotations)
        return item._replace(objects=objects, source_id=number if number >= 0 else None)

    def _add_exported(
        self,
        image: Described,
        annotations: list[Described],
        file: Entry,
        tree: Tree,
        split: str | None,
    ) -> None:
        export = self._source.export
        first, *others = export.pictures
        files = {column: tree.get(str(image.get(column))) for column in others}
        named = [
            own | {"label": self._names.get(_id(own.get("category_id")))} for own in annotations
        ]
        row = image | {"objects": named, "source_id": image.get("source_id", image["id"])}
        export.add(
            row, {first: file} | {c: own for c, own in files.items() if own}, split, self._source
        )

    def read(self, finder: Finder, add: Add, split: str | None) -> None:
        entry, source = self._entry, self._source
        if not source.export:
            self._declare()
        images = Resolver(finder, (image["file_name"] for image in self._images.values()))
        for image_id, image in self._images.items():
            name, own = image["file_name"].replace("\\", "/"), self._by_image.pop(image_id, [])
            try:
                found = images.find(name, f"{entry.path} {split or ''}")
            except ImageError as error:
                source.skip(name, f"{error}: {entry.name} lists it", split)
                continue
            annotations = list(map(self._parsed, own))
            if source.export:
                self._add_exported(image, annotations, found, finder.tree, split)
            else:
                add(self._item(image, annotations, Item(name, found.ref, split=split)), found)
        for image_id, orphans in self._by_image.items():
            reason = f"image not listed: {len(orphans)} annotations in {entry.name} refer to it"
            source.skip(f"image id {image_id}", reason, split)


def _undivided(tree: Tree, splits: dict[Entry, str | None]) -> list[Entry]:
    """The files, such as all.json or trainval.json, from which the splits beside them were made."""

    def names_in(entry: Entry) -> set[tuple[str, str]]:
        images = _images_by_id(tree.shown(entry.path), _load(tree, entry)[0]).values()
        return {(entry.folder, image["file_name"]) for image in images}

    wholes = [entry for entry, split in splits.items() if split in (None, "trainval")]
    parts = [entry for entry in splits if entry not in wholes]
    if not wholes or len({splits[entry] for entry in parts}) < 2:
        return []
    divided = set().union(*map(names_in, parts))
    return [entry for entry in wholes if names_in(entry) <= divided]


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, files = listing.tree, listing.require(files, "coco")
    splits = dict(zip(files, splits_of_files([e.path for e in files]).values(), strict=True))
    for entry in _undivided(tree, splits):
        source.note(f"{entry.path} is left out, because the splits hold all of its images.")
        files = [file for file in files if file != entry]
    if len(files) > 1:
        source.note(f"The annotations are those of {listed([entry.path for entry in files])}.")
    folders = dict.fromkeys(entry.folder for entry in files)
    finders = {folder: finder_for_annotations(tree, folder, source) for folder in folders}
    with adding(source, finders[files[0].folder].tree) as add:
        for entry in files:
            split = None if listing.named else splits[entry]
            _Reader(tree, entry, source).read(finders[entry.folder], add, split)
