"""Learns from all of a source's masks what their values and colours mean."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tfreel._errors import DataError, ImageError, UsageError
from tfreel._images.loading import load_indices
from tfreel._images.masks import IGNORED, MaskValues, colour_codes, to_classes, voc_colour
from tfreel._images.pixels import Pixels, exactly
from tfreel._images.probe import format_of
from tfreel._images.regions import Regions
from tfreel._schema.pictures import Dense, Image, Mask
from tfreel._sources.log import Log
from tfreel._sources.pictures import Links
from tfreel._sources.refs import Linked
from tfreel._text import listed
from tfreel._threads import ordered_map

_ENOUGH = 64  # masks of a few classes, after which only those that may differ are decoded
_GREY, _WIDE_WHITE = 0x010101, 65535


def _numbers_in(picture: Any, *, as_levels: bool) -> Pixels:
    values = load_indices(picture, as_levels=as_levels) if isinstance(picture, bytes) else picture
    is_opaque = values.shape[2:] == (4,) and (values[..., 3] == IGNORED).all()
    values = (
        values[..., 0] if values.shape[2:] == (1,) else values[..., :3] if is_opaque else values
    )
    if values.ndim == 3 and (values.shape[2] != 3 or values.dtype != np.uint8):
        raise ImageError(
            f"not a mask: it has {values.shape[2]} channels of {values.dtype}. A mask has one "
            "class number for each pixel, and a dense field keeps any channels"
        )
    return values


def _is_wide_black_and_white(values: Pixels) -> bool:
    return values.dtype == np.uint16 and not (values % _WIDE_WHITE).any()


class MaskReading(NamedTuple):
    """How the masks of one field become class numbers."""

    colours: list[int] | None = None
    is_binary: bool = False
    dtype: str = "uint8"
    scale: tuple[float, float] = (1, 1)

    def classes_of(self, picture: Any) -> Pixels:
        values = _numbers_in(picture, as_levels=self.is_binary)
        if self.is_binary:
            levels = values.max(axis=2) if values.ndim == 3 else values
            is_numbered = (
                levels.max(initial=0) == 1
                and format_of(picture[:4] if isinstance(picture, bytes) else b"") != "jpeg"
            )
            return (levels > (0 if is_numbered else 127)).view(np.uint8)
        values = to_classes(values, self.colours) if values.ndim == 3 else values
        own = exactly(values, self.dtype)
        if own is None and (own := exactly(values, "uint16")) is None:
            raise ImageError(f"mask values out of range: they do not fit the others' {self.dtype}")
        return own


@dataclass
class _Seen:
    name: str = ""
    values: MaskValues = field(default_factory=MaskValues)
    colours: set[int] = field(default_factory=set)
    jpeg: str = ""  # the name of one
    has_wide_white: bool = False  # which is white only if all the masks are black and white

    def see(self, mask: Pixels) -> None:
        if _is_wide_black_and_white(mask):
            self.has_wide_white |= bool(mask.any())
            mask = (mask >> 8).astype(np.uint8)
        if mask.ndim == 3 and (mask != mask[..., :1]).any():
            self.colours |= set(np.unique(colour_codes(mask)).tolist())
            return
        self.values.see(grey := mask[..., 0] if mask.ndim == 3 else mask, is_lossy=bool(self.jpeg))
        self.colours |= (
            {level * _GREY for level in np.unique(grey).tolist()} if mask.ndim == 3 else set()
        )

    def add(self, other: "_Seen") -> None:
        self.values.add(other.values)
        self.colours |= other.colours
        self.jpeg = self.jpeg or other.jpeg
        self.has_wide_white |= other.has_wide_white

    @property
    def are_coloured(self) -> bool:
        return any(colour != (colour & 255) * _GREY for colour in self.colours)


def _colour_table(colours: set[int], known: list[int] | None, log: Log) -> list[int]:
    """`known` colours keep their numbers."""
    palette = [voc_colour(number) for number in range(IGNORED + 1)]
    # Pure colours are in VOC's palette only at numbers far beyond any real class.
    if not known and colours <= {*palette[:64], palette[IGNORED]}:
        log.note("Mask colours were read with Pascal VOC's palette.")
        return palette[:64]
    table = [*(known or ()), *sorted(colours - set(known or ()) - {palette[IGNORED]})]
    log.note(
        f"Mask colours became classes: {listed([f'{n} = #{c:06x}' for n, c in enumerate(table)])}."
    )
    return table


def _seen_in(links: Links, found: Iterable[Linked]) -> _Seen:
    whole, is_enough = _Seen(), False

    def look(link: Linked) -> _Seen:
        seen = _Seen(link.name)
        with contextlib.suppress(ImageError):  # it will be skipped, with the reason
            picture = links.load(link, are_numbers=True)
            if isinstance(picture, bytes):
                seen.jpeg = (link.name or "A mask") * (format_of(picture) == "jpeg")
                if is_enough and not seen.jpeg and picture[24:26] in (b"\x08\0", b"\x08\x03"):
                    return seen  # a PNG of bytes, in grey or with a palette
            for part in picture.blocks() if isinstance(picture, Regions) else [picture]:
                seen.see(_numbers_in(part, as_levels=True))
        return seen

    found = iter(found)
    for chunk in (itertools.islice(found, _ENOUGH), found):
        for seen in ordered_map(look, chunk):
            whole.add(seen)
            if whole.are_coloured and len(whole.colours) > IGNORED + 1:
                raise DataError(
                    f"The masks hold more than {IGNORED + 1} colours, by {seen.name or 'now'}. "
                    "Save masks as PNG, without smoothing."
                )
        is_enough = whole.values.has_few_classes
    return whole


def survey_masks(
    links: Links, found: Iterable[Linked], asked: str | None, known: list[int] | None, log: Log
) -> tuple[Image, MaskReading]:
    """`asked` is the option mask_values, and `known` has the colours of the classes so far."""
    seen = _seen_in(links, found)
    values, has_table = seen.values, bool(seen.are_coloured or (known and seen.colours))
    if not values.are_whole:
        log.note("The masks hold fractions, so they are stored as a measurement for each pixel.")
        return Dense(dtype="float32", encoding="encoded"), MaskReading()
    is_binary = values.are_black_and_white and not has_table
    if asked == "binary" and (has_table or not (is_binary or values.high <= 1)):
        raise UsageError(
            "These masks have several classes, so they cannot be stored as 0 and 1. Leave out "
            "--mask-values; or, if this is an append, pack all the data anew."
        )
    if asked == "binary" or (is_binary and not asked):
        blur = ", and their blurred edges are cut at the middle grey" * values.are_blurred
        log.note(
            f"The masks are black and white, so they are stored as 0 and 1{blur}. Padding is 255. "
            "--mask-values keep stores them as they are."
        )
        return Mask(encoding="encoded", fill=IGNORED), MaskReading(is_binary=True)
    if seen.jpeg and not asked and not values.are_blank:
        raise UsageError(
            f"{seen.jpeg} is a mask stored as JPEG, which blurs its class numbers. Save the masks "
            "as PNG, or take them as they are with --mask-values keep."
        )
    colours = _colour_table(seen.colours, known, log) if has_table else known
    values.high = max(values.high, _WIDE_WHITE * seen.has_wide_white)
    fill = 0 if is_binary else values.fill_in(values.dtype)
    return Mask(dtype=values.dtype, encoding="encoded", fill=fill), MaskReading(
        colours, False, values.dtype
    )
