"""The public loader: options, passes and checkpoints."""

import contextlib
import itertools
import logging
import os
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from tfreel import _native
from tfreel._batching.collate import Batch, map_arrays
from tfreel._batching.reading import Skips
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.reader import RecordReader
from tfreel._dataset.sizes import image_sizes
from tfreel._dataset.stream import Stream, stream_reader
from tfreel._errors import UsageError
from tfreel._executors.cuda.card import Card
from tfreel._executors.executor import Executor
from tfreel._loading.feeds import Feed, dataset_feed, stream_feed
from tfreel._loading.fetch import Lookahead, check_fits, uses_cache
from tfreel._loading.pipeline import Pipeline, PipelineOptions
from tfreel._loading.state import State
from tfreel._sampling.buckets import ByBucket, checked_buckets, nearest_buckets
from tfreel._sampling.order import Epoch, Order, Steps, steps_or_padding
from tfreel._sampling.sampler import BatchRequest, InOrder, Position, Sampler, Schedule
from tfreel._sampling.weights import make_order, shard_counts
from tfreel._storage.cache import key_of
from tfreel._text import check_choice, check_count, count_of
from tfreel._threads import MAX_THREADS, local_rank_count, thread_count
from tfreel._transforms.base import BuiltinStep, Function, Transform, as_steps
from tfreel._transforms.output import as_bfloat16, is_bfloat16

_log = logging.getLogger("tfreel")
_FEWEST_SKIPS_ALLOWED = 10
_CLOCKS = ("seconds", "waited_seconds", "python_seconds")
_LASTS = ("keep", "drop", "pad")


def _checked_shuffle(shuffle: object) -> bool | int:
    if isinstance(shuffle, bool | np.bool_):
        return bool(shuffle)
    if not hasattr(shuffle, "__index__"):
        raise UsageError(f"shuffle is True, False or a window's whole number, not {shuffle!r}.")
    if (window := check_count("shuffle", shuffle, 0)) == 1:
        raise UsageError("shuffle=1 would be a window of one record. Pass True, or a larger one.")
    return window or False


