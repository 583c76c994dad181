"""Gives each column of a list one type, and each cell its value."""

import ast
import base64
import contextlib
import datetime
import json
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from tfreel._errors import UsageError
from tfreel._json import load_json
from tfreel._schema.kinds import Array, Bytes, Field, Sequence, Text
from tfreel._sources.files.tree import Entry

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_BASE64 = re.compile(r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?")
_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "#n/a"}
_SPACE_IN_NUMBER = re.compile("(?<=[0-9])[\u00a0\u202f](?=[0-9]{3})")
_OTHER_MARK = {".": ",", ",": "."}


def _number_pattern(mark: str) -> re.Pattern[str]:
    """A leading zero or a long row of digits makes an identifier, which stays text."""
    whole = rf"0|[1-9][0-9]{{0,14}}|[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]}][0-9]{{3}})+"
    number = rf"(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return re.compile(rf"[-+]?(?:(?:{number})(?:[eE][-+][0-9]{{1,2}})?|inf)")


_NUMBER_WITH = {mark: _number_pattern(mark) for mark in ".,"}  # by decimal mark


class Cell(NamedTuple):
    line: int
    text: str


class Reading(NamedTuple):
    field: Field
    convert: Callable[[Any], Any]


def text_of(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None:
        return ""
    if isinstance(cell, Entry):
        return cell.path
    if isinstance(cell, datetime.date | datetime.time | Decimal):  # from Parquet
        return str(cell)
    return json.dumps(cell, ensure_ascii=False, default=str)


def structure_in(cell: Any) -> Any:
    """The list or dict that a text spells, in JSON or as pandas writes it; else the cell itself."""
    if isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}", "()") and len(cell) < 1 << 22:
        for parse in (load_json, ast.literal_eval):
            with contextlib.suppress(
                ValueError, SyntaxError, TypeError, RecursionError, MemoryError
            ):
                return parse(cell)
    return cell


def _plain_digits(cell: str) -> str:
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFKC", _SPACE_IN_NUMBER.sub("", cell)).replace("\u2212", "-")


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


AS_TEXT = Reading(Text(), lambda cell: [_encoded(text_of(cell))])


class ColumnType:
    """Sees every cell of a column, and then says how to read them."""

    def __init__(self, name: str, is_json: bool) -> None:
        self.name, self._is_json = name, is_json
        self._kinds: set[str] = set()
        self._has_gaps = False
        self._marks = {".", ","}  # the decimal marks under which every number so far reads
        self._marks_seen: set[str] = set()
        self._doubtful: Cell | None = None  # such as 1,234, which reads under both
        self._first_word: Cell | None = None
        self._numbers = self._words = 0
        self.has_fractions = False

    def see(self, line: int, cell: Any) -> None:
        if cell is None or (not self._is_json and cell.lower() in _NO_NUMBER):
            self._has_gaps = True
            return
        kind = _json_kind(cell) if self._is_json else self._text_kind(line, _plain_digits(cell))
        self._kinds.add(kind)
        if kind in ("int", "float"):
            self._numbers += 1
            self.has_fractions |= isinstance(cell, float) and cell % 1 > 0
        elif not text_of(cell).isdecimal():
            self._words += 1
            self._first_word = self._first_word or Cell(line, text_of(cell))

    def _text_kind(self, line: int, text: str) -> str:
        if _INTEGER.fullmatch(text):
            return "int"
        marks = {mark for mark in self._marks if _NUMBER_WITH[mark].fullmatch(text)}
        if not marks:
            return "text"
        self._marks = marks
        self.has_fractions |= bool(re.search(r"[.,]0*[1-9]|[eE]-", text))
        self._marks_seen |= set(text) & marks
        if len(marks) == 2 and set(text) & marks:
            self._doubtful = self._doubtful or Cell(line, text)
        return "float" if re.search("[eEi]", text) else "int"

    @property
    def stray_word(self) -> Cell | None:
        """What keeps a column that is mostly numbers from being read as numbers."""
        return self._first_word if self._numbers > self._words else None

    @property
    def doubtful_mark(self) -> str:
        return "," if self._doubtful and "," in self._doubtful.text else "."

    @property
    def has_decimal_comma(self) -> bool:
        return self._marks == {","} and "text" not in self._kinds

    def _decimal_mark(self, table: str, given: str | None, likely: str) -> str:
        if len(self._marks) == 1 or not self._doubtful:
            return max(self._marks)
        line, text = self._doubtful
        if given or likely == self.doubtful_mark:
            return given or likely
        raise UsageError(
            f"{table}, line {line}: {text!r} ({self.name}) may have decimals or thousands. "
            "Say which mark is the decimal one: --decimal , or --decimal ."
        )

    def settle(self, table: str, decimal: str | None, likely: str) -> Reading:
        """`likely` is a decimal mark that the rest of the table suggests."""
        kinds, optional = self._kinds - {"empty list"} or self._kinds, self._has_gaps
        if kinds and kinds <= {"int", "float"}:
            mark = self._decimal_mark(table, decimal, likely)
            dtype = "float32" if "float" in kinds or mark in self._marks_seen else "int64"
            field = Array((), dtype, "values", optional=optional)
            return Reading(field, lambda cell: _number(cell, mark, dtype))
        if kinds and kinds <= {"ints", "floats"}:
            dtype = "int64" if kinds == {"ints"} else "float32"
            field = Array((None,), dtype, "values", optional=optional)
            return _unless_missing(field, lambda cell: np.array(cell, dtype))
        if kinds and kinds <= {"texts", "empty list"}:
            texts = Sequence(Text(), optional=optional)
            return _unless_missing(texts, lambda cell: list(map(_encoded, cell)))
        if kinds == {"bytes"}:
            binary = Bytes(optional=optional)
            return _unless_missing(binary, lambda cell: [_binary(cell)])
        return AS_TEXT


def _number(cell: Any, mark: str, dtype: str) -> Any:
    if cell is None or (isinstance(cell, str) and cell.lower() in _NO_NUMBER):
        return None
    if isinstance(cell, str):
        cell = _plain_digits(cell).replace(_OTHER_MARK[mark], "").replace(mark, ".")
    if dtype == "int64":
        return int(cell)
    with np.errstate(over="ignore"):
        return np.array([float(cell)], dtype)


def _binary(cell: Any) -> bytes:
    return cell if isinstance(cell, bytes) else base64.b64decode(cell["base64"])


def _unless_missing(field: Field, convert: Callable[[Any], Any]) -> Reading:
    return Reading(field, lambda cell: None if cell is None else convert(cell))


def _json_kind(cell: Any) -> str:
    if isinstance(cell, list):
        if all(isinstance(item, str) for item in cell):
            return "texts" if cell else "empty list"
        kinds = {"text" if isinstance(item, list) else _json_kind(item) for item in cell}
        if kinds <= {"int", "float"}:
            return "floats" if "float" in kinds else "ints"
    elif isinstance(cell, dict):
        content = cell.get("base64")  # as `unpack` writes bytes
        if len(cell) == 1 and isinstance(content, str) and _BASE64.fullmatch(content):
            return "bytes"
    elif isinstance(cell, bytes):
        return "bytes"
    elif isinstance(cell, float):
        return "float"
    elif isinstance(cell, int) and abs(cell) < 2**63:
        return "int"
    return "text"
