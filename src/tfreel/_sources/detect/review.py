"""Looks at what a source was understood to hold, before anything is written."""

import re
import unicodedata
from collections.abc import Callable

from tfreel._errors import UsageError
from tfreel._images.probe import has_image_extension
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.detect.mask_signs import MASK_FOLDER, look_of
from tfreel._sources.files.splits import split_and_rest
from tfreel._sources.files.text import are_sentences
from tfreel._sources.files.tree import Entry
from tfreel._text import listed

_COORDINATES = re.compile(r"(-?\d+(\.\d+)?[\s,;]+){3,}|.*\d[\s,;]+\d*\.\d+[\s,;]+\d*\.\d+")
_DECIMALS = re.compile(r"-?\d*\.\d+(e[-+]?\d+)?([\s,;]+-?[\d.]+(e[-+]?\d+)?)*")
_NO_CLASS = re.compile(r"(jpeg)?images|imgs|labels|masks|annotations|depths?", re.IGNORECASE)
_SAY_WHERE = (
    "Say where the files are, as in --files 'image=photos/{id}.jpg' --files "
    "'mask=masks/m{id}.png'; or pass --from folders if each folder is a class."
)
_JUDGED_ITEMS = 400
_SIGNS: dict[str, Callable[[str], object]] = {
    "coordinates": _COORDINATES.match,
    "JSON": lambda name: name[:1] + name[-1:] in ("{}", "[]"),
    "file names": lambda name: "." in name and has_image_extension(name),
}


def _oddity(source: SourceBuilder) -> str | None:
    """What the class names look like, if that is not class names."""
    names = source.class_names
    for sign, shows in _SIGNS.items():
        if 2 * sum(bool(shows(name)) for name in names) > len(names):
            return sign
    # One decimal may name a class, whereas several in a row are scores or places.
    rows = names if source.label_kind == "tags" else [name for name in names if " " in name]
    if 2 * sum(bool(_DECIMALS.fullmatch(name)) for name in rows) > len(names):
        return "measurements"
    splits = {split_and_rest(name)[0] for name in names}
    if len(splits) > 1 and None not in splits:
        return "splits"
    is_one_an_image = len(names) > 0.8 * len(source) > 1 and source.label_kind == "class"
    return "sentences" if is_one_an_image and are_sentences(list(names)) else None


def _check_class_names(source: SourceBuilder) -> None:
    options = source.options
    is_stated = options.label_column or options.columns or options.label_pattern or options.files
    if is_stated or options.has_class_names or source.class_order or not (sign := _oddity(source)):
        return
    if source.kind not in ("folders", "names", "captions"):
        remedy = (
            "Say what the columns hold, as in --columns text:caption; or name the label with "
            "--label-column if these are right."
        )
    elif options.kind:
        return
    else:
        remedy = "Rename the folders, or pass --from folders if these are right."
    raise UsageError(
        f"The class names look like {sign}: {listed(sorted(source.class_names), 3)}. {remedy} "
        "--no-labels packs the images alone."
    )


def _check_photos(source: SourceBuilder) -> None:
    """Masks whose names match no photo are not noticed as a format."""
    options = source.options
    if source.kind not in ("folders", "names") or options.kind or options.files or source.has_masks:
        return
    if odd := sorted(filter(_NO_CLASS.fullmatch, source.class_names)) * (
        len(source.class_names) > 1
    ):
        raise UsageError(
            f"The folders {listed(sorted(source.class_names), 4)} do not look like classes, since "
            f"one is called {odd[0]}, and their files do not pair up by name. "
            + (source.log.remedy or _SAY_WHERE)
        )
    items = map(source.item, range(0, len(source), len(source) // _JUDGED_ITEMS + 1))
    entries = [Entry(item.name, 0, "", item.image) for item in items]
    in_folder = [e for e in entries if any(map(MASK_FOLDER.fullmatch, e.folder.split("/")))]
    others = [entry for entry in entries if entry not in in_folder]
    if not (in_folder and others):
        return
    looks, photo = [look_of(entry) for entry in in_folder[:3]], look_of(others[0])
    if all(look.is_lossless and look.rank > photo.rank for look in looks):
        raise UsageError(
            f"{in_folder[0].path} and others look like masks, but their names do not tell which "
            f"photos they belong to. {_SAY_WHERE}"
        )


def _note_lookalikes(source: SourceBuilder) -> None:
    """A slip of the keyboard makes a class of its own."""
    by_spelling: dict[str, str] = {}
    for name in sorted(source.class_names):
        plain = " ".join(unicodedata.normalize("NFKC", name).lower().rstrip(".,;").split())
        if (other := by_spelling.setdefault(plain, name)) != name:
            source.note(f"{other!r} and {name!r} look alike, but are separate classes.")
            return


def review(source: SourceBuilder) -> None:
    if source.kind in ("folders", "names", "captions", "list", "webdataset", "parquet"):
        _check_class_names(source)
        _check_photos(source)
    _note_lookalikes(source)
    order = set(source.class_order or ())
    if twins := [n for n in order if (twin := re.fullmatch(r"(.+) \(2\)", n)) and twin[1] in order]:
        source.note(f"Classes with one name keep their own numbers, as {listed(sorted(twins))}.")
    if source.boxes_are_fractions:
        source.note("No coordinate is above 1, so the boxes were read as fractions of the image.")
    if source.keys_left_out:
        source.note(
            f"These keys of the annotations are not stored: {listed(source.keys_left_out)}."
        )
