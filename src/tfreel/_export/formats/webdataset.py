"""WebDataset: tar shards in which the files of a sample share a number."""

import io
import itertools
import json
import tarfile
from collections.abc import Iterator
from typing import Any

from tfreel._dataset.preview import class_name
from tfreel._export.contents import Columns, Contents
from tfreel._export.exporter import Exporter, shard_lengths
from tfreel._export.files import Files, suffixes_of
from tfreel._schema.kinds import as_bytes

_SIDES = ("xmin", "ymin", "xmax", "ymax")


class Format(Exporter):
    holds = frozenset({"labels", "tags", "targets", "boxes", "class masks", "several images"})
    holds_every_field = True

    def __init__(self, files: Files, contents: Contents) -> None:
        super().__init__(files, contents)
        self._kinds: set[str] = set()  # of the main image

    def _object(self, annotation: dict[str, Any]) -> dict[str, Any]:
        x, y, width, height = annotation.pop("bbox")
        corners = dict(zip(_SIDES, (x, y, round(x + width, 3), round(y + height, 3)), strict=True))
        label = class_name(self.contents.classes or ["", "object"], annotation.pop("category_id"))
        return corners | {"label": label} | annotation

    def _members(self, row: Columns, numbers: dict[str, int]) -> Iterator[tuple[str, bytes]]:
        """Yields each with its extension. No name of a user's file is part of a path."""
        contents, files = self.contents, self.contents.files(row)
        self._kinds.add(suffixes_of(next(iter(files.values())))[0][1:])
        for column, content in files.items():
            yield ("" if column == "image" else f"{column}.") + suffixes_of(content)[0][1:], content
        described = contents.as_json(row)
        if (
            contents.label_kind == "labels"
            and numbers
            and (row["label"] is None or row["label"] in numbers)
        ):
            yield "cls", b"%d" % numbers.get(described.pop("label"), -1)
        if contents.caption == "caption" and isinstance(caption := described["caption"], str):
            yield "txt", as_bytes(caption)
        if contents.spatial.boxes:
            described |= {
                "source_id": row["source_id"],
                "objects": list(map(self._object, row["objects"])),
            }
        yield "json", json.dumps(described).encode()

    def write(self, split: str, rows: Iterator[Columns], count: int, size: int) -> None:
        names = self.contents.class_names
        numbers = {name: number for number, name in enumerate(names)}
        numbered = enumerate(rows)
        for shard, length in enumerate(shard_lengths(count, size)):
            self.lists.append(f"{split}-{shard:06}.tar")
            with (
                self.files.writing(self.lists[-1]) as file,
                tarfile.open(fileobj=file, mode="w|") as tar,
            ):
                for number, row in itertools.islice(numbered, length):
                    for extension, content in self._members(row, numbers):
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
        if self.contents.classes:
            self._write_classes(self.contents.class_names)
