"""Finds pictures that are copies of one another, without comparing all pairs.

Each picture gets a small signature. Sorting by random projections of its coarse structure brings
copies next to each other; neighbours with close signatures are then compared in more detail.
"""

import hashlib
from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tfreel._images.display import comparable
from tfreel._images.geometry import resized
from tfreel._images.pixels import Pixels
from tfreel._threads import spans

_SIDE, _COLOUR_SIDE = 16, 4  # of a signature's grey and colour thumbnails
_DETAIL_SIDE, _PATCH = 48, 5  # of the closer look
_GREY_SIZE = _SIDE**2
SIGNATURE_SIZE = _GREY_SIZE + 3 * _COLOUR_SIDE**2
_FREQUENCIES = 6
_TABLES, _KEY_BITS, _NEIGHBOURS = 10, 48, 4
_BLANK_SPREAD = 1.5  # grey levels
_ALIKE = 4  # grey levels
_CHUNK = 1 << 15


def content_hash(data: bytes | memoryview) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")


def pixel_hash(pixels: Pixels) -> int:
    return content_hash(np.ascontiguousarray(pixels).data.cast("B")) ^ hash(pixels.shape) % 2**64


def signature(pixels: Pixels) -> bytes:
    is_plain = pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3)
    small = resized(pixels if is_plain else comparable(pixels), _SIDE, _SIDE)
    colour = resized(small, _COLOUR_SIDE, _COLOUR_SIDE)
    if small.shape[2] == 1:
        return small.tobytes() + colour.repeat(3).tobytes()
    return (
        small.mean(axis=2, dtype=np.float32).round().astype(np.uint8).tobytes() + colour.tobytes()
    )


def thumbnail(pixels: Pixels) -> bytes:
    """Returns a few grey levels, which tell a picture from another that has the same name."""
    grey = np.frombuffer(signature(pixels), np.uint8, _GREY_SIZE).reshape(_SIDE, _SIDE)
    return resized(grey, _COLOUR_SIDE, _COLOUR_SIDE).tobytes()


def are_alike(first: bytes, second: bytes) -> bool:
    """Whether two thumbnails may be of one picture."""
    return all(abs(a - b) <= _ALIKE for a, b in zip(first, second, strict=False))


def _contrasts(signatures: NDArray[np.uint8]) -> NDArray[np.float64]:
    parts = (signatures[s.start : s.stop, :_GREY_SIZE] for s in spans(len(signatures), _CHUNK))
    return np.concatenate([np.empty(0), *(part.std(axis=1) for part in parts)])


