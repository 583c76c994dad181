"""Turns, warps and framing beyond torchvision's usual ones. Masks and objects move with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tfreel._errors import UsageError
from tfreel._images.steps import MAX_SIDE, Step
from tfreel._native import StepKind
from tfreel._text import check_choice, check_count
from tfreel._transforms import arguments as read
from tfreel._transforms.arguments import Fill, Mode, Numbers, Size
from tfreel._transforms.base import QUARTER_TURNS, NativeStep
from tfreel._transforms.geometry import MOST_SHEAR, FusedGeometry, filtered

# The shares of the padding that go above and to the left. A negative one is drawn.
_POSITIONS = {
    "center": (0.5, 0.5),
    "top_left": (0, 0),
    "top_right": (0, 1),
    "bottom_left": (1, 0),
    "bottom_right": (1, 1),
    "random": (-1, -1),
}
_LARGEST_SIGMA = 1000


def moving_step(effect: str, *values: float, p: float = 1.0) -> Step:
    """Its file in `native/effects` says what the values mean."""
    return Step(StepKind.EFFECT, values=values, chance=read.probability(p), effect=effect)


def bordered(step: Step, fill: Fill, padding_mode: str, interpolation: Mode = "bilinear") -> Step:
    return step._replace(
        fill=read.fill_of(fill),
        pad_mode=read.pad_mode_of(padding_mode),
        interpolation=read.interpolation_of(interpolation),
    )


class _Symmetry(NativeStep):
    _numbers: ClassVar[Sequence[int]]
    p: float

    def _step(self) -> Step:
        return moving_step(QUARTER_TURNS, *self._numbers, p=self.p)


@dataclass(frozen=True)
class RandomTranspose(_Symmetry):
    """Sometimes exchanges rows and columns.

    Args:
        p: The probability.
    """

    p: float = 0.5
    _numbers = (4,)


@dataclass(frozen=True)
class RandomRotate90(_Symmetry):
    """Turns by none, one, two or three quarters.

    Args:
        p: The probability that one of the four is drawn.
    """

    p: float = 1.0
    _numbers = (0, 3, 5, 6)


@dataclass(frozen=True)
class D4(_Symmetry):
    """One of a square's eight turns and mirrors, for pictures that have no up, as from the air.

    Args:
        p: The probability that one of the eight is drawn.
    """

    p: float = 1.0
    _numbers = range(8)


def _for_both(name: str, given: Any, *limits: float) -> tuple[float, ...]:
    ranges: Any = (given.get("x"), given.get("y")) if isinstance(given, dict) else (given, given)
    return tuple(end for own in ranges for end in read.span(name, own, *limits))


@dataclass(frozen=True)
class Affine(NativeStep):
    """Sometimes scales, turns, shears and shifts. Unlike `RandomAffine`, it can mirror the border.

    Each amount is one fixed number or a range. All but `rotate` may be {"x": ..., "y": ...}.

    Args:
        scale: The factor, drawn for x and for y.
        translate_percent: The shift, as a share of the side.
        translate_px: The shift in pixels, instead.
        rotate: Anticlockwise, in degrees.
        shear: In degrees.
        keep_ratio: Gives y the scale that is drawn for x.
        balanced_scale: Makes shrinking as likely as growing.
        fit_output: Enlarges the image so that nothing is lost.
        interpolation: "bilinear", "bicubic" or "nearest".
        fill: The value of what comes into view.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
        p: The probability.
    """

    scale: Numbers | dict[str, Numbers] = 1.0
    translate_percent: Numbers | dict[str, Numbers] = 0.0
    translate_px: Numbers | dict[str, Numbers] | None = None
    rotate: Numbers = 0.0
    shear: Numbers | dict[str, Numbers] = 0.0
    keep_ratio: bool = False
    balanced_scale: bool = False
    fit_output: bool = False
    interpolation: Mode = "bilinear"
    fill: Fill = 0
    padding_mode: str = "constant"
    p: float = 0.5

    def _step(self) -> Step:
        shift = "translate_percent" if self.translate_px is None else "translate_px"
        values = (
            *_for_both("scale", self.scale, 1e-3, 1e3),
            *_for_both(shift, vars(self)[shift]),
            *read.span("rotate", self.rotate),
            *_for_both("shear", self.shear, -MOST_SHEAR, MOST_SHEAR),
            bool(self.keep_ratio),
            bool(self.balanced_scale),
        )
        step = moving_step("affine", *values, p=self.p)
        step = step._replace(is_relative=self.translate_px is None, expand=bool(self.fit_output))
        return bordered(step, self.fill, self.padding_mode, self.interpolation)


@dataclass(frozen=True)
class RandomPerspective(NativeStep):
    """Sometimes shows the image as from aside.

    Args:
        distortion_scale: How far a corner may move towards the middle, from 0 to 1.
        p: The probability.
        interpolation: "bilinear", "bicubic" or "nearest".
        fill: The value of what comes into view.
    """

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Mode = "bilinear"
    fill: Fill = 0

    def _step(self) -> Step:
        scale = read.number("distortion_scale", self.distortion_scale, 0, 1)
        step = moving_step("perspective_out", scale, p=self.p)
        return bordered(step, self.fill, "constant", self.interpolation)


def kernel_for(sigma: float) -> int:
    return round(8 * read.number("sigma", sigma, 0.01, _LARGEST_SIGMA) + 1) | 1


@dataclass(frozen=True)
class ElasticTransform(NativeStep):
    """Moves each pixel by smooth noise, as if the image were rubber.

    Args:
        alpha: The noise lies within half this many pixels of 0, before it is blurred.
        sigma: The blur's standard deviation, in pixels.
        interpolation: "bilinear", "bicubic" or "nearest".
        fill: The value of what comes into view.
    """

    alpha: Numbers = 50.0
    sigma: Numbers = 5.0
    interpolation: Mode = "bilinear"
    fill: Fill = 0

    def _step(self) -> Step:
        alpha, sigma = (read.span(name, vars(self)[name], 0) for name in ("alpha", "sigma"))
        if len({*alpha}) + len({*sigma}) > 2:
            raise UsageError("alpha and sigma are each one number, for both directions.")
        step = moving_step("elastic", alpha[0] / 2, sigma[0], kernel_for(sigma[0]), 0, 0, 1)
        return bordered(step, self.fill, "constant", self.interpolation)


@dataclass(frozen=True)
class LongestMaxSize(FusedGeometry):
    """Resizes in proportion, so that the long side has a size.

    Args:
        max_size: That size, or several to draw from.
        interpolation: "bilinear", "bicubic", "nearest" or "nearest-exact".
        antialias: Whether shrinking averages all the pixels that it covers.
    """

    max_size: Size
    interpolation: Mode = "bilinear"
    antialias: bool | None = True

    def _step(self) -> Step:
        given = np.ravel(self.max_size).tolist() or [None]
        sizes = np.repeat([check_count("max_size", size, 1, MAX_SIDE) for size in given], 2)
        return filtered(moving_step("fit", *sizes.tolist()), self.interpolation, self.antialias)


@dataclass(frozen=True)
class PadIfNeeded(FusedGeometry):
    """Pads to at least a size, and then to multiples of a number.

    Args:
        size: One number, or (height, width).
        multiple: Likewise.
        position: Where the image lies: "center", "random", or a corner such as "top_left".
        fill: The padding's value.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
    """

    size: Size = 1
    multiple: Size = 1
    position: str = "center"
    fill: Fill = 0
    padding_mode: str = "constant"

    def _step(self) -> Step:
        check_choice("position", self.position, _POSITIONS)
        height, width = read.sides(self.size)
        step = moving_step("pad_to", *read.sides(self.multiple), *_POSITIONS[self.position])
        return bordered(step._replace(height=height, width=width), self.fill, self.padding_mode)
