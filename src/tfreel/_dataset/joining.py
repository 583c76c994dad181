"""Several datasets as one, with their fields matched by role and their classes by name."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tfreel._dataset.catalog import UNNAMED_SPLIT, Catalog
from tfreel._dataset.columns import as_rows, compact
from tfreel._dataset.description import KnownDescription
from tfreel._dataset.overlay import AddedColumn, Overlay
from tfreel._dataset.reader import RecordReader
from tfreel._dataset.shard import Shard
from tfreel._dataset.shards import Rows, ShardSet
from tfreel._dataset.translation import Translation
from tfreel._errors import UsageError
from tfreel._schema.label_maps import ZERO_NAMES
from tfreel._schema.matching import Disagreement, keys_to_rename, merged
from tfreel._schema.numbers import Label
from tfreel._schema.pictures import Image
from tfreel._schema.schema import Schema
from tfreel._text import listed

_REPACK = "Pack one of them again so that they agree, or open it with schema=."
_ENCODE = "Pack the one with raw pixels again, with --encode png."


def _matched(reader: RecordReader, first: RecordReader) -> tuple[Schema, dict[str, str]]:
    """Its schema under the first one's keys, and the keys that change."""
    schema, like = reader.description.schema, first.description.schema
    names = f"{first.catalog.name} and {reader.catalog.name}"
    if odd := sorted(schema.roles.keys() ^ like.roles.keys()):
        owner = reader if odd[0] in schema.roles else first
        raise UsageError(f"Of {names}, only {owner.catalog.name} has {odd[0]!r}. {_REPACK}")
    keys = keys_to_rename(schema, like)
    if schema.payload != like.payload or (keys and schema.payload != "Example"):
        raise UsageError(f"{names} hold different kinds of record, which cannot be matched.")
    if taken := [key for key in keys.values() if key in dict(schema) and key not in keys]:
        raise UsageError(f"{taken[0]!r} means different things in {names}. {_REPACK}")
    return schema.renamed(keys), keys


def _merged(readers: Sequence[RecordReader], schemas: Sequence[Schema]) -> Schema:
    try:
        return merged(schemas)
    except Disagreement as odd:
        first, second = (schemas[n].get(odd.key) for n in (odd.first, odd.second))
        encodings = {own.encoding for own in (first, second) if isinstance(own, Image)}
        raise UsageError(
            f"{odd.key!r} is {first!r:.200} in {readers[odd.first].catalog.name}, but "
            f"{second!r:.200} in {readers[odd.second].catalog.name}. "
            + (_ENCODE if encodings == {"raw", "encoded"} else _REPACK)
        ) from None


def _class_numbers(reader: RecordReader, classes: list[str]) -> tuple[int, ...]:
    """Adds its own classes to `classes`. Empty if no stored number changes."""
    own, schema = list(reader.description.classes or ()), reader.description.schema
    key = schema.class_key or ""
    if key != schema.roles.get("label") and {*own[:1], *classes[:1]} <= {*ZERO_NAMES}:
        own[:1] = classes[:1] or own[:1]  # detection counts from 1, whatever its 0 is called
    if own[: len(classes)] == classes[: len(own)]:
        classes += own[len(classes) :]
        return ()
    known = set(classes)
    classes += [name for name in dict.fromkeys(own) if name not in known]
    field = schema[key]
    if isinstance(field, Label) and field.dtype == "str":
        return ()
    is_plain = schema.payload == "Example" and len(schema.class_keys) == 1
    if not isinstance(field, Label) or field.dtype != "int64" or not is_plain:
        raise UsageError(
            f"{key!r} cannot be renumbered as it is read, and {reader.catalog.name} numbers its "
            f"classes differently: {listed(own)}. Pack both with the same --classes."
        )
    numbers = {name: number for number, name in reversed(list(enumerate(classes)))}
    return tuple(numbers[name] for name in own)


def _joined_rows(readers: Sequence[RecordReader], shifts: Sequence[int]) -> range | Rows:
    return compact(
        np.concatenate([as_rows(r.rows) + n for r, n in zip(readers, shifts, strict=True)])
    )


def _catalog(readers: Sequence[RecordReader]) -> Catalog:
    catalog = Catalog(" + ".join(reader.catalog.name for reader in readers))
    for reader in readers:
        own = set(map(id, reader.shards.files))
        for name, files in reader.catalog.splits.items():
            name = reader.split if name == UNNAMED_SPLIT and reader.split == "train" else name
            if used := [file for file in files if id(file) in own]:
                catalog.splits.setdefault(name or UNNAMED_SPLIT, []).extend(used)
    return catalog


def _added(
    reader: RecordReader, keys: dict[str, str], shift: int, whole: Schema
) -> Iterator[AddedColumn]:
    """Yields its added columns as those of the sum."""
    for column in reader.shards.overlay:
        key = keys.get(column.key, column.key)
        field, values = column.field._renamed(keys), column.values  # noqa: SLF001
        if key == whole.class_key and isinstance(field, Label) and field.names:
            names = getattr(whole[key], "names", None) or field.names
            known = {name: number for number, name in enumerate(names)}
            numbers = np.array([*(known[name] for name in field.names), -1])
            each = (numbers[own] for own in values)
            values = np.fromiter(each, object, len(values)) if field.multiple else numbers[values]
            field = replace(field, names=names)
        yield AddedColumn(key, field, column.rows + shift, column.places, values)


def join_readers(readers: Sequence[RecordReader]) -> RecordReader:
    first, is_whole = readers[0], all(reader.is_whole for reader in readers)
    is_one = all((r.description, r.maps) == (first.description, first.maps) for r in readers)
    if is_one and (first.maps or not is_whole):
        spans = [reader.rows for reader in readers if len(reader)]
        if (
            all(isinstance(own, range) and own.step == 1 for own in spans)
            and spans
            and all(a[-1] + 1 == b[0] for a, b in itertools.pairwise(spans))
        ):
            return first.select(range(spans[0][0], spans[-1][-1] + 1))
        return first.select(_joined_rows(readers, [0] * len(readers)))
    if any(reader.maps for reader in readers):
        raise UsageError(
            "A mapped dataset cannot be joined to another. Join them first and map the result, or "
            "pack the mapped one."
        )
    schemas, keys = zip(*(_matched(reader, first) for reader in readers), strict=True)
    schema = _merged(readers, schemas)
    classes: list[str] = []
    files: list[Shard] = []
    translations = {}
    for reader, own_keys in zip(readers, keys, strict=True):
        numbers = _class_numbers(reader, classes)
        own = Translation(tuple(own_keys.items()), schema.class_key or "", numbers)
        for shard, file in enumerate(reader.shards.files):
            if translation := reader.shards.translations.get(shard, Translation()).then(own):
                translations[len(files)] = translation
            files.append(file)
    preload = all(reader.shards.preload for reader in readers)
    shards = ShardSet(files, preload=preload, translations=translations)
    if (
        all(file is own for file, own in zip(files, itertools.cycle(first.shards.files)))
        and not is_whole
    ):
        shards.period = first.shards.period
    shifts = np.cumsum([0, *(len(reader.shards) for reader in readers[:-1])]).tolist()
    rows = range(len(shards)) if is_whole else _joined_rows(readers, shifts)
    description = KnownDescription(_catalog(readers), shards, schema, classes or None)
    parts = zip(readers, keys, shifts, strict=True)
    shards.overlay = Overlay(own for part in parts for own in _added(*part, description.schema))
    return RecordReader(shards, description, rows)
