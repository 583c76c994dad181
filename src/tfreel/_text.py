"""Numbers and users' text, made fit for messages."""

import difflib
import os
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable

from rich import filesize

from tfreel._errors import UsageError

# Control characters, surrogates, line separators and the marks that reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_NUMBER = re.compile(r"-?[0-9]{1,18}")


def printable(text: object, limit: int | None = None) -> str:
    """One line in which nothing can steer a terminal."""
    line = str(text)
    if limit and len(line) > limit:
        # A path's end tells more than its middle.
        line = line[: limit // 3] + "…" + line[limit // 3 - limit + 1 :]
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], line)


def count_of(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Collection[object], most: int = 8) -> str:
    shown = [printable(name, 80) for name, _ in zip(names, range(most), strict=False)]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(shown) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""


def format_size(size: float) -> str:
    return filesize.decimal(round(size))


def parse_size(size: int | str, option: str) -> int:
    match = _SIZE.fullmatch(str(size))
    if match:
        power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
        if count := int(float(match[1]) * (1024 if match[3] else 1000) ** power):
            return count
    raise UsageError(f"{option} takes a size such as 256MB, not {size!r}.")


def is_integer(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def sorted_names(names: Collection[str]) -> list[str]:
    """As text, which is torchvision's order, unless all of them are numbers."""
    if all(map(is_integer, names)):
        return sorted(names, key=lambda name: (int(name), name))
    return sorted(names)


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        allowed = ", ".join(str(choice) for choice in choices if choice is not None)
        raise UsageError(f"{option} is one of {allowed}; not {value!r}.")


def check_count(option: str, value: object, least: int = 1, most: int = 2**63 - 1) -> int:
    if not isinstance(value, bool) and hasattr(value, "__index__"):
        count: int = value.__index__()
        if least <= count <= most:
            return count
    bounds = f"of at least {least}" if most == 2**63 - 1 else f"from {least} to {most:,}"
    raise UsageError(f"{option} takes a whole number {bounds}, not {value!r}.")


def command_line(words: Iterable[str]) -> str:
    """To be pasted into this system's shell."""
    if os.name != "nt":
        return shlex.join(words)
    # Double quotes mean the same to cmd and PowerShell, and no file's name holds one.
    return " ".join(
        w if re.fullmatch(r"[\w./\\:=-]+", w) else '"' + w.replace('"', '""') + '"' for w in words
    )


def distinct(names: Iterable[str]) -> list[str]:
    """Classes are matched by name, so a second `crane` becomes `crane (2)`."""
    names = list(names)
    taken, seen, found = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return found
