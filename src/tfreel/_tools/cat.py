"""Records as values that JSON can hold."""

import base64
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfreel._dataset.stream import stream_reader
from tfreel._errors import CorruptRecordError, ImageError
from tfreel._images.probe import probe
from tfreel._records.example import Features, parse
from tfreel._records.scanner import HEADER_SIZE
from tfreel._schema.kinds import Sequence, Text
from tfreel._schema.numbers import Array, Label
from tfreel._schema.schema import Schema
from tfreel._text import check_count
from tfreel._tools.opening import stream

_LONGEST_BYTES, _LONGEST_TEXT = 32, 2000


def _bytes(data: bytes, is_text: bool) -> Any:
    if is_text and len(data) <= _LONGEST_TEXT:
        try:
            return data.decode()
        except UnicodeDecodeError:
            pass
    if len(data) <= _LONGEST_BYTES:
        return {"bytes": len(data), "base64": base64.b64encode(data).decode()}
    try:
        info = probe(data)
    except ImageError:
        return {
            "bytes": len(data),
            "starts": data[:80].decode(errors="replace") if is_text else data[:8].hex(),
        }
    return {"bytes": len(data), "format": info.format, "height": info.height, "width": info.width}


def _value(stored: Any, field: Any) -> Any:
    if stored is None:
        return None
    item = field.item if isinstance(field, Sequence) else field
    if isinstance(stored, tuple):
        return [_value(step, item) for step in stored]
    if isinstance(stored, np.ndarray):
        # The shortest digits that give the same float32. JSON has no NaN or infinity.
        is_float = stored.dtype.kind == "f"
        values = (
            [float(str(v)) if math.isfinite(v) else str(v) for v in stored]
            if is_float
            else stored.tolist()
        )
    else:
        is_text = item is None or isinstance(item, Text) or getattr(item, "dtype", None) == "str"
        is_number = isinstance(item, Label) and item.dtype == "uint8"
        values = [
            data[0] if is_number and len(data) == 1 else _bytes(data, is_text) for data in stored
        ]
    is_list = field is None or isinstance(field, Sequence) or getattr(field, "multiple", False)
    is_list |= isinstance(field, Array) and field.encoding == "values" and field.shape != ()
    return values[0] if len(values) == 1 and not is_list else values


def summarise(features: Features, schema: Schema) -> dict[str, Any]:
    """As stored, but for long bytes, and with single values unwrapped."""
    return {
        key: _value(features[key], schema.get(key) if schema.roles.get(key, key) == key else None)
        for key in sorted(features)
    }


def cat(
    data: Any, n: int | None = None, skip: int = 0, split: str | None = None
) -> Iterator[dict[str, Any]]:
    """Gives the records front to back, as JSON-safe dicts with long bytes summarised.

    Args:
        data: Whatever `tfreel.stream` takes. "-" reads standard input.
        n: Stops after this many records.
        skip: Starts after this many records.
        split: Only this split.
    """
    stop = None if n is None else check_count("-n", n, 0) + skip
    records = stream(data, split or "all")

    def sound() -> Iterator[bytes]:
        for entry in stream_reader(records).entries():
            if isinstance(entry, CorruptRecordError):
                raise entry
            yield entry[0][HEADER_SIZE:-4]

    def features(payload: bytes) -> Features:
        parsed = None if records.schema.payload == "other" else parse(payload)
        return {"payload": [payload]} if parsed is None else parsed

    chosen = itertools.islice(sound(), check_count("--skip", skip, 0), stop)
    return (summarise(features(payload), records.schema) for payload in chosen)
