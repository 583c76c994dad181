"""The kinds of field that hold a value for each pixel."""

import base64
import binascii
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import ImageError, UsageError
from tfreel._images.codec import Stored, decode, decode_mask, decode_values, encode, fits_png
from tfreel._images.geometry import AS_IMAGE, Motion, render
from tfreel._images.masks import IGNORED
from tfreel._images.patches import Patch
from tfreel._images.pixels import exactly, with_channels
from tfreel._images.probe import probe
from tfreel._native import Interpolation, Ops, PictureKind
from tfreel._records.example import Features, kind_of
from tfreel._schema.kinds import Bytes, Context, Field, Misfit, Mismatch, is_blank
from tfreel._schema.numbers import Array
from tfreel._text import check_choice


@dataclass(frozen=True, repr=False)
class Image(Field):
    """A picture, read as height x width x channels.

    Args:
        shape: The height, width and channels of raw pixels.
        channels: How many the picture is read with.
        layout: "chw" says that raw pixels are stored plane by plane.
        dtype: The NumPy type of a pixel's values.
        encoding: "encoded" (an image file), "raw", "base64", "values" or "tensor"; by default it is
            found from the data. Or "float_png", as TFDS stores float32: each number's four bytes
            are one pixel of a PNG.
        size_keys: In place of `shape`: a height and a width feature, or one that lists both.
        optional: Lets a record lack the field, which then reads as None.
    """

    shape: tuple[int, ...] | None = None
    channels: int | None = None
    layout: str = "hwc"
    dtype: str = "uint8"
    encoding: str | None = None
    size_keys: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("layout", self.layout, ("hwc", "chw"))
        encodings = None, "encoded", "raw", "base64", "values", "tensor", "float_png"
        check_choice("encoding", self.encoding, encodings)
        if self.shape is None:
            return
        shape = tuple(self.shape) if isinstance(self.shape, tuple) else ()
        if len(shape) not in (2, 3) or not all(
            isinstance(n, int | np.integer) and n > 0 for n in shape
        ):
            raise UsageError(f"An image's shape is (height, width, channels), not {self.shape!r}.")
        if self.layout == "chw" and len(shape) == 3 and shape[0] <= 4 < shape[2]:
            shape = (*shape[1:], shape[0])  # given in the order in which it is stored
        object.__setattr__(self, "shape", tuple(map(int, (*shape, self.channels or 1)[:3])))
        object.__setattr__(self, "channels", (*shape, self.channels or 1)[2])

    def _settings(self) -> dict[str, Any]:
        return {k: v for k, v in super()._settings().items() if k != "channels" or not self.shape}

    def _is_missing(self, value: Any) -> bool:
        is_empty = value is not None and (not len(value) or is_blank(value))
        return super()._is_missing(None if is_empty else value)

    @property
    def _is_flat(self) -> bool:
        """Whether its values have no axis for the channels."""
        return False

    @property
    def _channels(self) -> int:
        return 1 if self._is_flat else self.channels or 3

    def _motion(self) -> Motion:
        return AS_IMAGE

    def _helper_keys(self) -> tuple[str, ...]:
        return self.size_keys

    def _stored_size(self, features: Features) -> tuple[int, int]:
        if not self.size_keys and self.shape:
            return self.shape[0], self.shape[1]
        parts = [features.get(key) for key in self.size_keys]
        sides = [side for part in parts if kind_of(part) == "int64" for side in part.tolist()]  # type: ignore[union-attr]
        if len(sides) not in (2, 3) or min(sides) < 1:
            raise Mismatch("the record does not give its size", Bytes(optional=self.optional))
        height, width = sides[1:] if self.layout == "chw" and len(sides) == 3 else sides[:2]
        return height, width

    def _size(self, value: Any, features: Features) -> tuple[int, int]:
        if self.encoding in ("encoded", "float_png"):
            return probe(self._one_bytes(value))[1:3]
        if self.encoding == "tensor":
            return self._array(value, features).shape[:2]
        return self._stored_size(features)

    def _array(self, value: Any, features: Features) -> NDArray[Any]:
        if self.encoding == "float_png":
            return decode(self._one_bytes(value), 4).view("<f4")
        if self.encoding == "tensor":
            pixels = Array(encoding="tensor")._values(value)
            if pixels.ndim not in (2, 3) or not pixels.size:
                raise Mismatch(f"its shape is {pixels.shape}", Array(encoding="tensor"))
            return pixels.transpose(1, 2, 0) if self.layout == "chw" else np.atleast_3d(pixels)
        if self.encoding == "base64":
            try:
                value = [
                    base64.b64decode(self._one_bytes(value).replace(b"-", b"+").replace(b"_", b"/"))
                ]
            except binascii.Error:
                raise Mismatch("it is not base64", Bytes(optional=self.optional)) from None
        stored = "values" if self.encoding == "values" else "raw"
        values = Array(dtype=self.dtype, encoding=stored)._decode(value, features)
        height, width = self._stored_size(features)
        channels, spare = divmod(values.size, height * width)
        is_grey_among_colour = channels == 1 and self.size_keys
        if spare or not channels or not (self.channels in (None, channels) or is_grey_among_colour):
            wanted = f"{height}x{width}x{self.channels or 'N'}"
            found = f"its {values.size:,} {self.dtype} values are not {wanted}"
            raise Mismatch(found, Bytes(optional=self.optional) if stored == "raw" else Array())
        if self.layout == "chw":
            pixels = values.reshape(channels, height, width).transpose(1, 2, 0)
        else:
            pixels = values.reshape(height, width, channels)
        return with_channels(pixels, self.channels or channels)

    def _decode(
        self, value: Any, features: Features, ops: Ops | None = None, reduced: bool = False
    ) -> NDArray[Any]:
        if self.encoding != "encoded":
            pixels = np.ascontiguousarray(self._array(value, features))
            return render(pixels, ops) if ops else pixels
        data = self._one_bytes(value)
        if self.channels == 1 and probe(data).channels > 1:
            wider = replace(self, shape=None, channels=3)
            raise Mismatch("it is in colour, not grey", wider)
        return decode(data, self.channels or 3, self.dtype, ops, reduced=reduced)

    def _held(self, value: Any, features: Features) -> Any:
        """An image file stays as it is."""
        if self.encoding != "encoded" or self._is_missing(value):
            return self._read(value, features)
        return self._one_bytes(value)

    def _stored(self, value: Any) -> Stored:
        """Pixels for an encoded field become a PNG, which loses nothing more."""
        if isinstance(value, Stored):
            return value
        if isinstance(value, bytes) and self.encoding == "encoded":
            info = probe(value)
            return Stored(value, info.format, (*info[1:3], self._channels), self.dtype)
        pixels, channels = np.asarray(value), self._channels
        if pixels.ndim not in (2, 3) or (pixels.dtype.name, np.atleast_3d(pixels).shape[2]) != (
            self.dtype,
            channels,
        ):
            raise Misfit(f"pixels of {self.dtype} with {channels} channels")
        pixels = np.atleast_3d(pixels)
        if self.encoding == "encoded":
            name = "png" if fits_png(self.dtype, channels) else "npy"
            return Stored(encode(pixels, name), name, pixels.shape, self.dtype)
        has_shape = self.shape == pixels.shape[: len(self.shape or ())]
        if self.encoding != "raw" or not (self.size_keys or has_shape):
            raise Misfit("pixels as they are stored")
        planes = pixels.transpose(2, 0, 1) if self.layout == "chw" else pixels
        return Stored(planes.tobytes(), "raw", pixels.shape, self.dtype)

    def _encode(self, key: str, value: Any, record: Context) -> Features:
        data, _, shape, dtype, _ = self._stored(value)
        features: Features = {key: [data]}
        if self.encoding == "raw" and len(self.size_keys) == 2:
            features |= dict(zip(self.size_keys, np.array(shape, np.int64)[:, None], strict=False))
        elif self.encoding == "raw" and self.size_keys:
            sides = (shape[2], *shape[:2]) if self.layout == "chw" else shape
            features[self.size_keys[0]] = np.array(sides[: 3 - self._is_flat], np.int64)
            features[f"{key}/dtype"] = [dtype.encode()]
        return features

    def _loosened(self, other: Self) -> Self:
        is_file = self.encoding == "encoded"
        if self.shape != other.shape and (self.size_keys or is_file):
            self = replace(self, shape=None)
        channels = max(self.channels or 0, other.channels or 0)  # or colour is read as grey
        return replace(self, channels=channels or None) if is_file else self

    def _essence(self) -> Field:
        return replace(self, size_keys=()) if self.encoding == "encoded" else self

    def _renamed(self, keys: Mapping[str, str]) -> Self:
        return replace(self, size_keys=tuple(keys.get(key, key) for key in self.size_keys))


