"""Compiles a list of steps, once, into stages that run in order.

Each step draws from the sample's seed and its own number. Native steps are numbered among
themselves, and so are the steps in Python. A function from `Dataset.map` draws nothing, so it takes
no number.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tfreel._errors import UsageError
from tfreel._images.steps import Step
from tfreel._native import OpKind, StepKind
from tfreel._transforms.base import (
    BatchStep,
    BuiltinStep,
    Function,
    Mapped,
    NativeStep,
    SampleStep,
    as_steps,
    changes_colour,
    moves_pixels,
    name_of,
)
from tfreel._transforms.boxes import PadBoxes
from tfreel._transforms.containers import Group, Views
from tfreel._transforms.detection import Mosaic
from tfreel._transforms.geometry import FusedGeometry
from tfreel._transforms.only import NormalizeOnly, lowered
from tfreel._transforms.output import AS_STORED, Normalize, PixelFormat
from tfreel._transforms.stages import NativeStage, PlacedStep, PythonStage, Stage

_RESIZES = (StepKind.RESIZE, StepKind.RESIZE_SHORT_SIDE)
_DRAWN_RESIZES = (StepKind.SCALE_JITTER, StepKind.SHORTEST_SIZE)
_SALTS_A_VIEW = 1 << 32


def _is_larger(step: Step, earlier: Step) -> bool:
    if StepKind.RESIZE_SHORT_SIDE in (step.kind, earlier.kind):
        later_side, earlier_side = (min(s.height, s.width or s.height) for s in (step, earlier))
        return later_side > earlier_side
    return step.height > earlier.height or step.width > earlier.width


def _folds_into(run: Sequence[Step], step: Step) -> bool:
    """A run resamples once. A resize back up is meant to show what a shrinking has lost."""
    if step.picks_corners:
        return True  # the core then starts anew after another resize
    sizers = [
        s for s in run if s.kind in (*_RESIZES, *_DRAWN_RESIZES, StepKind.RANDOM_RESIZED_CROP)
    ]
    sizers += [s for s in run if s.kind == StepKind.COVER]
    if step.kind in (*_RESIZES, *_DRAWN_RESIZES) and any(
        s.kind in _DRAWN_RESIZES for s in (step, *sizers)
    ):
        return not sizers  # which of the two is the larger is only known at the draw
    return step.kind not in _RESIZES or not any(_is_larger(step, s) for s in sizers)


def _only_erases(step: Step) -> bool:
    return all(leaf.kind == StepKind.ERASE for leaf in step.leaves())


def _after_normalize(step: Step) -> Step:
    if step.kind == StepKind.ERASE:
        return step._replace(op=OpKind.ERASE_OUTPUT)
    return step._replace(children=tuple(map(_after_normalize, step.children)))


@dataclass
class _Chain:
    """The stages of one view, while they are built."""

    view: tuple[int, ...] = ()
    stages: list[Stage] = field(default_factory=list)
    natives: list[PlacedStep] = field(default_factory=list)
    normalize: Normalize | None = None
    normalizes_only: tuple[str, ...] = ()
    waiting: list[tuple[SampleStep, tuple[int, ...]]] = field(default_factory=list)
    run: list[Step] = field(default_factory=list)
    python_count: int = 0
    native_count: int = 0
    last_normalize: Normalize | None = None  # unless Python has had the pixels since
    pads_boxes: bool = False

    def branch(self, view: int) -> "_Chain":
        """It takes over the native steps that are still open, so that they join its own."""
        other = copy.copy(self)
        other.natives, other.waiting, other.run = self.natives[:], self.waiting[:], self.run[:]
        other.view, other.stages = (view,), []
        return other

    def _end_natives(self, layout: PixelFormat = AS_STORED) -> None:
        form = layout._replace(normalize=self.normalize, normalizes_only=self.normalizes_only)
        self.stages.append(NativeStage(self.natives, form))
        self.natives, self.normalize = [], None

    def _check_not_bfloat16(self, step: BuiltinStep) -> None:
        if self.last_normalize and self.last_normalize.dtype == "bfloat16":
            raise UsageError(f"{name_of(step)} cannot work on bfloat16. Put it before Normalize.")

    def _seeded(self, source: NativeStep, step: Step) -> Step:
        is_fused = isinstance(source, FusedGeometry)
        joins = is_fused and bool(self.run) and _folds_into(self.run, step)
        self.run = [*(self.run if joins else ()), step] if is_fused else []
        self.native_count += 1
        salt = self.native_count + _SALTS_A_VIEW * sum(view + 1 for view in self.view)
        return step._replace(salt=salt, resamples_anew=not joins)

    def _add_native(self, source: NativeStep) -> None:
        step = self._seeded(source, source._step())
        if self.pads_boxes and moves_pixels(step):
            raise UsageError("PadBoxes goes after every crop, resize and flip.")
        if self.last_normalize and changes_colour(step):
            raise UsageError(
                f"{name_of(source)} changes colours as they are seen. Put it before Normalize."
            )
        if self.normalize and _only_erases(step) and not self.normalizes_only:
            step = _after_normalize(step)
        elif self.normalize:
            self._check_not_bfloat16(source)
            self._end_natives()
        self.natives.append(PlacedStep(source, step))

    def _add_python(self, step: SampleStep) -> None:
        self.pads_boxes |= isinstance(step, PadBoxes)
        self.python_count += not isinstance(step, Mapped)
        self.waiting.append((step, (self.python_count, *self.view)))
        if not step._touches_pixels:
            return  # so it can wait until the native steps after it are done
        self._check_not_bfloat16(step)
        if self.natives or self.normalize or not self.stages:
            self._end_natives()
        earlier = last.steps if isinstance(last := self.stages[-1], PythonStage) else ()
        self.stages[len(self.stages) - bool(earlier) :] = [PythonStage((*earlier, *self.waiting))]
        self.waiting, self.last_normalize = [], None

    def add(self, step: BuiltinStep) -> None:
        if isinstance(step, NativeStep):
            return self._add_native(step)
        if isinstance(step, SampleStep):
            self._add_python(step)
        elif isinstance(step, Normalize | NormalizeOnly):
            self._check_not_bfloat16(step)
            if self.normalize:
                self._end_natives()
            own, self.normalizes_only = (
                (step, ()) if isinstance(step, Normalize) else (step.normalize, step.fields)
            )
            self.normalize = self.last_normalize = own
        elif isinstance(step, Mosaic):
            raise UsageError(
                "Mosaic reads its four records itself, so it goes first, and after no Dataset.map. "
                "Put the other steps after it."
            )
        elif isinstance(step, Views):
            raise UsageError("A list of steps holds one Views at most.")
        else:
            raise UsageError(
                f"{name_of(step)} works across a batch. It goes last, and not beside Views."
            )
        self.run = []

    def finish(self, layout: PixelFormat) -> tuple[Stage, ...]:
        self._end_natives(layout)
        return (*self.stages, *([PythonStage(tuple(self.waiting))] if self.waiting else []))


def _nested(steps: Sequence[BuiltinStep]) -> Iterator[BuiltinStep]:
    for step in steps:
        yield step
        yield from _nested(step.children if isinstance(step, Group) else ())


@dataclass(frozen=True)
class Program:
    """Every sample goes through `trunk`, and then through the stages of each view.

    A list without `Views` has one view and no trunk. The first stage of all is native, and runs
    while a record is read.
    """

    trunk: tuple[Stage, ...]
    views: tuple[tuple[Stage, ...], ...]
    has_views: bool
    batch_steps: tuple[BatchStep, ...]
    mosaic: Mosaic | None = None  # it comes before everything else

    @property
    def stages(self) -> list[Stage]:
        return [*self.trunk, *(stage for view in self.views for stage in view)]

    @property
    def native_stages(self) -> list[NativeStage]:
        return [stage for stage in self.stages if isinstance(stage, NativeStage)]

    @property
    def python_stages(self) -> list[PythonStage]:
        return [stage for stage in self.stages if isinstance(stage, PythonStage)]

    @property
    def first_stages(self) -> list[NativeStage]:
        chains = [self.trunk] if self.trunk else self.views
        return [chain[0] for chain in chains if isinstance(chain[0], NativeStage)]

    @property
    def last_stages(self) -> list[NativeStage]:
        """Those that give each view its form in the batch."""
        return [[s for s in view if isinstance(s, NativeStage)][-1] for view in self.views]

    @property
    def python_steps(self) -> list[BuiltinStep]:
        return list(_nested([step for stage in self.python_stages for step, _ in stage.steps]))

    @property
    def is_native(self) -> bool:
        """Whether the pixels are finished when their record has been read."""
        is_plain = not any(stage.touches_pixels for stage in self.python_stages)
        return is_plain and self.native_stages == self.first_stages

    @property
    def has_functions(self) -> bool:
        return any(isinstance(step, Function | Mapped) for step in self.python_steps)

    @property
    def pads_boxes(self) -> bool:
        return any(isinstance(step, PadBoxes) for step in self.python_steps)

    @property
    def native_steps(self) -> list[Step]:
        """Also those that run within a container of Python steps."""
        grouped = (step._step() for step in self.python_steps if isinstance(step, NativeStep))
        return [*(placed.step for stage in self.native_stages for placed in stage.placed), *grouped]

    @property
    def moves(self) -> bool:
        return bool(self.mosaic) or any(map(moves_pixels, self.native_steps))

    @property
    def needs_seeds(self) -> bool:
        is_drawn = any(stage.placed for stage in self.native_stages)
        return is_drawn or bool(self.python_stages or self.batch_steps or self.mosaic)


def compile_program(given: Sequence[BuiltinStep], layout: PixelFormat = AS_STORED) -> Program:
    """`layout` is the form in which batches have their pictures."""
    steps = lowered(given)
    mosaic = first if steps and isinstance(first := steps[0], Mosaic) else None
    steps = steps[1:] if mosaic else steps
    fork = next((i for i, step in enumerate(steps) if isinstance(step, Views)), None)
    batch_steps: list[BatchStep] = []
    while fork is None and steps and isinstance(last := steps[-1], BatchStep):
        batch_steps.insert(0, last)
        steps.pop()
    trunk = _Chain()
    for step in steps[:fork]:
        trunk.add(step)
    if fork is None or not isinstance(views := steps[fork], Views):
        only = trunk.finish(layout)
        return Program((), (only,), False, tuple(batch_steps), mosaic)
    chains = []
    for number, view in enumerate(views.views):
        chain = trunk.branch(number)
        for step in (*lowered(as_steps(view)), *steps[fork + 1 :]):
            chain.add(step)
        chains.append(chain.finish(layout))
    return Program(tuple(trunk.stages), tuple(chains), True, (), mosaic)
