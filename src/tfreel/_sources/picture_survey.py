"""Learns from some files which type and channels each field of pictures has."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tfreel._errors import ImageError, UsageError
from tfreel._images.codec import decode_values
from tfreel._images.loading import load_picture
from tfreel._images.pixels import Pixels, is_spoilt_by_white
from tfreel._images.probe import probe
from tfreel._images.regions import Regions
from tfreel._schema.conventions import dense_field, is_dense_key, is_flow_key
from tfreel._schema.pictures import Dense, Image
from tfreel._schema.record import size_of
from tfreel._schema.scales import Scale, common_scale
from tfreel._sources.items import Item
from tfreel._sources.log import Log
from tfreel._sources.pictures import Links
from tfreel._sources.refs import Linked
from tfreel._text import count_of
from tfreel._threads import ordered_map

SURVEYED = 64
_STRAY = 0.1  # of the files
_CORNER = slice(0, 512)
_DECODED = 8  # of the surveyed files, where their header does not tell enough


class _Look(NamedTuple):
    dtype: str
    channels: int
    format: str = ""
    pages: int = 1
    is_photo: bool = False  # its channels are grey or colours, and not bands


def _is_a_band(pixels: Pixels, *, may_be_a_band: bool) -> bool:
    is_like_alpha = pixels.shape[2] == 4 and pixels.dtype.name in ("uint8", "uint16")
    is_transparent = is_like_alpha and (pixels[..., 3] < np.iinfo(pixels.dtype).max).any()
    return bool(is_transparent and is_spoilt_by_white(pixels, may_be_a_band=may_be_a_band))


def _look(picture: Any, *, is_dense: bool, decodes: bool) -> _Look:
    if not isinstance(picture, bytes):
        pixels = np.atleast_3d(picture[_CORNER, _CORNER])
        dtype = "uint8" if pixels.dtype == bool else pixels.dtype.name
        is_photo = isinstance(picture, Regions) and dtype == "uint8" and pixels.shape[2] in (1, 3)
        return _Look(dtype, pixels.shape[2], is_photo=is_photo)
    info = probe(picture)
    channels = info.channels
    if is_dense and channels == 3 and not info.header:
        channels = 0 if not decodes else 3 if np.ptp(decode_values(picture), axis=2).any() else 1
    elif info.has_alpha and not is_dense:
        is_tiff = info.format == "tiff"
        is_band = decodes and _is_a_band(load_picture(picture, info).pixels, may_be_a_band=is_tiff)
        channels = 4 if is_band else channels * decodes
    # A camera's ten bits are those of a photo.
    dtype = "uint8" if info.format in ("avif", "heif") else info.dtype
    return _Look(dtype, channels, info.format, info.pages, not info.header)


def _looks(links: Links, found: Sequence[Linked], *, is_dense: bool) -> list[_Look]:
    def look(numbered: tuple[int, Linked]) -> _Look | None:
        decodes = numbered[0] % -(-len(found) // _DECODED) == 0
        try:
            return _look(
                links.load(numbered[1], are_numbers=False), is_dense=is_dense, decodes=decodes
            )
        except ImageError:
            return None  # it will be skipped, with the reason

    return list(filter(None, ordered_map(look, enumerate(found))))


def _usual_type(looks: list[_Look], *, is_dense: bool) -> str:
    deep = [look.dtype for look in looks if look.dtype != "uint8"]
    are_stray = 2 * len(deep) < len(looks) and len(deep) <= max(1, _STRAY * len(looks))
    if not deep or (are_stray and not is_dense):
        return "uint8"
    common = np.result_type(*deep, *["uint8"] * (len(deep) < len(looks)))
    return common.name if common.name in deep else "float32"


def _usual_channels(looks: list[_Look], pages: str | None) -> int:
    counts = Counter(look.channels * (look.pages if pages == "bands" else 1) for look in looks)
    del counts[0]
    return max(counts, default=3) if counts.keys() <= {1, 3} else counts.most_common(1)[0][0]


class PictureSurvey:
    def __init__(self, links: Links, items: Sequence[Item], pages: str | None, log: Log) -> None:
        """`items` are a sample from all over the source."""
        self._links, self._items, self._log, self.pages = links, items, log, pages
        self._first: list[_Look] = []

    def _see(self, key: str, *, is_dense: bool) -> list[_Look]:
        found = list(self._links.all_to(self._items, key))
        looks = _looks(self._links, found, is_dense=is_dense)
        if not self.pages and 2 * sum(look.pages > 1 for look in looks) > len(looks):
            self.pages = "bands"
            self._log.note("The pages of each file are its channels. --pages first takes one.")
        return looks

    def _field(self, name: str, looks: list[_Look], *, widens_grey: bool) -> Image:
        dtype, channels = _usual_type(looks, is_dense=False), _usual_channels(looks, self.pages)
        is_photo = (
            dtype == "uint8"
            and channels in (1, 3)
            and (not looks or any(look.is_photo for look in looks))
        )
        channels = 3 if is_photo and widens_grey else channels
        if not is_photo:
            self._log.note(f"The files of {name} have {count_of(channels, 'channel')} of {dtype}.")
        return Image(channels=channels, dtype=dtype, encoding="encoded")

    def image(self, *, has_others: bool) -> Image:
        is_jpeg = all(
            item.name.lower().endswith((".jpg", ".jpeg", ".webp")) for item in self._items
        )
        if has_others or self._links.read or not is_jpeg:
            self._first = self._see(self._links.image_key, is_dense=False)
        return self._field("the images", self._first, widens_grey=True)

    def scale_of(self, key: str) -> Scale:
        """Returns that of masks which are all a whole multiple or part of their images."""
        pairs = []
        for item in self._items[:: -(-len(self._items) // _DECODED) or 1]:
            own = [self._links.to(item, name) for name in (key, self._links.image_key)]
            with contextlib.suppress(ImageError):
                if own[0] and own[1]:
                    mask, image = (
                        size_of(self._links.load(link, are_numbers=True))
                        for link in filter(None, own)
                    )
                    pairs.append((mask, image))
        return common_scale(pairs, is_mask=True) or (1, 1)

    def further(self, key: str, stated: type[Image] | None) -> Image:
        """`stated` is the field's kind, if the user or its format has said it."""
        is_dense = stated is Dense or (not stated and is_dense_key(key))
        looks = self._see(key, is_dense=is_dense)
        dtype, channels = _usual_type(looks, is_dense=True), _usual_channels(looks, self.pages)
        is_beside_a_photo = _usual_type(self._first, is_dense=False) == "uint8"
        is_deep = _usual_type(looks, is_dense=False) != "uint8" and channels < 3
        if not (is_dense or (not stated and is_deep and is_beside_a_photo)):
            is_grey = _usual_channels(self._first, self.pages) == 1
            return self._field(repr(key), looks, widens_grey=is_grey)
        if is_flow_key(key) and channels == 3 and dtype != "uint8":
            raise UsageError(
                f"{key!r} has three channels, so steps cannot tell how to turn it. In Python, pass "
                "read= a function that returns a file's flow as height x width x 2."
            )
        field = dense_field(key, (None, None, channels)[: 2 + (channels > 1)], dtype, "encoded")
        field = (
            replace(field, vector="xy") if any(look.format == "flo" for look in looks) else field
        )
        kind = "a distance" if field.vector else "a measurement"
        fate = "its values scale with it" if field.vector else "keeps its values"
        self._log.note(
            f"{key!r} is {kind} for each pixel, in {dtype}. It moves with the image, and {fate}."
        )
        return field
