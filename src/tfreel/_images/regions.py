"""A TIFF that may be too large for memory, read a region at a time."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels
from tfreel._images.readers import explaining
from tfreel._images.readers.tiff import header_in, import_tifffile, with_holes

_GREY, _RGB, _PALETTE, _YCBCR, _JPEG, _ORIENTATION = 1, 2, 3, 6, 7, 274
_BLOCK_BYTES = 32 << 20


class Regions:
    """It is sliced as an array is, by rows and columns."""

    def __init__(self, opener: Callable[[], BinaryIO], page: Any, *, are_numbers: bool) -> None:
        self._opener, self._page = opener, page
        self._palette = (
            None
            if are_numbers or page.photometric != _PALETTE
            else (page.colormap.T >> 8).astype(np.uint8)
        )
        self._finish: Callable[[Pixels], Pixels] | None = None
        self.shape = page.imagelength, page.imagewidth, page.samplesperpixel
        # Bytes that are stored plainly can be read from any place, whatever their strips.
        self._is_plain = page.is_contiguous and page.is_final and not page.is_tiled
        self.is_in_strips = not (page.is_tiled or self._is_plain)

    @classmethod
    def of(cls, opener: Callable[[], BinaryIO], *, are_numbers: bool) -> "Regions | None":
        """Returns None for a file that has to be read whole. `are_numbers` spares a palette."""
        with opener() as file, contextlib.suppress(ImageError), explaining("TIFF"):
            if (
                file.read(4) not in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
                or header_in(file).pages > 1
            ):
                return None
            file.seek(0)
            with import_tifffile().TiffFile(file) as tiff:
                page = tiff.pages[0]
                is_seen = page.photometric in (_GREY, _RGB, _PALETTE) or (
                    page.photometric,
                    page.compression,
                ) == (_YCBCR, _JPEG)
                is_upright = page.tags.valueof(_ORIENTATION, 1) == 1 and page.imagedepth == 1
                if (
                    is_seen
                    and is_upright
                    and (page.bitspersample in (8, 16, 32, 64) or are_numbers)
                    and callable(page.decode)
                ):
                    return cls(opener, page, are_numbers=are_numbers)
        return None

    def mapped(self, function: Callable[[Pixels], Pixels]) -> "Regions":
        self._finish = function
        return self

    @property
    def row_bytes(self) -> int:
        return self.shape[1] * self.shape[2] * self._page.dtype.itemsize

    def _read_plain(self, file: BinaryIO, out: Pixels, top: int, left: int) -> None:
        page, (planes, _, height, width, samples) = self._page, self._page.shaped
        dtype = page.dtype.newbyteorder(page.parent.byteorder)
        for plane, y in itertools.product(range(planes), range(len(out))):
            first = ((plane * height + top + y) * width + left) * samples
            file.seek(page.dataoffsets[0] + first * dtype.itemsize)
            row = np.frombuffer(file.read(out.shape[1] * samples * dtype.itemsize), dtype)
            out[y, :, plane * samples : (plane + 1) * samples] = row.reshape(-1, samples)

    def _read_segments(self, file: BinaryIO, out: Pixels, top: int, left: int) -> None:
        page, (planes, _, height, width, samples) = self._page, self._page.shaped
        tall, wide = (
            (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
        )
        down, across = -(-height // tall), -(-width // wide)
        rows = range(top // tall, (top + out.shape[0] - 1) // tall + 1)
        columns = range(left // wide, (left + out.shape[1] - 1) // wide + 1)
        for plane, row, column in itertools.product(range(planes), rows, columns):
            index = (plane * down + row) * across + column
            y, x = row * tall - top, column * wide - left
            part = out[
                max(y, 0) : y + tall, max(x, 0) : x + wide, plane * samples : (plane + 1) * samples
            ]
            if not (page.dataoffsets[index] and page.databytecounts[index]):
                part[...] = page.nodata  # a sparse file leaves such a segment out
                continue
            file.seek(page.dataoffsets[index])
            segment = page.decode(
                file.read(page.databytecounts[index]), index, jpegtables=page.jpegtables
            )[0][0]
            part[...] = segment[max(-y, 0) :, max(-x, 0) :][: part.shape[0], : part.shape[1]]

    def __getitem__(self, region: tuple[slice, slice]) -> Pixels:
        rows, columns = (range(side)[own] for side, own in zip(self.shape, region, strict=False))
        out = np.empty((len(rows), len(columns), self.shape[2]), self._page.dtype)
        with explaining("TIFF"), self._opener() as file:
            (self._read_plain if self._is_plain else self._read_segments)(
                file, out, rows.start, columns.start
            )
        out = with_holes(out, self._page) if self._palette is None else self._palette[out[..., 0]]
        return self._finish(out) if self._finish else out

    def blocks(self) -> Iterator[Pixels]:
        """Yields all of it, some rows at a time."""
        unit = self._page.tilelength if self._page.is_tiled else 1
        step = max(_BLOCK_BYTES // self.row_bytes // unit, 1) * unit
        return (self[top : top + step, :] for top in range(0, self.shape[0], step))
