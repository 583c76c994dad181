"""Ranks the shapes that raw pixels of unknown shape could have."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfreel._images.pixels import Pixels

_LONGEST_RATIO = 16
_SHORTEST_SIDE = 2
_VALUES_JUDGED = 1 << 18


class Guess(NamedTuple):
    shape: tuple[int, int, int]
    layout: str
    dtype: str
    roughness: float  # how unlike their neighbours the pixels are; noise gives 1


def _shapes(count: int) -> Iterator[tuple[int, int, int]]:
    for channels in (1, 3, 4):
        if count % channels == 0:
            area = count // channels
            for side in range(_SHORTEST_SIDE, int(area**0.5) + 1):
                if area % side == 0 and area // side <= _LONGEST_RATIO * side:
                    yield from {(side, area // side, channels), (area // side, side, channels)}


def likely_dtype(buffers: Sequence[bytes]) -> str:
    """Wider types show in their bytes: floats stay in range, and high bytes stay zero."""
    data = b"".join(buffers)
    for dtype in ("int64", "int32", "float32", "float64"):
        if any(data) and all(len(buffer) % np.dtype(dtype).itemsize == 0 for buffer in buffers):
            values = np.frombuffer(data, dtype)
            with np.errstate(all="ignore"):
                size = np.abs(values[values != 0])
                if ((size > 1e-9) & (size < (256 if dtype[0] == "i" else 65536))).all():
                    return dtype
    if len(data) > 2 and all(len(buffer) % 2 == 0 for buffer in buffers):
        pairs = np.frombuffer(data, np.uint8).reshape(-1, 2).astype(np.float32)
        low, high = np.abs(np.diff(pairs, axis=0)).mean(axis=0)
        if low > 4 * high and low > 1:
            return "uint16"
    return "uint8"


def _roughness(images: Pixels, is_planar: bool) -> float:
    """`images` is n x height x width x channels."""
    down = np.abs(np.diff(images, axis=1)).mean()
    across = np.abs(np.diff(images, axis=2))
    score = float(down + across.mean())
    channels = images.shape[3]
    if is_planar:
        # Planes and a three times taller grey picture have the same neighbours. Only real planes
        # have their edges in the same places.
        edges = across.reshape(-1, channels)
        with np.errstate(all="ignore"):
            agreement = np.nan_to_num(np.corrcoef(edges[:, 0], edges[:, 1])[0, 1])
        score *= 0.9 if agreement > 0.5 else 1.1
    return score * (1.02 if channels == 4 else 1)


def guess_shapes(samples: Sequence[bytes] | Sequence[Pixels], most: int = 6) -> list[Guess]:
    """Best first. The samples have one length."""
    samples = samples[: max(2, _VALUES_JUDGED // max(1, len(samples[0])))]
    buffers = [sample for sample in samples if isinstance(sample, bytes)]
    dtype = likely_dtype(buffers) if buffers else np.asarray(samples[0]).dtype.name
    rows = [np.frombuffer(buffer, dtype) for buffer in buffers] or samples
    values = np.nan_to_num(np.array(rows, np.float32))
    spread = 2 * float(np.abs(values - np.random.default_rng(0).permuted(values, axis=1)).mean())
    guesses = []
    for shape in _shapes(values.shape[1]):
        height, width, channels = shape
        # Among equals, the squarer shape is the likelier.
        prior = (max(height, width) / min(height, width)) ** 0.02
        views = {"hwc": values.reshape(-1, *shape)}
        if channels > 1:
            views["chw"] = values.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
        for layout, images in views.items():
            rows_judged = max(8, _VALUES_JUDGED // (len(values) * width * channels))
            top = max(0, (height - rows_judged) // 2)
            score = _roughness(images[:, top : top + rows_judged], layout == "chw")
            guesses.append(Guess(shape, layout, dtype, (score / spread if spread else 1) * prior))
    return sorted(guesses, key=lambda guess: (guess.roughness, -guess.shape[2], guess.shape))[:most]
