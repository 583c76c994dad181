"""Splits that are opened apart number their classes alike, by looking at each other."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from tfreel._errors import Error
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.splits import around_split
from tfreel._sources.files.text import class_name
from tfreel._sources.files.tree import is_hidden
from tfreel._sources.options import SourceOptions
from tfreel._storage import Local, Location, Stat
from tfreel._text import listed

_WORDS = ("train", "training", "val", "valid", "validation", "test", "testing", "dev", "eval")
Read = Callable[[Location, Stat, SourceOptions], SourceBuilder]


def _with_word(place: Location | None, word: str) -> Location | None:
    """Returns the place with another split in its name, or in that of the folder above it."""
    for own, below in ((place, ""), (place.parent, place.name)) if place else ():
        if parts := around_split(own.name):
            spelled = (
                word.upper() if parts[1].isupper() else word.title() if parts[1].istitle() else word
            )
            other = own.parent / f"{parts[0]}{spelled}{parts[2]}"
            return other / below if below else other
    return None


def _others(
    place: Location, source: SourceBuilder
) -> Iterator[tuple[Location, Stat, SourceOptions]]:
    options = source.options
    for word in _WORDS:
        if (other := _with_word(place, word)) and str(other).lower() != str(place).lower():
            source.folders |= {str(other.path)} if isinstance(other, Local) else set()
            with contextlib.suppress(Error, OSError):
                if found := other.stat():
                    images = _with_word(options.images, word) or options.images
                    masks = _with_word(options.masks, word) or options.masks
                    yield other, found, replace(options, images=images, masks=masks)


def look_at_siblings(place: Location, source: SourceBuilder, read: Read) -> None:
    is_fixed = source.class_order or source.is_numbered or source.options.has_class_names
    is_in_shards = source.kind in ("webdataset", "parquet") and not isinstance(place, Local)
    if (
        is_fixed
        or is_in_shards
        or source.export
        or source.scratch
        or not (source.class_names or source.has_masks)
    ):
        return
    pattern = (source.decisions.get("files") or {}).get("image")
    is_plain = isinstance(pattern, str) and pattern.startswith("{label}/") and not source.has_masks
    own = set(source.class_names)
    for other, found, options in _others(place, source):
        with contextlib.suppress(Error, OSError):  # its faults show when it is opened itself
            if is_plain:  # which spares listing a million files
                children = other.children().items()
                names = {
                    class_name(n) for n, stat in children if stat.is_folder and not is_hidden(n)
                }
            else:
                sibling = read(other, found, options)
                sibling.scratch.close()
                names, source.folders = sibling.class_names, source.folders | sibling.folders
                source.siblings += [sibling] * (source.has_masks and sibling.has_masks)
            # The one folder of an unlabelled test set is no class.
            if names & own and (new := names - source.class_names):
                source.class_names |= new
                source.note(f"{listed(sorted(new))} only occurs in {other}, and is numbered too.")
