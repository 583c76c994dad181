"""Reads one field of many records in the core, where its kind allows that."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._dataset.shards import Rows, ShardSet
from tfreel._errors import DataError
from tfreel._native import ColumnKind
from tfreel._schema.kinds import Bytes, Field, Text
from tfreel._schema.numbers import Array, Label, is_exact
from tfreel._schema.pictures import Image
from tfreel._schema.schema import Schema
from tfreel._threads import ordered_map, spans

_CHUNK_BYTES = 16 << 20
_CHUNK_ROWS = 16384


@dataclass(frozen=True)
class NativeColumn:
    key: str
    spec: _native.Column
    shape: tuple[int, ...] = ()
    stored: str | None = None  # the type that the core writes; None for byte strings
    field: Field | None = None  # set if the values need converting afterwards

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.stored).itemsize if self.stored else 0

    def view(self, memory: NDArray[np.uint8], rows: int) -> NDArray[Any]:
        used = memory[: rows * self.row_bytes]
        return used.view(self.stored).reshape(rows, *self.shape) if self.stored else used

    def values(self, job: _native.Job, position: int, output: NDArray[Any]) -> Any:
        """An array or a list. None if some value does not fit the field."""
        if self.stored:
            return output.astype(np.int64) if self.field else output
        strings = job.strings(position)
        try:
            if isinstance(self.field, Label):
                return np.array([self.field._numbers[name] for name in strings], np.int64)
            return [string.decode() for string in strings] if self.field else strings
        except (KeyError, UnicodeDecodeError):
            return None


def native_column(key: str, field: Field) -> NativeColumn | None:
    def column(kind: ColumnKind, stored: str | None, shape: Any, convert: bool) -> NativeColumn:
        size = math.prod(shape) * np.dtype(stored).itemsize if stored else 0
        return NativeColumn(
            key, _native.Column(key, kind, size), shape, stored, field if convert else None
        )

    if field.optional or not key.isprintable():
        return None
    if isinstance(field, Text | Bytes):
        return column(ColumnKind.BYTES, None, (), isinstance(field, Text))
    if isinstance(field, Label) and not field.multiple:
        if field.dtype == "str":
            return column(ColumnKind.BYTES, None, (), True)
        is_raw = field.dtype != "int64"
        return column(
            ColumnKind.FIXED_BYTES if is_raw else ColumnKind.INTS, field.dtype, (), is_raw
        )
    if isinstance(field, Array) and None not in field.shape and not field.shape_key:
        if field.encoding == "raw":
            return column(ColumnKind.FIXED_BYTES, field.dtype or "uint8", field.shape, False)
        kind = {"int64": ColumnKind.INTS, "float32": ColumnKind.FLOATS}.get(field.dtype or "")
        if kind is not None and field.encoding == "values":
            return column(kind, field.dtype, field.shape, False)
    return None


def _read_chunk(
    shards: ShardSet, schema: Schema, keys: Sequence[str], rows: Rows, skips_faults: bool
) -> list[Any]:
    first, needed = int(rows[0]), [name for key in keys for name in schema.features_of(key)]
    is_remote = shards.has_copies and not shards.table.is_attached(shards.table.shard_of(first))
    if shards.has_made_records or (is_remote and shards.outline(first, needed)):
        return _read_one_by_one(shards, schema, keys, rows, skips_faults, None)
    natives = [native_column(key, schema[key]) for key in keys if schema.payload != "other"]
    columns = [column for column in natives if column]
    is_native = len(columns) == len(keys)
    columns = columns if is_native else []
    outputs = [c.view(np.empty(len(rows) * c.row_bytes, np.uint8), len(rows)) for c in columns]
    program = _native.Program([column.spec for column in columns], keep_payloads=not is_native)
    shards.require(rows)
    job = _native.Job(program, shards.table, rows, None, outputs)
    shards.overlay.amend(job, rows, [column.key for column in columns])
    job.run()
    shards.check_unchanged(rows)
    if is_native and not job.failures:
        found = [column.values(job, i, outputs[i]) for i, column in enumerate(columns)]
        if all(values is not None for values in found):
            return found
    return _read_one_by_one(shards, schema, keys, rows, skips_faults, None if is_native else job)


def _read_one_by_one(
    shards: ShardSet,
    schema: Schema,
    keys: Sequence[str],
    rows: Rows,
    skips_faults: bool,
    job: _native.Job | None,
) -> list[Any]:
    """`job` has kept the payloads."""
    found: list[Any] = [[] for _ in keys]
    needed = [name for key in keys for name in schema.features_of(key)]
    for i, row in enumerate(rows.tolist()):
        try:
            is_kept = job and not job.failed(i)
            payload = shards.as_read(row, job.payload(i)) if job and is_kept else None
            payload = payload or shards.outline(row, needed) or shards.payload(row)[0]
            place = shards.place(row)
            features = schema.parse(payload, place)
            values = [schema.read(key, features, place) for key in keys]
        except DataError:
            if not skips_faults:
                raise
            values = [None] * len(keys)
        for column_values, value in zip(found, values, strict=True):
            column_values.append(value)
    return found


def read_columns(
    shards: ShardSet,
    schema: Schema,
    keys: Sequence[str],
    rows: range | Rows,
    *,
    skips_faults: bool = False,
) -> Iterator[list[Any]]:
    """Chunk by chunk, an array or list for each key. Images come as they are stored."""
    for key in keys:
        field = schema[key]
        if isinstance(field, Image):
            stored = Array(dtype=field.dtype) if field.encoding == "values" else Bytes()
            schema = schema.with_field(key, replace(stored, optional=field.optional))
    length = min(_CHUNK_ROWS, _CHUNK_BYTES // shards.mean_record_size + 1)
    length = _CHUNK_ROWS if set(keys) <= set(shards.overlay.keys) else length

    def read(span: range) -> list[Any]:
        own = as_rows(rows[span.start : span.stop])
        found = {key: shards.overlay.values(key, own) for key in keys}
        if stored := [key for key in keys if found[key] is None]:
            found |= zip(
                stored, _read_chunk(shards, schema, stored, own, skips_faults), strict=True
            )
        return [found[key] for key in keys]

    return ordered_map(read, spans(len(rows), length))


def as_rows(rows: range | Rows) -> Rows:
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step, dtype=np.int64)
    return np.ascontiguousarray(rows)


def compact(rows: Rows) -> range | Rows:
    """A range, if they are one."""
    return range(rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else rows


def is_regular(field: Field) -> bool:
    """Whether every record gives numbers of one shape."""
    if isinstance(field, Label):
        return not field.multiple and not field.optional
    return isinstance(field, Array) and None not in field.shape and not field.optional


def join(field: Field, chunks: list[Any]) -> NDArray[Any]:
    if is_regular(field):
        dtype = "int64" if isinstance(field, Label) else getattr(field, "dtype", None)
        empty = np.empty((0, *getattr(field, "shape", ())), dtype)
        return np.concatenate([empty, *(np.asarray(chunk, dtype) for chunk in chunks)])
    values = np.fromiter((value for chunk in chunks for value in chunk), object)
    is_number = isinstance(field, Array) and field.shape == ()
    return _with_gaps(values, getattr(field, "dtype", None)) if is_number else values


def _with_gaps(values: NDArray[Any], dtype: str | None = None) -> NDArray[Any]:
    """A missing number is NaN, unless a float would round one of the others."""
    is_known = np.not_equal(values, np.array(None))
    known = np.array(values[is_known].tolist(), dtype)
    if is_known.all():
        return known
    if known.dtype.kind in "iu" and not is_exact(known.astype(np.float64), known):
        return values
    filled = np.full(len(values), np.nan, known.dtype if known.dtype.kind in "fc" else np.float64)
    filled[is_known] = known
    return filled


def as_column(values: list[Any]) -> NDArray[Any]:
    """One array if the values are numbers of one shape, and otherwise an array of objects."""
    are_numbers = all(isinstance(value, int | float | np.number | np.ndarray) for value in values)
    if are_numbers and len({np.shape(value) for value in values}) < 2:
        return np.array(values)
    objects = np.fromiter(values, object, len(values))
    are_scalars = all(isinstance(value, int | float | np.number | None) for value in values)
    return _with_gaps(objects) if are_scalars else objects
