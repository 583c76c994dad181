"""Runs a dataset's functions over its records, and notes only what they change."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.labels import label_key
from tfreel._dataset.preview import class_name
from tfreel._edits.apply import Apply
from tfreel._errors import DataError, UsageError
from tfreel._schema.kinds import Misfit
from tfreel._schema.label_maps import reserves_zero
from tfreel._schema.lazy_sample import Originals
from tfreel._schema.record import Record
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.detect.review import review
from tfreel._sources.dicts import read_dicts
from tfreel._sources.items import Item
from tfreel._sources.log import Log
from tfreel._sources.options import SourceOptions
from tfreel._sources.records import (
    StoredRecords,
    settled_schema,
    source_of,
    splits_by_index,
    stored_item,
)
from tfreel._sources.source import Source
from tfreel._sources.spool import Spool


class _Outcome(NamedTuple):
    index_in_data: int
    split: str | None
    record: Record
    originals: Originals
    result: Any


def _outcomes(data: Dataset, log: Log) -> Iterator[_Outcome]:
    reader = reader_of(data)
    for index, split in enumerate(splits_by_index(data)):
        try:
            record = reader.record(index)
            result, originals = reader.mapped(record)
        except DataError as error:
            log.skip(f"record {index}", f"unreadable record: {error}", split)
        else:
            yield _Outcome(index, split, record, originals, result)


def _item(outcome: _Outcome, apply: Apply) -> Item:
    """Raises Misfit if the result is not a sample of the record's own kind."""
    index, split, record, originals, result = outcome
    schema, keys = record.schema, list(record)
    if not isinstance(result, Mapping) or schema.payload != "Example":
        raise Misfit("the sample is no dict of its fields")
    changes = originals.changes_in(result, keys)
    changes = {k if k in keys else schema.roles.get(k, k): v for k, v in changes.items()}
    difference = apply.patch(record, result, changes)
    after = record.remade(schema, {}, record.stored | difference.features)
    name, label = (
        key and (changes[key] if key in changes else after[key])
        for key in (schema.name_key, label_key(schema))
    )
    if "split" not in schema and changes.get("split"):
        split = str(changes["split"])
    label = None if label is None else np.asarray(label, np.int64)[()]
    return stored_item(index, name, label, split, apply.classes)._replace(fields=tuple(difference))


def _as_dict(data: Dataset, outcome: _Outcome) -> Any:
    """For functions that make samples of another kind. Images that they leave alone stay files."""
    schema, image = data.schema, data.schema.roles.get("image", "")
    if not isinstance(outcome.result, Mapping):
        return outcome.result
    row = dict(outcome.result)
    is_file = getattr(schema.get(image), "encoding", None) == "encoded" and not schema.object_keys
    key = next((key for key in ("image", image) if key in row and is_file), None)
    if key and not outcome.originals.changes_in({image: row[key]}, [image]):
        row[key] = outcome.record.held(image)
    for role in ("image", "label", "mask", "box_labels"):
        if role not in row and schema.roles.get(role) in row:
            row[role] = row.pop(schema.roles[role])
    if isinstance(label := row.get("label"), int | np.integer) and data.classes:
        row["label"] = class_name(data.classes, int(label)) if label >= 0 else None
    if "box_labels" in row and data.classes and np.asarray(row["box_labels"]).dtype.kind in "iu":
        row["box_labels"] = [class_name(data.classes, int(n)) for n in row["box_labels"]]
    return {"split": outcome.split} | row


def _read_as_dicts(
    data: Dataset, outcomes: Iterator[_Outcome], options: SourceOptions, log: Log
) -> Source:
    source = SourceBuilder(options)
    read_dicts(map(partial(_as_dict, data), outcomes), source)
    if data.classes and source.class_names and source.class_names <= set(data.classes):
        source.class_order = data.classes[reserves_zero(data.schema.class_key, data.classes) :]
    review(source)
    found = replace(source.finish(), is_one_dataset=True)
    log.add(source.log)
    return found


def read_mapped(data: Dataset, options: SourceOptions, log: Log) -> Source:
    apply, items, outcomes = (
        Apply(settled_schema(data), data.classes),
        Spool(),
        _outcomes(data, log),
    )
    for outcome in outcomes:
        try:
            if options.names_columns:
                raise Misfit
            items.append(tuple(_item(outcome, apply)))
        except Misfit as misfit:
            if not len(items):
                return _read_as_dicts(data, itertools.chain([outcome], outcomes), options, log)
            raise UsageError(
                f"{outcome.record.place}: after the function, {misfit}, unlike in the samples "
                "before it."
            ) from None
    part = StoredRecords(Dataset(replace(reader_of(data), maps=())), apply.schema, apply.classes)
    return source_of([part], map(Item._make, items), is_one=True)
