"""TIFF and GeoTIFF. Pillow reads a photo, and tifffile whatever Pillow would change or refuse."""

import io
import itertools
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels
from tfreel._images.readers import Header, explaining, import_reader

_SUBFILE, _WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC = 254, 256, 257, 258, 259, 262
_SAMPLES, _PLANAR, _EXTRA_SAMPLES, _SAMPLE_FORMAT, _NO_DATA = 277, 284, 338, 339, 42113
_OVERVIEW_OR_MASK = 0b101  # of a subfile's type
_COLOURS = {0: 1, 1: 1, 2: 3, 3: 1, 5: 4, 6: 3, 8: 3}  # by the photometric interpretation
_PILLOWS_COMPRESSIONS = {1, 2, 3, 4, 5, 6, 7, 8, 32773, 32946}
_MOST_PAGES = 100_000


def _pages(file: BinaryIO) -> Iterator[tuple[int, Any]]:
    """Yields the number and the tags of each page that has the first one's size."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    file.seek(0)
    head = file.read(16)
    head = head if b"+" in head[2:4] else head[:8]
    offset, seen, size = ImageFileDirectory_v2(head).next, set[int](), None
    while offset and offset not in seen and len(seen) < _MOST_PAGES:
        seen.add(offset)
        file.seek(offset)
        (tags := ImageFileDirectory_v2(head)).load(file)
        size, offset = size or (tags[_HEIGHT], tags[_WIDTH]), tags.next
        is_aside = len(seen) > 1 and tags.get(_SUBFILE, 0) & _OVERVIEW_OR_MASK
        if (tags.get(_HEIGHT), tags.get(_WIDTH)) == size and not is_aside:
            yield len(seen) - 1, tags


def _dtype(tags: Any) -> str:
    bits, kind = max(tags.get(_BITS, (1,))), max(tags.get(_SAMPLE_FORMAT, (1,)))
    size = next(size for size in (8, 16, 32, 64, bits) if size >= bits)
    return f"{ {2: 'int', 3: 'float'}.get(kind, 'uint') }{size}" if kind <= 4 else "complex64"


def _is_photo(tags: Any) -> bool:
    colours, extra = _COLOURS.get(tags.get(_PHOTOMETRIC, 0), 0), tags.get(_EXTRA_SAMPLES, ())
    samples, dtype = tags.get(_SAMPLES, 1), _dtype(tags)
    has_colours = samples == colours or (samples == colours + 1 and extra != (0,))
    is_deep_photo = dtype == "uint16" and (samples == 1 or (colours > 1 and tags.get(_PLANAR) != 2))
    is_known = tags.get(_COMPRESSION, 1) in _PILLOWS_COMPRESSIONS
    return has_colours and is_known and (dtype == "uint8" or is_deep_photo)


def is_photo(data: bytes) -> bool:
    """Whether it is one picture that Pillow reads as it is. Pillow also says what damage it has."""
    try:
        with explaining("TIFF"):
            first, *others = itertools.islice(_pages(io.BytesIO(data)), 2)
            return not others and _is_photo(first[1])
    except ImageError:
        return True


def header_in(file: BinaryIO) -> Header:
    with explaining("TIFF"):
        (_, tags), *others = _pages(file)
        if (dtype := _dtype(tags)).startswith("complex") or not hasattr(np, dtype):
            raise ImageError(f"not a picture: its values are {dtype}. Convert them with read=")
        channels = 3 if tags.get(_PHOTOMETRIC) == 3 else tags.get(_SAMPLES, 1)
        return Header(tags[_HEIGHT], tags[_WIDTH], channels, dtype, 1 + len(others))


def header(data: bytes) -> Header:
    return header_in(io.BytesIO(data))


def import_tifffile() -> Any:
    purpose = "a TIFF with such bands, values or pages"
    import_reader("imagecodecs", "tiff", purpose)
    return import_reader("tifffile", "tiff", purpose)


def with_holes(values: Pixels, page: Any) -> Pixels:
    """The float that GDAL declares to be no data becomes NaN, which nothing takes for a value."""
    if values.dtype.kind != "f" or _NO_DATA not in page.tags:
        return values
    with np.errstate(over="ignore"):
        hole = values.dtype.type(str(page.tags.valueof(_NO_DATA)).replace(",", "."))
    return np.where(values == hole, values.dtype.type("nan"), values) if hole else values


def _shown(page: Any) -> Pixels:
    """Returns height x width x channels."""
    values = page.asarray(squeeze=False)  # planes, depth, height, width and samples
    values = np.concatenate(values.reshape(-1, *values.shape[2:]), axis=2)
    if page.photometric == 3:
        return (page.colormap.T[values[..., 0]] >> 8).astype(values.dtype)
    is_inverted = page.photometric == 0 and values.dtype.kind in "bu"
    values = values.view(np.uint8) * np.uint8(255) if values.dtype == bool else values
    return ~values if is_inverted else with_holes(values, page)


def load(data: bytes, pages: int) -> Pixels:
    with explaining("TIFF"):
        own = list(itertools.islice(_pages(io.BytesIO(data)), pages))
        if all(
            _is_photo(tags) and _dtype(tags) == "uint8" and tags.get(_SAMPLES, 1) in (1, 3)
            for _, tags in own
        ):
            return _load_photos(data, [number for number, _ in own])
        with import_tifffile().TiffFile(io.BytesIO(data)) as file:
            return np.concatenate([_shown(file.pages[number]) for number, _ in own], axis=2)


def _load_photos(data: bytes, numbers: list[int]) -> Pixels:
    """The pages of an ordinary scan need no extra."""
    from PIL import Image

    with Image.open(io.BytesIO(data), formats=["TIFF"]) as image:
        pages = []
        for number in numbers:
            image.seek(number)
            pages.append(
                np.atleast_3d(np.array(image.convert("L" if image.mode in ("1", "L") else "RGB")))
            )
        return np.concatenate(pages, axis=2)
