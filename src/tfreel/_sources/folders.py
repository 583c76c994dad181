"""Class folders, labels in file names, and folders with no labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from tfreel._errors import ImageError, UsageError
from tfreel._images.probe import format_of, has_image_extension
from tfreel._sources.items import Item, Slice, Source, Spool, read_ref
from tfreel._sources.masks import MaskFinder
from tfreel._sources.text import split_of_folder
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
_JUDGED_NAMES = 2000

Placement = tuple[str | None, str | None]  # split and class


def _is_image(entry: Entry) -> bool:
    if has_image_extension(entry.name):
        return True
    if _NEVER_IMAGES.search(entry.name):
        return False
    try:
        head = read_ref(Slice(entry.ref, 0, 64) if isinstance(entry.ref, str) else entry.ref)
    except ImageError:
        return True  # it will be skipped, with the reason
    return format_of(head) is not None


def _images(tree: Tree, source: Source, masks: MaskFinder | None) -> Iterator[Entry]:
    for entry in tree.walk(counts=True):
        if not _is_image(entry):
            source.passed_over["files that are not images"] += 1
        elif not (masks and masks.holds(entry)):
            yield entry


def _unwrapped(paths: dict[str, list[str]], is_wrapper: bool) -> dict[str, list[str]]:
    """Drops the folders that hold nothing but one further folder."""
    while len(tops := {tuple(parts[:1]) for parts in paths.values()}) == 1 and (top := tops.pop()):
        is_class = any(len(parts) == 1 for parts in paths.values())
        if not is_wrapper and split_of_folder(top[0]):
            break
        if is_class and not (_GENERIC.fullmatch(top[0]) or split_of_folder(top[0])):
            break
        paths = {folder: parts[1:] for folder, parts in paths.items()}
    return paths


def place_folders(folders: Iterable[str]) -> dict[str, Placement]:
    """As in torchvision, the class is the top folder, whatever lies below it."""
    paths = {folder: folder.split("/") if folder else [] for folder in folders}
    deeper = _unwrapped({folder: parts for folder, parts in paths.items() if parts}, False)
    # A cover picture beside the only folder does not make that folder a class.
    if "" not in paths or any(deeper.values()):
        paths = {folder: deeper.get(folder, []) for folder in paths}
    tops = {parts[0] for parts in paths.values() if parts}
    splits = {top for top in tops if split_of_folder(top)}
    # CIFAR-100 has a class called "train".
    has_splits = splits and (splits == tops or len(splits) > 1 and len(splits) >= len(tops) / 2)
    by_split: dict[str | None, dict[str, list[str]]] = defaultdict(dict)
    for folder, parts in paths.items():
        if has_splits and parts:
            by_split[split_of_folder(parts[0]) or parts[0]][folder] = parts[1:]
        else:
            by_split[None][folder] = parts
    return {
        folder: (split, parts[0] if parts else None)
        for split, inner in by_split.items()
        for folder, parts in (_unwrapped(inner, True) if split else inner).items()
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


def read_folders(tree: Tree, source: Source) -> None:
    options, entries = source.options, Spool()
    masks = MaskFinder(source) if options.masks else None
    counts: Counter[str] = Counter()
    for entry in _images(tree, source, masks):
        entries.append(tuple(entry))
        counts[entry.folder] += 1
    places = place_folders(counts)
    judged: dict[str | None, list[str]] = defaultdict(list)
    for index in range(0, len(entries), len(entries) // _JUDGED_NAMES + 1):
        entry = Entry(*entries[index])
        judged[places[entry.folder][0]].append(entry.name)
    classes = {label for _, label in places.values() if label}
    named = {split for split, names in judged.items() if names_hold_labels(names)}
    is_asked = options.label_pattern or (options.wants_labels and not classes)
    by_name = options.kind == "names" or (
        not options.kind and not masks and bool(is_asked or (named and len(classes) < 2))
    )
    source.kind = "names" if by_name else "folders"
    pattern = _pattern(source)
    if by_name:
        # Kaggle's test files are 1.jpg, 2.jpg and so on, beside training files that are labelled.
        labelled = named if named and not options.label_pattern else set(judged)
        if not options.label_pattern and any(
            re.match(r"\D+_\D+_\d", n) for ns in judged.values() for n in ns
        ):
            source.note(r"Labels end at the first _ or dot; --label-pattern '(.+)_\d+' takes more.")
    else:
        labelled = {split for split, label in places.values() if label}
        has_splits = any(split for split, _ in places.values())
        labelled |= {None} if has_splits and "" in places else set()
        if any(label and not folder.endswith(label) for folder, (_, label) in places.items()):
            source.note("The top folders are the classes; folders within them are searched too.")
    if masks or options.wants_labels is False:
        labelled = set()
    elif labelled and (bare := [split or "train" for split in judged if split not in labelled]):
        source.note(f"{listed(bare)} has no labels, so its label is -1.")

    for entry in (Entry(*values) for values in entries):
        split, label = places[entry.folder]
        if split not in labelled:
            label = None
        elif by_name:
            match = pattern.search(entry.name)
            label = match[1 if pattern.groups else 0] if match else None
        if split in labelled and not label:
            where = (
                "its name does not match --label-pattern" if by_name else "not in a class folder"
            )
            source.skip(entry.path, f"no label: {where}", split)
        elif masks:
            masks.add(Item(entry.path, entry.ref, None, split), entry)
        else:
            source.add(Item(entry.path, entry.ref, label, split), entry.size, entry.version)
    if masks:
        masks.finish()
