"""Writes TensorFlow code that reads a given dataset."""

import glob
import os
import re

from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._schema.boxes import Boxes
from tfreel._schema.kinds import Field, Sequence
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image
from tfreel._schema.schema import Schema
from tfreel._storage import Local

_TYPES = {"int64": "tf.int64", "float32": "tf.float32", "bytes": "tf.string"}
_MOST_NAMED_FILES = 4


def _stored_type(field: Field) -> str | None:
    if isinstance(field, Sequence):
        return _stored_type(field.item) if field.item else None
    if isinstance(field, Label):
        return _TYPES["int64" if field.dtype == "int64" else "bytes"]
    if isinstance(field, Array | Image) and field.encoding == "values":
        return _TYPES["float32" if "float" in (field.dtype or "") else "int64"]
    return _TYPES["bytes"]


def _is_list(field: Field) -> bool:
    if isinstance(field, Array | Image) and field.encoding == "values":
        return field.optional or isinstance(field, Image) or None in field.shape
    return field.optional or isinstance(field, Sequence) or getattr(field, "multiple", False)


def _spec(field: Field, stored: str) -> str:
    if _is_list(field):
        return f"tf.io.RaggedFeature({stored})"
    shape = list(field.shape) if isinstance(field, Array) and field.encoding == "values" else []
    return f"tf.io.FixedLenFeature({shape}, {stored})"


def _image_shape(field: Image) -> str:
    channels = field.channels or 1
    if field.shape or not field.size_keys:
        height, width = (field.shape or (-1, -1))[:2]
    elif len(field.size_keys) == 1:
        return f"record[{field.size_keys[0]!r}]"
    else:
        height, width = (f"record[{key!r}]" for key in field.size_keys)  # type: ignore[assignment]
    return (
        f"[{channels}, {height}, {width}]"
        if field.layout == "chw"
        else f"[{height}, {width}, {channels}]"
    )


def _decoding(key: str, field: Field) -> str | None:
    value = f"record[{key!r}]"
    if field.optional or not isinstance(field, Label | Array | Image):
        return None
    dtype = getattr(field, "dtype", None)
    if isinstance(field, Label):
        return None if dtype in ("int64", "str") else f"tf.io.decode_raw({value}, tf.{dtype})[0]"
    assert isinstance(field, Array | Image)
    if field.encoding == "tensor":
        return f"tf.io.parse_tensor({value}, tf.{'string' if dtype == 'object' else dtype})"
    if isinstance(field, Array):
        shape = (
            f"record[{field.shape_key!r}]"
            if field.shape_key
            else [side or -1 for side in field.shape]
        )
        stored = {"raw": dtype, "bfloat16": "bfloat16"}.get(field.encoding or "")
        return stored and f"tf.reshape(tf.io.decode_raw({value}, tf.{stored}), {shape})"
    if field.encoding == "float_png":
        return f"tf.bitcast(tf.io.decode_png({value}, 4), tf.float32)[..., None]"
    if field.encoding == "encoded":
        channels = field.channels or (3 if type(field) is Image else 1)
        if dtype == "uint16":
            return f"tf.io.decode_png({value}, {channels}, tf.uint16)"
        return f"tf.io.decode_image({value}, {channels}, tf.{dtype}, expand_animations=False)"
    if field.encoding == "base64":
        for usual, web_safe in (("[+]", "-"), ("/", "_")):  # TensorFlow knows only the second
            value = f"tf.strings.regex_replace({value}, {usual!r}, {web_safe!r})"
        value = f"tf.io.decode_base64({value})"
    flat = value if field.encoding == "values" else f"tf.io.decode_raw({value}, tf.{dtype})"
    pixels = f"tf.reshape({flat}, {_image_shape(field)})"
    return f"tf.transpose({pixels}, [1, 2, 0])" if field.layout == "chw" else pixels


def _files(data: Dataset) -> str:
    first, last = (reader_of(data).shard_of(i) for i in (0, len(data) - 1))
    files = reader_of(data).shards.files[first : last + 1]
    names = [file.name for file in files]
    if len(names) > _MOST_NAMED_FILES and isinstance(files[0].location, Local):
        start, end = (
            os.path.commonprefix(names),
            os.path.commonprefix([n[::-1] for n in names])[::-1],
        )
        pattern = f"{start.rstrip('0123456789')}*{end}"
        if not re.search(r"[\[\]?\\]", pattern) and sorted(glob.glob(pattern)) == sorted(names):
            return f"sorted(tf.io.gfile.glob({pattern!r}))"
    return repr(names)


def _parser(schema: Schema, steps: set[str]) -> list[str]:
    stored = {
        key: _stored_type(field) for key, field in schema.items() if not isinstance(field, Boxes)
    }
    specs = {key: _spec(schema[key], kind) for key, kind in stored.items() if kind}
    for field in schema.values():
        for key in (getattr(field, "shape_key", None), *getattr(field, "size_keys", ())):
            if key and key not in specs:
                specs[key] = "tf.io.RaggedFeature(tf.int64)"

    def table(name: str, keys: list[str]) -> list[str]:
        return [f"{name} = {{", *(f"    {key!r}: {specs[key]}," for key in keys), "}"]

    lines = table("features", [key for key in specs if key not in steps])
    if schema.payload == "SequenceExample":
        lines += table("feature_lists", [key for key in specs if key in steps])
        call = [
            "    record, lists = tf.io.parse_single_sequence_example(",
            "        payload, features, feature_lists",
            "    )",
            "    record.update(lists)",
        ]
    else:
        call = ["    record = tf.io.parse_single_example(payload, features)"]
    decodings = [
        f"    record[{k!r}] = {code}" for k, f in schema.items() if (code := _decoding(k, f))
    ]
    return [*lines, "", "def parse(payload):", *call, *decodings, "    return record", ""]


def tensorflow_code(data: Dataset, schema: Schema, steps: set[str]) -> str:
    """`steps` are the keys that are a SequenceExample's feature lists."""
    shards = reader_of(data).shards
    if shards.has_made_records or shards.translations or shards.overlay:
        return "# TensorFlow reads this once `tfreel pack` has written it as TFRecords."
    compression = reader_of(data).shards.files[reader_of(data).shard_of(0)].compression
    option = "" if compression == "none" else f", compression_type={compression.upper()!r}"
    reader = f"dataset = tf.data.TFRecordDataset(files{option})"
    lines = ["import tensorflow as tf", "", f"files = {_files(data)}"]
    if schema.payload == "other" or not schema:
        return "\n".join([*lines, f"{reader}  # the payloads, as bytes"])
    return "\n".join([*lines, *_parser(schema, steps), f"{reader}.map(parse, tf.data.AUTOTUNE)"])
