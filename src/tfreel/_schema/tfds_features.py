"""TFDS's features.json, in its present form and in the older one of types and contents."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from tfreel._json import load_json
from tfreel._schema import kinds
from tfreel._schema.boxes import Boxes
from tfreel._schema.kinds import Field, Text
from tfreel._schema.label_maps import MAX_UNUSED_CLASSES, with_placeholders
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image, Mask

_MAX_NESTING = 32
_KINDS = {
    "FeaturesDict": "featuresDict",
    "Sequence": "sequence",
    "ClassLabel": "classLabel",
    "Image": "image",
    "LabeledImage": "image",
    "Tensor": "tensor",
    "Scalar": "tensor",
    "Text": "text",
    "BBoxFeature": "boundingBox",
}
_RENAMED = {"num_classes": "numClasses", "use_colormap": "useColormap", "bbox_format": "bboxFormat"}
_BOX_FORMATS = ("XYXY", "YXYX", "XYWH", "REL_XYXY", "REL_YXYX")


class _Leaf(NamedTuple):
    path: tuple[str, ...]
    kind: str
    body: dict[str, Any]
    lists: tuple[tuple[str, ...], ...]  # the paths of the sequences that it lies in

    @property
    def key(self) -> str:
        return "/".join(self.path)


def _kind_and_body(node: Any) -> tuple[str, dict[str, Any]]:
    """In the present form's words, whichever form the node has."""
    name = (node.get("type") or node.get("pythonClassName", "")).rpartition(".")[2]
    if "type" not in node and "jsonFeature" not in node:
        kind = "" if name == "Audio" else next((k for k in _KINDS.values() if k in node), "")
        return kind, node.get(kind, {})
    content = node["content"] if "type" in node else node["jsonFeature"]["json"]
    content = load_json(content) if isinstance(content, str) else content
    kind = _KINDS.get(name, "")
    if not kind or "proto_cls" in node:  # the present form's body, in the older form's frame
        return kind, content
    if kind == "featuresDict":
        return kind, {"features": content}
    body = {_RENAMED.get(key, key): value for key, value in content.items()}
    sides = [-1 if side is None else side for side in body.get("shape") or ()]
    is_labelled = {"useColormap": True} if name == "LabeledImage" else {}
    return kind, {"dtype": "uint8", **body, "shape": {"dimensions": sides}, **is_labelled}


def _leaves(
    node: Any, path: tuple[str, ...], lists: tuple[tuple[str, ...], ...]
) -> Iterator[_Leaf]:
    if len(path) + len(lists) > _MAX_NESTING:
        raise ValueError(f"features nest deeper than {_MAX_NESTING}")
    kind, body = _kind_and_body(node)
    if kind == "featuresDict":
        for name, child in body.get("features", {}).items():
            yield from _leaves(child, (*path, name), lists)
    elif kind == "sequence":
        yield from _leaves(body["feature"], path, (*lists, path))
    elif len(lists) < 2:
        yield _Leaf(path, kind, body, lists)


def _shape(leaf: _Leaf) -> tuple[int | None, ...]:
    sides = map(int, leaf.body.get("shape", {}).get("dimensions", []))
    return tuple(None if side < 0 else side for side in sides)


def _image(leaf: _Leaf) -> Field | None:
    dtype, channels = leaf.body.get("dtype"), (*_shape(leaf), 3, 3, 3)[2]
    if dtype == "float32":
        return Image(channels=1, dtype=dtype, encoding="float_png")
    if dtype not in ("uint8", "uint16"):
        return None
    if leaf.body.get("useColormap") and (channels == 1 or not _shape(leaf)):
        return Mask(encoding="encoded")
    if channels == 1 and re.search("mask|segmentation", leaf.path[-1]):
        return None  # inference knows masks
    return Image(channels=channels, dtype=dtype, encoding="encoded")


def _tensor(leaf: _Leaf) -> Field | None:
    """One of a sequence's items, unless the sequence is stored as one list of numbers."""
    shape, dtype = _shape(leaf), leaf.body["dtype"]
    encoding = str(leaf.body.get("encoding") or "none").lower()
    if dtype == "string" or shape.count(None) + len(leaf.lists) > 1:
        return None
    # NumPy has no bfloat16, and float32 holds each one exactly.
    widened = "float32" if dtype == "bfloat16" else dtype
    if encoding == "none":
        return Array((None,) * len(leaf.lists) + shape, widened, "values")
    if encoding != "bytes":
        return None
    sides = tuple(side for side in shape if side)
    if dtype == "uint8" and len(sides) == len(shape) == 3 and sides[2] <= 4:
        return Image(sides, encoding="raw")
    return Array(shape, widened, "raw" if dtype == widened else "bfloat16")


def _field(leaf: _Leaf) -> Field | None:
    if leaf.kind == "classLabel":
        count = int(leaf.body.get("numClasses") or 0)
        names = with_placeholders({}, count) if count <= MAX_UNUSED_CLASSES else ()
        return Label(tuple(names) or None, multiple=bool(leaf.lists))
    if leaf.kind == "boundingBox":
        return Array((None,) if leaf.lists else (4,), "float32", "values")
    makers = {"text": lambda _: Text(), "image": _image, "tensor": _tensor}
    field = makers[leaf.kind](leaf) if leaf.kind in makers else None
    if field is None:
        return None
    if leaf.lists and getattr(field, "encoding", None) != "values":
        field = kinds.Sequence(field)
    return replace(field, optional=bool(leaf.body.get("optional")))


def _boxes(leaf: _Leaf, keys: set[str]) -> Boxes:
    form = leaf.body.get("bboxFormat") or "REL_YXYX"
    if form not in _BOX_FORMATS:
        raise ValueError(f"{leaf.key} has the unknown bboxFormat {form!r}")
    # What lies in the same sequence has one entry a box.
    inside = [key for key in keys if leaf.lists and key.startswith("/".join([*leaf.lists[0], ""]))]
    parallel = tuple(sorted(key for key in inside if key != leaf.key))
    return Boxes((leaf.key,), form[-4:].lower(), form.startswith("REL"), parallel)


def tfds_fields(description: Any) -> Iterator[tuple[str, str, Field]]:
    """The key, the name of its labels file and the field, for the features that we can use."""
    leaves = sorted(
        _leaves(description, (), ()),
        key=lambda leaf: (leaf.key != "objects/bbox", not leaf.lists, leaf.key),
    )
    for leaf in leaves:
        if field := _field(leaf):
            labels_file = "-".join(part.replace("/", ".") for part in leaf.path) + ".labels.txt"
            yield leaf.key, labels_file, field
    keys, boxes = {leaf.key for leaf in leaves}, [f for f in leaves if f.kind == "boundingBox"]
    for leaf in boxes:
        is_first = leaf is boxes[0] and "boxes" not in keys
        yield "boxes" if is_first else leaf.key, "", _boxes(leaf, keys)
