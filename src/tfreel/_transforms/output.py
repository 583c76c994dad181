"""What pixels become in a batch: their type and their layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._errors import UsageError
from tfreel._images.geometry import are_bytes, element_of
from tfreel._images.pixels import Pixels
from tfreel._native import Element, PictureKind
from tfreel._schema.spatial import Form
from tfreel._text import check_choice
from tfreel._transforms.base import BuiltinStep, pixels_of

Shape = tuple[int, ...]
_WHITES = {"uint8": 255, "uint16": 65535}
_LARGEST_STD = 16  # that is not plainly in raw units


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

    uint16 images are divided by 65,535 instead. Floats and other types have no fixed white, and are
    taken as they are.

    Args:
        mean: One number, or one for each channel.
        std: Likewise.
        dtype: "float32", "float16" or "bfloat16".
        scale: What to divide by first. With 1, `mean` and `std` are in the image's own units.
    """

    mean: float | Sequence[float] = (0.485, 0.456, 0.406)
    std: float | Sequence[float] = (0.229, 0.224, 0.225)
    dtype: Any = "float32"
    scale: float | None = None

    def __post_init__(self) -> None:
        mean, std = np.asarray(self.mean), np.asarray(self.std)
        is_numeric = all(part.dtype.kind in "iuf" and part.ndim < 2 for part in (mean, std))
        if not is_numeric or len({mean.size, std.size} - {1}) > 1 or not np.all(std > 0):
            raise UsageError("mean and std are one number or one a channel, and std is above 0.")
        name = getattr(self.dtype, "__name__", str(self.dtype)).removeprefix("torch.")
        check_choice("dtype", name, ("float32", "float16", "bfloat16"))
        object.__setattr__(self, "dtype", name)
        if self.scale is not None and not (isinstance(self.scale, Real) and self.scale > 0):
            raise UsageError(f"scale is one number above 0, not {self.scale!r}.")

    def _identity(self) -> str:
        return ""  # it changes neither the order nor a draw

    def _operands(self, dtype: Any, channels: int) -> NDArray[np.float32]:
        """Returns the divisor, the mean and the deviation of each channel."""
        mean, std = np.asarray(self.mean, np.float32), np.asarray(self.std, np.float32)
        if not {mean.size, std.size} <= {1, channels}:
            count = max(mean.size, std.size)
            raise UsageError(
                f"Normalize has values for {count} channels; the image has {channels}. "
                "`tfreel audit` prints the Normalize that fits a dataset."
            )
        white = white_of(dtype)
        if not self.scale and white > 1 and (mean.max() > 1 or std.min() > _LARGEST_STD):
            raise UsageError(
                f"Normalize divides {np.dtype(dtype)} by {white:,} first, so this mean and std "
                "would leave a flat image. If they are in the image's own units, add scale=1."
            )
        parts = (self.scale or white, mean, std)
        return np.array([np.broadcast_to(part, channels) for part in parts], np.float32)

    def _factors(self, dtype: Any, channels: int) -> NDArray[np.float32]:
        """Returns a factor and an offset for each channel, for what has too many levels to list."""
        white, mean, std = self._operands(dtype, channels).astype(np.float64)
        return np.array([1 / (white * std), -mean / std], np.float32)

    def _floats(self, image: Pixels) -> Pixels:
        pixels = pixels_of(self, image)
        form = pixels.dtype, pixels.shape[-1] if pixels.ndim > 2 else 1
        if not are_bytes(*form):
            factor, offset = self._factors(*form)
            return pixels.astype(np.float32) * factor + offset
        white, mean, std = self._operands(*form)
        return (pixels.astype(np.float32) / white - mean) / std

    def _rounded(self, values: NDArray[np.float32]) -> Pixels:
        if self.dtype != "bfloat16":
            return values.astype(self.dtype, copy=False)
        bits = values.view(np.uint32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).view(BFLOAT16)

    def __call__(self, image: Pixels) -> Pixels:
        """Applies the step to one array with its channels last, as for inference."""
        values = self._rounded(self._floats(image))
        return as_bfloat16(values) if self.dtype == "bfloat16" else values


def white_of(dtype: Any) -> int:
    """Returns what `Normalize` divides that type by, unless it is told."""
    return _WHITES.get(np.dtype(dtype).name, 1)


class PixelFormat(NamedTuple):
    """The form in which a stage leaves its pictures."""

    normalize: Normalize | None = None
    normalizes_only: tuple[str, ...] = ()
    is_planar: bool = False
    widens_masks: bool = False  # to int64, which PyTorch's losses take

    def normalize_for(self, form: Form) -> Normalize | None:
        is_named = not self.normalizes_only or {*self.normalizes_only} & {*form.motion.names}
        return self.normalize if form.is_image and is_named else None

    def dtype_for(self, form: Form) -> np.dtype[Any]:
        if normalize := self.normalize_for(form):
            return BFLOAT16 if normalize.dtype == "bfloat16" else np.dtype(normalize.dtype)
        is_mask = form.motion.kind == PictureKind.MASK and form.dtype.kind in "biu"
        return np.dtype(np.int64) if self.widens_masks and is_mask else form.dtype

    def is_planar_for(self, form: Form) -> bool:
        return form.is_planar or (self.is_planar and form.motion.kind != PictureKind.MASK)

    def changes(self, form: Form) -> bool:
        is_turned = self.is_planar_for(form) != form.is_planar and not form.is_flat
        return is_turned or bool(self.normalize_for(form)) or self.dtype_for(form) != form.dtype

    def laid_out(self, form: Form, shape: Shape) -> Shape:
        if form.is_flat and shape[2] == 1:
            return shape[:2]
        return (shape[2], *shape[:2]) if self.is_planar_for(form) else shape

    def output(self, form: Form, shape: Shape) -> _native.Output:
        normalize, dtype, channels = self.normalize_for(form), self.dtype_for(form), shape[2]
        levels: Pixels = np.zeros(0, np.uint32)
        factors: Pixels = np.zeros(0, np.float32)
        if normalize and not are_bytes(form.dtype, form.channels):
            factors = normalize._factors(form.dtype, channels).T.ravel()
        elif normalize:  # all else only looks a channel's 256 values up here
            ramp = np.arange(256, dtype=np.uint8).repeat(channels).reshape(1, 256, -1)
            levels = normalize._rounded(normalize._floats(ramp))[0].T.ravel()
            levels = levels.view(f"u{levels.itemsize}")
        elif dtype != form.dtype and are_bytes(form.dtype, form.channels):
            levels = np.tile(np.arange(256, dtype=np.uint32), channels)
        element = Element.BFLOAT16 if dtype == BFLOAT16 else element_of(dtype)
        return _native.Output(
            shape, self.is_planar_for(form), element, levels.tolist(), factors.tolist()
        )


AS_STORED = PixelFormat()
