"""Gives each column of a list one type, and each cell its value."""

import base64
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tfreel._errors import UsageError
from tfreel._schema.kinds import Array, Bytes, Field, Sequence, Text

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# A leading zero or a long row of digits makes an identifier, which stays text.
_DECIMAL = (
    r"[-+]?(?:(?:0|[1-9][0-9]{{0,14}})(?:{0}[0-9]*)?|{0}[0-9]+)(?:(?<=[0-9])[eE][-+][0-9]{{1,2}})?"
)
_POINT, _COMMA = (re.compile(_DECIMAL.format(mark)) for mark in (r"\.", ","))
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_NO_NUMBER = {"na", "n/a", "nan", "null", "none", "#n/a"}


class ColumnType:
    """Sees every cell of a column, and then converts them."""

    def __init__(self, name: str, is_json: bool) -> None:
        self.name, self._is_json = name, is_json
        self._kinds: set[str] = set()
        self._has_gaps = self._has_words_for_gaps = self._has_plain_comma = False
        self._doubtful: tuple[int, str] | None = None

    def see(self, line: int, cell: Any) -> None:
        if cell is None or (cell == "" and not self._is_json):
            self._has_gaps = True
        elif self._is_json:
            self._kinds.add(_json_kind(cell))
        elif _INTEGER.fullmatch(cell):
            self._kinds.add("int")
        elif _POINT.fullmatch(cell):
            self._kinds.add("float")
        elif _COMMA.fullmatch(cell):
            self._kinds.add("comma")
            if _THOUSANDS.fullmatch(cell):
                self._doubtful = self._doubtful or (line, cell)
            else:
                self._has_plain_comma = True
        elif cell.lower() in _NO_NUMBER:
            self._has_words_for_gaps = True
        else:
            self._kinds.add("text")

    def settle(
        self, table: str, separator: str | None, decimal: str | None
    ) -> tuple[Field, Callable[[Any], Any]]:
        kinds = self._kinds - {"empty list"} or self._kinds
        if "comma" in kinds and kinds <= {"comma", "int"}:
            if not decimal and not self._has_plain_comma and separator != ";" and self._doubtful:
                line, cell = self._doubtful
                raise UsageError(
                    f"{table}, line {line}: the comma in {cell!r} ({self.name}) may mark decimals or "
                    "thousands. Say which mark is the decimal one: --decimal , or --decimal ."
                )
            if decimal != ".":
                return self._numbers("float32", lambda cell: float(cell.replace(",", ".")))
            if not self._has_plain_comma:
                return self._numbers("int64", lambda cell: int(cell.replace(",", "")))
        if kinds == {"int"}:
            return self._numbers("int64", int)
        if kinds and kinds <= {"int", "float"}:
            return self._numbers("float32", float)
        optional = self._has_gaps
        if kinds and kinds <= {"ints", "floats"}:
            dtype = "int64" if kinds == {"ints"} else "float32"
            return Array((None,), dtype, "values", optional=optional), _or_none(
                lambda c: np.array(c, dtype)
            )
        if kinds and kinds <= {"texts", "empty list"}:
            return Sequence(Text(), optional=optional), _or_none(
                lambda cell: [t.encode(errors="replace") for t in cell]
            )
        if kinds == {"bytes"}:
            return Bytes(optional=optional), _or_none(
                lambda cell: [base64.b64decode(cell["base64"])]
            )
        return Text(), lambda cell: [text_of(cell).encode(errors="replace")]

    def _numbers(
        self, dtype: str, parse: Callable[[Any], Any]
    ) -> tuple[Field, Callable[[Any], Any]]:
        def convert(cell: Any) -> Any:
            is_gap = cell is None or (
                isinstance(cell, str) and (not cell or cell.lower() in _NO_NUMBER)
            )
            if is_gap:
                return None
            return int(parse(cell)) if dtype == "int64" else np.array([parse(cell)], dtype)

        return Array(
            (), dtype, "values", optional=self._has_gaps or self._has_words_for_gaps
        ), convert


def _or_none(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda cell: None if cell is None else convert(cell)


def text_of(cell: Any) -> str:
    return (
        ""
        if cell is None
        else cell
        if isinstance(cell, str)
        else json.dumps(cell, ensure_ascii=False)
    )


def _json_kind(cell: Any) -> str:
    if isinstance(cell, list):
        kinds = {"text" if isinstance(item, list) else _json_kind(item) for item in cell}
        if all(isinstance(item, str) for item in cell):
            return "texts" if cell else "empty list"
        return "ints" if kinds == {"int"} else "floats" if kinds <= {"int", "float"} else "text"
    if isinstance(cell, dict) and list(cell) == ["base64"] and isinstance(cell["base64"], str):
        return (
            "bytes"
            if re.fullmatch(
                r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?", cell["base64"]
            )
            else "text"
        )
    if isinstance(cell, int):
        return "int" if abs(cell) < 2**63 else "text"
    return "float" if isinstance(cell, float) else "text"
