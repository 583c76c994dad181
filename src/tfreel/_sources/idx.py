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
from tfreel._sources.arrays import MAX_INFLATED, ArraySource, Part
from tfreel._sources.text import split_in_name
from tfreel._sources.tree import Entry, Tree
from tfreel._text import listed

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def idx_dimensions(head: bytes) -> int | None:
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
            if (
                size > min(MAX_INFLATED, 1100 * len(data))
                or len(body := file.read(size + 1)) != size
            ):
                raise ValueError(f"its header promises {size:,} bytes for the shape {shape}")
        return np.frombuffer(body, _IDX_TYPES[magic[2]]).reshape(shape)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise DataError(f"{where} is cut short or damaged: {error}. Download it again.") from None


def read_idx(tree: Tree, files: list[Entry], source: ArraySource, only: Entry | None) -> None:
    source.kind = "idx"
    groups: dict[str, dict[bool, Entry]] = {}
    for entry in files:
        prefix = re.split(r"[-_.]?(images|labels)", entry.name.lower())[0]
        holds_images = idx_dimensions(tree.read(entry)[:4096]) != 1
        groups.setdefault(prefix, {}).setdefault(holds_images, entry)
    if only:
        groups = {p: group for p, group in groups.items() if only.name.lower().startswith(p)}
    splits = {
        p: "test" if "t10k" in p else split_in_name(p)
        for p, group in groups.items()
        if True in group
    }
    if not splits or len(set(splits.values())) < len(splits):
        raise UsageError(
            f"{tree.root} holds the IDX sets {listed(groups)}. Name one file of images."
        )
    for prefix, split in sorted(splits.items(), key=lambda pair: pair[1] != "train"):
        arrays = {
            k: _idx_array(tree.read(e), tree.shown(e.path)) for k, e in groups[prefix].items()
        }
        source.digest.update(repr([entry[:3] for entry in groups[prefix].values()]).encode())
        images = arrays[True]
        if prefix.startswith("emnist") and images.ndim == 3:
            source.note("EMNIST stores its images transposed; they were turned back.")
            images = images.transpose(0, 2, 1)
        source.add_rows(
            tree.shown(groups[prefix][True].path),
            Part(0, images, arrays.get(False), split, None, {}),
        )
