"""Turns a user's values, one for each record, into columns over a dataset."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.columns import as_rows
from tfreel._dataset.description import KnownDescription
from tfreel._dataset.overlay import AddedColumn, Rows
from tfreel._dataset.reader import RecordReader
from tfreel._errors import UsageError
from tfreel._schema.kinds import Field, Misfit, Text
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image
from tfreel._schema.schema import Schema
from tfreel._schema.values import FieldFinder, field_for, numbers_field
from tfreel._text import count_of, listed, sorted_names, suggestion

_BY_MAP = "Make it in a function, with data.map, and pack the result."


def _plain(value: Any) -> Any:
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu()
    return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()


def _of_series(name: str, series: Any, rows: Rows) -> Any:
    """Values are taken by position, so an index that says otherwise is refused."""
    index = np.asarray(series.index)
    is_sorted = index.dtype.kind not in "iu" or (np.diff(index.astype(np.int64)) >= 0).all()
    if not is_sorted and not np.array_equal(index, rows):
        raise UsageError(
            f"{name} has been reordered, as its index shows. Give it .sort_index(), or "
            ".to_numpy() if its present order is the dataset's."
        )
    is_plain = isinstance(series.dtype, np.dtype) and series.dtype != object
    return series if is_plain else series.to_numpy(object, na_value=None).tolist()


def _as_array(name: str, given: Any, rows: Rows) -> NDArray[Any]:
    """Numbers of one shape become one array, and anything else an array of objects."""
    count = len(rows)
    if isinstance(given, str | bytes | Mapping | set) or not isinstance(given, Sized):
        raise UsageError(f"{name} takes a list or an array with one value for each record.")
    if len(given) != count:
        raise UsageError(
            f"{name} has {count_of(len(given), 'value')}, but the dataset has "
            f"{count_of(count, 'record')}. Give one for each, in the dataset's order."
        )
    if isinstance(given, np.memmap):
        return given
    is_series = hasattr(given, "sort_index") and hasattr(given, "dtype")
    values: Any = _of_series(name, given, rows) if is_series else _plain(given)
    if hasattr(values, "__array__") and not np.ma.is_masked(values):
        if (array := np.array(np.asarray(values))).dtype.kind in "biufc":
            return array
        values = array.astype(str) if array.dtype.kind in "mM" else array
    entries = values.tolist() if isinstance(values, np.ndarray) else list(map(_plain, values))
    kinds = set(map(type, entries))
    if {str, float} <= kinds:  # pandas writes NaN for a text that is missing
        entries = [None if type(own) is float and own != own else own for own in entries]
    if kinds <= {int, float, bool} or all(issubclass(k, np.number | np.bool_) for k in kinds):
        if (array := np.array(entries)).dtype != object and (
            len(kinds) < 2 or array.tolist() == entries
        ):
            return array
    elif kinds <= {np.ndarray} and len({(own.shape, own.dtype) for own in entries}) == 1:
        return np.stack(entries)
    return np.fromiter(entries, object, count)


def _field(key: str, values: NDArray[Any], reader: RecordReader) -> Field:
    schema = reader.description.schema

    def size() -> Any:
        return schema.picture_size(*reader.features(0))

    kinds = set(map(type, values)) if values.dtype == object else None
    first = field_for(key, values[0], size) if len(values) else None
    if isinstance(getattr(first, "item", first), Image):
        raise UsageError(f"{key} holds pictures, which have to move with the image. {_BY_MAP}")
    if kinds is None:
        return replace(numbers_field(key, values.shape[1:], values.dtype.name), shape_key=None)
    if kinds <= {str, type(None)}:
        return Text(optional=type(None) in kinds)
    finder = FieldFinder()
    for index, value in enumerate(values):
        finder.see({key: value}, f"Value {index}")
    found = finder.fields()[key]
    # Python's floats are kept whole, though a narrower type would print the same.
    if isinstance(found, Array) and float in kinds and found.shape == ():
        return replace(numbers_field(key, (), "float64"), optional=found.optional)
    return found


def _class_numbers(values: NDArray[Any], field: Label, classes: list[str]) -> NDArray[Any]:
    numbers: dict[Any, int] = {None: -1} | {name: n for n, name in enumerate(classes)}

    def number(label: Any) -> int:
        if isinstance(label, str | None) and label in numbers:
            return numbers[label]
        if isinstance(label, float) and label != label:
            return -1
        is_whole = isinstance(label, int | float | np.number) and float(label).is_integer()
        if is_whole and label >= -1 and (label < len(classes) or not classes):
            return int(label)
        raise UsageError(
            f"label: {label!r:.60} is no class.{suggestion(str(label), classes)} Give numbers "
            f"from 0 to {len(classes) - 1}, or names: {listed(classes)}."
        )

    if field.multiple:
        if values.dtype != object and values.shape[1:] == (len(classes),) and values.max() <= 1:
            values = np.fromiter(map(np.flatnonzero, values), object, len(values))
        lists: Any = ([] if own is None else np.atleast_1d(own).tolist() for own in values)
        found = (np.array(list(map(number, own)), np.int64) for own in lists)
        return np.fromiter(found, object, len(values))
    return np.fromiter(map(number, values.tolist()), np.int64, len(values))


def _classes_in(values: NDArray[Any], schema: Schema) -> list[str] | None:
    """For a dataset's first labels. Returns None if they are a target of another kind."""
    known = [value for value in values.tolist() if value is not None]
    if (kinds := set(map(type, known))) not in ({str}, {int}):
        return None
    if schema.class_key:
        raise UsageError(
            "The dataset's classes are those of its objects or masks, so a label cannot bring "
            "its own. Call the column otherwise."
        )
    return sorted_names(set(known)) if kinds == {str} else list(map(str, range(max(known) + 1)))


