"""Pairs images with their masks, and learns which colour is which class."""

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from tfreel._schema.schema import OWN_MASK
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.archives import open_tree
from tfreel._sources.files.mask_signs import MASK_AFFIX, MASK_FOLDER
from tfreel._sources.files.splits import split_and_rest
from tfreel._sources.files.text import class_name
from tfreel._sources.files.tree import Entry, Tree, is_same_place, join
from tfreel._sources.items import Item

_PHOTO_FOLDER = re.compile(r"(.*[-_ ])?(jpeg)?(images?|imgs?|photos?)|img_dir|leftimg8bit", re.I)
_COLOUR_LINES = (
    re.compile(r"(?P<name>[^#:,;\n][^:,;\n]*)[:,;] *(?P<r>\d+)[,;] *(?P<g>\d+)[,;] *(?P<b>\d+)"),
    re.compile(r"(?P<r>\d+)\s+(?P<g>\d+)\s+(?P<b>\d+)\s+(?P<name>\S.*)"),  # CamVid's
)
_COLOUR_FILES = ("labelmap.txt", "class_dict.csv", "label_colors.txt")


def key_of(stem: str) -> str:
    """What an image and its mask have in common."""
    return MASK_AFFIX.sub("", stem.lower()).removesuffix("_leftimg8bit")


@functools.lru_cache(maxsize=1024)
def _telling_part(folder: str) -> str | None:
    is_plain = _PHOTO_FOLDER.fullmatch(folder) or MASK_FOLDER.fullmatch(folder)
    return split_and_rest(folder)[0] if is_plain else folder


def _places(entry: Entry) -> tuple[str, str]:
    """Its path without the folders that only say what it is; and its own folder."""
    folders = entry.folder.split("/")
    return "/" + "/".join(filter(None, map(_telling_part, folders))), folders[-1]


def _is_named_as_mask(entry: Entry) -> bool:
    return bool(MASK_AFFIX.search(entry.stem))


class MaskFinder:
    """Looks under --masks if that was given, and otherwise in `folder` of `tree`."""

    def __init__(
        self,
        source: SourceBuilder,
        tree: Tree | None = None,
        folder: str = "",
        is_mask: Callable[[Entry], bool] | None = None,
    ) -> None:
        if source.options.masks:
            tree, folder = open_tree(source.options.masks, source), ""
        assert tree
        self._source, self._tree, self._folder = source, tree, folder
        # Frames are numbered anew in each folder, so one key may have thousands of masks.
        self._by_place_and_key: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._refs = set()
        self._has_named_masks = False
        for entry in filter(is_mask, tree.walk(folder)):
            if tree.is_picture(entry.name) or (source.options.masks and entry.suffix == ".npy"):
                for place in ("", *filter(None, _places(entry))):
                    self._by_place_and_key[place, key_of(entry.stem)].append(entry)
                self._refs.add(entry.ref)
                self._has_named_masks |= _is_named_as_mask(entry)
        self._places = {place for place, _ in self._by_place_and_key} - {"", "/"}

    def holds(self, entry: Entry, images: Tree) -> bool:
        """Whether a file that was found among the images is really a mask."""
        if entry.ref not in self._refs:
            return False
        if not is_same_place(images.root, self._tree.root):
            return True
        return _is_named_as_mask(entry) if self._has_named_masks else entry.suffix == ".png"

    def add(self, item: Item, image: Entry) -> None:
        def merit(mask: Entry) -> tuple[int, ...]:
            shared = set(mask.folder.split("/")) & set(image.folder.split("/"))
            return len(shared), mask.stem == image.stem, mask.suffix == ".png"

        # A namesake in another folder is another frame.
        place = next((place for place in _places(image) if place in self._places), "")
        found = self._by_place_and_key.get((place, key_of(image.stem)), [])
        found = [mask for mask in found if mask.ref != image.ref]
        found.sort(key=merit, reverse=True)
        if not found:
            self._source.skip(item.name, "no mask: none has this image's name", item.split)
        elif len(found) > 1 and merit(found[0]) == merit(found[1]):
            reason = f"ambiguous mask: it may be {found[0].path} or {found[1].path}"
            self._source.skip(item.name, reason, item.split)
        else:
            mask = found[0]
            versions = image.version, mask.version
            self._source.add(
                item.with_picture(OWN_MASK, mask.ref), image.size + mask.size, versions
            )

    def finish(self) -> None:
        """Takes the classes from a table of colours among the masks or above them."""
        paths = (join(self._folder, up, name) for up in ("", "..") for name in _COLOUR_FILES)
        for entry in filter(None, map(self._tree.get, paths)):
            lines = self._tree.text(entry).split("\n")
            matches = (form.match(line) for form in _COLOUR_LINES for line in lines)
            if rows := [match.group("name", "r", "g", "b") for match in matches if match]:
                self._source.class_order = [class_name(name) for name, *_ in rows]
                self._source.mask_colours = [
                    int(r) << 16 | int(g) << 8 | int(b) for _, r, g, b in rows
                ]
                self._source.note(f"Mask classes and colours are from {entry.name}.")
                return


Add = Callable[[Item, Entry], None]  # an item, with its image's file


@contextlib.contextmanager
def adding(source: SourceBuilder, masks: MaskFinder | None = None) -> Iterator[Add]:
    """Adds items to the source, each with its mask if --masks or `masks` says where those are."""
    masks = masks or (MaskFinder(source) if source.options.masks else None)
    if masks is None:
        yield lambda item, image: source.add(item, image.size, image.version)
    else:
        yield masks.add
        masks.finish()
