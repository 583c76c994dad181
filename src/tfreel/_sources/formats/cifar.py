"""CIFAR-10 and CIFAR-100, pickled or binary."""

import contextlib
import io
import pickle
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import DataError, UsageError
from tfreel._sources.arrays import Block, add_block
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.text import read_names
from tfreel._sources.files.tree import Entry, Tree, join
from tfreel._sources.format import Claim, Listing, head_of

_BATCH = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?")
_NAME_FILES = {
    "batches.meta.txt": "label_names",
    "fine_label_names.txt": "fine_label_names",
    "coarse_label_names.txt": "coarse_label_names",
}


class _PickledDtype:
    """NumPy's own classes trust a pickle's state, so stand-ins take it."""

    def __init__(self, code: str | bytes, *_flags: object) -> None:
        self.value = np.dtype(_text(code))
        if self.value.kind not in "buif":
            raise pickle.UnpicklingError(f"it holds {self.value}, and only numbers are allowed")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if _text(state[1]) == ">":
            self.value = self.value.newbyteorder(">")


class _PickledArray:
    def __init__(self, *_placeholders: object) -> None:
        self.value: NDArray[Any] = np.empty(0, np.uint8)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.value = _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(data: bytes, dtype: _PickledDtype, shape: Any, order: Any) -> NDArray[Any]:
    return np.frombuffer(data, dtype.value).reshape(shape, order=order)


_ALLOWED = {
    "numpy.ndarray": _PickledArray,
    "numpy.dtype": _PickledDtype,
    "numpy.core.multiarray._reconstruct": _PickledArray,
    "numpy.core.multiarray.scalar": lambda dtype, data: np.frombuffer(data, dtype.value)[0].item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda text, _encoding: text.encode("latin1"),
}


class _ArrayUnpickler(pickle.Unpickler):
    """A pickle can call whatever it names, so it may name only what builds an array."""

    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if wanted not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {wanted}, and only arrays are allowed")
        return _ALLOWED[wanted]


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _unpickle(data: bytes) -> dict[str, Any]:
    content = _ArrayUnpickler(io.BytesIO(data), encoding="bytes").load()
    return {
        _text(key): value.value if isinstance(value, _PickledArray) else value
        for key, value in content.items()
    }


@contextlib.contextmanager
def _reading(where: str) -> Iterator[None]:
    try:
        yield
    except (DataError, UsageError):
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        found = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{where} is not a CIFAR file: {found}. Download it again.") from None


def _cifar_batch(tree: Tree, entry: Entry) -> dict[str, Any]:
    data = tree.read(entry)
    if entry.suffix != ".bin":
        return _unpickle(data)
    labels = ("labels",) if "batch" in entry.name else ("coarse_labels", "fine_labels")
    if not data or len(data) % (3072 + len(labels)):
        raise ValueError(f"its {len(data):,} bytes are not whole rows, so it may be cut short")
    rows = np.frombuffer(data, np.uint8).reshape(-1, 3072 + len(labels))
    return {"data": rows[:, len(labels) :]} | {key: rows[:, i] for i, key in enumerate(labels)}


def _class_names(tree: Tree, folder: str) -> dict[str, list[str]]:
    names = {}
    for name, key in _NAME_FILES.items():
        if entry := tree.get(join(folder, name)):
            names[key] = read_names(tree.text(entry))
    for meta in filter(None, (tree.get(join(folder, name)) for name in ("batches.meta", "meta"))):
        with _reading(tree.shown(meta.path)):
            content = _unpickle(tree.read(meta))
            names |= {k: list(map(_text, content[k])) for k in _NAME_FILES.values() if k in content}
    return names


def _joined(batches: list[dict[str, Any]], split: str, names: dict[str, list[str]]) -> Block:
    def column(key: str) -> NDArray[Any]:
        return np.concatenate([np.asarray(batch[key]) for batch in batches])

    planes = column("data").reshape(-1, 3, 32, 32)
    labels = column("fine_labels" if "fine_labels" in batches[0] else "labels")
    fields = {}
    if "coarse_labels" in batches[0]:
        fields["coarse_label"] = column("coarse_labels")
        if "coarse_label_names" in names:
            fields["coarse_name"] = np.array(names["coarse_label_names"])[fields["coarse_label"]]
    filenames = [_text(name) for batch in batches for name in batch.get("filenames", ())]
    return Block(planes.transpose(0, 2, 3, 1), labels, split, filenames or None, fields)


def detect(listing: Listing) -> Claim | None:
    found = [entry for entry in listing.files if _BATCH.fullmatch(entry.name)]
    # A list may be called "train" too. A pickle starts with its protocol, or with a dict.
    found = [e for e in found if e.suffix == ".bin" or head_of(e).startswith((b"\x80", b"(", b"}"))]
    found = [entry for entry in found if entry.folder == found[0].folder]
    return Claim(found, listing.image_count) if found and listing.may_be_arrays else None


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, files = listing.tree, listing.require(files, "cifar")
    names = _class_names(tree, files[0].folder)
    source.class_order = names.get("fine_label_names") or names.get("label_names")
    by_split = defaultdict(list)
    for entry in sorted(files, key=lambda entry: entry.name.startswith("test")):
        source.digest.update(repr(entry[:3]).encode())
        with _reading(tree.shown(entry.path)):
            batch = _cifar_batch(tree, entry)
        by_split["test" if entry.name.startswith("test") else "train"].append(batch)
    where = tree.shown(files[0].path if len(files) == 1 else files[0].folder)
    for split, batches in by_split.items():
        with _reading(where):
            add_block(source, where, _joined(batches, split, names))
