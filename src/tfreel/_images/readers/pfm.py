"""The portable float map, in which Middlebury and Scene Flow keep disparity."""

import re

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels
from tfreel._images.readers import Header, explaining

_HEAD = re.compile(rb"P([Ff])\s+(\d{1,9})\s+(\d{1,9})\s+(-?)[\d.e+-]+[ \t\r]*\n")


def _head(data: bytes) -> re.Match[bytes]:
    if not (head := _HEAD.match(data)):
        raise ImageError("unreadable PFM: its header is damaged")
    return head


def header(data: bytes) -> Header:
    kind, width, height, _ = _head(data).groups()
    return Header(int(height), int(width), 3 if kind == b"F" else 1, "float32")


def load(data: bytes, pages: int) -> Pixels:
    """The rows run from the bottom up. Only the sign of the scale counts, for the byte order."""
    head, shape = _head(data), header(data)[:3]
    with explaining("PFM"):
        values = np.frombuffer(data, "<f4" if head[4] else ">f4", np.prod(shape), head.end())
    return values.reshape(shape)[::-1]
