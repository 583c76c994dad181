"""CIFAR-10 and CIFAR-100, pickled or binary."""

import io
import pickle
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import DataError, UsageError
from tfreel._sources.arrays import ArraySource, Part
from tfreel._sources.text import read_names
from tfreel._sources.tree import Entry, Tree, join

CIFAR_FILE = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?")


class _ArrayUnpickler(pickle.Unpickler):
    """A pickle can call whatever it names, so it may name only what builds an array."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy._core", "numpy.core")
        allowed = {
            ("numpy", "ndarray"): _Empty,
            ("numpy", "dtype"): _plain_dtype,
            ("numpy.core.multiarray", "_reconstruct"): lambda *_: np.empty(0, np.uint8),
            ("numpy.core.multiarray", "scalar"): lambda dtype, data: np.frombuffer(data, dtype)[0],
            ("numpy.core.numeric", "_frombuffer"): lambda data, dtype, shape, order: np.frombuffer(
                data, dtype
            ).reshape(shape, order=order),
            ("_codecs", "encode"): lambda text, _: text.encode("latin1"),
        }
        if (module, name) not in allowed:
            raise pickle.UnpicklingError(
                f"it asks for {module}.{name}, and only arrays are allowed"
            )
        return allowed[module, name]


class _Empty:
    """Stands for ndarray, whose constructor could be made to read any memory."""


def _plain_dtype(*arguments: Any) -> np.dtype[Any]:
    dtype = np.dtype(arguments[0], copy=True)
    if dtype.kind not in "buif":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, and only numbers are allowed")
    return dtype


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _unpickle(data: bytes) -> dict[str, Any]:
    return {
        _text(k): v for k, v in _ArrayUnpickler(io.BytesIO(data), encoding="bytes").load().items()
    }


def _cifar_batch(tree: Tree, entry: Entry) -> dict[str, Any]:
    data = tree.read(entry)
    if entry.suffix != ".bin":
        return _unpickle(data)
    labels = ("labels",) if "batch" in entry.name else ("coarse_labels", "fine_labels")
    if not data or len(data) % (3072 + len(labels)):
        raise ValueError(f"its {len(data):,} bytes are not whole rows, so it may be cut short")
    rows = np.frombuffer(data, np.uint8).reshape(-1, 3072 + len(labels))
    return {"data": rows[:, len(labels) :]} | {key: rows[:, i] for i, key in enumerate(labels)}


def _cifar_names(tree: Tree, folder: str) -> dict[str, list[str]]:
    texts = {
        "batches.meta.txt": "label_names",
        "fine_label_names.txt": "fine_label_names",
        "coarse_label_names.txt": "coarse_label_names",
    }
    names = {
        key: read_names(tree.read(e).decode(errors="replace"))
        for name, key in texts.items()
        if (e := tree.get(join(folder, name)))
    }
    for meta in filter(None, (tree.get(join(folder, name)) for name in ("batches.meta", "meta"))):
        content = _unpickle(tree.read(meta))
        names |= {k: list(map(_text, v)) for k, v in content.items() if k.endswith("label_names")}
    return names


def read_cifar(tree: Tree, files: list[Entry], source: ArraySource) -> None:
    source.kind, where = "cifar", tree.shown(files[0].folder)
    try:
        names = _cifar_names(tree, files[0].folder)
        source.class_order = names.get("fine_label_names") or names.get("label_names")
        for split in ("train", "test"):
            batches = []
            for entry in (e for e in files if e.name.startswith("test") == (split == "test")):
                where = tree.shown(entry.path)
                source.digest.update(repr(entry[:3]).encode())
                batches.append(_cifar_batch(tree, entry))
            if not batches:
                continue

            def joined(key: str, batches: list[dict[str, Any]] = batches) -> NDArray[Any]:
                return np.concatenate([np.asarray(batch[key]) for batch in batches])

            images = joined("data").reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            fields = (
                {"coarse_label": joined("coarse_labels")} if "coarse_labels" in batches[0] else {}
            )
            if fields and "coarse_label_names" in names:
                fields["coarse_name"] = np.array(names["coarse_label_names"])[
                    fields["coarse_label"]
                ]
            filenames = [_text(name) for batch in batches for name in batch.get("filenames", ())]
            labels = joined("fine_labels" if "fine_labels" in batches[0] else "labels")
            source.add_rows(where, Part(0, images, labels, split, filenames or None, fields))
    except (DataError, UsageError):
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        found = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{where} is not a CIFAR batch: {found}.") from None
