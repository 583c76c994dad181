"""Image files, and one line of JSON for each record."""

import json
from collections.abc import Iterator

from tfreel._export.exporter import Exporter
from tfreel._export.files import Files
from tfreel._export.records import Record, RecordReading, plain
from tfreel._sources.formats.list import UNPACKED_LIST


class Format(Exporter):
    holds = frozenset({"labels", "tags", "targets", "class masks", "several images"})

    def __init__(self, files: Files, reading: RecordReading) -> None:
        super().__init__(files, reading)
        self._lines: list[str] = []
        self._used: set[str] = set()

    def write(self, split: str, records: Iterator[Record], count: int, size: int) -> None:
        for name, contents, label, fields, *_ in records:
            # A name that begins with its split would repeat the folder.
            row = self.files.write_images(split, name.removeprefix(f"{split}/"), contents)
            row |= {"filename": name} | ({"label": label} if self.reading.label_kind else {})
            row |= {column: plain(value) for column, value in fields.items()} | {"split": split}
            self._lines.append(json.dumps(row, ensure_ascii=False) + "\n")
            self._used.update(
                n for n in (label if isinstance(label, list) else [label]) if isinstance(n, str)
            )

    def finish(self) -> None:
        if names := self.reading.classes:
            self._write_classes(names[self.reading.first_class and names[0] not in self._used :])
        self.files.write(UNPACKED_LIST, "".join(self._lines))
        self.lists.append(UNPACKED_LIST)
