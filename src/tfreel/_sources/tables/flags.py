"""Labels that are written as one flag for each class."""

import re
from collections.abc import Collection
from typing import Any

from tfreel._sources.tables.cells import text_of
from tfreel._sources.tables.table import Table

_SET = {"1", "1.0", "1,0", "1.", "+1", "true", "yes"}
# A column uses one of these for a flag that is not set. With both, -1 means "unsure".
_UNSET = ({"0", "0.0", "0,0", "0.", "false", "no", ""}, {"-1", "-1.0", ""})


def is_set(cell: Any) -> bool:
    return text_of(cell).lower() in _SET


def _are_flags(texts: set[str]) -> bool:
    return any(texts - _SET <= unset for unset in _UNSET)


def flag_columns(table: Table, columns: list[int]) -> list[int]:
    """Those of `columns` that hold nothing but flags."""
    seen: dict[int, set[str]] = {column: set() for column in columns}
    for _, cells in table.full_rows():
        for column, texts in list(seen.items()):
            if (text := text_of(cells[column]).lower()) not in texts:
                texts.add(text)
                if not _are_flags(texts):
                    del seen[column]
        if not seen:
            break
    return [column for column, texts in seen.items() if texts != {""}]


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
