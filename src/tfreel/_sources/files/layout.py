"""Reads a folder by the patterns of --files, and gives the items of other formats their files."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator

from tfreel._errors import ImageError, UsageError
from tfreel._images.probe import MAGIC_SIZE, format_of
from tfreel._schema.label_maps import with_placeholders
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.detect.pairs import patterns_for_masks
from tfreel._sources.files.archives import open_tree
from tfreel._sources.files.class_files import read_class_file
from tfreel._sources.files.join import Join, matching
from tfreel._sources.files.text import class_name
from tfreel._sources.files.tree import Entry, Tree, is_same_place, join
from tfreel._sources.items import Item
from tfreel._sources.patterns import FieldFiles, Files, Pattern, as_keyword, parse_files
from tfreel._sources.spool import Spool
from tfreel._text import listed

CLASS_FILES = ("_classes.csv", "class_names.txt", "classes.txt")
UNMATCHED = "pictures that no pattern matches"
_COLOUR_LINES = (
    re.compile(r"(?P<name>[^#:,;\n][^:,;\n]*)[:,;] *(?P<r>\d+)[,;] *(?P<g>\d+)[,;] *(?P<b>\d+)"),
    re.compile(r"(?P<r>\d+)\s+(?P<g>\d+)\s+(?P<b>\d+)\s+(?P<name>\S.*)"),  # CamVid's
)
_COLOUR_FILES = ("labelmap.txt", "class_dict.csv", "label_colors.txt")
_NEVER_IMAGES = re.compile(
    r"\.(txt|csv|tsv|jsonl?|xml|md|ya?ml|html?|py|ipynb|zip|gz|tar|np[yz]|pdf|caption)$", re.I
)
Add = Callable[[Item, Entry], None]  # an item, with its image's file


def is_image(entry: Entry, tree: Tree) -> bool:
    if tree.is_picture(entry.name):
        return True
    if _NEVER_IMAGES.search(entry.name):
        return False
    try:
        head = entry.head(MAGIC_SIZE)
    except ImageError:
        return True  # it will be skipped, with the reason
    return format_of(head) is not None


def _fits(entry: Entry, tree: Tree, field: FieldFiles, pattern: Pattern) -> bool:
    """A wildcard takes only the files that could be of its field's kind."""
    if field.kind == "caption":
        return pattern.states_extension or not is_image(entry, tree)
    is_array = field.kind != "image" and entry.suffix == ".npy"
    return pattern.states_extension or is_array or is_image(entry, tree)


def _take_colours(tree: Tree, folders: Iterable[str], source: SourceBuilder) -> None:
    paths = (join(folder, name) for folder in folders for name in _COLOUR_FILES)
    for entry in filter(None, map(tree.get, paths)):
        lines = tree.text(entry).split("\n")
        matches = (form.match(line) for form in _COLOUR_LINES for line in lines)
        if rows := [match.group("name", "r", "g", "b") for match in matches if match]:
            source.class_order = [class_name(name) for name, *_ in rows]
            source.mask_colours = [int(r) << 16 | int(g) << 8 | int(b) for _, r, g, b in rows]
            return source.note(f"Mask classes and colours are from {entry.name}.")


def take_mask_classes(files: list[Entry], tree: Tree, source: SourceBuilder) -> None:
    for entry in files[: source.class_order is None]:
        file = read_class_file(tree.text(entry))
        source.class_order = with_placeholders(file.numbered) if file.numbered else file.lines
        source.note(f"The classes are those of {entry.name}.")


