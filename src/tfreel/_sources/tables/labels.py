"""Reads a table's column of labels: classes, tags, a vector of flags or a float target."""

import math
import re
from collections.abc import Callable
from typing import Any

from tfreel._errors import DataError, UsageError
from tfreel._schema.numbers import Array
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.text import class_name
from tfreel._sources.items import ItemLabel
from tfreel._sources.tables import flags
from tfreel._sources.tables.cells import ColumnType, Reading, structure_in, text_of
from tfreel._sources.tables.table import LABEL_COLUMNS, plain_name
from tfreel._text import is_integer

LabelReader = Callable[[Any], ItemLabel]

_TAG_COLUMNS = ("tags", "labels", "attribute_ids", "genres", "classes")
_PRINTED_ARRAY = re.compile(r"\[\s*('[^']*'|\d+)(\s+('[^']*'|\d+))+\]")
_NUMBER, _NUMBERS = re.compile(r"[\d.]+"), re.compile(r"[-\d.,\s\[\]()]*")
_GEOMETRY = re.compile(
    r"(?<![a-z])(rle|(b|bounding)?box)|(pixels|prediction_?string|points|landmarks?|polygons?)$"
)
_RANGE = re.compile(r"\([\d.]+, ?[\d.]+\)")  # a class such as Adience's ages (25, 32)
_CLASS_COLUMNS = set(LABEL_COLUMNS) - {"target", "y"}


def _tag_separator(name: str, cells: set[str]) -> str | None:
    """Only where the column's name or its cells say that it holds tags."""
    has_spaces = any(" " in cell for cell in cells)
    if has_spaces and all(is_integer(tag) for cell in cells for tag in cell.split()):
        return " "
    if plain_name(name) not in _TAG_COLUMNS:
        parts = {tag.strip() for cell in cells if "|" in cell for tag in cell.split("|")}
        return "|" if parts & cells - {""} or (parts and name.lower().endswith("labels")) else None
    if mark := next((mark for mark in "|;," if any(mark in cell for cell in cells)), None):
        return mark
    # "golden retriever" is one class. A tag that is joined by spaces also occurs alone.
    joined = {tag for cell in cells if " " in cell for tag in cell.split()}
    return " " if joined & cells or (joined and plain_name(name) == "tags") else None


def _list_in(cell: Any) -> list[Any] | None:
    """Also a tuple, a set, or an array as NumPy prints it, with no commas."""
    if isinstance(cell, str) and _PRINTED_ARRAY.fullmatch(cell):
        return [quoted or number for quoted, number in re.findall(r"'([^']*)'|(\d+)", cell)]
    value = structure_in(cell)
    if isinstance(value, set):
        return sorted(value, key=str)
    return list(value) if isinstance(value, list | tuple) else None


def _check_no_coordinates(name: str, texts: set[str], table: str) -> None:
    """Run lengths and boxes are rows of numbers too, but only there do numbers repeat in a row."""
    rows = [row for text in texts if len(row := _NUMBER.findall(text)) > 1]
    repeats = sum(len(set(row)) < len(row) for row in rows if len(row) > 3)
    if (rows and _GEOMETRY.search(plain_name(name))) or 4 * repeats > len(rows):
        raise UsageError(
            f"{table}: {name!r} seems to hold coordinates or run lengths, which tfreel does not "
            "read in this form. Convert them to COCO; or pass --no-labels to keep them as text, "
            "or --label-sep ' ' if they are classes."
        )


def _tags(cell: Any, separator: str | None) -> tuple[str, ...]:
    if (value := _list_in(cell)) is None:
        value = text_of(cell).split(separator) if separator else [cell]
    return tuple(dict.fromkeys(filter(None, (class_name(text_of(tag)) for tag in value))))


def one_class(cell: Any) -> str | None:
    return class_name(text_of(cell)) or None


def _class_number(value: Any) -> str | None:
    if value is None or isinstance(value, int):
        return None if value is None else str(value)
    return str(int(value)) if math.isfinite(value) else None


def flag_reader(
    classes: list[str], counts: set[int], source: SourceBuilder
) -> Callable[[list[Any]], ItemLabel]:
    """`counts` are the numbers of flags that rows have set."""
    source.add_classes(classes)
    several = "one class" if counts == {1} else "any number of classes"
    source.note(f"The labels are flags for {len(classes)} classes, with {several} an image.")

    def label_of(cells: list[Any]) -> ItemLabel:
        found = tuple(
            name for name, cell in zip(classes, cells, strict=False) if flags.is_set(cell)
        )
        return (found[0] if found else None) if counts == {1} else found

    return label_of


def label_reader(
    kind: ColumnType,
    texts: set[str],
    settle: Callable[[], Reading],
    table: str,
    source: SourceBuilder,
) -> LabelReader:
    """`texts` are the column's different cells."""
    separator = source.options.label_sep
    if not separator and (length := flags.vector_length(texts)):
        source.is_numbered = True
        counts = {sum(map(flags.is_set, flags.vector_in(text))) for text in texts if text}
        of_flags = flag_reader(list(map(str, range(length))), counts, source)
        return lambda cell: of_flags(flags.vector_in(text_of(cell)))
    says_tags = plain_name(kind.name) in _TAG_COLUMNS
    has_lists = any(
        _list_in(text) is not None and (says_tags or not _RANGE.fullmatch(text)) for text in texts
    )
    if not (separator or has_lists or kind.has_fractions):
        separator = _tag_separator(kind.name, texts)
    is_stated = (says_tags and has_lists) or source.options.label_sep
    has_rows = separator or has_lists or any(map(_RANGE.fullmatch, texts))
    if has_rows and not is_stated and all(map(_NUMBERS.fullmatch, texts)):
        _check_no_coordinates(kind.name, texts, table)
    if separator or has_lists:
        source.decide(label_sep=separator)
        source.is_numbered = False
        source.note(f"{kind.name!r} has several labels a row; batches give multi-hot vectors.")
        return lambda cell: _tags(cell, separator)
    field, convert = settle()
    if kind.has_fractions and (word := kind.stray_word):
        raise DataError(
            f"{table}, line {word.line}: {word.text!r:.40} is not a number, as the "
            f"rest of {kind.name!r} is. Mend it, or pass --columns {kind.name}:class."
        )
    if not isinstance(field, Array) or field.shape:
        return one_class
    # pandas writes class numbers as 1.0 and 2.0 once the column has had a gap.
    is_class = not kind.has_fractions and plain_name(kind.name) in _CLASS_COLUMNS
    if field.dtype in ("float32", "float64") and not is_class:
        source.note(f"{kind.name!r} holds decimals, so it is a float target, not a class.")
        return convert
    return lambda cell: _class_number(convert(cell))
