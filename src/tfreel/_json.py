"""JSON from outside, of a depth that everything after the parser can walk."""

import json
from typing import Any

import numpy as np

MAX_DEPTH = 128
_NO_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def _depth(data: bytes) -> int:
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NO_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    is_quoted = is_quote.cumsum(dtype=np.uint8) % 2 == 1
    brackets = marks[~(is_quote | is_quoted)]
    steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
    return int(steps.cumsum(dtype=np.int32).max(initial=0))


def load_json(text: str | bytes) -> Any:
    """Raises ValueError, as `json.loads` does."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    if data.count(b"[") + data.count(b"{") > MAX_DEPTH and _depth(data) > MAX_DEPTH:
        raise ValueError(f"it nests more than {MAX_DEPTH} deep")
    del data
    return json.loads(text)
