"""Text files that only say which images make up a split."""

import posixpath
import re
from collections.abc import Callable, Iterable

from tfreel._sources.files.text import read_names
from tfreel._sources.files.tree import Tree, join

_FLAG = re.compile(r"\s+(-1|0|1)$")
_SETS = ("train", "val", "valid", "test", "trainval")  # trainval takes only what is left
_ANNOTATION = re.compile(r"(?i)\s+\S+\.xml$")  # PaddleDetection has it after the image


def split_lists(
    tree: Tree, base: str, is_known: Callable[[str], object], by_folder: Iterable[str | None]
) -> dict[str, list[str]]:
    """The lines of train.txt and the like, by split, if they plainly divide these very images.

    `by_folder` are the splits that the folders tell. Those win, since lists often leave one out.
    """
    if len(set(by_folder) - {None}) > 1:
        return {}
    entries = {name: tree.get(join(base, f"{name}.txt")) for name in _SETS[:-1]}
    lists = {name: entry for name, entry in entries.items() if entry and entry.ref and entry.size}
    if "train" not in lists or len(lists) < 2:
        return {}
    names = {name: read_names(tree.text(entry)) for name, entry in lists.items()}
    names = {name: [_ANNOTATION.sub("", line) for line in own] for name, own in names.items()}
    stems = [{posixpath.basename(_stem(line)) for line in own} for own in names.values()]
    are_apart = len(set().union(*stems)) == sum(map(len, stems))
    if are_apart and all(own and is_known(own[0]) for own in names.values()):
        return names
    tree.files_read -= {entry.path for entry in lists.values()}
    return {}


def _stem(line: str) -> str:
    return re.sub(r"(?i)\.(jpe?g|png|xml)$", "", line.replace("\\", "/"))


def image_sets(
    tree: Tree,
    base: str,
    task: str,
    is_known: Callable[[str], object],
    by_folder: Iterable[str | None],
) -> dict[str, str]:
    """The split of each image, by its stem."""
    splits: dict[str, str] = {}
    for name in _SETS:
        paths = (join(base, "ImageSets", folder, f"{name}.txt") for folder in (task, "Main", ""))
        if entry := next(filter(None, map(tree.get, paths)), None):
            lines = read_names(tree.text(entry))
            # A copy of a class's list has a flag after every name. `frame 1` is a name.
            has_flags = all(map(_FLAG.search, lines)) and not is_known(lines[0] if lines else "")
            for line in lines:
                stem = _stem(_FLAG.sub("", line) if has_flags else line)
                splits.setdefault(stem, "train" if name == "trainval" else name)
    lists = {} if splits else split_lists(tree, base, is_known, by_folder)
    return splits or {
        posixpath.basename(_stem(n)): name for name, own in lists.items() for n in own
    }
