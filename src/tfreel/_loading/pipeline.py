"""Splits a list of transforms into what the core does while decoding, and what follows."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfreel._errors import UsageError
from tfreel._images.geometry import Step, make_plan
from tfreel._loading.order import key_for
from tfreel._native import CropPlan, StepKind
from tfreel._schema.adapters import SampleStep
from tfreel._schema.spatial import Spatial
from tfreel.transforms import Normalize, PadBoxes, _Geometry

Transform = Any
_ADAPTERS = {"torchvision": "Torchvision", "albumentations": "Albumentations"}
_RESIZES = (StepKind.RESIZE, StepKind.RESIZE_SHORT_SIDE)


def _is_larger(step: Step, earlier: Step) -> bool:
    if StepKind.RESIZE_SHORT_SIDE in (step.kind, earlier.kind):
        later_side, earlier_side = (min(s.height, s.width or s.height) for s in (step, earlier))
        return later_side > earlier_side
    return step.height > earlier.height or step.width > earlier.width


@dataclass(frozen=True)
class Fold:
    """A run of geometry steps."""

    steps: tuple[Step, ...] = ()
    swap: tuple[str, str] | None = None

    def takes(self, step: Step) -> bool:
        """A fold resamples once. A resize back up is meant to show what a shrinking has lost."""
        return step.kind not in _RESIZES or not any(
            _is_larger(step, earlier)
            for earlier in self.steps
            if earlier.kind in (*_RESIZES, StepKind.RANDOM_RESIZED_CROP)
        )

    def finish(self, sample: dict[str, Any], plan: CropPlan, spatial: Spatial) -> None:
        """What is left to do once the pictures have been moved."""
        spatial.move_others(sample, plan)
        if self.swap and plan.x.flipped:
            first, second = self.swap
            sample[first], sample[second] = sample[second].copy(), sample[first].copy()


@dataclass(frozen=True)
class Mapped:
    """A function from `Dataset.map`, which takes no generator."""

    function: Callable[[Any], Any]


def _takes_sample_and_rng(function: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):  # some built-in functions do not say
        return True
    try:
        signature.bind("sample", "rng")
    except TypeError:
        return False
    return True


def _checked(step: Transform) -> Transform:
    for base in type(step).__mro__:
        if adapter := _ADAPTERS.get(base.__module__.partition(".")[0]):
            raise UsageError(
                f"{type(step).__name__} does not take tfreel's samples. "
                f"Wrap it: tfreel.transforms.{adapter}(transform)."
            )
    if isinstance(step, type):
        raise UsageError(
            f"A transform is an instance, such as {step.__name__}(...), not the class."
        )
    if isinstance(step, SampleStep | Mapped):
        return step
    if not callable(step):
        raise UsageError(
            f"A transform is a built-in step or a function (sample, rng); not {step!r}."
        )
    if not _takes_sample_and_rng(step):
        raise UsageError(
            f"{describe(step)} should take two arguments, (sample, rng), and return the sample, "
            "which is a dict of fields."
        )
    return step


def as_list(transform: Transform) -> list[Transform]:
    steps = transform if isinstance(transform, list | tuple) else [transform]
    return [_checked(step) for step in steps if step is not None]


def describe(step: Transform) -> str:
    """The same in every process."""
    if isinstance(step, _Geometry):
        return repr((step._step().kind.value, *step._step()[1:]))
    if isinstance(step, SampleStep):
        return "" if isinstance(step, Normalize) else repr(step)
    return getattr(step, "__name__", type(step).__name__)


class Pipeline:
    def __init__(self, steps: Sequence[Transform]) -> None:
        stages: list[Any] = []
        for step in steps:
            if isinstance(step, _Geometry):
                joins = stages and isinstance(stages[-1], Fold) and stages[-1].takes(step._step())
                fold = stages.pop() if joins else Fold()
                swap = getattr(step, "swap", None) or fold.swap
                stages.append(Fold((*fold.steps, step._step()), swap))
            else:
                stages.append(step)
        self.folds = [stage for stage in stages if isinstance(stage, Fold)]
        self.has_functions = any(not isinstance(s, Fold | SampleStep) for s in stages)
        self.head: Fold = stages.pop(0) if stages and isinstance(stages[0], Fold) else Fold()
        pads = [i for i, stage in enumerate(stages) if isinstance(stage, PadBoxes)]
        if pads and any(isinstance(stage, Fold) for stage in stages[pads[0] :]):
            raise UsageError("PadBoxes goes after every crop, resize and flip.")
        self.pads_boxes = bool(pads)
        # If nothing else touches the pixels, the core normalises and lays them out as well.
        others = [stage for stage in stages if not isinstance(stage, PadBoxes)]
        self.is_fused = not others or (len(others) == 1 and isinstance(others[0], Normalize))
        self.normalize: Normalize | None = others[0] if others and self.is_fused else None
        self.tail = [stage for stage in stages if stage is not self.normalize]

    def run_tail(self, sample: dict[str, Any], seed: int, spatial: Spatial) -> dict[str, Any]:
        for number, stage in enumerate(self.tail):
            own_seed = key_for("stage", seed, number) >> 1
            if isinstance(stage, SampleStep):
                stage._apply(sample, own_seed, spatial)
            elif isinstance(stage, Fold):
                if size := spatial.size_of(sample):
                    plan = make_plan(stage.steps, *size, own_seed)
                    spatial.move_pictures(sample, plan)
                    stage.finish(sample, plan, spatial)
            else:
                is_map = isinstance(stage, Mapped)
                rng = () if is_map else (np.random.default_rng(own_seed),)
                sample = (stage.function if is_map else stage)(sample, *rng)
                if not isinstance(sample, dict):
                    raise TypeError(f"it should return the sample, not {type(sample).__name__}")
        return sample
