"""Applies one image's ops to its pixels, masks and boxes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels
from tfreel._images.steps import Step, draw_ops
from tfreel._native import Element, Interpolation, OpKind, Ops, PictureKind, StepKind

MAX_CHANNELS = 4  # of the kernels for bytes, and of a fill
_ELEMENTS = {np.dtype(e.name.lower()): e for e in Element if e != Element.BFLOAT16}
_ELEMENTS |= {np.dtype(bool): Element.UINT8, np.dtype(np.uint64): Element.INT64}


class Motion(NamedTuple):
    """How a picture follows the steps. `native/ops/motion.h` says what each field means."""

    kind: PictureKind = PictureKind.IMAGE
    names: tuple[str, ...] = ()
    fill: float = 0
    interpolation: Interpolation = Interpolation.NEAREST
    vector_axes: int = 0
    scale: tuple[float, float] = (1, 1)

    def native(self) -> _native.Motion:
        return _native.Motion(*self)


AS_IMAGE, AS_INSTANCE = Motion(), Motion(PictureKind.INSTANCE)


def element_of(dtype: Any) -> Element:
    if (element := _ELEMENTS.get(np.dtype(dtype))) is None:
        raise ImageError(f"no pixels: its values are {np.dtype(dtype)}")
    return element


def for_the_core(pixels: Pixels) -> Pixels:
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))


def are_bytes(dtype: Any, channels: int) -> bool:
    """Whether the kernels for bytes take such a picture, and so every colour step."""
    return np.dtype(dtype) == np.uint8 and channels <= MAX_CHANNELS


def shape_after(ops: Ops, channels: int, dtype: Any = "uint8") -> tuple[int, int, int]:
    if channels > _native.MAX_BANDS:
        raise ImageError(f"it has {channels:,} channels, and the limit is {_native.MAX_BANDS:,}")
    if shape := ops.shape_after(channels, element_of(dtype)):
        return shape
    if any(math.prod(op.size) > _native.MAX_PIXELS for op in ops.list()):
        raise ImageError("too large: at its own scale, it passes the limit of pixels")
    if any(op.kind == OpKind.GREY and op.amount for op in ops.list()) and channels in (2, 4):
        raise ImageError("it has an alpha channel, which Grayscale would lose")
    if ops.list()[-1].kind == OpKind.TURN_VECTORS:
        raise ImageError(f"it has {channels} channels, and a vector one or two")
    raise ImageError(f"it has {channels} channels. Give fill or value one number, or one for each")


def render(pixels: Pixels, ops: Ops, motion: Motion = AS_IMAGE) -> Pixels:
    """The ops may have been drawn for another picture of the same scene, with another size."""
    source = for_the_core(np.atleast_3d(pixels))
    ops = ops.adapted(motion.native(), *source.shape[:2])
    out = np.empty(shape_after(ops, source.shape[2], source.dtype), source.dtype)
    _native.run_ops(source, source.shape, element_of(source.dtype), ops, out)
    return out[..., 0] if pixels.ndim == 2 and out.shape[2] == 1 else out


def resized(pixels: Pixels, height: int, width: int, *, is_mask: bool = False) -> Pixels:
    ops = draw_ops([Step(StepKind.RESIZE, height, width)], *pixels.shape[:2])
    return render(pixels, ops, AS_INSTANCE if is_mask else AS_IMAGE)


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
