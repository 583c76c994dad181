"""Estimates how large the records will be, and cuts a split into shards."""

import math

import numpy as np
from numpy.typing import NDArray

from tfreel._errors import UsageError
from tfreel._packing.config import RecordOptions
from tfreel._packing.splitting import Numbers
from tfreel._packing.survey import Survey
from tfreel._text import format_size

Sizes = NDArray[np.float64]  # in bytes, by item

MAX_SHARDS = 99_999  # the five digits of a shard's name
_SAMPLE = 12
_RECORD_OVERHEAD = 150
_WORRYING_GROWTH, _WORRYING_SIZE = 4, 1 << 20


def given_sizes(survey: Survey) -> Sizes:
    return np.array(survey.source.summary.sizes, np.float64) + _RECORD_OVERHEAD


def stored_sizes(survey: Survey, options: RecordOptions, indices: Numbers) -> Sizes:
    """Estimated by converting a few of the items."""
    sizes = given_sizes(survey)
    if not options.changes_pixels or not len(indices):
        return sizes
    sample = indices[np.linspace(0, len(indices) - 1, min(len(indices), _SAMPLE)).astype(int)]
    mean = survey.mean_stored_size(sample) or float(sizes[sample].mean())
    if options.resizes:
        return np.full(len(sizes), mean)
    return sizes * (mean / sizes[sample].mean())


def raw_size_warning(given: float, stored: float) -> str | None:
    if stored <= max(_WORRYING_GROWTH * given, _WORRYING_SIZE):
        return None
    return (
        f"Raw pixels will take about {format_size(stored)}, {stored / given:.0f} times the "
        f"input's {format_size(given)}. Without --encode raw, images stay compressed."
    )


def cut(
    indices: Numbers, sizes: Sizes, shard_size: int, count: int | None, existing: int
) -> list[Numbers]:
    """Into `count` shards of equal length; or else of equal size, near `shard_size`."""
    ends = np.cumsum(sizes[indices])
    wanted = min(count or math.ceil(ends[-1] / shard_size), len(indices))
    if existing + wanted > MAX_SHARDS:
        raise UsageError(
            f"That makes {existing + wanted:,} shards, past the limit of {MAX_SHARDS:,}. "
            "Raise --shard-size."
        )
    if count:
        return np.array_split(indices, wanted)
    cuts = np.searchsorted(ends, ends[-1] * np.arange(1, wanted) / wanted, side="right")
    return [piece for piece in np.split(indices, np.unique(cuts)) if len(piece)]
