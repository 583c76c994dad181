"""What pixels become in a batch: their type and their layout."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._errors import UsageError
from tfreel._images.pixels import Pixels
from tfreel._native import Element
from tfreel._text import check_choice
from tfreel._transforms.base import BuiltinStep, pixels_of

Shape = tuple[int, ...]


# NumPy has no bfloat16, so its bits travel under this type until a framework takes the batch.
BFLOAT16 = np.dtype([("bfloat16", "u2")])


def is_bfloat16(array: object) -> bool:
    return isinstance(array, np.ndarray) and array.dtype == BFLOAT16


def as_bfloat16(bits: Pixels) -> Pixels:
    """In the type that JAX, TensorFlow and Keras use."""
    try:
        import ml_dtypes
    except ImportError:
        raise UsageError(
            "NumPy has no bfloat16. Use tfreel.torch.Loader, or install ml_dtypes, as JAX and "
            "TensorFlow do; or choose dtype='float16'."
        ) from None
    return bits.view(ml_dtypes.bfloat16)


@dataclass(frozen=True)
class Normalize(BuiltinStep):
    """Divides by 255, subtracts `mean` and divides by `std`, which are ImageNet's by default.

    16-bit images are divided by 65,535 instead, and floats not at all.

    Args:
        mean: One number, or one for each channel.
        std: Likewise.
        dtype: "float32", "float16" or "bfloat16".
    """

    mean: float | Sequence[float] = (0.485, 0.456, 0.406)
    std: float | Sequence[float] = (0.229, 0.224, 0.225)
    dtype: Any = "float32"

    def __post_init__(self) -> None:
        mean, std = np.asarray(self.mean), np.asarray(self.std)
        is_numeric = all(part.dtype.kind in "iuf" and part.ndim < 2 for part in (mean, std))
        if not is_numeric or len({mean.size, std.size} - {1}) > 1 or not np.all(std > 0):
            raise UsageError("mean and std are one number or one a channel, and std is above 0.")
        name = getattr(self.dtype, "__name__", str(self.dtype)).removeprefix("torch.")
        check_choice("dtype", name, ("float32", "float16", "bfloat16"))
        object.__setattr__(self, "dtype", name)

    def _identity(self) -> str:
        return ""  # it changes neither the order nor a draw

    def _floats(self, image: Pixels) -> Pixels:
        pixels = pixels_of(self, image)
        mean, std = np.asarray(self.mean, np.float32), np.asarray(self.std, np.float32)
        channels = pixels.shape[-1] if pixels.ndim > 2 else 1
        if not {mean.size, std.size} <= {1, channels}:
            count = max(mean.size, std.size)
            raise UsageError(
                f"Normalize has values for {count} channels; the image has {channels}."
            )
        white = 65535 if pixels.dtype == np.uint16 else 1 if pixels.dtype.kind == "f" else 255
        return (pixels.astype(np.float32) / np.float32(white) - mean) / std

    def _rounded(self, values: NDArray[np.float32]) -> Pixels:
        if self.dtype != "bfloat16":
            return values.astype(self.dtype, copy=False)
        bits = values.view(np.uint32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).view(BFLOAT16)

    def __call__(self, image: Pixels) -> Pixels:
        """Applies the step to one array with its channels last, as for inference."""
        values = self._rounded(self._floats(image))
        return as_bfloat16(values) if self.dtype == "bfloat16" else values


class PixelFormat:
    """The form in which a stage leaves its images."""

    def __init__(self, normalize: Normalize | None = None, *, is_planar: bool = False) -> None:
        self.normalize, self.is_planar = normalize, is_planar
        name = normalize.dtype if normalize else "uint8"
        self.element = Element[name.upper()]
        self.dtype = BFLOAT16 if name == "bfloat16" else np.dtype(name)
        self.output = functools.lru_cache(64)(self._output)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(PixelFormat, is_planar=self.is_planar), (self.normalize,)

    def levels(self, channels: int) -> Pixels:
        """What each channel's 256 values become. All else only looks them up here."""
        assert self.normalize is not None
        ramp = np.arange(256, dtype=np.uint8).repeat(channels).reshape(1, 256, -1)
        return self.normalize._rounded(self.normalize._floats(ramp))[0].T.ravel()

    def _output(self, shape: Shape) -> _native.Output:
        if self.normalize is None:
            return _native.Output(shape, self.is_planar)
        levels = self.levels(shape[2])
        bits = levels.view(f"u{levels.itemsize}").astype(np.uint32)
        return _native.Output(shape, self.is_planar, self.element, bits)

    def laid_out(self, shape: Shape) -> Shape:
        return (shape[2], *shape[:2]) if self.is_planar else shape
