"""Pascal VOC: one XML file an image."""

import posixpath
import re
from collections import defaultdict
from xml.etree import ElementTree

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._sources.finder import Finder, image_finder, only_one
from tfreel._sources.items import Item, Objects, Source
from tfreel._sources.masks import MaskFinder, add_with_mask
from tfreel._sources.text import (
    ambiguous_encoding,
    class_name,
    is_true,
    parse_coordinate,
    read_names,
    readings,
    split_of_path,
)
from tfreel._sources.tree import Entry, Tree, join

_DECLARATION = re.compile(r"""\s*<\?xml[^>]*\?>""")
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w-]+)""")
_BARE_AMPERSAND = re.compile(r"&(?!\w+;|#\d+;|#x[0-9a-fA-F]+;)")
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_SETS = ("train", "val", "valid", "test", "trainval")  # trainval takes only what is left
VOC_CLASSES = (
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip


def _parse(text: str) -> ElementTree.Element:
    if "<!ENTITY" in text:
        raise ValueError("it declares entities, which annotations never need")
    text = _BARE_AMPERSAND.sub("&amp;", _DECLARATION.sub("", text, count=1))
    root = ElementTree.fromstring(text)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"its root is <{root.tag}>, not <annotation>")
    return root


def _declared_encoding(data: bytes) -> str | None:
    """None also where an editor has saved the file as UTF-8 and left the declaration."""
    match = _DECLARED_ENCODING.match(data)
    if not match or match[1].lower().startswith(b"utf"):
        return None
    declared = match[1].decode()
    try:
        as_utf8 = data.decode()
    except UnicodeDecodeError:
        return declared
    # A few GBK characters are valid UTF-8 too. A wrong reading breaks letters into more.
    is_right = not data.isascii() and len(data.decode(declared, "replace")) == len(as_utf8)
    return declared if is_right else None


def _root(data: bytes, encoding: str | None, name: str) -> ElementTree.Element:
    encoding = encoding or _declared_encoding(data)
    texts = readings(data, encoding, name)
    roots = [_parse(text) for text in texts.values()]
    # Often only an unused <path> holds the letters on which encodings differ.
    if len({tuple(e.text for e in root.iterfind("object/name")) for root in roots}) > 1:
        raise ambiguous_encoding(texts, name)
    return roots[0]


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _box(element: ElementTree.Element, number: int) -> list[float]:
    try:
        return [parse_coordinate(_text(element, f"bndbox/{side}")) for side in _SIDES]
    except ValueError:
        raise ValueError(f"object {number} needs a number for {', '.join(_SIDES)}") from None


def _stated_side(root: ElementTree.Element, side: str) -> int:
    try:
        return int(parse_coordinate(_text(root, f"size/{side}")))
    except (ValueError, OverflowError):
        return 0


def _objects(root: ElementTree.Element) -> Objects:
    found = root.findall("object")
    return Objects(
        boxes=[_box(element, number) for number, element in enumerate(found, 1)],
        names=[class_name(_text(element, "name")) for element in found],
        size=(_stated_side(root, "height"), _stated_side(root, "width")),
        extras={
            "difficult": [int(is_true(_text(element, "difficult"))) for element in found],
            "truncated": [int(is_true(_text(element, "truncated"))) for element in found],
            "view": [_text(element, "pose") or "Unspecified" for element in found],
        },
    )


def _image_sets(tree: Tree, base: str, task: str) -> dict[str, str]:
    """The split of each image, by its stem."""
    splits: dict[str, str] = {}
    for name in _SETS:
        paths = (join(base, "ImageSets", folder, f"{name}.txt") for folder in (task, "Main", ""))
        if entry := next(filter(None, map(tree.get, paths)), None):
            for line in read_names(tree.text(entry)):
                stated = re.sub(r"\s+(-1|0|1)$", "", line).replace("\\", "/")
                stem = re.sub(r"(?i)\.(jpe?g|png|xml)$", "", stated)
                splits.setdefault(stem, "train" if name == "trainval" else name)
    return splits


class _Collection:
    """Annotations with their images, ImageSets and masks, such as one year of VOCdevkit."""

    def __init__(self, tree: Tree, base: str, source: Source) -> None:
        self._tree, self._base, self._source = tree, base, source
        options, mask_folder = source.options, join(base, "SegmentationClass")
        self._finder: Finder = image_finder(tree, base, source)
        if not self._finder.images and not options.images:  # they lie further up
            above = tree if base else Tree(tree.root.parent, source)
            self._finder = image_finder(above, "", source)
        has_masks = options.masks or (options.wants_masks and tree.get(mask_folder))
        self._masks = MaskFinder(source, tree, mask_folder) if has_masks else None
        self._sets = _image_sets(tree, base, "Segmentation" if options.wants_masks else "Main")
        self._used: set[str] = set()

    def read(self, files: list[Entry]) -> None:
        annotated = set()
        for entry in files:
            name = self._listed_name(entry)
            annotated.add(name)
            if self._sets and name not in self._sets:
                self._source.passed_over["annotations that no ImageSets list names"] += 1
            else:
                self._read_annotation(entry, self._sets.get(name) or split_of_path(entry.folder))
        for name, split in self._sets.items():
            if name not in annotated:
                self._add_without_objects(name, split)
        self._count_unused({entry.stem for entry in files})
        if self._masks:
            self._masks.finish()

    def _listed_name(self, entry: Entry) -> str:
        """ImageSets give the path below Annotations, or the stem alone."""
        below = entry.folder.removeprefix(self._base).strip("/").partition("/")[2]
        return path if (path := join(below, entry.stem)) in self._sets else class_name(entry.stem)

    def _image_of(self, entry: Entry, stated: str) -> Entry:
        # Renaming a pair of files leaves the old name inside the XML, so its own comes first.
        found = self._finder.annotated_by(entry, entry.stem)
        if len(found) != 1 and stated:
            found = self._finder.annotated_by(entry, stated) or found
        return only_one(found)

    def _read_annotation(self, entry: Entry, split: str | None) -> None:
        tree, source = self._tree, self._source
        try:
            root = _root(tree.read(entry), source.options.encoding, tree.shown(entry.path))
            objects, image = _objects(root), self._image_of(entry, _text(root, "filename"))
        except UsageError:
            raise
        except ImageError as error:
            source.skip(entry.path, str(error), split)
        except (ElementTree.ParseError, DataError, ValueError, LookupError) as error:
            source.skip(entry.path, f"unreadable annotation: {error}", split)
        else:
            self._add(image, objects, split)

    def _add_without_objects(self, name: str, split: str) -> None:
        try:
            image = self._finder.find(name)
        except ImageError as error:
            self._source.skip(name, f"{error}: ImageSets lists it", split)
        else:
            self._source.note(
                "Images in ImageSets without an annotation are kept, with no objects."
            )
            self._add(image, Objects([], []), split)

    def _add(self, image: Entry, objects: Objects, split: str | None) -> None:
        self._used.add(image.path)
        item = Item(image.name, image.ref, split=split, objects=objects)
        add_with_mask(self._source, self._masks, item, image)

    def _count_unused(self, annotated: set[str]) -> None:
        folders = {posixpath.dirname(path) for path in self._used}
        self._source.passed_over["images with no annotation file"] += sum(
            image.folder in folders and image.path not in self._used and image.stem not in annotated
            for image in self._finder.images
        )


def _base_of(entry: Entry) -> str:
    """The folder that holds the file's Annotations folder; the top, if it is in none."""
    folders = entry.folder.split("/")
    names = [name.lower() for name in folders]
    return "/".join(folders[: names.index("annotations")]) if "annotations" in names else ""


def read_voc(tree: Tree, source: Source, only: Entry | None) -> None:
    source.kind, source.has_boxes = "voc", True
    by_base = defaultdict(list)
    for entry in [only] if only else tree.walk(counts=True):
        if entry.suffix == ".xml":
            by_base[_base_of(entry)].append(entry)
    if not by_base:
        raise UsageError(f"{tree.root} holds no XML annotations.")
    for base, files in by_base.items():
        _Collection(tree, base, source).read(files)
    is_pascal = source.has_masks and source.class_names <= set(VOC_CLASSES)
    if is_pascal and source.options.wants_masks and not source.class_order:
        source.class_order = list(VOC_CLASSES)