def are_blank(signatures: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return _contrasts(signatures) < _BLANK_SPREAD


def _structure(signatures: NDArray[np.uint8], rows: NDArray[np.intp]) -> NDArray[np.float32]:
    """The lowest frequencies, without the mean."""
    waves = np.cos(np.outer(np.arange(_FREQUENCIES), np.arange(_SIDE) + 0.5) * np.pi / _SIDE)
    basis = np.kron(waves, waves)[1:]
    basis = (basis / np.linalg.norm(basis, axis=1, keepdims=True)).T.astype(np.float32)
    out = np.empty((len(rows), basis.shape[1]), np.float32)
    for span in spans(len(rows), _CHUNK):
        part = slice(span.start, span.stop)
        out[part] = signatures[rows[part], :_GREY_SIZE].astype(np.float32) @ basis
    return out


def _are_close(
    first: NDArray[np.uint8], second: NDArray[np.uint8], contrast: NDArray[np.float64]
) -> NDArray[np.bool_]:
    difference = (np.maximum(first, second) - np.minimum(first, second)).astype(np.float32)
    grey, colour = difference[:, :_GREY_SIZE], difference[:, _GREY_SIZE:]
    error = np.sqrt(np.einsum("ij,ij->i", grey, grey) / _GREY_SIZE)
    return (error <= 1 + 0.06 * contrast) & (colour.mean(axis=1) <= 4)


def _candidates(signatures: NDArray[np.uint8], rows: NDArray[np.intp]) -> NDArray[np.int64]:
    """The pairs among `rows` that some sorting brings together, and whose signatures are close."""
    structure, contrasts = _structure(signatures, rows), _contrasts(signatures)
    structure -= structure.mean(axis=0)
    # Evening out the frequencies, though not fully, makes the bits of a key more independent.
    weights = (structure.std(axis=0) + 1) ** -0.7
    rng = np.random.default_rng(0)
    powers = 2.0 ** np.arange(_KEY_BITS)[::-1]
    found = [np.empty(0, np.int64)]
    for _ in range(_TABLES):
        planes = (weights[:, None] * rng.normal(size=(len(weights), _KEY_BITS))).astype(np.float32)
        keys = [
            (structure[s.start : s.stop] @ planes > 0) @ powers for s in spans(len(rows), _CHUNK)
        ]
        order = np.argsort(np.concatenate(keys), kind="stable")
        for span in spans(len(order), _CHUNK):
            near = order[span.start : span.stop + _NEIGHBOURS]
            values = structure[near]
            for gap in range(1, _NEIGHBOURS + 1):
                steps = values[gap:] - values[:-gap]
                at = np.flatnonzero(np.einsum("ij,ij->i", steps, steps) < (8 * _SIDE) ** 2)
                first, second = np.sort([rows[near[at]], rows[near[at + gap]]], axis=0)
                close = _are_close(signatures[first], signatures[second], contrasts[first])
                found.append(first[close].astype(np.int64) * len(signatures) + second[close])
    return np.stack(np.divmod(np.unique(np.concatenate(found)), len(signatures)), axis=1)


def look_the_same(first: Pixels, second: Pixels) -> bool:
    """At a size that rescaling and recompression leave alone, no part may differ much."""
    height, width = (
        min(a, b, _DETAIL_SIDE) for a, b in zip(first.shape[:2], second.shape[:2], strict=True)
    )
    small = (comparable(pixels) for pixels in (first, second))
    fitted = (p if p.shape[:2] == (height, width) else resized(p, height, width) for p in small)
    a, b = (pixels @ np.full(pixels.shape[2], 1 / pixels.shape[2]) for pixels in fitted)
    errors, contrast = (a - b) ** 2, float(a.std())
    if errors.mean() ** 0.5 > 2 + 0.09 * contrast:
        return False
    if errors.max() <= (allowed := (7 + 0.08 * contrast) ** 2):
        return True
    # Two shirts of one cut differ only in their print, which the mean over all would hide.
    patches = sliding_window_view(errors, (min(height, _PATCH), min(width, _PATCH)))
    return bool(patches.mean(axis=(2, 3)).max() <= allowed)


class _Groups:
    """Union-find, in which a group's root is its lowest node."""

    def __init__(self, parents: NDArray[np.intp]) -> None:
        self._parents = parents.copy()

    def _root(self, node: int) -> int:
        parents = self._parents
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    def join(self, first: int, second: int) -> None:
        low, high = sorted((self._root(first), self._root(second)))
        self._parents[high] = low

    def roots(self) -> NDArray[np.intp]:
        parents = self._parents
        while (parents != parents[parents]).any():
            parents = parents[parents]
        return parents


def _first_pairs(pairs: NDArray[np.int64], roots: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    """The indices of each group's first `count` pairs with lower groups."""
    owners = roots[pairs].max(axis=1)
    order = np.argsort(owners, kind="stable")
    return order[np.arange(len(order)) - np.searchsorted(owners[order], owners[order]) < count]


def group_copies(
    signatures: NDArray[np.uint8],
    hashes: NDArray[np.uint64],
    confirm: Callable[[list[list[int]]], Iterator[bool]],
) -> NDArray[np.intp]:
    """For each picture, the lowest index among its copies. Blank ones match only exactly.

    `confirm` says of each likely pair whether `look_the_same` holds for it.
    """
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    distinct = np.sort(firsts)
    distinct = distinct[~are_blank(signatures)[distinct]]
    pairs = _candidates(signatures, distinct) if len(distinct) > 1 else np.empty((0, 2), np.int64)
    roots, tries = np.arange(len(hashes)), 1
    # A frame of a video is close to dozens. Once it has joined their group, the rest are spared.
    while len(pairs):
        groups, chosen = _Groups(roots), _first_pairs(pairs, roots, tries)
        asked = pairs[chosen].tolist()
        for pair, verdict in zip(asked, confirm(asked), strict=True):
            if verdict:
                groups.join(*pair)
        roots, pairs, tries = groups.roots(), np.delete(pairs, chosen, axis=0), 2 * tries
        pairs = pairs[roots[pairs[:, 0]] != roots[pairs[:, 1]]]
    return roots[firsts[inverse]]
