"""The files with which TFDS describes a folder of shards."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from tfreel._dataset.manifest import ShardEntry, to_json_bytes
from tfreel._json import load_json
from tfreel._records.scanner import OVERHEAD
from tfreel._schema.kinds import Field
from tfreel._schema.numbers import Label
from tfreel._schema.tfds_features import tfds_fields
from tfreel._storage import Location
from tfreel._storage.location import is_plain_name, unless_forbidden

INFO = "dataset_info.json"
_FEATURES = "features.json"
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


def _checked(name: str) -> str:
    if not is_plain_name(name) or "\\" in name:
        raise ValueError(f"the name {name!r} leaves the folder")
    return name


def _shard_name(dataset: str, split: Any, number: int) -> str:
    index, total = f"{number:05}", f"{len(split['shardLengths']):05}"
    parts = {
        "DATASET": dataset,
        "SPLIT": split["name"],
        "FILEFORMAT": "tfrecord",
        "SHARD_INDEX": index,
        "NUM_SHARDS": total,
        "SHARD_X_OF_Y": f"{index}-of-{total}",
    }
    template = split.get("filepathTemplate") or _TEMPLATE
    name = re.sub(r"\{(\w+)\}", lambda match: parts[match[1]], template)
    return _checked(name)


def shard_lengths(description: Any, split: Any) -> list[tuple[str, int]]:
    """The name of each of the split's shards, with its number of records."""
    _checked(split["name"])
    lengths = enumerate(split.get("shardLengths", []))
    return [(_shard_name(description.get("name", ""), split, i), int(n)) for i, n in lengths]


def hints(folder: Location, listed: Collection[str]) -> dict[str, Field]:
    def beside(name: str) -> bytes | None:
        read = (folder / _checked(name)).read_if_present
        return read() if name in listed else unless_forbidden(read)

    found = {}
    features = load_json(beside(_FEATURES) or "{}")
    for key, labels_name, hint in tfds_fields(features):
        if isinstance(hint, Label) and (text := beside(labels_name)):
            lines = map(str.strip, text.decode("utf-8-sig").split("\n"))
            hint = replace(hint, names=tuple(filter(None, lines)))
        found[key] = hint
    return found


def recounted(folder: Location, copies: Mapping[str, ShardEntry]) -> dict[str, bytes]:
    """The folder's description, for copies of its shards that may have lost records."""
    description, kept = load_json((folder / INFO).read()), []
    for split in description["splits"]:
        names = [name for name, _ in shard_lengths(description, split)]
        if entries := [copies[name] for name in names if name in copies]:
            split["shardLengths"] = [str(entry.records) for entry in entries]
            split["numBytes"] = str(
                sum(entry.bytes - OVERHEAD * entry.records for entry in entries)
            )
            kept.append(split)
    names = [name for name in folder.children() if name.endswith((".json", ".txt"))]
    files = {name: (folder / name).read() for name in names if not name.startswith(".")}
    return files | {INFO: to_json_bytes(description | {"splits": kept})}
