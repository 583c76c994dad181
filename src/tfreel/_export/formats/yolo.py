"""Ultralytics' layout: images, a text file of objects for each, and data.yaml."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import yaml

from tfreel._errors import UsageError
from tfreel._export.exporter import Exporter
from tfreel._export.files import Files
from tfreel._export.records import Record, RecordReading
from tfreel._packing.relayout import point_names
from tfreel._schema.keypoints import Keypoints

_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


class Format(Exporter):
    holds = frozenset({"boxes"})

    def __init__(self, files: Files, reading: RecordReading) -> None:
        super().__init__(files, reading)
        if not reading.spatial.boxes:
            raise UsageError("YOLO's layout holds boxes. For other data, use --to folders.")
        self._names = reading.classes or ["", "object"]
        self._first = reading.first_class if reading.classes else 1
        self._folders: dict[str, str] = {}

    def _rows(self, record: Record) -> Iterator[str]:
        scale = np.array(record.size[::-1], float)
        low, high = record.boxes[:, :2] / scale, record.boxes[:, 2:] / scale
        parts = [(low + high) / 2, high - low]
        if (points := record.objects.get("keypoints")) is not None:
            parts.append((points / [*scale, 1]).reshape(len(points), 3 * points.shape[1]))
        for number, values in zip(record.objects["category_id"], np.hstack(parts), strict=True):
            if number < self._first:
                raise UsageError(
                    f"{record.name} has a box with no class, or of the background, which YOLO's "
                    "layout cannot hold. Use --to coco."
                )
            yield " ".join([str(number - self._first), *(f"{v:.7g}" for v in values)]) + "\n"

    def write(self, split: str, records: Iterator[Record], count: int, size: int) -> None:
        key = _SPLIT_KEYS.get(split, split)
        key = split if key in self._folders else key
        self._folders[key] = f"images/{split}"
        if key not in _SPLIT_KEYS.values():
            self.notes.append(f"YOLO knows train, val and test, and passes over {split!r}.")
        for record in records:
            # Ultralytics finds the labels by the last `images` in the path, so there is no other.
            name = re.split(r"[/\\]", record.name)[-1]
            path = self.files.write_image(
                f"images/{split}", name, record.files["image"], has_twin=True
            )
            self.files.write(
                f"labels/{split}/{posixpath.splitext(path)[0]}.txt", "".join(self._rows(record))
            )

    def finish(self) -> None:
        some = next(iter(self._folders.values()))
        settings: dict[str, Any] = dict(self._folders)
        for key in [key for key in ("train", "val") if key not in settings]:
            settings[key] = some
            self.notes.append(f"Ultralytics needs a {key} split, so data.yaml names {some} for it.")
        settings["names"] = dict(enumerate(self._names[self._first :]))
        if isinstance(points := self.reading.schema.get("keypoints"), Keypoints):
            settings["kpt_shape"] = [points.count, 3]
            settings["kpt_names"] = {number: point_names(points) for number in settings["names"]}
            settings |= {"flip_idx": list(order)} if (order := points._flip_order) else {}
        self.files.write("data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))
        self.lists.append("data.yaml")

    def left_out(self) -> list[str]:
        return [*self.reading.kept.values(), *self._object_fields_but("keypoints")]
