"""Finds each field's kind from a sample of records."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tfreel._errors import ImageError, RecordLocation, UsageError
from tfreel._images.probe import ImageInfo, format_of, probe
from tfreel._images.shapes import likely_dtype
from tfreel._records.example import Features, PayloadKind, kind_of, parse, payload_kind
from tfreel._records.tensor import parse_tensor
from tfreel._schema import conventions
from tfreel._schema.boxes import Boxes
from tfreel._schema.describing import find_describing
from tfreel._schema.keypoints import Keypoints
from tfreel._schema.kinds import JSON, Bytes, Field, Json, Sequence, Text, is_blank
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Dense, Image, Mask
from tfreel._schema.schema import Schema
from tfreel._schema.settling import with_dense_fields

_UNPLACED = RecordLocation("a record", 0, None)
SAMPLE_RECORDS = 256
SAMPLE_BYTES = 16 << 20
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f]")
_BASE64 = re.compile(rb"[A-Za-z0-9+/_\-\r\n]+={0,2}\s*")
_DTYPE_NAME = re.compile(rb"u?int(8|16|32|64)|float(16|32|64)|complex(64|128)|bool")


def _is_text(data: bytes) -> bool:
    try:
        return not _CONTROL.search(data.decode())
    except UnicodeDecodeError:
        return False


def _probe(data: bytes) -> ImageInfo | None:
    try:
        return probe(data)
    except ImageError:
        return None


def _common_shape(shapes: Iterable[tuple[int, ...]]) -> tuple[int | None, ...]:
    distinct = set(shapes)
    if len({len(shape) for shape in distinct}) != 1:
        return (None,)
    return tuple(
        sides[0] if len(set(sides)) == 1 else None for sides in zip(*distinct, strict=True)
    )


def is_picture(shape: tuple[int | None, ...], dtype: str, key: str) -> bool:
    is_named = conventions.is_image_key(key) or conventions.is_mask_key(key)
    if dtype == "uint8" and len(shape) == 3 and shape[2] in (1, 3, 4):
        return True
    # Bands come last, and are not the largest side.
    has_bands = (
        len(shape) == 3 and shape[2] and shape[2] <= max(4, *(s or 1 << 30 for s in shape[:2]))
    )
    return is_named and bool(has_bands or len(shape) == 2) and np.dtype(dtype).kind in "uif"


def encoded_field(key: str, values: list[bytes], records: list[Features]) -> Field | None:
    # A few broken files do not stop a field from being images; reading them will say so.
    if 2 * sum(format_of(value) is not None for value in values) < len(values):
        return None
    infos = [info for info in map(_probe, values) if info]
    is_named = (
        conventions.is_image_key(key)
        or conventions.is_mask_key(key)
        or conventions.is_dense_key(key)
    )
    if not is_named and any(info.format == "npy" for info in infos):
        return None  # which may hold any matrix
    if bands := next((info for info in infos if info.header), None):
        return Image(channels=bands.channels * bands.pages, dtype=bands.dtype, encoding="encoded")
    if not infos and not conventions.is_image_key(key):
        return None
    if conventions.is_mask_key(key) and all(_is_indexed(value) for value in values):
        return Mask(encoding="encoded")
    stated = {count for record in records if (count := conventions.stated_channels(key, record))}
    if infos and all(info.has_alpha for info in infos) and stated <= {4}:
        channels = 4
    else:
        channels = 1 if infos and all(info.colours == 1 for info in infos) and stated <= {1} else 3
    is_deep = any(info.bits > 8 for info in infos)
    return Image(channels=channels, dtype="uint16" if is_deep else "uint8", encoding="encoded")


def _is_indexed(data: bytes) -> bool:
    return format_of(data) == "png" and data[25:26] in (b"\0", b"\3")


def _self_described(key: str, records: list[Features]) -> Field | None:
    """Raw bytes with `key/shape` and `key/dtype` beside them, as Writer stores an array."""
    shape_key, dtype_key = f"{key}/shape", f"{key}/dtype"
    if all(kind_of(r.get(dtype_key)) == "bytes" and r[dtype_key] == [JSON] for r in records):
        return Json()
    found = {(kind_of(r.get(shape_key)), kind_of(r.get(dtype_key))) for r in records}
    if found != {("int64", "bytes")}:
        return None
    names = {name for record in records for name in record[dtype_key]}
    if len(names) != 1 or not _DTYPE_NAME.fullmatch(name := names.pop()):
        return None
    shape = _common_shape(tuple(record[shape_key].tolist()) for record in records)
    dtype = name.decode()
    if len(shape) == 2 and conventions.is_mask_key(key) and dtype[0] in "ui":
        return Mask(dtype=dtype, encoding="raw", size_keys=(shape_key,))
    if is_picture(shape, dtype, key):
        channels = shape[2] if len(shape) == 3 else 1
        return Image(channels=channels, dtype=dtype, encoding="raw", size_keys=(shape_key,))
    return Array(shape, dtype, "raw", shape_key=shape_key if shape else None)


def _base64_channels(key: str, records: list[Features], sizes: list[Any]) -> int | None:
    """Three channels in base64 take as many bytes as four raw ones, so this is asked first."""
    values = [record[key][0].rstrip(b"=") for record in records]
    if not all(_BASE64.fullmatch(value) for value in values):
        return None
    found = {len(v) * 3 // 4 / (s[0] * s[1]) for v, s in zip(values, sizes, strict=True)}
    stated = conventions.stated_channels(key, records[0])
    return next((n for n in (1, 3, 4) if found == {n} and stated in (None, n)), None)


def _sized_by(size_keys: tuple[str, ...], key: str, records: list[Features]) -> Field | None:
    """Pixels whose count agrees with these size features in every record."""
    sizes = [size for record in records if (size := conventions.stated_size(size_keys, record))]
    if len(sizes) < len(records):
        return None
    layout = "hwc"
    if all(len(size) == 3 and size[0] in (1, 3, 4) and size[2] > 4 for size in sizes):
        layout, sizes = "chw", [(*size[1:], size[0]) for size in sizes]
    is_bytes = isinstance(records[0][key], list)
    if is_bytes and (channels := _base64_channels(key, records, sizes)):
        return Image(None, channels, layout, "uint8", "base64", size_keys)
    values = [record[key][0] if is_bytes else record[key] for record in records]
    is_named = conventions.is_image_key(key) or conventions.is_mask_key(key)
    if not is_named and (not is_bytes or max(map(len, values)) < 12):
        return None
    per_pixel = {len(v) / (size[0] * size[1]) for v, size in zip(values, sizes, strict=True)}
    if per_pixel == {1, 3}:  # some grey pictures among colour ones
        per_pixel = {3}
    if len(per_pixel) != 1 or not float(max(per_pixel)).is_integer():
        return None
    channels = int(per_pixel.pop())
    if conventions.is_mask_key(key) and channels == 1 and is_bytes:
        return Mask(encoding="raw", size_keys=size_keys)
    stated = sizes[0][2] if len(sizes[0]) == 3 else conventions.stated_channels(key, records[0])
    if stated and channels % stated:
        stated = None  # some converters write 3 whatever they store
    # More bytes than channels mean a wider type. Which one is left to the user.
    if channels == 2 or channels not in ((stated,) if stated else (1, 3, 4)):
        return None
    if not is_bytes:
        return Image(None, channels, layout, str(values[0].dtype), "values", size_keys)
    if channels == 4 and not stated and likely_dtype(values[:8]) != "uint8":
        return None  # one float32 takes as much room as red, green, blue and alpha
    return Image(None, channels, layout, "uint8", "raw", size_keys)


def _sized(key: str, records: list[Features]) -> Field | None:
    choices = (
        () if conventions.is_object_key(key) else conventions.size_key_choices(key, records[0])
    )
    return next(filter(None, (_sized_by(keys, key, records) for keys in choices)), None)


def _tensors(key: str, values: list[bytes]) -> Field | None:
    if not values or any(parse_tensor(value) is None for value in values[:32]):
        return None
    tensors = (tensor for tensor in map(parse_tensor, values) if tensor is not None)
    shapes, dtypes = zip(*((tensor.shape, tensor.dtype.name) for tensor in tensors), strict=True)
    shape, dtype = _common_shape(shapes), dtypes[0]
    if not is_picture(shape, dtype, key):
        return Array(shape, dtype, "tensor")
    kind = Mask if conventions.is_mask_key(key) and len(shape) == 2 else Image
    return kind(channels=(*shape, 1)[2], dtype=dtype, encoding="tensor")


def _of_bytes(key: str, values: list[bytes], records: list[Features]) -> Field:
    filled = [value for value in values if value]
    if values and not filled and key == "image/encoded":
        return Image(channels=3, encoding="encoded", optional=True)
    if filled and (image := encoded_field(key, filled, records)):
        return replace(image, optional=len(filled) < len(values))
    if tensors := _tensors(key, values):
        return tensors
    # Bright, flat pixels can pass for text, but text is seldom long and always of one length.
    is_uniform = len({len(value) for value in values}) == 1 and len(values[0]) >= 64
    is_pixels = is_uniform and conventions.is_image_key(key) and not _BASE64.fullmatch(values[0])
    return Text() if not is_pixels and all(map(_is_text, values)) else Bytes()


def _of_values(key: str, values: list[Any], records: list[Features], is_list: bool) -> Field:
    """`values` are the stored features, None included."""
    present = [value for value in values if value is not None]
    kinds = {kind_of(value) for value in present if len(value)} or set(map(kind_of, present))
    if len(kinds) == 2 and all(is_blank(v) for v in present if isinstance(v, list)):
        present = [value for value in present if not is_blank(value)]
        kinds.discard("bytes")
    optional = len(present) < len(values) and not is_list
    if len(kinds) != 1:
        return Sequence(optional=optional or not present)
    kind, counts = kinds.pop(), {len(value) for value in present}
    if kind == "steps":
        steps = [step for value in present for step in value[:64]]
        return Sequence(_of_values(key, steps, [], False), optional=optional)
    if kind == "bytes":
        items = [item for value in present for item in value[:64]]
        item = _of_bytes(key, items, records)
        if counts == {1} and not is_list:
            return replace(item, optional=optional or item.optional)
        return Sequence(item, optional=optional)
    is_fixed = len(counts) == 1 and counts != {0} and not is_list
    shape = () if is_fixed and counts == {1} else (counts.pop() if is_fixed else None,)
    return Array(shape, kind, "values", optional=optional)


def infer_field(key: str, records: list[Features]) -> Field:
    field = _of_values(key, [r.get(key) for r in records], records, conventions.is_object_key(key))
    present = (record for record in records if record.get(key) is not None)
    holders = [record for record in present if len(record[key]) and not is_blank(record[key])]
    is_vector = isinstance(field, Array) and field.encoding == "values" and field.shape != ()
    holds_one = all(kind_of(r[key]) == "bytes" and len(r[key]) == 1 for r in holders)
    if holders and (is_vector or (holds_one and not isinstance(field, Sequence))):
        better = _self_described(key, holders) if holds_one else None
        if not better and not isinstance(field, Image):
            better = _sized(key, holders)
        if better:
            return replace(better, optional=len(holders) < len(records))
    return field


def _stored_as(field: Field | None) -> dict[str, Any]:
    """Returns the settings that say how a picture, or an array with a shape, is stored."""
    if isinstance(field, Image):
        own = {
            name: getattr(field, name)
            for name in ("shape", "layout", "dtype", "encoding", "size_keys", "optional")
        }
        return own | (
            {"channels": field.channels}
            if isinstance(field, Dense) or (field.channels or 1) > 1
            else {"shape": field.shape and field.shape[:2]}
        )
    if (
        not isinstance(field, Array)
        or len(field.shape) < 2
        or not (field.shape_key or field.encoding == "tensor")
    ):
        return {}
    own = {"dtype": field.dtype, "encoding": field.encoding, "size_keys": field._helper_keys()}
    return own | {"channels": (*field.shape, None)[2], "optional": field.optional}


def _completed(key: str, declared: Field, inferred: Field | None, records: list[Features]) -> Field:
    """Fills in what a declared field leaves to the data."""
    value = next((r[key] for r in records if r.get(key) is not None and len(r[key])), None)
    if isinstance(declared, Boxes):
        if isinstance(inferred, Boxes) and not declared.keys:
            parallel = declared.parallel or inferred.parallel
            return replace(declared, keys=inferred.keys, parallel=parallel)
        return declared if declared.keys else replace(declared, keys=(key,))
    if isinstance(declared, Keypoints):
        found = inferred if isinstance(inferred, Keypoints) else Keypoints()
        if not (declared.keys or found.keys) or not (declared.count or found.count):
            raise UsageError(f"No keypoints were found under {key!r}. Give their keys and count.")
        return replace(found, **declared._settings())
    if isinstance(declared, Sequence) and declared.item and value is not None:
        steps = value if isinstance(value, tuple) else [[item] for item in value]
        inner = inferred.item if isinstance(inferred, Sequence) else None
        item = _completed(key, declared.item, inner, [{key: step} for step in steps])
        return replace(declared, item=item)
    if isinstance(declared, Label) and isinstance(inferred, Label):
        dtype = inferred.dtype if declared.dtype == "int64" else declared.dtype
        return replace(declared, dtype=dtype, names_key=declared.names_key or inferred.names_key)
    if (
        isinstance(declared, Dense | Mask)
        and not declared.encoding
        and (own := _stored_as(inferred))
    ):
        return replace(declared, **own | declared._settings())
    if not isinstance(declared, Array | Image) or declared.encoding:
        return declared
    encoding = "values" if isinstance(value, np.ndarray) else "raw"
    if isinstance(value, list):
        if parse_tensor(value[0]) is not None:
            encoding = "tensor"
        elif isinstance(declared, Image) and _probe(value[0]):
            encoding = "encoded"
        elif isinstance(declared, Image) and declared.shape and _BASE64.fullmatch(value[0]):
            is_exact = len(value[0]) == np.prod(declared.shape) * np.dtype(declared.dtype).itemsize
            encoding = "raw" if is_exact else "base64"
    if isinstance(declared, Array):
        stored = kind_of(value) if encoding == "values" else None
        return replace(declared, encoding=encoding, dtype=declared.dtype or stored)
    if encoding == "values" and kind_of(value) == "float32" and declared.dtype == "uint8":
        declared = replace(declared, dtype="float32")
    if encoding not in ("encoded", "tensor") and not declared.shape and not declared.size_keys:
        size_keys = next(conventions.size_key_choices(key, records[0]), None) if records else None
        if size_keys is None:
            raise UsageError(
                f"{key!r} holds raw pixels, and the records do not give their size. Pass "
                "tfreel.Image(shape=(height, width, channels)); `tfreel inspect` lists what fits."
            )
        declared = replace(declared, size_keys=size_keys)
    return replace(declared, encoding=encoding)


def _payload_kind(payloads: list[bytes]) -> PayloadKind:
    kinds = [payload_kind(payload) for payload in payloads]
    if 2 * kinds.count("other") > len(kinds):
        return "other"
    return "SequenceExample" if "SequenceExample" in kinds else "Example"


def _beside_the_image(key: str, field: Field, image: Field | None) -> Field:
    """A further picture is a measurement if it is called one, or is deep beside a photo."""
    if type(field) is not Image or type(image) is not Image:
        return field
    if not conventions.is_measurement(key, field.dtype, field._channels, image.dtype):
        return field
    shape = (None, None, field.channels)[: 2 + (field._channels > 1)]
    dense = conventions.dense_field(key, shape, field.dtype, field.encoding)
    return replace(dense, layout=field.layout, size_keys=field.size_keys, optional=field.optional)


def infer_schema(payloads: list[bytes], hints: Mapping[str, Field] | None = None) -> Schema:
    """`hints` are fields that a description beside the data declares."""
    kind = _payload_kind(payloads)
    if kind == "other":
        return Schema({"payload": Bytes()}, {}, kind)
    records = [features for features in map(parse, payloads) if features is not None]
    keys = sorted({key for record in records for key in record})
    fields = {key: infer_field(key, records) for key in keys}
    for key in keys:
        if key in fields and _describes_itself(fields[key], key, fields):
            del fields[f"{key}/dtype"]
            fields.pop(f"{key}/shape", None)
    for key, hint in (hints or {}).items():
        if hint.optional or any(stored in keys for stored in (key, *hint._helper_keys())):
            fields[key] = hint
    conventions.recognise(fields, records)
    roles = conventions.find_roles(fields, records)
    for key in (key for key in fields if key != roles.get("image") and key not in (hints or ())):
        fields[key] = _beside_the_image(key, fields[key], fields.get(roles.get("image", "")))
    schema = Schema(fields, roles, kind, find_describing(fields, roles.get("image", ""), records))
    return with_dense_fields(schema, lambda: ((record, _UNPLACED) for record in records))


def _describes_itself(field: Field, key: str, fields: Mapping[str, Field]) -> bool:
    is_scalar = isinstance(field, Array) and (field.shape, field.encoding) == ((), "raw")
    uses_it = is_scalar or isinstance(field, Json) or f"{key}/shape" in field._helper_keys()
    return uses_it and f"{key}/dtype" in fields


def override(schema: Schema, declared: Mapping[str, Field], payloads: list[bytes]) -> Schema:
    records = [features for features in map(parse, payloads) if features is not None]
    fields, roles = dict(schema), dict(schema.roles)
    for name, field in declared.items():
        if not isinstance(field, Field):
            raise UsageError(f"schema[{name!r}] should be a field such as tfreel.Image(...).")
        is_new = name not in schema and (field.optional or isinstance(field, Boxes))
        key = name if is_new else schema.key_of(name)
        fields[key] = _completed(key, field, fields.get(key), records)
        for role, kind in (("image", Image), ("mask", Mask), ("label", Label), ("boxes", Boxes)):
            is_taken = type(fields.get(roles.get(role, ""))) is kind
            if type(field) is kind and not is_taken and key != roles.get("box_labels"):
                roles[role] = key
    return Schema(fields, roles, schema.payload, schema.describing)
