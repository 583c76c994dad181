"""Decodes a file whole, with the type and the channels that it really has."""

import numpy as np

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images.pillow import Picture, indices_by_pillow, load_with_pillow
from tfreel._images.pixels import Pixels
from tfreel._images.probe import ImageInfo, probe, reader_for

_MOST_VALUES = 1 << 31


def load_picture(data: bytes, info: ImageInfo, *, is_first_page: bool = False) -> Picture:
    """The pages of a stack become channels."""
    if not info.header:
        return load_with_pillow(data, info)
    pages = 1 if is_first_page else info.pages
    channels = pages * info.channels
    if channels > _native.MAX_BANDS or channels * info.height * info.width > _MOST_VALUES:
        raise ImageError(f"too large: it has {channels:,} channels of {info.height}x{info.width}")
    values = np.atleast_3d(reader_for(info.format).load(data, pages))
    dtype = np.uint8 if values.dtype == bool else values.dtype.newbyteorder("=")
    return Picture(np.ascontiguousarray(values, dtype), has_more_frames=pages < info.pages)


def load_indices(data: bytes, *, as_levels: bool = False) -> Pixels:
    """Returns a mask's stored numbers: height x width, or x 3 if it is in colour.

    `as_levels` gives 0 and 255 for a file that can only hold black and white.
    """
    if not (info := probe(data)).header:
        if info.dtype == "uint16" and info.channels > 1:  # of which Pillow keeps the high bytes
            wide = load_with_pillow(data, info).pixels
            if not np.ptp(wide[..., :3], axis=2).any():
                return wide[..., 0]
        return indices_by_pillow(data, as_levels=as_levels)
    values = load_picture(data, info).pixels
    return values[..., 0] if values.shape[2] == 1 else values
