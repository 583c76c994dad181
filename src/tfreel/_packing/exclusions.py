"""--exclude: the records that a list of names, the viewer's export or `audit --json` names."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tfreel._dataset.dataset import reader_of
from tfreel._dataset.preview import name_by_place
from tfreel._errors import UsageError
from tfreel._json import load_json
from tfreel._sources.files.text import read_text
from tfreel._sources.records import RecordSource
from tfreel._sources.source import Source
from tfreel._storage import locate
from tfreel._text import listed


class Named(NamedTuple):
    name: str
    split: str | None = None
    record: int | None = None  # tells apart those that share a name


def _in_json(text: str, where: str) -> list[Named]:
    try:
        content = load_json(text.encode())
        entries = content["exclude"] if isinstance(content, dict) else content
        return [
            Named(e)
            if isinstance(e, str)
            else Named(str(e["name"]), e.get("split"), e.get("record"))
            for e in entries
        ]
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(
            f"{where} is not what the viewer or `tfreel audit --json` writes "
            f"({type(error).__name__}: {error}). Save it again, or list one file name a line."
        ) from None


def read_exclusions(given: Any, encoding: str | None) -> list[Named]:
    if not isinstance(given, str | os.PathLike):
        if not isinstance(given, Iterable):
            raise UsageError(f"exclude is a file, or a list of names; not {given!r:.60}.")
        return [Named(os.fspath(name)) for name in given]
    if not (location := locate(given)).exists():
        raise location.not_found()
    text = read_text(location.read(), encoding, str(location)).strip()
    if location.name.lower().endswith(".json") or text.startswith(('{"', "{\n", "{\r")):
        return _in_json(text, str(location))
    return [Named(line.strip()) for line in text.splitlines() if line.strip()]


def _parts(name: str) -> list[str]:
    # Windows quotes a copied path, and macOS decomposes accents.
    plain = unicodedata.normalize("NFC", name).strip('"').replace("\\", "/")
    return [part for part in plain.split("/") if part not in ("", ".")] or [""]


def _names(source: Source) -> Iterator[tuple[int, str, str | None]]:
    for index in range(len(source)):
        item = source.given_item(index)
        yield index, item.name, item.split
        if isinstance(source, RecordSource):
            data = source.datasets[item.image.part]
            if not data.schema.name_key:
                place = reader_of(data).shards.place(reader_of(data).row(item.image.number))
                yield index, name_by_place(place), item.split


def _narrowed(wanted: Named, found: list[tuple[int, list[str], str | None]]) -> list[int]:
    """One path may be the end of the other. The longest agreement wins."""
    parts = _parts(wanted.name)
    found = [f for f in found if all(a == b for a, b in zip(f[1][::-1], parts[::-1], strict=False))]
    found = [f for f in found if f[1] == parts] or found
    longest = max((min(len(f[1]), len(parts)) for f in found), default=0)
    found = [f for f in found if min(len(f[1]), len(parts)) == longest]
    found = [f for f in found if wanted.split and (f[2] or "train") == wanted.split] or found
    found = [f for f in found if f[0] == wanted.record] or found
    if len(names := sorted({"/".join(f[1]) for f in found})) > 1:
        raise UsageError(
            f"--exclude: {wanted.name} could be any of {listed(names, 3)}. Give more of its path."
        )
    return [f[0] for f in found]


def excluded_items(source: Source, wanted: list[Named]) -> set[int]:
    """Names that match nothing are noted. If none matches, the list is for other data."""
    tails = {_parts(named.name)[-1] for named in wanted}
    by_tail = defaultdict(list)
    for index, name, split in _names(source) if wanted else ():
        if (parts := _parts(name))[-1] in tails:
            by_tail[parts[-1]].append((index, parts, split))
    matches = [_narrowed(named, by_tail[_parts(named.name)[-1]]) for named in wanted]
    lost = {skip.source for _, skip in source.skipped}
    unknown = [
        n.name for n, own in zip(wanted, matches, strict=True) if not own and n.name not in lost
    ]
    if unknown and len(unknown) == len(wanted):
        raise UsageError(
            f"--exclude names {listed(unknown, 3)}, but no record of the source, whose names are "
            f"like {source.given_item(0).name}. Use the list that was made for this data."
        )
    if unknown:
        source.note(f"--exclude also names {listed(unknown, 3)}, which the source does not have.")
    return {index for own in matches for index in own}
