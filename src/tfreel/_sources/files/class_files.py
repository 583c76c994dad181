"""Text files that name the classes, by their place in the file or by numbers beside them."""

import itertools
import re
from typing import NamedTuple

from tfreel._sources.files.text import class_name, read_names
from tfreel._text import distinct

_NUMBER = r"""["']?(?P<number>\d{1,6})(?:\.0)?["']?"""
_NUMBER_FIRST = re.compile(rf"\{{?\s*{_NUMBER}(?:\s*[:,;.=]\s+|[:,;=]|\s+)(?P<name>.+)")
_NUMBER_LAST = re.compile(rf"\{{?(?P<name>.+?)(?:\s*[:,;=]\s*|\s+){_NUMBER}[,}}]?")
_NO_ENTRY = re.compile(r"[,;{}\s]+|#.*|```.*|sep=.")
_LONGEST_ENTRY = 1000  # the patterns take long over a line of nothing but spaces
_CELLS = re.compile(r"[,;\t]")
_HEADER = re.compile(r"\b(id|index|idx|number|value|label|class|name)|_(id|name)\b", re.IGNORECASE)


class ClassFile(NamedTuple):
    lines: list[str]
    numbered: dict[int, str] | None  # if every line has a number of its own

    @property
    def counts_up(self) -> bool:
        """`10 km/h` and `50 km/h` are names, whereas numbers from 0 or 1 are meant as numbers."""
        numbers = list(self.numbered or ())
        if not numbers or min(numbers) > 1:
            return False
        has_gaps = max(numbers) - min(numbers) >= len(numbers)
        return not has_gaps or (numbers == sorted(numbers) and numbers[-1] < 2 * len(numbers))


def _numbered(lines: list[str], pattern: re.Pattern[str]) -> dict[int, str] | None:
    if max(map(len, lines), default=0) > _LONGEST_ENTRY:
        return None
    lines = [line for line in lines if not _NO_ENTRY.fullmatch(line)]
    above = list(itertools.takewhile(lambda line: not pattern.fullmatch(line), lines))
    # A table may have any title, whereas `other` above `1 star` is a class.
    is_table = all(map(_CELLS.search, lines[len(above) :])) and 2 * len(above) <= len(lines)
    if is_table or (len(above) == 1 and _HEADER.search(above[0])):
        lines = lines[len(above) :]
    matches = list(filter(None, map(pattern.fullmatch, lines)))
    numbers = [int(match["number"]) for match in matches]
    names = [class_name(match["name"].rstrip(",}").strip("\"' ")) for match in matches]
    # In `class 1` and `class 2`, or `1 star` and `2 stars`, the number is a part of the name.
    words = {name.removesuffix("s") for name in names}
    is_numbered = len(set(numbers)) == len(lines) > 0 and 2 * len(words) > len(names)
    return dict(zip(numbers, distinct(names), strict=True)) if is_numbered else None


def read_class_file(text: str) -> ClassFile:
    lines = read_names(text)
    numbered = _numbered(lines, _NUMBER_FIRST) or _numbered(lines, _NUMBER_LAST)
    if len(lines) == 1 and not numbered and lines[0].startswith("["):  # ['cat', 'dog']
        lines = read_names(re.sub(r"""["']?,\s*["']?""", "\n", lines[0].strip("[]\"'")))
    return ClassFile(distinct(lines), numbered)
