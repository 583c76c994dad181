"""Steps on annotations alone."""

from dataclasses import dataclass

import numpy as np

from tfreel._errors import ImageError, UsageError
from tfreel._schema.spatial import Spatial
from tfreel._text import check_count
from tfreel._transforms.base import Sample, SampleStep


@dataclass(frozen=True)
class PadBoxes(SampleStep):
    """Pads to `count` boxes, so that they batch as one array. Put it after the geometry.

    Spare boxes are zeros, with -1 in the labels and other integer fields beside them.

    Args:
        count: How many boxes every sample gets.
        truncate: Drops the boxes past that count, which are otherwise an error.
    """

    count: int
    truncate: bool = False
    _touches_pixels = False

    def __post_init__(self) -> None:
        check_count("count", self.count, 1, 1 << 20)

    def _apply(self, sample: Sample, seed: int, spatial: Spatial) -> Sample:
        if spatial.boxes is None:
            raise UsageError("PadBoxes needs the boxes among the loader's fields.")
        have = len(sample[spatial.boxes])
        if have > self.count and not self.truncate:
            raise ImageError(f"it has {have} boxes. Use PadBoxes({have}) or more, or truncate=True")
        for key in (spatial.boxes, *spatial.parallel):
            values = sample[key]
            if isinstance(values, np.ndarray) and key not in spatial.instances:
                fill = -1 if values.dtype.kind == "i" else 0
                sample[key] = np.full((self.count, *values.shape[1:]), fill, values.dtype)
                sample[key][: len(values)] = values[: self.count]
            elif values is not None:
                sample[key] = values[: self.count]
        return sample


@dataclass(frozen=True)
class MaskType(SampleStep):
    """Gives masks the type that a converted pipeline gave them."""

    dtype: str
    _touches_pixels = False

    def _apply(self, sample: Sample, seed: int, spatial: Spatial) -> Sample:
        for key in (*spatial.masks, *spatial.instances):
            if sample.get(key) is not None:
                sample[key] = np.asarray(sample[key], self.dtype)
        return sample
