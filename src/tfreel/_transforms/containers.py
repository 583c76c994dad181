"""Steps that hold other steps."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

import numpy as np

from tfreel._errors import UsageError
from tfreel._images.pixels import Pixels
from tfreel._images.steps import Step
from tfreel._schema.spatial import Form, Spatial
from tfreel._seeds import key_for
from tfreel._text import check_count
from tfreel._transforms import arguments as read
from tfreel._transforms.base import (
    BatchStep,
    BuiltinStep,
    Mix,
    NativeStep,
    Sample,
    SampleStep,
    Transform,
    as_steps,
    name_of,
)
from tfreel._transforms.detection import Mosaic
from tfreel._transforms.handover import Handover
from tfreel._transforms.policies import choice, sequence
from tfreel._transforms.stages import NativeStage, PlacedStep

_MOST_VIEWS = 256
_DEEPEST = 16


class _Container(BuiltinStep):
    transforms: Sequence[Transform]

    def __post_init__(self) -> None:
        self._lowered()

    @cached_property
    def _children(self) -> list[BuiltinStep]:
        return [step._lowered() for step in as_steps(self.transforms)]

    @cached_property
    def _depth(self) -> int:
        inner = (s._depth for s in as_steps(self.transforms) if isinstance(s, _Container))
        return 1 + max(inner, default=0)

    @abstractmethod
    def _joined(self, steps: Sequence[Step]) -> Step: ...

    @abstractmethod
    def _chosen(self, generator: Random) -> Sequence[int]: ...

    def _identity(self) -> str:
        parts = ", ".join(child._identity() for child in self._children)
        return f"{self._joined([sequence([])] * len(self._children)).identity()} [{parts}]"

    def _lowered(self) -> BuiltinStep:
        children, name = self._children, name_of(self)
        if not children or self._depth > _DEEPEST:
            raise UsageError(f"{name} takes a list of steps, nested at most {_DEEPEST} deep.")
        for kind, group in ((NativeStep, _NativeGroup), (BatchStep, _BatchGroup)):
            if all(isinstance(child, kind) for child in children):
                return group(self)
        for child in children:
            if isinstance(child, BatchStep):
                raise UsageError(
                    f"{name} cannot hold steps of single samples beside MixUp or CutMix."
                )
            if isinstance(child, Mosaic):
                raise UsageError(f"{name} cannot hold Mosaic. Give that its own probability, p=.")
            if not isinstance(child, NativeStep | SampleStep):
                raise UsageError(f"{name} cannot hold {name_of(child)}, which every sample needs.")
        return _PythonGroup(self)

    def __call__(self, image: Pixels, rng: np.random.Generator | None = None) -> Pixels:
        """Applies the step to one height x width x channels array."""
        if not isinstance(lowered := self._lowered(), NativeStep):
            raise UsageError(f"This {name_of(self)} holds steps that need a loader.")
        return lowered(image, rng)


class Group(BuiltinStep):
    """A container in the form that its children allow."""

    def __init__(self, container: _Container) -> None:
        self._container = container
        self.children = container._children
        self.__name__ = f"{name_of(container)}({', '.join(map(name_of, self.children))})"


class _NativeGroup(Group, NativeStep):
    @property
    def _natives(self) -> list[NativeStep]:
        return [child for child in self.children if isinstance(child, NativeStep)]

    def _step(self) -> Step:
        # Which child follows which is only known at the draw, so none folds into another.
        steps = [child._step()._replace(resamples_anew=True) for child in self._natives]
        return self._container._joined(steps)

    def _check_form(self, form: Form) -> None:
        for child in self._natives:
            child._check_form(form)

    def _swaps(self) -> tuple[str, ...] | None:
        told = (child._swaps() for child in self._natives)
        return next((swap for swap in told if swap is not None), None)


class _BatchGroup(Group, BatchStep):
    @property
    def _mixers(self) -> list[BatchStep]:
        return [child for child in self.children if isinstance(child, BatchStep)]

    def _draw(self, generator: Random, height: int, width: int) -> list[Mix]:
        chosen = (self._mixers[number] for number in self._container._chosen(generator))
        return [mix for child in chosen for mix in child._draw(generator, height, width)]

    def _class_count(self) -> int | None:
        return next(filter(None, (child._class_count() for child in self._mixers)), None)


class _PythonGroup(Group, SampleStep):
    @cached_property
    def _stages(self) -> dict[int, NativeStage]:
        return {
            number: NativeStage([PlacedStep(child, child._step())])
            for number, child in enumerate(self.children)
            if isinstance(child, NativeStep)
        }

    def _apply(self, sample: Sample, seed: int, spatial: Spatial) -> Sample:
        for number in self._container._chosen(Random(seed)):
            child, own_seed = self.children[number], key_for("child", seed, number) >> 1
            if isinstance(child, SampleStep):
                sample = child._apply(sample, own_seed, spatial)
            else:
                sample = Handover([self._stages[number]], spatial).apply(sample, own_seed)
        return sample


@dataclass(frozen=True)
class RandomApply(_Container):
    """Applies all of its steps, or none.

    Args:
        transforms: The steps.
        p: The probability.
    """

    transforms: Sequence[Transform]
    p: float = 0.5

    def __post_init__(self) -> None:
        read.probability(self.p)
        super().__post_init__()

    def _joined(self, steps: Sequence[Step]) -> Step:
        return sequence(steps, float(self.p))

    def _chosen(self, generator: Random) -> Sequence[int]:
        return range(len(self._children) if generator.random() < self.p else 0)


@dataclass(frozen=True)
class RandomChoice(_Container):
    """Applies one of its steps.

    Args:
        transforms: The steps.
        p: A weight for each; by default they are equally likely.
    """

    transforms: Sequence[Transform]
    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p is not None and not any(read.numbers("p", self.p, (len(self._children),), 0)):
            raise UsageError("p has a weight for each step, and not all are zero.")

    def _joined(self, steps: Sequence[Step]) -> Step:
        return choice(steps, self.p)

    def _chosen(self, generator: Random) -> Sequence[int]:
        return generator.choices(range(len(self._children)), self.p)


@dataclass(frozen=True)
class Views(BuiltinStep):
    """Several views of each image from one decode. `image` becomes a list, with a batch for each.

    Steps before it are drawn once. Steps after it apply to each view, with draws of its own.

    Args:
        views: A list of steps for each view.
    """

    views: Sequence[Sequence[Transform]]

    def __post_init__(self) -> None:
        if not isinstance(self.views, list | tuple) or not all(
            isinstance(view, list | tuple) for view in self.views
        ):
            raise UsageError("Views takes a list of steps for each view: Views([steps, steps]).")
        check_count("The number of views", len(self.views), 1, _MOST_VIEWS)
        self._identity()

    def _identity(self) -> str:
        return repr([[step._identity() for step in as_steps(view)] for view in self.views])

    def __call__(self, image: Pixels, rng: np.random.Generator | None = None) -> list[Pixels]:
        """The views of one height x width x channels array."""
        rng, results = rng or np.random.default_rng(), []
        for view in self.views:
            pixels = image
            for step in as_steps(view):
                if not callable(step):
                    raise UsageError(f"{name_of(step)} needs a loader.")
                is_random = isinstance(step, NativeStep | _Container)
                pixels = step(pixels, rng) if is_random else step(pixels)
            results.append(pixels)
        return results
