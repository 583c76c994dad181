"""Steps of records with one aspect ratio. Saved states depend on this, so it must never change.

Each bucket is a queue of its positions, in the epoch's order. A step takes the next ones of the
bucket that has the earliest. Only a count for each bucket and chunk of positions is held.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.shards import Rows
from tfreel._errors import UsageError
from tfreel._images.steps import MAX_SIDE
from tfreel._sampling.order import Epoch, steps_or_padding
from tfreel._sampling.sampler import Position, Step
from tfreel._text import check_count

_CHUNK = 1 << 16
_MOST_BUCKETS = 256

Sizes = tuple[tuple[int, int], ...]


def checked_buckets(buckets: Any) -> Sizes:
    try:
        pairs = [(height, width) for height, width in buckets]
    except (TypeError, ValueError):
        pairs = []
    if not 0 < len(pairs) <= _MOST_BUCKETS:
        raise UsageError(
            f"buckets is a list of 1 to {_MOST_BUCKETS} sizes, such as [(512, 512), (448, 576)]; "
            f"not {buckets!r:.60}."
        )
    side = functools.partial(check_count, "A bucket's side", least=1, most=MAX_SIDE)
    return tuple((side(height), side(width)) for height, width in pairs)


def nearest_buckets(sizes: NDArray[Any], buckets: Sizes) -> NDArray[np.uint8]:
    """By the logarithm of the aspect ratio. Among buckets of one ratio, by that of the area."""
    distinct, owners = np.unique(
        sizes[:, 0].astype(np.int64) << 32 | sizes[:, 1], return_inverse=True
    )
    own = np.log(np.maximum(np.stack(np.divmod(distinct, 1 << 32), axis=1), 1))
    best, found = np.full(len(own), np.inf), np.zeros(len(own), np.uint8)
    for number, bucket in enumerate(np.log(buckets)):
        down, across = (own - bucket).T
        # Rounded, so that a tie falls alike on every machine.
        distance = np.abs(down - across).round(6) * 1e9 + np.abs(down + across).round(3)
        found[distance < best], best = number, np.minimum(best, distance)
    return found[owners]


def needs_fillers(bucket_of: NDArray[np.uint8], batch_size: int, world_size: int) -> bool:
    """Whether some bucket cannot give every rank a batch without repeating a record."""
    counts = np.bincount(bucket_of).tolist()
    return any(
        steps_or_padding(n, batch_size, world_size, "keep", 0, False).last == "pad" for n in counts
    )


class ByBucket:
    def __init__(
        self,
        epoch: Epoch,
        size: int,
        batch_size: int,
        world_size: int,
        last: str,
        in_runs: bool,
        bucket_of: NDArray[np.uint8],
        count: int,
        start: Position,
    ) -> None:
        """`bucket_of` goes by index, and `count` is the number of buckets."""
        self._epoch, self._size, self._bucket_of = epoch, size, bucket_of
        self._queues = functools.lru_cache(4)(self._queues_in)
        chunks = range(-(-size // _CHUNK))
        counts = [np.bincount(self._buckets_in(chunk), minlength=count) for chunk in chunks]
        self._before = np.cumsum([np.zeros(count, np.int64), *counts], axis=0)  # each chunk
        self._starts = np.array(start if isinstance(start, tuple) else [0] * count)
        self._steps = [
            steps_or_padding(own, batch_size, world_size, last, first, in_runs)
            for own, first in zip(self._before[-1].tolist(), self._starts.tolist(), strict=True)
        ]
        self._widths = np.array([steps.batch_size * steps.world_size for steps in self._steps])
        begun = -(-np.maximum(self._before - self._starts, 0) // self._widths)
        self._begun = np.minimum(begun, list(map(len, self._steps)))  # steps, before each chunk
        self._all_begun = self._begun.sum(axis=1)
        self._turns = functools.lru_cache(2)(self._turns_in)

    def __len__(self) -> int:
        return int(self._all_begun[-1])

    def _buckets_in(self, chunk: int) -> NDArray[np.uint8]:
        positions = np.arange(chunk * _CHUNK, min((chunk + 1) * _CHUNK, self._size), dtype=np.int64)
        return self._bucket_of[self._epoch.indices(positions)]

    def _queues_in(self, chunk: int) -> Sequence[Rows]:
        order = np.argsort(self._buckets_in(chunk), kind="stable") + chunk * _CHUNK
        return np.split(order, np.cumsum(self._before[chunk + 1] - self._before[chunk])[:-1])

    def _turns_in(self, chunk: int) -> Rows:
        """The bucket of each step that begins in the chunk."""
        firsts = []
        for bucket, queue in enumerate(self._queues(chunk)):
            numbers = np.arange(*self._begun[chunk : chunk + 2, bucket])
            places = self._starts[bucket] + numbers * self._widths[bucket]
            firsts.append(queue[places - self._before[chunk, bucket]])
        buckets = np.repeat(np.arange(len(firsts)), list(map(len, firsts)))
        return buckets[np.argsort(np.concatenate(firsts))]

    def _positions(self, bucket: int, places: Rows) -> Rows:
        before = self._before[:, bucket]
        chunks, positions = np.searchsorted(before, places, side="right") - 1, places.copy()
        for chunk in sorted(set(chunks.tolist())):
            is_own = chunks == chunk
            positions[is_own] = self._queues(chunk)[bucket][places[is_own] - before[chunk]]
        return positions

    def step(self, number: int, lane: int) -> Step:
        chunk = int(np.searchsorted(self._all_begun, number, side="right")) - 1
        turns = self._turns(chunk)[: number - self._all_begun[chunk] + 1]
        done = (self._begun[chunk] + np.bincount(turns, minlength=len(self._steps))).tolist()
        bucket = int(turns[-1])
        steps = self._steps[bucket]
        places = steps.positions(done[bucket] - 1, lane)
        valid = places < steps.size if places[-1] >= steps.size else None
        end = tuple(min(own.begin(n), own.size) for own, n in zip(self._steps, done, strict=True))
        return Step(self._positions(bucket, places % steps.size), valid, end, bucket)
