"""A Hugging Face `Dataset` or `DatasetDict`, with its features, splits and encoded bytes."""

import sys
from typing import Any

from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.finder import image_finder
from tfreel._sources.files.tree import Tree
from tfreel._sources.tables.arrow_rows import ArrowRows, class_names_of, copying, picture_columns
from tfreel._storage import local

_ROWS_AT_ONCE = 64


def is_hub_dataset(given: Any) -> bool:
    datasets = sys.modules.get("datasets")
    kinds = (getattr(datasets, name, ()) for name in ("Dataset", "DatasetDict"))
    return isinstance(given, tuple(kinds))


def read_hub_dataset(given: Any, source: SourceBuilder) -> None:
    source.kind, source.is_in_memory = "datasets", True
    for split, data in (given if isinstance(given, dict) else {None: given}).items():
        table, features = data.with_format("arrow"), data.features.to_dict()
        pictures = picture_columns(
            data.features.arrow_schema,
            features,
            lambda key, table=table: table[:1][key][0].as_py(),  # type: ignore[misc]
        )
        rows = ArrowRows(split and str(split), source)
        with copying(source) as place:
            for batch in table.iter(_ROWS_AT_ONCE):
                for row in batch.to_pylist():
                    rows.add_row(row, pictures, place, data._fingerprint)  # noqa: SLF001
        rows.read(
            "The dataset",
            class_names_of(features),
            image_finder(Tree(local("."), source), "", source),
        )
