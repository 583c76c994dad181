"""Colour masks as class numbers, and COCO's polygons and run lengths as masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels
from tfreel._images.probe import check_pixel_count

IGNORED = 255


def voc_colour(number: int) -> int:
    """Pascal VOC's palette spreads a number's bits over the three channels, highest first."""
    return sum((number >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))


def colour_codes(pixels: Pixels) -> Pixels:
    wide = pixels.astype(np.uint32)
    return wide[..., 0] << 16 | wide[..., 1] << 8 | wide[..., 2]


def to_classes(mask: Pixels, colours: Sequence[int] | None) -> Pixels:
    """`colours[n]` is class n's colour. Without that table, only grey can be read."""
    if mask.ndim == 3:
        codes, inverse = np.unique(colour_codes(mask), return_inverse=True)
        table = {c: n for n, c in reversed(list(enumerate(colours or range(0, 1 << 24, 0x010101))))}
        table.setdefault(voc_colour(IGNORED), IGNORED)
        if unknown := [code for code in codes.tolist() if code not in table]:
            raise ImageError(f"mask colour without a class: #{unknown[0]:06x}")
        mask = np.array([table[code] for code in codes.tolist()])[inverse].reshape(mask.shape[:2])
    if mask.min() < 0 or mask.max() > 65535:
        raise ImageError("mask values out of range: they must be from 0 to 65,535")
    return mask.astype(np.uint8 if mask.max() < 256 else np.uint16)


def _run_lengths(text: str) -> list[int]:
    counts: list[int] = []
    value = shift = 0
    for group in (ord(letter) - 48 for letter in text):
        value |= (group & 31) << shift
        shift += 5
        if shift > 64:
            raise ValueError("a count is too long")
        if not group & 32:
            value -= (group >> 4 & 1) << shift
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def _polygon(points: Pixels, height: int, width: int) -> Pixels:
    """A pixel is inside if its centre is."""
    flips = np.zeros((height, width + 1), np.uint8)
    edges = np.concatenate([points, np.roll(points, -1, axis=0)], axis=1)
    tops, bottoms = np.ceil(np.sort(edges[:, 1::2]).clip(0, height) - 0.5).astype(int).T
    counts = bottoms - tops  # of the rows that each edge crosses
    x0, y0, x1, y1 = edges.repeat(counts, axis=0).T
    rows = np.arange(len(x0)) + (bottoms - counts.cumsum()).repeat(counts)
    crossings = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0)
    np.bitwise_xor.at(flips, (rows, np.ceil(crossings - 0.5).clip(0, width).astype(int)), 1)
    return np.bitwise_xor.accumulate(flips, axis=1)[:, :width]


def from_outline(outline: Any, height: int, width: int, *, fractions: bool = False) -> Pixels:
    """A 0/1 mask from a COCO segmentation. Run lengths bring their own size."""
    if isinstance(outline, np.ndarray):
        return outline
    try:
        if isinstance(outline, dict):
            (height, width), counts = outline["size"], outline["counts"]
            check_pixel_count(height, width)
            counts = _run_lengths(counts) if isinstance(counts, str) else counts
            if sum(counts) != height * width or min(counts) < 0:
                raise ValueError("its run lengths do not add up to its size")
            values = (np.arange(len(counts)) % 2).astype(np.uint8)
            return np.ascontiguousarray(values.repeat(counts).reshape(width, height).T)
        mask = np.zeros((height, width), np.uint8)
        is_flat = outline and not isinstance(outline[0], list)
        for flat in [outline] if is_flat else outline or ():
            points = np.nan_to_num(np.array(flat, float)).reshape(-1, 2)
            mask |= _polygon(points * (width, height) if fractions else points, height, width)
        return mask
    except (ValueError, TypeError, LookupError) as error:
        raise ImageError(f"unreadable segmentation: {error}") from None


def to_run_lengths(mask: Pixels) -> dict[str, Any]:
    flat = mask.T.ravel() != 0
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    return {"size": list(mask.shape), "counts": np.diff([0, *changes, flat.size]).tolist()}
