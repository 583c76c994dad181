"""Formats that hold measurements, in any type and with any number of bands.

Each module has `header(data)` and `load(data, pages)`, and is listed in `probe.py`.
"""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from tfreel._errors import Error, ImageError, missing_extra


class Header(NamedTuple):
    height: int
    width: int
    channels: int  # of one page
    dtype: str
    pages: int = 1


def import_reader(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImageError(missing_extra(extra, f"no decoder: {purpose}").rstrip(".")) from None


@contextlib.contextmanager
def explaining(name: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # these libraries raise many unrelated types
        raise ImageError(f"unreadable {name}: {' '.join(str(error).split())[:300]}") from None
