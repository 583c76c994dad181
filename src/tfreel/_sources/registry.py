"""The formats that pack reads. Each is the module of that name in `formats`."""

import importlib
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from tfreel._sources.format import SourceFormat

# Of two that explain a source equally well, the earlier is taken.
KINDS = (
    "yolo", "coco", "voc", "labelme", "cvat", "webdataset", "parquet", "cifar", "idx", "numpy",
    "labelstudio", "via", "masks", "pairs", "captions", "folders", "names", "files", "list",
    "tfrecord",
)  # fmt: skip
LAYOUTS = ("folders", "names", "captions", "masks", "pairs", "files")  # which --files describes


def format_called(kind: str) -> "SourceFormat":
    return cast("SourceFormat", importlib.import_module(f"tfreel._sources.formats.{kind}"))
