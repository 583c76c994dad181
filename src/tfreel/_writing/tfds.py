"""The files with which TFDS's `builder_from_directory` opens a packed folder."""

import re
from typing import Any

from tfreel._dataset.manifest import Manifest, to_json_bytes
from tfreel._schema.kinds import Field, Sequence, Text
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image

FILE_NAME = re.compile(r"dataset_info\.json|features\.json|.*\.labels\.txt")


def _node(name: str, **body: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{name}", **body}


def _shape(sides: Any) -> dict[str, Any]:
    return {"dimensions": [str(side or -1) for side in sides]} if sides else {}


def _tensor(sides: Any, dtype: str | None, encoding: str = "none") -> dict[str, Any]:
    body = {"shape": _shape(sides), "dtype": dtype, "encoding": encoding}
    return _node("tensor_feature.Tensor", tensor=body)


def _list_of(node: dict[str, Any] | None) -> dict[str, Any] | None:
    return node and _node("sequence_feature.Sequence", sequence={"feature": node, "length": "-1"})


def _feature(field: Field, class_count: int) -> dict[str, Any] | None:
    """None for what TFDS cannot describe; it then leaves that key out."""
    if field.optional:
        return None
    if isinstance(field, Image) and field.encoding == "encoded":
        body = {"shape": _shape([None, None, field.channels or 1]), "dtype": field.dtype}
        return _node("image_feature.Image", image=body)
    if isinstance(field, Image):
        is_plain = field.shape and field.encoding == "raw" and field.layout == "hwc"
        return _tensor(field.shape, field.dtype, "bytes") if is_plain else None
    if isinstance(field, Text) or (isinstance(field, Label) and field.dtype == "str"):
        text = _node("text_feature.Text", text={})
        return _list_of(text) if getattr(field, "multiple", False) else text
    if isinstance(field, Label) and field.dtype != "int64":
        return _tensor([], field.dtype, "bytes")
    if isinstance(field, Label):
        label = _node("class_label_feature.ClassLabel", classLabel={"numClasses": str(class_count)})
        label = label if class_count else _tensor([], "int64")
        return _list_of(label) if field.multiple else label
    if isinstance(field, Array) and field.encoding == "values":
        is_list = field.shape == (None,)
        return _list_of(_tensor([], field.dtype)) if is_list else _tensor(field.shape, field.dtype)
    if isinstance(field, Sequence) and isinstance(field.item, Text | Image):
        return _list_of(_feature(field.item, 0))
    return None


def tfds_files(manifest: Manifest) -> dict[str, bytes]:
    schema, classes = manifest.schema, manifest.classes or []
    if manifest.options.get("compression") or schema.payload != "Example":
        return {}  # TFDS reads neither
    nodes = {k: _feature(f, len(classes) * (k == schema.class_key)) for k, f in schema.items()}
    features = {key: node for key, node in nodes.items() if node}
    splits = [
        {
            "name": name,
            "shardLengths": [str(shard.records) for shard in split.shards],
            "numBytes": str(sum(shard.bytes for shard in split.shards)),
            "filepathTemplate": "{SPLIT}-{SHARD_INDEX}.{FILEFORMAT}",
        }
        for name, split in manifest.splits.items()
    ]
    info: dict[str, Any] = {"name": "tfreel_dataset", "version": "1.0.0", "splits": splits}
    pair = [schema.roles.get(role) for role in ("image", "label")]
    if all(key in features for key in pair):
        info["supervisedKeys"] = {"tuple": {"items": [{"featureKey": key} for key in pair]}}
    root = _node("features_dict.FeaturesDict", featuresDict={"features": features})
    files = {"dataset_info.json": to_json_bytes(info), "features.json": to_json_bytes(root)}
    # TFDS strips each line, drops the blank ones and wants no name twice.
    lines = [" ".join(name.split()) for name in classes]
    key = schema.class_key or ""
    if (
        isinstance(schema.get(key), Label)
        and lines
        and all(lines)
        and len(set(lines)) == len(lines)
    ):
        name = re.sub(r"[/\\:]", ".", key) + ".labels.txt"
        files[name] = "".join(f"{line}\n" for line in lines).encode(errors="replace")
    return files
