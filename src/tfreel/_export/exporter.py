"""What each format of `unpack` implements. `registry.py` lists them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from tfreel._export.files import Files
from tfreel._export.records import Record, RecordReading

_SHARD_SIZE = 500_000_000  # as Hugging Face's are


def shard_lengths(count: int, size: int) -> list[int]:
    shards = max(1, min(count, -(-size // _SHARD_SIZE)))
    return [len(range(shard, count, shards)) for shard in range(shards)]


class Exporter(ABC):
    # Of "labels", "tags", "targets", "boxes", "class masks" and "several images".
    holds: ClassVar[frozenset[str]]

    def __init__(self, files: Files, reading: RecordReading) -> None:
        """It may raise UsageError, before anything is written."""
        self.files, self.reading = files, reading
        self.lists: list[str] = []  # the files that hold the labels
        self.pack_options: dict[str, Any] = {}  # that `pack` needs to read it back
        self.notes: list[str] = []

    @abstractmethod
    def write(self, split: str, records: Iterator[Record], count: int, size: int) -> None:
        """`count` and `size`, in bytes, are estimates."""

    def finish(self) -> None:
        return

    def left_out(self) -> list[str]:
        """The fields that the format has no place for."""
        return []

    def _write_classes(self, names: list[str]) -> None:
        self.files.write("classes.txt", "".join(" ".join(n.splitlines()) + "\n" for n in names))

    def _object_fields_but(self, *held: str) -> list[str]:
        # The area and the count of points are worked out again.
        names = {*held, "category_id", "area", "num_keypoints"}
        return [key for name, key in self.reading.object_keys.items() if name not in names]
