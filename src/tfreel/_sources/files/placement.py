"""Tells the split and the class of each folder of images."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from tfreel._sources.files.splits import split_and_rest, split_of_folder

Placement = tuple[str | None, str | None]  # split and class
Paths = dict[str, list[str]]  # by folder: the parts of its path that are not yet explained

_GENERIC = re.compile(
    r"(jpeg)?(images?|imgs?|photos?|pictures?|data|dataset|files|unlabell?ed)", re.I
)
_PART = re.compile(r"(.*[-_ ])?(images?|imgs?|part|batch|chunk|shard)[-_ ]?\d+", re.IGNORECASE)


def names_classes(labels: Collection[str | None]) -> bool:
    """`images_part_1` and `images_part_2` only keep folders small."""
    names = list(filter(None, labels))
    return len(names) > 1 and not all(map(_PART.fullmatch, names))


def _unwrapped(paths: Paths, *, is_within_split: bool) -> Paths:
    """Drops the folders that hold nothing but one further folder."""
    while len(tops := {tuple(parts[:1]) for parts in paths.values()}) == 1 and (top := tops.pop()):
        is_class = any(len(parts) == 1 for parts in paths.values())
        if not is_within_split and split_of_folder(top[0]):
            break
        if is_class and not (_GENERIC.fullmatch(top[0]) or split_of_folder(top[0])):
            break
        paths = {folder: parts[1:] for folder, parts in paths.items()}
    return paths


def _with_plain_splits(paths: Paths) -> Paths:
    """The paths, beginning with the split's bare name if their folders tell it in another way."""
    inner = [parts for parts in paths.values() if parts]
    tops = {parts[0]: split_and_rest(parts[0]) for parts in inner}
    splits, rests = ({pair[n] for pair in tops.values()} for n in (0, 1))
    if None not in splits and len(splits) > 1 and not all(map(split_of_folder, tops)):
        # cats_train and cats_test; or trainA, trainB, testA and testB, where the rest is the class.
        has_classes = len(splits) < len(tops) and len(rests) < len(tops)
        is_clear = len(rests - {""}) == 1 or all(len(parts) > 1 for parts in inner)
        if has_classes or is_clear:
            return {
                folder: parts and [*filter(None, tops[parts[0]][: 1 + has_classes]), *parts[1:]]
                for folder, parts in paths.items()
            }
    seconds = {split_of_folder(parts[1]) if len(parts) > 1 else None for parts in inner}
    if len(tops) > 1 and None not in seconds and len(seconds) > 1:  # cat/train and cat/test
        return {f: parts and [parts[1], parts[0], *parts[2:]] for f, parts in paths.items()}
    return paths


def place_folders(folders: Iterable[str]) -> dict[str, Placement]:
    """As in torchvision, the class is the top folder, whatever lies below it."""
    paths = {folder: folder.split("/") if folder else [] for folder in folders}
    below = {folder: parts for folder, parts in paths.items() if parts}
    deeper = _unwrapped(below, is_within_split=False)
    # A cover picture beside the only folder does not make that folder a class.
    if "" not in paths or any(deeper.values()):
        paths = {folder: deeper.get(folder, []) for folder in paths}
    paths = _with_plain_splits(paths)
    tops = {parts[0] for parts in paths.values() if parts}
    splits = {top for top in tops if split_of_folder(top)}
    # CIFAR-100 has a class called "train".
    has_splits = splits == tops or len(splits) >= max(2, len(tops) / 2)
    by_split: dict[str | None, Paths] = defaultdict(dict)
    for folder, parts in paths.items():
        if has_splits and parts:
            by_split[split_of_folder(parts[0]) or parts[0]][folder] = parts[1:]
        else:
            by_split[None][folder] = parts
    return {
        folder: (split, parts[0] if parts else None)
        for split, inner in by_split.items()
        for folder, parts in (_unwrapped(inner, is_within_split=True) if split else inner).items()
    }
