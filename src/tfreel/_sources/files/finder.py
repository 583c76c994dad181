"""The pictures that a list or an annotation may mean, by their names and folders."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from functools import cached_property

from tfreel._errors import ImageError, UsageError
from tfreel._images.pixels import has_channels_first
from tfreel._images.probe import has_image_extension
from tfreel._images.readers.npy import stated as stated_in
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.detect.mask_signs import PREVIEW_FOLDER
from tfreel._sources.files.archives import open_tree
from tfreel._sources.files.tree import Entry, Tree, join

# Masks and previews have the names of their images, and must not stand in for one that is missing.
_MASK_FOLDER = re.compile(
    r"(^|/)(masks?|\w+_masks|segmentation\w*|annotations?|panoptic\w*)(/|$)", re.IGNORECASE
)
_CAPTION_NUMBER = re.compile(r"(?<=\.jpg)#\d+$")  # as in Flickr8k's list

Parts = tuple[str, ...]  # the folders of a path, outermost first


def loose(name: str) -> str:
    """Equal for names that Windows, macOS or a spreadsheet would not tell apart."""
    return re.sub(r"^0+(?=\d+$)", "", unicodedata.normalize("NFKC", name).lower())


def parts_of(folder: str) -> Parts:
    return tuple(loose(part) for part in folder.split("/") if part.strip("."))


def words_in(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


def with_slashes(name: str) -> str:
    name = _CAPTION_NUMBER.sub("", name) if "#" in name else name
    return name.strip().replace("\\", "/")


def stem_of(name: str) -> str:
    return posixpath.splitext(name)[0] if has_image_extension(name) else name


def is_one_picture(npy: Entry | None) -> bool:
    """Whether a .npy holds one, and not a stack of grey ones."""
    try:
        shape, dtype = stated_in(npy.head(4096) if npy else b"")
    except ImageError:
        return False
    has_bands = len(shape) == 3 and (shape[2] < min(shape[:2]) or has_channels_first(shape))
    return dtype.kind in "biuf" and min(shape[:2], default=0) > 0 and (len(shape) == 2 or has_bands)


class Finder:
    """The pictures under `base`. They are listed only if a path is not found as it is written."""

    def __init__(self, tree: Tree, base: str = "") -> None:
        self.tree, self._base = tree, base
        self._extensions: dict[str, set[str]] = {}

    @cached_property
    def images(self) -> list[Entry]:
        return [entry for entry in self.tree.walk(self._base) if self.tree.is_picture(entry.name)]

    def is_picture(self, name: str) -> bool:
        """Whether a list's cell names one. A .npy may as well hold an embedding."""
        if has_image_extension(name):
            return True
        is_npy = name.lower().endswith(".npy")
        entry = self.exact(name) if is_npy or self.tree.is_picture(name) else None
        return bool(entry) and (not is_npy or is_one_picture(entry))

    def name_of(self, entry: Entry) -> str:
        return entry.path.removeprefix(f"{self._base}/") if self._base else entry.path

    def path_of(self, name: str) -> str:
        return join(self._base, with_slashes(name))

    def exact(self, name: str) -> Entry | None:
        entry = self.tree.get(self.path_of(name))
        return entry if entry and entry.ref is not None else None

    def knows(self, name: str) -> bool:
        """Whether that could be the name of some picture here. A `Resolver` says of which."""
        last = posixpath.basename(with_slashes(name))
        return bool(self.exact(name)) or loose(stem_of(last)) in self.by_stem

    def folders_like(self, stated: Parts) -> tuple[int, set[str]]:
        """The folders whose paths end most like this one, and in how many parts they agree."""
        for start in range(len(stated)):
            if folders := self._folders_by_ending.get(stated[start:]):
                return len(stated) - start, folders
        return 0, set()

    def usual_extensions(self, folder: str) -> set[str]:
        """Empty, unless many pictures there differ only in their extension, as masks may."""
        if folder not in self._extensions:
            files = self.by_folder.get(folder, [])
            counts = Counter(entry.suffix for entry in files)
            has_twins = len({entry.stem for entry in files}) < 0.9 * len(files)
            photos = counts.keys() & {".jpg", ".jpeg"}
            self._extensions[folder] = photos or set(counts) if has_twins else set()
        return self._extensions[folder]

    @cached_property
    def by_stem(self) -> dict[str, dict[str, list[Entry]]]:
        """By stem, then by folder."""
        found: dict[str, dict[str, list[Entry]]] = defaultdict(dict)
        for entry in self.images:
            found[loose(entry.stem)].setdefault(entry.folder, []).append(entry)
        return found

    @cached_property
    def by_folder(self) -> dict[str, list[Entry]]:
        found = defaultdict(list)
        for entry in self.images:
            found[entry.folder].append(entry)
        return dict(found)

    @cached_property
    def folders_within(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for folder in self.by_folder:
            found[folder].add(folder)
            found[posixpath.dirname(folder)].add(folder)
        return found

    @cached_property
    def _folders_by_ending(self) -> dict[Parts, set[str]]:
        found = defaultdict(set)
        for folder in self.by_folder:
            parts = parts_of(folder)
            for start in range(len(parts)):
                found[parts[start:]].add(folder)
        return found

    @cached_property
    def mask_folders(self) -> set[str]:
        below = {folder: folder.removeprefix(self._base) for folder in self.by_folder}
        found = {
            folder
            for folder, path in below.items()
            if _MASK_FOLDER.search(path) or any(map(PREVIEW_FOLDER.fullmatch, path.split("/")))
        }
        return set() if len(found) == len(below) else found


def image_finder(tree: Tree, base: str, source: SourceBuilder) -> Finder:
    """Looks under --images if that was given, and otherwise under `base`."""
    images = source.options.images
    if not images:
        return Finder(tree, base)
    beside = tree.root / join(base, images.name)
    if not images.exists() and beside.exists():
        raise UsageError(f"{images}: no such file or folder. Did you mean --images {beside}?")
    return Finder(open_tree(images, source))


def finder_for_annotations(tree: Tree, folder: str, source: SourceBuilder) -> Finder:
    """The images of an `annotations` folder lie beside it; others lie with their annotations."""
    above, last = posixpath.split(folder)
    if last.lower() == "annotations":
        return image_finder(tree, above, source)
    if not folder and tree.root.name.lower() == "annotations":
        return image_finder(Tree(tree.root.parent, source), "", source)
    return image_finder(tree, folder, source)
