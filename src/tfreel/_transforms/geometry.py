"""Steps that move pixels. Masks and boxes move with them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfreel._errors import UsageError
from tfreel._images.steps import MAX_SIDE, Step
from tfreel._native import StepKind
from tfreel._text import check_count
from tfreel._transforms import arguments as read
from tfreel._transforms.arguments import Fill, Mode, Numbers, Size
from tfreel._transforms.base import NativeStep

GREY = 114  # YOLO's padding
MOST_SHEAR = 89  # degrees


class FusedGeometry(NativeStep):
    """A crop, resize, flip or padding. A run of these resamples once."""


def filtered(step: Step, interpolation: Mode, antialias: bool | None) -> Step:
    mode = read.interpolation_of(interpolation)
    return step._replace(interpolation=mode, antialias=bool(antialias))


@dataclass(frozen=True)
class Resize(FusedGeometry):
    """To (height, width); or, given one number, the short side to that, in proportion.

    Args:
        size: (height, width), the short side, or None to set the long side by `max_size` alone.
        interpolation: "bilinear", "bicubic", "nearest" or "nearest-exact".
        max_size: A limit for the long side.
        antialias: Whether shrinking averages all the pixels that it covers.
    """

    size: Size | None
    interpolation: Mode = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def _step(self) -> Step:
        if isinstance(mode := read.mode_name(self.interpolation), int):
            raise UsageError(
                f"Resize's second argument is its interpolation. Write max_size={mode} to limit "
                "the long side, or Resize((height, width)) for both sides."
            )
        is_pair = np.size(self.size) == 2  # type: ignore[arg-type]
        is_open = self.size is None and self.max_size is not None
        height, width = (0, 0) if is_open else read.sides(self.size)  # type: ignore[arg-type]
        if self.max_size is not None and (
            check_count("max_size", self.max_size) < height or is_pair
        ):
            raise UsageError(
                "max_size goes with a size that is one number, and no larger than it. "
                "For a height and a width, write Resize((height, width))."
            )
        kind = StepKind.RESIZE if is_pair else StepKind.RESIZE_SHORT_SIDE
        step = Step(kind, height, width, (self.max_size or 0,))
        return filtered(step, self.interpolation, self.antialias)


@dataclass(frozen=True)
class CenterCrop(FusedGeometry):
    """The middle. A smaller image is padded with black.

    Args:
        size: One number, or (height, width).
        fill: Another value for that padding.
    """

    size: Size
    fill: Fill = None

    def _step(self) -> Step:
        return Step(StepKind.CENTER_CROP, *read.sides(self.size), fill=read.fill_of(self.fill))


@dataclass(frozen=True)
class Cover(FusedGeometry):
    """A bucket's step: resizes in proportion until the size is covered, and takes the middle."""

    size: tuple[int, int]

    def _step(self) -> Step:
        return Step(StepKind.COVER, *self.size)


@dataclass(frozen=True)
class RandomCrop(FusedGeometry):
    """A crop at a random place, after padding.

    Args:
        size: One number, or (height, width).
        padding: One number, (across, down) or (left, top, right, bottom).
        pad_if_needed: Pads an image that is still too small, instead of refusing it.
        fill: The padding's value: one number, or one for each channel.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
    """

    size: Size
    padding: Size | None = 0
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"

    def _step(self) -> Step:
        values = (*read.padding_of(self.padding), bool(self.pad_if_needed))
        fill, mode = read.fill_of(self.fill), read.pad_mode_of(self.padding_mode)
        step = Step(StepKind.RANDOM_CROP, *read.sides(self.size), values)
        return step._replace(fill=fill if any(fill) else (), pad_mode=mode)


