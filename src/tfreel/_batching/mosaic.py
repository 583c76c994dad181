"""Makes a mosaic of records that the core has not been able to, with the same result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._batching.fields import Selection
from tfreel._errors import DataError, RecordLocation
from tfreel._records.example import Features
from tfreel._transforms.annotations import move_objects
from tfreel._transforms.base import Sample


def _joined(parts: Sequence[Any], counts: Sequence[int]) -> Any:
    """A record may lack a field of its objects altogether."""
    given = next((part for part in parts if part is not None and len(part)), parts[0])
    if given is None or not len(given):
        return given
    blank = "" if isinstance(given[0], str) else np.zeros_like(given[0])
    rows = [
        row
        for part, count in zip(parts, counts, strict=True)
        for row in (part if part is not None and len(part) else [blank] * count)
    ]
    return np.array(rows, given.dtype) if isinstance(given, np.ndarray) else rows


class Canvas:
    def __init__(
        self, selection: Selection, mosaic: _native.Mosaic, seed: int, *, reduced_decode: bool
    ) -> None:
        self._selection, self._mosaic, self._seed = selection, mosaic, seed
        self._reduced_decode = reduced_decode
        self._tiles: list[Sample] = []
        self._pictures: Sample = {}

    @property
    def is_full(self) -> bool:
        return len(self._tiles) == self._mosaic.count(self._seed)

    def add(self, features: Features, place: RecordLocation) -> None:
        schema, spatial = self._selection.schema, self._selection.spatial
        keys = spatial.images + spatial.masks
        sizes = [schema.picture_size(features, place, key) for key in keys]
        tile = all(sizes) and self._mosaic.tile(self._seed, len(self._tiles), *sizes[0])
        if not tile or any(not len(features.get(key, ())) for key in keys):
            raise DataError(f"{schema.describe(features, place)}: it has no image for a mosaic.")
        whole, inner, (top, left, height, width) = tile
        others = (key for key in self._selection.keys if key not in keys)
        values = {key: schema.read(key, features, place) for key in others}
        move_objects(values, whole, spatial)
        for key in keys:
            pixels = schema.read(key, features, place, inner, self._reduced_decode)
            if key not in self._pictures:
                size = (whole.shape_after(1) or ())[:2]
                self._pictures[key] = np.empty((*size, *pixels.shape[2:]), pixels.dtype)
            elif not np.can_cast(pixels.dtype, self._pictures[key].dtype):  # a mask of 16 bits
                self._pictures[key] = self._pictures[key].astype(pixels.dtype)
            self._pictures[key][top : top + height, left : left + width] = pixels
        self._tiles.append(values)

    def sample(self) -> Sample:
        spatial, tiles = self._selection.spatial, self._tiles
        sample = tiles[0] | self._pictures
        if spatial.boxes:
            counts = [len(tile[spatial.boxes]) for tile in tiles]
            for key in (spatial.boxes, *spatial.parallel):
                sample[key] = _joined([tile[key] for tile in tiles], counts)
        return sample
