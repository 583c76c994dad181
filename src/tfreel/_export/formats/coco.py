"""COCO: image files, and one file of objects or of captions for each split."""

import json
import operator
from collections.abc import Iterator
from typing import Any

from tfreel._errors import UsageError
from tfreel._export.contents import Columns, Contents
from tfreel._export.exporter import Exporter
from tfreel._export.files import Files
from tfreel._images.probe import probe
from tfreel._schema.keypoints import Keypoints
from tfreel._sources.spool import Spool
from tfreel._text import is_integer


class Format(Exporter):
    holds = frozenset({"boxes", "labels", "tags", "targets", "class masks", "several images"})
    holds_every_field = True

    def __init__(self, files: Files, contents: Contents) -> None:
        super().__init__(files, contents)
        if not contents.spatial.boxes:
            if contents.annotations or not contents.caption:
                raise UsageError(
                    "COCO holds boxes, or captions alone. Leave out --to, or use parquet."
                )
            self.notes_for_pack = None

    def _categories(self, first: int) -> list[dict[str, Any]]:
        points, shared = self.contents.points, dict[str, Any]()
        if isinstance(points, Keypoints):
            shared["keypoints"] = points._point_names
            shared |= {} if points.pairs is None else {"flip_order": points._flip_order}
        names = enumerate(self.contents.classes or ["", "object"])
        return [{"id": number, "name": name} | shared for number, name in names if number >= first]

    def _entries(self, split: str, row: Columns) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Writes the record's pictures, and returns its image's entry and its annotations."""
        paths = self.files.write_images(split, row["filename"], self.contents.files(row))
        first = paths.pop(next(iter(paths)))
        image = {"file_name": first.partition(f"/{split}/")[2]} | paths | self.contents.as_json(row)
        if not self.contents.spatial.boxes:
            del image["filename"]
            image["height"], image["width"] = probe(row["image"])[1:3]
            texts = image.pop(self.contents.caption or "") or []
            return image, [
                {"caption": text} for text in ([texts] if isinstance(texts, str) else texts)
            ]
        image |= {key: row[key] for key in ("height", "width", "source_id")}
        usual = ({"area": own["bbox"][2] * own["bbox"][3], "iscrowd": 0} for own in row["objects"])
        return image, list(map(operator.or_, usual, row["objects"]))

    def write(self, split: str, rows: Iterator[Columns], count: int, size: int) -> None:
        # The annotations wait on disk, since run lengths take much room as Python's numbers.
        images, spool, has_zero = [], Spool(), False
        for row in rows:
            image, annotations = self._entries(split, row)
            images.append(image)
            spool.append(tuple(annotations))
            has_zero |= any(own.get("category_id") == 0 for own in annotations)
        ids = [image.get("source_id") or "" for image in images]
        keeps_ids = all(is_integer(own) and str(abs(int(own))) == own for own in ids) and len(
            set(ids)
        ) == len(ids)
        for position, image in enumerate(images, 1):
            image["id"] = int(image.pop("source_id")) if keeps_ids else position
        content = {"info": {}, "images": images}
        if has_boxes := self.contents.spatial.boxes:
            content["categories"] = self._categories(0 if has_zero else 1)
        if not images:
            return
        self.lists.append(f"annotations/{'instances' if has_boxes else 'captions'}_{split}.json")
        owned = ((image["id"], a) for image, own in zip(images, spool, strict=True) for a in own)
        with self.files.writing(self.lists[-1]) as file:
            file.write(json.dumps(content).removesuffix("}").encode() + b', "annotations": [')
            for number, (image_id, annotation) in enumerate(owned, 1):
                text = json.dumps({"id": number, "image_id": image_id} | annotation)
                file.write((text if number == 1 else f", {text}").encode())
            file.write(b"]}")
