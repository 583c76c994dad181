"""The audit's pass over the pixels."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.preview import viewing_schema
from tfreel._errors import DataError, UsageError
from tfreel._images import similar
from tfreel._images.pixels import Pixels
from tfreel._schema.pictures import Image
from tfreel._threads import ordered_map, spans
from tfreel._transforms.output import white_of

_CHUNK = 64
_ODD_SCALE, _ODD_ASPECT = 4, 3  # to the median side and the median aspect
_BAND_VALUES = 1 << 20


def _moments(pixels: Pixels) -> NDArray[np.float64]:
    """The count, sum and sum of squares of each channel, with white as 1."""
    # Down the rows first: NumPy is slow over an axis of three.
    rows = pixels.reshape(len(pixels), -1).astype(np.float32 if pixels.itemsize == 1 else float)
    counts = np.full(rows.shape[1], len(rows))
    if pixels.dtype.kind == "f":
        counts, rows = np.isfinite(rows).sum(axis=0), np.nan_to_num(rows, posinf=0, neginf=0)
    columns = [counts, rows.sum(axis=0), np.einsum("ij,ij->j", rows, rows)]
    totals = np.array(columns, float).reshape(3, -1, pixels.shape[2]).sum(axis=1)
    white = white_of(pixels.dtype)
    return totals / [[1], [white], [white**2]]


class Scan:
    """Decodes every image once, and keeps about 330 bytes of it."""

    def __init__(
        self, data: Dataset, threads: int | None, progress: Callable[[int, int], None] | None
    ) -> None:
        self._data, self._threads = data, threads
        self.schema, self.guess = viewing_schema(reader_of(data))
        if not isinstance(self.schema.get("image"), Image):
            raise UsageError(
                f"{reader_of(data).catalog.name} holds no images of known shape. "
                "For raw pixels, pass --shape H,W,C."
            )
        self._signatures = np.zeros((len(data), similar.SIGNATURE_SIZE), np.uint8)
        self.hashes = np.arange(len(data), dtype=np.uint64)  # unreadable records match nothing
        self.sizes = np.zeros((len(data), 2), np.int32)
        self._is_varied = np.zeros(
            len(data), bool
        )  # deep pictures, whose faintest detail may count
        self.unreadable: list[str] = []
        self._moments: Any = 0
        chunks = ordered_map(self._read, spans(len(data), _CHUNK), threads)
        for done, (moments, faults) in enumerate(chunks, 1):
            self._moments = self._moments + moments
            self.unreadable += faults
            if progress:
                progress(min(done * _CHUNK, len(data)), len(data))
        if not self.sizes.any():
            name = reader_of(data).catalog.name
            raise DataError(
                f"No image of {name} can be read. {''.join(self.unreadable[:1])}".strip()
            )

    def _pixels(self, index: int) -> Any:
        features, place = reader_of(self._data).features(index)
        return self.schema.read(self.schema.roles["image"], features, place)

    def _read(self, span: range) -> tuple[Any, list[str]]:
        reader_of(self._data).shards.require(
            reader_of(self._data).rows_at(np.arange(span.start, span.stop))
        )
        moments: Any = 0
        faults = []
        for index in span:
            try:
                pixels = self._pixels(index)
            except DataError as error:
                faults.append(str(error))
                continue
            if pixels is None:
                continue
            if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
                record = self.schema.describe(*reader_of(self._data).features(index))
                faults.append(f"{record}: a pixel is NaN or infinite.")
            self._signatures[index] = np.frombuffer(similar.signature(pixels), np.uint8)
            self.hashes[index], self.sizes[index] = similar.pixel_hash(pixels), pixels.shape[:2]
            self._is_varied[index] = pixels.dtype != np.uint8 and (pixels != pixels[0, 0]).any()
            # In bands, since a very large photo as floats would take gigabytes.
            for band in np.array_split(pixels, min(pixels.size // _BAND_VALUES + 1, len(pixels))):
                moments = moments + _moments(band)
        return moments, faults

    def _confirm(self, pairs: list[list[int]]) -> Iterator[bool]:
        def are_alike(span: range) -> list[bool]:
            pixels = functools.lru_cache(2)(self._pixels)  # neighbouring pairs often share one
            return [similar.look_the_same(*map(pixels, pairs[number])) for number in span]

        chunks = ordered_map(are_alike, spans(len(pairs), 8), self._threads)
        return itertools.chain.from_iterable(chunks)

    def copies(self) -> list[list[int]]:
        """The groups of records that show one picture."""
        firsts = similar.group_copies(self._signatures, self.hashes, self._confirm)
        groups: dict[int, list[int]] = {}
        for index in np.flatnonzero(np.bincount(firsts)[firsts] > 1).tolist():
            groups.setdefault(int(firsts[index]), []).append(index)
        return list(groups.values())

    def blank(self) -> list[int]:
        is_blank = similar.are_blank(self._signatures) & ~self._is_varied
        return np.flatnonzero(is_blank & self.sizes.any(axis=1)).tolist()

    def odd_sizes(self) -> list[int]:
        known = np.flatnonzero(self.sizes.any(axis=1))
        heights, widths = np.log(self.sizes[known]).T

        def strays(logs: Any, factor: float) -> Any:
            return np.abs(logs - np.median(logs)) > np.log(factor)

        is_odd = strays((heights + widths) / 2, _ODD_SCALE) | strays(heights - widths, _ODD_ASPECT)
        return known[is_odd].tolist()

    def mean_and_std(self) -> tuple[list[float], list[float]]:
        count, total, squares = self._moments
        mean = total / (count := count.clip(1))
        std = np.sqrt((squares / count - mean**2).clip(0))
        # A deep picture may use a small part of its range, and then needs more digits.
        digits = max(4, 2 - int(np.floor(np.log10(std[std > 0].min(initial=1)))))
        return mean.round(digits).tolist(), std.round(digits).tolist()
