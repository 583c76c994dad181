"""YOLO: one text file an image, described by data.yaml or by Darknet's obj.data."""

import posixpath
import re
from typing import Any

from tfreel._errors import DataError, ImageError
from tfreel._images.probe import has_image_extension
from tfreel._schema.descriptions import with_placeholders
from tfreel._sources.finder import Finder, image_finder
from tfreel._sources.items import Item, Objects, Source
from tfreel._sources.masks import MaskFinder, add_with_mask
from tfreel._sources.text import class_name, parse_coordinate, read_names, split_of_path
from tfreel._sources.tree import Entry, Tree, join

_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "test": "test"}
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_IMAGE_FOLDER = re.compile(r"(.*)/(?:jpeg)?images/(.*)", re.IGNORECASE)


def _settings(tree: Tree, entry: Entry) -> dict[str, Any]:
    text = tree.text(entry).replace("\u00a0", " ")  # as pasted from a web page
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
        raise DataError(f"{tree.shown(entry.path)} is not YAML: {found}. Mend it there.") from None
    return settings if isinstance(settings, dict) else {}


def _locate(tree: Tree, base: str, stated: str) -> Entry | None:
    """Stated paths were mostly written for another folder, so their ends are tried too."""
    parts = [part for part in stated.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    swapped = [{"valid": "val", "val": "valid"}.get(part, part) for part in parts]
    tails = (join(base, *path[start:]) for start in range(len(parts)) for path in (parts, swapped))
    return next(filter(None, map(tree.get, [*tails, join(base, stated)])), None)


def _class_names(tree: Tree, base: str, stated: Any, config: str) -> list[str] | None:
    if not stated or isinstance(stated, str):
        found = _locate(tree, base, stated) if stated else None
        found = found or next((e for e in tree.survey if e.name.lower() in _NAME_FILES), None)
        names = read_names(tree.text(found)) if found and found.ref else []
        return names or None
    pairs = list(enumerate(stated) if isinstance(stated, list) else stated.items())
    if not all(re.fullmatch("[0-9]{1,5}", str(n)) and isinstance(name, str) for n, name in pairs):
        raise DataError(f"{config}: `names` should be a list, or numbers with names.")
    return with_placeholders({int(n): class_name(name) or str(n) for n, name in pairs})


def _images(base: str, stated: Any, split: str, finder: Finder, source: Source) -> list[Entry]:
    """A split is a folder, a text file of paths, or several of those."""
    tree, found = finder.tree, []
    for path in stated if isinstance(stated, list) else [stated]:
        entry = _locate(tree, base, path) if isinstance(path, str) else None
        if entry is None:
            source.note(f"The {split} images are not at {path!r:.200}, so they are left out.")
        elif entry.ref is None:
            found += [e for e in tree.walk(entry.path, counts=True) if has_image_extension(e.name)]
        else:
            names = read_names(tree.text(entry))
            finder.expect(names)
            for name in names:
                try:
                    found.append(finder.find(name, split))
                except ImageError as error:
                    source.skip(name, f"{error}: {entry.name} lists it", split)
    return found


def _splits(
    settings: dict[str, Any], base: str, finder: Finder, source: Source
) -> dict[str | None, list[Entry]]:
    found: dict[str | None, list[Entry]] = {}
    for key, split in _SPLIT_KEYS.items():
        if settings.get(key) and not source.options.images:
            found[split] = _images(base, settings[key], split, finder, source)
    if not any(found.values()):
        for image in finder.images:
            found.setdefault(split_of_path(image.folder), []).append(image)
    return found


def _label_file(tree: Tree, image: Entry) -> Entry | None:
    folders = [image.folder, join("labels", image.folder), join("../labels", image.folder)]
    if match := _IMAGE_FOLDER.fullmatch(f"/{image.folder}/"):
        folders[:0] = [f"{match[1]}/{name}/{match[2]}".strip("/") for name in ("labels", "Labels")]
    paths = (join(folder, image.stem + suffix) for suffix in (".txt", ".TXT") for folder in folders)
    return next(filter(None, map(tree.get, paths)), None)


def _box(values: list[float], has_keypoints: bool) -> list[float]:
    if len(values) in (4, 5) or (has_keypoints and len(values) > 4):  # a fifth is a confidence
        x, y, width, height = values[:4]
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    if len(values) < 6 or len(values) % 2:
        raise ValueError("it is neither a class with a box, nor one with a polygon")
    xs, ys = values[::2], values[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def _objects(text: str, names: list[str] | None, has_keypoints: bool) -> Objects:
    boxes, labels = [], []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        cells = line.split() if len(line.split()) > 1 else line.split(",")
        try:
            label, *values = (parse_coordinate(cell.strip(",;")) for cell in cells)
            boxes.append(_box(values, has_keypoints))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        if not label.is_integer() or label < 0 or (names and label >= len(names)):
            raise ValueError(f"line {number} has class {label:g}, which is not among the names")
        labels.append(names[int(label)] if names else str(int(label)))
    return Objects(boxes, labels, fractions=True)


def _count_label_files_without_image(tree: Tree, used: set[str], source: Source) -> None:
    folders = {f for f in map(posixpath.dirname, used) if "labels" in f.lower().split("/")}
    source.passed_over["label files with no image"] += sum(
        entry.suffix == ".txt" and entry.path not in used and entry.name not in _NAME_FILES
        for folder in folders
        for entry in tree.children(folder)
    )


def read_yolo(tree: Tree, config: Entry | None, source: Source) -> None:
    source.kind, source.has_boxes = "yolo", True
    base, settings = (config.folder, _settings(tree, config)) if config else ("", {})
    names = _class_names(
        tree, base, settings.get("names"), tree.shown(config.path if config else "")
    )
    source.class_order, source.is_numbered = names, names is None
    if names is None:
        source.note("No class names were found, so the classes are called by their numbers.")
    if has_keypoints := "kpt_shape" in settings:
        source.note("The keypoints are not stored; their boxes are.")
    if isinstance(root := settings.get("path"), str) and (entry := _locate(tree, base, root)):
        base = entry.path
    finder = image_finder(tree, base, source)
    masks = MaskFinder(source) if source.options.masks else None
    seen, label_paths = set(), set()
    for split, images in _splits(settings, base, finder, source).items():
        for image in images:
            if image.path in seen:
                source.passed_over["images that an earlier split already holds"] += 1
                continue
            seen.add(image.path)
            labels = _label_file(tree, image)
            if labels:
                label_paths.add(labels.path)
            try:
                objects = _objects(tree.text(labels) if labels else "", names, has_keypoints)
            except (ValueError, DataError) as error:
                source.skip((labels or image).path, f"unreadable annotation: {error}", split)
            else:
                item = Item(finder.name_of(image), image.ref, split=split, objects=objects)
                add_with_mask(source, masks, item, image)
    if masks:
        masks.finish()
    if seen and not label_paths:
        raise DataError(
            f"No image under {tree.shown(base)} has a label file. Those of images/a.jpg are "
            "labels/a.txt or images/a.txt."
        )
    _count_label_files_without_image(tree, label_paths, source)
    if (bare := len(seen) - len(label_paths)) > 0:
        source.note(f"Images with no label file are kept with no objects, as YOLO does: {bare:,}.")
