"""What each format of `unpack` implements. `registry.py` lists them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from tfreel._export.contents import Columns, Contents
from tfreel._export.files import Files
from tfreel._schema.record import Record

_SHARD_SIZE = 500_000_000  # as Hugging Face's are


def shard_lengths(count: int, size: int) -> list[int]:
    shards = max(1, min(count, -(-size // _SHARD_SIZE)))
    return [len(range(shard, count, shards)) for shard in range(shards)]


class Exporter(ABC):
    # Of "labels", "tags", "targets", "boxes", "class masks" and "several images".
    holds: ClassVar[frozenset[str]]
    holds_every_field: ClassVar[bool] = False

    def __init__(self, files: Files, contents: Contents) -> None:
        """It may raise UsageError, before anything is written."""
        self.files, self.contents = files, contents
        self.notes_for_pack = contents.notes() if self.holds_every_field else None
        self.lists: list[str] = []  # the files that hold the labels
        self.pack_options: dict[str, Any] = {}  # that `pack` needs to read it back
        self.notes: list[str] = []

    def columns(self, record: Record) -> Columns:
        """Returns what `write` gets for a record. It is called on several threads."""
        return self.contents.columns(record, has_instance_masks=self.holds_every_field)

    @abstractmethod
    def write(self, split: str, rows: Iterator[Columns], count: int, size: int) -> None:
        """`count` and `size`, in bytes, are estimates."""

    def finish(self) -> None:
        return

    def left_out(self) -> list[str]:
        """Returns the fields that the format has no place for."""
        return [] if self.holds_every_field else list(self.contents.fields.values())

    def _write_classes(self, names: list[str]) -> None:
        self.files.write("classes.txt", "".join(" ".join(n.splitlines()) + "\n" for n in names))
