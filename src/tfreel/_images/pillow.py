"""Decodes through Pillow, at the depth and with the channels that the file really has."""

import io
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfreel._images.pixels import upright
from tfreel._images.probe import ImageInfo, opened

if TYPE_CHECKING:
    from PIL import Image

Pixels = NDArray[Any]

_ORIENTATION = 274
_BLACK_AND_WHITE = {(0, 0, 0), (255, 255, 255)}
_JPEG_TINT = 1  # in levels, on average, that a grey picture takes on as a colour JPEG


class Picture(NamedTuple):
    pixels: Pixels  # height x width x channels
    orientation: int = 1  # EXIF's, not applied
    is_cmyk: bool = False
    has_more_frames: bool = False
    has_alpha: bool = False  # as its last channel


def orientation_of(image: "Image.Image") -> int:
    try:
        orientation = image.getexif().get(_ORIENTATION)
    except Exception:  # a broken EXIF block does not harm the pixels
        return 1
    return orientation if isinstance(orientation, int) and 2 <= orientation <= 8 else 1


def _with_raw_mode(data: bytes, rename: Any) -> Pixels:
    with opened(data) as image:
        tiles = []
        for tile in image.tile:
            args = tile.args
            assert args is not None
            renamed = rename(args) if isinstance(args, str) else (rename(args[0]), *args[1:])
            tiles.append(tile._replace(args=renamed))
        image.tile = tiles
        return np.array(image)


def _deep_colour(image: Any, data: bytes, info: ImageInfo) -> Pixels:
    """Pillow keeps one byte of a 16-bit sample. Told the other byte order, it keeps the other."""
    if info.format == "heif":
        import pillow_heif

        return np.array(pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False))
    if info.format == "png" and info.colours == 1:
        return _with_raw_mode(data, lambda _: "RGBA").view(">u2").astype(np.uint16)
    is_little = info.format == "tiff" and (data[:2] == b"II" or image.tile[0].codec_name != "raw")
    high, low = (
        _with_raw_mode(data, lambda mode, order=order: f"{mode.partition(';')[0]};16{order}")
        for order in ("LB" if is_little else "BL")
    )
    return high.astype(np.uint16) << 8 | low


def _png_colour_key(data: bytes, info: ImageInfo) -> Pixels | None:
    """The one transparent colour of a PNG without alpha, scaled as its pixels are."""
    at = data.find(b"tRNS", 0, data.find(b"IDAT"))
    if info.format != "png" or data[25] not in (0, 2) or at < 0:
        return None
    key = np.frombuffer(data, ">u2", info.colours, at + 4).astype(np.int64)
    return key * (255 // (2**info.bits - 1)) if info.bits < 8 else key


def _samples(image: Any, data: bytes, info: ImageInfo) -> Pixels:
    if image.mode.startswith("I") and not (info.format == "heif" and info.bits > 8):
        return np.array(image).astype(np.uint16) << (16 - info.bits if 8 < info.bits < 16 else 0)
    if info.bits > 8 and image.mode != "CMYK" and info.format in ("png", "tiff", "heif"):
        return _deep_colour(image, data, info)
    if info.format == "jpeg" and image.mode == "CMYK" and "adobe" not in image.info:
        # Pillow takes every file's inks for inverted, which only Adobe's marker says.
        image = image.point(lambda level: 255 - level)
    is_keyed = info.format == "png" and image.mode != "P"
    has_alpha = image.mode[-1] in "Aa" or (image.has_transparency_data and not is_keyed)
    mode = ("L" if info.colours == 1 else "RGB") + "A" * has_alpha
    return np.array(image if image.mode == mode else image.convert(mode))


def load_with_pillow(data: bytes, info: ImageInfo) -> Picture:
    with opened(data) as image:
        pixels = np.atleast_3d(_samples(image, data, info))
        if "transparency" in image.info and (key := _png_colour_key(data, info)) is not None:
            opaque = (pixels != key).any(axis=2, keepdims=True).astype(pixels.dtype)
            pixels = np.concatenate([pixels, opaque * np.iinfo(pixels.dtype).max], axis=2)
        image.load()  # a PNG may keep its EXIF after the pixels, and a TIFF turns itself here
        has_more_frames = getattr(image, "is_animated", False) and info.format != "jpeg"
        return Picture(
            pixels,
            orientation_of(image),
            image.mode == "CMYK",
            has_more_frames,
            pixels.shape[2] % 2 == 0,
        )


def pixels_of_pillow(image: "Image.Image", *, is_mask: bool = False) -> Pixels:
    """Returns the picture that an opened image shows, which is upright as its file would be."""
    image.load()
    orientation = orientation_of(image)
    if not is_mask and image.mode not in ("L", "RGB", "RGBA", "F") and image.mode[0] != "I":
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return upright(np.asarray(image), orientation)


def indices_by_pillow(data: bytes, *, as_levels: bool) -> Pixels:
    with opened(data) as image:
        used = image.convert("RGB").getcolors(2) if as_levels and image.mode == "P" else None
        if as_levels and (
            image.mode == "1" or (used and {own for _, own in used} <= _BLACK_AND_WHITE)
        ):
            return np.array(image.convert("L"))
        if image.mode in ("P", "1") or image.mode.startswith("I"):
            values = np.array(image)
            return (values != 0).astype(np.uint8) if image.mode == "1" else values
        is_grey = image.mode in ("L", "LA")
        values = np.array(image.convert("L" if is_grey else "RGB"))
        if image.mode in ("LA", "RGBA") and (values == values[0, 0]).all():
            alpha = np.array(image.getchannel("A"))  # it is drawn in one ink on a transparent layer
            return alpha if alpha.min() < alpha.max() or not alpha.max() else values
        if image.format == "JPEG" and not is_grey and np.ptp(values, axis=2).mean() < _JPEG_TINT:
            return np.array(image.convert("L"))
        is_packed_grey = image.format == "PNG" and image.mode == "L" and data[24] < 8
        return values // (255 // (2 ** data[24] - 1)) if is_packed_grey else values
