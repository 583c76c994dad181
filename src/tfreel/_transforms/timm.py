"""Native forms of timm's own transforms, which differ from torchvision's in their draws."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

from tfreel._errors import UsageError
from tfreel._images.steps import Step
from tfreel._transforms import arguments as read
from tfreel._transforms.base import BuiltinStep, NativeStep
from tfreel._transforms.colour import RandomErasing
from tfreel._transforms.containers import RandomApply, RandomChoice
from tfreel._transforms.geometry import RandomResizedCrop
from tfreel._transforms.policies import Brush, choice, sequence

_QUANTILES = 64  # that stand for a magnitude's distribution
_Amounts = Callable[[float], list[float]]


def _signed(most: float) -> _Amounts:
    return lambda share: [most * share, -most * share]


def _operations(settings: dict[str, Any]) -> dict[str, tuple[str, _Amounts]]:
    """By timm's name: ours, and the equally likely amounts for a share of the top magnitude."""
    table: dict[str, tuple[str, _Amounts]] = {
        "Rotate": ("Rotate", _signed(30)),
        "Posterize": ("Posterize", lambda s: [min(int(4 * s), 8)]),
        "PosterizeIncreasing": ("Posterize", lambda s: [max(4 - int(4 * s), 0)]),
        "PosterizeOriginal": ("Posterize", lambda s: [min(4 + int(4 * s), 8)]),
        "Solarize": ("Solarize", lambda s: [min(int(256 * s), 256)]),
        "SolarizeIncreasing": ("Solarize", lambda s: [max(256 - int(256 * s), 0)]),
        "SolarizeAdd": ("SolarizeAdd", lambda s: [min(int(110 * s), 128)]),
    }
    for name in ("AutoContrast", "Equalize", "Invert"):
        table[name] = name, lambda s: []
    for name in ("Brightness", "Color", "Contrast", "Sharpness"):
        table[name] = name, lambda s: [0.1 + 1.8 * s]
        table[f"{name}Increasing"] = name, lambda s: [1 + 0.9 * s, max(1 - 0.9 * s, 0.1)]
    for axis in "XY":
        table[f"Shear{axis}"] = f"Shear{axis}", _signed(0.3)
        table[f"Translate{axis}"] = f"Translate{axis}", _signed(settings.get("translate_const", 0))
        table[f"Translate{axis}Rel"] = (
            f"Translate{axis}",
            _signed(settings.get("translate_pct", 0.45)),
        )
    return table


def _shares(operation: Any) -> list[float]:
    magnitude, spread = operation.magnitude, operation.magnitude_std
    points = [(i + 0.5) / _QUANTILES for i in range(_QUANTILES)]
    if spread == math.inf:
        levels = [magnitude * point for point in points]
    else:
        levels = list(map(NormalDist(magnitude, spread).inv_cdf, points)) if spread else [magnitude]
    return [min(max(level, 0), operation.magnitude_max or 10) / 10 for level in levels]


def _modes(mode: Any) -> list[Any]:
    """timm's "random" is a tuple to choose from."""
    return list(mode) if isinstance(mode, list | tuple) else [mode]


def _operation(operation: Any) -> Step:
    table = _operations(operation.hparams)
    if operation.name not in table:
        raise UsageError(f"{operation.name} has no native form.")
    name, amounts = table[operation.name]
    values = [amount for share in _shares(operation) for amount in amounts(share)]
    fill, is_relative = read.fill_of(operation.kwargs["fillcolor"]), operation.name.endswith("Rel")
    modes = map(read.interpolation_of, _modes(operation.kwargs["resample"]))
    steps = [Brush(mode, fill, is_relative).operation(name, values) for mode in modes]
    return choice(list(dict.fromkeys(steps)))._replace(chance=min(float(operation.prob), 1))


class _Policy(NativeStep):
    def __init__(self, name: str, table: Step) -> None:
        self.__name__, self._table = name, table

    def __repr__(self) -> str:
        return self.__name__

    def _step(self) -> Step:
        return self._table


def _erasing(part: Any) -> BuiltinStep | None:
    if part.rand_color:
        return None
    ratio = math.exp(part.log_aspect_ratio[0]), math.exp(part.log_aspect_ratio[1])

    def erasing(p: float, count: int) -> RandomErasing:
        scale = part.min_area / count, part.max_area / count
        return RandomErasing(p, scale, ratio, "random" if part.per_pixel else 0.0)

    if part.min_count == part.max_count == 1:
        return erasing(part.probability, 1)
    counts = range(part.min_count, part.max_count + 1)
    each_count = [RandomApply([erasing(1, count)] * count, 1) for count in counts]
    return RandomApply([RandomChoice(each_count)], part.probability)


def converted(part: Any) -> BuiltinStep | None:
    name = type(part).__name__
    if name == "RandomResizedCropAndInterpolation":
        names = (str(read.mode_name(mode)) for mode in _modes(part.interpolation))
        modes = ["nearest-exact" if mode == "nearest" else mode for mode in names]  # as Pillow's
        crops = [RandomResizedCrop(part.size, part.scale, part.ratio, mode) for mode in modes]
        return crops[0] if len(crops) == 1 else RandomChoice(crops)
    if name == "RandAugment" and part.choice_weights is None:
        one = choice(list(map(_operation, part.ops)))
        return _Policy("timm's RandAugment", sequence([one] * part.num_layers))
    if name == "AutoAugment":
        pairs = [sequence(list(map(_operation, pair))) for pair in part.policy]
        return _Policy("timm's AutoAugment", choice(pairs))
    return _erasing(part) if name == "RandomErasing" else None
