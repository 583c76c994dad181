"""Turns a file or an array into the image that is stored, and says what that changed."""

from dataclasses import dataclass, field

import numpy as np

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images import pixels as px
from tfreel._images.codec import SUSPECT_JPEG, Stored, check_jpeg, decode_in_core, encode
from tfreel._images.geometry import render
from tfreel._images.keep import is_plain_png, jpeg_orientation, judge
from tfreel._images.pillow import load_picture
from tfreel._images.pixels import Pixels
from tfreel._images.probe import ImageInfo, check_pixel_count, probe
from tfreel._images.steps import Step, draw_ops
from tfreel._native import Decoded, StepKind

_MADE_GREY = "colour made grey"


@dataclass(frozen=True)
class ImageOptions:
    size: tuple[int, int] | None = None
    fit: str = "stretch"
    max_side: int | None = None
    min_side: int | None = None
    encode: str = "keep"
    quality: int = 95
    channels: int | None = None  # None: 3 for files, and an array's own
    depth: int = 8
    reduced_decode: bool = True
    upright: bool = True

    def steps(self, height: int, width: int) -> list[Step]:
        """Nothing, or a resize, or a resize and then a crop that may pad."""
        if self.size:
            scales = self.size[0] / height, self.size[1] / width
            scale = max(scales) if self.fit == "crop" else min(scales)
        else:
            by_long = (self.max_side or np.inf) / max(height, width)
            scale = min(1, by_long, (self.min_side or np.inf) / min(height, width))
        inner = max(1, round(height * scale)), max(1, round(width * scale))
        if self.size and self.fit == "stretch":
            inner = self.size
        if self.size and self.size != inner:
            return [Step(StepKind.RESIZE, *inner), Step(StepKind.CENTER_CROP, *self.size)]
        return [] if inner == (height, width) else [Step(StepKind.RESIZE, *inner)]


@dataclass
class Converted:
    data: bytes
    format: str  # jpeg, png or raw
    shape: tuple[int, ...]
    dtype: str
    source_size: tuple[int, int]  # upright
    orientation: int = 1
    steps: list[Step] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    seek_points: bytes = b""

    @property
    def stored(self) -> Stored:
        return Stored(self.data, self.format, self.shape, self.dtype, self.seek_points)


def _is_lossy(data: bytes, name: str) -> bool:
    if name == "webp":
        return b"VP8 " in data and b"VP8L" not in data[:256]
    return name in ("jpeg", "avif", "heif")


def _store(pixels: Pixels, name: str, options: ImageOptions, result: Converted) -> Converted:
    # At its own size a picture should lose as little as it can; a resized one is already soft.
    result.data = encode(pixels, name, options.quality, full_chroma=not result.steps)
    result.format, result.shape, result.dtype = name, pixels.shape, pixels.dtype.name
    if result.steps:
        result.changes.append("resized")
    if name == "jpeg":
        result.seek_points = _native.check_image(result.data)[4]
    return result


def _fit_channels(pixels: Pixels, channels: int, changes: list[str]) -> Pixels:
    if channels != 4 and px.has_transparency(pixels):
        pixels = px.on_white(pixels)
        changes.append("transparency laid on white")
    if channels == 1 and pixels.shape[2] >= 3:
        changes.append(_MADE_GREY)
    return px.with_channels(pixels, channels)


def _apply(pixels: Pixels, steps: list[Step]) -> Pixels:
    return render(pixels, draw_ops(steps, *pixels.shape[:2])) if steps else pixels


