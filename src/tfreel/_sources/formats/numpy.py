""".npy and .npz files, and arrays in memory."""

import io
import re
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._errors import DataError, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._sources.arrays import MAX_INFLATED, Block, add_block, as_text
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.finder import is_one_picture
from tfreel._sources.files.splits import split_in_name
from tfreel._sources.files.tree import Entry, Tree
from tfreel._sources.format import Claim, Listing
from tfreel._text import listed

_IMAGE_NAME = re.compile(r"(?<![a-z])(x|images?|imgs?|data|pixels|features|arr_0)(?![a-z])")
_LABEL_NAME = re.compile(r"(?<![a-z])(y|labels?|targets?|classes|arr_1)(?![a-z])")
_SURE_LABEL_NAME = re.compile(r"(?<![a-z])(y|labels?|targets?|arr_1)(?![a-z]|_names)")

Arrays = dict[str, NDArray[Any]]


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
            f"{tree.shown(entry.path)} cannot be read as plain arrays ({error}). "
            "It must be whole, and hold numbers or text rather than Python objects."
        ) from None


def _pick(where: str, arrays: Arrays, given: str | None, *, is_image: bool) -> str | None:
    """The key of the images or the labels: as given, by its name, or as the only one that fits."""
    if given:
        found = [given] if given in arrays else [key for key in arrays if given in key]
    else:
        dimensions = (3, 4) if is_image else (1, 2)
        pattern = _IMAGE_NAME if is_image else _LABEL_NAME
        fitting = [key for key, array in arrays.items() if array.ndim in dimensions]
        found = [key for key in fitting if pattern.search(key.lower())] or fitting
    if len(found) == 1:
        return found[0]
    if not (found or given or is_image):
        return None
    shapes = listed([f"{key} {array.shape}" for key, array in arrays.items()])
    if not is_image:
        remedy = "Choose the labels with --label-column, or pass --no-labels."
    elif found or given:
        remedy = "Choose the images with --image-column."
    else:
        remedy = "Reshape the images to (count, height, width) or (count, height, width, channels)."
    raise UsageError(f"{where} holds {shapes or 'no arrays'}. {remedy}")


def _add_split(where: str, split: str | None, arrays: Arrays, source: SourceBuilder) -> None:
    options, arrays = source.options, dict(arrays)
    images = arrays.pop(_pick(where, arrays, options.image_column, is_image=True) or "")
    columns = {
        key: array
        for key, array in arrays.items()
        if array.shape[:1] == images.shape[:1] and array.dtype.kind in "biufSU"
    }
    # Labels of the wrong length must be reported, not left out.
    named = {k: v for k, v in arrays.items() if k in columns or _SURE_LABEL_NAME.search(k.lower())}
    label_key = None
    if options.wants_labels is not False:
        label_key = _pick(where, named, options.label_column, is_image=False)
    labels = arrays.pop(label_key) if label_key else None
    fields = {}
    for key, array in columns.items():
        if key in arrays:
            del arrays[key]
            is_unwanted = options.wants_labels is False and _SURE_LABEL_NAME.search(key.lower())
            if not is_unwanted:
                name = re.sub(rf"_?{split}_?", "", key) if split else key
                fields[name or key] = as_text(array)
    if arrays:
        source.note(f"These arrays are not stored: {listed(arrays)}.")
    add_block(source, where, Block(images, labels, split, None, fields))


def _add_splits(where: str, splits: dict[str | None, Arrays], source: SourceBuilder) -> None:
    source.kind = "numpy"
    with_images = [s for s, arrays in splits.items() if any(a.ndim >= 3 for a in arrays.values())]
    if not with_images:  # so that the error shows every shape
        splits = {None: {key: a for arrays in splits.values() for key, a in arrays.items()}}
    for split, arrays in splits.items():
        if split in with_images or not with_images:
            _add_split(where, split, arrays, source)
        else:
            source.note(f"These arrays are not stored: {listed(arrays)}.")


def are_pictures(listing: Listing) -> bool:
    """Whether each .npy is one picture, as those in class folders are."""
    files = listing.with_suffix(".npy")
    is_outnumbered = len(files) <= sum(has_image_extension(entry.name) for entry in listing.files)
    are_arrays = all(
        _IMAGE_NAME.search(e.stem.lower())
        or _LABEL_NAME.search(e.stem.lower())
        or split_in_name(e.stem)
        for e in files
    )
    are_arrays &= (
        not any(re.search(r"\d\d|_\d", entry.stem) for entry in files)
        and len({e.folder for e in files}) < 2
    )
    if (
        len(files) < 2
        or (is_outnumbered and not listing.options.masks)
        or are_arrays
        or listing.options.kind == "numpy"
    ):
        return False
    return all(map(is_one_picture, files[:: len(files) // 8 + 1]))


def detect(listing: Listing) -> Claim | None:
    found = listing.with_suffix(".npy", ".npz")
    return Claim(found, 1) if found and listing.may_be_arrays and not listing.images else None


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, files = listing.tree, listing.require(files, "numpy")
    splits: dict[str | None, Arrays] = {}
    for entry in files:
        source.digest.update(repr(entry[:3]).encode())
        for key, array in _load_arrays(tree, entry).items():
            split = split_in_name(key) or (split_in_name(entry.stem) if len(files) > 1 else None)
            if splits.setdefault(split, {}).setdefault(key, array) is not array:
                raise UsageError(f"{tree.root} holds several arrays called {key!r}. Name one file.")
    only = next(iter(next(iter(splits.values())).values()), np.zeros(()))
    if (
        len(files) == 1
        and files[0].suffix == ".npy"
        and only.ndim == 3
        and 2 * only.shape[2] <= min(only.shape[:2])
        and only.shape[0] <= 4 * only.shape[1]
        and not source.options.kind
    ):
        raise UsageError(
            f"{tree.shown(files[0].path)} looks like one picture with {only.shape[2]} channels. "
            "Name its folder; or pass --from numpy if it is a stack of grey images."
        )
    _add_splits(tree.shown(files[0].path if len(files) == 1 else ""), splits, source)
    if len(files) == 1 and files[0].suffix == ".npy":
        source.note("One .npy file has no labels. To add some, name a folder that holds both.")


def read_arrays_in_memory(given: Any, source: SourceBuilder) -> None:
    """One array of images, or a mapping of arrays as in an .npz file."""
    splits: dict[str | None, Arrays] = {}
    for key, value in given.items() if isinstance(given, Mapping) else [("images", given)]:
        try:
            array = np.asarray(value)
        except ValueError:
            raise UsageError(
                f"The rows of {key!r} differ in shape. Pass one dict an image instead."
            ) from None
        array = array.astype(str) if array.dtype.kind == "O" and array.ndim == 1 else array
        splits.setdefault(split_in_name(str(key)), {})[str(key)] = array
        if array.dtype.kind != "O":  # there is no file time to show that it has changed
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            source.digest.update(str(_native.crc32c(content)).encode())
    _add_splits("The source", splits, source)
