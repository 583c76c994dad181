"""A stage is a run of steps that work in one place: the core, or Python."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfreel._images.steps import Step, StepList
from tfreel._schema.spatial import Form, Spatial
from tfreel._seeds import key_for
from tfreel._transforms.base import (
    INDEX,
    LOOKING_AT_BOXES,
    Mapped,
    NativeStep,
    Sample,
    SampleStep,
    check_suits,
    flips_across,
    has_kind,
    moves_pixels,
    name_of,
)
from tfreel._transforms.output import AS_STORED, PixelFormat


class PlacedStep(NamedTuple):
    """A native step, and its form in a program: with its seed, and whether it folds."""

    source: NativeStep
    step: Step


class ViewList(list[Any]):
    """One entry a view: a sample's pictures of different sizes, or a batch's arrays."""


class NativeStage:
    """Native steps, of which only erasing may follow the format's `Normalize`."""

    def __init__(self, steps: Sequence[PlacedStep] = (), form: PixelFormat = AS_STORED) -> None:
        self.placed, self.format = tuple(steps), form
        self.steps = StepList([placed.step for placed in steps])
        self.moves = any(moves_pixels(placed.step) for placed in steps)
        self.looks_at_boxes = any(has_kind(p.step, *LOOKING_AT_BOXES) for p in steps)
        told = (placed.source._swaps() for placed in steps[::-1])
        self.swap = next((swap for swap in told if swap is not None), None)
        self._flips = any(flips_across(placed.step) for placed in steps)

    @property
    def changes_pixels(self) -> bool:
        return bool(self.placed or self.format.normalize)

    def changes(self, form: Form) -> bool:
        return self.moves or (bool(self.placed) and form.is_image) or self.format.changes(form)

    def check_input(self, form: Form) -> None:
        names = set(form.motion.names)
        for source, _ in self.placed:
            source._check_form(form)
        for source, step in self.placed if form.is_image else ():
            leaves = [leaf for leaf in step.leaves() if not leaf.only or names & {*leaf.only}]
            check_suits(name_of(source), leaves, form.dtype, form.channels)

    def swapped(self, spatial: Spatial) -> Sequence[Sequence[str]]:
        """Returns the pairs of fields that change places in a mirror."""
        if self.swap is None:
            return spatial.stereo_pairs if self._flips else ()
        return [self.swap] if self.swap else ()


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
