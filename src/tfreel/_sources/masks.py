"""Pairs images with their masks, and learns which colour is which class."""

import re
from collections import defaultdict

import numpy as np

from tfreel._errors import DataError, ImageError
from tfreel._images.masks import IGNORED, colour_codes, voc_colour
from tfreel._images.pillow import load_indices
from tfreel._images.probe import has_image_extension, opened
from tfreel._sources.archives import open_tree
from tfreel._sources.items import Item, Source, read_ref
from tfreel._sources.text import class_name
from tfreel._sources.tree import Entry, Tree, is_same_place, join
from tfreel._text import listed
from tfreel._threads import ordered_map

_MASK_AFFIX = re.compile(r"[-_.](masks?|seg|segmentation|gt|labels?|l|gtfine_labelids)$|^mask[-_]")
_COLOUR_LINE = re.compile(r"([^#:,;\n][^:,;\n]*)[:,;] *(\d+)[,;] *(\d+)[,;] *(\d+)")
_COLOUR_FILES = ("labelmap.txt", "class_dict.csv", "label_colors.txt")


def _key(stem: str) -> str:
    """What an image and its mask have in common."""
    return _MASK_AFFIX.sub("", stem.lower()).removesuffix("_leftimg8bit")


def _place(entry: Entry) -> tuple[str, str]:
    return entry.folder.rpartition("/")[2], _key(entry.stem)


def _is_named_as_mask(entry: Entry) -> bool:
    return bool(_MASK_AFFIX.search(entry.stem.lower()))


class MaskFinder:
    """Looks under --masks if that was given, and otherwise in `folder` of `tree`."""

    def __init__(self, source: Source, tree: Tree | None = None, folder: str = "") -> None:
        if source.options.masks:
            tree, folder = open_tree(source.options.masks, source), ""
        assert tree
        self._source, self._tree, self._folder = source, tree, folder
        self._by_key: dict[str, list[Entry]] = defaultdict(list)
        # Frames are numbered anew in each folder, so one key may have thousands of masks.
        self._by_folder_and_key: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._refs = set()
        for entry in tree.walk(folder):
            if has_image_extension(entry.name):
                self._by_key[_key(entry.stem)].append(entry)
                self._by_folder_and_key[_place(entry)].append(entry)
                self._refs.add(entry.ref)
        self._has_named_masks = any(
            _is_named_as_mask(e) for es in self._by_key.values() for e in es
        )
        self._folder_names = {name for name, _ in self._by_folder_and_key} - {""}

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

        folder, key = _place(image)
        if folder in self._folder_names:  # a namesake in another folder is another frame
            found = self._by_folder_and_key.get((folder, key), [])
        else:
            found = self._by_key.get(key, [])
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
            self._source.add(item._replace(mask=mask.ref), image.size + mask.size, versions)

    def finish(self) -> None:
        """Takes the classes from a table of colours among the masks or above them."""
        paths = (join(self._folder, up, name) for up in ("", "..") for name in _COLOUR_FILES)
        for entry in filter(None, map(self._tree.get, paths)):
            lines = self._tree.text(entry).split("\n")
            if rows := [match.groups() for match in map(_COLOUR_LINE.match, lines) if match]:
                self._source.class_order = [class_name(name) for name, *_ in rows]
                self._source.mask_colours = [
                    int(r) << 16 | int(g) << 8 | int(b) for _, r, g, b in rows
                ]
                self._source.note(f"Mask classes and colours are from {entry.name}.")
                return


def add_with_mask(source: Source, masks: MaskFinder | None, item: Item, image: Entry) -> None:
    if masks:
        masks.add(item, image)
    else:
        source.add(item, image.size, image.version)


def _colours_of(item: Item) -> set[int]:
    try:
        data = read_ref(item.mask)
        if isinstance(data, bytes):
            with opened(data) as image:
                if not image.mode.startswith("RGB"):
                    return set()
            data = load_indices(data)
    except ImageError:
        return set()  # it will be skipped, with the reason
    return set(np.unique(colour_codes(data)).tolist()) if np.ndim(data) == 3 else set()


def find_colours(source: Source, known: list[int] | None) -> list[int] | None:
    """The colour of each class, if masks are in colour. `known` colours keep their numbers."""
    if source.mask_colours:
        return source.mask_colours
    colours: set[int] = set()
    for index, found in enumerate(ordered_map(_colours_of, map(source.item, range(len(source))))):
        colours |= found
        if len(colours) > IGNORED + 1:
            raise DataError(
                f"The masks hold more than {IGNORED + 1} colours, by the one of "
                f"{source.item(index).name}. Save masks as PNG, without smoothing."
            )
    if not known and all(colour == (colour & 255) * 0x010101 for colour in colours):
        return None
    palette = [voc_colour(number) for number in range(IGNORED + 1)]
    # Pure colours are in VOC's palette only at numbers far beyond any real class.
    if not known and colours <= {*palette[:64], palette[IGNORED]}:
        source.note("Mask colours were read with Pascal VOC's palette.")
        return palette[:64]
    table = [*(known or ()), *sorted(colours - set(known or ()) - {palette[IGNORED]})]
    source.note(
        f"Mask colours became classes: {listed([f'{n} = #{c:06x}' for n, c in enumerate(table)])}."
    )
    return table