def _key_for(name: str, schema: Schema) -> str:
    key = schema.key_of(name) if name in schema else name
    field = schema.get(key)
    is_spatial = key in schema.object_keys or key == schema.roles.get("boxes")
    if (
        is_spatial
        or key == schema.roles.get("image")
        or isinstance(getattr(field, "item", field), Image)
    ):
        raise UsageError(f"{name} moves with the image, so no column replaces it. {_BY_MAP}")
    is_taken = key in schema.describing or key in schema.helper_keys
    if is_taken or key == getattr(schema.get("label"), "names_key", None) or key[:1] in "_\0":
        raise UsageError(f"{name!r} is a name that the dataset needs. Call the column otherwise.")
    return key


def _check_repeats(name: str, values: NDArray[Any], firsts: NDArray[Any]) -> None:
    """`firsts` has, for each index, the first one of the same record."""
    for index in np.flatnonzero(firsts != np.arange(len(firsts))).tolist():
        a, b = np.asarray(values[firsts[index]]), np.asarray(values[index])
        if not np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f"):
            raise UsageError(
                f"{name} has two values, at {firsts[index]} and {index}, for a record that the "
                "subset holds twice. Add the column first, and take the subset then."
            )


def with_columns(reader: RecordReader, given: Mapping[str, Any]) -> RecordReader:
    schema, classes = reader.description.schema, reader.description.classes
    if reader.maps or reader.mixture:
        step = "map" if reader.maps else "mix"
        raise UsageError(f"Call with_columns first, and {step} afterwards.")
    if schema.payload != "Example":
        raise UsageError("Columns are added to Examples, which these records are not.")
    own_rows = as_rows(reader.rows)
    rows, places, back = np.unique(own_rows, return_index=True, return_inverse=True)
    columns, roles = [], dict(schema.roles)
    for name, own in given.items():
        key, values = _key_for(name, schema), _as_array(name, own, own_rows)
        field, kinds = schema.get(key), values.dtype.kind
        if name == "label" and field is None and (found := _classes_in(values, schema)) is not None:
            field, classes = Label(), found
        roles |= {"label": key} if name == "label" else {}
        if isinstance(field, Label):
            own_classes = list(field.names or classes or ())
            values = _class_numbers(values, field, own_classes)
            field = replace(field, names=tuple(own_classes) if own_classes else field.names)
        else:
            field = _field(key, values, reader)
        _check_repeats(name, values, places[back])
        columns.append(column := AddedColumn(key, field, rows, places, values))
        try:
            _ = len(values) and column.features(
                int(np.argmax(values)) if kinds in "iu" and values.ndim == 1 else 0
            )
        except Misfit as misfit:
            raise UsageError(f"{name} takes {misfit}.") from None
    fields = {**schema.fields, **{column.key: column.field for column in columns}}
    schema = Schema(fields, roles, schema.payload, schema.describing)
    shards = reader.shards.with_overlay(reader.shards.overlay.replaced(columns))
    description = KnownDescription(reader.catalog, shards, schema, classes)
    return replace(reader, shards=shards, description=description)
