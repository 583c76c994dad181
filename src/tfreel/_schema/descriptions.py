"""The files in which others describe their records: label maps and TFDS's features.json."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfreel._errors import DataError
from tfreel._schema import kinds
from tfreel._schema.kinds import Array, Field, Label, Text
from tfreel._schema.spatial_kinds import Image

MAX_CLASSES = 10_000_000
_MAX_NESTING = 32
_ID = re.compile("[0-9]{1,18}")
_TOKEN = re.compile(r"""\#[^\n]*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[{}<>]|[^\s:,;{}<>#]+""")


def with_placeholders(names: Mapping[int, str], count: int = 0) -> list[str]:
    """Names by number. A number that has none is called by its digits."""
    count = max(count, max(names, default=-1) + 1)
    if count > MAX_CLASSES:
        raise DataError(
            f"A class number is {count - 1:,}, past the limit of {MAX_CLASSES:,} classes. "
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


def _leaves(node: Any, path: tuple[str, ...], lists: int) -> Iterator[tuple[Any, ...]]:
    if len(path) + lists > _MAX_NESTING:
        raise ValueError(f"features nest deeper than {_MAX_NESTING}")
    if "featuresDict" in node:
        for name, child in node["featuresDict"].get("features", {}).items():
            yield from _leaves(child, (*path, name), lists)
    elif "sequence" in node:
        yield from _leaves(node["sequence"]["feature"], path, lists + 1)
    else:
        yield path, node, lists


def tfds_fields(description: Any) -> Iterator[tuple[str, str, Field]]:
    """The key, the name of its labels file and the field, for the features that we can use."""
    for path, node, lists in _leaves(description, (), 0):
        body = node.get("image") or node.get("tensor") or {}
        sides = [int(side) for side in body.get("shape", {}).get("dimensions", [])]
        shape = tuple(None if side < 0 else side for side in sides)
        field: Field
        if lists > 1 or "Audio" in node.get("pythonClassName", ""):
            continue
        if "classLabel" in node:
            count = int(node["classLabel"].get("numClasses", 0))
            field = Label(tuple(with_placeholders({}, count)) or None, multiple=bool(lists))
        elif "text" in node:
            field = kinds.Sequence(Text()) if lists else Text()
        elif "image" in node and body.get("dtype") in ("uint8", "uint16"):
            if re.search("mask|segmentation", path[-1]) and shape[2:] == (1,):
                continue  # inference knows masks
            field = Image(channels=(*shape, 3, 3, 3)[2], dtype=body["dtype"], encoding="encoded")
            field = kinds.Sequence(field) if lists else field
        elif "tensor" in node and body.get("dtype") != "string" and shape.count(None) + lists < 2:
            field = Array((None,) * lists + shape, body["dtype"], "values")
            if body.get("encoding") == "bytes":
                field = replace(field, shape=shape, encoding="raw")
                is_picture = len(sides) == 3 and min(sides) > 0 and sides[2] <= 4
                if is_picture and body["dtype"] == "uint8":
                    field = Image(tuple(sides), encoding="raw")
                field = kinds.Sequence(field) if lists else field
            elif body.get("encoding", "none") != "none":
                continue
        else:
            continue
        labels_file = "-".join(part.replace("/", ".") for part in path) + ".labels.txt"
        yield "/".join(path), labels_file, field
