"""What well-known writers call their features."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from tfreel._records.example import Features, kind_of
from tfreel._schema.boxes import Boxes
from tfreel._schema.keypoints import KEYPOINTS, POINT_KEYS, POINT_NAMES, find_keypoints
from tfreel._schema.kinds import Bytes, Field, Sequence, Text
from tfreel._schema.label_maps import MAX_CLASSES
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Dense, Image, Mask

OBJECT_PREFIX = "image/object/"
BOX_KEYS = tuple(f"{OBJECT_PREFIX}bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax"))

BOX_LABEL, BOX_TEXT, INSTANCE_MASK, AREA = (
    OBJECT_PREFIX + name for name in ("class/label", "class/text", "mask", "area")
)
SOURCE_ID = "image/source_id"
_IMAGE_KEY = re.compile(r"(^|[/_.])(image|img|jpe?g|png|webp|pixels?|photo|left|right)", re.I)
# Of shapes that are painted in their order: 1 for their class, 0 for none, and -1 for "ignore".
PAINTS = "paints"
_MASK_KEY = re.compile(r"mask|segmentation|(^|[/_])(seg|annotation)($|[/_])", re.I)
_DENSE_KEY = re.compile(
    r"depth|dispar|matte|trimap|heat_?map|(^|[/_.])(disp|flow|alpha|dsm|dem|normals)($|[/_.\d])",
    re.I,
)
_STEREO_DISPARITY = re.compile(r"disp.*(left|right)|(left|right).*disp", re.I)
_OBJECT_KEY = re.compile(r"(image/object|objects|faces)/")
_FIRST_IMAGES = ("image", "image/encoded", "img_raw", "image_raw", "jpg", "left")
_LABELS = (
    "label", "image/class/label", "class", "target", "labels", "image/label", "class_id",
    "label_id", "image_class", "fine_label", "category", "y",
)  # fmt: skip
_BOX_LABELS = ("class/label", "bbox/label", "label", "type", "category")
_CLASS_NAMES = ("class_name", "label_name", "label_text", "class_text")
_SIDES = (("height", "width"), ("rows", "cols"), ("h", "w"))
_CHANNELS = ("channels", "depth", "channel", "num_channels", "c")
_SMALLEST_RAW_PICTURE = 48


def is_image_key(key: str) -> bool:
    return _IMAGE_KEY.search(key) is not None


def is_mask_key(key: str) -> bool:
    return _MASK_KEY.search(key) is not None


def is_dense_key(key: str) -> bool:
    return _DENSE_KEY.search(key) is not None


def is_flow_key(key: str) -> bool:
    return "flow" in key.lower()


def is_measurement(key: str, dtype: str, channels: int, image_dtype: str) -> bool:
    """Whether a further picture of a record is a `Dense`, and not another image."""
    is_deep_beside_a_photo = (
        channels < 3 and dtype != image_dtype == "uint8" and not is_image_key(key)
    )
    is_float_mask = is_mask_key(key) and np.dtype(dtype).kind == "f"
    return is_dense_key(key) or is_deep_beside_a_photo or is_float_mask


def dense_field(key: str, shape: tuple[int | None, ...], dtype: str, encoding: str | None) -> Dense:
    """Floats that are called flow, or one camera's disparity, are vectors."""
    channels = shape[2] if len(shape) == 3 else None
    vector = None
    if channels == 2 and is_flow_key(key):
        vector = "xy"
    elif channels in (None, 1) and _STEREO_DISPARITY.search(key):
        vector = "x"
    vector = vector if np.dtype(dtype).kind == "f" else None
    return Dense(channels=channels, dtype=dtype, encoding=encoding, vector=vector)


def is_object_key(key: str) -> bool:
    return _OBJECT_KEY.match(key) is not None


def _prefixes(key: str) -> list[str]:
    """Where the features that describe `key` may stand, nearest first."""
    folder, stem = key.rpartition("/")[0], key.rpartition("_")[0]
    near = [f"{key}/", f"{key}_", f"{folder}/", f"{stem}_"]
    return list(dict.fromkeys([*near, "", "image/", "image_", "img_"]))


def size_key_choices(key: str, record: Features) -> Iterator[tuple[str, ...]]:
    for prefix in _prefixes(key):
        for sides in (*_SIDES, ("shape",), ("size",)):
            keys = tuple(prefix + side for side in sides)
            if key not in keys and stated_size(keys, record):
                yield keys


def stated_size(keys: tuple[str, ...], record: Features) -> tuple[int, ...] | None:
    if any(kind_of(record.get(key)) != "int64" for key in keys):
        return None
    sides = tuple(side for key in keys for side in record[key].tolist())
    is_size = len(sides) == 2 or (len(sides) == 3 and len(keys) == 1)
    return sides if is_size and min(sides) > 0 else None


def stated_channels(key: str, record: Features) -> int | None:
    for prefix in _prefixes(key):
        for name in _CHANNELS:
            value = record.get(prefix + name)
            if value is not None and kind_of(value) == "int64" and len(value) == 1:
                return int(value[0]) if value[0] > 0 else None
    return None


def _names_key(key: str, fields: Mapping[str, Field]) -> str | None:
    sibling = key.removesuffix("label") + "text"
    for name in (sibling, *(() if is_object_key(key) else _CLASS_NAMES)):
        field = fields.get(name)
        if isinstance(field.item if isinstance(field, Sequence) else field, Text):
            return name
    return None


