"""A folder for each split and class, as ImageFolder reads them. Captions lie beside the images."""

import glob
import json
import posixpath
import re
from collections.abc import Iterator
from typing import Any

import yaml

from tfreel._export.contents import Columns, Contents
from tfreel._export.exporter import Exporter
from tfreel._export.files import Files, safe_name
from tfreel._schema.kinds import Sequence
from tfreel._sources.files.text import class_name
from tfreel._sources.files.tree import is_hidden
from tfreel._text import count_of, sorted_names

_METADATA = "metadata.jsonl"  # where Hugging Face looks for captions


class Format(Exporter):
    holds = frozenset({"labels"})

    def __init__(self, files: Files, contents: Contents) -> None:
        super().__init__(files, contents)
        names = contents.class_names if contents.label_kind else []
        self._folders: dict[str, str] = {}
        for name in names:
            self._folder(name)
        self._used: set[str] = set()
        self._data_files: list[dict[str, Any]] = []

    def _folder(self, name: str) -> str:
        if name not in self._folders:
            own = safe_name(class_name(name))  # `pack` passes over a folder such as __MACOSX
            self._folders[name] = self.files.unique(f"_{own}" if is_hidden(own) else own, "/")
        return self._folders[name]

    def _write_record(self, split: str, row: Columns) -> dict[str, Any]:
        """Returns its row of the metadata."""
        label, caption = row.get("label"), row.get(self.contents.caption or "")
        own = "" if label is None else self._folder(label)
        folder, name = f"{split}/{own}".rstrip("/"), re.split(r"[/\\]", row["filename"])[-1]
        path = self.files.write_image(folder, name, row["image"], has_twin=True)
        if caption is not None:
            text = caption if isinstance(caption, str) else "\n".join(caption)
            self.files.write(f"{folder}/{posixpath.splitext(path)[0]}.txt", text)
        line = {"file_name": posixpath.join(own, path), "caption": caption}
        return line | ({"label": own or None} if self.contents.label_kind else {})

    def write(self, split: str, rows: Iterator[Columns], count: int, size: int) -> None:
        unlabelled = labelled = 0
        lines, suffixes = [], set()
        for row in rows:
            line, label = self._write_record(split, row), row.get("label")
            suffixes.add(posixpath.splitext(line["file_name"])[1])
            if self.contents.caption:
                lines.append(json.dumps(line) + "\n")
            unlabelled += label is None
            labelled += bool(label)
            self._used.add(label or "")
        paths = [f"{glob.escape(split)}/**/*{suffix}" for suffix in sorted(suffixes)]
        if lines:
            paths.append(f"{glob.escape(split)}/{_METADATA}")
            self.files.write(f"{split}/{_METADATA}", "".join(lines))
        if paths:
            self._data_files.append({"split": re.sub(r"\W", "_", split), "path": paths})
        if unlabelled and labelled:
            self.notes.append(
                f"{split} has {count_of(unlabelled, 'image')} with no label, beside the class "
                "folders, which `pack` skips. The default format keeps those."
            )

    def finish(self) -> None:
        # Without this card, Hugging Face takes the captions for the data, and finds splits in the
        # names of files and classes.
        card = {"configs": [{"config_name": "default", "data_files": self._data_files}]}
        self.files.write("README.md", f"---\n{yaml.safe_dump(card, sort_keys=False)}---\n")
        if isinstance(self.contents.schema.get("caption"), Sequence):
            self.pack_options["kind"] = "list"  # a text file holds the captions as one
        folders = list(self._folders.values())
        if folders != sorted_names(folders) or not self._folders.keys() <= self._used:
            self._write_classes(folders)
            self.pack_options["classes"] = str(self.files.root / "classes.txt")
        if changed := {own: name for name, own in self._folders.items() if own != name}:
            self.pack_options["rename"] = changed

    def left_out(self) -> list[str]:
        return [
            key for column, key in self.contents.fields.items() if column != self.contents.caption
        ]
