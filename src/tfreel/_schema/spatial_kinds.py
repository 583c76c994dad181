"""The kinds of field that geometry acts on."""

import base64
import binascii
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import ImageError, UsageError
from tfreel._images.codec import decode, decode_mask
from tfreel._images.geometry import render, render_mask
from tfreel._images.pixels import with_channels
from tfreel._images.probe import probe
from tfreel._native import Ops
from tfreel._records.example import Features, kind_of
from tfreel._schema.kinds import Array, Bytes, Field, Mismatch, is_blank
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
        if self.channels == 1 and probe(data).colours > 1:
            wider = replace(self, shape=None, channels=3)
            raise Mismatch("it is in colour, not grey", wider)
        return decode(data, self.channels or 3, self.dtype, ops, reduced=reduced)


@dataclass(frozen=True, repr=False)
class Mask(Image):
    """A class number for each pixel, read as height x width and never blended.

    It also takes the arguments of `Image`.

    Args:
        names: The classes' names, in the order of their numbers.
    """

    names: tuple[str, ...] | None = None

    def _decode(
        self, value: Any, features: Features, ops: Ops | None = None, reduced: bool = False
    ) -> NDArray[Any]:
        if self.encoding == "encoded":
            mask = decode_mask(self._one_bytes(value))
        else:
            mask = self._array(value, features)
            if mask.shape[2] != 1:
                raise ImageError(f"a mask with {mask.shape[2]} channels")
            mask = mask[..., 0]
        return render_mask(mask, ops) if ops else mask


@dataclass(frozen=True, repr=False)
class Boxes(Field):
    """Boxes, read as float32 pixels: N x 4, as x0, y0, x1, y1.

    Args:
        keys: Four features with one coordinate each, or one with four numbers a box. The default is
            the field's own key.
        order: The order in which they are stored: "xyxy", "yxyx" or "xywh".
        fractions: Whether they are stored as fractions of the image's size, or else as pixels.
        parallel: The fields that have one entry a box, and lose it when a crop drops the box.
        optional: Lets a record lack the field, which then reads as None.
    """

    keys: tuple[str, ...] = ()
    order: str = "xyxy"
    fractions: bool = True
    parallel: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("order", self.order, ("xyxy", "yxyx", "xywh"))
        check_choice("The number of keys", len(self.keys), (0, 1, 4))

    def _helper_keys(self) -> tuple[str, ...]:
        return self.keys

    def _boxes(self, features: Features, size: tuple[int, int] | None) -> NDArray[np.float32]:
        parts = [features.get(key) for key in self.keys]
        parts = [np.empty(0) if part is None or not len(part) else part for part in parts]
        lengths = [len(part) for part in parts]  # type: ignore[arg-type]
        is_numeric = all(isinstance(part, np.ndarray) for part in parts)
        if not is_numeric or len(set(lengths)) > 1 or sum(lengths) % 4:
            raise ImageError(f"broken boxes: their lists have the lengths {lengths}")
        boxes = np.array(parts, np.float64).T.reshape(-1, 4)
        if self.order == "yxyx":
            boxes = boxes[:, [1, 0, 3, 2]]
        elif self.order == "xywh":
            boxes[:, 2:] += boxes[:, :2]
        if self.fractions and len(boxes):
            if size is None:
                raise ImageError("boxes as fractions, but no image or size to scale them by")
            boxes *= size[::-1] * 2
        return boxes.astype(np.float32)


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
