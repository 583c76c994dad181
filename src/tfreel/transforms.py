"""Steps for `Loader(transform=[...])`. Sizes are one number, or (height, width).

The geometry steps mean what torchvision's do. A run of them folds into one crop, resize and flip,
which moves images (antialiased), masks (by nearest neighbour) and boxes together.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import ImageError, UsageError
from tfreel._images import geometry
from tfreel._images.geometry import MAX_SIDE, Step
from tfreel._native import StepKind
from tfreel._schema.adapters import Albumentations, SampleStep, Torchvision
from tfreel._schema.spatial import Spatial
from tfreel._text import check_count

__all__ = [
    "Albumentations",
    "CenterCrop",
    "Letterbox",
    "Normalize",
    "PadBoxes",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "Resize",
    "Torchvision",
]

_Size = int | Sequence[int]


def _sides(size: _Size) -> tuple[int, int]:
    sides = list(size) if isinstance(size, Sequence | np.ndarray) else [size]
    if len(sides) not in (1, 2):
        raise UsageError(f"A size is one number or (height, width), not {size!r}.")
    height, width = (check_count("size", side, 1, MAX_SIDE) for side in (sides * 2)[:2])
    geometry.make_plan([Step(StepKind.RESIZE, height, width)], 1, 1)  # raises past the limit
    return height, width


def _range(name: str, bounds: Sequence[float]) -> tuple[float, float]:
    if np.shape(bounds) != (2,) or not 0 < bounds[0] <= bounds[1] < 1e6:
        raise UsageError(f"{name} is (least, most), both above 0; not {bounds!r}.")
    return float(bounds[0]), float(bounds[1])


def _pixels(step: object, image: object) -> NDArray[Any]:
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "biuf":
        raise UsageError(
            f"{type(step).__name__} takes pixels, such as sample['image']; "
            f"not a {type(image).__name__}."
        )
    return pixels


class _Geometry(ABC):
    def __post_init__(self) -> None:
        self._step()

    @abstractmethod
    def _step(self) -> Step: ...

    def __call__(self, image: NDArray[Any], rng: np.random.Generator | None = None) -> NDArray[Any]:
        """Applies the step to one height x width x channels array, as for inference."""
        seed = int((rng or np.random.default_rng()).integers(2**63))
        pixels = _pixels(self, image)
        is_planar = hasattr(image, "permute") and pixels.ndim == 3 and pixels.shape[2] > 4
        if pixels.ndim not in (2, 3) or is_planar:
            raise UsageError(
                f"{type(self).__name__} takes one image, height x width x channels; "
                f"not the shape {pixels.shape}."
            )
        plan = geometry.make_plan([self._step()], pixels.shape[0], pixels.shape[1], seed)
        return geometry.render(pixels, plan)


@dataclass(frozen=True)
class Resize(_Geometry):
    """To (height, width); or, given one number, the short side to that, in proportion."""

    size: _Size
    max_size: int | None = None

    def _step(self) -> Step:
        is_pair = np.size(self.size) == 2
        if self.max_size is not None:
            longest = check_count("max_size", self.max_size)
            if is_pair or longest < _sides(self.size)[0]:
                raise UsageError(
                    "max_size goes with a size that is one number, and no larger than it. "
                    "For a height and a width, write Resize((height, width))."
                )
        kind = StepKind.RESIZE if is_pair else StepKind.RESIZE_SHORT_SIDE
        return Step(kind, *_sides(self.size), (self.max_size or 0,))


@dataclass(frozen=True)
class CenterCrop(_Geometry):
    """The middle. A smaller image is padded with black."""

    size: _Size

    def _step(self) -> Step:
        return Step(StepKind.CENTER_CROP, *_sides(self.size))


@dataclass(frozen=True)
class RandomCrop(_Geometry):
    """A crop at a random place, after adding `padding` black pixels on every side."""

    size: _Size
    padding: int = 0

    def _step(self) -> Step:
        padding = check_count("padding", self.padding, 0, MAX_SIDE)
        return Step(StepKind.RANDOM_CROP, *_sides(self.size), (padding,))


@dataclass(frozen=True)
class RandomResizedCrop(_Geometry):
    """A crop of random area (`scale`, as a share) and aspect (`ratio`), resized to `size`."""

    size: _Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)

    def _step(self) -> Step:
        ranges = _range("scale", self.scale) + _range("ratio", self.ratio)
        return Step(StepKind.RANDOM_RESIZED_CROP, *_sides(self.size), ranges)


@dataclass(frozen=True)
class RandomHorizontalFlip(_Geometry):
    """Mirrors with probability `p`. With swap=("left", "right"), a flipped pair changes places."""

    p: float = 0.5
    swap: tuple[str, str] | None = None

    def _step(self) -> Step:
        is_probability = isinstance(self.p, Real) and 0 <= float(self.p) <= 1
        if not is_probability or (self.swap is not None and np.shape(self.swap) != (2,)):
            raise UsageError("p is a probability from 0 to 1, and swap is a pair of field names.")
        return Step(StepKind.FLIP, values=(self.p,))


@dataclass(frozen=True)
class Letterbox(_Geometry):
    """Fits the whole image into `size` without distortion, and pads both sides with `fill`."""

    size: _Size
    fill: int = 114

    def _step(self) -> Step:
        fill = check_count("fill", self.fill, 0, 255)
        return Step(StepKind.LETTERBOX, *_sides(self.size), (fill,))


@dataclass(frozen=True)
class Normalize(SampleStep):
    """Divides by 255, subtracts `mean` and divides by `std`, giving float32. ImageNet's by default.

    16-bit images are divided by 65,535 instead, and floats not at all.
    """

    mean: float | Sequence[float] = (0.485, 0.456, 0.406)
    std: float | Sequence[float] = (0.229, 0.224, 0.225)

    def __post_init__(self) -> None:
        mean, std = np.asarray(self.mean), np.asarray(self.std)
        is_numeric = all(part.dtype.kind in "iuf" and part.ndim < 2 for part in (mean, std))
        if not is_numeric or len({mean.size, std.size} - {1}) > 1 or not np.all(std > 0):
            raise UsageError("mean and std are one number or one a channel, and std is above 0.")

    def __call__(self, image: NDArray[Any]) -> NDArray[Any]:
        pixels = _pixels(self, image)
        mean, std = np.asarray(self.mean, np.float32), np.asarray(self.std, np.float32)
        channels = pixels.shape[-1] if pixels.ndim > 2 else 1
        if not {mean.size, std.size} <= {1, channels}:
            count = max(mean.size, std.size)
            raise UsageError(
                f"Normalize has values for {count} channels; the image has {channels}."
            )
        white = 65535 if pixels.dtype == np.uint16 else 1 if pixels.dtype.kind == "f" else 255
        return (pixels.astype(np.float32) / np.float32(white) - mean) / std

    def _levels(self, channels: int) -> list[float]:
        """What each of the 256 values becomes, channel by channel."""
        values = np.arange(256, dtype=np.uint8).repeat(channels).reshape(1, 256, channels)
        return self(values)[0].T.ravel().tolist()

    def _apply(self, sample: dict[str, Any], seed: int, spatial: Spatial) -> None:
        for key in spatial.images:
            if sample.get(key) is not None:
                sample[key] = self(sample[key])


@dataclass(frozen=True)
class PadBoxes(SampleStep):
    """Pads to `count` boxes, so that they batch as one array. Put it after the geometry.

    Spare boxes are zeros, with -1 in the labels and other integer fields beside them. A record
    with more boxes is an error, unless `truncate` is set.
    """

    count: int
    truncate: bool = False

    def __post_init__(self) -> None:
        check_count("count", self.count, 1, 1 << 20)

    def _apply(self, sample: dict[str, Any], seed: int, spatial: Spatial) -> None:
        if spatial.boxes is None:
            raise UsageError("PadBoxes needs the boxes among the loader's fields.")
        have = len(sample[spatial.boxes])
        if have > self.count and not self.truncate:
            raise ImageError(f"it has {have} boxes. Use PadBoxes({have}) or more, or truncate=True")
        for key in (spatial.boxes, *spatial.parallel):
            values = sample[key]
            if isinstance(values, np.ndarray):
                fill = -1 if values.dtype.kind == "i" else 0
                sample[key] = np.full((self.count, *values.shape[1:]), fill, values.dtype)
                sample[key][: len(values)] = values[: self.count]
            elif values is not None:
                sample[key] = values[: self.count]
