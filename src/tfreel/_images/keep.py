"""Decides whether a file's own bytes may be stored: only if every decoder shows the same."""

import re
from typing import NamedTuple

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images.codec import damaged_jpeg
from tfreel._images.loading import load_picture
from tfreel._images.pillow import orientation_of
from tfreel._images.pixels import has_transparency
from tfreel._images.probe import ImageInfo, opened, probe
from tfreel._native import Decoded

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_PNG_METADATA = re.compile(rb"eXIf|Raw profile type exif|XML:com.adobe.xmp")
_PNG_SIZES = {b"pHYs": 9, b"gAMA": 4, b"sRGB": 1, b"cHRM": 32}
_PNG_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2}  # by colour type
_AFTER_PNG_HEADER, _LARGEST_WINDOW, _LIBPNG_LONGEST_SIDE = 33, 32 << 10, 1_000_000


class Verdict(NamedTuple):
    keep: bool
    seek_points: bytes = b""


def jpeg_orientation(data: bytes, info: ImageInfo) -> int:
    if not info.has_metadata:
        return 1
    with opened(data) as image:
        return orientation_of(image)


def upright_frame(data: bytes) -> tuple[tuple[int, int], int]:
    """Returns a file's upright height and width, and its orientation, without decoding."""
    info, orientation = probe(data), 1
    if info.format == "jpeg":
        orientation = jpeg_orientation(data, info)
    # Pillow turns a TIFF by itself, and would decode a PNG in order to look for its EXIF.
    elif (
        not info.header
        and info.format != "tiff"
        and (info.format != "png" or _PNG_METADATA.search(data))
    ):
        with opened(data) as image:
            orientation = orientation_of(image)
    return (info[2:0:-1] if orientation > 4 else info[1:3]), orientation


def _scans_are_complete(data: bytes, components: int) -> bool:
    """Whether a progressive JPEG brings every coefficient to full precision."""
    finished: set[tuple[int, int]] = set()
    at = 2
    while (marker := _MARKER.search(data, at)) and marker[0] != b"\xff\xd9":
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2], "big")
        body = data[marker.end() + 2 : at]
        if marker[0] == b"\xff\xda" and len(body) >= 6 and body[-1] & 15 == 0:
            finished.update((c, k) for c in body[1:-3:2] for k in range(body[-3], body[-2] + 1))
    return len(finished) == 64 * components


def _window_suffices(data: bytes, info: ImageInfo, zlib_header: int) -> bool:
    """libpng holds a stream to the window that it declares, and libdeflate does not."""
    row = 1 + (info.width * info.bits * _PNG_SAMPLES.get(data[25], 4) + 7) // 8
    return 256 << (zlib_header >> 4) >= min(row * info.height, _LARGEST_WINDOW)


def _png_is_orthodox(data: bytes, info: ImageInfo) -> bool:
    """The core reads files that libpng, and so TensorFlow, or Pillow refuses."""
    at, critical, previous = _AFTER_PNG_HEADER, [], b""
    while (kind := data[at + 4 : at + 8]) != b"IEND":
        size = int.from_bytes(data[at : at + 4], "big")
        if at + 12 + size > len(data) or not kind.isalpha() or size != _PNG_SIZES.get(kind, size):
            return False
        if kind == b"PLTE" and (size % 3 or not 0 < size <= 3 * 256):
            return False
        if kind[:1].isupper() and not kind == previous == b"IDAT":
            critical.append(kind)
            if kind == b"IDAT" and not (size and _window_suffices(data, info, data[at + 8])):
                return False
        at, previous = at + 12 + size, kind
    is_in_order = critical in ([b"IDAT"], [b"PLTE", b"IDAT"])
    return is_in_order and max(info.height, info.width) <= _LIBPNG_LONGEST_SIDE


def _judge_jpeg(data: bytes, info: ImageInfo, upright: bool) -> Verdict:
    outcome, message, _, is_progressive, seek_points = _native.check_image(data)
    if outcome == Decoded.DAMAGED:
        raise damaged_jpeg(message)
    if outcome == Decoded.UNSUPPORTED and not _native.JPEG_DECODER:
        load_picture(data, info)
    elif outcome != Decoded.OK:
        return Verdict(False)
    if is_progressive and not _scans_are_complete(data, info.colours):
        return Verdict(False)
    return Verdict(not upright or jpeg_orientation(data, info) == 1, seek_points)


def is_plain_png(data: bytes, info: ImageInfo) -> bool:
    """The core has decoded it, and nothing in it could turn it or make it transparent."""
    if info.format != "png" or info.has_alpha:
        return False
    outcome, _, has_metadata, *_ = _native.check_image(data)
    return outcome == Decoded.OK and not has_metadata


def _judge_png(data: bytes, info: ImageInfo, channels: int, upright: bool) -> Verdict:
    if not _png_is_orthodox(data, info):
        return Verdict(False)
    if channels != 4 and is_plain_png(data, info):
        return Verdict(True)
    picture = load_picture(data, info)
    if channels == 4:
        is_rgb = data[25] == 2 and picture.pixels.shape[2] == 3
        if info.bits != 8 or not (info.has_alpha or is_rgb):
            return Verdict(False)
    elif has_transparency(picture.pixels):
        return Verdict(False)
    try:
        with opened(data) as image:
            image.verify()
    except ImageError:
        return Verdict(False)
    return Verdict(not upright or picture.orientation == 1)


def judge(
    data: bytes, info: ImageInfo, channels: int, dtype: str = "uint8", *, upright: bool = True
) -> Verdict:
    """Reads the whole file, and raises if it is damaged."""
    if info.bits > 8:
        is_same = (info.format, info.colours, dtype) == ("png", channels, "uint16")
        return Verdict(is_same and _png_is_orthodox(data, info) and is_plain_png(data, info))
    if dtype != "uint8" or info.colours not in (1, 3) or (channels == 1 and info.colours != 1):
        return Verdict(False)
    if info.format == "jpeg" and channels != 4:
        return _judge_jpeg(data, info, upright)
    return _judge_png(data, info, channels, upright) if info.format == "png" else Verdict(False)
