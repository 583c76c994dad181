"""YOLO: one text file an image, described by data.yaml or by Darknet's obj.data."""

import contextlib
import posixpath
import re
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._schema.label_maps import with_placeholders
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files import yolo_rows
from tfreel._sources.files.class_files import read_class_file
from tfreel._sources.files.finder import image_finder
from tfreel._sources.files.layout import adding
from tfreel._sources.files.resolver import Resolver
from tfreel._sources.files.split_lists import split_lists
from tfreel._sources.files.splits import split_and_rest, split_of_folder, splits_of
from tfreel._sources.files.text import class_name, read_names
from tfreel._sources.files.tree import Entry, Tree, join
from tfreel._sources.format import Claim, Listing, start_of
from tfreel._sources.items import Item
from tfreel._text import distinct, is_integer, listed

_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_IMAGE_FOLDER = re.compile(r"(.*)/(?:jpeg)?images/(.*)", re.IGNORECASE)
_NAMES_KEY = re.compile(r"(?mi)^[ \t]*\W?(names|nc)\W?\s*[:=]")
_DATA_KEY = re.compile(r"(?mi)^[ \t]*\W?(train|names)\W?\s*[:=]")
_CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
_NAME_LIST = re.compile(r"(kpt_)?names *: *[\n\[{]")
_QUOTED_PATH = re.compile(r'"[^"\n\\]*\\[^"\n]*"')
_JUDGED_FILES = 200


def detect(listing: Listing) -> Claim | None:
    configs = listing.with_suffix(*_CONFIG_SUFFIXES)
    configs = [entry for entry in configs if listing.named or _NAMES_KEY.search(start_of(entry))]
    texts = listing.with_suffix(".txt")
    in_labels = [entry for entry in texts if "labels" in entry.folder.lower().split("/")]
    named_so = [] if listing.named else [*listing.beside_images(".txt"), *in_labels]
    rows = listing.claim_each(list(dict.fromkeys(named_so)), yolo_rows.ROW.match)
    if not configs:
        return rows and Claim([], rows.labelled, also=[*rows.files, *listing.called(*_NAME_FILES)])
    # A folder of classes for Ultralytics may have a data.yaml too, which then explains little.
    labelled, weight = (listing.image_count, rows.weight) if rows else (1, 1)
    # A model's settings have `nc` too.
    configs = [entry for entry in configs if _DATA_KEY.search(start_of(entry))] or configs[:1]
    depth = configs[0].path.count("/")
    return Claim([e for e in configs if e.path.count("/") == depth], labelled, weight, also=texts)


def _settings(tree: Tree, entry: Entry) -> dict[str, Any]:
    text = tree.text(entry).replace("\u00a0", " ")  # as pasted from a web page
    if entry.suffix == ".data":
        pairs = (line.partition("=") for line in text.split("\n"))
        return {key.strip().lower(): value.strip() for key, _, value in pairs}
    import yaml

    # Windows paths in double quotes would be read as escapes.
    text = "".join(
        block if _NAME_LIST.match(block) else _QUOTED_PATH.sub(_with_slashes_if_a_path, block)
        for block in re.split(r"(?m)^(?=\w+ *:)", text)
    )
    try:
        # The base loader keeps every value as text, so a class called "no" or "007" stays that.
        settings = yaml.load(text.expandtabs(2), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        found = " ".join(str(error).replace('in "<unicode string>",', "at").split())[:200]
        raise DataError(f"{tree.shown(entry.path)} is not YAML: {found}. Mend it there.") from None
    items = settings.items() if isinstance(settings, dict) else ()
    return {str(key).lower(): value for key, value in items}


def _with_slashes_if_a_path(match: re.Match[str]) -> str:
    """PyYAML itself writes names that are not ASCII as escapes."""
    is_name = "\\" not in re.sub(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})", "", match[0])
    return match[0] if is_name else match[0].replace("\\", "/")


def _shown(value: Any) -> str:
    """Aliases let a few lines of YAML stand for a list of any size."""
    return f"{value!r:.200}" if isinstance(value, str) else reprlib.Repr().repr1(value, 2)


