"""Reads the steps' arguments in the forms that torchvision takes."""

from collections.abc import Mapping, Sequence
from enum import Enum
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from tfreel._errors import UsageError
from tfreel._images.geometry import MAX_CHANNELS
from tfreel._images.steps import MAX_SIDE, Step, draw_ops
from tfreel._native import Interpolation, PadMode, StepKind
from tfreel._text import check_choice, check_count

Size: TypeAlias = int | Sequence[int]
Numbers: TypeAlias = float | Sequence[float]
Fill: TypeAlias = Numbers | Mapping[str, Numbers | None] | None
Mode: TypeAlias = str | Enum | int

_LARGEST = 1e6
_INTERPOLATIONS = {
    "bilinear": Interpolation.BILINEAR,
    "bicubic": Interpolation.BICUBIC,
    "nearest": Interpolation.NEAREST,
    "nearest-exact": Interpolation.NEAREST_EXACT,
}
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def _listed(value: object) -> list[object]:
    is_list = isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
    return list(value) if is_list else [value]  # type: ignore[call-overload]


def sides(size: Size) -> tuple[int, int]:
    given = _listed(size)
    if len(given) not in (1, 2):
        raise UsageError(f"A size is one number or (height, width), not {size!r}.")
    height, width = (check_count("size", side, 1, MAX_SIDE) for side in (given * 2)[:2])
    draw_ops([Step(StepKind.RESIZE, height, width)], 1, 1)  # raises past the limit
    return height, width


def numbers(
    name: str,
    value: object,
    counts: Sequence[int],
    least: float = -_LARGEST,
    most: float = _LARGEST,
) -> tuple[float, ...]:
    given = _listed(value)
    found = tuple(float(part) for part in given if isinstance(part, Real))
    if len(found) == len(given) and len(found) in counts and all(least <= n <= most for n in found):
        return found
    amount = "one number" if counts == (1,) else f"{' or '.join(map(str, counts))} numbers"
    bounds = "" if least <= -_LARGEST else f" of at least {least:g}"
    bounds = f" from {least:g} to {most:g}" if most < _LARGEST else bounds
    raise UsageError(f"{name} takes {amount}{bounds}, not {value!r}.")


def number(name: str, value: object, least: float = 0, most: float = _LARGEST) -> float:
    return numbers(name, value, (1,), least, most)[0]


def probability(p: object) -> float:
    if not (isinstance(p, Real) and 0 <= float(p) <= 1):
        raise UsageError(f"p is a probability from 0 to 1, not {p!r}.")
    return float(p)


def interval(
    name: str, bounds: object, least: float = -_LARGEST, most: float = _LARGEST
) -> tuple[float, float]:
    low, high = numbers(name, bounds, (2,), least, most)
    if low > high:
        raise UsageError(f"{name} is (least, most), not {bounds!r}.")
    return low, high


def positive_interval(name: str, bounds: Sequence[float]) -> tuple[float, float]:
    if np.shape(bounds) != (2,) or not 0 < bounds[0] <= bounds[1] < _LARGEST:
        raise UsageError(f"{name} is (least, most), both above 0; not {bounds!r}.")
    return float(bounds[0]), float(bounds[1])


def around_zero(name: str, value: Numbers, most: float = _LARGEST) -> tuple[float, float]:
    """One number stands for the range from its negative."""
    if len(_listed(value)) == 1:
        return -number(name, value, 0, most), number(name, value, 0, most)
    return interval(name, value, -most, most)


def span(
    name: str, value: Numbers, least: float = -_LARGEST, most: float = _LARGEST
) -> tuple[float, float]:
    """One number stands for itself alone."""
    return interval(name, (_listed(value) * 2)[:2] if np.size(value) < 2 else value, least, most)


def _fill_values(fill: object, name: str) -> tuple[float, ...]:
    counts = range(1, MAX_CHANNELS + 1)
    return () if fill is None else numbers(name, fill, counts, -_LARGEST, _LARGEST)


def fill_of(fill: object, name: str = "fill", usual: float | None = None) -> tuple[Any, ...]:
    """`usual` is for the images that a dict does not name. A named field may take any float."""
    if not isinstance(fill, Mapping) or name != "fill":
        return _fill_values(fill, name)
    if not all(isinstance(key, str) for key in fill):
        raise UsageError("A fill's dict goes by the names of fields, as in {'mask': 0}.")
    return tuple(
        (key, (float(own),) if isinstance(own, Real) else _fill_values(own, name))
        for key, own in ({"image": usual} | dict(fill)).items()
    )


def center_of(center: Sequence[float] | None) -> tuple[float, float] | None:
    if center is None:
        return None
    x, y = numbers("center", center, (2,))
    return x, y


def padding_of(padding: Size | None, least: int = 0) -> tuple[int, ...]:
    """Left, top, right and bottom."""
    given = _listed(0 if padding is None else padding)
    if len(given) not in (1, 2, 4):
        raise UsageError(
            f"padding is one number, (across, down) or (left, top, right, bottom); not {padding!r}."
        )
    return tuple(check_count("padding", side, least, MAX_SIDE) for side in (given * 4)[:4])


def pad_mode_of(mode: str) -> PadMode:
    check_choice("padding_mode", mode, ("constant", "edge", "reflect", "symmetric"))
    return PadMode[mode.upper()]


def mode_name(mode: object) -> object:
    """A string's own, or that of torchvision's or Pillow's constant."""
    value = mode.value if isinstance(mode, Enum) else mode
    return _PILLOW_FILTERS.get(value, value) if isinstance(value, int) else value


def interpolation_of(mode: Mode) -> Interpolation:
    check_choice("interpolation", mode_name(mode), _INTERPOLATIONS)
    return _INTERPOLATIONS[str(mode_name(mode))]