@dataclass(frozen=True)
class RandomResizedCrop(FusedGeometry):
    """A crop of random area and aspect, resized.

    Args:
        size: One number, or (height, width).
        scale: The least and the most of the image's area that the crop covers.
        ratio: The range of its width over its height.
        interpolation: "bilinear", "bicubic", "nearest" or "nearest-exact".
        antialias: Whether shrinking averages all the pixels that it covers.
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Mode = "bilinear"
    antialias: bool | None = True

    def _step(self) -> Step:
        scale = read.positive_interval("scale", self.scale)
        ratio = read.positive_interval("ratio", self.ratio)
        step = Step(StepKind.RANDOM_RESIZED_CROP, *read.sides(self.size), scale + ratio)
        return filtered(step, self.interpolation, self.antialias)


@dataclass(frozen=True)
class RandomHorizontalFlip(FusedGeometry):
    """Mirrors left and right.

    Args:
        p: The probability.
        swap: Two fields that change places when they are flipped. By default those do whose names
            differ only in "left" and "right", as a stereo pair's do. With (), none do.
    """

    p: float = 0.5
    swap: tuple[str, ...] | None = None

    def _step(self) -> Step:
        if self.swap is not None and np.shape(self.swap) not in ((0,), (2,)):
            raise UsageError(f"swap is a pair of field names, not {self.swap!r}.")
        return Step(StepKind.FLIP, values=(read.probability(self.p),))

    def _swaps(self) -> tuple[str, ...] | None:
        return self.swap


@dataclass(frozen=True)
class RandomVerticalFlip(FusedGeometry):
    """Mirrors top and bottom.

    Args:
        p: The probability.
    """

    p: float = 0.5

    def _step(self) -> Step:
        return Step(StepKind.VERTICAL_FLIP, values=(read.probability(self.p),))


@dataclass(frozen=True)
class Letterbox(FusedGeometry):
    """Fits the whole image into a size without distortion, and pads both sides.

    Args:
        size: One number, or (height, width).
        fill: The padding's grey level.
    """

    size: Size
    fill: Fill = GREY

    def _step(self) -> Step:
        fill = read.fill_of(self.fill, usual=GREY)
        return Step(StepKind.LETTERBOX, *read.sides(self.size), fill=fill)


@dataclass(frozen=True)
class Pad(FusedGeometry):
    """Adds a border.

    Args:
        padding: One number, (across, down) or (left, top, right, bottom). A negative one crops.
        fill: The border's value: one number, or one for each channel.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
    """

    padding: Size
    fill: Fill = 0
    padding_mode: str = "constant"

    def _step(self) -> Step:
        return Step(
            StepKind.PAD,
            values=read.padding_of(self.padding, -MAX_SIDE),
            fill=read.fill_of(self.fill),
            pad_mode=read.pad_mode_of(self.padding_mode),
        )


@dataclass(frozen=True)
class RandomRotation(NativeStep):
    """Turns anticlockwise by a random angle.

    Args:
        degrees: (least, most), or one number for the range from its negative.
        interpolation: "nearest", "bilinear" or "bicubic".
        expand: Enlarges the image so that no corner is lost.
        center: The (x, y) to turn around; by default the middle.
        fill: The value of the corners that come into view.
    """

    degrees: Numbers
    interpolation: Mode = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0

    def _step(self) -> Step:
        return Step(
            StepKind.ROTATE,
            values=read.around_zero("degrees", self.degrees),
            is_range=True,
            expand=bool(self.expand),
            interpolation=read.interpolation_of(self.interpolation),
            fill=read.fill_of(self.fill),
            center=read.center_of(self.center),
        )


@dataclass(frozen=True)
class RandomAffine(NativeStep):
    """Turns, shifts, scales and shears at random, and keeps the size.

    Args:
        degrees: (least, most), or one number for the range from its negative.
        translate: The largest shifts across and down, as shares of the width and the height.
        scale: The range of the factor.
        shear: In degrees: one number or a range for x, or four numbers for x and y.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: The value of what comes into view.
        center: The (x, y) that stays in place; by default the middle.
    """

    degrees: Numbers
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Numbers | None = None
    interpolation: Mode = "nearest"
    fill: Fill = 0
    center: Sequence[float] | None = None

    def _step(self) -> Step:
        shears = read.numbers("shear", 0 if self.shear is None else self.shear, (1, 2, 4))
        translate = (0, 0) if self.translate is None else self.translate
        values = (
            *read.around_zero("degrees", self.degrees),
            *read.numbers("translate", translate, (2,), 0, 1),
            *read.positive_interval("scale", (1, 1) if self.scale is None else self.scale),
            *read.around_zero("shear", shears[:2], MOST_SHEAR),
            *read.around_zero("shear", shears[2:] or 0, MOST_SHEAR),
        )
        return Step(
            StepKind.AFFINE,
            values=values,
            interpolation=read.interpolation_of(self.interpolation),
            fill=read.fill_of(self.fill),
            center=read.center_of(self.center),
        )