def _locate(tree: Tree, base: str, stated: str) -> Entry | None:
    """As it is stated. Failing that by its end, since it was often written for another folder."""
    stated = stated.replace("\\", "/")
    parts = [part for part in stated.split("/") if part not in ("", ".", "..")]
    swapped = [{"valid": "val", "val": "valid"}.get(part, part) for part in parts]
    tails = (join(base, *path[start:]) for start in range(len(parts)) for path in (parts, swapped))
    return next(filter(None, map(tree.get, [tree.within(join(base, stated)), *tails])), None)


def _label_file(tree: Tree, image: Entry) -> Entry | None:
    folders = [image.folder, join("labels", image.folder), join("../labels", image.folder)]
    if match := _IMAGE_FOLDER.fullmatch(f"/{image.folder}/"):
        folders[:0] = [f"{match[1]}/{name}/{match[2]}"[1:] for name in ("labels", "Labels")]
    paths = (join(folder, image.stem + suffix) for suffix in (".txt", ".TXT") for folder in folders)
    return next(filter(None, map(tree.get, paths)), None)


def _split_and_stem(entry: Entry) -> tuple[str | None, str]:
    split = split_and_rest(entry.folder)[0]
    return split and _SPLIT_KEYS.get(split, split), entry.stem


def _label_files(tree: Tree, images: Iterable[Entry], source: SourceBuilder) -> dict[Entry, Entry]:
    """By image. Those that are not where YOLO looks may be elsewhere, in the same split.

    Once some are in place, that is only as labels/valid beside labels/train: other rows may be
    predictions, or belong to other images of the same names.
    """
    usual = {image: _label_file(tree, image) for image in images}
    found = {image: labels for image, labels in usual.items() if labels}
    served = {entry.folder for pair in found.items() for entry in pair}
    homes = {posixpath.dirname(labels.folder) for labels in found.values()} - {""}
    bare, elsewhere = defaultdict(list), defaultdict(list)
    for image in (image for image in usual if image.folder not in served):
        bare[_split_and_stem(image)].append(image)
    for entry in tree.walk() if bare else ():
        is_free = entry.folder not in served and "runs" not in entry.folder.split("/")
        if is_free and entry.suffix == ".txt" and (key := _split_and_stem(entry)) in bare:
            home, name = posixpath.split(entry.folder)
            if not found or (home in homes and split_of_folder(name)):
                elsewhere[key].append(entry)
    for key, (labels, *rivals) in elsewhere.items():
        is_rows = not labels.size or yolo_rows.ROW.match(start_of(labels))
        if is_rows and not rivals and len(bare[key]) == 1:
            found[bare[key][0]] = labels
            source.note(f"The labels of {bare[key][0].folder}/ are those in {labels.folder}/.")
    return found


