"""--exclude: the records that a list of names, the viewer's export or `audit --json` names."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tfreel._dataset.names import NameIndex, Parts, parts_of_name
from tfreel._dataset.preview import name_by_place
from tfreel._errors import UsageError
from tfreel._images.probe import has_image_extension
from tfreel._sources.files.text import parse_json, read_text
from tfreel._sources.log import Log
from tfreel._sources.records import StoredRecords
from tfreel._sources.source import Source
from tfreel._storage import locate
from tfreel._text import count_of, listed


class Named(NamedTuple):
    name: str
    split: str | None = None
    record: int | None = None  # tells apart those that share a name
    counts_in_split: bool = False  # the viewer showed that split alone
    label: str | None = None  # if so, the record stays, with this class


class _Known(NamedTuple):
    item: int
    parts: Parts
    split: str
    record: int  # as the viewer and the audit count, split after split
    record_in_split: int


def _named(entry: Any, where: str, counts_in_split: bool = False) -> Named:
    if isinstance(entry, Named):
        return entry
    if isinstance(entry, str | os.PathLike):
        return Named(os.fspath(entry))
    own = entry._asdict() if hasattr(entry, "_asdict") else entry  # of `Audit.exclude`
    if not isinstance(own, Mapping) or not isinstance(own.get("name"), str):
        raise UsageError(f'{where} is {entry!r:.80}. It should be a file name, or have a "name".')
    record = str(own.get("record")).removesuffix(".0")
    number = int(record) if record.isdecimal() else None
    return Named(own["name"], own.get("split"), number, counts_in_split)


def _relabelled(entry: Any, where: str, counts_in_split: bool) -> Named:
    if not isinstance(entry, Mapping) or not isinstance(entry.get("label"), str):
        raise UsageError(
            f'{where} is {entry!r:.80}. It needs a "name", and a class by name as its "label".'
        )
    return _named(entry, where, counts_in_split)._replace(label=entry["label"])


def _in_json(text: str, where: str) -> list[Named]:
    content = parse_json(text, where)
    whole = content if isinstance(content, dict) else {"exclude": content}
    relabelled = whole.get("relabel", [])
    entries = whole.get("exclude", [] if relabelled else None)
    if not isinstance(entries, list) or not isinstance(relabelled, list):
        raise UsageError(
            f'{where} has no list "exclude", so it is not what the viewer or `tfreel audit --json` '
            "writes. Save it again, or list one file name a line."
        )
    is_one_split = bool(whole.get("only_split"))
    return [_named(e, f"{where}, entry {n}", is_one_split) for n, e in enumerate(entries, 1)] + [
        _relabelled(entry, f"{where}, entry {n} of relabel", is_one_split)
        for n, entry in enumerate(relabelled, 1)
    ]


def read_exclusions(given: Any, encoding: str | None) -> list[Named]:
    given = getattr(given, "exclude", given)  # an audit's report
    if not isinstance(given, str | os.PathLike):
        if not isinstance(given, Iterable):
            raise UsageError(f"exclude is a file, or a list of names; not {given!r:.60}.")
        return [_named(entry, f"exclude[{n}]") for n, entry in enumerate(given)]
    location = locate(given)
    if has_image_extension(location.name) or ((found := location.stat()) and found.is_folder):
        raise UsageError(f"--exclude takes a file that lists names, which {location} is not.")
    if not found:
        raise location.not_found()
    text = read_text(location.read(), encoding, str(location))
    start = "".join(text[:200].split())[:2]
    if location.name.lower().endswith(".json") or start in ('{"', '["', "[{"):
        return _in_json(text, str(location))
    return [Named(line.strip()) for line in text.split("\n") if line.strip()]


def last_part(name: str) -> str:
    return parts_of_name(name)[-1]


def _names(source: Source, index: int, with_place: bool) -> Iterator[str]:
    item = source.item(index)
    yield item.name
    if with_place and isinstance(part := source.parts[item.part], StoredRecords):
        yield name_by_place(part.place_of(item))


def _known(source: Source, tails: set[str]) -> Iterator[_Known]:
    """The items whose names end so. One that is damaged, or has no name, goes by its place."""
    before, with_place = 0, any(", record " in tail for tail in tails)
    for split, indices in source.by_split().items():
        for number, index in enumerate(indices.tolist()):
            for parts in map(parts_of_name, _names(source, index, with_place)):
                if parts[-1] in tails:
                    yield _Known(index, parts, split, before + number, number)
        before += len(indices)


def _narrowed(wanted: Named, found: list[_Known]) -> list[int]:
    found = [f for f in found if f.split == wanted.split] or found
    in_all = [f for f in found if f.record == wanted.record and not wanted.counts_in_split]
    found = in_all or [f for f in found if f.record_in_split == wanted.record] or found
    if len(names := sorted({"/".join(f.parts) for f in found})) > 1:
        raise UsageError(
            f"--exclude: {wanted.name} could be any of {listed(names, 3)}. Give more of its path."
        )
    if len(found) > 1 and wanted.record is not None:
        raise UsageError(
            f"--exclude: {len(found):,} records are called {wanted.name}, and none is record "
            f"{wanted.record}. The list is for another form of this data, so make it again."
        )
    return [f.item for f in found]


def named_items(source: Source, wanted: list[Named], log: Log) -> dict[int, str | None]:
    """Returns each one's new class, or None if it is to be left out.

    Names that match nothing are noted. If none matches, the list is for other data.
    """
    if not wanted:
        log.note("--exclude lists nothing, so it leaves nothing out.")
        return {}
    paths = [parts_of_name(named.name) for named in wanted]
    index = NameIndex[_Known]()
    for known in _known(source, {parts[-1] for parts in paths}):
        index.add(known.parts, known)
    matches = [
        (named.name, _narrowed(named, index.find(parts)))
        for named, parts in zip(wanted, paths, strict=True)
    ]
    lost = {skip.source for _, skip in log.skipped}
    unknown = [name for name, items in matches if not items and name not in lost]
    if len(unknown) == len(wanted):
        raise UsageError(
            f"--exclude names {listed(unknown, 3)}, but no record of the source, whose names are "
            f"like {source.item(0).name}. Use the list that was made for this data."
        )
    if unknown:
        log.note(f"--exclude also names {listed(unknown, 3)}, which the source does not have.")
    if shared := [name for name, items in matches if len(items) > 1]:
        log.note(
            f"--exclude has {count_of(len(shared), 'name')} that several records share, such as "
            f"{shared[0]}. It applies to all of those records."
        )
    found = [(n, own.label) for own, (_, items) in zip(wanted, matches, strict=True) for n in items]
    labels: dict[int, str] = {}
    for item, label in found:
        if label and labels.setdefault(item, label) != label:
            raise UsageError(f"--exclude relabels {source.item(item).name} twice. Keep one entry.")
    return dict(sorted(found, key=lambda pair: pair[1] is None))  # leaving out wins
