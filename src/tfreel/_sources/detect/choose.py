"""Chooses the format that explains the most of a source, and names what it leaves unexplained."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from tfreel._errors import UsageError
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.detect.mask_signs import is_named_as_mask
from tfreel._sources.detect.unread import Unread, find_unread
from tfreel._sources.files.tree import Entry
from tfreel._sources.format import Claim, Listing, start_of
from tfreel._sources.registry import KINDS, LAYOUTS, format_called
from tfreel._text import listed

REMEDY_BY_SUFFIX = {
    **dict.fromkeys((".h5", ".hdf5", ".mat", ".pkl"), "Save it as .npz or as a list"),
    ".arrow": "Save it as Parquet",
    **dict.fromkeys((".rar", ".7z"), "Unpack it"),
}
_TABLES = (
    ".xls", ".xlsx", ".ods", ".mat", ".parquet", ".arrow", ".npy", ".npz", ".csv", ".tsv", ".jsonl",
)  # fmt: skip
_TEXTS = (".txt", ".lst", ".json", ".xml", ".yaml", ".yml", ".names", ".pbtxt", ".pts")
_NO_LABELS = re.compile(r"submission|readme|licen[sc]e|skipped|^info\.", re.IGNORECASE)
_SAYS_LABELS = re.compile(r"label|annot|ground.?truth|(?<![a-z])gt(?![a-z])", re.IGNORECASE)
_NAMES_CLASSES = re.compile(
    r"(class(es|_?names)|labels?|label_(list|map)|synsets)\.(txt|pbtxt)|.*\.names"
)
SHARDS = ("webdataset", "parquet")  # several named files of these kinds are read together
_NO_OVERRIDE = "To pack the images alone, pass --no-labels."


@dataclass
class Choice:
    kind: str
    claim: Claim
    others: dict[str, Claim] = field(default_factory=dict)  # by kind, best first
    unread: list[tuple[Unread, Claim]] = field(default_factory=list)


def other_readings(choice: Choice) -> str:
    """Names the lists and annotations that the chosen format leaves aside."""
    found = ((kind, claim) for kind, claim in choice.others.items() if kind not in LAYOUTS)
    return " ".join(
        f"--from {kind} reads {listed([entry.path for entry in claim.files], 3)} instead."
        for kind, claim in found
        if claim.files
    )


def choose(listing: Listing) -> Choice:
    options = listing.options
    if options.files and not listing.named and options.kind in (None, *LAYOUTS):
        return Choice(options.kind or "files", Claim([], 0))
    if listing.named and options.kind in SHARDS:  # a look into each might be a request
        return Choice(options.kind, Claim(listing.named, 0))
    kinds = SHARDS if listing.named and listing.named[1:] else KINDS
    claims = {kind: claim for kind in kinds if (claim := format_called(kind).detect(listing))}
    claims = dict(sorted(claims.items(), key=lambda pair: -pair[1].score))
    unread = find_unread(listing)
    listing.tree.files_read.clear()
    kind = options.kind or next(iter(claims))
    # However few the records of several files are, they speak against class folders.
    kind = "masks" if kind == "folders" and not options.kind and "masks" in claims else kind
    claim = claims.pop(kind, Claim([], 0))
    rivals = [] if options.kind else [pair for pair in unread if pair[1].score >= claim.score]
    if rivals and (options.wants_labels is not False or listing.named):
        known, found = rivals[0]
        raise UsageError(
            f"{listing.tree.shown(found.files[0].path)} is in a format that tfreel does not read: "
            f"{known.name}. {known.remedy}" + f" {_NO_OVERRIDE}" * (not listing.named)
        )
    if rivals:
        kind, claim = "folders", Claim([], 0)
    return Choice(kind, claim._replace(files=listing.named or claim.files), claims, unread)


def _could_hold_labels(entry: Entry, names: set[str]) -> bool:
    """`names` are those of the images, with and without their extensions."""
    if _NO_LABELS.search(entry.name) or entry.name in names:
        return False
    if not entry.size:  # as a failed export leaves it
        return entry.suffix in (".json", ".xml")
    if entry.suffix in _TABLES or entry.stem in names:
        return entry.suffix in (*_TABLES, *_TEXTS)
    if entry.suffix not in _TEXTS:
        return False
    words = set(re.findall(r"[^\s\"'<>,;:/\\|#]{4,}", start_of(entry)))
    return bool(
        _SAYS_LABELS.search(entry.path) or _NAMES_CLASSES.fullmatch(entry.name) or words & names
    )


def _unused(listing: Listing, choice: Choice, source: SourceBuilder) -> dict[str, list[Entry]]:
    """The files that could hold labels and were not used, by the advice that would use them."""
    explained = listing.tree.files_read | {
        e.path for e in (*choice.claim.files, *choice.claim.also)
    }
    advice: dict[Entry, str] = {}
    for known, claim in choice.unread:
        advice |= dict.fromkeys(claim.files, f"tfreel does not read the format, {known.name}")
    for kind, claim in choice.others.items():
        is_close = 2 * claim.labelled >= choice.claim.labelled
        own = [*claim.files, *claim.also] if claim.files or is_close else []
        if kind == "masks" and (source.has_masks or source.picture_kinds):
            continue
        advice = dict.fromkeys(own, f"--from {kind} reads the source that way") | advice
    names = {name for image in listing.images for name in (image.stem, image.name)}
    found = defaultdict(list)
    for entry in (entry for entry in listing.files if entry.path not in explained):
        if entry in advice and not _NO_LABELS.search(entry.name):
            found[advice[entry]].append(entry)
        elif _could_hold_labels(entry, names) and len(found.get("", ())) < 1000:
            found[_advice_for(entry)].append(entry)
    if source.options.has_class_names:
        found.pop(_CLASSES, None)
    return found


_CLASSES = "--classes FILE takes the names of the classes from such a file"


def _advice_for(entry: Entry) -> str:
    if _NAMES_CLASSES.fullmatch(entry.name):
        return _CLASSES
    if not entry.size:
        return "it is empty, so export it again"
    if remedy := REMEDY_BY_SUFFIX.get(entry.suffix):
        return f"{remedy}, and name that as the source"
    return "to use one, name it as the source, with --images DIR if the images lie elsewhere"


def account_for(listing: Listing, choice: Choice, source: SourceBuilder) -> None:
    """Notes what the chosen format did not use, and refuses if nothing else gave labels."""
    if listing.named or listing.options.wants_labels is False or listing.options.files:
        return
    unused = _unused(listing, choice, source)
    lines = [f"{listed([e.path for e in files], 3)}; {advice}" for advice, files in unused.items()]
    if (
        unused.keys() - {_CLASSES}
        and not source.log.skipped
        and not source.has_labels
        and not listing.options.kind
    ):
        raise UsageError(
            f"The records would have no labels, yet {listing.tree.root} holds files that may have "
            f"some: {'. Also '.join(lines)}. {_NO_OVERRIDE}"
        )
    for line in lines:
        source.note(f"Not read: {line}.")
    folders = choice.others.get("folders")
    is_close = folders and 2 * folders.labelled >= choice.claim.labelled > 0
    is_close = is_close and not any(map(is_named_as_mask, listing.images))
    if is_close and not (source.label_kind or source.picture_kinds or source.caption_key):
        source.note("The folders may be classes too; --from folders reads the source that way.")
