"""Learns from some records what their schema leaves open about their pictures."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from tfreel._errors import DataError, RecordLocation
from tfreel._images.masks import MaskValues
from tfreel._records.example import Features
from tfreel._schema.conventions import dense_field, is_dense_key, size_key_choices
from tfreel._schema.kinds import Field
from tfreel._schema.numbers import Array
from tfreel._schema.pictures import Image, Mask
from tfreel._schema.scales import Scale, common_scale
from tfreel._schema.schema import Schema

Example: TypeAlias = tuple[Features, RecordLocation]
Examples: TypeAlias = Callable[[], Iterable[Example]]  # from the first record on, and lazily

_FOR_SIZES, _FOR_MASKS, MOST_EXAMPLES = 16, 64, 1024


def _shapes(schema: Schema, key: str, examples: Examples) -> list[tuple[Any, Any]]:
    """Returns a field's shape beside the image's size, for the first records that have both."""
    found = []
    for example in itertools.islice(examples(), _FOR_SIZES):
        with contextlib.suppress(DataError):
            value, size = schema.read(key, *example), schema.picture_size(*example)
            found += [] if value is None or size is None else [(np.shape(value), tuple(size))]
    return found


def _as_dense(schema: Schema, key: str, field: Array, examples: Examples) -> Field:
    is_list = len(field.shape) == 1 and not field.shape_key and field.encoding == "values"
    is_candidate = is_dense_key(key) if is_list else len(field.shape) > 1 or field.shape_key
    if not is_candidate or np.dtype(field.dtype).kind not in "biuf" or field.encoding == "bfloat16":
        return field
    if not (found := _shapes(schema, key, examples)):
        return field
    size_keys: tuple[str, ...] = field._helper_keys()
    if is_list and len({shape[0] / np.prod(size) for shape, size in found}) == 1:
        # A flat list has no shape of its own, so it must be named as such a measurement is.
        channels, spare = divmod(found[0][0][0], int(np.prod(found[0][1])))
        found = [
            ((*size, channels)[: 2 + (channels > 1)], size)
            for _, size in found
            if channels and not spare
        ]
        size_keys = next(size_key_choices(key, next(iter(examples()))[0]), ())
    shapes = {shape for shape, _ in found}
    if len({shape[2:] for shape in shapes}) != 1 or any(
        shape[:2] != size or len(shape) > 3 for shape, size in found
    ):
        return field
    is_sized = bool(size_keys) or field.encoding == "tensor"
    if not is_sized and len(shapes) > 1:
        return field
    dense = dense_field(key, shape := shapes.pop(), field.dtype or "uint8", field.encoding)
    return replace(
        dense, shape=None if is_sized else shape, size_keys=size_keys, optional=field.optional
    )


def with_dense_fields(schema: Schema, examples: Examples) -> Schema:
    """Returns it with each array that has the image's height and width as a `Dense`."""
    if type(schema.get("image")) is not Image:
        return schema
    arrays = {
        k: f for k, f in schema.items() if isinstance(f, Array) and k not in schema.object_keys
    }
    return schema.with_fields(
        {**schema, **{k: _as_dense(schema, k, f, examples) for k, f in arrays.items()}}
    )


def _with_fill(schema: Schema, key: str, field: Mask, examples: Examples) -> Mask:
    values = MaskValues()
    for number, example in enumerate(itertools.islice(examples(), MOST_EXAMPLES)):
        if number >= _FOR_MASKS and not values.are_blank:
            break
        with contextlib.suppress(DataError):
            if (mask := schema.read(key, *example)) is not None:
                values.see(mask)
    is_wider = field.encoding == "encoded" and values.dtype == "uint16"
    dtype = "uint16" if is_wider else field.dtype
    return replace(
        field, dtype=dtype, fill=0 if values.are_black_and_white else values.fill_in(dtype)
    )


def settled(schema: Schema, examples: Examples, keys: Sequence[str] | None = None) -> Schema:
    """Returns it with its dense fields, and with a fill for each of these masks that has none."""
    schema = with_dense_fields(schema, examples)
    masks = {key: schema[key] for key in schema.keys_of(Mask) if keys is None or key in keys}
    open_ones = {k: f for k, f in masks.items() if isinstance(f, Mask) and f.fill is None}
    return schema.with_fields(
        {**schema, **{k: _with_fill(schema, k, f, examples) for k, f in open_ones.items()}}
    )


def find_scales(schema: Schema, keys: Sequence[str], examples: Examples) -> dict[str, Scale | None]:
    """Returns the scale of each further picture beside the first of these."""
    sizes = []
    for features, place in itertools.islice(examples(), _FOR_SIZES) if keys[1:] else ():
        with contextlib.suppress(DataError):
            stored = (key for key in keys if features.get(key) is not None)
            sizes.append({key: schema.picture_size(features, place, key) for key in stored})
    return {
        key: common_scale(
            ((own[key], own[keys[0]]) for own in sizes if own.get(key) and own.get(keys[0])),
            is_mask=isinstance(schema[key], Mask),
        )
        for key in keys[1:]
    }
