"""Pairs images with their masks, and learns which colour is which class."""

import re
from collections import defaultdict

import numpy as np

from tfreel._errors import DataError, ImageError
from tfreel._images.masks import IGNORED, colour_codes, voc_colour
from tfreel._images.pillow import load_indices
from tfreel._images.probe import has_image_extension, opened
from tfreel._sources.items import Item, Source, read_ref
from tfreel._sources.text import read_text
from tfreel._sources.tree import Entry, Tree, join, open_tree
from tfreel._text import listed
from tfreel._threads import ordered_map

_AFFIX = re.compile(
    r"[-_.](masks?|seg|segmentation|gt|labels?|l|gtfine_labelids|leftimg8bit)$|^mask[-_]"
)
_COLOUR_LINE = re.compile(r"([^#:,;\n][^:,;\n]*)[:,;] *(\d+)[,;] *(\d+)[,;] *(\d+)")
_COLOUR_FILES = ("labelmap.txt", "class_dict.csv", "label_colors.txt")


def _key(stem: str) -> str:
    return _AFFIX.sub("", stem.lower())


class MaskFinder:
    def __init__(self, source: Source, tree: Tree | None = None, folder: str = "") -> None:
        self._source, self._folder = source, folder
        if source.options.masks or tree is None:
            assert source.options.masks
            tree, self._folder = open_tree(source.options.masks, source), ""
        self._tree = tree
        self._by_key: dict[str, list[Entry]] = defaultdict(list)
        self._refs = set()
        for entry in tree.walk(self._folder):
            if has_image_extension(entry.name):
                self._by_key[_key(entry.stem)].append(entry)
                self._refs.add(entry.ref)
        self._has_own_names = any(
            _AFFIX.search(e.stem.lower()) for es in self._by_key.values() for e in es
        )

    def holds(self, entry: Entry) -> bool:
        """Whether a file that was found among the images is really a mask."""
        if entry.ref not in self._refs:
            return False
        is_beside_image = len(self._by_key[_key(entry.stem)]) > 1 and self._has_own_names
        return not is_beside_image or bool(_AFFIX.search(entry.stem.lower()))

    def add(self, item: Item, image: Entry) -> None:
        def merit(mask: Entry) -> tuple[object, ...]:
            shared = set(mask.folder.split("/")) & set(image.folder.split("/"))
            return len(shared), mask.stem == image.stem, mask.suffix == ".png"

        found = [mask for mask in self._by_key.get(_key(image.stem), ()) if mask.ref != image.ref]
        found.sort(key=merit, reverse=True)
        if not found:
            self._source.skip(item.name, "no mask: none has this image's name", item.split)
        elif len(found) > 1 and merit(found[0]) == merit(found[1]):
            reason = f"ambiguous mask: it may be {found[0].path} or {found[1].path}"
            self._source.skip(item.name, reason, item.split)
        else:
            mask = found[0]
            self._source.add(
                item._replace(mask=mask.ref), image.size + mask.size, (image.version, mask.version)
            )

    def finish(self) -> None:
        for path in (
            f"{up}{name}"
            for up in (f"{self._folder}/", f"{self._folder}/../")
            for name in _COLOUR_FILES
        ):
            if entry := self._tree.get(join(path.lstrip("/"))):
                text = read_text(self._tree.read(entry), self._source.options.encoding, entry.path)
                rows = [m.groups() for line in text.split("\n") if (m := _COLOUR_LINE.match(line))]
                if rows:
                    self._source.class_order = [name.strip() for name, *_ in rows]
                    self._source.mask_colours = [
                        int(r) << 16 | int(g) << 8 | int(b) for _, r, g, b in rows
                    ]
                    self._source.note(f"Mask classes and colours are from {entry.name}.")
                    return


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
