"""Ultralytics' layout: images, a text file of objects for each, and data.yaml."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import yaml

from tfreel._errors import UsageError
from tfreel._export.contents import Columns, Contents
from tfreel._export.exporter import Exporter
from tfreel._export.files import Files
from tfreel._schema.keypoints import Keypoints
from tfreel._text import count_of

_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


class Format(Exporter):
    holds = frozenset({"boxes"})

    def __init__(self, files: Files, contents: Contents) -> None:
        super().__init__(files, contents)
        if not contents.spatial.boxes:
            raise UsageError("YOLO's layout holds boxes. For other data, use --to folders.")
        self._first = contents.first_class if contents.classes else 1
        self._folders: dict[str, str] = {}
        self._crowds = 0

    def _lines(self, row: Columns) -> Iterator[str]:
        scale = np.array([row["width"], row["height"]], float)
        for own in row["objects"]:
            if own.get("iscrowd"):
                self._crowds += 1
                continue
            if (number := own["category_id"] - self._first) < 0:
                raise UsageError(
                    f"{row['filename']} has a box with no class, or of the background, which "
                    "YOLO's layout cannot hold. Use --to coco."
                )
            corner, sides = np.array(own["bbox"], float).reshape(2, 2) / scale
            points = np.reshape(own.get("keypoints", ()), (-1, 3)) / [*scale, 1]
            values = (*(corner + sides / 2), *sides, *points.ravel())
            yield " ".join([str(number), *(f"{value:.7g}" for value in values)]) + "\n"

    def write(self, split: str, rows: Iterator[Columns], count: int, size: int) -> None:
        key = _SPLIT_KEYS.get(split, split)
        key = split if key in self._folders else key
        self._folders[key] = f"images/{split}"
        if key not in _SPLIT_KEYS.values():
            self.notes.append(f"YOLO knows train, val and test, and passes over {split!r}.")
        for row in rows:
            # Ultralytics finds the labels by the last `images` in the path, so there is no other.
            name = re.split(r"[/\\]", row["filename"])[-1]
            path = self.files.write_image(f"images/{split}", name, row["image"], has_twin=True)
            self.files.write(
                f"labels/{split}/{posixpath.splitext(path)[0]}.txt", "".join(self._lines(row))
            )

    def finish(self) -> None:
        settings: dict[str, Any] = {"train": None, "val": None} | self._folders
        if lacking := [key for key, folder in settings.items() if not folder]:
            self.notes.append(
                f"The data has no {' and no '.join(lacking)} split, so data.yaml names none. "
                "Ultralytics needs both to train: `pack --split train=0.9,val=0.1` makes them."
            )
        if self._crowds:
            self.notes.append(
                f"YOLO has no mark for a crowd, so {count_of(self._crowds, 'box is', 'boxes are')} "
                "left out, as Ultralytics' own converter does."
            )
        settings["names"] = dict(enumerate(self.contents.class_names))
        if isinstance(points := self.contents.points, Keypoints):
            settings["kpt_shape"] = [points.count, 3]
            settings["kpt_names"] = dict.fromkeys(settings["names"], points._point_names)
            settings |= {"flip_idx": list(order)} if (order := points._flip_order) else {}
        self.files.write("data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))
        self.lists.append("data.yaml")

    def left_out(self) -> list[str]:
        # The area is worked out again.
        objects = (key for name, key in self.contents.objects.items() if name != "area")
        return [*super().left_out(), *objects, *self.contents.spatial.instances]
