"""tfreel.json, and where a packed dataset keeps its other files."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from tfreel._errors import DataError
from tfreel._json import load_json
from tfreel._schema.schema import Schema
from tfreel._storage import Location
from tfreel._storage.location import is_plain_name

FORMAT_VERSION = 3
MANIFEST = "tfreel.json"
PRIVATE_FOLDER = ".tfreel"
PLAN = "plan"
JOURNAL = "commit.json"


@dataclass(frozen=True)
class ShardEntry:
    name: str
    records: int
    bytes: int
    crc32c: int  # of the whole file


@dataclass
class SplitEntry:
    shards: list[ShardEntry] = field(default_factory=list)
    class_counts: dict[str, int] = field(default_factory=dict)

    @property
    def records(self) -> int:
        return sum(shard.records for shard in self.shards)


@dataclass
class Manifest:
    options: dict[str, Any]
    schema: Schema
    classes: list[str] | None
    splits: dict[str, SplitEntry]
    history: dict[str, Any] = field(default_factory=dict)  # of what an append has to repeat

    def to_json(self) -> dict[str, Any]:
        splits = {name: {"records": s.records, **asdict(s)} for name, s in self.splits.items()}
        head = {"format_version": FORMAT_VERSION, "options": self.options, "history": self.history}
        return head | self.schema.to_json() | {"classes": self.classes, "splits": splits}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Manifest":
        splits = {
            name: SplitEntry([ShardEntry(**s) for s in split["shards"]], split["class_counts"])
            for name, split in content["splits"].items()
        }
        if odd := [name for name in splits if not is_plain_name(name)]:
            raise ValueError(f"{odd[0]!r} is no valid split")
        for shard in (shard for split in splits.values() for shard in split.shards):
            if shard.name[:1] in ("", ".") or set(shard.name) & set("/\\:\0") or shard.records < 0:
                raise ValueError(f"{shard.name!r} is no valid shard")
        history = content["history"] if content["format_version"] > 2 else {"rounds_decimals": True}
        return cls(
            content["options"], Schema.from_json(content), content["classes"], splits, history
        )


def to_json_bytes(content: object) -> bytes:
    return (
        json.dumps(content, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    )


def read_manifest(folder: Location) -> Manifest | None:
    location = folder / MANIFEST
    data = location.read_if_present()
    if data is None:
        return None
    try:
        content = load_json(data)
        if content["format_version"] > FORMAT_VERSION:
            version = content["format_version"]
            raise DataError(f"{location} has format version {version}. Upgrade tfreel to read it.")
        return Manifest.from_json(content)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DataError(
            f"{location} is damaged ({type(error).__name__}: {error}). The shards are plain "
            f"TFRecord and open without it, as {folder / '*.tfrecord'}."
        ) from None


def pending_folder(destination: Location, *, is_file: bool) -> Location:
    """Where a pack keeps its work until it commits."""
    if is_file:
        return destination.parent / f".{destination.name}.tfreel"
    return destination / PRIVATE_FOLDER / "pending"


def unfinished(destination: Location) -> DataError:
    return DataError(
        f"{destination} is unfinished: a pack is writing it, or was interrupted. "
        "Running the same `tfreel pack` command again completes it."
    )


def sidecar(shard: Location, kind: str) -> Location:
    return shard.parent / PRIVATE_FOLDER / f"{shard.name}.{kind}"
