"""NumPy's .npy, with one picture in a file."""

import io

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels, has_channels_first
from tfreel._images.readers import Header, explaining


def stated(head: bytes) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    """Returns the shape and the type of any array."""
    with explaining(".npy"):
        version = np.lib.format.read_magic(file := io.BytesIO(head))
        is_first = version == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        )
        return read(file)[::2]


def header(data: bytes) -> Header:
    shape, dtype = stated(data)
    if len(shape) not in (2, 3) or dtype.kind not in "biuf":
        raise ImageError(f"not a picture: it holds {dtype} of shape {shape}")
    height, width, channels = (
        (*shape[1:], shape[0]) if has_channels_first(shape) else (*shape, 1)[:3]
    )
    return Header(height, width, channels, "uint8" if dtype.kind == "b" else dtype.name)


def load(data: bytes, pages: int) -> Pixels:
    with explaining(".npy"):
        values = np.load(io.BytesIO(data), allow_pickle=False)
    return np.moveaxis(values, 0, 2) if has_channels_first(values.shape) else values