def _as_label(key: str, fields: Mapping[str, Field], records: list[Features]) -> Label | None:
    field, names_key = fields[key], _names_key(key, fields)
    if isinstance(field, Label):
        return field
    if isinstance(field, Array) and field.dtype == "int64" and field.encoding == "values":
        # A list of fixed length is a vector of targets, unless names stand beside it.
        stored = [record[key] for record in records if kind_of(record.get(key)) == "int64"]
        if any((numbers >= MAX_CLASSES).any() for numbers in stored):
            return None  # identifiers or amounts, not classes
        if field.shape in ((), (None,)) or names_key:
            multiple = field.shape != ()
            return Label(multiple=multiple, names_key=names_key, optional=field.optional)
    elif isinstance(field, Text | Bytes):
        values = [record[key][0] for record in records if record.get(key)]
        is_one_byte = all(len(value) == 1 for value in values)
        if is_one_byte and (names_key or not all(32 < value[0] < 127 for value in values)):
            return Label(dtype="uint8", names_key=names_key, optional=field.optional)
        if isinstance(field, Text) and any(isinstance(f, Image | Bytes) for f in fields.values()):
            return Label(dtype="str", optional=field.optional)
    return None


def _find_boxes(fields: dict[str, Field], records: list[Features]) -> Boxes | None:
    keys: tuple[str, ...] = BOX_KEYS
    if not all(key in fields for key in keys):
        keys = tuple(key for key in fields if is_object_key(key) and key.endswith("/bbox"))[:1]
    if not keys:
        return None
    prefix = OBJECT_PREFIX if len(keys) == 4 else keys[0].removesuffix("bbox")
    stored = [record[key] for record in records for key in keys if record.get(key) is not None]
    # Some converters forget to divide by the size. A few stray values do not show that.
    large = sum(int((value > 2).sum()) for value in stored if kind_of(value) != "bytes")
    fractions = 2 * large <= sum(map(len, stored))
    parallel = tuple(key for key in fields if key.startswith(prefix) and key not in keys)
    return Boxes(keys, "xyxy" if len(keys) == 4 else "yxyx", fractions, parallel)


def _box_label_key(boxes: Boxes) -> str | None:
    prefix = OBJECT_PREFIX if len(boxes.keys) == 4 else boxes.keys[0].rpartition("/")[0] + "/"
    return next((prefix + name for name in _BOX_LABELS if prefix + name in boxes.parallel), None)


def recognise(fields: dict[str, Field], records: list[Features]) -> None:
    """Turns the fields that conventions name into labels and boxes."""
    if "boxes" not in fields and (boxes := _find_boxes(fields, records)):
        fields["boxes"] = boxes
        if KEYPOINTS not in fields and (
            points := find_keypoints(records, boxes.keys[0], 4 // len(boxes.keys))
        ):
            parallel = [key for key in boxes.parallel if key not in (*POINT_KEYS, POINT_NAMES)]
            fields |= {"boxes": replace(boxes, parallel=(*parallel, KEYPOINTS)), KEYPOINTS: points}
    key = _box_label_key(found) if isinstance(found := fields.get("boxes"), Boxes) else None
    if key and (label := _as_label(key, fields, records)):
        fields[key] = replace(label, multiple=True)
    key = next((key for key in _LABELS if key in fields), None)
    if key and (label := _as_label(key, fields, records)):
        fields[key] = label
        if isinstance(own := fields.get(BOX_LABEL), Label) and own.names is None:
            # Nothing says that the boxes number their classes as the image's label does.
            fields[BOX_LABEL] = replace(own, names=())


def _is_list_of_numbers(field: Array) -> bool:
    return field.encoding == "values" and field.shape != ()


def _raw_picture_key(fields: Mapping[str, Field], records: list[Features]) -> str | None:
    """The field that most likely holds pixels of unknown shape."""
    lengths = {}
    for key, field in fields.items():
        value = next((record[key] for record in records if record.get(key) is not None), None)
        if isinstance(field, Bytes) or (isinstance(field, Text) and is_image_key(key)):
            lengths[key] = len(value[0]) if value else 0
        elif isinstance(field, Array) and _is_list_of_numbers(field) and is_image_key(key):
            lengths[key] = field.shape[0] or 0
    for key in lengths:
        if key in _FIRST_IMAGES and (isinstance(fields[key], Bytes) or not lengths[key]):
            return key
    keys = [key for key in lengths if lengths[key] >= _SMALLEST_RAW_PICTURE]
    keys = [k for k in keys if not isinstance(fields[k], Text) or k in _FIRST_IMAGES]
    return max(keys, key=lambda key: (is_image_key(key), lengths[key]), default=None)


def find_roles(fields: Mapping[str, Field], records: list[Features]) -> dict[str, str]:
    def first(kind: type[Field], preferred: tuple[str, ...] = ()) -> str | None:
        keys = [key for key in (*preferred, *fields) if type(fields.get(key)) is kind]
        return next((key for key in keys if not is_object_key(key)), None)

    boxes = fields.get("boxes")
    named = next((key for key in _LABELS if key in fields), None)
    roles = {
        "image": first(Image, _FIRST_IMAGES) or _raw_picture_key(fields, records),
        "label": first(Label, _LABELS)
        or (named if type(fields.get(named or "")) is not Mask else None),
        "boxes": first(Boxes, ("boxes",)),
        "box_labels": _box_label_key(boxes) if isinstance(boxes, Boxes) else None,
        "mask": first(Mask),
    }
    return {role: key for role, key in roles.items() if key}
