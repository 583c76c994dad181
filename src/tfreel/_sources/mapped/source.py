"""Runs a dataset's functions over its records, and notes only what they change."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tfreel import _native
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.description import KnownDescription
from tfreel._dataset.labels import label_key
from tfreel._dataset.preview import class_name
from tfreel._dataset.reader import RecordReader
from tfreel._errors import DataError, RecordLocation, UsageError
from tfreel._records.example import Features
from tfreel._records.scanner import HEADER_SIZE
from tfreel._schema.infer import infer_schema
from tfreel._schema.keypoints import Keypoints
from tfreel._schema.kinds import Label
from tfreel._schema.lazy_sample import LazySample, Originals
from tfreel._schema.schema import Schema
from tfreel._schema.spatial_kinds import Boxes, Image
from tfreel._sources.dicts import Examples, read_dicts
from tfreel._sources.mapped.storing import Misfit, class_numbers, features_for
from tfreel._sources.options import SourceOptions
from tfreel._sources.records import RecordSource, Stated, splits_of
from tfreel._sources.review import review
from tfreel._sources.source import Source
from tfreel._sources.spool import Spool
from tfreel._writing.values import encode_record, features_of

_MOST_NEW_CLASSES = 1_000_000


class _Outcome(NamedTuple):
    index_in_data: int
    features: Features
    place: RecordLocation
    originals: Originals
    result: Any


@dataclass(frozen=True, eq=False)
class PatchedReader(RecordReader):
    patches: Spool = field(default_factory=Spool)  # by index: new features, and keys that go

    def stored_row(self, index: int) -> int | None:
        return None if any(self.patches[index]) else self.row(index)

    def payload(self, index: int) -> tuple[bytes, RecordLocation]:
        (payload, place), (new, gone) = super().payload(index), self.patches[index]
        if new or gone:
            old = self.description.schema.parse(payload, place)
            features = {key: value for key, value in (old | new).items() if key not in gone}
            payload = encode_record(features)[HEADER_SIZE:-4]
        return payload, place


def _outcomes(data: Dataset, source: Source, splits: list[str | None]) -> Iterator[_Outcome]:
    reader, schema = reader_of(data), data.schema
    for index in range(len(data)):
        try:
            features, place = reader.features(index)

            def read(key: str, record: Any = (features, place)) -> Any:
                return schema.read(key, *record) if key in schema else record[0][key]

            originals = Originals(read)
            result: Any = LazySample.of(_keys_of(schema, features), schema.roles, originals)
            for function in reader.maps:
                result = function(result)
        except DataError as error:
            source.skip(f"record {index}", f"unreadable record: {error}", splits[index])
            continue
        yield _Outcome(index, features, place, originals, result)


def _keys_of(schema: Schema, features: Features) -> list[str]:
    return [*schema, *(k for k in features if k not in schema and k not in schema.helper_keys)]


class _Patcher:
    def __init__(self, data: Dataset) -> None:
        self._schema, self.classes = data.schema, list(data.classes or ())
        self._examples, self._gone = Examples(), dict[str, int]()
        self._count, self._is_resized = 0, False

    def _with_objects(self, changes: dict[str, Any], outcome: _Outcome) -> None:
        """The lists that a function has not touched lose the entries of the boxes that it drops."""
        key = self._schema.roles.get("boxes", "")
        boxes = self._schema.get(key)
        if not isinstance(boxes, Boxes):
            return
        old = list(map(tuple, outcome.originals[key].tolist()))
        new = list(map(tuple, np.reshape(changes.get(key, old), (-1, 4)).tolist()))
        is_subset = len(new) != len(old) and set(new) <= set(old) and len(set(old)) == len(old)
        names = getattr(self._schema.get("box_labels"), "names_key", None)
        for name in boxes.parallel:
            if name in changes or name not in outcome.result:
                values = changes.get(name)
            elif len(new) == len(old) or (name == names and self._schema.class_key in changes):
                continue
            elif (values := outcome.originals[name]) is not None and len(values) and is_subset:
                kept = [old.index(box) for box in new]
                values = changes[name] = (
                    values[kept] if isinstance(values, np.ndarray) else [values[i] for i in kept]
                )
            if values is not None and len(values) not in (0, len(new)):
                raise UsageError(
                    f"{outcome.place}: the function leaves {len(new)} boxes, but {len(values)} "
                    f"entries in {name!r}. Change that too, or remove it."
                )

    def patch(self, outcome: _Outcome) -> tuple[Features, list[str], dict[str, Any]]:
        """New features, the keys that go, and the changed values. Raises Misfit."""
        schema, old, result = self._schema, outcome.features, outcome.result
        keys = _keys_of(schema, old)
        if not isinstance(result, Mapping) or schema.payload != "Example":
            raise Misfit("the sample is no dict of its fields")
        changes = outcome.originals.changes_in(result, keys)
        changes = {k if k in keys else schema.roles.get(k, k): v for k, v in changes.items()}
        gone = [key for key in keys if key not in result and key not in changes]
        if lost := [
            k for k in gone if k in schema.roles.values() and k != schema.roles.get("caption")
        ]:
            raise Misfit(f"{lost[0]!r} is gone")
        self._with_objects(changes, outcome)
        image = schema.roles.get("image", "")
        size: Any
        size = was = (
            schema.picture_size(old, outcome.place) if changes.keys() - {schema.class_key} else None
        )
        if image in changes and (size := np.shape(changes[image])[:2]) != was:
            self._is_resized = True
            for key in (*schema.keys_of(Boxes), *schema.keys_of(Keypoints)):
                changes.setdefault(
                    key, outcome.originals[key]
                )  # as pixels, they stay where they are
        made = features_of({k: v for k, v in changes.items() if k not in schema and k != "split"})
        self._examples.see(made, encode_record(made))
        # Those that describe another field come first, so that it has the last word.
        for key in sorted(
            changes.keys() & dict(schema), key=lambda k: (k in schema.roles.values(), k)
        ):
            try:
                classes = self._classes_for(key, changes[key])
                made |= features_for(
                    key, schema[key], changes[key], old, size, classes, key == image
                )
            except Misfit as misfit:
                raise Misfit(f"{key!r} is not {misfit}") from None
        self._count += 1
        for key in gone:
            self._gone[key] = self._gone.get(key, 0) + 1
        return made, gone, changes

    def _classes_for(self, key: str, value: Any) -> list[str]:
        """A number past the known classes gets a class that is called by it."""
        if not isinstance(label := self._schema[key], Label):
            return []
        classes = self.classes if key == self._schema.class_key else list(label.names or ())
        count = int(class_numbers(label, value).max(initial=-1)) + 1
        if count > len(classes) + _MOST_NEW_CLASSES:
            raise Misfit("a class number")
        classes += map(str, range(len(classes), count))
        return classes

    def schema(self) -> Schema:
        fields = {}
        for key, own in self._schema.items():
            if (
                isinstance(own, Image)
                and self._is_resized
                and (own.size_keys or own.encoding == "encoded")
            ):
                own = replace(own, shape=None)
            if isinstance(own, Boxes):
                kept = (name for name in own.parallel if self._gone.get(name) != self._count)
                own = replace(own, parallel=tuple(kept))
            if self._gone.get(key) != self._count:
                fields[key] = replace(own, optional=own.optional or key in self._gone)
        if any(self._examples.payloads):
            fields |= infer_schema(self._examples.payloads, recognises=False)
        return Schema(fields, {r: key for r, key in self._schema.roles.items() if key in fields})


def _as_dicts(
    data: Dataset, outcomes: Iterator[_Outcome], splits: list[str | None]
) -> Iterator[Any]:
    """For functions that make samples of another kind. Images that they leave alone stay files."""
    schema, image = data.schema, data.schema.roles.get("image", "")
    is_file = getattr(schema.get(image), "encoding", None) == "encoded" and not schema.object_keys
    for index, features, _, originals, result in outcomes:
        if not isinstance(result, Mapping):
            yield result
            continue
        row = dict(result)
        keys = (key for key in ("image", image) if key in row and is_file)
        if (key := next(keys, None)) and not originals.changes_in({image: row[key]}, [image]):
            row[key] = features[image][0]
        for role in ("image", "label", "mask", "box_labels"):
            if role not in row and schema.roles.get(role) in row:
                row[role] = row.pop(schema.roles[role])
        if isinstance(label := row.get("label"), int | np.integer) and data.classes:
            row["label"] = class_name(data.classes, int(label)) if label >= 0 else None
        yield {"split": splits[index]} | row


def read_mapped(data: Dataset, options: SourceOptions) -> Source:
    source, splits, patcher = RecordSource(options), splits_of(data), _Patcher(data)
    outcomes = _outcomes(data, source, splits)
    patches, indices, stated = Spool(), list[int](), list[Stated]()
    name_key, class_key = data.schema.name_key, label_key(data.schema)
    for outcome in outcomes:
        try:
            if options.names_columns:
                raise Misfit
            made, gone, changes = patcher.patch(outcome)
        except Misfit as misfit:
            if not indices:
                return _read_as_dicts(data, itertools.chain([outcome], outcomes), source, splits)
            raise UsageError(
                f"{outcome.place}: after the function, {misfit}, unlike in the samples before it."
            ) from None
        name, label = (
            key and changes.get(key, outcome.originals[key]) for key in (name_key, class_key)
        )
        split = changes.get("split") if "split" not in data.schema else None
        label = None if label is None else np.asarray(label, np.int64)[()]
        stated.append(Stated(name, label, str(split) if split else splits[outcome.index_in_data]))
        patches.append((made, gone))
        indices.append(outcome.index_in_data)
        source.digest.update(repr(gone).encode() + _native.encode_record(made)[-4:])
    reader = reader_of(data)
    if indices:
        known = KnownDescription(
            reader.catalog, reader.shards, patcher.schema(), patcher.classes or None
        )
        rows = reader.rows_at(np.array(indices, np.int64))
        source.add_dataset(
            Dataset(PatchedReader(reader.shards, known, rows, patches=patches)), stated
        )
    source.has_merged_splits = True
    return source


def _read_as_dicts(
    data: Dataset, outcomes: Iterator[_Outcome], begun: Source, splits: list[str | None]
) -> Source:
    source = Source(begun.options)
    read_dicts(_as_dicts(data, outcomes, splits), source)
    if data.classes and source.class_names <= set(data.classes) and not source.has_boxes:
        source.class_order = data.classes if source.class_names else None
    source.skipped, source.has_merged_splits = begun.skipped + source.skipped, True
    review(source)
    return source
