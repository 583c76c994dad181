"""Policies: tables of operations and magnitudes, from which the core draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfreel._images.steps import Step
from tfreel._native import Interpolation, OpKind, StepKind
from tfreel._text import check_choice, check_count
from tfreel._transforms import arguments as read
from tfreel._transforms import auto_augment_tables
from tfreel._transforms.arguments import Fill, Mode
from tfreel._transforms.base import NativeStep
from tfreel._transforms.colour import colour_step

_MOST_BINS, _MOST_OPERATIONS = 1000, 100
_WARPS = {
    "ShearX": StepKind.SHEAR_X,
    "ShearY": StepKind.SHEAR_Y,
    "TranslateX": StepKind.TRANSLATE_X,
    "TranslateY": StepKind.TRANSLATE_Y,
    "Rotate": StepKind.ROTATE,
}
_FACTORS = {
    "Brightness": OpKind.BRIGHTNESS,
    "Color": OpKind.SATURATION,
    "Contrast": OpKind.CONTRAST,
    "Sharpness": OpKind.SHARPNESS,
}
_COLOURS = _FACTORS | {
    "Posterize": OpKind.POSTERIZE,
    "Solarize": OpKind.SOLARIZE,
    "SolarizeAdd": OpKind.SOLARIZE_ADD,
    "AutoContrast": OpKind.AUTOCONTRAST,
    "Equalize": OpKind.EQUALIZE,
    "Invert": OpKind.INVERT,
}
_RANDOM_OPERATIONS = (
    "Identity", *_WARPS, *_FACTORS, "Posterize", "Solarize", "AutoContrast", "Equalize",
)  # fmt: skip


def choice(steps: Sequence[Step], weights: Sequence[float] | None = None) -> Step:
    totals = np.cumsum(np.ones(len(steps)) if weights is None else weights)
    values = tuple((totals / totals[-1]).tolist())
    return Step(StepKind.CHOICE, values=values, children=tuple(steps))


def sequence(steps: Sequence[Step], p: float = 1.0) -> Step:
    return Step(StepKind.SEQUENCE, children=tuple(steps), chance=p)


class Brush(NamedTuple):
    """How a policy's warps are drawn."""

    interpolation: Interpolation
    fill: tuple[Any, ...]
    is_relative: bool  # translations are shares of the side, not pixels

    def operation(self, name: str, amounts: Sequence[float]) -> Step:
        if name in _COLOURS:
            return colour_step(_COLOURS[name], *amounts)
        if name == "Identity":
            return sequence([])
        return Step(
            _WARPS[name],
            values=tuple(amounts),
            is_relative=self.is_relative and name.startswith("Translate"),
            interpolation=self.interpolation,
            fill=self.fill,
            center=(0, 0) if name.startswith("Shear") else None,
        )


class _Space(NamedTuple):
    """The strongest magnitudes of a policy, which its last bin has."""

    shear: float
    translation: float
    degrees: float
    factor: float
    lost_bits: int

    def amounts(self, name: str, shares: Sequence[float]) -> list[float]:
        """For these shares of the strongest; with both signs, where there are two."""
        if name == "Posterize":
            return [round(8 - self.lost_bits * share) for share in shares]
        if name == "Solarize":
            return [round(255 * (1 - share), 3) for share in shares]
        signed = [sign * share for share in shares for sign in (1, -1)]
        if name in _FACTORS:
            return [1 + self.factor * share for share in signed]
        most = {"Shear": self.shear, "Translate": self.translation, "Rotate": self.degrees}
        return [most[name.rstrip("XY")] * share for share in signed] if name in _WARPS else []


_NARROW = _Space(0.3, 150 / 331, 30, 0.9, 4)
_WIDE = _Space(0.99, 32, 135, 0.99, 6)


def _brush(interpolation: Mode, fill: Fill, space: _Space) -> Brush:
    return Brush(read.interpolation_of(interpolation), read.fill_of(fill), space is _NARROW)


def _any_operation(brush: Brush, space: _Space, shares: Sequence[float]) -> Step:
    return choice([brush.operation(n, space.amounts(n, shares)) for n in _RANDOM_OPERATIONS])


@dataclass(frozen=True)
class TrivialAugmentWide(NativeStep):
    """One of 14 operations, at a random strength.

    Args:
        num_magnitude_bins: How many strengths there are.
        interpolation: For shears and rotations: "nearest", "bilinear" or "bicubic".
        fill: The value of what comes into view.
    """

    num_magnitude_bins: int = 31
    interpolation: Mode = "nearest"
    fill: Fill = None

    def _step(self) -> Step:
        bins = check_count("num_magnitude_bins", self.num_magnitude_bins, 2, _MOST_BINS)
        shares = [level / (bins - 1) for level in range(bins)]
        return _any_operation(_brush(self.interpolation, self.fill, _WIDE), _WIDE, shares)


@dataclass(frozen=True)
class RandAugment(NativeStep):
    """Several of 14 operations, at one strength.

    Args:
        num_ops: How many are drawn.
        magnitude: Their strength, from 0 to one less than `num_magnitude_bins`.
        num_magnitude_bins: How many strengths there are.
        interpolation: For shears and rotations: "nearest", "bilinear" or "bicubic".
        fill: The value of what comes into view.
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Mode = "nearest"
    fill: Fill = None

    def _step(self) -> Step:
        bins = check_count("num_magnitude_bins", self.num_magnitude_bins, 2, _MOST_BINS)
        share = check_count("magnitude", self.magnitude, 0, bins - 1) / (bins - 1)
        one = _any_operation(_brush(self.interpolation, self.fill, _NARROW), _NARROW, [share])
        return sequence([one] * check_count("num_ops", self.num_ops, 0, _MOST_OPERATIONS))


@dataclass(frozen=True)
class AutoAugment(NativeStep):
    """One of 25 pairs of operations that a search has found.

    Args:
        policy: The dataset of the search: "imagenet", "cifar10" or "svhn".
        interpolation: For shears and rotations: "nearest", "bilinear" or "bicubic".
        fill: The value of what comes into view.
    """

    policy: Mode = "imagenet"
    interpolation: Mode = "nearest"
    fill: Fill = None

    def _step(self) -> Step:
        policy = getattr(self.policy, "value", self.policy)
        check_choice("policy", policy, auto_augment_tables.NAMES)
        brush = _brush(self.interpolation, self.fill, _NARROW)

        def operation(name: str, p: float, level: int) -> Step:
            return brush.operation(name, _NARROW.amounts(name, [level / 9]))._replace(chance=p)

        pairs = auto_augment_tables.sub_policies(str(policy))
        return choice([sequence([operation(*part) for part in pair]) for pair in pairs])
