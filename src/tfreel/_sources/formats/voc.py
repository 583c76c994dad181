"""Pascal VOC: one XML file an image."""

import posixpath
import re
from collections import defaultdict
from xml.etree import ElementTree

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.finder import Finder, image_finder
from tfreel._sources.files.layout import Add, adding
from tfreel._sources.files.markup import read_xml, text_at
from tfreel._sources.files.resolver import Resolver, annotated_path, image_of
from tfreel._sources.files.split_lists import image_sets
from tfreel._sources.files.splits import splits_of
from tfreel._sources.files.text import class_name, is_true, parse_coordinate
from tfreel._sources.files.tree import Entry, Tree, join
from tfreel._sources.format import Claim, Listing
from tfreel._sources.items import Item, Objects
from tfreel._sources.shapes import TURNED, around_turned

_ROOT = re.compile(r"<(\w+:)?annotation[\s>/]", re.IGNORECASE)
_OWN_TAGS = {"name", "pose", "truncated", "difficult", "bndbox", "attributes", "occluded", "type"}
_SIDES = ("xmin", "ymin", "xmax", "ymax")
VOC_CLASSES = (
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip


def detect(listing: Listing) -> Claim | None:
    claim = listing.claim_each(listing.with_suffix(".xml"), _ROOT.search)
    sets = [entry for entry in listing.files if "ImageSets" in entry.path.split("/")]
    return claim and claim._replace(also=[*sets, *listing.called("labelmap.txt")])


def _turn(element: ElementTree.Element) -> float:
    """CVAT writes the box before its rotation, and the angle among its attributes."""
    stated = {text_at(a, "name"): text_at(a, "value") for a in element.iterfind("attributes/*")}
    return parse_coordinate(stated.get("rotation") or 0)


def _box(element: ElementTree.Element, number: int, source: SourceBuilder) -> list[float]:
    try:
        box = [parse_coordinate(text_at(element, f"bndbox/{side}")) for side in _SIDES]
    except ValueError:
        raise ValueError(f"object {number} needs a number for {', '.join(_SIDES)}") from None
    if degrees := _turn(element):
        source.note(TURNED)
        return around_turned(box, degrees)
    return box


def _stated_side(root: ElementTree.Element, side: str) -> int:
    try:
        return int(parse_coordinate(text_at(root, f"size/{side}")))
    except (ValueError, OverflowError):
        return 0


def _objects(root: ElementTree.Element, source: SourceBuilder) -> Objects:
    found = root.findall("object")
    source.leave_out(part.tag for element in found for part in element if part.tag not in _OWN_TAGS)
    return Objects(
        boxes=[_box(element, number, source) for number, element in enumerate(found, 1)],
        names=[class_name(text_at(element, "name")) for element in found],
        size=(_stated_side(root, "height"), _stated_side(root, "width")),
        extras={
            "difficult": [int(is_true(text_at(element, "difficult"))) for element in found],
            "truncated": [int(is_true(text_at(element, "truncated"))) for element in found],
            "view": [text_at(element, "pose") or "Unspecified" for element in found],
        },
    )


class _Collection:
    """Annotations with their images, ImageSets and masks, such as one year of VOCdevkit."""

    def __init__(
        self, tree: Tree, base: str, splits: dict[str, str | None], source: SourceBuilder
    ) -> None:
        """`splits` are those that the names of the folders tell."""
        self._tree, self._base, self._splits, self._source = tree, base, splits, source
        options, mask_folder = source.options, join(base, "SegmentationClass")
        self._finder: Finder = image_finder(tree, base, source)
        if not self._finder.images and not options.images:  # they lie further up
            above = tree if base else Tree(tree.root.parent, source)
            self._finder = image_finder(above, "", source)
        has_masks = options.wants_masks and tree.get(mask_folder)
        self._masks = tree.below(mask_folder) if has_masks else None
        task = "Segmentation" if options.wants_masks else "Main"
        self._sets = image_sets(tree, base, task, self._finder.knows, splits.values())
        self._used: set[str] = set()
        self._add_item: Add

    def read(self, files: list[Entry]) -> None:
        self._images = Resolver(self._finder, map(annotated_path, files), are_annotations=True)
        self._listed = Resolver(self._finder, self._sets)
        with adding(self._source, self._finder.tree, self._masks) as self._add_item:
            self._read(files)

    def _read(self, files: list[Entry]) -> None:
        annotated = set()
        for entry in files:
            name = self._listed_name(entry)
            annotated.add(name)
            if self._sets and name not in self._sets:
                self._source.log.passed_over["annotations that no ImageSets list names"] += 1
            else:
                self._read_annotation(entry, self._sets.get(name) or self._splits[entry.folder])
        for name, split in self._sets.items():
            if name not in annotated:
                self._add_without_objects(name, split)
        self._count_unused({entry.stem for entry in files})

    def _listed_name(self, entry: Entry) -> str:
        """ImageSets give the path below Annotations, or the stem alone."""
        below = entry.folder.removeprefix(self._base).strip("/").partition("/")[2]
        return path if (path := join(below, entry.stem)) in self._sets else class_name(entry.stem)

    def _read_annotation(self, entry: Entry, split: str | None) -> None:
        tree, source = self._tree, self._source
        try:
            name = tree.shown(entry.path)
            root = read_xml(tree.read(entry), source.options.encoding, name, "annotation")
            objects = _objects(root, source)
            image = image_of(entry, text_at(root, "filename"), self._images)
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
            image = self._listed.find(name)
        except ImageError as error:
            self._source.skip(name, f"{error}: ImageSets lists it", split)
        else:
            self._source.note(
                "Images in ImageSets without an annotation are kept, with no objects."
            )
            self._add(image, Objects([], []), split)

    def _add(self, image: Entry, objects: Objects, split: str | None) -> None:
        self._used.add(image.path)
        self._add_item(Item(image.name, image.ref, split=split, objects=objects), image)

    def _count_unused(self, annotated: set[str]) -> None:
        folders = {posixpath.dirname(path) for path in self._used}
        self._source.log.passed_over["images with no annotation file"] += sum(
            image.folder in folders and image.path not in self._used and image.stem not in annotated
            for image in self._finder.images
        )


def _base_of(entry: Entry) -> str:
    """The folder that holds the file's Annotations folder; the top, if it is in none."""
    folders = entry.folder.split("/")
    names = [name.lower() for name in folders]
    return "/".join(folders[: names.index("annotations")]) if "annotations" in names else ""


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, source.has_boxes = listing.tree, True
    by_base = defaultdict(list)
    for entry in listing.named or tree.walk(counts=True):
        if entry.suffix == ".xml":
            by_base[_base_of(entry)].append(entry)
    if not by_base:
        raise UsageError(f"{tree.root} holds no XML annotations.")
    splits = splits_of({entry.folder for own in by_base.values() for entry in own})
    for base, own in by_base.items():
        _Collection(tree, base, splits, source).read(own)
    is_pascal = source.has_masks and source.class_names <= set(VOC_CLASSES)
    if is_pascal and source.options.wants_masks and not source.class_order:
        source.class_order = list(VOC_CLASSES)
