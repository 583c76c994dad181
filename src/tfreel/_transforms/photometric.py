"""Changes of light, focus and noise that torchvision lacks or has only lately gained."""

from dataclasses import dataclass

from tfreel._errors import UsageError
from tfreel._images.steps import MAX_SIDE, Step
from tfreel._native import OpKind, StepKind
from tfreel._text import check_choice, check_count
from tfreel._transforms import arguments as read
from tfreel._transforms.arguments import Fill, Numbers, Size
from tfreel._transforms.base import NativeStep
from tfreel._transforms.colour import LARGEST_KERNEL, colour_step
from tfreel._transforms.policies import choice

_FLAT_SIGMA = 1e6  # a bell this wide is a box
_MOST_HOLES, _MOST_TILES = 10_000, 256


def paint_step(effect: str, *values: float, p: float = 1.0) -> Step:
    """Its file in `native/effects` says what the values mean."""
    return colour_step(OpKind.PAINT, *values, p=p)._replace(effect=effect)


def _odd_sides(kernel_size: Numbers) -> range:
    low, high = read.span("kernel_size", kernel_size, 1, LARGEST_KERNEL)
    if not low % 2 == high % 2 == 1:
        raise UsageError(f"kernel_size is an odd number, or a range of those; not {kernel_size!r}.")
    return range(int(low), int(high) + 1, 2)


@dataclass(frozen=True)
class RandomBrightnessContrast(NativeStep):
    """Sometimes multiplies every value by one number, and adds another.

    Args:
        brightness_limit: The range of what is added, as a share of white; or one number around 0.
        contrast_limit: The range of the factor less 1; or one number around 0.
        brightness_by_max: With False, what is added is a share of the image's mean.
        p: The probability.
    """

    brightness_limit: Numbers = 0.2
    contrast_limit: Numbers = 0.2
    brightness_by_max: bool = True
    p: float = 0.5

    def _step(self) -> Step:
        factors = (1 + own for own in read.around_zero("contrast_limit", self.contrast_limit, 100))
        offsets = read.around_zero("brightness_limit", self.brightness_limit, 100)
        step = paint_step("gain", *factors, *offsets, p=self.p)
        return step._replace(is_relative=not self.brightness_by_max)


@dataclass(frozen=True)
class RandomGamma(NativeStep):
    """Sometimes raises each value, as a share of white, to a power.

    Args:
        gamma: The range of the power. Those above 1 darken.
        p: The probability.
    """

    gamma: Numbers = (0.8, 1.2)
    p: float = 0.5

    def _step(self) -> Step:
        return paint_step("gamma", *read.span("gamma", self.gamma, 0.01, 30), p=self.p)


@dataclass(frozen=True)
class HueSaturationValue(NativeStep):
    """Sometimes shifts hue, saturation and value. Each has a range, or one number around 0.

    Args:
        hue_shift_limit: In steps of 2 degrees, as OpenCV counts hue.
        sat_shift_limit: In levels from 0 to 255.
        val_shift_limit: Likewise.
        p: The probability.
    """

    hue_shift_limit: Numbers = 20
    sat_shift_limit: Numbers = 30
    val_shift_limit: Numbers = 20
    p: float = 0.5

    def _step(self) -> Step:
        ranges = (read.around_zero(name, own) for name, own in vars(self).items() if name != "p")
        return paint_step("hsv", *(end for ends in ranges for end in ends), p=self.p)


@dataclass(frozen=True)
class CLAHE(NativeStep):
    """Sometimes evens out the histogram of lightness, tile by tile.

    Args:
        clip_limit: The most that contrast grows: one number, or a range.
        tiles: How many there are: one number, or (down, across).
        p: The probability.
    """

    clip_limit: Numbers = (1, 4)
    tiles: Size = 8
    p: float = 0.5

    def _step(self) -> Step:
        down, across = (check_count("tiles", n, 1, _MOST_TILES) for n in read.sides(self.tiles))
        step = paint_step("clahe", *read.span("clip_limit", self.clip_limit, 0), p=self.p)
        return step._replace(height=down, width=across)


@dataclass(frozen=True)
class BoxBlur(NativeStep):
    """Sometimes gives each pixel the mean of a square around it.

    Args:
        kernel_size: Its side: an odd number, or a range of those.
        p: The probability.
    """

    kernel_size: Numbers = (3, 7)
    p: float = 0.5

    def _step(self) -> Step:
        blur = colour_step(OpKind.BLUR, _FLAT_SIGMA)
        blurs = [blur._replace(height=side, width=side) for side in _odd_sides(self.kernel_size)]
        return choice(blurs)._replace(chance=read.probability(self.p))


@dataclass(frozen=True)
class MotionBlur(NativeStep):
    """Sometimes smears the image along a line, as a moving camera does.

    Args:
        kernel_size: The line's greatest length: an odd number, or a range of those.
        angle: Its range, in degrees.
        direction: Its range. At 0 the line reaches both ways, and at -1 or 1 only one way.
        allow_shifted: Lets the line miss the pixel itself, which shifts the image a little.
        p: The probability.
    """

    kernel_size: Numbers = (3, 7)
    angle: Numbers = (0, 360)
    direction: Numbers = (-1, 1)
    allow_shifted: bool = True
    p: float = 0.5

    def _step(self) -> Step:
        sides, angles = _odd_sides(self.kernel_size), read.span("angle", self.angle)
        ways = read.span("direction", self.direction, -1, 1)
        values = sides[0], sides[-1], *angles, *ways, bool(self.allow_shifted)
        return paint_step("motion_blur", *values, p=self.p)


@dataclass(frozen=True)
class GaussianNoise(NativeStep):
    """Adds normal noise, and keeps the values between black and white.

    Args:
        mean: As a share of white: one number, or a range.
        sigma: Likewise.
        per_channel: With False, all channels get the same noise.
        p: The probability.
    """

    mean: Numbers = 0.0
    sigma: Numbers = 0.1
    per_channel: bool = True
    p: float = 1.0

    def _step(self) -> Step:
        ranges = *read.span("mean", self.mean, -100, 100), *read.span("sigma", self.sigma, 0, 100)
        return paint_step("noise", *ranges, bool(self.per_channel), p=self.p)


@dataclass(frozen=True)
class CoarseDropout(NativeStep):
    """Sometimes overwrites several rectangles. It may stand before or after `Normalize`.

    Args:
        holes: How many: one number, or a range.
        height: The range of their heights: in pixels or, if it stays below 1, as a share.
        width: That of their widths, in the same unit.
        fill: One number, one for each channel, or "random". With {"mask": 255}, masks are
            overwritten too.
        p: The probability.
    """

    holes: Numbers = (1, 2)
    height: Numbers = (0.1, 0.2)
    width: Numbers = (0.1, 0.2)
    fill: Fill | str = 0
    p: float = 0.5

    def _step(self) -> Step:
        if is_noise := isinstance(self.fill, str):
            check_choice("A fill that is text", self.fill, ("random",))
        fill = () if is_noise else read.fill_of(self.fill, usual=0)
        height, width = (read.span(n, vars(self)[n], 0, MAX_SIDE) for n in ("height", "width"))
        covers_masks = isinstance(self.fill, dict) and "mask" in self.fill
        return Step(
            StepKind.EFFECT if covers_masks else StepKind.ERASE,
            values=(*read.span("holes", self.holes, 0, _MOST_HOLES), *height, *width, covers_masks),
            op=OpKind.ERASE,
            chance=read.probability(self.p),
            is_relative=height[1] < 1,
            fill=fill,
            effect="holes",
        )
