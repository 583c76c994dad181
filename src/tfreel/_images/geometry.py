"""Applies one image's ops to its pixels, masks and boxes."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images import deep
from tfreel._images.pixels import Pixels
from tfreel._images.steps import Step, draw_ops
from tfreel._native import OpKind, Ops, StepKind

MAX_CHANNELS = 4  # that the core holds


def fits_core(pixels: Pixels) -> bool:
    return pixels.dtype == np.uint8 and 1 <= pixels.shape[2] <= MAX_CHANNELS


def shape_after(ops: Ops, channels: int) -> tuple[int, int, int]:
    if shape := ops.shape_after(channels):
        return shape
    if any(op.kind == OpKind.GREY and op.amount for op in ops.list()) and channels in (2, 4):
        raise ImageError("it has an alpha channel, which Grayscale would lose")
    raise ImageError(f"it has {channels} channels. Give fill or value one number, or one for each")


def render(pixels: Pixels, ops: Ops) -> Pixels:
    """The ops may have been drawn for another picture of the same scene, with another size."""
    source = np.ascontiguousarray(np.atleast_3d(pixels))
    ops = ops.for_size(*source.shape[:2])
    shape = shape_after(ops, source.shape[2])
    if fits_core(source):
        out = np.empty(shape, np.uint8)
        _native.run_ops([source], [(ops, _native.Output(shape), out)])
    else:
        out = functools.reduce(deep.apply, ops.list(), source)
    return out[..., 0] if pixels.ndim == 2 and shape[2] == 1 else out


def render_mask(mask: Pixels, ops: Ops) -> Pixels:
    """A mask keeps its values, and is padded with 255."""
    return render(mask, ops.for_mask(_native.MASK_PADDING))


def render_instance(mask: Pixels, ops: Ops) -> Pixels:
    """One object's mask, in which padding means that the object is not there."""
    return render(mask, ops.for_mask(0))


def resized(pixels: Pixels, height: int, width: int, *, is_mask: bool = False) -> Pixels:
    ops = draw_ops([Step(StepKind.RESIZE, height, width)], *pixels.shape[:2])
    return render_mask(pixels, ops) if is_mask else render(pixels, ops)


def area_scale(ops: Ops) -> float:
    """By how much crops and resizes multiply an object's area."""
    axes = (axis for op in ops.list() for axis in (op.y, op.x))
    return math.prod((axis.end - axis.begin) / (axis.stop - axis.start) for axis in axes)


def move_boxes(boxes: Pixels, ops: Ops) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The boxes that remain, clipped, and which of the given ones they are."""
    moved, numbers = _native.move_boxes(ops, boxes.tolist())
    kept = np.zeros(len(boxes), bool)
    kept[numbers] = True
    return moved, kept


def move_points(points: Pixels, ops: Ops, flip_order: Sequence[int] | None) -> NDArray[np.float32]:
    """Objects x points x 3. One that leaves the picture becomes all zeros."""
    moved = np.array(points, np.float32, order="C")
    _native.move_points(ops, moved, flip_order or ())
    return moved