@dataclass(frozen=True, repr=False)
class Mask(Image):
    """A class number for each pixel, read as height x width and never blended.

    It also takes the arguments of `Image`.

    Args:
        names: The classes' names, in the order of their numbers.
        fill: What steps pad it with. By default that is a value which no class has: 255, or 65,535
            if the masks go past that. Masks of only 0 and 255 are padded with 0.
    """

    names: tuple[str, ...] | None = None
    fill: float | None = None

    @property
    def _is_flat(self) -> bool:
        return True

    def _motion(self) -> Motion:
        usual = padding_for(self.dtype)
        return Motion(PictureKind.MASK, fill=usual if self.fill is None else self.fill)

    def _decode(
        self, value: Any, features: Features, ops: Ops | None = None, reduced: bool = False
    ) -> NDArray[Any]:
        if self.encoding == "encoded":
            mask = decode_mask(self._one_bytes(value))
            mask = mask.astype(np.promote_types(mask.dtype, self.dtype), copy=False)
        else:
            mask = self._array(value, features)
            if mask.shape[2] != 1:
                raise ImageError(f"a mask with {mask.shape[2]} channels")
            mask = mask[..., 0]
        return render(mask, ops, self._motion()) if ops else mask

    def _stored(self, value: Any) -> Stored:
        if isinstance(value, Stored | bytes):
            return super()._stored(value)
        mask = value.whole() if isinstance(value, Patch) else np.asarray(value)
        if mask.dtype.kind in "biu" and mask.size and 0 <= mask.min() <= mask.max() < 1 << 16:
            narrow = "uint8" if mask.max() < 256 else "uint16"
            mask = mask.astype(np.promote_types(narrow, self.dtype), copy=False)
        dtype = (
            mask.dtype.name
            if self.encoding == "encoded" and mask.dtype == np.uint16
            else self.dtype
        )
        return Image._stored(replace(self, dtype=dtype), mask)

    def _entry(self, value: Any, record: Context) -> bytes:
        if isinstance(value, Patch) and self.encoding == "encoded":
            return value.encoded()
        return super()._entry(value, record)

    def _loosened(self, other: Self) -> Self:
        own = super()._loosened(other)
        if self.encoding == other.encoding == "encoded" and other.dtype == "uint16" != self.dtype:
            own = replace(
                own, dtype="uint16", fill=other.fill if self.fill == IGNORED else self.fill
            )
        return replace(own, fill=None) if other.fill is None else own

    def _essence(self) -> Field:
        return replace(super()._essence(), names=None)  # type: ignore[call-arg]


