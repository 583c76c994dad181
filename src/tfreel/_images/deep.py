"""Geometry and erasing for what the core does not hold: other types than uint8, or many channels.

The core still says which pixels are read, and with what weights.
"""

import numpy as np

from tfreel import _native
from tfreel._images.pixels import Pixels
from tfreel._native import Axis, Interpolation, Op, OpKind


def _rounded(values: Pixels, dtype: np.dtype[np.generic]) -> Pixels:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype.name)
        return np.rint(values).clip(limits.min, limits.max).astype(dtype)
    return (values if dtype.kind == "f" else np.rint(values)).astype(dtype)


def _resample(values: Pixels, axis: Axis, fill: list[float]) -> Pixels:
    """Along the first axis."""
    out = np.full((axis.size, *values.shape[1:]), fill or 0, values.dtype)
    if (count := axis.end - axis.begin) <= 0:
        return out
    taps, weights = axis.taps()
    taps, weights = taps.reshape(count, -1), weights.reshape(count, -1)
    if taps.shape[1] == 1:
        out[axis.begin : axis.end] = values[taps[:, 0]]
        return out
    weights /= weights.sum(axis=1, keepdims=True)
    total = sum(values[t] * w[:, None, None] for t, w in zip(taps.T, weights.T, strict=True))
    out[axis.begin : axis.end] = _rounded(np.asarray(total), values.dtype)
    return out


def _warp(pixels: Pixels, op: Op) -> Pixels:
    warped = _native.warp_floats(np.ascontiguousarray(pixels, np.float32), op)
    return _rounded(warped.reshape(*op.size, -1), pixels.dtype)


def _pick(pixels: Pixels, op: Op) -> Pixels:
    """A warp by nearest neighbour, which keeps values that float32 cannot hold."""
    height, width = op.source_size
    places = np.indices((height, width), np.float32).transpose(1, 2, 0) + 1
    rows, columns = np.moveaxis(_warp(places, op.without_fill()).astype(np.intp) - 1, 2, 0)
    out = pixels[rows, columns]
    out[rows < 0] = op.fill or 0
    return out


def apply(pixels: Pixels, op: Op) -> Pixels:
    """`pixels` is height x width x channels, and is left as it is."""
    if op.kind == OpKind.RESAMPLE:
        rows = _resample(pixels, op.y, op.fill).swapaxes(0, 1)
        return np.ascontiguousarray(_resample(rows, op.x, op.fill).swapaxes(0, 1))
    if op.kind == OpKind.WARP:
        blends = op.interpolation in (Interpolation.BILINEAR, Interpolation.BICUBIC)
        return _warp(pixels, op) if blends else _pick(pixels, op)
    if op.kind == OpKind.PAD:
        return pixels[np.ix_(op.padded_indices(False), op.padded_indices(True))]
    assert op.kind in (OpKind.ERASE, OpKind.ERASE_OUTPUT)
    (top, left, height, width), channels = op.area, pixels.shape[2]
    values = op.erased_values(channels).reshape(height, width, channels)
    if not op.fill and pixels.dtype.kind in "iu":  # as on bytes, noise lies around the middle grey
        values = (values + 2) * (np.iinfo(pixels.dtype).max / 4)
    out = pixels.copy()
    out[top : top + height, left : left + width] = _rounded(values, pixels.dtype)
    return out
