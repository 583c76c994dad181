"""Records of several files: photos with their masks, their depth, or other views of them."""

import re

from tfreel._errors import UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.detect.pairs import (
    TwoReadings,
    find_fields,
    is_aside,
    judge_by_pixels,
    refusal,
)
from tfreel._sources.files.layout import CLASS_FILES
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Claim, Listing
from tfreel._sources.formats.files import check_folder, read_layout
from tfreel._sources.patterns import Texts, parse_files

_MOST_LEFT_OUT = 0.1  # of the pictures


def _is_picture(entry: Entry, listing: Listing) -> bool:
    return listing.tree.is_picture(entry.name) or entry.suffix == ".npy"


def detect(listing: Listing) -> Claim | None:
    if listing.named or listing.options.masks or not listing.images:
        return None
    entries = {entry.path: entry for entry in listing.files if _is_picture(entry, listing)}
    texts, left = find_fields(list(entries), judge_by_pixels(entries), is_sample=True)
    if not texts:
        return None
    first = parse_files("--files", texts)[0].patterns[0]
    explained = [entries[path] for path in entries.keys() - set(left) if not is_aside(path)]
    further = sorted(entry for entry in explained if first.match(entry.path) is None) or explained
    lists = [entry for entry in listing.files if "ImageSets" in entry.path.split("/")]
    count = max(1, len(explained) // len(texts))
    return Claim(further, count, also=[*lists, *listing.called(*CLASS_FILES)])


def _check_coverage(listing: Listing, texts: Texts, left: list[str], count: int) -> None:
    if listing.options.kind or len(left) <= max(5, _MOST_LEFT_OUT * count):
        return
    problem = (
        f"The pictures make records of {' and '.join(texts)}, but {len(left):,} of them, such "
    )
    doubt = TwoReadings(f"{problem}as {left[0]}, are in none.", {"To leave those out": texts})
    error = refusal(doubt, listing.options, has_classes=True)
    homes = [re.split(r"/?[^/]*[{*]", own[0])[0] for own in texts.values()]
    if list(texts) == ["image", "mask"] and all(homes) and homes[0] != homes[1]:
        images, masks = map(listing.tree.shown, homes)
        raise UsageError(f"{error}\n  The first is also the source {images} with --masks {masks}.")
    raise error


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    check_folder(listing)
    if source.options.files:
        return read_layout(listing, source.options.files, source)
    entries = {e.path: e for e in listing.tree.everything() if _is_picture(e, listing)}
    try:
        texts, left = find_fields(list(entries), judge_by_pixels(entries))
    except TwoReadings as doubt:
        raise refusal(doubt, source.options, has_classes=True) from None
    if not texts and not source.options.kind:  # the sample has misled
        from tfreel._sources.formats import folders

        source.kind = "folders"
        return folders.read(listing, [], source)
    _check_coverage(listing, listing.require(texts, source.kind), left, len(entries))
    source.kind = "masks" if "mask" in texts else "pairs"
    if "{_in1}" in next(iter(texts.values()))[0]:
        source.note("The folders are not stored. {label} in place of {_in1} makes them classes.")
    read_layout(listing, parse_files("--files", texts), source)
