"""Which record stands at each position of an epoch, and which positions each rank takes.

All of it is arithmetic on counters. Saved states depend on it, so it must never change.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._dataset.mixture import Mixture
from tfreel._dataset.shards import Rows
from tfreel._errors import UsageError
from tfreel._seeds import key_for

_NEIGHBOURS = 1024  # the window of a mosaic's partners, if nothing is shuffled


def permutation(size: int, key: int) -> Rows:
    return _native.permute(np.arange(size, dtype=np.int64), size, max(size, 1), key)


@dataclass(frozen=True)
class Steps:
    """Deals the positions from `start` to `size`, a step at a time, to the ranks in turn."""

    size: int
    batch_size: int
    world_size: int
    last: str
    start: int = 0
    in_runs: bool = False  # each rank takes one run of a step, and not every `world_size`-th

    def __post_init__(self) -> None:
        rest = self.size - self.start
        is_short = self.last == "keep" and 0 < rest % self._width < self.world_size
        if is_short and (rest < self._width or self.batch_size == 1):
            raise UsageError(
                f"{rest:,} records cannot give each of {self.world_size} ranks the same number of "
                f"batches of up to {self.batch_size}. Use last='pad' or last='drop'."
            )

    @property
    def _width(self) -> int:
        return self.batch_size * self.world_size

    def __len__(self) -> int:
        whole, rest = divmod(max(self.size - self.start, 0), self._width)
        return whole + (rest > 0 and self.last != "drop")

    def begin(self, step: int) -> int:
        """The step's first position."""
        begin = self.start + step * self._width
        if self.last == "keep" and 0 < self.size - begin < self.world_size:
            return self.size - (self.size - begin + self._width) // 2  # evened with the step before
        return begin if self.last == "pad" else min(begin, self.size)

    def positions(self, step: int, lane: int) -> Rows:
        """Those that leave `lane` when divided by the world size. Padding lies past `size`."""
        begin = self.begin(step)
        if self.in_runs:
            count = self.begin(step + 1) - begin
            low, high = (begin + count * n // self.world_size for n in (lane, lane + 1))
            return np.arange(low, high, dtype=np.int64)
        first = begin + (lane - begin) % self.world_size
        return np.arange(first, self.begin(step + 1), self.world_size, dtype=np.int64)


def steps_or_padding(
    size: int, batch_size: int, world_size: int, last: str, start: int, in_runs: bool
) -> Steps:
    """For what may leave fewer records than there are ranks, each of which needs a batch."""
    try:
        return Steps(size, batch_size, world_size, last, start, in_runs)
    except UsageError:
        return Steps(size, 1, world_size, "pad", start, in_runs)


class Order(NamedTuple):
    """What decides the order, apart from seed and epoch."""

    size: int
    shuffle: bool | int = False
    cumulative_weights: NDArray[np.float64] | None = None
    # For an order that respects shards: how many records each has, and the records shard by shard.
    shard_counts: Rows | None = None
    by_shard: Rows | None = None
    hosts: int = 1
    repeats: int = 1  # how many neighbouring positions of a host each drawn record fills
    mixture: Mixture | None = None
    sources: tuple["Order", ...] = ()  # of the mixture


class _Share:
    """One host's runs of neighbouring records, in one epoch's order."""

    def __init__(self, order: Order, seed: int, epoch: tuple[int, ...], host: int) -> None:
        assert order.shard_counts is not None
        counts = order.shard_counts
        starts = np.cumsum(counts) - counts
        if order.hosts > 1:
            # The same in every epoch, so that a host's cache stays useful.
            fixed = (
                permutation(len(counts), key_for("hosts", seed)) if order.shuffle else slice(None)
            )
            starts, counts = starts[fixed], counts[fixed]
            sizes = [len(range(h, order.size, order.hosts)) for h in range(host + 1)]
            begins = np.cumsum(counts) - counts
            first, last = (
                np.clip(bound - begins, 0, counts) for bound in (sum(sizes[:-1]), sum(sizes))
            )
            starts, counts = starts + first, last - first
        if order.shuffle:
            shuffled = permutation(len(counts), key_for("shards", seed, *epoch, host))
            starts, counts = starts[shuffled], counts[shuffled]
        self._ends = np.cumsum(counts)
        self._shifts = starts + counts - self._ends
        self._size = int(self._ends[-1])
        self._window = self._size if order.shuffle is True else max(int(order.shuffle), 1)
        self._key = key_for("window", seed, *epoch, host)

    def records(self, positions: Rows) -> Rows:
        positions = _native.permute(positions, self._size, self._window, self._key)
        return positions + self._shifts[np.searchsorted(self._ends, positions, side="right")]


class Epoch:
    """Maps positions to indices into the dataset."""

    def __init__(self, order: Order, seed: int, number: int, variant: tuple[int, ...] = ()) -> None:
        """Each `variant` gives another order and other draws under the same number."""
        self._order, self._seed, self.number, self._variant = order, seed, number, variant
        self.identity = seed, number, *variant
        self._key = key_for("order", *self.identity)
        self._sample_key = key_for("sample", *self.identity)
        self._shares: dict[int, _Share] = {}
        self._passes: dict[int, Epoch] = {}  # the latest through each source of a mixture

    def indices(self, positions: Rows) -> Rows:
        order = self._order
        if len(positions) and positions.max() >= order.size:
            positions = positions % order.size
        if order.repeats > 1:
            places, hosts = np.divmod(positions, order.hosts)
            places //= order.repeats
            if not order.shuffle and order.cumulative_weights is None:
                # An epoch shows only some of the records, so the next goes on where it ended.
                sizes = (order.size - hosts + order.hosts - 1) // order.hosts
                places = (places + self.number * -(-sizes // order.repeats)) % sizes
            positions = places * order.hosts + hosts
        if order.mixture:
            draws = -(-order.size // order.repeats)  # in an epoch
            return order.mixture.indices(self.number * draws + positions, self._of_source)
        if order.cumulative_weights is not None:
            units = (_native.hash_counters(self._key, positions) >> np.uint64(11)) * 2.0**-53
            return np.searchsorted(order.cumulative_weights, units, side="right").astype(np.int64)
        if order.shard_counts is None:
            is_shuffled = order.shuffle and order.size
            return (
                _native.permute(positions, order.size, order.size, self._key)
                if is_shuffled
                else positions
            )
        places, hosts = np.divmod(positions, order.hosts)
        for host in set(hosts.tolist()):
            if host not in self._shares:
                self._shares[host] = _Share(order, self._seed, self.identity[1:], host)
            places[hosts == host] = self._shares[host].records(places[hosts == host])
        return places if order.by_shard is None else order.by_shard[places]

    def _of_source(self, source: int, number: int, places: Rows) -> Rows:
        known = self._passes.get(source)
        if known is None or known.number != number:
            seed = key_for("source", self._seed, source, *self._variant)
            known = self._passes[source] = Epoch(self._order.sources[source], seed, number)
        return known.indices(places)

    def seeds(self, positions: Rows) -> NDArray[np.uint64]:
        return _native.hash_counters(self._sample_key, positions)

    def partners(self, positions: Rows) -> Rows:
        """Three indices for each position. Unless all is shuffled, they are from its own window."""
        order, count = self._order, 3
        places, hosts = np.divmod(np.repeat(positions % order.size, count), order.hosts)
        sizes = (order.size - hosts + order.hosts - 1) // order.hosts  # of each one's share
        window = order.size if order.shuffle is True else int(order.shuffle) or _NEIGHBOURS
        starts = places // (window * order.repeats) * (window * order.repeats)
        counters = (positions[:, None] * count + np.arange(count)).reshape(-1)
        luck = _native.hash_counters(key_for("partners", self._key), counters) >> np.uint64(1)
        places = starts + luck.astype(np.int64) % np.minimum(window * order.repeats, sizes - starts)
        return self.indices(places * order.hosts + hosts).reshape(-1, count)

    def redraw(self, position: int, attempt: int) -> int:
        """The index that stands in for a damaged record. It is near, so its shard is at hand."""
        distance = (attempt + 1 + key_for("redraw", self._key, position) % 64) * self._order.hosts
        distance *= self._order.repeats
        return int(self.indices(np.array([position + distance], np.int64))[0])
