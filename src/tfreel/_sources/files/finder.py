"""Finds the image that a list or an annotation means, however loosely it names it."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from tfreel._errors import ImageError, UsageError
from tfreel._images.pixels import has_channels_first
from tfreel._images.probe import has_image_extension
from tfreel._images.readers.npy import stated as stated_in
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.archives import open_tree
from tfreel._sources.files.mask_signs import PREVIEW_FOLDER
from tfreel._sources.files.splits import split_of_path
from tfreel._sources.files.tree import Entry, Tree, join

# Masks and previews have the names of their images, and must not stand in for one that is missing.
_MASK_FOLDER = re.compile(
    r"(^|/)(masks?|\w+_masks|segmentation\w*|annotations?|panoptic\w*)(/|$)", re.IGNORECASE
)
_CAPTION_NUMBER = re.compile(r"(?<=\.jpg)#\d+$")  # as in Flickr8k's list
_FEW_NAMESAKES = 8

Parts = tuple[str, ...]  # the folders of a path, outermost first


def _loose(name: str) -> str:
    """Equal for names that Windows, macOS or a spreadsheet would not tell apart."""
    return re.sub(r"^0+(?=\d+$)", "", unicodedata.normalize("NFKC", name).lower())


def _parts(folder: str) -> Parts:
    return tuple(_loose(part) for part in folder.split("/") if part.strip("."))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


def _with_slashes(name: str) -> str:
    name = _CAPTION_NUMBER.sub("", name) if "#" in name else name
    return name.strip().replace("\\", "/")


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0] if has_image_extension(name) else name


def is_one_picture(npy: Entry | None) -> bool:
    """Whether a .npy holds one, and not a stack of grey ones."""
    try:
        shape, dtype = stated_in(npy.head(4096) if npy else b"")
    except ImageError:
        return False
    has_bands = len(shape) == 3 and (shape[2] < min(shape[:2]) or has_channels_first(shape))
    return dtype.kind in "biuf" and min(shape[:2], default=0) > 0 and (len(shape) == 2 or has_bands)


def only_one(found: list[Entry]) -> Entry:
    if len(found) > 1:
        raise ImageError(f"ambiguous name: it may be {found[0].path} or {found[1].path}")
    if not found:
        raise ImageError("image not found")
    return found[0]


class Finder:
    """Tries the path as written first, and lists the files under `base` only if that fails."""

    def __init__(self, tree: Tree, base: str = "") -> None:
        self.tree, self._base = tree, base
        self._expected_folders: set[str] = set()
        # Where every file is called image.png, each wrong row would search them all again.
        self._costly_answers: dict[object, list[Entry]] = {}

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

    def expect(self, names: Iterable[str]) -> None:
        """If a list names cat/ and dog/, then dog/1.jpg is not its missing cat/1.jpg."""
        self._expected_folders = {posixpath.dirname(_with_slashes(name)) for name in names}
        self.__dict__.pop("_claims", None)
        self._costly_answers.clear()

    def exact(self, name: str) -> Entry | None:
        entry = self.tree.get(join(self._base, _with_slashes(name)))
        return entry if entry and entry.ref is not None else None

    def find(self, name: str, near: str = "") -> Entry:
        return only_one(self.candidates(name, near))

    def candidates(self, name: str, near: str = "") -> list[Entry]:
        """The best matches. `near` holds words that a likely folder shares."""
        if exact := self.exact(name):
            return [exact]
        folder, last = posixpath.split(_with_slashes(name))
        stated = _parts(folder)
        shared, folders = self._folders_like(stated)
        if not shared and stated and self.tree.get(join(self._base, folder)):
            return []  # the folder is there, so a namesake elsewhere is another picture
        is_loose, hints = shared < len(stated), _words(near) & self._folder_words
        question = stated[len(stated) - shared :], is_loose, last, frozenset(hints)
        if question in self._costly_answers:
            return self._costly_answers[question]
        found = self._in_folders(folders, _stem(last)) if shared else self._anywhere(last)
        is_costly = len(found) > _FEW_NAMESAKES
        if is_loose:
            found = [entry for entry in found if self._claims.get(entry.folder, 0) <= shared]
        found = self._best(found, last, near)
        if is_costly:
            self._costly_answers[question] = found
        return found

    def annotated_by(self, annotation: Entry, name: str) -> list[Entry]:
        """Images called `name` beside the annotation, in a parallel folder, or in its split."""
        last = posixpath.basename(_with_slashes(name))
        above = posixpath.dirname(annotation.folder)
        _, folders = self._folders_like(_parts(annotation.folder))
        if not folders and len(self._by_stem.get(_loose(_stem(last)), ())) > _FEW_NAMESAKES:
            folders = self._folders_within.get(above, set())  # case7/xml beside case7/images
        found = [
            entry
            for entry in self._in_folders(folders, _stem(last))
            if entry.folder not in self._mask_folders
        ]
        if not found:
            split = split_of_path(annotation.folder)
            found = [
                entry
                for entry in self._anywhere(last)
                if not split or split_of_path(entry.folder) in (None, split)
            ]
        return self._best(found, last, annotation.folder)

    def _best(self, found: list[Entry], last: str, near: str) -> list[Entry]:
        if len(found) < 2:
            return found
        hints = _words(near)

        def merit(entry: Entry) -> tuple[int, ...]:
            return (
                entry.folder not in self._mask_folders,
                entry.stem == _stem(last),
                _loose(entry.name) == _loose(last),
                len(hints & _words(entry.folder)),
            )

        best = max(map(merit, found))
        return [entry for entry in found if merit(entry) == best]

    def _anywhere(self, last: str) -> list[Entry]:
        return [
            entry
            for entries in self._by_stem.get(_loose(_stem(last)), {}).values()
            for entry in entries
            if entry.folder not in self._mask_folders or entry.name == last
        ]

    def _in_folders(self, folders: set[str], stem: str) -> list[Entry]:
        by_folder = self._by_stem.get(_loose(stem), {})
        smaller, larger = sorted((folders, by_folder), key=len)
        return [e for folder in sorted(smaller) if folder in larger for e in by_folder[folder]]

    def _folders_like(self, stated: Parts) -> tuple[int, set[str]]:
        """The folders whose paths end most like this one, and in how many parts they agree."""
        for start in range(len(stated)):
            if folders := self._folders_by_ending.get(stated[start:]):
                return len(stated) - start, folders
        return 0, set()

    @cached_property
    def _by_stem(self) -> dict[str, dict[str, list[Entry]]]:
        """By stem, then by folder."""
        found: dict[str, dict[str, list[Entry]]] = defaultdict(dict)
        for entry in self.images:
            found[_loose(entry.stem)].setdefault(entry.folder, []).append(entry)
        return found

    @cached_property
    def _folders(self) -> set[str]:
        return {entry.folder for entry in self.images}

    @cached_property
    def _folders_within(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for folder in self._folders:
            found[folder].add(folder)
            found[posixpath.dirname(folder)].add(folder)
        return found

    @cached_property
    def _folder_words(self) -> set[str]:
        return {word for folder in self._folders for word in _words(folder)}

    @cached_property
    def _folders_by_ending(self) -> dict[Parts, set[str]]:
        found = defaultdict(set)
        for folder in self._folders:
            parts = _parts(folder)
            for start in range(len(parts)):
                found[parts[start:]].add(folder)
        return found

    @cached_property
    def _mask_folders(self) -> set[str]:
        below = {folder: folder.removeprefix(self._base) for folder in self._folders}
        found = {
            folder
            for folder, path in below.items()
            if _MASK_FOLDER.search(path) or any(map(PREVIEW_FOLDER.fullmatch, path.split("/")))
        }
        return set() if found == self._folders else found

    @cached_property
    def _claims(self) -> dict[str, int]:
        """For each folder, in how many parts the closest expected path agrees with it."""
        claims: dict[str, int] = {}
        endings = {}
        for stated in map(_parts, self._expected_folders):
            shared, folders = self._folders_like(stated)
            endings[stated[len(stated) - shared :]] = folders
        for ending in sorted(endings, key=len):
            claims |= dict.fromkeys(endings[ending], len(ending))
        return claims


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
