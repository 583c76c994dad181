"""Which source each draw of a mixture goes to. Saved states depend on it: it must never change."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tfreel import _native
from tfreel._dataset.shards import Rows
from tfreel._seeds import key_for

SOURCE = "_source"
_FINEST = 1 << 24  # of a share's denominator, so that its products fit 64 bits

# From a source, the number of a pass through it, and places in that pass, to its own indices.
Shuffle = Callable[[int, int, Rows], Rows]


class _Fork(NamedTuple):
    """Of every `whole` draws, `share` go to the first branch, as evenly as they can."""

    share: int
    whole: int
    branches: "tuple[_Fork | int, _Fork | int]"

    def taken(self, draws: Rows) -> Rows:
        rounds, rest = np.divmod(draws, self.whole)
        return rounds * self.share + (rest * self.share + self.whole // 2) // self.whole


@dataclass(frozen=True)
class Mixture:
    """The sources lie one after the other in a pool, which the indices here point into."""

    sizes: tuple[int, ...]
    weights: tuple[float, ...]
    length: int

    @cached_property
    def starts(self) -> Rows:
        return np.cumsum([0, *self.sizes])

    @cached_property
    def _root(self) -> _Fork | int:
        """Joining the smallest shares first keeps a fork's rounding small for all below it."""
        heap: list[Any] = [(Fraction(w), n, n) for n, w in enumerate(self.weights) if w]
        heapq.heapify(heap)
        while len(heap) > 1:
            (small, number, first), (large, _, second) = heapq.heappop(heap), heapq.heappop(heap)
            share = (small / (small + large)).limit_denominator(_FINEST)
            fork = _Fork(share.numerator, share.denominator, (first, second))
            heapq.heappush(heap, (small + large, number, fork))
        return heap[0][2]

    def indices(self, draws: Rows, shuffle: Shuffle) -> Rows:
        """`draws` count from the start of training, so that a pass goes on across epochs."""
        found = np.empty(len(draws), np.int64)
        waiting = [(self._root, np.arange(len(draws)), draws)]
        while waiting:
            node, slots, own = waiting.pop()
            if isinstance(node, _Fork):
                taken = node.taken(own)
                is_first = node.taken(own + 1) > taken
                waiting.append((node.branches[0], slots[is_first], taken[is_first]))
                waiting.append((node.branches[1], slots[~is_first], (own - taken)[~is_first]))
                continue
            passes, places = np.divmod(own, self.sizes[node])
            for number in set(passes.tolist()):
                is_own = passes == number
                found[slots[is_own]] = self.starts[node] + shuffle(node, number, places[is_own])
        return found

    def sources(self, indices: Rows) -> Rows:
        return np.searchsorted(self.starts, indices, side="right").astype(np.int64) - 1

    def as_sequence(self, positions: Sequence[int] | Rows) -> Rows:
        """What indexing the dataset gives: one fixed epoch."""

        def shuffle(source: int, number: int, places: Rows) -> Rows:
            size = self.sizes[source]
            return _native.permute(places, size, size, key_for("sequence", source, number))

        return self.indices(np.asarray(positions, np.int64), shuffle)
