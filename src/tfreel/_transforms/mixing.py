"""Steps across a batch. As in torchvision, each image is mixed with the one before it."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._errors import UsageError
from tfreel._images.pixels import Pixels
from tfreel._native import Element
from tfreel._text import check_count
from tfreel._transforms import arguments as read
from tfreel._transforms.base import BatchStep, Mix
from tfreel._transforms.output import BFLOAT16

_ELEMENTS = {np.dtype(name): Element[name.upper()] for name in ("uint8", "float32", "float16")}
_ELEMENTS[BFLOAT16] = Element.BFLOAT16


@dataclass(frozen=True)
class _Mixing(BatchStep):
    alpha: float = 1.0
    num_classes: int | None = None

    def __post_init__(self) -> None:
        read.number("alpha", self.alpha, 1e-3)
        self._class_count()

    def _identity(self) -> str:
        return f"{type(self).__name__} {self.alpha:.9g}"

    def _class_count(self) -> int | None:
        return None if self.num_classes is None else check_count("num_classes", self.num_classes)


class MixUp(_Mixing):
    """Blends pairs of images. Labels become float32 vectors, and are blended alike.

    Args:
        alpha: The blend is drawn from Beta(alpha, alpha), once for each batch.
        num_classes: The vectors' length; by default the data's number of classes.
    """

    def _draw(self, generator: Random, height: int, width: int) -> list[Mix]:
        return [Mix(generator.betavariate(self.alpha, self.alpha))]


class CutMix(_Mixing):
    """Pastes a rectangle of another image. Labels become float32 vectors, weighted by area.

    Args:
        alpha: The area is drawn from Beta(alpha, alpha), once for each batch.
        num_classes: The vectors' length; by default the data's number of classes.
    """

    def _draw(self, generator: Random, height: int, width: int) -> list[Mix]:
        reach = math.sqrt(1 - generator.betavariate(self.alpha, self.alpha)) / 2

        def span(side: int) -> tuple[int, int]:
            middle, half = int(generator.random() * side), int(reach * side)
            return max(middle - half, 0), min(middle + half, side)

        (top, bottom), (left, right) = span(height), span(width)
        return [
            Mix(1 - (bottom - top) * (right - left) / (height * width), (top, left, bottom, right))
        ]


def mix_images(images: Pixels, mix: Mix, *, is_planar: bool) -> None:
    """In place."""
    if mix.box:
        top, left, bottom, right = mix.box
        area = (images if is_planar else np.moveaxis(images, -1, 1))[..., top:bottom, left:right]
        area[...] = np.roll(area, 1, axis=0)
    elif element := _ELEMENTS.get(images.dtype):
        _native.mix_up(images, len(images), element, mix.share, 1 - mix.share)
    else:
        raise UsageError(f"MixUp cannot blend {images.dtype} images. Put Normalize before it.")


def mix_labels(labels: NDArray[np.float32], mix: Mix) -> NDArray[np.float32]:
    return np.roll(labels, 1, axis=0) * np.float32(1 - mix.share) + labels * np.float32(mix.share)
