"""The steps of the recipes for detection, instance segmentation and pose."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfreel import _native
from tfreel._errors import UsageError
from tfreel._images.steps import MAX_SIDE, Step
from tfreel._native import OpKind, StepKind
from tfreel._text import check_count
from tfreel._transforms import arguments as read
from tfreel._transforms.arguments import Fill, Mode, Size
from tfreel._transforms.base import BuiltinStep, NativeStep
from tfreel._transforms.colour import colour_step
from tfreel._transforms.geometry import GREY, FusedGeometry, filtered
from tfreel._transforms.policies import choice, sequence

_MOST_CHOICES = 1024


@dataclass(frozen=True)
class RandomIoUCrop(FusedGeometry):
    """SSD's crop, which overlaps some box by at least a drawn amount.

    An object whose middle lies outside the crop is dropped. An image without objects is left whole.

    Args:
        min_scale: The least share of each side that the crop takes.
        max_scale: The most.
        min_aspect_ratio: The least width over height.
        max_aspect_ratio: The most.
        sampler_options: The overlaps (IoU) to draw from. One of 1 or more means no crop.
        trials: How many crops are tried before another overlap is drawn.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    def _step(self) -> Step:
        options = self.sampler_options or (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
        values = (
            *read.interval("(min_scale, max_scale)", (self.min_scale, self.max_scale), 0, 1),
            *read.interval("The aspect ratio", (self.min_aspect_ratio, self.max_aspect_ratio), 0),
            check_count("trials", self.trials, 1, 10_000),
            *(read.number("sampler_options", option) for option in options),
        )
        return Step(StepKind.IOU_CROP, values=values)


@dataclass(frozen=True)
class RandomZoomOut(FusedGeometry):
    """Puts the image at a random place on a larger canvas, so that its objects become small.

    Args:
        fill: The canvas's value: one number, or one for each channel.
        side_range: The range of the canvas's sides over the image's.
        p: The probability.
    """

    fill: Fill = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    def _step(self) -> Step:
        return Step(
            StepKind.ZOOM_OUT,
            values=read.interval("side_range", self.side_range, 1),
            chance=read.probability(self.p),
            fill=read.fill_of(self.fill),
        )


@dataclass(frozen=True)
class ScaleJitter(FusedGeometry):
    """Large-scale jitter: fits the image into a size, and scales that by a random factor.

    Args:
        target_size: The size to fit into. As in torchvision, its first number bounds the width.
        scale_range: The range of the factor.
        interpolation: "bilinear", "bicubic", "nearest" or "nearest-exact".
        antialias: Whether shrinking averages all the pixels that it covers.
    """

    target_size: Size
    scale_range: tuple[float, float] = (0.1, 2.0)
    interpolation: Mode = "bilinear"
    antialias: bool | None = True

    def _step(self) -> Step:
        factors = read.positive_interval("scale_range", self.scale_range)
        step = Step(StepKind.SCALE_JITTER, *read.sides(self.target_size), factors)
        return filtered(step, self.interpolation, self.antialias)


@dataclass(frozen=True)
class RandomShortestSize(FusedGeometry):
    """Resizes the short side to one of several sizes, in proportion.

    Args:
        min_size: The sizes to draw from, or one size.
        max_size: A limit for the long side.
        interpolation: "bilinear", "bicubic", "nearest" or "nearest-exact".
        antialias: Whether shrinking averages all the pixels that it covers.
    """

    min_size: Size
    max_size: int | None = None
    interpolation: Mode = "bilinear"
    antialias: bool | None = True

    def _step(self) -> Step:
        given = self.min_size if isinstance(self.min_size, Sequence) else [self.min_size]
        check_count("The number of sizes", len(given), 1, _MOST_CHOICES)
        sizes = tuple(check_count("min_size", size, 1, MAX_SIDE) for size in given)
        limit = 0 if self.max_size is None else check_count("max_size", self.max_size, 1, MAX_SIDE)
        step = Step(StepKind.SHORTEST_SIZE, limit, values=sizes)
        return filtered(step, self.interpolation, self.antialias)


@dataclass(frozen=True)
class SanitizeBoundingBoxes(FusedGeometry):
    """Drops the objects whose boxes are too small, with all their fields.

    Args:
        min_size: The least width and height, in pixels.
        min_area: The least area.
        labels_getter: Is not needed, since the data says which fields belong to the boxes.
    """

    min_size: float = 1.0
    min_area: float = 1.0
    labels_getter: Any = "default"

    def _step(self) -> Step:
        least = read.number("min_size", self.min_size), read.number("min_area", self.min_area)
        return Step(StepKind.SANITIZE, values=least)


@dataclass(frozen=True)
class RandomPhotometricDistort(NativeStep):
    """SSD's colour changes: brightness, contrast, saturation, hue, and the order of the channels.

    Args:
        brightness: The range of its factor.
        contrast: Likewise.
        saturation: Likewise.
        hue: The range of the turn of the colour wheel.
        p: The probability of each of the five changes.
    """

    brightness: tuple[float, float] = (0.875, 1.125)
    contrast: tuple[float, float] = (0.5, 1.5)
    saturation: tuple[float, float] = (0.5, 1.5)
    hue: tuple[float, float] = (-0.05, 0.05)
    p: float = 0.5

    def _step(self) -> Step:
        def change(name: str, *limits: float) -> Step:
            bounds = read.interval(name, getattr(self, name), *limits)
            return colour_step(OpKind[name.upper()], *bounds, p=self.p)._replace(is_range=True)

        contrast, colours = (
            change("contrast", 0),
            [change("saturation", 0), change("hue", -0.5, 0.5)],
        )
        either = choice([sequence([contrast, *colours]), sequence([*colours, contrast])])
        reorder = colour_step(OpKind.PERMUTE, *range(6), p=self.p)
        return sequence([change("brightness", 0), either, reorder])


@dataclass(frozen=True)
class Mosaic(BuiltinStep):
    """Joins the sample and three others, with their corners at a random point near the middle.

    It comes first in a list of steps. Each photo is scaled to fit into `size`, and only the part of
    it that shows is decoded. Objects come from all four; other fields are the first one's.

    Args:
        size: The size of the result: one number, or (height, width).
        p: The probability. Otherwise the sample alone is fitted into the size, as by `Letterbox`.
        scale: The range of a further factor for the photos. YOLO's is (0.5, 1.5).
        fill: The grey level of what no photo covers.
    """

    size: Size
    p: float = 1.0
    scale: tuple[float, float] = (1.0, 1.0)
    fill: Fill = GREY

    def __post_init__(self) -> None:
        self._values()

    def _values(self) -> tuple[int, int, float, tuple[float, float], Any]:
        height, width = (check_count("size", side, 2) for side in read.sides(self.size))
        scale = read.positive_interval("scale", self.scale)
        if (scale[1] * max(height, width)) ** 2 > _native.MAX_PIXELS:
            raise UsageError(
                f"At a scale of {scale[1]:g}, a mosaic's pictures are past the limit of "
                f"{_native.MAX_PIXELS // 10**6} megapixels."
            )
        return (
            height,
            width,
            read.probability(self.p),
            scale,
            self.fill if isinstance(self.fill, int) else self._filled().fill,
        )

    def _identity(self) -> str:
        return f"Mosaic{self._values()}"

    def _native(self) -> _native.Mosaic:
        return _native.Mosaic(*self._values()[:4], self._filled().native())

    def _filled(self) -> Step:
        return Step(StepKind.LETTERBOX, fill=read.fill_of(self.fill, usual=GREY))

    def __call__(self, *_: object) -> None:
        raise UsageError("Mosaic needs four samples, and so a loader.")
