"""Makes items of the files that patterns match.

Files whose shared names are equal belong together.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tfreel._errors import ImageError, UsageError
from tfreel._schema.kinds import Text
from tfreel._schema.pictures import Dense, Image, Mask
from tfreel._schema.schema import OWN_MASK
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.splits import split_of_folder
from tfreel._sources.files.text import class_name
from tfreel._sources.files.tree import Entry, Tree
from tfreel._sources.items import Item
from tfreel._sources.patterns import FieldFiles, Files, Pattern
from tfreel._text import count_of, listed

_PICTURES: dict[str, type[Image]] = {"image": Image, "mask": Mask, "dense": Dense}
Values = dict[str, str]  # by the names in a pattern


class Match(NamedTuple):
    field: FieldFiles
    pattern: Pattern
    values: Values


def matching(files: Iterable[FieldFiles], path: str) -> Match | None:
    """Of several fields, the file is that one's whose pattern spells out more of it."""
    best = None
    for field in files:
        for pattern in field.patterns:
            if (values := pattern.match(path)) is not None:
                if not best or len(pattern.plain) > len(best.pattern.plain):
                    best = Match(field, pattern, values)
                break
    if best and "split" in best.values:
        best.values["split"] = split_of_folder(best.values["split"]) or best.values["split"]
    return best


class _Index:
    """The files of one further field."""

    def __init__(self, field: FieldFiles) -> None:
        self.field, self.used = field, set[str]()
        self.files: dict[Pattern, list[tuple[Entry, Values]]] = {p: [] for p in field.patterns}
        self._tables: dict[object, dict[object, list[tuple[Entry, Values]]]] = {}

    def _table(
        self, pattern: Pattern, names: list[str]
    ) -> dict[object, list[tuple[Entry, Values]]]:
        if (key := (pattern, *names)) not in self._tables:
            table = self._tables[key] = defaultdict(list)
            for entry, values in self.files[pattern]:
                table[tuple(map(values.get, names))].append((entry, values))
        return self._tables[key]

    def find(self, values: Values) -> list[tuple[Entry, Values]]:
        """Only the patterns that share the most names with the image's are asked."""
        shared = {p: [name for name in p.names if name in values] for p in self.field.patterns}
        most = max(1, *map(len, shared.values()))
        for pattern, names in shared.items():
            key = tuple(map(values.get, names))
            if len(names) == most and (found := self._table(pattern, names).get(key)):
                return found
        return []


