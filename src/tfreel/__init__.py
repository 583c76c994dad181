"""Packs images into standard TFRecords, opens anyone's without TensorFlow, and loads them fast."""

import importlib as _importlib
import typing as _typing

from tfreel._errors import CorruptRecordError, DataError, Error, UsageError

if _typing.TYPE_CHECKING:
    from tfreel import keras as keras
    from tfreel import tensorflow as tensorflow
    from tfreel import torch as torch
    from tfreel import transforms
    from tfreel._dataset.dataset import Dataset
    from tfreel._dataset.dataset import open_dataset as open
    from tfreel._dataset.stream import stream
    from tfreel._loading.loader import Loader
    from tfreel._packing.pack import pack
    from tfreel._schema.kinds import Array, Bytes, Label, Sequence, Text
    from tfreel._schema.spatial_kinds import Boxes, Image, Mask
    from tfreel._tools.audit import audit
    from tfreel._tools.cat import cat
    from tfreel._tools.index import index
    from tfreel._tools.inspect import inspect
    from tfreel._tools.repair import repair
    from tfreel._tools.show import show
    from tfreel._tools.unpack import unpack
    from tfreel._tools.verify import verify
    from tfreel._writing.writer import Writer

__version__ = "1.0.0"
__all__ = [
    "Array", "Boxes", "Bytes", "CorruptRecordError", "DataError", "Dataset", "Error", "Image",
    "Label", "Loader", "Mask", "Sequence", "Text", "UsageError", "Writer", "audit", "cat", "index",
    "inspect", "open", "pack", "repair", "show", "stream", "transforms", "unpack", "verify",
]  # fmt: skip

# Each name is imported on first use, so that `--help` and a first batch load only what they need.
_HOMES = {
    "_dataset.dataset": ("Dataset", "open"),
    "_dataset.stream": ("stream",),
    "_loading.loader": ("Loader",),
    "_packing.pack": ("pack",),
    "_schema.kinds": ("Array", "Bytes", "Label", "Sequence", "Text"),
    "_schema.spatial_kinds": ("Boxes", "Image", "Mask"),
    "_writing.writer": ("Writer",),
    **{
        f"_tools.{name}": (name,)
        for name in ("audit", "cat", "index", "inspect", "repair", "show", "unpack", "verify")
    },
}


def __getattr__(name: str) -> _typing.Any:
    if name in ("keras", "tensorflow", "torch", "transforms"):
        return _importlib.import_module(f"tfreel.{name}")
    for home, names in _HOMES.items():
        if name in names:
            module = _importlib.import_module(f"tfreel.{home}")
            globals()[name] = getattr(module, "open_dataset" if name == "open" else name)
            return globals()[name]
    raise AttributeError(f"module 'tfreel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
