"""Fetches the very records that a pass will need, where whole shards would cost more."""

import itertools
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any

import numpy as np

from tfreel._dataset.reader import RecordReader
from tfreel._dataset.shards import FetchedRecords, Rows, ShardSet
from tfreel._sampling.order import Order
from tfreel._sampling.sampler import BatchRequest
from tfreel._storage import cache
from tfreel._text import count_of, format_size

CONNECTIONS = 32
SHARE_OF_CACHE = 0.75  # the rest is left for indexes and for ranks that lag
_AHEAD = 32 << 20  # bytes that are planned together, so that neighbours share a request
_GROUPS_AHEAD = 3
_MOST = 0.5  # of the shards' records, past which fetching them whole is the better buy


def fits_whole(size: float) -> bool:
    return size <= cache.limit() * 0.95  # the indexes need a little too


class ReadPlan:
    """Says whether a loader reads remote TFRecords by ranges. What is read in place always is."""

    def __init__(self, reader: RecordReader, order: Order, counts: Rows, world_size: int) -> None:
        """`counts` says how many of the records each shard has."""
        self._reader, self._order, self._world_size = reader, order, world_size
        self._shards, self._used = reader.shards, np.flatnonzero(counts).tolist()
        self.total = sum(self._shards.sizes[shard] for shard in self._used) / order.hosts
        self.keeps = fits_whole(self.total)

    @property
    def is_scattered(self) -> bool:
        """Whether the order returns to a shard again and again."""
        order, rows = self._order, self._reader.pool
        if order.shuffle is True or order.cumulative_weights is not None:
            return True
        if order.shard_counts is not None or isinstance(rows, range):
            return False
        shards = np.searchsorted(self._shards.starts, rows, "right")
        return bool(np.count_nonzero(np.diff(shards)) > 2 * len(self._used))

    @property
    def needed_at_once(self) -> float:
        """How much of the cache reading whole shards would take."""
        window = (
            self.total
            if self.is_scattered
            else int(self._order.shuffle) * self._shards.mean_record_size
        )
        return min(self.total, window + 2 * max(self._shards.sizes[shard] for shard in self._used))

    @property
    def overflows(self) -> bool:
        return not self.keeps and self.needed_at_once > cache.limit() * SHARE_OF_CACHE

    @cached_property
    def by_ranges(self) -> bool:
        shards, hosts = self._shards, self._order.hosts
        # The ranks of one host share whole shards, and so read them together.
        together = int(os.environ.get("LOCAL_WORLD_SIZE") or 1) if hosts == 1 else self._world_size
        share = len(self._reader.pool) / sum(shards.counts[shard] for shard in self._used)
        is_small = share * min(1, together / self._world_size) < _MOST
        copied = [shards.files[shard] for shard in self._used if shards.files[shard].is_cached]
        return bool(copied and (is_small or self.overflows) and copied[0].takes_ranges())

    def fetches(self, shard: int) -> bool:
        file = self._shards.files[shard]
        is_ranged = self.by_ranges and file.is_cached and not self._shards.table.is_attached(shard)
        return file.is_far or (is_ranged and not file.cached_copy() and file.takes_ranges())

    def describe(self) -> str | None:
        """Says what an epoch costs one rank, if any of the data is remote."""
        files = [self._shards.files[shard] for shard in self._used]
        if not (remote := [file for file in files if file.is_remote]):
            return None
        records = -(-len(self._reader) // self._world_size)
        if self.by_ranges or remote[0].is_far:
            requests, size = records, records * self._shards.mean_record_size
            how, is_kept = "Records are fetched by ranges", self.keeps and not self.by_ranges
        else:
            size = int(self.total)
            requests, how, is_kept = (
                len(remote) + (size >> 24),
                "Shards are fetched whole",
                self.keeps,
            )
        when = "in the first epoch, and then come from the cache" if is_kept else "in every epoch"
        return f"{how}: about {format_size(size)} in up to {count_of(requests, 'request')} {when}."


class _Pool:
    """Its threads never keep a process from ending, whatever request has stalled."""

    def __init__(self, threads: int) -> None:
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._threads, self._is_closed = threads, False
        for _ in range(threads):
            threading.Thread(target=self._work, name="tfreel-fetch", daemon=True).start()

    def _work(self) -> None:
        while task := self._tasks.get():
            try:
                if self._is_closed:
                    raise InterruptedError
                task[0].set_result(task[1]())
            except BaseException as error:  # it is raised again where the batch is asked for
                task[0].set_exception(error)
            del task

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        if self._is_closed:
            raise InterruptedError
        self._tasks.put((future := Future[Any](), function))
        return future

    def map(self, function: Callable[[Any], Any], inputs: Iterable[Any]) -> list[Any]:
        return [own.result() for own in [self.submit(partial(function, own)) for own in inputs]]

    def close(self) -> None:
        self._is_closed = True
        for _ in range(self._threads):
            self._tasks.put(None)


Gathered = tuple[BatchRequest, list[Future[dict[int, bytes]]]]


def gathered(
    requests: Iterator[BatchRequest], shards: ShardSet, plan: ReadPlan
) -> Generator[Gathered, None, None]:
    """Yields each request with the fetches that it waits for. Later ones are under way by then."""
    by_shard, by_range = _Pool(CONNECTIONS), _Pool(CONNECTIONS)
    waiting: deque[list[Gathered]] = deque()

    def start(group: list[BatchRequest]) -> list[Gathered]:
        rows = np.unique(np.concatenate([request.all_rows for request in group]))
        fetches = {
            shard: by_shard.submit(
                partial(shards.fetch, shard, own, by_range.map, keeps=plan.keeps)
            )
            for shard, own in shards.grouped(rows).items()
            if plan.fetches(shard)
        }
        needs = (shards.table.shards_of(request.all_rows) for request in group)
        return [
            (r, [fetches[s] for s in own if s in fetches])
            for r, own in zip(group, needs, strict=True)
        ]

    try:
        steps = 1  # the first batch should not wait for many more
        while True:
            while len(waiting) < min(steps, _GROUPS_AHEAD) and (
                group := list(itertools.islice(requests, steps))
            ):
                waiting.append(start(group))
                steps = min(
                    2 * steps, _AHEAD // (len(group[0]) * shards.mean_record_size) + _GROUPS_AHEAD
                )
                if steps == 2:
                    break
            if not waiting:
                return
            yield from waiting.popleft()
    finally:
        by_shard.close()
        by_range.close()


def with_fetched(
    request: BatchRequest, fetches: list[Future[dict[int, bytes]]], shards: ShardSet
) -> Rows:
    """Waits for the fetches, and returns the rows that they do not serve."""
    wanted, fetched = set(request.all_rows.tolist()), dict[int, bytes]()
    for fetch in fetches:
        found = fetch.result()
        fetched |= {row: found[row] for row in wanted & found.keys()}
    request.records = FetchedRecords(shards, fetched)
    return np.array([row for row in wanted if row not in fetched or shards.is_far(row)], np.int64)