@dataclass(frozen=True, repr=False)
class Dense(Image):
    """A measurement for each pixel, such as depth, disparity, flow, a matte or a heat map.

    It moves with the image, and no colour step or `Normalize` changes it. Without `channels` it is
    read as height x width. It also takes the other arguments of `Image`.

    Args:
        fill: What steps pad it with, which stands for no measurement. Like NaN and infinity, it is
            never blended with a neighbour.
        interpolation: "nearest", "bilinear" or "bicubic".
        vector: "x" or "xy" says that the values are distances in its own pixels, as in disparity or
            flow. They then scale and turn with the picture.
    """

    fill: float = 0
    interpolation: str = "nearest"
    vector: str | None = None

    def __post_init__(self) -> None:
        is_flat = self.channels is None and len(self.shape or ()) != 3
        super().__post_init__()
        check_choice("interpolation", self.interpolation, ("nearest", "bilinear", "bicubic"))
        check_choice("vector", self.vector, (None, "x", "xy"))
        # One object for NaN lets two such fields be equal. JSON holds it as text.
        fill = float(self.fill) if isinstance(self.fill, str) else self.fill
        object.__setattr__(self, "fill", math.nan if fill != fill else fill)
        if is_flat:
            object.__setattr__(self, "channels", 2 if self.vector == "xy" else None)
            object.__setattr__(
                self, "shape", self.shape and (*self.shape[:2], 2)[: 2 + (self.vector == "xy")]
            )
        if self.vector and self._channels != len(self.vector):
            raise UsageError(f"vector={self.vector!r} does not fit {self._channels} channels.")

    @property
    def _is_flat(self) -> bool:
        return self.channels is None

    def _motion(self) -> Motion:
        mode = Interpolation[self.interpolation.upper()]
        return Motion(PictureKind.DENSE, (), self.fill, mode, len(self.vector or ""))

    def _decode(
        self, value: Any, features: Features, ops: Ops | None = None, reduced: bool = False
    ) -> NDArray[Any]:
        if self.encoding != "encoded":
            values = np.ascontiguousarray(self._array(value, features))
        else:
            values = decode_values(self._one_bytes(value))
        return self._fitted(values, ops)

    def _stored(self, value: Any) -> Stored:
        if isinstance(value, Stored | bytes) or np.ndim(value) not in (2, 3):
            return super()._stored(value)
        own = exactly(np.asarray(value), self.dtype)
        return super()._stored(value if own is None else own)

    def _essence(self) -> Field:
        return replace(super()._essence(), interpolation="nearest")  # type: ignore[call-arg]

    def _fitted(self, values: NDArray[Any], ops: Ops | None = None) -> NDArray[Any]:
        """Grey that was saved as colour is one channel."""
        if self._channels == 1 < values.shape[2] and (values == values[..., :1]).all():
            values = np.ascontiguousarray(values[..., :1])
        is_rounded = values.dtype.kind == np.dtype(self.dtype).kind == "f"
        if (
            own := values.astype(self.dtype, copy=False)
            if is_rounded
            else exactly(values, self.dtype)
        ) is None:
            raise ImageError(
                f"another type: its {values.dtype} does not fit the others' {self.dtype}"
            )
        values = own
        if values.shape[2] != self._channels:
            raise ImageError(f"other channels: it has {values.shape[2]}, and not {self._channels}")
        values = values[..., 0] if self._is_flat else values
        # This is for a look at it, in which vectors keep their own lengths.
        return render(values, ops, self._motion()._replace(vector_axes=0)) if ops else values


def padding_for(dtype: Any) -> int:
    """Returns what pads a mask of that type, where nothing is known of its values."""
    return 65535 if np.dtype(dtype) == np.uint16 else -1 if np.dtype(dtype) == np.int8 else IGNORED


def parse_shape(text: str) -> Image:
    """Reads `64,64,3`, which may be followed by `chw` and by a type."""
    match = re.fullmatch(
        r"(\d{1,6})[,x](\d{1,6})(?:[,x](\d{1,4}))?(,chw)?(?:,(u?int\d+|float\d+))?",
        text.replace(" ", "").lower(),
    )
    if not match:
        raise UsageError(
            f"--shape is H,W,C, then optionally chw and a type, as in 64,64,3; not {text!r}."
        )
    shape = tuple(int(side or 1) for side in match.groups()[:3])
    return Image(shape, layout="chw" if match[4] else "hwc", dtype=match[5] or "uint8")


def declared_image(shape: Iterable[int] | Image | None) -> dict[str, Field]:
    if shape is None:
        return {}
    return {"image": shape if isinstance(shape, Image) else Image(tuple(shape))}
