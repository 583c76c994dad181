"""A shard's side file of small fields, so that a column of remote data reads no shard."""

import contextlib
import io
from collections.abc import Collection

from tfreel import _native
from tfreel._errors import DataError
from tfreel._records.example import encode_record, parse
from tfreel._records.scanner import HEADER_SIZE, RecordScanner

SMALLEST_RECORD = 4096  # on average; smaller ones are as cheap to fetch themselves
_LARGEST_FEATURE = 2048
_LEFT_OUT = "\0left out"


def outline_of(framed: bytes | memoryview) -> bytes:
    """Returns the framed record without its large features."""
    features = parse(bytes(framed[HEADER_SIZE:-4]))
    if features is None or any(isinstance(own, tuple) for own in features.values()):
        return _native.frame(b"")
    sizes = {
        key: sum(map(len, own)) if isinstance(own, list) else getattr(own, "nbytes", 0)
        for key, own in features.items()
    }
    large = [key for key, size in sizes.items() if size > _LARGEST_FEATURE]
    small = {key: own for key, own in features.items() if key not in large and own is not None}
    return encode_record(
        small | {_LEFT_OUT: [key.encode(errors="surrogateescape") for key in ["", *large]]}
    )


def trailer(identity: str) -> bytes:
    return _native.frame(identity.encode())


def decode_outlines(data: bytes, identity: str, name: str) -> list[bytes]:
    """Returns nothing if the file is damaged, or is another shard's."""
    with contextlib.suppress(DataError):
        blocks = RecordScanner(io.BytesIO(data), is_hasty=True).blocks(name)
        payloads = [bytes(own) for block in blocks if data for _, own in block.payloads()]
        if payloads[-1:] == [identity.encode()]:
            return payloads[:-1]
    return []


def serves(outline: bytes, keys: Collection[str]) -> bool:
    left_out = (parse(outline) or {}).get(_LEFT_OUT)
    names = {key.encode(errors="surrogateescape") for key in keys}
    return isinstance(left_out, list) and names.isdisjoint(left_out)
