"""The mask of one object, held and worked on only within the rectangle that the object covers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images.codec import decode_mask, encode
from tfreel._images.geometry import AS_INSTANCE, render
from tfreel._images.pixels import Pixels, upright, upright_boxes
from tfreel._images.probe import check_pixel_count
from tfreel._native import Axis, OpKind, Ops

Size = tuple[int, int]


class Patch(NamedTuple):
    """A mask of `size` that is zero but for `pixels`, which begin at `top` and `left`."""

    pixels: Pixels
    top: int
    left: int
    size: Size

    @classmethod
    def of(cls, mask: Pixels, top: int = 0, left: int = 0, size: Size | None = None) -> "Patch":
        """Returns the part of a mask, placed there, that is not zero and lies within `size`."""
        height, width = size or mask.shape
        mask = mask[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
        rows, columns = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (1, 0))
        if not rows:
            return cls(np.zeros((0, 0), np.uint8), 0, 0, (height, width))
        part = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        part = np.array(part, np.uint8 if part.dtype == bool else part.dtype, order="C")
        return cls(part, max(top, 0) + rows[0], max(left, 0) + columns[0], (height, width))

    @classmethod
    def decoded(cls, file: bytes) -> "Patch":
        found = _native.decode_patch(file)
        return cls(*found) if found else cls.of(decode_mask(file))

    def encoded(self) -> bytes:
        return (
            _native.encode_patch(*self)
            if self.pixels.itemsize == 1
            else encode(self.whole(), "png")
        )

    @property
    def region(self) -> tuple[slice, slice]:
        height, width = self.pixels.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    @property
    def box(self) -> list[float]:
        rows, columns = self.region
        return list(map(float, (columns.start, rows.start, columns.stop, rows.stop)))

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    def whole(self) -> Pixels:
        mask = np.zeros(self.size, self.pixels.dtype)
        mask[self.region] = self.pixels
        return mask

    def upright(self, orientation: int) -> "Patch":
        size = self.size[::-1] if orientation > 4 else self.size
        left, top, _, _ = upright_boxes(np.array([self.box]), orientation, *size)[0].tolist()
        return Patch(upright(self.pixels, orientation), int(top), int(left), size)

    def moved(self, ops: Ops) -> "Patch":
        """The ops may have been drawn for a picture of another size."""
        first, *later = ops.adapted(AS_INSTANCE.native(), *self.size).list()
        if later or first.kind != OpKind.RESAMPLE:
            return Patch.of(render(self.whole(), ops, AS_INSTANCE))
        if first.is_whole:
            return self
        (top, rows), (left, columns) = map(_shown, (first.y, first.x), self.region)
        return Patch.of(self.pixels[np.ix_(rows, columns)], top, left, first.size)

    def run_lengths(self) -> dict[str, Any]:
        """Returns COCO's uncompressed form, which goes down each column."""
        height, width = self.size
        edges = np.diff(self.pixels.T != 0, axis=1, prepend=False, append=False)
        columns, rows = np.nonzero(edges)
        # A run that ends with its column and one that begins the next are one run.
        places, counts = np.unique(
            (columns + self.left) * height + rows + self.top, return_counts=True
        )
        changes = places[(counts == 1) & (places < height * width)].tolist()
        return {"size": [height, width], "counts": np.diff([0, *changes, height * width]).tolist()}


def _shown(axis: Axis, own: slice) -> tuple[int, Pixels]:
    """Returns the first output pixel that shows a part of the source, and what each one shows."""
    sources = axis.nearest() if axis.end > axis.begin else np.zeros(0, int)
    places = np.flatnonzero((sources >= own.start) & (sources < own.stop))
    return axis.begin + int(places[0]) if len(places) else 0, sources[places] - own.start


def joined(patches: Sequence[Patch]) -> Patch:
    """Returns the union of masks of one size."""
    parts = [patch for patch in patches if patch.pixels.size]
    if len(parts) < 2:
        return (parts or patches)[0]
    boxes = np.array([patch.box for patch in parts], int)
    (left, top), (right, bottom) = (
        boxes[:, :2].min(axis=0).tolist(),
        boxes[:, 2:].max(axis=0).tolist(),
    )
    pixels = np.zeros((bottom - top, right - left), np.uint8)
    for patch in parts:
        pixels[patch._replace(top=patch.top - top, left=patch.left - left).region] |= patch.pixels
    return Patch(pixels, top, left, parts[0].size)


def _counts_in(text: str) -> list[int]:
    """Reads COCO's compressed run lengths."""
    counts: list[int] = []
    value = shift = 0
    for group in (ord(letter) - 48 for letter in text):
        value |= (group & 31) << shift
        shift += 5
        if shift > 64:
            raise ValueError("a count is too long")
        if not group & 32:
            value -= (group >> 4 & 1) << shift
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def _from_run_lengths(counts: Any, height: int, width: int) -> Patch:
    check_pixel_count(height, width)
    counts = _counts_in(counts) if isinstance(counts, str) else counts
    if sum(counts) != height * width or min(counts) < 0:
        raise ValueError("its run lengths do not add up to its size")
    ends = np.cumsum(counts, dtype=np.int64)
    starts, ends = ends[:-1:2], ends[1::2]
    starts, ends = starts[starts < ends], ends[starts < ends]
    if not len(starts):
        return Patch(np.zeros((0, 0), np.uint8), 0, 0, (height, width))
    (first_columns, tops), (last_columns, bottoms) = (
        np.divmod(starts, height),
        np.divmod(ends - 1, height),
    )
    wraps = (first_columns != last_columns).any()
    top, rows = (0, height) if wraps else (int(tops.min()), int(bottoms.max() + 1 - tops.min()))
    left, columns = int(first_columns[0]), int(last_columns[-1] + 1 - first_columns[0])
    begins = (first_columns - left) * rows + tops - top
    edges = np.stack([begins, begins + ends - starts], axis=1).ravel()
    lengths = np.diff(edges, prepend=0, append=rows * columns)
    flat = (np.arange(len(lengths)) % 2).astype(np.uint8).repeat(lengths)
    return Patch(np.ascontiguousarray(flat.reshape(columns, rows).T), top, left, (height, width))


def from_outline(outline: Any, height: int, width: int, *, fractions: bool = False) -> Patch:
    """Returns the mask of a COCO segmentation. Run lengths bring their own size."""
    if isinstance(outline, Patch):
        return outline
    try:
        if isinstance(outline, dict):
            return _from_run_lengths(outline["counts"], *outline["size"])
        polygons = [outline] if outline and not isinstance(outline[0], list) else outline or []
        if fractions or not all(type(own[0]) in (int, float) for own in polygons if own):
            scale = (width, height) if fractions else 1
            points = (np.array(own, float).reshape(-1, 2) * scale for own in polygons)
            polygons = [own.ravel().tolist() for own in points]
        return Patch(*_native.fill_polygons(polygons, height, width))
    except (ValueError, TypeError, LookupError) as error:
        reason = (
            "a polygon holds something else than numbers" if isinstance(error, TypeError) else error
        )
        raise ImageError(f"unreadable segmentation: {reason}") from None
