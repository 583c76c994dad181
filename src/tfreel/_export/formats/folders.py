"""A folder for each split and class, as ImageFolder reads them. Captions lie beside the images."""

import posixpath
import re
from collections.abc import Iterator

from tfreel._export.exporter import Exporter
from tfreel._export.files import Files, safe_name
from tfreel._export.records import Record, RecordReading
from tfreel._sources.files.text import class_name
from tfreel._text import count_of, sorted_names


class Format(Exporter):
    holds = frozenset({"labels"})

    def __init__(self, files: Files, reading: RecordReading) -> None:
        super().__init__(files, reading)
        names = (reading.classes or [])[reading.first_class :] if reading.label_kind else []
        self._folders: dict[str, str] = {}
        for name in names:
            self._folder(name)
        self._used: set[str] = set()

    def _folder(self, name: str) -> str:
        if name not in self._folders:
            self._folders[name] = self.files.unique(safe_name(class_name(name)), "/")
        return self._folders[name]

    def write(self, split: str, records: Iterator[Record], count: int, size: int) -> None:
        unlabelled = labelled = 0
        for record in records:
            folder = split if record.label is None else f"{split}/{self._folder(record.label)}"
            caption = record.fields.get(self.reading.caption or "")
            name = re.split(r"[/\\]", record.name)[-1]
            path = self.files.write_image(folder, name, record.files["image"], has_twin=True)
            if caption is not None:
                text = caption if isinstance(caption, str) else "\n".join(caption)
                self.files.write(f"{folder}/{posixpath.splitext(path)[0]}.txt", text)
            unlabelled, labelled = (
                unlabelled + (record.label is None),
                labelled + bool(record.label),
            )
            self._used.add(record.label)
        if unlabelled and labelled:
            self.notes.append(
                f"{split} has {count_of(unlabelled, 'image')} with no label, beside the class "
                "folders, which `pack` skips. The default format keeps those."
            )

    def finish(self) -> None:
        folders = list(self._folders.values())
        if folders != sorted_names(folders) or not self._folders.keys() <= self._used:
            self._write_classes(folders)
            self.pack_options["classes"] = str(self.files.root / "classes.txt")
        if changed := {own: name for name, own in self._folders.items() if own != name}:
            self.pack_options["rename"] = changed

    def left_out(self) -> list[str]:
        return [key for column, key in self.reading.kept.items() if column != self.reading.caption]
