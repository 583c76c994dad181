"""Brings remote and compressed shards into the cache before the loader needs them."""

import contextlib
import queue
import threading
from collections.abc import Callable

import numpy as np

from tfreel._dataset.shards import Rows, ShardSet
from tfreel._errors import UsageError
from tfreel._loading.gather import SHARE_OF_CACHE, ReadPlan, fits_whole
from tfreel._storage import cache
from tfreel._text import format_size

_CONNECTIONS = 6
_STEPS_AT_ONCE = 256


def uses_cache(shards: ShardSet) -> bool:
    return not shards.preload and shards.has_copies


def check_fits(shards: ShardSet, plan: ReadPlan) -> None:
    """Refuses an order that would fetch the same shard again and again."""
    is_by_groups = any(file.is_by_groups for file in shards.files)
    if plan.overflows and (is_by_groups or (uses_cache(shards) and not plan.by_ranges)):
        room = cache.limit() * SHARE_OF_CACHE - 2 * max(shards.sizes)
        most = int(room / shards.mean_record_size)
        advice = (
            f"Use a windowed shuffle such as shuffle={most // 2}, or raise" if most > 1 else "Raise"
        )
        raise UsageError(
            f"This order needs {format_size(plan.needed_at_once)} of shards at once, "
            f"and the cache holds {format_size(cache.limit())}. {advice} TFREEL_CACHE_SIZE."
        )


class Lookahead:
    """What `Fetcher` is to a pass, for batches that are asked for one by one. It holds no lock."""

    def __init__(self) -> None:
        self._last_step: int | None = None
        self._under_way: set[int] = set()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Lookahead, ()

    def _fetch(self, shards: ShardSet, shard: int) -> None:
        with contextlib.suppress(Exception):  # the batch that needs it tries again, and raises
            shards.attach(shard)
        self._under_way.discard(shard)

    def prepare(
        self, shards: ShardSet, rows_of: Callable[[int], Rows], step: int, steps: int
    ) -> None:
        holds_all, attached = fits_whole(sum(shards.sizes)), shards.attached()
        if holds_all and len(attached) == np.count_nonzero(shards.counts):
            return
        last, self._last_step = self._last_step, step
        goes_on = last is not None and (holds_all or abs(step - last) <= _CONNECTIONS)
        room = cache.limit() * SHARE_OF_CACHE - max(shards.sizes)
        needed = shards.table.shards_of(rows_of(step))
        wanted = dict.fromkeys(needed)
        for ahead in (step + 2**power for power in range(_STEPS_AT_ONCE.bit_length() * goes_on)):
            more = wanted | dict.fromkeys(shards.table.shards_of(rows_of(min(ahead, steps - 1))))
            if not holds_all and sum(shards.sizes[shard] for shard in more) > room:
                break
            wanted = more
        for shard in () if holds_all else attached - wanted.keys():
            shards.detach(shard)  # an open file would keep its space after eviction
        for shard in wanted:
            if shard in attached:
                shards.files[shard].cached_copy()  # marks it as used
            elif (
                shard not in (*needed[:1], *self._under_way) and len(self._under_way) < _CONNECTIONS
            ):
                self._under_way.add(shard)
                threading.Thread(
                    target=self._fetch, args=(shards, shard), name="tfreel-fetch", daemon=True
                ).start()


class Fetcher:
    """Looks ahead through one pass, as far as the cache has room."""

    def __init__(self, shards: ShardSet, rows_of: Callable[[int], Rows], steps: int) -> None:
        self._shards, self._rows_of, self._steps = shards, rows_of, steps
        self._holds_all = fits_whole(sum(shards.sizes))
        self._room = cache.limit() * SHARE_OF_CACHE - max(shards.sizes)
        self._filled_shards = np.count_nonzero(shards.counts)
        self._seen_steps = 0
        self._last_use: dict[int, int] = {}  # by shard, for those that are still needed
        self._arrivals: dict[int, threading.Event] = {}
        self._wanted: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._is_closed = False
        for _ in range(_CONNECTIONS):
            threading.Thread(target=self._work, name="tfreel-fetch", daemon=True).start()

    def _work(self) -> None:
        while (shard := self._wanted.get()) is not None and not self._is_closed:
            try:
                self._shards.attach(shard)
            except Exception:  # the loader tries again when it needs the shard, and raises then
                pass
            finally:
                self._arrivals[shard].set()

    def _look_ahead(self, step: int) -> None:
        shards, last_use = self._shards, self._last_use
        if self._holds_all and len(self._arrivals) == self._filled_shards:
            return
        for shard in [shard for shard, last in last_use.items() if last < step]:
            del last_use[shard]
            if not self._holds_all:
                shards.detach(shard)  # an open file would keep its space after eviction
        held = sum(shards.sizes[shard] for shard in last_use)
        for ahead in range(self._seen_steps, min(self._steps, self._seen_steps + _STEPS_AT_ONCE)):
            needed = shards.table.shards_of(self._rows_of(ahead))
            new = [shard for shard in needed if shard not in last_use]
            held += sum(shards.sizes[shard] for shard in new)
            if held > self._room and last_use and new and not self._holds_all:
                return
            for shard in new:
                if not shards.table.is_attached(shard):
                    self._arrivals[shard] = threading.Event()
                    self._wanted.put(shard)
                else:
                    shards.files[shard].cached_copy()  # marks it as used
                    self._arrivals.setdefault(shard, threading.Event()).set()
            last_use |= dict.fromkeys(needed, ahead)
            self._seen_steps = ahead + 1

    def is_ready(self, rows: Rows, current_step: int, *, wait: bool) -> bool:
        """Whether the rows' shards are here. `current_step` is the oldest one still being read."""
        self._look_ahead(current_step)
        missing = self._shards.missing(rows)
        if missing and not wait:
            return False
        for shard in missing:
            while shard in self._arrivals and not self._arrivals[shard].wait(0.05):
                pass
        return True

    def close(self) -> None:
        self._is_closed = True
        for _ in range(_CONNECTIONS):
            self._wanted.put(None)
