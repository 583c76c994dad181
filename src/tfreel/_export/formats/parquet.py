"""Parquet with the images inside, laid out and described as Hugging Face's datasets are."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfreel._errors import DataError, import_extra
from tfreel._export.exporter import Exporter, shard_lengths
from tfreel._export.files import Files, safe_name, suffixes_of
from tfreel._export.records import Record, RecordReading, plain
from tfreel._schema.kinds import Array, Bytes, Field, Label, Sequence, Text

_GROUP_BYTES, _GROUP_ROWS = 32 << 20, 1000


def _listed(feature: Any) -> dict[str, Any]:
    return {"feature": feature, "_type": "Sequence"}  # which old and new versions read alike


class Format(Exporter):
    holds = frozenset({"labels", "tags", "targets", "boxes", "class masks", "several images"})

    def __init__(self, files: Files, reading: RecordReading) -> None:
        super().__init__(files, reading)
        self._arrow = arrow = import_extra("pyarrow", "parquet", "Parquet")
        self._parquet = import_extra("pyarrow.parquet", "parquet", "Parquet")
        spatial, self._first = reading.spatial, reading.first_class if reading.classes else 1
        names = reading.classes[self._first :] if reading.classes else ["object"]
        self._numbers = {name: number for number, name in enumerate(names)}
        pictures = [
            *(spatial.images if spatial.images[1:] else ["image"]),
            *["mask"] * bool(spatial.masks),
        ]
        types = dict.fromkeys(
            pictures, arrow.struct({"bytes": arrow.binary(), "path": arrow.string()})
        )
        features: dict[str, Any] = {column: {"_type": "Image"} for column in pictures}
        classes = {"names": names, "_type": "ClassLabel"}
        self._is_numbered = reading.label_kind != "targets" and bool(reading.classes)
        if kind := reading.label_kind:
            own = arrow.int64() if self._is_numbered else arrow.string()
            own = arrow.list_(own) if kind == "tags" else own
            types["label"] = self._type(reading.schema["label"]) if kind == "targets" else own
            features |= (
                {"label": _listed(classes) if kind == "tags" else classes}
                if self._is_numbered
                else {}
            )
        if spatial.boxes:
            corners = _listed({"dtype": "float64", "_type": "Value"})
            features["objects"] = {"bbox": _listed(corners), "category": _listed(classes)}
            types["objects"] = arrow.struct(
                {
                    "bbox": arrow.list_(arrow.list_(arrow.float64())),
                    "category": arrow.list_(arrow.int64()),
                }
            )
        self._types = {c: self._type(reading.schema[key]) for c, key in reading.kept.items()}
        types |= {"filename": arrow.string()} | {
            c: t or arrow.string() for c, t in self._types.items()
        }
        described = {"huggingface": json.dumps({"info": {"features": features}})}
        self._schema = arrow.schema(types, described)

    def _type(self, field: Field | None) -> Any:
        """None for what has no one type, and is stored as JSON."""
        arrow = self._arrow
        if isinstance(field, Text | Bytes):
            return arrow.string() if isinstance(field, Text) else arrow.binary()
        if isinstance(field, Sequence):
            return (item := self._type(field.item)) and arrow.list_(item)
        if isinstance(field, Label):
            return arrow.list_(arrow.int64()) if field.multiple else arrow.int64()
        if not isinstance(field, Array) or field.encoding not in ("values", "raw"):
            return None
        dtype = np.dtype(field.dtype or "uint8")
        if dtype.kind not in "biuf" or (field.shape_key and field.shape == (None,)):
            return None  # which may stand for any number of axes
        kind = arrow.from_numpy_dtype(np.dtype("float32") if dtype == "float16" else dtype)
        for _ in field.shape:
            kind = arrow.list_(kind)
        return kind

    def _row(self, record: Record) -> dict[str, Any]:
        row: dict[str, Any] = {"filename": record.name.encode(errors="replace").decode()}
        # Hugging Face opens a path only where there are no bytes, but others may.
        name = safe_name(re.split(r"[/\\]", record.name)[-1].rpartition(".")[0] or "image")
        row |= {
            c: {"bytes": data, "path": name + suffixes_of(data)[0]}
            for c, data in record.files.items()
        }
        row["label"] = label = record.label
        if self._is_numbered:
            is_list = isinstance(label, list)
            numbers = [self._numbers.get(own, -1) for own in (label if is_list else [label])]
            row["label"] = numbers if is_list else numbers[0]
        if self.reading.spatial.boxes:
            low, high = record.boxes[:, :2], record.boxes[:, 2:]
            categories = (record.objects["category_id"] - self._first).tolist()
            row["objects"] = {
                "bbox": np.hstack([low, high - low]).round(3).tolist(),
                "category": categories,
            }
        for column, value in record.fields.items():
            if value is not None and not self._types[column]:
                row[column] = json.dumps(plain(value))
            else:
                row[column] = value.tolist() if isinstance(value, np.ndarray) else value
        return row

    def _table(self, rows: list[dict[str, Any]]) -> Any:
        try:
            return self._arrow.Table.from_pylist(rows, self._schema)
        except self._arrow.ArrowException as error:
            raise DataError(
                f"From {rows[0]['filename']} on, a field changes its type, which a Parquet column "
                f"cannot ({error}). Use --to webdataset."
            ) from None

    def write(self, split: str, records: Iterator[Record], count: int, size: int) -> None:
        lengths, name = shard_lengths(count, size), re.sub(r"\W", "_", split)
        group = max(1, min(_GROUP_ROWS, _GROUP_BYTES * count // max(size, 1)))
        for shard, length in enumerate(lengths):
            self.lists.append(f"data/{name}-{shard:05}-of-{len(lengths):05}.parquet")
            rows = map(self._row, itertools.islice(records, length))
            with (
                (self.files.root / self.lists[-1]).writing() as file,
                self._parquet.ParquetWriter(file, self._schema) as writer,
            ):
                while batch := list(itertools.islice(rows, group)):
                    writer.write_table(self._table(batch))

    def left_out(self) -> list[str]:
        return self._object_fields_but()
