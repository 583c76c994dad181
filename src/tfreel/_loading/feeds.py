"""Where a pass's requests come from: a dataset's positions, or a stream's buffer."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import wait
from dataclasses import replace
from functools import partial

import numpy as np

from tfreel import _native
from tfreel._batching.skips import Skips
from tfreel._dataset.reader import RecordReader
from tfreel._dataset.shards import RecordsInMemory
from tfreel._dataset.stream import Stream, stream_reader
from tfreel._errors import CorruptRecordError, RecordLocation
from tfreel._loading.fetch import Fetcher, uses_cache
from tfreel._loading.gather import ReadPlan, gathered, with_fetched
from tfreel._sampling.order import Steps, permutation
from tfreel._sampling.sampler import BatchRequest, InOrder, Sampler
from tfreel._seeds import key_for
from tfreel._threads import spans

# A feed yields None when its next request would have to wait for a fetch.
Feed = Generator[BatchRequest | None, None, None]

_STREAM_BUFFER_RECORDS = 10_000
_STREAM_BUFFER_BYTES = 512 << 20
_DRAWS_AT_ONCE = 1024
_REQUESTS_AT_ONCE = 16
_SPARE_RECORDS = 8
_PATIENCE = 0.05  # seconds between looks at signals such as Ctrl-C


def _requests(reader: RecordReader, sampler: Sampler) -> Iterator[BatchRequest]:
    """Several are made at once, since code that runs once a batch finds the CPU's caches cold."""
    for span in spans(len(sampler), _REQUESTS_AT_ONCE):
        yield from [sampler.request(reader, step) for step in span]


def _gathering_feed(
    reader: RecordReader, sampler: Sampler, plan: ReadPlan, in_flight: Callable[[], int]
) -> Feed:
    with contextlib.closing(gathered(_requests(reader, sampler), reader.shards, plan)) as found:
        for request, fetches in found:
            while waiting := [fetch for fetch in fetches if not fetch.done()]:
                if in_flight():
                    yield None
                else:
                    wait(waiting, _PATIENCE)
            reader.shards.require(with_fetched(request, fetches, reader.shards))
            yield request


def dataset_feed(
    reader: RecordReader,
    sampler: Sampler,
    planner: Callable[[], ReadPlan],
    in_flight: Callable[[], int],
) -> Feed:
    count, fetcher = len(sampler), None
    if count and (reader.shards.has_far_records or uses_cache(reader.shards)):
        plan = planner()
        if reader.shards.has_far_records or plan.by_ranges:
            yield from _gathering_feed(reader, sampler, plan, in_flight)
            return
    if count and uses_cache(reader.shards):
        fetcher = Fetcher(reader.shards, lambda step: sampler.request(reader, step).all_rows, count)
    try:
        for step, request in enumerate(_requests(reader, sampler)):
            while fetcher and not fetcher.is_ready(
                request.all_rows, step - in_flight(), wait=not in_flight()
            ):
                yield None
            reader.shards.require(request.all_rows)
            yield request
    finally:
        if fetcher:
            fetcher.close()


_Numbered = tuple[int, tuple[bytes, RecordLocation]]


def _sound_records(
    data: Stream, order: list[int], skips: Skips | None
) -> Iterator[tuple[bytes, RecordLocation]]:
    for count, entry in enumerate(stream_reader(data).entries(order), 1):
        if skips is not None:
            skips.allow_for(count)
        if not isinstance(entry, CorruptRecordError):
            yield entry
        elif skips is None:
            raise entry
        else:
            skips.note(entry.file, entry.record, entry)


def _through_buffer(
    records: Iterator[_Numbered], shuffle: bool | int, key: int
) -> Iterator[_Numbered]:
    most = _STREAM_BUFFER_RECORDS if shuffle is True else int(shuffle)
    buffer, size = [], 0
    for record in records:
        buffer.append(record)
        size += len(record[1][0])
        if len(buffer) >= most or (shuffle is True and size > _STREAM_BUFFER_BYTES):
            break
    for start in itertools.count(0, _DRAWS_AT_ONCE):
        counters = np.arange(start, start + _DRAWS_AT_ONCE, dtype=np.int64)
        slots = (_native.hash_counters(key, counters) % np.uint64(max(len(buffer), 1))).tolist()
        for slot in slots:
            if (arrival := next(records, None)) is None:
                yield from (buffer[slot] for slot in permutation(len(buffer), key).tolist())
                return
            yield buffer[slot]
            buffer[slot] = arrival


def _neighbour(indices: list[int], slot: int, attempt: int) -> tuple[int, int]:
    row = (slot + attempt + 1) % len(indices)
    return indices[row], row


def stream_feed(data: Stream, shuffle: bool | int, sampler: Sampler, skips: Skips | None) -> Feed:
    """Each rank reads its own shards, or else the whole stream, and keeps its own positions."""
    assert isinstance(sampler.schedule, InOrder)
    reader, shape, lane = stream_reader(data), sampler.schedule.steps, sampler.lane
    key, files = key_for("stream", *sampler.epoch.identity), len(reader.files)
    order = permutation(files, key).tolist() if shuffle else list(range(files))
    first, stride = 0, 1
    if reader.is_divided(shape.world_size):
        first, stride, lane, shape = lane, shape.world_size, 0, replace(shape, world_size=1)
    own = _sound_records(data, order[first::stride], skips)
    records: Iterator[_Numbered] = zip(itertools.count(first, stride), own, strict=False)
    records = _through_buffer(records, shuffle, key ^ first) if shuffle else records
    # Two steps are held back, since the last two may have to be evened out.
    window, start = 2 * shape.batch_size * shape.world_size, shape.start
    records = itertools.islice(records, start, None)  # a resumed pass reads up to its place again
    held: list[_Numbered] = []
    spares: list[_Numbered] = []
    while held := held + list(itertools.islice(records, window - len(held))):
        steps = Steps(start + len(held), shape.batch_size, shape.world_size, shape.last, start)
        if not len(steps):
            return
        positions = steps.positions(0, lane)
        chosen = [held[offset % len(held)] for offset in (positions - start).tolist()]
        indices = np.array([index for index, _ in chosen], np.int64)
        rows = np.arange(len(chosen), dtype=np.int64)
        seeds = sampler.epoch.seeds(positions * stride + first)
        if skips is not None:
            # A small batch may hold no sound record to stand in for a damaged one.
            spares = list(dict(spares + held[:_SPARE_RECORDS]).items())[-_SPARE_RECORDS:]
            chosen += spares if len(set(indices.tolist())) < _SPARE_RECORDS else []
        redraw = partial(_neighbour, [index for index, _ in chosen])
        memory = RecordsInMemory([record for _, record in chosen])
        valid, end = positions < steps.size, steps.begin(1)
        yield BatchRequest(
            memory, rows, indices, valid, seeds, redraw, end, is_last=len(steps) == 1
        )
        held, start = held[end - start :], end
