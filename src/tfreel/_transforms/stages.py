"""A stage is a run of steps that work in one place: the core, or Python."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfreel import _native
from tfreel._images import deep
from tfreel._images.geometry import (
    MAX_CHANNELS,
    fits_core,
    render,
    render_mask,
    shape_after,
)
from tfreel._images.pixels import Pixels
from tfreel._images.steps import Step, StepList
from tfreel._native import OpKind, Ops
from tfreel._schema.spatial import Spatial
from tfreel._seeds import key_for
from tfreel._transforms.annotations import boxes_of, move_objects
from tfreel._transforms.base import (
    INDEX,
    LOOKING_AT_BOXES,
    Mapped,
    NativeStep,
    Sample,
    SampleStep,
    changes_colour,
    check_bytes,
    has_kind,
    moves_pixels,
    name_of,
    pixels_of,
)
from tfreel._transforms.output import Normalize, PixelFormat, Shape

# Gives the memory for a field's pixels: (key, shape, type).
Allocate = Callable[[str, Shape, np.dtype[Any]], Pixels]


class PlacedStep(NamedTuple):
    """A native step, and its form in a program: with its seed, and whether it folds."""

    source: NativeStep
    step: Step


class ViewList(list[Any]):
    """One entry a view: a sample's pictures of different sizes, or a batch's arrays."""


class PixelWork:
    """Pictures that wait for the core, which takes many at a call."""

    def __init__(self) -> None:
        self._pictures: list[Pixels] = []
        self._requests: list[tuple[Ops, _native.Output, Pixels]] = []

    def add(self, pixels: Pixels, ops: Ops, output: _native.Output, out: Pixels) -> None:
        self._pictures.append(pixels)
        self._requests.append((ops, output, out))

    def run(self) -> None:
        _native.run_ops(self._pictures, self._requests)
        self._pictures, self._requests = [], []


def _channels_last(image: Any) -> Any:
    """A function may have left what a model takes. No picture that narrow has so many channels."""
    shape: Shape = getattr(image, "shape", ())
    is_planar = len(shape) == 3 and shape[0] in (1, 3) and shape[2] > 16
    return np.moveaxis(np.asarray(image), 0, 2) if is_planar else image


def _new_array(key: str, shape: Shape, dtype: np.dtype[Any]) -> Pixels:
    return np.empty(shape, dtype)


class NativeStage:
    """Native steps, of which only erasing may follow `normalize`."""

    def __init__(
        self,
        steps: Sequence[PlacedStep] = (),
        normalize: Normalize | None = None,
        *,
        is_planar: bool = False,
    ) -> None:
        self.placed = tuple(steps)
        self.steps = StepList([placed.step for placed in steps])
        self.format = PixelFormat(normalize, is_planar=is_planar)
        self.moves = any(moves_pixels(placed.step) for placed in steps)
        self.looks_at_boxes = any(has_kind(p.step, *LOOKING_AT_BOXES) for p in steps)
        self.swap = next(filter(None, (placed.source._swaps() for placed in steps[::-1])), None)
        colouring = (name_of(placed.source) for placed in steps if changes_colour(placed.step))
        self._needs_bytes = next(colouring, None)

    @property
    def changes_pixels(self) -> bool:
        return bool(self.placed or self.format.normalize)

    def check_input(self, pixels: Pixels) -> None:
        if self._needs_bytes:
            check_bytes(self._needs_bytes, pixels)

    def draw(self, size: tuple[int, int], seed: int, sample: Sample, spatial: Spatial) -> Ops:
        return self.steps.draw(
            *size, seed, boxes_of(sample, spatial) if self.looks_at_boxes else ()
        )

    def _deep(self, pixels: Pixels, ops: Ops) -> Pixels:
        normalize, all_ops = self.format.normalize, ops.list()
        early = [op for op in all_ops if op.kind != OpKind.ERASE_OUTPUT and not op.is_whole]
        pixels = functools.reduce(deep.apply, early, pixels)
        if normalize:
            late = [op for op in all_ops if op.kind == OpKind.ERASE_OUTPUT]
            pixels = normalize._rounded(
                functools.reduce(deep.apply, late, normalize._floats(pixels))
            )
        return pixels

    def image(
        self,
        image: Pixels,
        ops: Ops,
        work: PixelWork,
        allocate: Callable[[Shape, np.dtype[Any]], Pixels] = np.empty,
    ) -> Pixels:
        """The result is whole only once `work` has run."""
        pixels = np.ascontiguousarray(np.atleast_3d(image))
        self.check_input(pixels)
        ops = ops.for_size(*pixels.shape[:2])
        shape = shape_after(ops, pixels.shape[2])
        is_flat = image.ndim == 2 and shape[2] == 1
        form = shape[:2] if is_flat else self.format.laid_out(shape)
        if fits_core(pixels):
            out = allocate(form, self.format.dtype)
            work.add(pixels, ops, self.format.output(shape), out)
        else:
            pixels = self._deep(pixels, ops)
            out = allocate(form, pixels.dtype)
            out[...] = (np.moveaxis(pixels, 2, 0) if self.format.is_planar else pixels).reshape(
                form
            )
        return out

    def _views(self, value: Any, seed: int) -> Any:
        """What a function has left: a picture, a stack or a list of them, or something else."""
        if isinstance(value, list | tuple) and all(np.ndim(view) == 3 for view in value):
            views = type(value)(self._views(view, seed) for view in value)
            is_even = self.format.normalize and len({view.shape for view in views}) == 1
            return np.stack(views) if is_even else views
        if np.ndim(value) == 4 and len(value) and np.shape(value)[3] <= MAX_CHANNELS:
            return np.stack([self._views(view, seed) for view in value])
        if np.ndim(value) != 3:
            normalize = self.format.normalize
            if self.placed:
                name = name_of(self.placed[0].source)
                raise TypeError(f"{name} takes height x width x channels, not {np.shape(value)}")
            return normalize._rounded(normalize._floats(value)) if normalize else value
        pixels, work = np.asarray(value), PixelWork()
        out = self.image(pixels, self.steps.draw(pixels.shape[0], pixels.shape[1], seed), work)
        work.run()
        return out

    def move_annotations(self, sample: Sample, ops: Ops, spatial: Spatial) -> None:
        """All but single images and masks, which can be moved while they are decoded."""
        if self.moves:
            move_objects(sample, ops, spatial)
        for key in spatial.frames:
            if sample.get(key) is not None and len(sample[key]):
                self.check_input(sample[key][0])
                sample[key] = [render(frame, ops) for frame in sample[key]]

    def swap_if_mirrored(self, sample: Sample, ops: Ops) -> None:
        if self.swap and sum(op.x.flipped for op in ops.list()) % 2:
            first, second = self.swap
            sample[first], sample[second] = sample[second].copy(), sample[first].copy()

    def apply(
        self,
        sample: Sample,
        seed: int,
        spatial: Spatial,
        work: PixelWork,
        allocate: Allocate = _new_array,
    ) -> None:
        """Changes the sample, whose images are whole only once `work` has run."""
        is_idle = not (self.changes_pixels or self.format.is_planar)
        for key in () if is_idle else sample.keys() & set(spatial.images):
            sample[key] = _channels_last(sample[key])
        size = spatial.size_of(sample)
        ops = self.draw(size, seed, sample, spatial) if size else None
        views = spatial.made_views(sample)
        for key in spatial.made_pictures(sample) if self.format.is_planar else ():
            if key not in views:
                sample[key] = np.moveaxis(sample[key], 2, 0)
        for key in views:
            sample[key] = self._views(sample[key], seed)
        for key in spatial.images:
            image = sample.get(key)
            if image is None or (is_idle and not isinstance(image, np.ndarray)):
                continue
            if ops and not isinstance(image, list | tuple) and np.ndim(image) in (2, 3):
                place = functools.partial(allocate, key)
                sample[key] = self.image(pixels_of("A step", image), ops, work, place)
            else:
                sample[key] = self._views(image, seed)
        if ops and self.placed:
            for key in spatial.masks if self.moves else ():
                if sample.get(key) is not None:
                    sample[key] = render_mask(np.asarray(sample[key]), ops)
            self.move_annotations(sample, ops, spatial)
            if self.swap:
                work.run()
                self.swap_if_mirrored(sample, ops)

    def apply_at_once(self, sample: Sample, seed: int, spatial: Spatial) -> None:
        work = PixelWork()
        self.apply(sample, seed, spatial, work)
        work.run()


class Turn(NamedTuple):
    """One use of one record."""

    seed: int
    record: int  # its index in the dataset


class PythonStage(NamedTuple):
    """Each step has the numbers that make its seed from the sample's."""

    steps: tuple[tuple[SampleStep, tuple[int, ...]], ...]

    @property
    def touches_pixels(self) -> bool:
        return any(step._touches_pixels for step, _ in self.steps)

    def apply(self, sample: Sample, turn: Turn, spatial: Spatial) -> Sample:
        for step, numbers in self.steps:
            if not isinstance(step, Mapped):  # a map gives the same as it does outside a loader
                sample[INDEX] = turn.record
            sample = step._apply(sample, key_for("stage", turn.seed, *numbers) >> 1, spatial)
            sample.pop(INDEX, None)
        return sample


Stage = NativeStage | PythonStage
