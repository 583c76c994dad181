"""Proposes the patterns of folders that are splits and classes, from their names alone."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from tfreel._sources.files.splits import around_split, split_and_rest, split_of_folder
from tfreel._sources.patterns import Pattern, literal

Paths = list[list[str]]  # for each folder of images, the parts that are not yet explained
LABEL = "{label}"
_GENERIC = re.compile(
    r"(jpeg)?(images?|imgs?|photos?|pictures?|data|dataset|files|unlabell?ed)", re.I
)
_PART = re.compile(r"(.*[-_ ])?(images?|imgs?|part|batch|chunk|shard)[-_ ]?\d+", re.IGNORECASE)
_SPLIT = re.compile(r"\{split=([^{}]+)\}")


def names_classes(labels: Collection[str | None]) -> bool:
    """`images_part_1` and `images_part_2` only keep folders small."""
    names = list(filter(None, labels))
    return len(names) > 1 and not all(map(_PART.fullmatch, names))


def _unwrapped(paths: Paths, *, is_within_split: bool) -> tuple[str, Paths]:
    """Takes off the folders that hold nothing but one further folder."""
    prefix = ""
    while len(tops := {tuple(parts[:1]) for parts in paths}) == 1 and (top := tops.pop()):
        is_class = any(len(parts) == 1 for parts in paths)
        if not is_within_split and split_of_folder(top[0]):
            break
        if is_class and not (_GENERIC.fullmatch(top[0]) or split_of_folder(top[0])):
            break
        prefix, paths = f"{prefix}{literal(top[0])}/", [parts[1:] for parts in paths]
    return prefix, paths


def _files_in(paths: Paths, depth: int) -> str:
    return "**/*" if any(parts[depth:] for parts in paths) else "*"


def _by_class(paths: Paths) -> str:
    """As in torchvision, the class is the top folder, whatever lies below it."""
    return f"{LABEL}/{_files_in(paths, 1)}" if any(paths) else "*"


def _by_top(paths: Paths) -> dict[str, Paths]:
    groups = defaultdict(list)
    for top, *rest in filter(None, paths):
        groups[top].append(rest)
    return groups


def _within_split(top: str, paths: Paths) -> str:
    prefix, inner = _unwrapped(paths, is_within_split=True)
    return f"{top}/{prefix}{_by_class(inner)}"


def _with_affixed_splits(groups: dict[str, Paths]) -> list[str]:
    """For cats_train and cats_test; or trainA, trainB, testA and testB, whose rest is the class."""
    splits, rests = ({split_and_rest(top)[n] for top in groups} for n in (0, 1))
    if None in splits or len(splits) < 2 or all(map(split_of_folder, groups)):
        return []
    has_classes = len(splits) < len(groups) and len(rests) < len(groups)
    if not (has_classes or len(rests - {""}) == 1 or all(map(all, groups.values()))):
        return []
    patterns = []
    for top, paths in groups.items():
        before, word, after = map(literal, around_split(top) or ())
        if has_classes and (before + after).strip("-_. "):
            rest = re.compile(r"[^-_. ](.*[^-_. ])?")
            before, count = rest.subn(LABEL, before, 1)
            after = after if count else rest.sub(LABEL, after, 1)
            patterns.append(f"{before}{{split={word}}}{after}/{_files_in(paths, 0)}")
        else:
            patterns.append(_within_split(f"{before}{{split={word}}}{after}", paths))
    return patterns


def _share_classes(groups: dict[str, Paths]) -> bool:
    """Whether each folder holds only folders, and those have the names of the others'."""
    inner = [set(_by_top(paths)) if all(paths) else set() for paths in groups.values()]
    most = max(inner, key=len, default=set())
    return len(inner) > 1 and len(most) > 1 and all(own and own <= most for own in inner)


def _patterns(paths: Paths) -> list[str]:
    groups = _by_top(paths)
    if found := _with_affixed_splits(groups):
        return found
    inner = list(filter(None, paths))
    seconds = {split_of_folder(parts[1]) if parts[1:] else None for parts in inner}
    if len(groups) > 1 and None not in seconds and len(seconds) > 1:  # cat/train and cat/test
        return [f"{LABEL}/{{split}}/{_files_in(paths, 2)}"]
    splits = sum(bool(split_of_folder(top)) for top in groups)
    # CIFAR-100 has a class called "train".
    is_most = splits == len(groups) or splits >= max(2, len(groups) / 2)
    if splits and (is_most or _share_classes(groups)):
        return [_within_split(f"{{split={literal(top)}}}", own) for top, own in groups.items()]
    return [_by_class(paths)]


def _merged(patterns: list[str], folders: Collection[str]) -> list[str]:
    """Joins those that differ only in their split, and lists the splits only where it must."""
    words: dict[str, dict[str, None]] = defaultdict(dict)
    for pattern in patterns:
        words[_SPLIT.sub("{split}", pattern)] |= dict.fromkeys(_SPLIT.findall(pattern))
    merged = []
    for pattern, own in words.items():
        compiled = Pattern(pattern)
        seen = {(compiled.match(f"{f}/a".lstrip("/")) or {}).get("split") for f in folders}
        is_plain = not own or seen <= {None, *own}
        merged.append(pattern.replace("{split}", f"{{split={'|'.join(own)}}}", not is_plain))
    return merged


def class_patterns(folders: Collection[str]) -> list[str]:
    """`folders` are those that hold images."""
    paths = [folder.split("/") if folder else [] for folder in folders]
    prefix, deeper = _unwrapped(list(filter(None, paths)), is_within_split=False)
    # A cover picture beside the only folder does not make that folder a class.
    prefix, paths = (prefix, deeper) if "" not in folders or any(deeper) else ("", paths)
    return _merged([prefix + pattern for pattern in _patterns(paths)], folders)


def inner_class_pattern(folders: Iterable[str]) -> str | None:
    """Returns the second reading of day/cat, day/dog, night/cat and night/dog."""
    prefix, paths = _unwrapped([f.split("/") for f in folders if f], is_within_split=False)
    groups = _by_top(paths)
    names = {name for own in groups.values() for name in _by_top(own)}
    if not _share_classes(groups) or any(map(around_split, (*groups, *names))):
        return None
    are_counted = all(re.search(r"\d", name) for name in names)
    return None if are_counted else f"{prefix}*/{LABEL}/{_files_in(paths, 2)}"


def values_in(patterns: list[str], folders: Iterable[str], name: str) -> set[str]:
    """Returns what the patterns find for that name in these folders."""
    compiled = list(map(Pattern, patterns))
    found = (p.match(f"{folder}/a".lstrip("/")) for folder in folders for p in compiled)
    return {values[name] for values in found if values and name in values}
