"""A dataset's schema and class names, worked out when they are first asked for."""

import contextlib
import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tfreel._dataset.catalog import Catalog
from tfreel._dataset.columns import read_columns
from tfreel._dataset.record_file import RecordFile
from tfreel._dataset.shards import ShardSet
from tfreel._errors import CorruptRecordError, DataError, UsageError
from tfreel._json import load_json
from tfreel._records.example import kind_of, parse
from tfreel._schema.infer import SAMPLE_BYTES, SAMPLE_RECORDS, infer_schema, override
from tfreel._schema.kinds import Field, Sequence, Text
from tfreel._schema.label_maps import UnusedClassesError, with_placeholders
from tfreel._schema.numbers import Label
from tfreel._schema.pictures import Mask
from tfreel._schema.schema import Schema
from tfreel._storage import cache
from tfreel._text import sorted_names

_SAMPLED_SHARDS = 8
_FEWEST_SAMPLES = 4


class NumberingError(DataError):
    """Files that were taken for one dataset number their classes differently."""


def sample_rows(shards: ShardSet, records: int = SAMPLE_RECORDS) -> list[int]:
    """Evenly spread, but over few shards, and over one if it has to be fetched or inflated."""
    filled = np.flatnonzero(shards.counts)
    if not len(filled):
        return []
    wanted = max(_FEWEST_SAMPLES, min(records, SAMPLE_BYTES // shards.mean_record_size))
    is_small = sum(shards.sizes) <= SAMPLE_BYTES and not shards.files[0].is_remote
    is_costly = shards.files[filled[0]].is_cached and not is_small
    count = 1 if is_costly else min(len(filled), wanted if is_small else _SAMPLED_SHARDS)
    chosen = filled[np.linspace(0, len(filled) - 1, count).astype(int)]
    ends = np.cumsum([shards.counts[shard] for shard in chosen])
    positions = np.linspace(0, ends[-1] - 1, min(wanted, ends[-1])).round().astype(int)
    which = np.searchsorted(ends, positions, side="right")
    return (shards.starts[chosen[which] + 1] - (ends[which] - positions)).tolist()


def check_arguments(split: object, schema: object) -> None:
    """Those that `open` and `stream` share."""
    if not isinstance(split, str | None):
        raise UsageError(f"split is one name, or 'all' to merge the splits; not {split!r}.")
    if not isinstance(schema, Mapping | None):
        raise UsageError(
            f"schema is a dict such as {{'image': tfreel.Image(...)}}, not {schema!r:.60}."
        )


def described_schema(
    catalog: Catalog, declared: Mapping[str, Field], payloads: list[bytes]
) -> Schema:
    if catalog.manifest:
        schema = catalog.manifest.schema.with_classes(catalog.manifest.classes)
    else:
        schema = infer_schema(payloads, catalog.hints)
    if not declared:
        return schema
    names = stated_names(schema)
    schema = override(schema, declared, payloads)
    return schema if stated_names(schema) else schema.with_classes(names)


def stated_names(schema: Schema) -> tuple[str, ...] | None:
    return getattr(schema.get(schema.class_key or ""), "names", None)


def names_beside(catalog: Catalog, schema: Schema) -> dict[int, str] | None:
    """From a label map. Only detection and segmentation records are read with one."""
    if not catalog.splits or schema.class_key is None:
        return None
    is_slim = "image/class/label" in schema and "image/class/text" not in schema
    if schema.class_key == schema.roles.get("label") and not is_slim:
        return None
    return catalog.label_map()


class Description:
    def __init__(self, catalog: Catalog, shards: ShardSet, declared: Mapping[str, Field]) -> None:
        self.catalog, self._shards, self._declared = catalog, shards, dict(declared)

    def sample_payloads(self) -> list[bytes]:
        is_known = self.catalog.manifest is not None
        payloads, damage = [], None
        for row in sample_rows(self._shards, _FEWEST_SAMPLES if is_known else SAMPLE_RECORDS):
            try:
                payloads.append(self._shards.payload(row)[0])
            except CorruptRecordError as error:
                damage = damage or error
        if damage and not payloads:
            raise damage
        return payloads

    @cached_property
    def schema(self) -> Schema:
        needs_records = self._declared or not self.catalog.manifest
        payloads = self.sample_payloads() if needs_records else []
        schema = described_schema(self.catalog, self._declared, payloads)
        if len(self._shards.files) > 1 and _may_disagree(schema, payloads):
            self._scanned_names(schema, schema.class_key or "")
        for key, field in schema.items():
            if isinstance(field, Label) and field.dtype == "str" and field.names is None:
                names = self._with_other_splits(self._scanned_names(schema, key), schema, key)
                schema = schema.with_field(key, replace(field, names=tuple(names)))
        return schema

    @cached_property
    def classes(self) -> list[str] | None:
        try:
            return self._class_names()
        except UnusedClassesError as error:
            logging.getLogger("tfreel").warning(
                "%s has no list of classes. %s", self.catalog.name, error
            )
            return None

    def _class_names(self) -> list[str] | None:
        schema, key = self.schema, self.schema.class_key
        if (names := stated_names(schema)) is not None or key is None:
            return None if names is None else list(names)
        beside = names_beside(self.catalog, schema)
        if isinstance(schema[key], Mask):
            return with_placeholders(beside) if beside else None
        scanned = self._scanned_names(schema, key)
        # Names in the records come first: a label map in the same folder may be another's.
        own = {number: name for number, name in enumerate(scanned) if name != str(number)}
        agrees = beside and all(beside.get(number) == name for number, name in own.items())
        return (
            with_placeholders(beside, len(scanned), len(scanned)) if beside and agrees else scanned
        )

    def _with_other_splits(self, names: list[str], schema: Schema, key: str) -> list[str]:
        """val.tfrecord numbers its classes as train.tfrecord beside it does."""
        with contextlib.suppress(DataError, OSError):
            if files := self.catalog.other_splits():
                others = self._scanned_names(schema, key, files)
                return sorted_names({*names, *others}) if set(names) & set(others) else names
        return names

    def _scanned_names(
        self, schema: Schema, key: str, others: list[RecordFile] | None = None
    ) -> list[str]:
        """From every split, so that all of them number the classes alike."""
        files = others or [f for f in self.catalog.record_files("all") if f.stat or f.is_remote]
        identity = cache.key_of(
            key, schema.to_json()["fields"][key], [file.cache_key for file in files]
        )
        if path := cache.find("classes", identity):
            with contextlib.suppress(OSError, ValueError, TypeError):
                checksum, names = load_json(path.read_bytes())
                if checksum == cache.key_of(names):
                    return names
        is_same = not others and len(files) == len(self._shards.files)
        forgiving = [replace(file, forgives_damage=True) for file in files]
        try:
            shards = self._shards if is_same else ShardSet(files)
        except DataError:  # damage in another split must not stop this one
            shards = ShardSet(forgiving)
        names = _scan(shards, schema, key)
        cache.keep("classes", identity, json.dumps([cache.key_of(names), names]).encode())
        return names


class KnownDescription(Description):
    def __init__(
        self, catalog: Catalog, shards: ShardSet, schema: Schema, classes: list[str] | None
    ) -> None:
        super().__init__(catalog, shards, {})
        self.schema, self.classes = schema.with_classes(classes), classes


def _scan(shards: ShardSet, schema: Schema, key: str) -> list[str]:
    field, rows = schema[key], range(len(shards))
    assert isinstance(field, Label)
    if field.dtype == "str":
        as_text = schema.with_field(key, Sequence(Text()) if field.multiple else Text())
        found: set[str] = set()
        for (texts,) in read_columns(shards, as_text, [key], rows, skips_faults=True):
            found.update([name for row in texts for name in row or ()] if field.multiple else texts)
        return sorted_names(list(filter(None, found)))
    by_shard: dict[int, set[tuple[int, str]]] = defaultdict(set)
    count = start = 0
    keys = [key, field.names_key] if field.names_key in schema else [key]
    for labels, *texts in read_columns(shards, schema, keys, rows, skips_faults=True):  # type: ignore[arg-type]
        owners = np.searchsorted(shards.starts, np.arange(start, start + len(labels)), "right") - 1
        places: Any = range(len(labels))
        start += len(labels)
        if isinstance(labels, np.ndarray):
            places = np.unique(np.stack([owners, labels]), axis=1, return_index=True)[1].tolist()
        for place in places:
            numbers = np.atleast_1d([] if labels[place] is None else labels[place]).tolist()
            count = max(count, max(numbers, default=-1) + 1)
            by_shard[int(owners[place])] |= _named(numbers, texts[0][place] if texts else None)
    names: dict[int, tuple[str, int]] = {}
    for shard, pairs in by_shard.items():
        for number, name in sorted(pairs):
            known, owner = names.setdefault(number, (name, shard))
            # Text that varies within a file is no name of a class.
            if known != name and all(
                len(dict(by_shard[n])) == len(by_shard[n]) for n in (owner, shard)
            ):
                raise NumberingError(
                    f"Class {number} is {known!r} in {shards.files[owner].name}, but {name!r} in "
                    f"{shards.files[shard].name}. `tfreel pack` merges such files by class name."
                )
    return with_placeholders({n: name for n, (name, _) in names.items()}, count, len(shards))


def _named(numbers: list[int], text: Any) -> set[tuple[int, str]]:
    spelled = [text] if isinstance(text, str) else text or []
    pairs = zip(numbers, spelled, strict=True) if len(spelled) == len(numbers) else ()
    return {(number, name) for number, name in pairs if name and number >= 0}


def _may_disagree(schema: Schema, payloads: list[bytes]) -> bool:
    """Whether these records give one class number several names."""
    key, pairs = schema.class_key or "", set()
    names_key = getattr(schema.get(key), "names_key", None)
    for features in filter(None, map(parse, payloads)) if names_key else ():
        if (kind_of(features.get(key)), kind_of(features.get(names_key or ""))) == (
            "int64",
            "bytes",
        ):
            pairs |= _named(features[key].tolist(), features[names_key or ""])
    return len(dict(pairs)) < len(pairs)