def convert_array(pixels: Pixels, options: ImageOptions) -> Converted:
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "uif":
        found = f"its shape is {pixels.shape} and its type {pixels.dtype}"
        raise ImageError(f"not an image array: {found}")
    pixels = np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))
    height, width, channels = pixels.shape
    check_pixel_count(height, width)
    result = Converted(b"", "", (), "", (height, width), steps=options.steps(height, width))
    if options.channels not in (None, channels):
        if channels > 4 or pixels.dtype not in (np.uint8, np.uint16):
            found = f"{channels} channels of {pixels.dtype}"
            raise ImageError(f"no rule to change its channels: {found}. Leave out --channels")
        pixels = _fit_channels(pixels, options.channels, result.changes)
    name = "raw" if options.encode == "keep" else options.encode
    return _store(_apply(pixels, result.steps), name, options, result)


def _decode_quickly(
    data: bytes, info: ImageInfo, options: ImageOptions, result: Converted
) -> Pixels | None:
    """Resizes while decoding, in the stored frame; only the small result is turned."""
    if options.depth != 8 or not (info.format == "jpeg" or is_plain_png(data, info)):
        return None
    turned = result.orientation > 4
    resize = [Step(s.kind, s.width, s.height) if turned else s for s in result.steps[:1]]
    ops = draw_ops(resize, info.height, info.width)
    pixels = decode_in_core(data, ops, options.channels or 3, reduced=options.reduced_decode)
    if pixels is None:
        return None
    if options.channels == 1 and info.colours > 1:
        result.changes.append(_MADE_GREY)
    return _apply(px.upright(pixels, result.orientation), result.steps[1:])


def _decode_fully(data: bytes, info: ImageInfo, options: ImageOptions, result: Converted) -> Pixels:
    if info.format == "jpeg" and check_jpeg(data) == Decoded.SUSPECT:
        result.changes.append(SUSPECT_JPEG)
    picture = load_picture(data, info)
    result.orientation = picture.orientation if options.upright else 1
    pixels = px.upright(picture.pixels, result.orientation)
    result.source_size = pixels.shape[:2]
    result.steps = options.steps(*result.source_size)
    if options.depth == 16 and info.bits > 8 and pixels.dtype == np.uint8:
        raise ImageError("depth cannot be kept: only 8 of its bits can be decoded")
    noted = {
        "CMYK made RGB": picture.is_cmyk,
        "first of several frames taken": picture.has_more_frames,
        "deep pixels scaled to 8 bits (--depth 16 keeps them)": info.bits > options.depth,
    }
    result.changes += [change for change, happened in noted.items() if happened]
    pixels = px.with_depth(pixels, f"uint{options.depth}")
    return _apply(_fit_channels(pixels, options.channels or 3, result.changes), result.steps)


def convert_file(data: bytes, options: ImageOptions) -> Converted:
    info = probe(data)
    channels, size = options.channels or 3, (info.height, info.width)
    result = Converted(data, info.format, (*size, channels), "uint8", size)
    if options.encode == "keep" and options.depth == 8 and not options.steps(*size):
        keep, result.seek_points = judge(data, info, channels, upright=options.upright)
        if keep:
            return result
    result.seek_points = b""
    result.orientation = jpeg_orientation(data, info) if options.upright else 1
    result.source_size = (info.width, info.height) if result.orientation > 4 else size
    result.steps = options.steps(*result.source_size)
    pixels = _decode_quickly(data, info, options, result)
    if pixels is None:
        pixels = _decode_fully(data, info, options, result)
    if result.orientation != 1:
        result.changes.append("turned upright")
    name = options.encode
    if name == "keep":
        fits_jpeg = channels != 4 and options.depth == 8 and max(pixels.shape) <= 65500
        name = "jpeg" if fits_jpeg and _is_lossy(data, info.format) else "png"
    if name != info.format:
        result.changes.append(f"{info.format.upper()} stored as {name.upper()}")
    elif not result.changes and not result.steps:
        result.changes.append(f"{name.upper()} encoded anew")
    return _store(pixels, name, options, result)


def convert(image: bytes | Pixels, options: ImageOptions) -> Converted:
    """Raises ImageError with the reason if the image cannot be used."""
    if isinstance(image, bytes):
        return convert_file(image, options)
    return convert_array(image, options)
