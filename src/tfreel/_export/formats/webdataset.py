"""WebDataset: tar shards in which the files of a sample share a number."""

import io
import itertools
import json
import re
import tarfile
from collections.abc import Iterator
from typing import Any

from tfreel._dataset.preview import class_name
from tfreel._export.exporter import Exporter, shard_lengths
from tfreel._export.files import Files, suffixes_of
from tfreel._export.records import Record, RecordReading, plain

_SIDES = ("xmin", "ymin", "xmax", "ymax")


class Format(Exporter):
    holds = frozenset({"labels", "tags", "targets", "boxes", "class masks", "several images"})

    def __init__(self, files: Files, reading: RecordReading) -> None:
        super().__init__(files, reading)
        self._kinds: set[str] = set()  # of the main image

    def _members(self, record: Record, numbers: dict[str, int]) -> Iterator[tuple[str, bytes]]:
        """By extension. No name of a user's is part of a path."""
        reading = self.reading
        self._kinds.add(suffixes_of(next(iter(record.files.values())))[0][1:])
        for column, content in record.files.items():
            prefix = "" if column == "image" else re.sub(r"\W", "_", column) + "."
            yield prefix + suffixes_of(content)[0][1:], content
        described: dict[str, Any] = {"filename": record.name}
        described |= {column: plain(value) for column, value in record.fields.items()}
        if reading.label_kind == "labels" and numbers:
            yield "cls", b"%d" % numbers.get(record.label, -1)
        elif reading.label_kind:
            described["label"] = record.label
        if reading.caption == "caption" and isinstance(caption := described["caption"], str):
            yield "txt", caption.encode(errors="backslashreplace")
        if reading.spatial.boxes:
            names = reading.classes or ["", "object"]
            described["objects"] = [
                dict(zip(_SIDES, box, strict=True)) | {"label": class_name(names, number)}
                for box, number in zip(
                    record.boxes.round(3).tolist(),
                    plain(record.objects["category_id"]),
                    strict=True,
                )
            ]
        yield "json", json.dumps(described).encode()

    def write(self, split: str, records: Iterator[Record], count: int, size: int) -> None:
        names = (self.reading.classes or [])[self.reading.first_class :]
        numbers = {name: number for number, name in enumerate(names)}
        numbered = enumerate(records)
        for shard, length in enumerate(shard_lengths(count, size)):
            self.lists.append(f"{split}-{shard:06}.tar")
            with (
                (self.files.root / self.lists[-1]).writing() as file,
                tarfile.open(fileobj=file, mode="w|") as tar,
            ):
                for number, record in itertools.islice(numbered, length):
                    for extension, content in self._members(record, numbers):
                        member = tarfile.TarInfo(f"{number:09}.{extension}")
                        member.size = len(content)
                        tar.addfile(member, io.BytesIO(content))

    def finish(self) -> None:
        if len(self._kinds) > 1:
            self.notes.append(
                f"The images are of several types. Ask webdataset for "
                f"{';'.join(sorted(self._kinds))!r}. Hugging Face's reader needs one type, which "
                "`pack --encode jpeg` gives."
            )
        if names := self.reading.classes:
            self._write_classes(names[self.reading.first_class :])

    def left_out(self) -> list[str]:
        return self._object_fields_but()
