"""Readers of records ignore a JPEG's orientation, and readers of files obey it."""

import contextlib

from tfreel._errors import ImageError
from tfreel._images.keep import jpeg_orientation
from tfreel._images.probe import format_of, probe

_METADATA, _SCAN = b"\xff\xe1", b"\xff\xda"  # the first holds EXIF or XMP


def _is_turned(data: bytes) -> bool:
    with contextlib.suppress(ImageError):  # a damaged file is exported as it is
        return format_of(data) == "jpeg" and jpeg_orientation(data, probe(data)) != 1
    return False


def without_orientation(data: bytes) -> bytes:
    """The same coded pixels, which every reader then shows as the record's boxes assume."""
    if not _is_turned(data):
        return data
    kept, at = [data[:2]], 2
    while (marker := data[at : at + 2]).startswith(b"\xff") and marker != _SCAN:
        end = at + (
            1 if marker == b"\xff\xff" else 2 + int.from_bytes(data[at + 2 : at + 4], "big")
        )
        kept += [] if marker == _METADATA else [data[at:end]]
        at = end
    return b"".join([*kept, data[at:]])