class _Reader:
    def __init__(self, tree: Tree, config: Entry | None, source: SourceBuilder) -> None:
        self._tree, self._source = tree, source
        self._home = config.folder if config else ""
        self._settings = _settings(tree, config) if config else {}
        self._config = tree.shown(config.path if config else "")
        root = self._settings.get("path")
        found = _locate(tree, self._home, root) if isinstance(root, str) else None
        self._base = found.path if found else self._home
        self._finder = image_finder(tree, self._base, source)
        if not config:
            by_folder = splits_of({image.folder for image in self._finder.images})
            lists = split_lists(tree, "", self._finder.knows, by_folder.values())
            self._settings = {split: f"{split}.txt" for split in lists}
        self._images = self._all_images()
        self._labels = _label_files(tree, self._images, source)

    def _listed_images(self, entry: Entry, split: str) -> Iterator[Entry]:
        tree, finder = self._tree, self._finder
        names = [name.replace("\\", "/") for name in read_names(tree.text(entry))]
        images = Resolver(finder, names)
        for name in names:
            # Ultralytics starts ./a.jpg from the list's folder.
            own = tree.get(join(entry.folder, name)) if name.startswith(("./", "../")) else None
            try:
                found = own or finder.exact(name) or tree.get(join(entry.folder, name))
                found = found or images.find(name, f"{split} {entry.folder}")
                yield found._replace(path=tree.within(found.path))
            except ImageError as error:
                self._source.skip(name, f"{error}: {entry.name} lists it", split)

    def _images_at(self, stated: Any, split: str) -> Iterator[Entry]:
        """A split is a folder, a text file of paths, or several of those."""
        for path in stated if isinstance(stated, list) else [stated]:
            entry = _locate(self._tree, self._base, path) if isinstance(path, str) else None
            if entry is None:
                self._source.note(f"The {split} images are not at {_shown(path)}.")
            elif entry.ref is None:
                files = self._tree.walk(entry.path, counts=True)
                yield from (file for file in files if has_image_extension(file.name))
            else:
                yield from self._listed_images(entry, split)

    def _all_images(self) -> dict[Entry, str | None]:
        """Each with its split."""
        found: dict[Entry, str | None] = {}
        for key, split in _SPLIT_KEYS.items():
            if self._settings.get(key) and not self._source.options.images:
                for image in self._images_at(self._settings[key], split):
                    if image in found:
                        self._source.log.passed_over[
                            "images that an earlier split already holds"
                        ] += 1
                    found.setdefault(image, split)
        if found or self._source.log.skipped:
            return found
        splits = splits_of({image.folder for image in self._finder.images})
        return {image: splits[image.folder] for image in self._finder.images}

    def _some_rows(self) -> list[yolo_rows.Row]:
        rows = []
        for image in list(self._images)[:: len(self._images) // _JUDGED_FILES + 1]:
            if labels := self._labels.get(image):
                with contextlib.suppress(ValueError, DataError):
                    rows += yolo_rows.rows_of(self._tree.text(labels))
        return rows

    def _names_in(self, entry: Entry | None, rows: list[yolo_rows.Row]) -> dict[int, str] | None:
        file = read_class_file(self._tree.text(entry) if entry and entry.ref else "")
        if file.numbered and file.counts_up and {row.label for row in rows} <= file.numbered.keys():
            return dict(sorted(file.numbered.items()))
        return dict(enumerate(file.lines)) or None

    def _names_by_folder(
        self, rows: list[yolo_rows.Row], usual: dict[int, str] | None
    ) -> dict[str, dict[int, str]]:
        """LabelImg writes a file of classes into each folder, in the order that they were used."""
        found = {}
        folders = () if self._settings.get("names") else (e.folder for e in self._labels.values())
        for folder in dict.fromkeys(folders):
            places = folder, posixpath.dirname(folder)
            paths = (join(place, name) for place in places for name in _NAME_FILES)
            if entry := next(filter(None, map(self._tree.get, paths)), None):
                found[folder] = self._names_in(entry, rows) or {}
        # A file that is only the start of the usual one was saved before more classes were used.
        found = {f: own for f, own in found.items() if not own.items() <= (usual or {}).items()}
        if any(not (usual or {}).items() <= own.items() for own in found.values()):
            self._source.note(
                f"The class numbers of {listed(found)} follow their own files of classes."
            )
        return found

    def _class_names(self, rows: list[yolo_rows.Row]) -> dict[int, str] | None:
        tree, stated = self._tree, self._settings.get("names")
        problem = f"{self._config}: `names` should be a list, or numbers with names, as `0: cat`."
        if stated and not isinstance(stated, str):
            pairs = list(enumerate(stated) if isinstance(stated, list) else stated.items())
            if not all(re.fullmatch("[0-9]{1,8}", str(n)) and isinstance(v, str) for n, v in pairs):
                raise DataError(problem)
            names = with_placeholders({int(n): class_name(name) or str(n) for n, name in pairs})
            return dict(enumerate(distinct(names)))
        found = _locate(tree, self._home, stated) if stated else None
        found = found or next((e for e in tree.survey if e.name.lower() in _NAME_FILES), None)
        if stated and not (found or "." in stated or self._source.options.has_class_names):
            raise DataError(problem)
        return self._names_in(found, rows)

    def _whole_numbers(self, key: str) -> list[int] | None:
        stated = self._settings.get(key)
        if stated and not (
            isinstance(stated, list) and all(isinstance(n, str) and is_integer(n) for n in stated)
        ):
            raise DataError(f"{self._config}: `{key}` should be a list of whole numbers.")
        return list(map(int, stated)) if stated else None

    def _point_shape(self, rows: list[yolo_rows.Row]) -> yolo_rows.PointShape | None:
        stated, source = self._whole_numbers("kpt_shape"), self._source
        if stated and (len(stated) != 2 or stated[1] not in (2, 3) or not 0 < stated[0] <= 10_000):
            raise DataError(f"{self._config}: `kpt_shape` should be [points, 2] or [points, 3].")
        guessed = None if stated else yolo_rows.guess_points(rows)
        if guessed and guessed[1] == 2 and len(rows) < 10:
            guessed = None  # so few polygons may fit by chance
        if guessed and guessed[1] == 2:
            raise UsageError(
                f"The rows under {self._tree.root} may be polygons, or boxes with keypoints. For "
                f"keypoints, add `kpt_shape: {list(guessed)}` to data.yaml; else `kpt_shape: []`."
            )
        if guessed:
            source.note(f"There is no kpt_shape, but each row has {guessed[0]} keypoints.")
        if not (shape := stated or guessed):
            return None
        named = self._settings.get("kpt_names")
        named = next(iter(named.values()), None) if isinstance(named, dict) else named
        is_named = isinstance(named, list) and [*map(type, named)] == [str] * shape[0]
        names = distinct(map(str, named if is_named else range(shape[0])))  # type: ignore[arg-type]
        source.point_names = dict.fromkeys(names)
        source.flip_order = order = self._whole_numbers("flip_idx")
        if order and sorted(order) != list(range(shape[0])):
            raise DataError(f"{self._config}: `flip_idx` should list each of the points once.")
        return yolo_rows.PointShape(names, shape[1])

    def read(self) -> None:
        tree, source, sample = self._tree, self._source, self._some_rows()
        names = self._class_names(sample)
        by_folder = self._names_by_folder(sample, names)
        order = [name for own in (names, *by_folder.values()) for name in (own or {}).values()]
        shape = None if self._settings.get("kpt_shape") == [] else self._point_shape(sample)
        source.class_order, source.is_numbered = list(dict.fromkeys(order)) or None, not order
        if not order:
            source.note("No class names were found, so the classes are called by their numbers.")
        if not shape and yolo_rows.are_oriented_boxes(sample):
            source.note(
                "These are oriented boxes. Each is stored as a mask, and the box around it."
            )
        with adding(source, self._finder.tree) as add:
            for image, split in self._images.items():
                labels = self._labels.get(image)
                own = by_folder.get(labels.folder) if labels else None
                try:
                    rows = yolo_rows.rows_of(tree.text(labels) if labels else "")
                    # A repeated row counts once, as it does for Ultralytics.
                    rows = list({(row.label, *row.values): row for row in rows}.values())
                    objects = yolo_rows.objects_of(rows, own or names, shape)
                except (ValueError, DataError) as error:
                    source.skip((labels or image).path, f"unreadable annotation: {error}", split)
                else:
                    add(
                        Item(self._finder.name_of(image), image.ref, None, split, objects=objects),
                        image,
                    )
        self._account()

    def _account(self) -> None:
        tree, source = self._tree, self._source
        used = {entry.path for entry in self._labels.values()}
        if self._images and not used:
            raise DataError(
                f"No image under {tree.shown(self._base)} has a label file. Those of images/a.jpg "
                "are labels/a.txt or images/a.txt."
            )
        folders = {f for f in map(posixpath.dirname, used) if "labels" in f.lower().split("/")}
        used = set(map(str.lower, used))  # on Windows and macOS, a.txt has also found a.TXT
        source.log.passed_over["label files with no image"] += sum(
            entry.suffix == ".txt"
            and entry.path.lower() not in used
            and entry.name not in _NAME_FILES
            for folder in folders
            for entry in tree.children(folder)
        )
        if (bare := len(self._images) - len(self._labels)) > 0:
            source.note(
                f"Images with no label file are kept with no objects, as YOLO does: {bare:,}."
            )
        if self._settings and not source.options.images:
            others = (image for image in self._finder.images if image not in self._images)
            source.log.passed_over["labelled images that no split names"] += sum(
                _label_file(tree, image) is not None for image in others
            )


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    source.has_boxes = True
    if len({entry.folder for entry in files}) > 1:
        paths = listed([entry.path for entry in files])
        raise UsageError(
            f"{listing.tree.root} holds several datasets: {paths}. Name one, or name them all."
        )
    if others := [entry.name for entry in files[1:]]:
        source.note(f"The settings are those of {files[0].path}, not of {listed(others)}.")
    _Reader(listing.tree, files[0] if files else None, source).read()
