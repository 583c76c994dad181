"""Class folders, labels in file names, and folders with no labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from tfreel._sources.builder import SourceBuilder
from tfreel._sources.detect.class_folders import (
    LABEL,
    class_patterns,
    inner_class_pattern,
    names_classes,
    values_in,
)
from tfreel._sources.detect.pairs import patterns_for_masks
from tfreel._sources.files.layout import is_image, masks_tree
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Claim, Listing
from tfreel._sources.formats.files import check_folder, read_layout
from tfreel._sources.options import SourceOptions
from tfreel._sources.patterns import Pattern, parse_files
from tfreel._text import listed

_FIRST_WORD = r"^([^_.]+)[_.]"
_NAMED = re.compile(r"([^\d_.][^_.]*|\d{1,3})[_.].*\d.*\.\w+")
_CAMERA = re.compile(r"img|image|dscn?f?|pxl|mvimg|vid|frame|photo|screenshot|ilsvrc\d*|coco", re.I)
_JUDGED_NAMES = 500  # of each folder
Names = dict[str, list[str]]  # some file names, by their folder


def names_hold_labels(names: list[str]) -> bool:
    labels = Counter(match[1] for name in names if (match := _NAMED.fullmatch(name)))
    is_plausible = len(labels) >= 2 and not any(map(_CAMERA.fullmatch, labels))
    repeats = len(labels) <= len(names) / 2 or len(names) < 10
    return is_plausible and repeats and labels.total() >= 0.9 * len(names)


def names_by_folder(images: Iterable[Entry]) -> Names:
    """Takes ever fewer of a folder's names, so that they come from all over it."""
    names, counts = defaultdict(list), Counter[str]()
    for image in images:
        counts[folder := image.folder] += 1
        if counts[folder] % (counts[folder] // _JUDGED_NAMES + 1) ** 2 == 0:
            names[folder].append(image.name)
    return names


def _with_labels_in_names(patterns: list[str], names: Names, options: SourceOptions) -> list[str]:
    """Kaggle's test files are 1.jpg, 2.jpg and so on, beside training files that are labelled."""
    by_split: dict[tuple[str, str], list[str]] = defaultdict(list)
    for text in patterns:
        pattern = Pattern(text)
        for folder, own in names.items():
            if (values := pattern.match(f"{folder}/a".lstrip("/"))) is not None:
                by_split[text, values.get("split", "")] += own
    firsts = {key: {re.split("[_.]", name)[0] for name in own} for key, own in by_split.items()}
    known = {w for key, own in by_split.items() if names_hold_labels(own) for w in firsts[key]}
    # A small split may hold one class only.
    bare = [
        key for key in by_split if known and not options.label_pattern and not firsts[key] <= known
    ]
    plain = [re.sub(r"\{split[^}]*\}", f"{{split={split}}}", text) for text, split in bare]
    return plain + [text.removesuffix("*") + LABEL for text in patterns]


def image_patterns(names: Names, source: SourceBuilder) -> list[str]:
    """Also decides the pattern of labels in names."""
    options, patterns = source.options, class_patterns(names)
    classes = values_in(patterns, names, "label")
    unlabelled = [re.sub(r"\{label\}/(\*\*/)?\*$", "**/*", p).replace(LABEL, "*") for p in patterns]
    if options.wants_labels is False:
        return unlabelled
    seem_so = len(classes) < 2 and any(map(names_hold_labels, names.values()))
    is_asked = options.label_pattern or (options.wants_labels and not classes)
    if options.kind == "names" or (options.kind != "folders" and (is_asked or seem_so)):
        source.kind = "names" if source.kind == "folders" else source.kind
        source.decide(label_pattern=options.label_pattern or _FIRST_WORD)
        is_cut = any(re.match(r"\D+_\D+_\d", name) for own in names.values() for name in own)
        if is_cut and not options.label_pattern:
            source.note(r"Labels end at the first _ or dot; --label-pattern '(.+)_\d+' takes more.")
        return _with_labels_in_names(unlabelled, names, options)
    firsts = Counter(re.split("[_.]", name)[0] for own in names.values() for name in own)
    if (
        not classes
        and 1 < len(firsts) <= firsts.total() / 4
        and not any(map(_CAMERA.fullmatch, firsts))
    ):
        source.note(f"If the names begin with labels ({listed(firsts, 3)}), pass --from names.")
    if not options.kind and (inner := inner_class_pattern(names)):
        raise options.two_readings(
            "The folders all hold folders of the same names, so either may be the classes.",
            {
                "If the outer ones are": {"files": {"image": patterns}},
                "If the inner ones are": {"files": {"image": inner}},
            },
        )
    return patterns


def detect(listing: Listing) -> Claim | None:
    """Any images make a folder, but only class folders and labelled names explain them."""
    if listing.named:
        return None
    images, folders = listing.images, {entry.folder for entry in listing.images}
    is_labelled = names_classes(values_in(class_patterns(sorted(folders)), folders, "label"))
    is_labelled |= names_hold_labels([entry.name for entry in images])
    return Claim([], len(images) * (is_labelled or bool(listing.options.label_pattern)), weight=1)


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    check_folder(listing)
    tree, options = listing.tree, source.options
    if options.files:
        return read_layout(listing, options.files, source)
    images = (entry for entry in tree.everything() if is_image(entry, tree))
    if masks := masks_tree(source):
        texts = patterns_for_masks(list(images), tree, masks, options)
    else:
        texts = {"image": image_patterns(names_by_folder(images), source) or ["*"]}
    read_layout(listing, parse_files("--files", texts), source, skips_strays=not masks)