class Loader:
    """Batches of NumPy arrays from `tfreel.open` or `tfreel.stream`. Each pass is the next epoch.

    A batch depends only on the data, the options, the seed, the epoch and the step.

    Example:
        loader = tfreel.Loader(data, 64, shuffle=True, as_tuple=True, transform=[CenterCrop(224)])
        for images, labels in loader: ...

    Args:
        data: What `tfreel.open` or `tfreel.stream` gives.
        batch_size: For one rank.
        shuffle: True permutes all records. A number shuffles the shards, and within such windows.
        seed: Of the order and of every step's draws.
        fields: The keys or roles to deliver; by default all.
        as_tuple: Gives tuples instead of dicts, by default of the image and its label.
        transform: A list of steps from `tfreel.transforms`, and of functions (sample, rng).
        channels_first: Gives images as NCHW instead of NHWC.
        one_hot: Gives labels as float32 vectors.
        last: What becomes of an epoch's last, short step: "keep", "drop" or "pad".
        sampling: "balanced", or one weight a record, to draw with replacement.
        repeats: Each drawn record fills this many positions in a row, with different draws.
        rank: Which of the `world_size` processes this is.
        world_size: How many processes divide each epoch among them.
        hosts: Keeps each of this many hosts to its own shards.
        on_error: "raise", or "skip" to replace a damaged record.
        reduced_decode: Lets a large JPEG be decoded at a smaller scale.
        threads: By default the CPUs that this process may use, divided among the host's ranks.
        processes: Runs the steps written in Python in this many worker processes.
        prefetch: How many batches are made ahead.
        device: "cuda" or "cuda:1" delivers arrays there, with DLPack and __cuda_array_interface__.
        decode: Where decoding and the native steps run: "auto", "cpu" or "gpu".
        pad_to_multiple: Pads images and masks, below and to the right, to the batch's largest size
            rounded up to this. The field "_size" holds each one's own height and width.
        buckets: Sizes, as (height, width). Each record goes to the one nearest to its aspect ratio,
            and is resized to cover it and cropped in the middle, before `transform`. A step takes
            one bucket, the same on every rank.
    """

    _views: ClassVar[type] = list  # what holds a field's views
    _transform: list[BuiltinStep]

    def __init__(
        self,
        data: Dataset | Stream,
        batch_size: int,
        *,
        shuffle: bool | int = False,
        seed: int = 0,
        fields: Sequence[str] | None = None,
        as_tuple: bool = False,
        transform: Sequence[Transform] | None = None,
        channels_first: bool = False,
        one_hot: bool = False,
        last: str = "keep",
        sampling: str | Sequence[float] | np.ndarray[Any, Any] | None = None,
        repeats: int = 1,
        rank: int = 0,
        world_size: int = 1,
        hosts: int = 1,
        on_error: str = "raise",
        reduced_decode: bool = True,
        threads: int | None = None,
        processes: int | None = None,
        prefetch: int | None = None,
        device: str | None = None,
        decode: str = "auto",
        pad_to_multiple: int | None = None,
        buckets: Sequence[tuple[int, int]] | None = None,
    ) -> None:
        if not isinstance(data, Dataset | Stream):
            raise UsageError(
                f"A loader reads from tfreel.open(...) or tfreel.stream(...), not {data!r:.60}."
            )
        check_choice("last", last, _LASTS)
        check_choice("decode", decode, ("auto", "cpu", "gpu"))
        check_choice("on_error", on_error, ("raise", "skip"))
        self.dataset = data
        self.batch_size = check_count("batch_size", batch_size)
        self._take_place(rank, world_size, hosts)
        self._threads, self._lookahead = threads, Lookahead()
        self._seed, self._last = check_count("seed", seed, -(2**63)), last
        self._shuffle = _checked_shuffle(shuffle)
        repeats = check_count("repeats", repeats, 1, 1 << 20)
        if isinstance(data, Dataset):
            self._order = make_order(data, self._shuffle, sampling, hosts, repeats)
            if len(data) and uses_cache(shards := reader_of(data).shards):
                check_fits(shards, self._order._replace(shard_counts=shard_counts(data)[0]))
        elif sampling is not None or hosts > 1 or repeats > 1 or buckets is not None:
            raise UsageError(
                "buckets, sampling, repeats and hosts need random access. Use tfreel.open."
            )
        else:
            self._order = Order(0)
        self._options = PipelineOptions(
            self.batch_size,
            fields if isinstance(fields, str) or not isinstance(fields, Iterable) else list(fields),
            as_tuple,
            channels_first,
            one_hot,
            last == "pad" or on_error == "skip",
            reduced_decode,
            self._thread_count(),
            0 if processes is None else check_count("processes", processes, 0, MAX_THREADS),
            None if prefetch is None else check_count("prefetch", prefetch, 0),
            self._card(device),
            decode,
            None
            if pad_to_multiple is None
            else check_count("pad_to_multiple", pad_to_multiple, 1, 4096),
            () if buckets is None else checked_buckets(buckets),
        )
        most_skips = max(
            _FEWEST_SKIPS_ALLOWED, self._order.size // 100 if self._order.size else 100
        )
        self._skips = Skips(most_skips) if on_error == "skip" else None
        self.set_transform(transform)
        self._stats = {"samples": 0, "batches": 0} | dict.fromkeys(_CLOCKS, 0.0)
        self._epoch = 0
        self._position: Position = 0
        # Where the latest pass began, how many batches it gave, and which pass that is.
        self._pass_start: Position = 0
        self._pass_batches, self._pass_token = 0, object()
        self._planned: tuple[object, Schedule] | None = None
        self._bucket_of = None
        if sizes := self._options.buckets:
            self._bucket_of = nearest_buckets(image_sizes(self._reader("buckets")), sizes)
        # This also refuses an impossible division among the ranks.
        if isinstance(data, Dataset) and not len(self):
            _log.warning("This loader gives no batches: %s.", self._why_empty())

    def _take_place(self, rank: int, world_size: int, hosts: int) -> None:
        self.world_size = check_count("world_size", world_size)
        self.rank = check_count("rank", rank, 0, self.world_size - 1)
        if self.world_size % check_count("hosts", hosts):
            raise UsageError(f"world_size ({world_size}) must be a multiple of hosts ({hosts}).")
        host, local_rank = divmod(self.rank, self.world_size // hosts)
        self._lane = local_rank * hosts + host  # so that a host's positions are every `hosts`-th

    def _thread_count(self) -> int:
        ranks_here = local_rank_count() or self.world_size // self._order.hosts
        return thread_count(self._threads, ranks_here)

    def _group(self) -> tuple[int, int]:
        """The rank and world size as they are now. A framework's may come to be later."""
        return self.rank, self.world_size

    def _follow_group(self) -> None:
        if (group := self._group()) != (self.rank, self.world_size):
            self._take_place(*group, self._order.hosts)
            card = self._options.card and replace(self._options.card, rank=self.rank)
            self._options = replace(self._options, threads=self._thread_count(), card=card)
            self._pipeline = self._compiled(self._transform)

    def _why_empty(self) -> str:
        if not self._order.size:
            return "the data has no records"
        records, step = count_of(self._order.size, "record"), self.batch_size * self.world_size
        return f"{records} fill no step of {step:,}, and last='drop' leaves them out"

    def _card(self, device: Any) -> Card | None:
        return None if device in (None, "cpu") else Card.named(device, self.rank)

    def _compiled(self, steps: list[BuiltinStep]) -> Pipeline:
        return Pipeline(self.dataset, steps, self._options, self._skips)

    def set_transform(self, steps: Sequence[Transform] | None) -> None:
        """Replaces the steps from the next pass on, as for progressive resizing.

        A state saved afterwards resumes in a loader that is made with these steps.

        Args:
            steps: A list, as for `transform`.
        """
        checked = as_steps(steps)
        self._pipeline, self._transform = self._compiled(checked), checked

    @property
    def transform(self) -> tuple[Transform, ...]:
        """The steps. Assigning to this is `set_transform`."""
        return tuple(s.function if isinstance(s, Function) else s for s in self._transform)

    @transform.setter
    def transform(self, steps: Sequence[Transform] | None) -> None:
        self.set_transform(steps)

    def explain(self) -> str:
        """Each stage, where it runs and why, with the remedy if it is slow."""
        return self._pipeline.explain()

    def stats(self) -> dict[str, float]:
        """Totals over all passes: `samples`, `batches`, `seconds` and two parts of that time.

        `waited_seconds` is what the caller spent waiting for batches. If it is much of `seconds`,
        the loader holds training back. `python_seconds` is what the loader's threads together spent
        outside the core, as on steps written in Python.
        """
        return dict(self._stats)

    def _schedule(self, epoch: Epoch, start: Position) -> Schedule:
        order, buckets = self._order, len(self._options.buckets)
        shape = order.size, self.batch_size, self.world_size, self._last
        in_runs = order.mixture is not None  # or a rank could see one source only
        if self._bucket_of is None:
            assert isinstance(start, int)
            return InOrder((steps_or_padding if start else Steps)(*shape, start, in_runs))
        # Planning reads the whole order, and `batch` asks for the same plan at every step.
        key, planned = (epoch.number, self._seed, start, shape), self._planned
        if planned is None or planned[0] != key:
            planned = self._planned = (
                key,
                ByBucket(epoch, *shape, in_runs, self._bucket_of, buckets, start),
            )
        return planned[1]

    def _sampler(self, pipeline: Pipeline, epoch: int, start: Position) -> Sampler:
        order, program = Epoch(self._order, self._seed, epoch), pipeline.program
        schedule = self._schedule(order, start)
        return Sampler(order, schedule, self._lane, program.needs_seeds, bool(program.mosaic))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_planned": None}

    def _reader(self, what: str) -> RecordReader:
        if isinstance(self.dataset, Stream):
            raise UsageError(f"A loader over a stream has no {what}. Use tfreel.open for that.")
        return reader_of(self.dataset).unmixed()

    def __len__(self) -> int:
        if isinstance(self.dataset, Stream):
            raise TypeError("A loader over a stream has no length. Use tfreel.open for that.")
        self._follow_group()
        return len(self._schedule(Epoch(self._order, self._seed, self._epoch), 0))

    @property
    def epoch(self) -> int:
        """The epoch under way, or the one that comes next."""
        return self._epoch

    @property
    def skipped(self) -> list[str]:
        """With on_error="skip": what was wrong with each record that has been replaced."""
        return list(self._skips.places.values()) if self._skips else []

    def batch(self, epoch: int, step: int) -> Any:
        """That step's batch. It changes nothing, and may be called from several threads.

        Args:
            epoch: Counted from 0.
            step: Within the epoch, counted from 0.
        """
        reader = self._reader("random access")
        self._follow_group()
        pipeline = self._pipeline
        sampler = self._sampler(pipeline, check_count("epoch", epoch, 0), 0)
        if not 0 <= step < (count := len(sampler)):
            raise IndexError(f"No step {step} among {count:,}.")
        if uses_cache(reader.shards):
            self._lookahead.prepare(
                reader.shards, lambda at: sampler.request(reader, at).all_rows, step, count
            )
        request = sampler.request(reader, step)
        reader.shards.require(request.all_rows)
        executor = pipeline.executor(with_processes=False)  # starting them would take longer
        try:
            executor.submit(request)
            return self._taken(executor, request, pipeline)
        finally:
            executor.close()

    def _taken(self, executor: Executor, request: BatchRequest, pipeline: Pipeline) -> Any:
        batch = executor.take()
        request.records.check_unchanged(request.all_rows)
        return self._convert(batch, pipeline)

    def _convert(self, batch: Batch, pipeline: Pipeline) -> Any:
        """Into the framework's types."""
        if pipeline.is_plain:
            return batch
        return map_arrays(lambda a: as_bfloat16(a) if is_bfloat16(a) else a, batch, self._views)

    def _run(
        self, pipeline: Pipeline, sampler: Sampler
    ) -> Generator[tuple[Any, int, Position], None, None]:
        """Each batch, how many rows it has, and the position after it."""
        ahead, process = pipeline.batches_ahead(), os.getpid()
        executor = pipeline.executor(with_processes=True)
        feed: Feed
        if isinstance(self.dataset, Dataset):
            feed = dataset_feed(reader_of(self.dataset).unmixed(), sampler, executor.__len__)
        else:
            feed = stream_feed(self.dataset, self._shuffle, self._seed, sampler, self._skips)
        failure, requests = None, deque[BatchRequest]()
        try:
            while True:
                try:
                    while len(executor) < ahead and (request := next(feed, None)):
                        executor.submit(request)
                        requests.append(request)
                except Exception as error:  # the batches before it are still delivered
                    failure = error
                    feed.close()  # and none after it
                if not len(executor):
                    break
                oldest = requests.popleft()
                yield self._taken(executor, oldest, pipeline), len(oldest), oldest.end
                self._stats["python_seconds"] += executor.python_seconds
                if os.getpid() != process:
                    raise UsageError("A pass cannot go on in a forked process. Start a new one.")
            if failure:
                raise failure
        finally:
            feed.close()
            executor.close()

    def _settle(self) -> None:
        """Ends the latest pass, if it was abandoned."""
        if self._pass_batches > 1:
            self._epoch, self._position = self._epoch + 1, 0
        elif self._pass_batches:
            self._position = self._pass_start
        self._pass_batches, self._pass_token = 0, object()

    def __iter__(self) -> Iterator[Any]:
        self._settle()
        self._follow_group()
        token, self._pass_start = self._pass_token, self._position
        sampler = self._sampler(self._pipeline, self._epoch, self._position)
        batches, stats = self._run(self._pipeline, sampler), self._stats
        asked = time.perf_counter()
        try:
            for count, (batch, rows, end) in enumerate(batches, 1):
                if token is self._pass_token:
                    self._pass_batches, self._position = count, end
                given = time.perf_counter()
                stats["samples"] += rows
                stats["batches"] += 1
                stats["waited_seconds"] += given - asked
                stats["seconds"] += given - asked
                yield batch
                asked = time.perf_counter()
                stats["seconds"] += asked - given
        finally:
            batches.close()
        if token is self._pass_token:
            self._epoch, self._position, self._pass_batches = self._epoch + 1, 0, 0

    def repeat(self) -> Generator[Any, None, None]:
        """One epoch after another, without end."""
        if isinstance(self.dataset, Dataset) and not len(self):
            raise UsageError("There is nothing to repeat: an epoch has no batches.")
        empty_passes = 0
        while empty_passes < 2:  # one may be the end of a resumed epoch
            empty_passes += 1
            for batch in self:
                empty_passes = 0
                yield batch
        raise UsageError("There is nothing to repeat: the stream fills no batch.")

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass. A state loaded for this same epoch keeps its place.

        Args:
            epoch: Counted from 0.
        """
        epoch = check_count("epoch", epoch, 0)
        start = self._pass_start if self._pass_batches == 1 else self._position
        self._position = start if epoch == self._epoch and self._pass_batches < 2 else 0
        self._epoch, self._pass_batches, self._pass_token = epoch, 0, object()

    def _fingerprint(self) -> str:
        """Stands for all that decides the batches, apart from the seed and the division."""
        if isinstance(self.dataset, Stream):
            files = stream_reader(self.dataset).files
            data: object = [(file.location.name, file.stored_size) for file in files], self._shuffle
        else:
            data = reader_of(self.dataset).fingerprint
        steps = list(filter(None, (step._identity() for step in self._transform)))
        return key_of(data, self._order_identity, steps, self._options.buckets)

    @cached_property
    def _order_identity(self) -> tuple[object, ...]:
        order, weights = self._order, self._order.cumulative_weights
        checksum = None if weights is None else _native.crc32c(weights)
        return order.shuffle, order.hosts, order.repeats, checksum

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands, counting batches delivered. It is the same on every rank."""
        return State(self._seed, self._epoch, self._position).to_dict(self._fingerprint())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from there, with the state's seed, at any batch or world size.

        Args:
            state: What `state_dict` gave, in a loader with the same data, order and steps.
        """
        most = self._order.size if isinstance(self.dataset, Dataset) else 2**63 - 1
        self._seed, self._epoch, self._position = State.of(
            state, self._fingerprint(), most, len(self._options.buckets)
        )
        self._pass_batches, self._pass_token = 0, object()


def options_in(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The loader's among a framework's arguments, which it spells out for editors to show."""
    known = Loader.__init__.__kwdefaults__ or {}
    return {name: value for name, value in arguments.items() if name in known}


class TupleViewLoader(Loader):
    """For TensorFlow and Keras, to which a list is one value, and a tuple several."""

    _views = tuple

    def batches_from(self, epoch: int, step: int) -> Generator[Any, None, None]:
        """That batch and all that follow it, epoch after epoch. The loader's own place stays."""
        schedule = self._schedule(Epoch(self._order, self._seed, epoch), 0)
        start = schedule.step(min(step, len(schedule)) - 1, 0).end if step else 0
        for number in itertools.count(epoch):
            batches = self._run(self._pipeline, self._sampler(self._pipeline, number, start))
            with contextlib.closing(batches):
                yield from (batch for batch, _, _ in batches)
            start = 0
