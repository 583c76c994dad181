"""COCO: image files, and one file of objects or of captions for each split."""

import json
from collections.abc import Iterator
from typing import Any

from tfreel._errors import UsageError
from tfreel._export.exporter import Exporter
from tfreel._export.files import Files
from tfreel._export.records import Record, RecordReading, plain
from tfreel._images.masks import to_run_lengths
from tfreel._images.probe import probe
from tfreel._packing.relayout import point_names
from tfreel._schema.keypoints import Keypoints


def _objects(record: Record) -> list[dict[str, Any]]:
    annotations = []
    for x0, y0, x1, y1 in record.boxes.round(3).tolist():
        box = [x0, y0, round(x1 - x0, 3), round(y1 - y0, 3)]
        annotations.append({"bbox": box, "area": box[2] * box[3], "iscrowd": 0})
    for name, values in record.objects.items():
        if name == "keypoints":
            values = values.astype(float).round(3).reshape(len(values), 3 * values.shape[1])
        listed = map(to_run_lengths, values) if name == "segmentation" else plain(values)
        for annotation, value in zip(annotations, listed, strict=True):
            annotation[name] = value
    return annotations


class Format(Exporter):
    holds = frozenset({"boxes", "labels", "tags", "targets", "class masks", "several images"})

    def __init__(self, files: Files, reading: RecordReading) -> None:
        super().__init__(files, reading)
        if not reading.spatial.boxes and (reading.annotations or not reading.caption):
            raise UsageError("COCO holds boxes, or captions alone. Leave out --to, or use parquet.")

    def _categories(self, first: int) -> list[dict[str, Any]]:
        points, shared = self.reading.schema.get("keypoints"), dict[str, Any]()
        if isinstance(points, Keypoints):
            shared["keypoints"] = point_names(points)
            shared |= {} if points.pairs is None else {"flip_order": points._flip_order}
        names = enumerate(self.reading.classes or ["", "object"])
        return [{"id": number, "name": name} | shared for number, name in names if number >= first]

    def _image(self, split: str, record: Record) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """With its annotations."""
        paths = self.files.write_images(split, record.name, record.files)
        image: dict[str, Any] = {"file_name": next(iter(paths.values())).partition(f"/{split}/")[2]}
        image |= {"label": record.label} if self.reading.label_kind else {}
        image |= {column: plain(value) for column, value in record.fields.items()}
        if self.reading.spatial.boxes:
            image["height"], image["width"] = record.size
            return image, _objects(record)
        image["height"], image["width"] = probe(record.files["image"])[1:3]
        texts = image.pop(self.reading.caption or "") or []
        return image, [{"caption": text} for text in ([texts] if isinstance(texts, str) else texts)]

    def write(self, split: str, records: Iterator[Record], count: int, size: int) -> None:
        described = [(record.source_id, *self._image(split, record)) for record in records]
        ids = [own for own, _, _ in described]
        are_numbers = all(own.isdecimal() and len(own) < 18 for own in ids)
        keeps_ids = are_numbers and len(set(map(int, ids))) == len(ids)
        images, annotations = [], list[dict[str, Any]]()
        for position, (stated, image, own) in enumerate(described, 1):
            number = int(stated) if keeps_ids else position
            images.append({"id": number, **image})
            annotations += [
                {"id": len(annotations) + i, "image_id": number, **a} for i, a in enumerate(own, 1)
            ]
        content = {"info": {}, "images": images, "annotations": annotations}
        if has_boxes := self.reading.spatial.boxes:
            content["categories"] = self._categories(
                all(a["category_id"] != 0 for a in annotations)
            )
        if images:
            self.lists.append(
                f"annotations/{'instances' if has_boxes else 'captions'}_{split}.json"
            )
            self.files.write(self.lists[-1], json.dumps(content))
