"""Class folders, and folders with no labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from tfreel._errors import ImageError, UsageError
from tfreel._images.probe import MAGIC_SIZE, format_of
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.masks import Add, MaskFinder, adding
from tfreel._sources.files.placement import Placement, names_classes, place_folders
from tfreel._sources.files.splits import split_of_folder
from tfreel._sources.files.text import class_name
from tfreel._sources.files.tree import Entry, Tree
from tfreel._sources.format import Claim, Listing
from tfreel._sources.items import Item
from tfreel._sources.spool import Spool
from tfreel._text import listed

_DEFAULT_PATTERN = re.compile(r"^([^_.]+)[_.]")
_NAMED = re.compile(r"([^\d_.][^_.]*|\d{1,3})[_.].*\d.*\.\w+")
_CAMERA = re.compile(r"img|image|dscn?f?|pxl|mvimg|vid|frame|photo|screenshot|ilsvrc\d*|coco", re.I)
_NEVER_IMAGES = re.compile(
    r"\.(txt|csv|tsv|jsonl?|xml|md|ya?ml|html?|py|ipynb|zip|gz|tar|np[yz]|pdf)$", re.I
)
_JUDGED_NAMES = 2000


def _is_image(entry: Entry, tree: Tree) -> bool:
    if tree.is_picture(entry.name):
        return True
    if _NEVER_IMAGES.search(entry.name):
        return False
    try:
        head = entry.head(MAGIC_SIZE)
    except ImageError:
        return True  # it will be skipped, with the reason
    return format_of(head) is not None


def _images(
    tree: Tree, source: SourceBuilder, is_label: Callable[[Entry], bool]
) -> Iterator[Entry]:
    for entry in tree.walk(counts=True):
        if is_label(entry):
            continue
        if _is_image(entry, tree):
            yield entry
        else:
            source.log.passed_over["files that are not images"] += 1


def names_hold_labels(names: list[str]) -> bool:
    labels = Counter(match[1] for name in names if (match := _NAMED.fullmatch(name)))
    is_plausible = len(labels) >= 2 and not any(map(_CAMERA.fullmatch, labels))
    repeats = len(labels) <= len(names) / 2 or len(names) < 10
    return is_plausible and repeats and labels.total() >= 0.9 * len(names)


def _pattern(source: SourceBuilder) -> re.Pattern[str]:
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


def _labels_are_in_names(source: SourceBuilder, classes: set[str], seem_so: bool) -> bool:
    options = source.options
    if options.kind in ("folders", "names") or options.masks:
        return options.kind == "names"
    is_asked = options.label_pattern or (options.wants_labels and not classes)
    return bool(is_asked or (seem_so and len(classes) < 2))


def _splits_labelled_by_name(
    source: SourceBuilder, names: dict[str | None, list[str]]
) -> set[str | None]:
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


def _splits_labelled_by_folder(
    source: SourceBuilder, places: dict[str, Placement]
) -> set[str | None]:
    inner = (
        folder
        for folder, (_, label) in places.items()
        if label and label not in folder.rpartition("/")[2]
    )
    if any(not split_of_folder(folder.rpartition("/")[2]) for folder in inner):
        source.note("The top folders are the classes; folders within them are searched too.")
    labelled = {split for split, label in places.values() if label}
    # A picture that lies beside the splits is in none of them, so it is skipped for its label.
    is_stray = "" in places and any(split for split, _ in places.values())
    return labelled | {None} if is_stray else labelled


def _label_in_name(name: str, pattern: re.Pattern[str]) -> str | None:
    match = pattern.search(name)
    return match[1 if pattern.groups else 0] if match else None


def detect(listing: Listing) -> Claim | None:
    """Any images make a folder, but only class folders and labelled names explain them."""
    if listing.named:
        return None
    images = listing.images
    classes = {label for _, label in place_folders({entry.folder for entry in images}).values()}
    is_labelled = names_classes(classes) or names_hold_labels([entry.name for entry in images])
    is_labelled |= bool(listing.options.label_pattern)
    return Claim([], len(images) * is_labelled, weight=1)


def add_images(
    listing: Listing,
    source: SourceBuilder,
    add: Add,
    is_label: Callable[[Entry], bool],
    *,
    has_classes: bool = True,
) -> bool:
    """Adds every image that is no label of another. Tells whether the classes were in the names."""
    if listing.named:
        name = listing.tree.shown(listing.named[0].path)
        raise UsageError(f"--from {source.options.kind} needs a folder, not {name}.")
    entries = Spool()
    folders: dict[str, int] = {}  # with the index of the first image in each
    for entry in _images(listing.tree, source, is_label):
        folders.setdefault(entry.folder, len(entries))
        entries.append(tuple(entry))
    places, pattern = place_folders(folders), _pattern(source)
    names = _sampled_names(entries, folders.values(), places)
    classes = {label for _, label in places.values() if label}
    by_name = _labels_are_in_names(source, classes, any(map(names_hold_labels, names.values())))
    if not has_classes or source.options.wants_labels is False:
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
            add(Item(entry.path, entry.ref, None, split), entry)
        elif label := class_name(label or ""):
            add(Item(entry.path, entry.ref, label, split), entry)
        else:
            source.skip(entry.path, f"no label: {no_label}", split)
    return by_name


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    masks = MaskFinder(source) if source.options.masks else None

    def is_mask(entry: Entry) -> bool:
        return bool(masks and masks.holds(entry, listing.tree))

    with adding(source, masks) as add:
        by_name = add_images(listing, source, add, is_mask, has_classes=not masks)
    source.kind = "names" if by_name else "folders"
