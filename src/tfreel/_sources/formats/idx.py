"""MNIST's IDX files."""

import gzip
import io
import math
import re
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import DataError, UsageError
from tfreel._images.probe import has_image_extension
from tfreel._sources.arrays import MAX_INFLATED, Block, add_block
from tfreel._sources.builder import SourceBuilder
from tfreel._sources.files.splits import split_in_name
from tfreel._sources.files.tree import Entry, Tree
from tfreel._sources.format import Claim, Listing, head_of
from tfreel._text import listed

_NAME = re.compile("idx|ubyte|mnist", re.IGNORECASE)
_TEXT = (".csv", ".tsv", ".jsonl", ".txt", ".lst", ".json")
_BEST_GZIP_RATIO = 1100
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def _dimensions(head: bytes) -> int | None:
    try:
        head = zlib.decompressobj(31).decompress(head, 4) if head[:2] == b"\x1f\x8b" else head
    except zlib.error:
        return None
    is_idx = len(head) >= 4 and head[:2] == b"\0\0" and head[2] in _IDX_TYPES and 1 <= head[3] <= 4
    return head[3] if is_idx else None


def _idx_array(data: bytes, where: str) -> NDArray[Any]:
    try:
        with gzip.open(io.BytesIO(data)) if data[:2] == b"\x1f\x8b" else io.BytesIO(data) as file:
            magic = file.read(4)
            shape = np.frombuffer(file.read(4 * magic[3]), ">u4", magic[3]).tolist()
            size = math.prod(shape) * np.dtype(_IDX_TYPES[magic[2]]).itemsize
            is_possible = size <= min(MAX_INFLATED, _BEST_GZIP_RATIO * len(data))
            if not is_possible or len(body := file.read(size + 1)) != size:
                raise ValueError(f"its header promises {size:,} bytes for the shape {shape}")
        return np.frombuffer(body, _IDX_TYPES[magic[2]]).reshape(shape)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise DataError(f"{where} is cut short or damaged: {error}. Download it again.") from None


def _set_name(entry: Entry) -> str:
    """What the names of a file of images and of its labels start with, such as t10k."""
    return re.split(r"[-_.]?(images|labels)", entry.name.lower())[0]


def _idx_files(files: list[Entry]) -> list[Entry]:
    named = (e for e in files if _NAME.search(e.name) and not has_image_extension(e.name))
    return [entry for entry in named if _dimensions(head_of(entry))]


def detect(listing: Listing) -> Claim | None:
    if listing.named:  # UTF-32 may begin as an IDX file does
        found = [e for e in listing.named if e.suffix not in _TEXT and _dimensions(head_of(e))]
    else:
        found = _idx_files(listing.files) if listing.may_be_arrays else []
    return Claim(found, listing.image_count) if found else None


def read(listing: Listing, files: list[Entry], source: SourceBuilder) -> None:
    tree, files = listing.tree, listing.require(files, "idx")
    if only := listing.named and listing.named[0]:  # its labels lie beside it
        beside = [e for e in tree.children("") if e.ref is not None and e.path != only.path]
        files = [only, *_idx_files(beside)]
    image_files: dict[str, Entry] = {}
    label_files: dict[str, Entry] = {}
    for entry in files:
        dimensions = _dimensions(tree.read(entry)[:4096])
        if dimensions is None:
            raise UsageError(f"{tree.shown(entry.path)} is not an IDX file.")
        if not only or _set_name(entry) == _set_name(only):
            (label_files if dimensions < 3 else image_files).setdefault(_set_name(entry), entry)
    splits = {name: "test" if "t10k" in name else split_in_name(name) for name in image_files}
    if not splits or len(set(splits.values())) < len(splits):
        names = listed([entry.name for entry in files])
        raise UsageError(f"{tree.root} holds {names}. Name one IDX file of images.")
    for name in sorted(splits, key=lambda name: splits[name] != "train"):
        images, labels = _load(tree, image_files[name], source), None
        if name in label_files:
            labels = _load(tree, label_files[name], source)
            # QMNIST has further columns after the class.
            labels = labels[:, 0] if labels.ndim == 2 and "qmnist" in name else labels
        else:
            source.note(f"{image_files[name].name} has no file of labels beside it.")
        if name.startswith("emnist") and images.ndim == 3:
            source.note("EMNIST stores its images transposed; they were turned back.")
            images = images.transpose(0, 2, 1)
        part = Block(images, labels, splits[name], None, {})
        add_block(source, tree.shown(image_files[name].path), part)


def _load(tree: Tree, entry: Entry, source: SourceBuilder) -> NDArray[Any]:
    source.digest.update(repr(entry[:3]).encode())
    return _idx_array(tree.read(entry), tree.shown(entry.path))
