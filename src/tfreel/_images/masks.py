"""Colour masks as class numbers."""

from collections.abc import Sequence

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels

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
