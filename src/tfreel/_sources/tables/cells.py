"""Gives each column of a list one type, and each cell its value."""

import ast
import base64
import contextlib
import datetime
import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from tfreel._errors import UsageError
from tfreel._json import load_json
from tfreel._schema.kinds import Field, Json, Text
from tfreel._schema.numbers import DOUBLE, FLOAT, INTEGER, Array
from tfreel._schema.values import field_for, fits_float32, widest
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


AS_TEXT = Reading(Text(), text_of)


class ColumnType:
    """Sees every cell of a column, and then says how to read them."""

    def __init__(self, name: str, is_json: bool) -> None:
        self.name, self._is_json = name, is_json
        self._kinds: set[str] = set()
        self._has_gaps = False
        self._marks = {".", ","}  # the decimal marks under which every number so far reads
        self._marks_seen: set[str] = set()
        self._doubtful: Cell | None = None  # such as 1,234, which reads under both
        self.first_word: Cell | None = None
        self._numbers = self._words = 0
        self._fits_float32 = {".": True, ",": True}  # by decimal mark
        self._field: Field | None = None  # of JSON's values, which have types of their own
        self._plain_kinds: dict[type, str] = {}
        self._is_nested = self.has_fractions = False

    def see(self, line: int, cell: Any) -> None:
        if cell is None or (not self._is_json and cell.lower() in _NO_NUMBER):
            self._has_gaps = True
            return
        kind = (
            self._json_kind(cell) if self._is_json else self._text_kind(line, _plain_digits(cell))
        )
        for mark in self._marks if kind in ("int", "float") else ():
            self._fits_float32[mark] = self._fits_float32[mark] and fits_float32(
                _number(cell, mark, float)
            )
        self._kinds.add(kind)
        if kind in ("int", "float"):
            self._numbers += 1
            self.has_fractions |= isinstance(cell, float) and cell % 1 > 0
        elif not text_of(cell).isdecimal():
            self._words += 1
            self.first_word = self.first_word or Cell(line, text_of(cell))

    def _json_kind(self, cell: Any) -> str:
        # Merging fields is slow, and a further value of a plain type changes nothing.
        is_plain = type(cell) in (str, bool) or (type(cell) is int and abs(cell) < 1 << 24)
        if is_plain and type(cell) not in self._plain_kinds:
            self._plain_kinds[type(cell)] = self._merged_kind(cell)
        return self._plain_kinds[type(cell)] if is_plain else self._merged_kind(cell)

    def _merged_kind(self, cell: Any) -> str:
        field = field_for(self.name, _value(cell))
        both = widest(self.name, self._field or field, field)
        self._field = both or Json()
        self._is_nested |= isinstance(cell, list | dict)
        is_number = isinstance(field, Array) and field.shape == ()
        return "text" if not is_number else "float" if isinstance(cell, float) else "int"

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
    def is_empty(self) -> bool:
        return not self._kinds

    @property
    def has_words(self) -> bool:
        return "text" in self._kinds

    @property
    def stray_word(self) -> Cell | None:
        """What keeps a column that is mostly numbers from being read as numbers."""
        return self.first_word if self._numbers > self._words else None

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
        kinds, optional, field = self._kinds, self._has_gaps, self._field
        if kinds and kinds <= {"int", "float"}:
            mark = self._decimal_mark(table, decimal, likely)
            is_decimal = "float" in kinds or mark in self._marks_seen
            field = (
                (FLOAT if self._fits_float32[mark] else DOUBLE) if is_decimal else field or INTEGER
            )
            kind = float if is_decimal else int
            return Reading(
                replace(field, optional=optional), lambda cell: _number(cell, mark, kind)
            )
        if (
            field is None
            or isinstance(field, Text)
            or (isinstance(field, Json) and not self._is_nested)
        ):
            return AS_TEXT
        return Reading(replace(field, optional=optional), _value)


def _number(cell: Any, mark: str, kind: type) -> Any:
    if cell is None or (isinstance(cell, str) and cell.lower() in _NO_NUMBER):
        return None
    if isinstance(cell, str):
        cell = _plain_digits(cell).replace(_OTHER_MARK[mark], "").replace(mark, ".")
    return kind(cell)


def _value(cell: Any) -> Any:
    """Returns the bytes that `unpack` has written as base64, and any other cell as it is."""
    content = cell.get("base64") if isinstance(cell, dict) and len(cell) == 1 else None
    return (
        base64.b64decode(content)
        if isinstance(content, str) and _BASE64.fullmatch(content)
        else cell
    )
