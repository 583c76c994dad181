"""Parquet with the images inside, laid out and described as Hugging Face's datasets are."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tfreel._errors import DataError, UsageError, import_extra
from tfreel._export.contents import Columns, Contents
from tfreel._export.exporter import Exporter, shard_lengths
from tfreel._export.files import Files, safe_name, suffixes_of
from tfreel._schema.kinds import Bytes, Field, Sequence, Text
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image
from tfreel._sources.exported import plain

_GROUP_BYTES, _GROUP_ROWS = 32 << 20, 1000


def _listed(feature: Any) -> dict[str, Any]:
    return {"feature": feature, "_type": "Sequence"}  # which old and new versions read alike


def _feature(arrow: Any, kind: Any) -> Any:
    """Returns Hugging Face's description of one of Arrow's types."""
    if arrow.types.is_struct(kind):
        return {field.name: _feature(arrow, field.type) for field in kind}
    if arrow.types.is_list(kind):
        return _listed(_feature(arrow, kind.value_type))
    return {
        "dtype": {"double": "float64", "float": "float32"}.get(str(kind), str(kind)),
        "_type": "Value",
    }


class Format(Exporter):
    holds = frozenset({"labels", "tags", "targets", "boxes", "class masks", "several images"})
    holds_every_field = True

    def __init__(self, files: Files, contents: Contents) -> None:
        super().__init__(files, contents)
        self._arrow = arrow = import_extra("pyarrow", "parquet", "Parquet")
        self._parquet = import_extra("pyarrow.parquet", "parquet", "Parquet")
        self._first = contents.first_class if contents.classes else 1
        self._numbers = {name: number for number, name in enumerate(contents.class_names)}
        picture = arrow.struct({"bytes": arrow.binary(), "path": arrow.string()})
        types = dict.fromkeys(contents.pictures, picture)
        features: dict[str, Any] = {
            column: {"_type": "Image"} if contents.is_png(key) else _feature(arrow, picture)
            for column, key in contents.pictures.items()
        }
        classes = {"names": contents.class_names, "_type": "ClassLabel"}
        self._is_numbered = contents.label_kind in ("labels", "tags") and bool(contents.classes)
        if kind := contents.label_kind:
            own = arrow.int64() if self._is_numbered else arrow.string()
            own = arrow.list_(own) if kind == "tags" else own
            types["label"] = self._type(contents.label) if kind == "targets" else own
        if self._is_numbered:
            features["label"] = _listed(classes) if kind == "tags" else classes
        self._object_types = self._types_of_objects() if contents.spatial.boxes else {}
        if self._object_types:
            described = {name: _feature(arrow, own) for name, own in self._object_types.items()}
            features["objects"] = {
                n: _listed(own) for n, own in (described | {"category": classes}).items()
            }
            types["objects"] = arrow.struct(
                {n: arrow.list_(own) for n, own in self._object_types.items()}
            )
            types["source_id"] = arrow.string()
        types |= dict.fromkeys(("filename", *["split"] * contents.states_splits), arrow.string())
        own_types = {
            column: self._type(contents.schema[key]) for column, key in contents.fields.items()
        }
        self._as_json = [column for column, own in own_types.items() if not own]
        types |= {column: own or arrow.string() for column, own in own_types.items()}
        self._schema = arrow.schema(
            types, {"huggingface": json.dumps({"info": {"features": features}})}
        )
        self.notes_for_pack = replace(contents.notes(), as_json=self._as_json)

    def _types_of_objects(self) -> dict[str, Any]:
        """Returns the type of one object's entry for each property."""
        arrow, contents = self._arrow, self.contents
        types = {"bbox": arrow.list_(arrow.float64()), "category": arrow.int64()}
        if contents.spatial.instances:
            types["segmentation"] = arrow.struct(
                dict.fromkeys(("size", "counts"), arrow.list_(arrow.int64()))
            )
        if contents.points:
            types["keypoints"] = arrow.list_(arrow.float64())
        for name, key in contents.objects.items():
            field = contents.schema[key]
            if not (own := self._type(field)) or isinstance(getattr(field, "item", None), Bytes):
                raise UsageError(f"Parquet has no type for the objects' {key!r}. Use --to coco.")
            types[name] = own.value_type
        return types

    def _type(self, field: Field | None) -> Any:
        """Returns None for what has no one type, and is stored as JSON."""
        arrow = self._arrow
        if isinstance(field, Text | Bytes | Image):  # only a list of images comes here
            return arrow.string() if isinstance(field, Text) else arrow.binary()
        if isinstance(field, Sequence):
            return (item := self._type(field.item)) and arrow.list_(item)
        if isinstance(field, Label):
            return arrow.list_(arrow.int64()) if field.multiple else arrow.int64()
        if not isinstance(field, Array) or field.encoding not in ("values", "raw"):
            return None
        dtype = np.dtype(field.dtype or "uint8")
        if dtype.kind not in "biuf" or (field.shape_key and None in field.shape):
            return None  # which may stand for any number of axes
        kind = arrow.from_numpy_dtype(np.dtype("float32") if dtype == "float16" else dtype)
        for _ in field.shape:
            kind = arrow.list_(kind)
        return kind

    def _cells(self, row: Columns) -> Columns:
        cells = {c: v.tolist() if isinstance(v, np.ndarray) else v for c, v in row.items()}
        cells["filename"] = row["filename"].encode(errors="replace").decode()
        # Hugging Face opens a path only where there are no bytes, but others may.
        name = safe_name(re.split(r"[/\\]", row["filename"])[-1].rpartition(".")[0] or "image")
        for column, data in self.contents.files(row).items():
            cells[column] = {"bytes": data, "path": name + suffixes_of(data)[0]}
        if self._is_numbered:
            is_list = isinstance(label := row["label"], list)
            numbers = [self._numbers.get(own, -1) for own in (label if is_list else [label])]
            cells["label"] = numbers if is_list else numbers[0]
        if self._object_types:
            objects = [
                own | {"category": own["category_id"] - self._first} for own in row["objects"]
            ]
            cells["objects"] = {
                name: [own[name] for own in objects] if all(name in o for o in objects) else None
                for name in self._object_types
            }
        return cells | {c: json.dumps(plain(row[c])) for c in self._as_json if row[c] is not None}

    def _table(self, rows: list[dict[str, Any]]) -> Any:
        try:
            return self._arrow.Table.from_pylist(rows, self._schema)
        except self._arrow.ArrowException as error:
            raise DataError(
                f"From {rows[0]['filename']} on, a field changes its type, which a Parquet column "
                f"cannot ({error}). Use --to webdataset."
            ) from None

    def write(self, split: str, rows: Iterator[Columns], count: int, size: int) -> None:
        lengths, name = shard_lengths(count, size), self.files.unique(re.sub(r"\W", "_", split))
        group = max(1, min(_GROUP_ROWS, _GROUP_BYTES * count // max(size, 1)))
        for shard, length in enumerate(lengths):
            self.lists.append(f"data/{name}-{shard:05}-of-{len(lengths):05}.parquet")
            cells = map(self._cells, itertools.islice(rows, length))
            with (
                self.files.writing(self.lists[-1]) as file,
                self._parquet.ParquetWriter(file, self._schema) as writer,
            ):
                while batch := list(itertools.islice(cells, group)):
                    writer.write_table(self._table(batch))
