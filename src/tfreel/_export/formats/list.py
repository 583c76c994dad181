"""Image files, and one line of JSON for each record."""

import json
from collections.abc import Iterator

from tfreel._export.contents import Columns, Contents
from tfreel._export.exporter import Exporter
from tfreel._export.files import Files
from tfreel._sources.formats.list import UNPACKED_LIST


class Format(Exporter):
    holds = frozenset({"labels", "tags", "targets", "class masks", "several images"})
    holds_every_field = True

    def __init__(self, files: Files, contents: Contents) -> None:
        super().__init__(files, contents)
        self._lines: list[str] = []

    def write(self, split: str, rows: Iterator[Columns], count: int, size: int) -> None:
        for row in rows:
            # A name that begins with its split would repeat the folder.
            name = row["filename"].removeprefix(f"{split}/")
            paths = self.files.write_images(split, name, self.contents.files(row))
            line = paths | self.contents.as_json(row) | {"split": split}
            self._lines.append(json.dumps(line, ensure_ascii=False) + "\n")

    def finish(self) -> None:
        if names := self.contents.class_names:
            self._write_classes(names)
        self.files.write(UNPACKED_LIST, "".join(self._lines))
        self.lists.append(UNPACKED_LIST)
