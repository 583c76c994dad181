"""Middlebury's .flo, which holds optical flow."""

import struct

import numpy as np

from tfreel._images.pixels import Pixels
from tfreel._images.readers import Header, explaining

_HEAD = struct.Struct("<4x2I")
_UNKNOWN = 1e9  # the format marks unknown flow with anything larger


def header(data: bytes) -> Header:
    with explaining(".flo"):
        width, height = _HEAD.unpack_from(data)
    return Header(height, width, 2, "float32")


def load(data: bytes, pages: int) -> Pixels:
    shape = header(data)[:3]
    with explaining(".flo"):
        flow = np.frombuffer(data, "<f4", np.prod(shape), _HEAD.size).reshape(shape)
    return np.where(np.abs(flow) > _UNKNOWN, np.float32("nan"), flow)
