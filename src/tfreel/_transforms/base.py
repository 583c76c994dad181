"""The kinds of step, by where they run."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from tfreel import _native
from tfreel._errors import UsageError
from tfreel._images.geometry import MAX_CHANNELS, are_bytes, render
from tfreel._images.pixels import Pixels
from tfreel._images.steps import Step, draw_ops
from tfreel._native import OpKind, StepKind
from tfreel._schema.spatial import Form, Spatial

Sample: TypeAlias = dict[str, Any]
INDEX = "_index"
QUARTER_TURNS = "quarter_turns"
LOOKING_AT_BOXES = StepKind.IOU_CROP, StepKind.SANITIZE
_FOR_ANY_PICTURE = {OpKind.BRIGHTNESS, OpKind.CONTRAST, OpKind.BLUR}
_FOR_ANY_COLOURS = {OpKind.SATURATION, OpKind.HUE, OpKind.GREY, OpKind.PERMUTE}
_ADAPTERS = {
    "torchvision": "Torchvision",
    "timm": "Torchvision",
    "albumentations": "Albumentations",
}


class BuiltinStep:
    def _identity(self) -> str:
        """What a saved state remembers of the step. It is the same in every process."""
        return repr(self)

    def _lowered(self) -> "BuiltinStep":
        """What runs in its place. A container is of the kind that its children are."""
        return self


class SampleFunction(Protocol):
    def __call__(self, sample: Sample, rng: np.random.Generator, /) -> Sample: ...


Transform: TypeAlias = BuiltinStep | SampleFunction


class NativeStep(BuiltinStep, ABC):
    """A step that runs in the core."""

    def __post_init__(self) -> None:
        self._step()  # wrong arguments are refused at once

    @abstractmethod
    def _step(self) -> Step: ...

    def _identity(self) -> str:
        return self._step().identity()

    def _swaps(self) -> tuple[str, ...] | None:
        """The two fields that change places when it mirrors a sample, if it has been told."""
        return None

    def _check_form(self, form: Form) -> None:
        """Refuses a picture that it would treat wrongly."""
        if form.motion.vector_axes and any(effect.bends for effect in self._step().effects()):
            raise UsageError(
                f"{name_of(self)} bends the picture, and cannot turn the vectors in {form.key!r} "
                "with it. Leave out that step, or that field."
            )

    def __call__(self, image: Pixels, rng: np.random.Generator | None = None) -> Pixels:
        """Applies the step to one height x width x channels array, as for inference."""
        seed = int((rng or np.random.default_rng()).integers(2**63))
        pixels, step = pixels_of(self, image), self._step()
        is_planar = hasattr(image, "permute") and pixels.ndim == 3 and pixels.shape[2] > 4
        if pixels.ndim not in (2, 3) or is_planar:
            raise UsageError(
                f"{name_of(self)} takes one image, height x width x channels; "
                f"not the shape {pixels.shape}."
            )
        check_suits(
            name_of(self), list(step.leaves()), pixels.dtype, np.atleast_3d(pixels).shape[2]
        )
        return render(pixels, draw_ops([step], pixels.shape[0], pixels.shape[1], seed))


class SampleStep(BuiltinStep, ABC):
    """A step in Python that knows which of a sample's fields are spatial."""

    _touches_pixels = True

    @abstractmethod
    def _apply(self, sample: Sample, seed: int, spatial: Spatial) -> Sample: ...


class Mix(NamedTuple):
    """Each image keeps `share` of itself, and takes the rest from the one before it."""

    share: float
    box: tuple[int, int, int, int] | None = None  # top, left, bottom, right; None to blend


class BatchStep(BuiltinStep, ABC):
    """A step across a batch."""

    @abstractmethod
    def _draw(self, generator: Random, height: int, width: int) -> list[Mix]: ...

    @abstractmethod
    def _class_count(self) -> int | None: ...


@dataclass(frozen=True)
class Mapped(SampleStep):
    """A function from `Dataset.map`, which takes no generator."""

    function: Callable[[Any], Any]

    def _apply(self, sample: Sample, seed: int, spatial: Spatial) -> Sample:
        return _returned(self.function(sample))


@dataclass(frozen=True)
class Function(SampleStep):
    """A user's function of a sample and a generator."""

    function: SampleFunction

    def _identity(self) -> str:
        return name_of(self)

    def _apply(self, sample: Sample, seed: int, spatial: Spatial) -> Sample:
        return _returned(self.function(sample, np.random.default_rng(seed)))


