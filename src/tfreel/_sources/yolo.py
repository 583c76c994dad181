"""YOLO: one text file an image, described by data.yaml or by Darknet's obj.data."""

import posixpath
import re
from typing import Any

from tfreel._errors import DataError, ImageError
from tfreel._images.probe import has_image_extension
from tfreel._schema.descriptions import with_placeholders
from tfreel._sources.items import Item, Objects, Source
from tfreel._sources.text import parse_coordinate, read_names, read_text, split_of_folder
from tfreel._sources.tree import Entry, Finder, Tree, image_finder, join

_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "test": "test"}
_NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels")


def _text(tree: Tree, entry: Entry, source: Source) -> str:
    return read_text(tree.read(entry), source.options.encoding, tree.shown(entry.path))


def _settings(tree: Tree, entry: Entry, source: Source) -> dict[str, Any]:
    text = _text(tree, entry, source)
    if entry.suffix == ".data":
        pairs = (line.partition("=") for line in text.split("\n"))
        return {key.strip(): value.strip() for key, _, value in pairs}
    import yaml

    # Windows paths in double quotes would be read as escapes.
    text = re.sub(
        r'(?m)^((?:path|train|val|valid|test):\s*".*)$', lambda m: m[1].replace("\\", "/"), text
    )
    try:
        # The base loader keeps every value as text, so a class called "no" or "007" stays that.
        settings = yaml.load(text.expandtabs(2), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        found = " ".join(str(error).replace('in "<unicode string>",', "at").split())[:200]
        raise DataError(f"{tree.shown(entry.path)} is not YAML: {found}") from None
    return settings if isinstance(settings, dict) else {}


def _locate(tree: Tree, base: str, stated: str) -> Entry | None:
    """Stated paths were mostly written for another folder, so their ends are tried too."""
    parts = [part for part in stated.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    swapped = [{"valid": "val", "val": "valid"}.get(part, part) for part in parts]
    tails = (join(base, *path[start:]) for start in range(len(parts)) for path in (parts, swapped))
    return next(filter(None, map(tree.get, [*tails, join(base, stated)])), None)


def _class_names(tree: Tree, base: str, stated: Any, source: Source) -> list[str] | None:
    if isinstance(stated, dict) and all(
        key.isdecimal() and isinstance(n, str) for key, n in stated.items()
    ):
        return with_placeholders({int(number): name for number, name in stated.items()})
    if isinstance(stated, list) and all(isinstance(name, str) for name in stated):
        return stated
    if stated and not isinstance(stated, str):
        raise DataError(f"{tree.shown(base)}: `names` should be a list, or numbers with names.")
    found = _locate(tree, base, stated) if stated else None
    found = found or next((entry for entry in tree.survey if entry.name in _NAME_FILES), None)
    return read_names(_text(tree, found, source)) if found and found.ref else None


def _images(
    tree: Tree, base: str, stated: Any, split: str, finder: Finder, source: Source
) -> list[Entry]:
    found = []
    for path in stated if isinstance(stated, list) else [stated]:
        entry = _locate(tree, base, path) if isinstance(path, str) else None
        if entry is None:
            source.note(
                f"The {split} images were not found at {path!r:.200}, so that split is left out."
            )
        elif entry.ref is None:
            found += [e for e in tree.walk(entry.path, counts=True) if has_image_extension(e.name)]
        else:
            for name in read_names(_text(tree, entry, source)):
                try:
                    found.append(finder.find(name, split))
                except ImageError as error:
                    source.skip(name, f"{error}: {entry.name} lists it", split)
    return found


def _label_file(tree: Tree, image: Entry) -> Entry | None:
    head, found, tail = f"/{image.folder}/".rpartition("/images/")
    folders = [f"{head}/labels/{tail}".strip("/")] * bool(found) + [image.folder, "../labels"]
    return next(filter(None, (tree.get(join(f, f"{image.stem}.txt")) for f in folders)), None)


def _objects(text: str, names: list[str] | None) -> Objects:
    boxes, labels = [], []
    for number, line in enumerate(text.split("\n"), 1):
        cells = line.split() if len(line.split()) > 1 else line.strip().split(",")
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            label, *values = (parse_coordinate(cell.strip(",;")) for cell in cells)
        except ValueError:
            raise ValueError(f"line {number} holds something other than numbers") from None
        if len(values) in (4, 5):  # a fifth is a confidence
            x, y, width, height = values[:4]
            boxes.append([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        elif len(values) >= 6 and len(values) % 2 == 0:
            boxes.append([min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])])
        else:
            raise ValueError(f"line {number} is neither a class with a box, nor with a polygon")
        if not label.is_integer() or label < 0 or (names and label >= len(names)):
            raise ValueError(f"line {number} has class {label:g}, which is not among the names")
        labels.append(names[int(label)] if names else str(int(label)))
    return Objects(boxes, labels, fractions=True)


def read_yolo(tree: Tree, config: Entry | None, source: Source) -> None:
    source.kind, source.has_boxes = "yolo", True
    base, settings = (config.folder, _settings(tree, config, source)) if config else ("", {})
    names = _class_names(tree, base, settings.get("names"), source)
    source.class_order, source.is_numbered = names, names is None
    if isinstance(root := settings.get("path"), str) and (entry := _locate(tree, base, root)):
        base = entry.path
    finder = image_finder(tree, base, source)
    by_split: dict[str | None, list[Entry]] = {
        split: _images(tree, base, settings[key], split, finder, source)
        for key, split in _SPLIT_KEYS.items()
        if settings.get(key)
    }
    for image in () if by_split else finder.images:
        split = next(filter(None, map(split_of_folder, image.folder.split("/"))), None)
        by_split.setdefault(split, []).append(image)
    seen, bare = set(), 0
    for split, images in by_split.items():
        for image in images:
            if image.path in seen:
                source.passed_over["images that an earlier split already holds"] += 1
                continue
            seen.add(image.path)
            labels = _label_file(tree, image)
            bare += labels is None
            try:
                objects = _objects(_text(tree, labels, source) if labels else "", names)
            except (ValueError, DataError) as error:
                source.skip(
                    labels.path if labels else image.path, f"unreadable annotation: {error}", split
                )
                continue
            name = posixpath.relpath(image.path, base or ".")
            source.add(
                Item(name, image.ref, split=split, objects=objects), image.size, image.version
            )
    if bare:
        source.note(f"Images with no label file are kept with no objects, as YOLO does: {bare:,}.")