class Layout:
    """With `masks`, the patterns of masks are written from that folder."""

    def __init__(self, files: Files, tree: Tree, masks: Tree | None, source: SourceBuilder) -> None:
        self._tree, self._source = tree, source
        self._masks = None if masks and is_same_place(masks.root, tree.root) else masks
        self._apart = [field for field in files if self._masks and field.kind == "mask"]
        self._files = [field for field in files if field not in self._apart]
        optional = source.options.optional or source.decisions.get("optional") or ()
        self._join = Join(files, optional, source)
        self._taken: set[object] = set()
        source.decide(files=as_keyword(files))
        for entry in self._masks.everything() if self._masks else ():
            match = matching(self._apart, entry.path)
            if match and _fits(entry, tree, *match[:2]):
                self._join.offer(entry, match)
                self._taken.add(entry.ref)

    def images(self, *, skips_strays: bool = False) -> Iterator[tuple[Item, Entry]]:
        """Sorts all the files, and yields those of the first image."""
        tree, source, matched = self._tree, self._source, set()
        for entry in tree.everything():
            match = matching(self._files, entry.path)
            if self._taken and entry.ref in self._taken:
                continue
            if match and _fits(entry, tree, *match[:2]):
                matched.add(match.field.name)
                if match.field is self._files[0]:
                    yield Item(entry.path, entry.ref, None, match.values.get("split")), entry
                else:
                    self._join.offer(entry, match)
            elif not is_image(entry, tree):
                source.log.passed_over["files that are not images"] += 1
            elif skips_strays:
                source.skip(entry.path, "no label: not in a class folder")
            else:
                source.log.passed_over[UNMATCHED] += 1
        for field in self._files if source.options.files else ():
            if field.name not in matched:
                examples = [entry.path for entry in tree.survey[:: len(tree.survey) // 3 + 1]]
                raise UsageError(
                    f"No file in {tree.root} matches {field.patterns[0].text!r}. A pattern is "
                    f"written from there, where the files are such as {listed(examples) or 'none'}."
                )

    def add_all(self, images: Iterable[tuple[Item, Entry]]) -> None:
        source, found = self._source, Spool()
        for item, image in images:
            found.append((tuple(item), tuple(image)))
        for item, image in found if self._files[1:] or self._apart else ():
            self._join.see(self._join.values_of(Entry(*image)) or {}, Item(*item).split)
        self._join.declare()
        for item, image in found:
            values = self._join.values_of(image := Entry(*image)) or {}
            self._join.add(Item(*item), image, values, self._tree)
        self._join.account()
        for field in (f for f in (*self._files, *self._apart) if f.kind == "mask"):
            home = re.split(r"[^/]*[{*]", field.patterns[0].text)[0]
            _take_colours(self._masks or self._tree, (home, join(home, ".."), "", ".."), source)

    def add_empty_classes(self) -> None:
        """A class keeps its number although its folder is empty."""
        above = (p.text.rpartition("/")[0].removesuffix("/**") for p in self._files[0].patterns)
        patterns = [Pattern(text) for text in above if text.endswith("{label}")]
        matches = (pattern.match(path) for path in self._tree.empty_folders for pattern in patterns)
        source = self._source
        names = {class_name(match["label"]) for match in matches if match} - source.class_names
        if names and source.label_kind == "class" and not source.options.label_pattern:
            source.class_names |= names
            source.note(f"These classes have only an empty folder: {listed(sorted(names))}.")


def masks_tree(source: SourceBuilder) -> Tree | None:
    return open_tree(source.options.masks, source) if source.options.masks else None


@contextlib.contextmanager
def adding(source: SourceBuilder, tree: Tree, masks: Tree | None = None) -> Iterator[Add]:
    """Adds the items of a list or of annotations, whose images lie in `tree`.

    They get the further files of --files, or the masks that lie in --masks or in `masks`.
    """
    masks, files = masks_tree(source) or masks, source.options.files
    if not (masks or files):
        yield lambda item, image: source.add(item, image.size, image.version)
        return
    found: list[tuple[Item, Entry]] = []
    yield lambda item, image: found.append((item, image))
    if not files and masks and found:
        images = list({image.path: image for _, image in found}.values())
        files = parse_files("--files", patterns_for_masks(images, tree, masks, source.options))
    if files:
        layout = Layout(files, tree, masks, source)
        if source.options.files and not masks:
            list(layout.images())
        layout.add_all(found)
