"""Applies a plan (one crop, resize and flip) to pixels, masks and boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels
from tfreel._native import Axis, CropPlan, StepKind

MAX_SIDE = 1 << 16
_SMALLEST_BOX = 1e-3  # pixels


class Step(NamedTuple):
    kind: StepKind
    height: int = 0
    width: int = 0
    values: tuple[float, ...] = ()


def native_steps(steps: Sequence[Step]) -> list[_native.Step]:
    return [_native.Step(*step[:3], (*step.values, 0, 0, 0, 0)[:4]) for step in steps]


def make_plan(steps: Sequence[Step], height: int, width: int, seed: int = 0) -> CropPlan:
    plan = _native.make_plan(native_steps(steps), height, width, seed)
    if plan is not None:
        return plan
    if any(step.kind == StepKind.RANDOM_CROP for step in steps):
        raise ImageError(f"too small: {height}x{width} for RandomCrop. Put a Resize before it")
    raise ImageError(f"too large: resizing {height}x{width} passes the limit of pixels")


def fitted(plan: CropPlan, height: int, width: int) -> CropPlan:
    """The plan for another picture of the same scene, which may have another size."""
    return (
        plan if (plan.y.source, plan.x.source) == (height, width) else plan.on_source(height, width)
    )


def _resample(values: Pixels, axis: Axis, nearest: bool, fill: float) -> Pixels:
    """Along the first axis, with the core's filter, for the types that the core does not take."""
    out = np.full((axis.size, *values.shape[1:]), fill, values.dtype)
    count = axis.end - axis.begin
    if count <= 0:
        return out
    scale = (axis.stop - axis.start) / count
    centers = (axis.start + (np.arange(count) + 0.5) * scale)[:: -1 if axis.flipped else 1]
    if nearest or (scale == 1 and axis.start % 1 == 0):
        out[axis.begin : axis.end] = values[centers.astype(int).clip(axis.low, axis.high - 1)]
        return out
    support = max(scale, 1)
    taps = (centers - support + 0.5).astype(int)[:, None] + np.arange(int(2 * support) + 2)
    weights = (1 - np.abs(taps + 0.5 - centers[:, None]) / support).clip(0)
    weights *= (axis.low <= taps) & (taps < axis.high)
    weights /= weights.sum(axis=1, keepdims=True)
    taps = taps.clip(axis.low, axis.high - 1)
    total = sum(values[t] * w[:, None, None] for t, w in zip(taps.T, weights.T, strict=True))
    out[axis.begin : axis.end] = total if values.dtype.kind == "f" else np.rint(total)
    return out


def render(pixels: Pixels, plan: CropPlan, *, is_mask: bool = False) -> Pixels:
    """Images are antialiased. Masks keep their values, and are padded with 255."""
    plan = fitted(plan, *pixels.shape[:2])
    source = np.ascontiguousarray(np.atleast_3d(pixels))
    if source.dtype == np.uint8 and source.shape[2] <= 4:
        out = np.empty((plan.y.size, plan.x.size, source.shape[2]), np.uint8)
        _native.render(source, plan, out, is_mask)
    else:
        fill = _native.MASK_PADDING if is_mask else plan.fill
        rows = _resample(source, plan.y, is_mask, fill).swapaxes(0, 1)
        out = np.ascontiguousarray(_resample(rows, plan.x, is_mask, fill).swapaxes(0, 1))
    return out[..., 0] if pixels.ndim == 2 else out


def render_instance(mask: Pixels, plan: CropPlan) -> Pixels:
    """One object's mask, in which padding means that the object is not there."""
    out = np.zeros((plan.y.size, plan.x.size), mask.dtype)
    content = slice(plan.y.begin, plan.y.end), slice(plan.x.begin, plan.x.end)
    out[content] = render(mask, plan, is_mask=True)[content]
    return out


def resized(pixels: Pixels, height: int, width: int, *, is_mask: bool = False) -> Pixels:
    plan = make_plan([Step(StepKind.RESIZE, height, width)], *pixels.shape[:2])
    return render(pixels, plan, is_mask=is_mask)


def _move_edges(edges: Pixels, axis: Axis) -> Pixels:
    if axis.begin >= axis.end:
        return np.zeros_like(edges)
    share = ((edges - axis.start) / (axis.stop - axis.start)).clip(0, 1)
    return axis.begin + (1 - share[:, ::-1] if axis.flipped else share) * (axis.end - axis.begin)


def move_boxes(boxes: Pixels, plan: CropPlan) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The boxes that remain, clipped, and which of the given ones they are."""
    moved = np.empty((len(boxes), 4))
    moved[:, 0::2] = _move_edges(boxes[:, 0::2].astype(float), plan.x)
    moved[:, 1::2] = _move_edges(boxes[:, 1::2].astype(float), plan.y)
    kept: Pixels = np.asarray((moved[:, 2:] - moved[:, :2] > _SMALLEST_BOX).all(axis=1))
    return moved[kept].astype(np.float32), kept
