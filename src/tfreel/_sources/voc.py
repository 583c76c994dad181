"""Pascal VOC: one XML file an image."""

import posixpath
import re
from xml.etree import ElementTree

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._sources.items import Item, Objects, Source
from tfreel._sources.masks import MaskFinder
from tfreel._sources.text import parse_coordinate, read_text, readings, split_of_folder
from tfreel._sources.tree import Entry, Tree, image_finder, join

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


def _root(data: bytes, encoding: str | None, name: str) -> ElementTree.Element:
    declared = _DECLARED_ENCODING.match(data)
    if not encoding and declared and not declared[1].lower().startswith(b"utf"):
        try:
            data.decode()  # an editor may have saved it as UTF-8 and left the declaration
        except UnicodeDecodeError:
            encoding = declared[1].decode()
    roots = [_parse(text) for text in readings(data, encoding, name).values()]
    # Often only an unused <path> holds the letters on which encodings differ.
    if len({tuple(e.text for e in root.iterfind("object/name")) for root in roots}) > 1:
        read_text(data, encoding, name)  # raises, naming the choices
    return roots[0]


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _objects(root: ElementTree.Element) -> Objects:
    found = root.findall("object")
    boxes = []
    for number, element in enumerate(found, 1):
        try:
            boxes.append([parse_coordinate(_text(element, f"bndbox/{side}")) for side in _SIDES])
        except ValueError:
            raise ValueError(
                f"object {number} needs a number for each of {', '.join(_SIDES)}"
            ) from None
    try:
        height, width = (
            int(parse_coordinate(_text(root, f"size/{s}"))) for s in ("height", "width")
        )
    except (ValueError, OverflowError):
        height = width = 0
    extras: dict[str, list[object]] = {
        flag: [int(_text(element, flag).lower() in ("1", "true")) for element in found]
        for flag in ("difficult", "truncated")
    }
    extras["view"] = [_text(element, "pose") or "Unspecified" for element in found]
    return Objects(
        boxes, [_text(element, "name") for element in found], False, (height, width), extras
    )


def _image_sets(tree: Tree, base: str, source: Source, task: str) -> dict[str, str]:
    splits: dict[str, str] = {}
    for name in _SETS:
        paths = (join(base, "ImageSets", folder, f"{name}.txt") for folder in (task, "Main", ""))
        if entry := next(filter(None, map(tree.get, paths)), None):
            text = read_text(tree.read(entry), source.options.encoding, tree.shown(entry.path))
            for line in filter(None, map(str.strip, text.split("\n"))):
                splits.setdefault(
                    re.sub(r"\s+(-1|0|1)$", "", line), "train" if name == "trainval" else name
                )
    return splits


def _split_of(entry: Entry) -> str | None:
    return next(filter(None, map(split_of_folder, entry.folder.split("/"))), None)


def read_voc(tree: Tree, source: Source, only: Entry | None) -> None:
    source.kind, source.has_boxes = "voc", True
    options = source.options
    files = (
        [only] if only else [entry for entry in tree.walk(counts=True) if entry.suffix == ".xml"]
    )
    if not files:
        raise UsageError(f"{tree.root} holds no XML annotations.")
    folder, last = posixpath.split(files[0].folder)
    is_one_year = len({posixpath.dirname(entry.folder) for entry in files}) == 1
    base = folder if last.lower() == "annotations" and is_one_year else ""
    finder = image_finder(tree, base, source)
    if not finder.images and not options.images:  # the annotations' own folder was named
        finder = image_finder(Tree(tree.root.parent, source), "", source)
    masks = None
    if options.masks or (options.wants_masks and tree.get(join(base, "SegmentationClass"))):
        masks = MaskFinder(source, tree, join(base, "SegmentationClass"))
    sets = _image_sets(tree, base, source, "Segmentation" if options.wants_masks else "Main")

    def add(item: Item, image: Entry, version: object) -> None:
        if masks:
            masks.add(item, image)
        else:
            source.add(item, image.size, version)

    used = set()
    for entry in files:
        split = sets.get(entry.stem) or _split_of(entry)
        if sets and entry.stem not in sets:
            source.passed_over["annotations that no ImageSets list names"] += 1
            continue
        try:
            root = _root(tree.read(entry), options.encoding, tree.shown(entry.path))
            objects, stated = _objects(root), _text(root, "filename")
            # Renaming a pair of files leaves the old name inside the XML, so its own comes first.
            own = finder.candidates(entry.stem, entry.folder)
            is_settled = len(own) == 1 or not stated or not finder.candidates(stated, entry.folder)
            image = finder.find(entry.stem if is_settled else stated, entry.folder)
        except ImageError as error:
            source.skip(entry.path, str(error), split)
        except (ElementTree.ParseError, DataError, ValueError, LookupError) as error:
            if isinstance(error, UsageError):
                raise
            source.skip(entry.path, f"unreadable annotation: {error}", split)
            used.update(image.path for image in finder.candidates(entry.stem, entry.folder))
        else:
            used.add(image.path)
            add(Item(image.name, image.ref, split=split, objects=objects), image, image.version)
    annotated = {entry.stem for entry in files}
    for name, split in sets.items():
        if name in annotated:
            continue
        try:
            image = finder.find(name)
        except ImageError as error:
            source.skip(name, f"{error}: ImageSets lists it", split)
            continue
        used.add(image.path)
        source.note("Images that ImageSets lists without an annotation are kept, with no objects.")
        add(Item(image.name, image.ref, split=split, objects=Objects([], [])), image, image.version)
    folders = {posixpath.dirname(path) for path in used}
    unused = [
        e
        for e in finder.images
        if e.folder in folders and e.path not in used and e.stem not in annotated
    ]
    source.passed_over["images with no annotation file"] += len(unused)
    if masks:
        masks.finish()
        if options.wants_masks and not source.class_order:
            is_pascal = source.class_names <= set(VOC_CLASSES)
            source.class_order = list(VOC_CLASSES) if is_pascal else None
