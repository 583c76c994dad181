"""The formats that unpack writes. Each is the module of that name in `formats`."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfreel._export.exporter import Exporter

FORMATS = ("list", "folders", "coco", "yolo", "webdataset", "parquet")


def exporter_called(name: str) -> "type[Exporter]":
    return importlib.import_module(f"tfreel._export.formats.{name}").Format
