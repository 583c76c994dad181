"""Masks as class numbers: their colours, their values, and what pads them."""

from collections.abc import Sequence

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels

IGNORED = 255
_WIDEST, _MANY = 65535, 128
_GREYS = slice(16, 240)  # JPEG leaves black and white within the levels outside these


def voc_colour(number: int) -> int:
    """Pascal VOC's palette spreads a number's bits over the three channels, highest first."""
    return sum((number >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))


def colour_codes(pixels: Pixels) -> Pixels:
    wide = pixels.astype(np.uint32)
    return wide[..., 0] << 16 | wide[..., 1] << 8 | wide[..., 2]


def to_classes(mask: Pixels, colours: Sequence[int] | None) -> Pixels:
    """`colours[n]` is class n's colour. Without that table, only grey can be read."""
    codes, inverse = np.unique(colour_codes(mask), return_inverse=True)
    table = {c: n for n, c in reversed(list(enumerate(colours or range(0, 1 << 24, 0x010101))))}
    table.setdefault(voc_colour(IGNORED), IGNORED)
    if unknown := [code for code in codes.tolist() if code not in table]:
        raise ImageError(f"mask colour without a class: #{unknown[0]:06x}")
    return np.array([table[code] for code in codes.tolist()], np.uint16)[inverse].reshape(
        mask.shape[:2]
    )


def count_levels(levels: Pixels) -> Pixels:
    """Pillow counts bytes several times as fast as NumPy does."""
    from PIL import Image

    return np.array(Image.fromarray(levels).histogram())


def _flat_values(mask: Pixels) -> Pixels:
    """Returns the pixels that equal their four neighbours, which a blurred edge has none of."""
    inner = mask[1:-1, 1:-1]
    around = mask[:-2, 1:-1], mask[2:, 1:-1], mask[1:-1, :-2], mask[1:-1, 2:]
    return inner[np.logical_and.reduce([inner == part for part in around])]


class MaskValues:
    """What the masks of a dataset hold, all taken together."""

    def __init__(self) -> None:
        self.low, self.high = 0.0, 0.0
        self.are_whole = True
        self.counts = np.zeros(256, np.int64)  # of the masks whose values are all levels of a byte
        self.has_grey_areas = False
        self.areas = np.zeros(256, bool)  # the levels that some lossless mask paints areas with

    def see(self, mask: Pixels, *, is_lossy: bool = False) -> None:
        if mask.dtype.kind == "f":
            self.are_whole &= bool(np.isfinite(mask).all() and (mask == np.rint(mask)).all())
        if not (mask.size and self.are_whole):
            return
        low, high = float(mask.min()), float(mask.max())
        self.low, self.high = min(self.low, low), max(self.high, high)
        if low >= 0 and high <= IGNORED:
            levels = np.ascontiguousarray(mask, np.uint8)
            counts = count_levels(levels)
            self.counts += counts
            if not (self.has_grey_areas or self._has_close_areas):
                flat = np.bincount(_flat_values(levels), minlength=256)
                self.has_grey_areas = bool(flat[_GREYS].any())
                self.areas |= (2 * flat > counts) & (not is_lossy)

    def add(self, other: "MaskValues") -> None:
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.are_whole &= other.are_whole
        self.has_grey_areas |= other.has_grey_areas
        self.counts += other.counts
        self.areas |= other.areas

    @property
    def _has_close_areas(self) -> bool:
        """Blurring leaves one black and one white, whereas classes may be 0, 1 and 2."""
        return bool(max(self.areas[:128].sum(), self.areas[128:].sum()) > 1)

    @property
    def are_blank(self) -> bool:
        return self.are_whole and not (self.low or self.high)

    @property
    def has_few_classes(self) -> bool:
        """Whether they are plainly numbered, and far from needing more than a byte."""
        return bool(self.counts[2:_MANY].any() and not self.counts[_MANY:IGNORED].any())

    @property
    def are_blurred(self) -> bool:
        """Whether they were black and white before JPEG or smoothing gave them other values."""
        counts, is_bytes = self.counts, self.are_whole and self.low >= 0 and self.high <= IGNORED
        has_rim = counts[128:IGNORED].any() and np.count_nonzero(counts[1:IGNORED]) > 1
        is_mostly_white = _GREYS.start + counts[_GREYS.start :].argmax() >= _GREYS.stop
        has_classes = self.has_grey_areas or self._has_close_areas
        return bool(is_bytes and has_rim and is_mostly_white and not has_classes)

    @property
    def are_black_and_white(self) -> bool:
        is_plain = (self.low, self.high) == (0, IGNORED) and not self.counts[1:IGNORED].any()
        return (self.are_whole and is_plain) or self.are_blurred

    @property
    def dtype(self) -> str:
        """The least type that holds them and a fill.

        Numbers that run up to 255 need a wider one.
        """
        if not self.are_whole:
            return "float32"
        if self.low < 0 or self.high > _WIDEST:
            return "int32"
        is_full = self.counts[IGNORED - 2 :].all() and not self.are_black_and_white
        return "uint16" if self.high > IGNORED or is_full else "uint8"

    def fill_in(self, dtype: str) -> int:
        """Returns a value of that type that is no class. A negative one marks "ignore" already."""
        if not self.are_whole or dtype == "bool":
            return 0
        if self.low < 0 or self.high > _WIDEST or dtype == "int8":
            return int(self.low) or -1
        if self.dtype == "uint8" or dtype == "uint8":
            return IGNORED
        return -1 if dtype == "int16" else _WIDEST
