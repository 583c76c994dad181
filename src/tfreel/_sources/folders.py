"""Class folders, labels in file names, and folders with no labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from tfreel._errors import ImageError, UsageError
from tfreel._images.probe import format_of, has_image_extension
from tfreel._sources.items import Item, Source, Spool
from tfreel._sources.masks import MaskFinder, add_with_mask
from tfreel._sources.text import class_name, split_of_folder
from tfreel._sources.tree import Entry, Tree
from tfreel._text import listed

_DEFAULT_PATTERN = re.compile(r"^([^_.]+)[_.]")
_NAMED = re.compile(r"([^\d_.][^_.]*|\d{1,3})[_.].*\d.*\.\w+")
_CAMERA = re.compile(r"img|image|dscn?f?|pxl|mvimg|vid|frame|photo|screenshot|ilsvrc\d*|coco", re.I)
_GENERIC = re.compile(
    r"(jpeg)?(images?|imgs?|photos?|pictures?|data|dataset|files|unlabell?ed)", re.I
)
_NEVER_IMAGES = re.compile(
    r"\.(txt|csv|tsv|jsonl?|xml|md|ya?ml|html?|py|ipynb|zip|gz|tar|np[yz]|pdf)$", re.I
)
_MASK_FOLDER = re.compile(r"masks|labels|annotations|segmentations?", re.I)
_JUDGED_NAMES = 2000

Placement = tuple[str | None, str | None]  # split and class


def _is_image(entry: Entry) -> bool:
    if has_image_extension(entry.name):
        return True
    if _NEVER_IMAGES.search(entry.name):
        return False
    try:
        head = entry.head(64)
    except ImageError:
        return True  # it will be skipped, with the reason
    return format_of(head) is not None


def _images(tree: Tree, source: Source, masks: MaskFinder | None) -> Iterator[Entry]:
    for entry in tree.walk(counts=True):
        if not _is_image(entry):
            source.passed_over["files that are not images"] += 1
        elif not (masks and masks.holds(entry, tree)):
            yield entry


def _unwrapped(paths: dict[str, list[str]], *, is_within_split: bool) -> dict[str, list[str]]:
    """Drops the folders that hold nothing but one further folder."""
    while len(tops := {tuple(parts[:1]) for parts in paths.values()}) == 1 and (top := tops.pop()):
        is_class = any(len(parts) == 1 for parts in paths.values())
        if not is_within_split and split_of_folder(top[0]):
            break
        if is_class and not (_GENERIC.fullmatch(top[0]) or split_of_folder(top[0])):
            break
        paths = {folder: parts[1:] for folder, parts in paths.items()}
    return paths


def place_folders(folders: Iterable[str]) -> dict[str, Placement]:
    """As in torchvision, the class is the top folder, whatever lies below it."""
    paths = {folder: folder.split("/") if folder else [] for folder in folders}
    below = {folder: parts for folder, parts in paths.items() if parts}
    deeper = _unwrapped(below, is_within_split=False)
    # A cover picture beside the only folder does not make that folder a class.
    if "" not in paths or any(deeper.values()):
        paths = {folder: deeper.get(folder, []) for folder in paths}
    tops = {parts[0] for parts in paths.values() if parts}
    splits = {top for top in tops if split_of_folder(top)}
    # CIFAR-100 has a class called "train".
    has_splits = splits == tops or len(splits) >= max(2, len(tops) / 2)
    by_split: dict[str | None, dict[str, list[str]]] = defaultdict(dict)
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


def names_hold_labels(names: list[str]) -> bool:
    labels = Counter(match[1] for name in names if (match := _NAMED.fullmatch(name)))
    is_plausible = len(labels) >= 2 and not any(map(_CAMERA.fullmatch, labels))
    repeats = len(labels) <= len(names) / 2 or len(names) < 10
    return is_plausible and repeats and labels.total() >= 0.9 * len(names)


def _pattern(source: Source) -> re.Pattern[str]:
    try:
        return re.compile(source.options.label_pattern or _DEFAULT_PATTERN)
    except re.error as error:
        raise UsageError(f"--label-pattern is not a regular expression: {error}.") from None


def _sampled_names(
    entries: Spool, firsts: Iterable[int], places: dict[str, Placement]
) -> dict[str | None, list[str]]:
    """Some file names of each split, from all over it."""
    names: dict[str | None, list[str]] = defaultdict(list)
    spread = range(0, len(entries), len(entries) // _JUDGED_NAMES + 1)
    for index in sorted({*spread, *firsts}):
        entry = Entry(*entries[index])
        names[places[entry.folder][0]].append(entry.name)
    return names


def _labels_are_in_names(source: Source, classes: set[str], seem_so: bool) -> bool:
    options = source.options
    if options.kind or options.masks:
        return options.kind == "names"
    is_asked = options.label_pattern or (options.wants_labels and not classes)
    return bool(is_asked or (seem_so and len(classes) < 2))


def _splits_labelled_by_name(source: Source, names: dict[str | None, list[str]]) -> set[str | None]:
    if source.options.label_pattern:
        return set(names)
    if any(re.match(r"\D+_\D+_\d", name) for own in names.values() for name in own):
        source.note(r"Labels end at the first _ or dot; --label-pattern '(.+)_\d+' takes more.")
    # Kaggle's test files are 1.jpg, 2.jpg and so on, beside training files that are labelled.
    named = {split for split, own in names.items() if names_hold_labels(own)}
    if not named:
        return set(names)
    known = {_label_in_name(name, _DEFAULT_PATTERN) for split in named for name in names[split]}
    # A small split may hold one class only.
    return named | {
        split
        for split, own in names.items()
        if all(_label_in_name(name, _DEFAULT_PATTERN) in known for name in own)
    }


def _splits_labelled_by_folder(source: Source, places: dict[str, Placement]) -> set[str | None]:
    if any(label and not folder.endswith(label) for folder, (_, label) in places.items()):
        source.note("The top folders are the classes; folders within them are searched too.")
    if any(label and _MASK_FOLDER.fullmatch(label) for _, label in places.values()):
        source.note("Each folder became a class. If one holds masks, name it with --masks.")
    labelled = {split for split, label in places.values() if label}
    # A picture that lies beside the splits is in none of them, so it is skipped for its label.
    is_stray = "" in places and any(split for split, _ in places.values())
    return labelled | {None} if is_stray else labelled


def _label_in_name(name: str, pattern: re.Pattern[str]) -> str | None:
    match = pattern.search(name)
    return match[1 if pattern.groups else 0] if match else None


def read_folders(tree: Tree, source: Source) -> None:
    options, entries = source.options, Spool()
    folders: dict[str, int] = {}  # with the index of the first image in each
    masks = MaskFinder(source) if options.masks else None
    for entry in _images(tree, source, masks):
        folders.setdefault(entry.folder, len(entries))
        entries.append(tuple(entry))
    places, pattern = place_folders(folders), _pattern(source)
    names = _sampled_names(entries, folders.values(), places)
    classes = {label for _, label in places.values() if label}
    by_name = _labels_are_in_names(source, classes, any(map(names_hold_labels, names.values())))
    source.kind = "names" if by_name else "folders"
    if masks or options.wants_labels is False:
        labelled: set[str | None] = set()
    elif by_name:
        labelled = _splits_labelled_by_name(source, names)
    else:
        labelled = _splits_labelled_by_folder(source, places)
    if labelled and (bare := [split or "train" for split in names if split not in labelled]):
        source.note(f"{listed(bare)} has no labels, so its label is -1.")
    no_label = "its name does not match --label-pattern" if by_name else "not in a class folder"

    for entry in map(Entry._make, entries):
        split, label = places[entry.folder]
        if by_name:
            label = _label_in_name(entry.name, pattern)
        if split not in labelled:
            add_with_mask(source, masks, Item(entry.path, entry.ref, None, split), entry)
        elif label := class_name(label or ""):
            source.add(Item(entry.path, entry.ref, label, split), entry.size, entry.version)
        else:
            source.skip(entry.path, f"no label: {no_label}", split)
    if masks:
        masks.finish()
