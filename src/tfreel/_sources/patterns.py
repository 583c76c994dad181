"""The patterns of --files, which say where the files of each field lie."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tfreel._errors import UsageError
from tfreel._text import check_choice

KINDS = ("image", "mask", "dense", "caption")
_TOKEN = re.compile(
    r"(?P<plain>\{\{|\}\}|\{\*\}|[^{}*])"
    r"|(?<![^/])(?:\*\*|\{\*\*(?P<folders>\w+)\})(?P<deep>/|$)"
    r"|\{(?P<name>[^\W\d]\w*)(?:=(?P<values>[^{}/]+))?\}"
    r"|(?P<any>\*)"
)
# Each further wildcard multiplies the ways in which a name that does not match is tried.
_MOST_IN_A_NAME, _MOST_DEEP = 6, 3


def literal(text: str) -> str:
    """Returns the pattern that matches only this text."""
    return re.sub(r"[{}*]", lambda found: "{*}" if found[0] == "*" else found[0] * 2, text)


class Pattern:
    """A wildcard takes as much of a name as it can."""

    def __init__(self, text: str) -> None:
        self.text, self.names = text, list[str]()
        self.plain = ""  # what it spells out
        tokens = list(_TOKEN.finditer(text))
        if "".join(token[0] for token in tokens) != text or not text:
            raise UsageError(
                f"--files: {text!r} is no pattern. Write a name as {{id}}, and a brace as {{{{."
            )
        if text.startswith("/") or ".." in text.split("/") or re.match(r"\w+:/", text):
            raise UsageError(
                f"--files: {text!r} leaves the source. Name the folder above all the files as the "
                "source, and write each pattern from there."
            )
        shape = "".join("/" if t[0].endswith("/") else "*" * (not t["plain"]) for t in tokens)
        is_deep = sum(token["deep"] is not None for token in tokens) > _MOST_DEEP
        if is_deep or "*" * (_MOST_IN_A_NAME + 1) in shape:
            raise UsageError(
                f"--files: {text!r} has too many wildcards. A name may have {_MOST_IN_A_NAME}, "
                f"and a pattern {_MOST_DEEP} of **."
            )
        self._regex = re.compile("".join(map(self._translated, tokens)), re.DOTALL)

    def __repr__(self) -> str:
        return f"Pattern({self.text!r})"

    def _named(self, name: str | None, regex: str) -> str:
        if name in self.names:
            return f"(?P={name})"
        self.names += [name] if name else []
        return f"(?P<{name}>{regex})" if name else regex

    def _translated(self, token: re.Match[str]) -> str:
        if plain := token["plain"]:
            self.plain += (character := plain[len(plain) > 1])
            return re.escape(character)
        if token["deep"] is not None:
            return self._named(token["folders"], "(?:[^/]+/)*") + "[^/]+" * (not token["deep"])
        values = "|".join(map(re.escape, (token["values"] or "").split("|")))
        return self._named(token["name"], values or "[^/]+") if token["name"] else "[^/]*"

    def match(self, path: str) -> dict[str, str] | None:
        found = self._regex.fullmatch(path)
        return found and found.groupdict()

    @property
    def states_extension(self) -> bool:
        return bool(re.search(r"\.\w+$", self.text))


class FieldFiles(NamedTuple):
    name: str
    kind: str
    patterns: tuple[Pattern, ...]  # of which the first that matches counts


Files = tuple[FieldFiles, ...]
Texts = dict[str, list[str]]  # the patterns, by NAME[:KIND]


def parse_files(flag: str, given: Any) -> Files:
    """The field of the first image comes first."""
    pairs: Any = given.items() if isinstance(given, Mapping) else None
    if pairs is None:
        entries = given if isinstance(given, list | tuple) else [given]
        pairs = [str(entry).partition("=")[::2] for entry in entries]
    fields: dict[str, FieldFiles] = {}
    for key, texts in pairs:
        name, _, kind = str(key).strip().partition(":")
        if not (texts and re.fullmatch(r"[\w /.-]+", name)):
            raise UsageError(
                f"{flag} takes NAME=PATTERN, such as 'image={{label}}/*.jpg'; not {key!r}."
            )
        own = fields.get(name) or FieldFiles(name, name if name in KINDS[1::2] else "image", ())
        check_choice(f"The kind in {flag} {key}", kind or own.kind, KINDS)
        listed = texts if isinstance(texts, list | tuple) else [texts]
        patterns = (Pattern(str(t).replace(os.sep, "/").removeprefix("./")) for t in listed)
        fields[name] = FieldFiles(name, kind or own.kind, (*own.patterns, *patterns))
    images = [field for field in fields.values() if field.kind == "image"]
    if fields and not images:
        raise UsageError(f"{flag} needs an image, as in 'image=photos/{{id}}.jpg'.")
    first = [field for field in images if field.name == "image"] or images[:1]
    return (*first, *(field for field in fields.values() if field not in first))


def as_keyword(files: Sequence[FieldFiles]) -> dict[str, str | list[str]]:
    """The reverse of `parse_files`."""
    keyword: dict[str, str | list[str]] = {}
    for name, kind, patterns in files:
        is_usual = kind == (name if name in KINDS[1::2] else "image")
        texts = [pattern.text for pattern in patterns]
        keyword[name if is_usual else f"{name}:{kind}"] = texts if texts[1:] else texts[0]
    return keyword