class Join:
    def __init__(self, files: Files, optional: Iterable[str], source: SourceBuilder) -> None:
        self._source, self._first, self._optional = source, files[0], set(optional)
        self._skips, self._kept_folders = Counter[str](), set[str]()
        self._indexes = {field.name: _Index(field) for field in files[1:]}
        self._names = [
            name
            for name in dict.fromkeys(n for f in files for p in f.patterns for n in p.names)
            if name not in ("split", "label") and not name.startswith("_")
        ]
        self._has_labels = any("label" in p.names for f in files for p in f.patterns)
        self._lacking: dict[str, list[str]] = defaultdict(list)
        self._filled: set[tuple[str, str | None]] = set()  # fields, with the splits that have any
        self._check(files)

    def _check(self, files: Files) -> None:
        own = {name for pattern in self._first.patterns for name in pattern.names}
        for field in files[1:]:
            if not any(own.intersection(pattern.names) for pattern in field.patterns):
                raise UsageError(
                    f"--files: the patterns of {self._first.name!r} and {field.name!r} share no "
                    "name, so nothing says which files belong together. Put {id} into both."
                )
        if odd := self._optional - self._indexes.keys():
            raise UsageError(
                f"--optional takes a further field of --files ({listed(self._indexes) or 'none'}), "
                f"not {min(odd)!r}."
            )
        if both := [field.name for field in files if field.name in self._names]:
            raise UsageError(f"--files has both a field and a name {both[0]!r}. Rename one.")

    def offer(self, entry: Entry, match: Match) -> None:
        """Takes a file of a further field."""
        self._indexes[match.field.name].files[match.pattern].append((entry, match.values))

    def values_of(self, image: Entry) -> Values | None:
        match = matching([self._first], image.path)
        return match and match.values

    def see(self, values: Values, split: str | None) -> None:
        """Is called for every image before the first is added."""
        for name, index in self._indexes.items():
            if (name, split) not in self._filled and index.find(values):
                self._filled.add((name, split))

    def _key(self, field: FieldFiles) -> str:
        return OWN_MASK if (field.name, field.kind) == ("mask", "mask") else field.name

    def declare(self) -> None:
        source, where = self._source, "--files"
        fields = [index.field for index in self._indexes.values()]
        if self._first.name != "image":
            source.image_key = self._first.name
        for field in fields:
            if field.kind == "caption":
                source.caption_key = source.caption_key or field.name
                source.fields.declare(field.name, Text(), where)
            else:
                source.picture_kinds[self._key(field)] = _PICTURES[field.kind]
        for name in self._names:
            source.fields.declare(name, Text(), where)
        source.caption_key = source.caption_key or ("caption" if "caption" in self._names else None)

    def _file_for(self, index: _Index, item: Item, values: Values) -> Entry | None:
        name, found = index.field.name, index.find(values)
        if len(found) > 1:
            raise ImageError(
                f"ambiguous {name}: it may be {found[0][0].path} or {found[1][0].path}"
            )
        if found:
            values |= found[0][1]
            index.used.add(found[0][0].path)
            return found[0][0]
        is_elsewhere = any(field == name for field, _ in self._filled)
        if name not in self._optional and ((name, item.split) in self._filled or not is_elsewhere):
            pattern = index.field.patterns[0].text
            wanted = re.sub(r"\{\**(\w+)[^{}]*\}", lambda m: values.get(m[1], m[0]), pattern)
            raise ImageError(f"no {name}: nothing matches {wanted}")
        self._lacking[name].append(item.name)
        return None

    def _label(self, item: Item, values: Values) -> str | None:
        pattern = self._source.options.label_pattern or self._source.decisions.get("label_pattern")
        text = values.get("label", "") if self._has_labels else item.name.rpartition("/")[2]
        if not (text and pattern):
            return class_name(values.get("label", "")) or None
        match = re.search(pattern, text)
        if not (label := match and class_name(match[min(1, match.re.groups)] or "")):
            raise ImageError("no label: its name does not match --label-pattern")
        return label

    def add(self, item: Item, image: Entry, values: Values, tree: Tree) -> None:
        """`tree` holds the text files."""
        source, files, fields = self._source, [image], dict(item.fields or {})
        try:
            for index in self._indexes.values():
                entry, field = self._file_for(index, item, values), index.field
                if field.kind == "caption":
                    fields[field.name] = tree.text(entry).strip() if entry else ""
                elif entry:
                    item = item.with_picture(self._key(field), entry.ref)
                    files.append(entry)
                else:
                    source.optional_pictures.add(self._key(field))
            is_labelled = item.label is not None or source.options.wants_labels is False
            label = item.label if is_labelled else self._label(item, values)
        except ImageError as error:
            self._skips[image.folder] += 1
            return source.skip(item.name, str(error), item.split)
        self._kept_folders.add(image.folder)
        fields |= {name: values.get(name, "").removesuffix("/") for name in self._names}
        versions = [file.version for file in files] if files[1:] else image.version
        item = item._replace(label=label, fields=fields or item.fields)
        source.add(item, sum(file.size for file in files), versions)

    def account(self) -> None:
        source = self._source
        for name, index in self._indexes.items():
            if lacking := self._lacking[name]:
                found = f"{count_of(len(lacking), 'record')}, such as {lacking[0]}"
                source.note(f"There is no {name} for {found}.")
            count = sum(map(len, index.files.values())) - len(index.used)
            source.log.passed_over[f"files of {name!r} that belong to no image"] += count
        if any(
            skip.reason.startswith(f"no {n}:")
            for _, skip in source.log.skipped
            for n in self._indexes
        ):
            source.log.remedy = "--optional NAME keeps the records that lack that field."
            lost = (
                f for f, count in self._skips.items() if count > 1 and f not in self._kept_folders
            )
            if folder := next(lost, None):
                source.log.remedy = f"That is all of {folder}. {source.log.remedy}"
                source.log.has_lost_folder = True