def _returned(sample: object) -> Sample:
    if not isinstance(sample, Mapping):
        raise TypeError(f"it should return the sample, not {type(sample).__name__}")
    return sample if isinstance(sample, dict) else dict(sample)


def name_of(step: object) -> str:
    named = step.function if isinstance(step, Function | Mapped) else step
    return getattr(named, "__name__", type(named).__name__)


def pixels_of(step: object, image: object) -> Pixels:
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "biuf":
        raise UsageError(
            f"{name_of(step)} takes pixels, such as sample['image']; not a {type(image).__name__}."
        )
    return pixels


def has_kind(step: Step, *kinds: StepKind) -> bool:
    return any(leaf.kind in kinds for leaf in step.leaves())


def mirrors(step: Step) -> bool:
    flips = StepKind.FLIP, StepKind.VERTICAL_FLIP
    # Of a square's symmetries, those made of an odd number of mirrors are mirrors.
    symmetries = (n for leaf in step.leaves() if leaf.effect == QUARTER_TURNS for n in leaf.values)
    return any(int(number).bit_count() % 2 for number in symmetries) or any(
        leaf.kind in flips and leaf.values[0] > 0 for leaf in step.leaves()
    )


def flips_across(step: Step) -> bool:
    return any(leaf.kind == StepKind.FLIP or leaf.effect == QUARTER_TURNS for leaf in step.leaves())


def turns(step: Step) -> bool:
    """Whether it may rotate or shear."""
    angles = (s.values[:2] + s.values[6:] for s in step.leaves() if s.kind == StepKind.AFFINE)
    if any(
        leaf.kind == StepKind.EFFECT and _native.effect(leaf.effect).needs_cpu
        for leaf in step.leaves()
    ):
        return True
    return has_kind(step, StepKind.ROTATE, StepKind.SHEAR_X, StepKind.SHEAR_Y) or any(
        map(any, angles)
    )


def changes_colour(step: Step) -> bool:
    return has_kind(step, StepKind.COLOUR)


def moves_pixels(step: Step) -> bool:
    return any(leaf.kind not in (StepKind.COLOUR, StepKind.ERASE) for leaf in step.leaves())


def check_suits(name: str, leaves: Sequence[Step], dtype: Any, channels: int) -> None:
    allowed = _FOR_ANY_PICTURE | (_FOR_ANY_COLOURS if channels in (1, 3) else set())
    fits_float = np.can_cast(dtype, np.float32)
    odd = [leaf for leaf in leaves if leaf.kind == StepKind.COLOUR and leaf.op not in allowed]
    odd = [
        s for s in odd if not (s.effect and fits_float and _native.effect(s.effect).takes_floats)
    ]
    if odd and not are_bytes(dtype, channels):
        needs = (
            "one or three channels"
            if odd[0].op in _FOR_ANY_COLOURS
            else f"uint8 images of up to {MAX_CHANNELS} channels"
        )
        raise UsageError(
            f"{name} needs {needs} for its {odd[0].effect or odd[0].op.name.lower()}, and not "
            f"{channels} of {dtype}. Brightness, contrast and blur take any picture, and Only "
            "limits a step to some."
        )


def can_take(function: Callable[..., Any], *arguments: str) -> bool | None:
    """Returns None for the built-in functions that do not say."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return None
    try:
        signature.bind(*arguments)
    except TypeError:
        return False
    return True


def _checked(step: object) -> BuiltinStep:
    for base in type(step).__mro__:
        if adapter := _ADAPTERS.get(base.__module__.partition(".")[0]):
            faster = f" For speed, convert it with from_{adapter.lower()}."
            raise UsageError(
                f"{type(step).__name__} does not take tfreel's samples. "
                f"Wrap it: tfreel.transforms.{adapter}(transform).{faster}"
            )
    if isinstance(step, type):
        raise UsageError(
            f"A transform is an instance, such as {step.__name__}(...), not the class."
        )
    if isinstance(step, BuiltinStep):
        return step
    if isinstance(step, list | tuple):
        raise UsageError("A list of steps holds another list. Unpack it: [*steps, ...].")
    if not callable(step):
        raise UsageError(
            f"A transform is a built-in step or a function (sample, rng); not {step!r}."
        )
    if can_take(step, "sample", "rng") is False:
        raise UsageError(
            f"{name_of(step)} should take two arguments, (sample, rng), and return the sample, "
            "which is a dict of fields."
        )
    return Function(step)


def as_steps(transform: Transform | Sequence[Transform | None] | None) -> list[BuiltinStep]:
    steps = transform if isinstance(transform, list | tuple) else [transform]
    return [_checked(step) for step in steps if step is not None]
