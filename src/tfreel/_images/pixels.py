"""Changes of channels, depth and orientation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import ImageError

Pixels = NDArray[Any]
_NEARLY_OPAQUE = 0.9


def has_channels_first(shape: tuple[int, ...]) -> bool:
    """Whether the first of three axes is the one for channels, since it is much the shortest."""
    return (
        len(shape) == 3
        and shape[2] > 4
        and (shape[0] in (1, 3, 4) or 2 * shape[0] <= min(shape[1:]) > 16)
    )


def exactly(values: Pixels, dtype: Any) -> Pixels | None:
    """Returns them in that type, unless that would change any."""
    with np.errstate(all="ignore"):
        cast = values.astype(dtype, copy=False)
    is_safe = cast is values or np.can_cast(values.dtype, dtype)
    return (
        cast if is_safe or np.array_equal(cast, values, equal_nan=cast.dtype.kind == "f") else None
    )


def has_transparency(pixels: Pixels) -> bool:
    return pixels.shape[2] % 2 == 0 and bool((pixels[..., -1] != np.iinfo(pixels.dtype).max).any())


def is_spoilt_by_white(pixels: Pixels, *, may_be_a_band: bool) -> bool:
    """Whether laying it on white would lose its picture. Its last channel is taken for alpha."""
    alpha, opaque = pixels[..., -1], np.iinfo(pixels.dtype).max
    if may_be_a_band and np.mean((alpha == 0) | (alpha == opaque)) < 0.5:
        return True
    laid = on_white(pixels)
    if (laid == laid[0, 0]).all():
        return bool((pixels != pixels[0, 0]).any())
    return bool(alpha.max() < _NEARLY_OPAQUE * opaque and alpha.min() < alpha.max())


def on_white(pixels: Pixels) -> Pixels:
    white = int(np.iinfo(pixels.dtype).max)
    ink = (white - pixels[..., :-1]).astype(np.uint32) * pixels[..., -1:]
    return (white - (ink + white // 2) // white).astype(pixels.dtype)


def with_channels(pixels: Pixels, channels: int) -> Pixels:
    """Alpha is dropped, or added as opaque. Grey is weighted as Pillow weights it."""
    have = pixels.shape[2]
    if have == channels:
        return pixels
    colour = pixels[..., : 1 if have < 3 else 3]
    if channels < 3 and have >= 3:
        weighted = colour @ np.array([[19595], [38470], [7471]], np.uint32)
        colour = ((weighted + 0x8000) >> 16).astype(pixels.dtype)
    elif channels >= 3 and have < 3:
        colour = colour.repeat(3, axis=2)
    if channels % 2:
        return np.ascontiguousarray(colour)
    opaque = np.full_like(colour[..., :1], np.iinfo(pixels.dtype).max)
    return np.concatenate([colour, opaque if have % 2 else pixels[..., -1:]], axis=2)


def with_depth(pixels: Pixels, dtype: str) -> Pixels:
    """8 and 16 bits are scaled to each other. Any other type must hold the values as they are."""
    if (pixels.dtype.name, dtype) == ("uint16", "uint8"):
        return (pixels >> 8).astype(np.uint8)
    if (pixels.dtype.name, dtype) == ("uint8", "uint16"):
        return pixels.astype(np.uint16) * 257
    is_rounded = dtype == "float32" and pixels.dtype.kind == "f"
    if (own := pixels.astype(dtype, copy=False) if is_rounded else exactly(pixels, dtype)) is None:
        remedy = "--depth 32 stores them all as float32"
        raise ImageError(
            f"another type: its {pixels.dtype} values do not fit the others' {dtype}. {remedy}"
        )
    return own


def upright(pixels: Pixels, orientation: int) -> Pixels:
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(pixels[::down, ::across])


def upright_boxes(boxes: Pixels, orientation: int, height: int, width: int) -> Pixels:
    """Follows `upright`. `height` and `width` are those of the upright picture."""
    x0, y0, x1, y1 = boxes.T[[1, 0, 3, 2]] if orientation > 4 else boxes.T
    if orientation in (3, 4, 7, 8):
        y0, y1 = height - y1, height - y0
    if orientation in (2, 3, 6, 7):
        x0, x1 = width - x1, width - x0
    return np.stack([x0, y0, x1, y1], axis=1)
