"""Turns a file or an array into the image that is stored, and says what that changed."""

from dataclasses import dataclass, field

import numpy as np

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images import pixels as px
from tfreel._images.codec import SUSPECT_JPEG, Stored, check_jpeg, decode_in_core, encode
from tfreel._images.geometry import Motion, render
from tfreel._images.keep import is_plain_png, jpeg_orientation, judge
from tfreel._images.loading import load_picture
from tfreel._images.pillow import Picture
from tfreel._images.pixels import Pixels
from tfreel._images.probe import ImageInfo, check_pixel_count, probe
from tfreel._images.steps import Step, draw_ops
from tfreel._native import Decoded, Ops, StepKind

_MADE_GREY = "colour made grey"


@dataclass(frozen=True)
class ImageOptions:
    size: tuple[int, int] | None = None
    fit: str = "stretch"
    max_side: int | None = None
    min_side: int | None = None
    encode: str = "keep"  # or "file", which keeps a file and makes a PNG of an array
    quality: int = 95
    channels: int | None = None  # None: 3 for files, and an array's own
    depth: int | None = None
    pages: str | None = None
    reduced_decode: bool = True
    upright: bool = True
    keeps_webp: bool = (
        False  # its very pixels, which the core gives for a file that is read in place
    )
    # These follow from the field.
    dtype: str | None = None  # None: uint8 for files, and an array's own
    may_refuse_alpha: bool = False  # since nobody has asked for fewer channels
    follows: tuple[Ops, Motion] | None = (
        None  # the first image's ops, and its own scale beside that
    )

    def steps(self, height: int, width: int) -> list[Step]:
        """Nothing, or a resize, or a resize and then a crop that may pad."""
        if self.follows:
            return []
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
    if result.steps or options.follows:
        result.changes.append("resized")
    if name == "jpeg":
        result.seek_points = _native.check_image(result.data)[4]
    return result


def _fit_channels(
    picture: Picture,
    options: ImageOptions,
    channels: int,
    changes: list[str],
    *,
    may_be_a_band: bool,
) -> Pixels:
    pixels, have = picture.pixels, picture.pixels.shape[2]
    if have == channels:
        return pixels
    is_colour = pixels.dtype.kind == "u" and pixels.itemsize <= 2 and channels in (1, 3, 4)
    lacks_a_band = channels == 4 and may_be_a_band and options.may_refuse_alpha
    if not is_colour or lacks_a_band or not (have in (1, 3) or picture.has_alpha):
        raise ImageError(
            f"other channels: it has {have} of {pixels.dtype}, and the others {channels}. To "
            "choose some, pass read="
        )
    if channels != 4 and px.has_transparency(pixels):
        if options.may_refuse_alpha and px.is_spoilt_by_white(pixels, may_be_a_band=may_be_a_band):
            raise ImageError(
                "alpha is no transparency: laid on white, the picture would be lost. --channels 4 "
                "keeps it, and --channels 3 lays it there all the same"
            )
        pixels = px.on_white(pixels)
        changes.append("transparency laid on white")
    if channels == 1 and have >= 3:
        changes.append(_MADE_GREY)
    return px.with_channels(pixels, channels)


def _fitted(
    picture: Picture,
    options: ImageOptions,
    dtype: str,
    channels: int,
    result: Converted,
    *,
    may_be_a_band: bool,
) -> Pixels:
    """Returns it with the field's type and channels, at its final size."""
    own = picture.pixels.dtype.name
    if own != dtype:
        change = {"uint8": "deep pixels scaled to 8 bits", "uint16": "8 bits scaled to 16"}
        is_scaled = {own, dtype} == change.keys()
        result.changes.append(change[dtype] if is_scaled else f"{own} stored as {dtype}")
    # Only whole numbers have a rule for their channels, so those come first or last.
    if dtype in ("uint8", "uint16"):
        picture = picture._replace(pixels=px.with_depth(picture.pixels, dtype))
    pixels = px.with_depth(
        _fit_channels(picture, options, channels, result.changes, may_be_a_band=may_be_a_band),
        dtype,
    )
    return render(pixels, *options.follows) if options.follows else _apply(pixels, result.steps)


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
    picture = Picture(pixels, has_alpha=channels in (2, 4))
    form = options.dtype or pixels.dtype.name, options.channels or channels
    name = {"keep": "raw", "file": "png"}.get(options.encode, options.encode)
    return _store(
        _fitted(picture, options, *form, result, may_be_a_band=True), name, options, result
    )


def _decode_quickly(
    data: bytes, info: ImageInfo, options: ImageOptions, result: Converted
) -> Pixels | None:
    """Resizes while decoding, in the stored frame; only the small result is turned."""
    is_bytes = result.dtype == info.dtype == "uint8" and (options.channels or 3) in (1, 3, 4)
    if not is_bytes or options.follows or not (info.format == "jpeg" or is_plain_png(data, info)):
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
    if info.pages > 1 and not options.pages:
        raise ImageError(
            f"a stack: it has {info.pages} pages. --pages first takes one, and --pages bands all"
        )
    picture = load_picture(data, info, is_first_page=options.pages == "first")
    result.orientation = picture.orientation if options.upright else 1
    pixels = px.upright(picture.pixels, result.orientation)
    result.source_size = pixels.shape[:2]
    result.steps = options.steps(*result.source_size)
    if result.dtype != "uint8" and info.bits > 8 and pixels.dtype == np.uint8:
        raise ImageError("depth cannot be kept: only 8 of its bits can be decoded. Pass --depth 8")
    noted = {
        "CMYK made RGB": picture.is_cmyk,
        "first of several frames taken": picture.has_more_frames,
        "deep pixels scaled to 8 bits": info.bits > 8 and pixels.dtype == np.uint8,
    }
    result.changes += [change for change, happened in noted.items() if happened]
    form = result.dtype, options.channels or 3
    return _fitted(
        picture._replace(pixels=pixels), options, *form, result, may_be_a_band=info.format == "tiff"
    )


def convert_file(data: bytes, options: ImageOptions) -> Converted:
    info = probe(data)
    channels, size = options.channels or 3, (info.height, info.width)
    result = Converted(data, info.format, (*size, channels), options.dtype or "uint8", size)
    is_kept = options.encode in ("keep", "file")
    if is_kept and not (options.steps(*size) or options.follows):
        keep, result.seek_points = judge(
            data, info, channels, result.dtype, upright=options.upright
        )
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
    if is_kept:
        fits_jpeg = channels != 4 and result.dtype == "uint8" and max(pixels.shape) <= 65500
        is_lossy = _is_lossy(data, info.format) and not (
            options.keeps_webp and info.format == "webp"
        )
        name = "jpeg" if fits_jpeg and is_lossy else "png"
    if name != info.format:
        result.changes.append(f"{info.format.upper()} stored as {name.upper()}")
    elif not (result.changes or result.steps or options.follows):
        result.changes.append(f"{name.upper()} encoded anew")
    return _store(pixels, name, options, result)


def convert(image: bytes | Pixels, options: ImageOptions) -> Converted:
    """Raises ImageError with the reason if the image cannot be used."""
    if isinstance(image, bytes):
        return convert_file(image, options)
    return convert_array(image, options)
