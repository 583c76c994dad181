"""The options that say how a source is read."""

import codecs
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tfreel._errors import UsageError
from tfreel._options import as_flags, choice, option, python_only
from tfreel._sources.patterns import Files, parse_files
from tfreel._sources.registry import KINDS
from tfreel._storage import Location, locate
from tfreel._text import check_choice, command_line

_PANEL = "Source"


def _kind(flag: str, kind: str) -> str:
    check_choice(flag, kind, KINDS)
    return kind


def _encoding(flag: str, encoding: str) -> str | None:
    if not encoding:
        return None
    try:
        "".encode(encoding)  # refuses codecs that are not for text, such as hex
        return codecs.lookup(encoding).name
    except LookupError:
        known = "Try utf-8, gbk, big5 or cp1252."
        raise UsageError(f"{flag} {encoding!r} is not known. {known}") from None


def _columns(_flag: str, columns: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(columns, Mapping):
        return tuple(columns.items())
    parts = columns.split(",") if isinstance(columns, str) else columns
    return tuple(
        (name, kind or (name if name in ("image", "label", "mask", "split") else "field"))
        for name, _, kind in (part.strip().partition(":") for part in parts)
    )


def _names(_flag: str, names: Any) -> tuple[str, ...]:
    parts = [names] if isinstance(names, str) else names
    return tuple(name.strip() for part in parts for name in str(part).split(","))


def _regex(flag: str, pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except (re.error, TypeError) as error:
        raise UsageError(f"{flag} is not a regular expression: {error}.") from None


def _raw_pixels(_flag: str, shape: Any) -> Any:
    from tfreel._schema.pictures import declared_image, parse_shape

    return declared_image(parse_shape(shape) if isinstance(shape, str) else shape)


def _function(_flag: str, read: Any) -> Any:
    if not callable(read):
        raise UsageError(f"read takes a function from a file's path to an array, not {read!r:.60}.")
    return read


@dataclass(frozen=True)
class SourceOptions:
    kind: str | None = option(None, _PANEL, "KIND", _kind)
    files: Files = option((), _PANEL, "NAME[:KIND]=PATTERN", parse_files, list[str])
    optional: tuple[str, ...] = option((), _PANEL, "NAME", _names, list[str])
    images: Location | None = option(None, _PANEL, "DIR", lambda _, path: locate(path))
    masks: Location | None = option(None, _PANEL, "DIR", lambda _, path: locate(path))
    index: Location | None = option(None, _PANEL, "DIR", lambda _, path: locate(path))
    encoding: str | None = option(None, _PANEL, "NAME", _encoding)
    sheet: str | None = option(None, _PANEL, "NAME")
    decimal: str | None = choice(None, _PANEL, ",", ".")
    image_column: str | None = option(None, _PANEL, "NAME")
    label_column: str | None = option(None, _PANEL, "NAME")
    label_sep: str | None = option(None, _PANEL, "TEXT")
    label_pattern: str | None = option(None, "Labels", "REGEX", _regex)
    columns: tuple[tuple[str, str], ...] = option((), _PANEL, "NAME:KIND,...", _columns)
    box_format: str | None = choice(None, _PANEL, "xyxy", "xywh", "cxcywh", "yxyx")
    shape: Any = option(None, _PANEL, "H,W,C", _raw_pixels)  # kept as overrides of a schema
    read: Callable[[str], Any] | None = python_only(_function)
    # These follow from other options.
    wants_labels: bool | None = None  # None: if there seem to be any
    wants_masks: bool = False
    has_class_names: bool = False
    bad_boxes: str = "fix"
    pages: str | None = None
    mask_values: str | None = None
    is_in_place: bool = False  # it is opened, and not packed
    is_streamed: bool = False
    is_deferred: bool = True  # shards may be listed when they are first read
    is_tiled: bool = False
    mask_colours: list[int] | None = None  # of the dataset that is appended to
    destination: Location | None = None  # never read, should it lie within the source
    command: tuple[str, ...] = field(default=(), repr=False)  # that `pack` was called with, if any

    @property
    def names_columns(self) -> bool:
        return bool(self.label_column or self.image_column or self.columns)

    def two_readings(self, problem: str, readings: Mapping[str, Mapping[str, Any]]) -> UsageError:
        """`readings` has the keywords that choose each, under the words that introduce it."""
        lines = [problem]
        for words, keywords in readings.items():
            spelled = ", ".join(f"{name}={value!r}" for name, value in keywords.items())
            command = command_line([*self.command, *as_flags(keywords)])
            lines.append(f"  {words}:\n    {command if self.command else spelled}")
        return UsageError("\n".join(lines))
