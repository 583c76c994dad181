"""Labels that are written as one flag for each class."""

import functools
import re
from collections.abc import Callable, Collection
from typing import Any

from tfreel._sources.files.text import parse_coordinate
from tfreel._sources.tables.cells import text_of
from tfreel._sources.tables.table import Table

_WORDS = {"true": 1, "yes": 1, "y": 1, "x": 1, "false": 0, "no": 0, "n": 0}


@functools.lru_cache(maxsize=256)
def _value(text: str) -> float | None:
    try:
        return _WORDS[word] if (word := text.lower()) in _WORDS else parse_coordinate(text)
    except ValueError:
        return None


def is_set(cell: Any) -> bool:
    return _value(text_of(cell)) == 1


def _are_flags(texts: set[str]) -> bool:
    """0 or -1 stands for a flag that is not set. With both, -1 means "unsure"."""
    values = set(map(_value, texts - {""}))
    is_coded = {"x", "y"} <= set(map(str.lower, texts))
    return (values <= {0, 1} or values <= {-1, 1}) and not is_coded


def flag_columns(
    table: Table, columns: list[int], is_data: Callable[[list[Any]], bool]
) -> list[int]:
    """Those of `columns` that hold nothing but flags. A row of totals or units is no data."""
    seen: dict[int, set[str]] = {column: set() for column in columns}
    for _, cells in table.full_rows():
        new = {c: text for c, texts in seen.items() if (text := text_of(cells[c])) not in texts}
        for column, text in new.items() if new and is_data(cells) else ():
            seen[column].add(text)
            if not _are_flags(seen[column]):
                del seen[column]
        if not seen:
            break
    return [column for column, texts in seen.items() if texts - {""}]


def vector_in(text: str) -> list[str]:
    return re.split(r"\s*[,;|\s]\s*", text.lower().strip("[]() "))


def vector_length(texts: Collection[str]) -> int | None:
    """If these, the different cells of a column, are vectors of flags such as `0 1 0`."""
    lengths, values = set(), set()
    for vector in map(vector_in, filter(None, texts)):
        lengths.add(len(vector))
        values.update(vector)
        if len(lengths) > 1 or not _are_flags(values):
            return None
    length = max(lengths, default=0)
    # `0 1` in every row may as well be two tags, and `1,0` a decimal.
    is_clear = length > 2 or (
        length == 2 and len(texts) > 1 and not all(t[1:] == ",0" for t in texts)
    )
    return length if is_clear and "" not in values else None
