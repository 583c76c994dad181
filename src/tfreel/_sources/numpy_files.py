""".npy and .npz files, and arrays in memory."""

import io
import re
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._errors import DataError, UsageError
from tfreel._sources.arrays import MAX_INFLATED, ArraySource, Part
from tfreel._sources.text import split_in_name
from tfreel._sources.tree import Entry, Tree
from tfreel._text import listed

_IMAGE_NAME = re.compile(r"(?<![a-z])(x|images?|imgs?|data|pixels|features|arr_0)(?![a-z])")
_LABEL_NAME = re.compile(r"(?<![a-z])(y|labels?|targets?|classes|arr_1)(?![a-z])")


def _load_arrays(tree: Tree, entry: Entry) -> dict[str, NDArray[Any]]:
    try:
        is_mapped = isinstance(entry.ref, str) and entry.suffix == ".npy"
        file = entry.ref if isinstance(entry.ref, str) else io.BytesIO(tree.read(entry))
        loaded = np.load(file, mmap_mode="r" if is_mapped else None, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {entry.stem: loaded}
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_INFLATED:
                raise ValueError("it is past the limit of 16 GiB for .npz; .npy has none")
            return {key: np.asarray(loaded[key]) for key in loaded}
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error, MemoryError) as error:
        raise DataError(
            f"{tree.shown(entry.path)} cannot be read as plain arrays: {error}"
        ) from None


def read_numpy(tree: Tree, files: list[Entry], source: ArraySource) -> None:
    groups: dict[str | None, dict[str, NDArray[Any]]] = {}
    for entry in files:
        source.digest.update(repr(entry[:3]).encode())
        for key, array in _load_arrays(tree, entry).items():
            split = split_in_name(key) or (split_in_name(entry.stem) if len(files) > 1 else None)
            if groups.setdefault(split, {}).setdefault(key, array) is not array:
                raise UsageError(f"{tree.root} holds several arrays called {key!r}. Name one file.")
    add_named_arrays(tree.shown(files[0].path if len(files) == 1 else ""), groups, source)


def add_named_arrays(
    where: str, groups: dict[str | None, dict[str, NDArray[Any]]], source: ArraySource
) -> None:
    source.kind, options = "numpy", source.options

    def pick(
        arrays: dict[str, Any], given: str | None, pattern: re.Pattern[str], is_image: bool
    ) -> str | None:
        fitting = [
            key for key, array in arrays.items() if (array.ndim >= 3) == is_image and array.ndim
        ]
        named = (
            [k for k in arrays if given in k]
            if given
            else [k for k in fitting if pattern.search(k.lower())]
        )
        found = [given] if given in arrays else named or ([] if given else fitting)
        if len(found) > 1 or (not found and (given or is_image)):
            shapes = listed([f"{key} {array.shape}" for key, array in arrays.items()])
            option = "--image-column" if is_image else "--label-column"
            raise UsageError(
                f"{where} holds {shapes}. Images have the shape (count, height, width[, channels]). Choose with {option}."
            )
        return found[0] if found else None

    for split, arrays in groups.items():
        if len(groups) > 1 and not any(array.ndim >= 3 for array in arrays.values()):
            source.note(f"These arrays are not stored: {listed(arrays)}.")
            continue
        images = arrays.pop(pick(arrays, options.image_column, _IMAGE_NAME, True) or "")
        rows = {
            k: v
            for k, v in arrays.items()
            if v.shape[:1] == images.shape[:1] and v.dtype.kind in "biufU"
        }
        label_key = pick(
            {k: v for k, v in arrays.items() if k in rows or _LABEL_NAME.search(k.lower())},
            options.label_column,
            _LABEL_NAME,
            False,
        )
        labels = arrays.pop(label_key) if label_key else None
        fields = {
            re.sub(rf"_?{split}_?", "", k) or k: v
            for k, v in rows.items()
            if k != label_key and v.ndim <= (1 if v.dtype.kind == "U" else 2)
        }
        if unused := [key for key in arrays if not any(arrays[key] is v for v in fields.values())]:
            source.note(f"These arrays are not stored: {listed(unused)}.")
        source.add_rows(where, Part(0, images, labels, split, None, fields))


def note_content(source: ArraySource, arrays: dict[str, NDArray[Any]]) -> None:
    """Arrays in memory have no file time to show that they have changed."""
    for array in arrays.values():
        if array.dtype.kind != "O":
            source.digest.update(
                str(_native.crc32c(np.ascontiguousarray(array).reshape(-1).view(np.uint8))).encode()
            )
