"""Class names by number, and the label maps in which others list them."""

import codecs
import re
from collections.abc import Mapping, Sequence

from tfreel._errors import DataError

BACKGROUND = "background"
ZERO_NAMES = (BACKGROUND, "0")  # what class 0 is called where objects count from 1
_ONE_BASED_KEYS = ("image/object/class/label", "image/object/bbox/label", "image/class/label")
MAX_CLASSES = 10_000_000
MAX_UNUSED_CLASSES = 1_000_000  # or one stray label would cost a gigabyte of names
_ID = re.compile("[0-9]{1,18}")
_TOKEN = re.compile(r"""\#[^\n]*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[{}<>]|[^\s:,;{}<>#]+""")


class UnusedClassesError(DataError):
    """The numbers are too far apart to be listed."""


def with_placeholders(names: Mapping[int, str], count: int = 0, used: int = 0) -> list[str]:
    """Names by number. One that has none is called by its digits. `used` may have records."""
    count = max(count, max(names, default=-1) + 1)
    if count > min(MAX_CLASSES, max(len(names), used) + MAX_UNUSED_CLASSES):
        raise (DataError if count > MAX_CLASSES else UnusedClassesError)(
            f"A class number is {count - 1:,}, past the limit of {MAX_CLASSES:,} classes, of which "
            f"{MAX_UNUSED_CLASSES:,} may go unused. "
            "If the labels are no classes, declare them as tfreel.Array(shape=())."
        )
    return [names.get(number, str(number)) for number in range(count)]


def _unquoted(token: str) -> str:
    if token[0] not in "\"'":
        return token
    return codecs.escape_decode(token[1:-1].encode(), "replace")[0].decode(errors="replace")


def parse_label_map(text: str, name: str) -> dict[int, str]:
    """Reads the Object Detection API's `item { id: 1 name: "cat" }` blocks."""
    tokens = [token for token in _TOKEN.findall(text) if token[0] != "#"]
    names: dict[int, str] = {}
    item: dict[str, str] = {}
    depth = 0
    for token, following in zip(tokens, [*tokens[1:], "}"], strict=True):
        depth += (token in "{<") - (token in "}>")
        if depth == 1 and token in ("id", "name", "display_name"):
            item[token] = following
        elif depth == 0 and token in "}>":
            if not _ID.fullmatch(item.get("id", "")) or not item.keys() & {"name", "display_name"}:
                raise DataError(
                    f"{name}: item {len(names) + 1} needs an id of 0 or more, and a name."
                )
            # Where `name` is a machine's id such as /m/01g317, people want the other one.
            own, shown = (_unquoted(item.get(key, '""')) for key in ("name", "display_name"))
            names[int(item["id"])] = shown if shown and own[:1] in ("", "/") else own
            item = {}
    if depth or not names:
        raise DataError(f"{name}: expected blocks such as item {{ id: 1 name: 'cat' }}.")
    return names


def format_label_map(classes: Sequence[str]) -> str:
    """`classes[0]` is the background, which a label map leaves out."""

    def quoted(name: str) -> str:
        return re.sub(r'["\\\x00-\x1f\x7f]', lambda match: f"\\{ord(match[0]):03o}", name)

    items = enumerate(classes[1:], 1)
    return "".join(f'item {{\n  id: {i}\n  name: "{quoted(name)}"\n}}\n' for i, name in items)


def reserves_zero(class_key: str | None, classes: Sequence[str] | None) -> bool:
    """Whether records count these classes from 1, with 0 kept for the background."""
    return class_key in _ONE_BASED_KEYS and list(classes or ())[:1] in ([BACKGROUND], ["0"])
