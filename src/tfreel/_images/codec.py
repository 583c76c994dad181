"""Decodes stored images as TensorFlow shows them, and encodes new ones."""

import io
import struct
import zlib
from typing import NamedTuple

import numpy as np

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images.geometry import AS_IMAGE, element_of, render, shape_after
from tfreel._images.loading import load_indices, load_picture
from tfreel._images.pixels import Pixels, with_channels, with_depth
from tfreel._images.probe import format_of, probe
from tfreel._images.steps import draw_ops
from tfreel._native import Decoded, Ops

SUSPECT_JPEG = "JPEG with data left over, which mostly means a garbled picture"


class Stored(NamedTuple):
    """A picture in the form in which a record holds it."""

    data: bytes
    format: str  # such as jpeg, png or raw
    shape: tuple[int, ...]
    dtype: str
    seek_points: bytes = b""


def damaged_jpeg(message: str) -> ImageError:
    return ImageError(f"damaged JPEG: {message.removeprefix('Corrupt JPEG data: ')}")


def check_jpeg(data: bytes) -> Decoded:
    """To be called before Pillow decodes one: it would paint over lost pixels."""
    outcome, message, *_ = _native.check_image(data)
    if outcome == Decoded.DAMAGED:
        raise damaged_jpeg(message)
    return outcome


def seek_points_of(feature: object) -> bytes:
    """Those of a stored feature that is one JPEG. Anything else has none."""
    if isinstance(feature, list) and len(feature) == 1 and feature[0][:2] == b"\xff\xd8":
        return _native.check_image(feature[0])[4]
    return b""


def is_suspect_jpeg(data: bytes) -> bool:
    return format_of(data) == "jpeg" and _native.check_image(data)[0] == Decoded.SUSPECT


def decode_in_core(
    data: bytes, ops: Ops, channels: int, dtype: str = "uint8", *, reduced: bool
) -> Pixels | None:
    """None if Pillow has to do it."""
    out = np.empty(shape_after(ops, channels, dtype), dtype)
    outcome, message, _ = _native.decode_image(
        data, channels, element_of(dtype), ops, out, reduced, b""
    )
    if outcome == Decoded.DAMAGED:
        raise damaged_jpeg(message)
    return out if outcome == Decoded.OK else None


def decode(
    data: bytes,
    channels: int = 3,
    dtype: str = "uint8",
    ops: Ops | None = None,
    *,
    reduced: bool = False,
) -> Pixels:
    """EXIF orientation is ignored, and alpha is dropped unless there are 2 or 4 channels."""
    info = probe(data)
    size = info.height, info.width
    fit = ops.adapted(AS_IMAGE.native(), *size) if ops else draw_ops([], *size)
    if (pixels := decode_in_core(data, fit, channels, dtype, reduced=reduced)) is not None:
        return pixels
    if info.format == "jpeg":
        check_jpeg(data)
    pixels = with_depth(load_picture(data, info).pixels, dtype)
    if pixels.shape[2] != channels and (
        max(pixels.shape[2], channels) > 4 or pixels.dtype.kind != "u"
    ):
        raise ImageError(f"other channels: it has {pixels.shape[2]}, and not {channels}")
    pixels = with_channels(pixels, channels)
    return render(pixels, ops) if ops else pixels


def decode_mask(data: bytes) -> Pixels:
    indices = load_indices(data)
    if indices.ndim == 2:  # Pillow gives some PNGs of 16 bits as 32
        return (
            indices.astype(np.uint16)
            if data.startswith(b"\x89PNG") and indices.itemsize > 2
            else indices
        )
    if (indices != indices[..., :1]).any():
        raise ImageError("a mask in colour: pack it with --masks, which maps colours to classes")
    return np.ascontiguousarray(indices[..., 0])


def _deep_png(pixels: Pixels) -> bytes:
    """Pillow cannot write 16-bit colour."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    height, width, channels = pixels.shape
    rows = pixels.astype(">u2").view(np.uint8).reshape(height, -1)
    from_above = np.diff(rows, axis=0, prepend=np.zeros_like(rows[:1]))
    filtered = np.concatenate([np.full((height, 1), 2, np.uint8), from_above], axis=1)
    header = struct.pack(">IIBBBBB", width, height, 16, (0, 4, 2, 6)[channels - 1], 0, 0, 0)
    parts = (
        chunk(b"IHDR", header),
        chunk(b"IDAT", zlib.compress(filtered.data, 3)),
        chunk(b"IEND", b""),
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def fits_png(dtype: object, channels: int) -> bool:
    return str(dtype) in ("uint8", "uint16") and channels in (1, 3, 4)


def encode(pixels: Pixels, name: str, quality: int = 95, *, full_chroma: bool = False) -> bytes:
    """`name` is jpeg, png, npy or raw."""
    from PIL import Image

    if name == "raw":
        return pixels.tobytes()
    if name == "npy":
        np.save(file := io.BytesIO(), pixels)
        return file.getvalue()
    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    allowed = ("uint8",) if name == "jpeg" else ("uint8", "uint16")
    if pixels.dtype.name not in allowed or pixels.shape[2] not in (
        (1, 3) if name == "jpeg" else (1, 2, 3, 4)
    ):
        found = f"{pixels.shape[2]} channels of {pixels.dtype}"
        raise ImageError(f"no fit for {name.upper()}: {found}. Use --encode raw")
    if pixels.dtype == np.uint16:
        return _deep_png(pixels)
    if name == "jpeg" and max(pixels.shape[:2]) > 65500:
        raise ImageError("no fit for JPEG: a side is longer than 65,500. Use --encode png")
    file = io.BytesIO()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if name == "jpeg":
        image.save(file, "JPEG", quality=quality, subsampling=0 if full_chroma else 2)
    else:
        image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def decode_values(data: bytes) -> Pixels:
    """Returns height x width x channels, as the file has them. A measurement is never scaled."""
    if (info := probe(data)).header:
        return load_picture(data, info).pixels
    return decode(data, info.channels, info.dtype)
