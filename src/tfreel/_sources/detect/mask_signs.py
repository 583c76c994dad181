"""Tells masks and other views from photos, by their names and by their pixels."""

import re
from typing import Any, NamedTuple

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.codec import decode_values
from tfreel._images.display import comparable
from tfreel._images.geometry import resized
from tfreel._images.loading import load_indices
from tfreel._images.pixels import Pixels
from tfreel._images.probe import format_of
from tfreel._images.regions import Regions
from tfreel._sources.files.tree import Entry
from tfreel._sources.refs import Linked

MASK_AFFIX = re.compile(
    r"[-_.](masks?|seg|segmentation|gt|labels?|l|gtfine_labelids)$|^(mask|gt)[-_]", re.IGNORECASE
)
MASK_FOLDER = re.compile(
    r"(.*[-_ ])?(masks?|labels?|gt|ground[-_ ]?truths?|segs?|segmentations?|trimaps)([-_ ].*)?"
    r"|annotations?|annot|ann_dir|segmentation(class|object)\w*|gt(fine|coarse)|\w+annot",
    re.IGNORECASE,
)
PREVIEW_FOLDER = re.compile(
    r".*visuali[sz]ations?|(.*[-_])?(viz|vis|previews?|overlays?|thumb(nail)?s)", re.IGNORECASE
)
_SCENE_SIDE, _LIKENESS, _LIKENESS_OF_ONE = 16, 0.6, 0.85
_JUDGED_PAIRS, _MOST_READ = 5, 1 << 22
_AREAS = 0.8
_FEW_VALUES, _COVERED = 48, 0.85  # JPEG leaves noise along a mask's edges


class Look(NamedTuple):
    values: int  # how many different ones; 0 if they are those of a photo
    is_lossless: bool
    is_single_channel: bool
    is_readable: bool = True

    @property
    def rank(self) -> int:
        return bool(self.values) * (1 + self.is_lossless + self.is_single_channel)


def _glimpse(picture: bytes | Regions) -> Pixels:
    """Returns some of the pixels, one to a row. A scene is not read whole for that."""
    if not isinstance(picture, Regions):
        pixels = load_indices(picture)
    elif picture.shape[0] * picture.shape[1] <= _MOST_READ:
        pixels = picture[:, :]
    else:
        corners = (np.arange(5)[:, None] * picture.shape[:2]) // 5
        parts = [picture[y : y + 100, x : x + 100] for y, x in corners.tolist()]
        return np.concatenate([part.reshape(-1, part.shape[2]) for part in parts])
    step = max(pixels.shape) // 256 + 1
    few = np.atleast_3d(pixels[::step, ::step])
    return np.ascontiguousarray(few).reshape(-1, few.shape[2])


def look_of(entry: Entry) -> Look:
    try:
        picture = Linked(entry.ref).in_regions(are_numbers=True)
        pixels = _glimpse(picture)
    except ImageError:
        return Look(0, False, False, is_readable=False)
    counts = np.unique(pixels.view(f"V{pixels[0].nbytes}"), return_counts=True)[1]
    is_flat = np.sort(counts)[-_FEW_VALUES:].sum() >= _COVERED * counts.sum()
    is_lossless = isinstance(picture, Regions) or format_of(picture) != "jpeg"
    # Hundreds of objects have hundreds of numbers, but each fills an area.
    is_flat |= is_lossless and pixels.shape[1] == 1 and (pixels[1:] == pixels[:-1]).mean() > _AREAS
    return Look(len(counts) * bool(is_flat), is_lossless, pixels.shape[1] == 1)


def is_named_as_mask(entry: Entry) -> bool:
    folders = entry.folder.split("/")
    return bool(MASK_AFFIX.search(entry.stem) or any(map(MASK_FOLDER.fullmatch, folders)))


def _is_mask_of(photo: Look, other: Look, is_named: bool) -> bool:
    if is_named:
        # Reading the source then says what is wrong with it.
        return not other.is_readable or (bool(other.values) and other.rank >= photo.rank)
    is_drawn = other.is_single_channel or (other.values > 1 and not photo.values)
    return (
        other.is_lossless and other.values <= _FEW_VALUES and other.rank > photo.rank and is_drawn
    )


def are_masks(pairs: list[tuple[Entry, Entry]], *, is_named: bool) -> bool:
    """Whether the second of each pair is mostly a mask. A name that says so lowers the bar."""
    judged = pairs[:: len(pairs) // _JUDGED_PAIRS + 1]
    if not is_named and all(mask.suffix in (".jpg", ".jpeg") for _, mask in judged):
        return False  # class folders with numbered photos, which need not be read to tell
    found = sum(_is_mask_of(look_of(a), look_of(b), is_named) for a, b in judged)
    return 2 * found > len(judged)


def _glance(entry: Entry) -> tuple[object, Pixels] | None:
    """Returns its type, and a few grey levels that are on one scale whatever its brightness."""
    try:
        picture = Linked(entry.ref).in_regions(are_numbers=False)
        pixels = decode_values(picture) if isinstance(picture, bytes) else picture[:2048, :2048]
    except ImageError:
        return None
    pixels = np.atleast_3d(pixels)
    levels = resized(comparable(pixels), _SCENE_SIDE, _SCENE_SIDE).mean(axis=2).ravel()
    bands = pixels.shape[2] if pixels.dtype != np.uint8 or pixels.shape[2] > 4 else 3
    return (pixels.dtype.name, bands), (levels - levels.mean()) / (levels.std() + 1e-6)


def relation(pairs: list[tuple[Entry, Entry]], *, is_named: bool) -> str:
    """Says what the second of each pair is to the first, as the `Judge` of pairs does."""
    if are_masks(pairs, is_named=is_named):
        return "mask"
    glances = (list(map(_glance, pair)) for pair in pairs[:: len(pairs) // _JUDGED_PAIRS + 1])
    seen: Any = [(first, second) for first, second in glances if first and second]
    types = {(first[0], second[0]) for first, second in seen}
    if len(types) == 1 and (own := types.pop())[0] != own[1]:
        return "dense" if own[0] == ("uint8", 3) and own[1][1] < 3 else "type"
    if all(np.array_equal(first[1], second[1]) for first, second in seen):
        return ""  # they are copies
    likeness = np.array([[np.mean(a[1] * b[1]) for _, b in seen] for a, _ in seen], ndmin=2)
    # All X-rays are alike, so each must also be more like its partner than like the others.
    is_best = [own.argmax() == n and own[n] > _LIKENESS for n, own in enumerate(likeness) if seen]
    is_telling = len(seen) > 1 or likeness.max() > _LIKENESS_OF_ONE
    return "scene" if is_telling and sum(is_best) >= 0.8 * len(seen) else ""
