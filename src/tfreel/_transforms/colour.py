"""Steps that change pixels where they are. They leave masks and boxes alone."""

from dataclasses import dataclass
from numbers import Real

from tfreel._errors import UsageError
from tfreel._images.steps import Step
from tfreel._native import OpKind, StepKind
from tfreel._text import check_choice, check_count
from tfreel._transforms import arguments as read
from tfreel._transforms.arguments import Numbers, Size
from tfreel._transforms.base import NativeStep

LARGEST_KERNEL = 1001


def colour_step(op: OpKind, *amounts: float, p: float = 1.0) -> Step:
    """With several amounts, one of them is drawn."""
    return Step(StepKind.COLOUR, values=amounts, op=op, chance=read.probability(p))


def _jitter_range(name: str, value: Numbers | None) -> tuple[float, float] | None:
    if value is None:
        return None
    if name == "hue":
        bounds = read.around_zero(name, value, 0.5)
        return bounds if any(bounds) else None
    if isinstance(value, Real):
        value = max(1 - read.number(name, value), 0), 1 + float(value)
    bounds = read.interval(name, value, 0)
    return None if bounds == (1, 1) else bounds


@dataclass(frozen=True)
class ColorJitter(NativeStep):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Args:
        brightness: (least, most) factor, or one number for the range around 1.
        contrast: Likewise.
        saturation: Likewise.
        hue: (least, most) turn of the colour wheel, or one number of up to 0.5 around 0.
    """

    brightness: Numbers | None = None
    contrast: Numbers | None = None
    saturation: Numbers | None = None
    hue: Numbers | None = None

    def _step(self) -> Step:
        ranges = {name: _jitter_range(name, value) for name, value in vars(self).items()}
        parts = (
            colour_step(OpKind[name.upper()], *bounds)._replace(is_range=True)
            for name, bounds in ranges.items()
            if bounds
        )
        return Step(StepKind.SHUFFLE, children=tuple(parts))


@dataclass(frozen=True)
class Grayscale(NativeStep):
    """Makes the image grey.

    Args:
        num_output_channels: 1, or 3 equal ones.
    """

    num_output_channels: int = 1

    def _step(self) -> Step:
        check_choice("num_output_channels", self.num_output_channels, (1, 3))
        return colour_step(OpKind.GREY, self.num_output_channels)


@dataclass(frozen=True)
class RandomGrayscale(NativeStep):
    """Sometimes makes the image grey, with as many channels as before.

    Args:
        p: The probability.
    """

    p: float = 0.1

    def _step(self) -> Step:
        return colour_step(OpKind.GREY, p=self.p)


@dataclass(frozen=True)
class GaussianBlur(NativeStep):
    """Blurs by a random amount.

    Args:
        kernel_size: One odd number or, as in torchvision, (width, height).
        sigma: The standard deviation in pixels, or its range.
    """

    kernel_size: Size
    sigma: Numbers = (0.1, 2.0)

    def _step(self) -> Step:
        width, height = read.sides(self.kernel_size)
        if not width % 2 or not height % 2 or max(width, height) > LARGEST_KERNEL:
            raise UsageError(
                f"kernel_size is odd, and at most {LARGEST_KERNEL}; not {self.kernel_size!r}."
            )
        sigma = read.positive_interval("sigma", (read.numbers("sigma", self.sigma, (1, 2)) * 2)[:2])
        return colour_step(OpKind.BLUR, *sigma)._replace(height=height, width=width, is_range=True)


@dataclass(frozen=True)
class RandomSolarize(NativeStep):
    """Sometimes inverts the bright values.

    Args:
        threshold: The least level that is inverted, from 0 to 255.
        p: The probability.
    """

    threshold: float
    p: float = 0.5

    def _step(self) -> Step:
        threshold = read.number("threshold", self.threshold, 0, 256)
        if 0 < threshold < 1:
            raise UsageError(
                f"threshold counts levels from 0 to 255, so {threshold} would invert nearly all "
                f"of them. For that share of white, pass {round(threshold * 255)}."
            )
        return colour_step(OpKind.SOLARIZE, threshold, p=self.p)


@dataclass(frozen=True)
class RandomPosterize(NativeStep):
    """Sometimes keeps only each value's highest bits.

    Args:
        bits: How many, from 0 to 8.
        p: The probability.
    """

    bits: int
    p: float = 0.5

    def _step(self) -> Step:
        return colour_step(OpKind.POSTERIZE, check_count("bits", self.bits, 0, 8), p=self.p)


@dataclass(frozen=True)
class RandomAdjustSharpness(NativeStep):
    """Sometimes sharpens or softens.

    Args:
        sharpness_factor: 0 softens, 1 changes nothing, and 2 sharpens.
        p: The probability.
    """

    sharpness_factor: float
    p: float = 0.5

    def _step(self) -> Step:
        factor = read.number("sharpness_factor", self.sharpness_factor)
        return colour_step(OpKind.SHARPNESS, factor, p=self.p)


@dataclass(frozen=True)
class RandomEqualize(NativeStep):
    """Sometimes evens out each channel's histogram.

    Args:
        p: The probability.
    """

    p: float = 0.5

    def _step(self) -> Step:
        return colour_step(OpKind.EQUALIZE, p=self.p)


@dataclass(frozen=True)
class RandomAutocontrast(NativeStep):
    """Sometimes stretches each channel from black to white.

    Args:
        p: The probability.
    """

    p: float = 0.5

    def _step(self) -> Step:
        return colour_step(OpKind.AUTOCONTRAST, p=self.p)


@dataclass(frozen=True)
class RandomInvert(NativeStep):
    """Sometimes gives the negative.

    Args:
        p: The probability.
    """

    p: float = 0.5

    def _step(self) -> Step:
        return colour_step(OpKind.INVERT, p=self.p)


@dataclass(frozen=True)
class RandomErasing(NativeStep):
    """Sometimes overwrites a random rectangle. It may stand before or after `Normalize`.

    Args:
        p: The probability.
        scale: The least and the most of the image's area that is erased.
        ratio: The range of the rectangle's height over its width.
        value: One number, one for each channel, or "random" for normal noise.
        inplace: Taken for torchvision's sake; it changes nothing.
    """

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: Numbers | str = 0.0
    inplace: bool = False

    def _step(self) -> Step:
        if is_noise := isinstance(self.value, str):
            check_choice("A value that is text", self.value, ("random",))
        scale = read.interval("scale", self.scale, 0, 1)
        return Step(
            StepKind.ERASE,
            values=scale + read.positive_interval("ratio", self.ratio),
            op=OpKind.ERASE,
            chance=read.probability(self.p),
            fill=() if is_noise else read.fill_of(self.value, "value"),
        )
