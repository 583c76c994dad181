"""How a sample's objects go to the core and come back, and how the rest follows them."""

from collections.abc import Collection, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from tfreel import _native
from tfreel._errors import ImageError
from tfreel._images.geometry import AS_INSTANCE, move_boxes, move_points, render
from tfreel._images.pixels import Pixels
from tfreel._native import Ops
from tfreel._schema.spatial import Spatial
from tfreel._transforms.base import Sample
from tfreel._transforms.stages import NativeStage

_NO_MASK = np.zeros((1, 1), np.uint8)


def _has(sample: Sample, key: str | None) -> bool:
    return sample.get(key or "") is not None and len(sample[key or ""]) > 0


def _joined(parts: Sequence[Any], counts: Sequence[int]) -> Any:
    """Returns the entries of a mosaic's objects. A record may lack a field of them altogether."""
    given = next((part for part in parts if part is not None and len(part)), None)
    if given is None:
        return parts[0]
    blank = "" if isinstance(given[0], str) else np.zeros_like(given[0])
    pairs = zip(parts, counts, strict=True)
    rows = [
        row
        for part, n in pairs
        for row in (part if part is not None and len(part) else [blank] * n)
    ]
    return np.array(rows, given.dtype) if isinstance(given, np.ndarray) else rows


class HandedObjects(NamedTuple):
    """What the core moves of a sample's objects. Those of a sample that has more are greater."""

    keys: tuple[str, ...] = ()  # the boxes, and then the points and masks that there are
    point_count: int = 0
    has_masks: bool = False

    @classmethod
    def of(cls, tiles: Sequence[Sample], spatial: Spatial) -> "HandedObjects":
        """`tiles` are one sample, or a mosaic's."""
        if not spatial.boxes or spatial.boxes not in tiles[0]:
            return cls()
        tied = next((key for key in spatial.instances[:1] if key in spatial.parallel), "")
        points = next((t[spatial.points or ""] for t in tiles if _has(t, spatial.points)), None)
        has_masks = any(_has(tile, tied) for tile in tiles)
        keys = spatial.boxes, *[spatial.points or ""] * (points is not None), *[tied] * has_masks
        return cls(keys, 0 if points is None else np.shape(points)[1], has_masks)

    def native(self, spatial: Spatial, moves: list[bool]) -> _native.ObjectColumns | None:
        order = spatial.flip_order if len(spatial.flip_order or ()) == self.point_count else ()
        own = self.point_count, order or (), "masks" * self.has_masks, moves
        columns = _native.ObjectColumns([""], _native.BoxOrder.XYXY, False, [], [], *own)
        return columns if self.keys else None

    def count_in(self, tile: Sample) -> int:
        return len(tile[self.keys[0]]) if self.keys else 0

    def values_in(self, tile: Sample) -> tuple[list[Any], list[Any], list[Pixels]]:
        """Returns the boxes, the points and the masks, as the core takes them."""
        boxes = np.reshape(tile[self.keys[0]], (-1, 4)).tolist() if self.keys else []
        for key in self.keys[1:]:
            if _has(tile, key) and len(tile[key]) != len(boxes):
                raise ImageError(f"{key!r} has {len(tile[key])} entries for {len(boxes)} boxes")
        points, masks = np.zeros((len(boxes) * self.point_count, 3)), []
        if self.point_count and _has(tile, self.keys[1]):
            points = np.reshape(tile[self.keys[1]], (-1, 3))
        if self.has_masks:
            given = tile[self.keys[-1]] if _has(tile, self.keys[-1]) else [_NO_MASK] * len(boxes)
            arrays = (m if m.dtype == np.uint8 else m != 0 for m in map(np.asarray, given))
            masks = [np.ascontiguousarray(mask, np.uint8) for mask in arrays]
        return boxes, points.tolist(), masks

    def taken(self, tiles: Sequence[Sample], placed: Any, spatial: Spatial) -> Sample:
        """Returns what the core has placed, and the other entries of all a mosaic's objects."""
        values = dict(zip(self.keys, placed or (), strict=True))
        if self.has_masks and not tiles[1:] and _has(tiles[0], key := self.keys[-1]):
            values[key] = values[key].astype(np.asarray(tiles[0][key][0]).dtype, copy=False)
        counts = list(map(self.count_in, tiles))
        others = (key for key in spatial.parallel if key not in values and tiles[1:])
        return values | {key: _joined([tile[key] for tile in tiles], counts) for key in others}


def follow(
    sample: Sample,
    stage: NativeStage,
    spatial: Spatial,
    drawn: tuple[Ops, Pixels],
    count: int,
    done: Collection[str],
) -> None:
    """Moves all but the fields that the core has `done`.

    `drawn` has its ops, and the numbers of those of the `count` objects that it has kept.
    """
    (ops, kept), rest = drawn, {key: value for key, value in sample.items() if key not in done}
    if spatial.boxes in done:
        spatial.keep_boxes(rest, kept, count)
    for key in rest.keys() & spatial.more_boxes if stage.moves else ():
        rest[key] = move_boxes(np.reshape(rest[key], (-1, 4)), ops)[0]
    if stage.moves and spatial.points and _has(rest, spatial.points):
        rest[spatial.points] = move_points(rest[spatial.points], ops, spatial.flip_order)
    for key in (key for key in spatial.instances if rest.get(key) is not None):
        if not len(rest[key]) and (stage.moves or spatial.boxes in done):
            rest[key] = np.zeros((0, *ops.list()[-1].size), np.uint8)
        elif stage.moves:
            rest[key] = np.stack([render(np.asarray(mask), ops, AS_INSTANCE) for mask in rest[key]])
    sample |= rest
    if (pairs := stage.swapped(spatial)) and sum(op.x.flipped for op in ops.list()) % 2:
        for first, second in pairs:
            sample[first], sample[second] = copy(sample[second]), copy(sample[first])
            if first in spatial.vectors and spatial.motion_of(first).vector_axes == 1:
                _keep_lengths_positive(sample, first, second)


def _keep_lengths_positive(sample: dict[str, Any], first: str, second: str) -> None:
    """True disparities of two cameras have opposite signs. With one sign, they are lengths."""
    known = (sample[key][np.isfinite(sample[key])] for key in (first, second))
    if all((values <= 0).all() for values in known):
        sample[first], sample[second] = np.abs(sample[first]), np.abs(sample[second])
