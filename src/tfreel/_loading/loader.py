"""The public loader: options, passes and checkpoints."""

import contextlib
import logging
import os
import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from tfreel import _native
from tfreel._batching.collate import Batch, map_arrays
from tfreel._batching.fields import Fields
from tfreel._batching.skips import Skips
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.reader import RecordReader
from tfreel._dataset.sizes import image_sizes
from tfreel._dataset.stream import Stream, stream_reader
from tfreel._errors import UsageError
from tfreel._executors.cuda.card import Card
from tfreel._executors.executor import Executor
from tfreel._loading import ranks
from tfreel._loading.feeds import Feed, dataset_feed, stream_feed
from tfreel._loading.fetch import Lookahead, check_fits, uses_cache
from tfreel._loading.gather import ReadPlan, gathered, with_fetched
from tfreel._loading.passes import Pass, Passes
from tfreel._loading.pipeline import Pipeline, PipelineOptions
from tfreel._loading.state import State
from tfreel._sampling.buckets import ByBucket, checked_buckets, nearest_buckets, needs_fillers
from tfreel._sampling.order import Epoch, Order, Steps, steps_or_padding
from tfreel._sampling.sampler import BatchRequest, InOrder, Position, Sampler, Schedule
from tfreel._sampling.weights import make_order, shard_counts
from tfreel._storage.cache import key_of
from tfreel._text import check_choice, check_count, count_of
from tfreel._threads import MAX_THREADS, local_rank_count, thread_count
from tfreel._transforms.base import BuiltinStep, Function, Transform, as_steps
from tfreel._transforms.output import as_bfloat16, is_bfloat16

_log = logging.getLogger("tfreel")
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


MAX_PLANNED = 1_000_000_000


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
        fields: The keys or roles to deliver; by default all. A dict such as
            {"pixel_values": "image"} also names them, and gives dicts.
        as_tuple: Gives tuples instead of dicts, by default of the image and its label.
        transform: A list of steps from `tfreel.transforms`, and of functions (sample, rng).
        channels_first: Gives images as NCHW instead of NHWC.
        one_hot: Gives labels as float32 vectors.
        last: What becomes of an epoch's last, short step: "keep", "drop" or "pad".
        sampling: "balanced", or one weight a record, to draw with replacement.
        repeats: Each drawn record fills this many positions in a row, with different draws.
        rank: Which of the `world_size` processes this is.
        world_size: How many processes divide each epoch among them. By default both follow the
            process group of PyTorch or JAX, or torchrun.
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
    _weighs_fillers: ClassVar[bool] = False
    _widens_masks = False
    _transform: list[BuiltinStep]

    def __init__(
        self,
        data: Dataset | Stream,
        batch_size: int,
        *,
        shuffle: bool | int = False,
        seed: int = 0,
        fields: Sequence[str] | Mapping[str, str] | None = None,
        as_tuple: bool = False,
        transform: Sequence[Transform] | None = None,
        channels_first: bool = False,
        one_hot: bool = False,
        last: str = "keep",
        sampling: str | Sequence[float] | np.ndarray[Any, Any] | None = None,
        repeats: int = 1,
        rank: int | None = None,
        world_size: int | None = None,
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
        self._stated, hosts = (rank, world_size), check_count("hosts", hosts)
        self._division = self._find_division()
        self._lane = ranks.lane_of(self._division, hosts)
        self._threads, self._lookahead = threads, Lookahead()
        self._seed, self._last = check_count("seed", seed, -(2**63)), last
        self._shuffle = _checked_shuffle(shuffle)
        repeats = check_count("repeats", repeats, 1, 1 << 20)
        if isinstance(data, Dataset):
            self._order = make_order(data, self._shuffle, sampling, hosts, repeats)
            shards = reader_of(data).shards
            if len(data) and (uses_cache(shards) or shards.has_far_records):
                check_fits(shards, self._plan)
        elif sampling is not None or hosts > 1 or repeats > 1 or buckets is not None:
            raise UsageError(
                "buckets, sampling, repeats and hosts need random access. Use tfreel.open."
            )
        else:
            self._order = Order(0)
        if processes is not None:
            check_count("processes", processes, 0, MAX_THREADS)
        if prefetch is not None:
            check_count("prefetch", prefetch, 0)
        if pad_to_multiple is not None:
            check_count("pad_to_multiple", pad_to_multiple, 1, 4096)
        self._options = PipelineOptions(
            batch_size=self.batch_size,
            fields=Fields.of(fields, as_tuple, weighs_fillers=self._weighs_fillers),
            channels_first=channels_first,
            widens_masks=self._widens_masks,
            one_hot=one_hot,
            replaces_damage=on_error == "skip",
            reduced_decode=reduced_decode,
            processes=processes or 0,
            prefetch=prefetch,
            card=self._card(device),
            decode=decode,
            pad_to_multiple=pad_to_multiple,
            buckets=() if buckets is None else checked_buckets(buckets),
        )
        self._skips = Skips(self._order.size or None) if on_error == "skip" else None
        self._stats = dict.fromkeys(
            ("samples", "batches", "decoded_in_python", "seeks"), 0
        ) | dict.fromkeys(_CLOCKS, 0.0)
        self._passes = Passes()
        self._planned: tuple[object, Schedule] | None = None
        self._bucket_of = None
        if sizes := self._options.buckets:
            if self._order.size > MAX_PLANNED:
                raise UsageError(
                    f"With buckets a whole epoch is planned ahead, so it may have at most "
                    f"{MAX_PLANNED:,} records. Give the mixture a smaller length."
                )
            self._bucket_of = nearest_buckets(image_sizes(self._reader("buckets")), sizes)
        self._fit_division()
        self.set_transform(transform)
        # This also refuses an impossible division among the ranks.
        if isinstance(data, Dataset) and not len(self._sampler(0)):
            _log.warning("This loader gives no batches: %s.", self._why_empty())

    @property
    def rank(self) -> int:
        """Which of the `world_size` processes this is."""
        return self._division.rank

    @property
    def world_size(self) -> int:
        """How many processes divide each epoch among them."""
        return self._division.world_size

    def _find_division(self) -> ranks.Division:
        return ranks.divide(*self._stated)

    def _fit_division(self) -> None:
        """Sets the options that depend on the number of ranks."""
        options, order = self._options, self._order
        has_fillers = self._last == "pad"
        # Drawing with replacement repeats records anyway.
        is_plain = order.cumulative_weights is None and not order.mixture and order.repeats == 1
        if self._bucket_of is not None and self._last == "keep" and is_plain:
            has_fillers = needs_fillers(self._bucket_of, self.batch_size, self.world_size)
            if has_fillers and not options.fields.can_mark_fillers:
                raise UsageError(
                    f"A bucket's records cannot be divided among {self.world_size} ranks without "
                    "repeating one. Use last='drop' or last='pad', or add '_valid' to the fields."
                )
        ranks_here = local_rank_count() or self.world_size // order.hosts
        self._options = replace(
            options,
            has_fillers=has_fillers,
            threads=thread_count(self._threads, ranks_here),
            card=options.card and replace(options.card, rank=self.rank),
        )

    def _follow_group(self) -> None:
        """A process group may be made after the loader, as Lightning does."""
        if (division := self._find_division()) != self._division:
            self._lane, self._division = ranks.lane_of(division, self._order.hosts), division
            self._fit_division()
            self._pipeline = self._compiled(self._transform)

    def _settle_seed(self) -> None:
        """The plain loader's seed is the one that it was given."""

    def _prepare(self, *, is_look: bool = False) -> None:
        self._follow_group()
        if self._division.doubt and not is_look:
            raise UsageError(self._division.doubt)
        self._settle_seed()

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
        is_sized = isinstance(self.dataset, Dataset) and len(self.dataset)
        cost = self._plan.describe() if is_sized else None
        return "\n".join(filter(None, [self._pipeline.explain(), cost]))

    def stats(self) -> dict[str, float]:
        """Totals over all passes, among them `samples`, `batches` and `seconds`.

        `waited_seconds` is what the caller spent waiting for batches. If it is much of `seconds`,
        the loader holds training back. `python_seconds` is what the loader's threads together spent
        outside the core, as on steps written in Python. `decoded_in_python` counts the records that
        the core could not read by itself, and `seeks` the JPEGs that were decoded from seek points.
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
        key, planned = (epoch.identity, start, shape), self._planned
        if planned is None or planned[0] != key:
            planned = self._planned = (
                key,
                ByBucket(epoch, *shape, in_runs, self._bucket_of, buckets, start),
            )
        return planned[1]

    def _sampler(self, epoch: int, start: Position = 0, variant: tuple[int, ...] = ()) -> Sampler:
        order, program = Epoch(self._order, self._seed, epoch, variant), self._pipeline.program
        schedule = self._schedule(order, start)
        return Sampler(order, schedule, self._lane, program.needs_seeds, bool(program.mosaic))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_planned": None}

    @property
    def _plan(self) -> ReadPlan:
        """It is made anew for each use, since the ranks and the cache may have changed."""
        data: Any = self.dataset
        return ReadPlan(
            reader_of(data), self._order, shard_counts(data)[0], self._division.world_size
        )

    def _reader(self, what: str) -> RecordReader:
        if isinstance(self.dataset, Stream):
            raise UsageError(f"A loader over a stream has no {what}. Use tfreel.open for that.")
        return reader_of(self.dataset).unmixed()

    def __len__(self) -> int:
        if isinstance(self.dataset, Stream):
            raise TypeError("A loader over a stream has no length. Use tfreel.open for that.")
        self._follow_group()
        if self._options.buckets:  # what is drawn decides how full each bucket is
            self._settle_seed()
        return len(self._sampler(self.epoch))

    @property
    def epoch(self) -> int:
        """The epoch under way, or the one that comes next."""
        return self._passes.epoch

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
        self._prepare()
        pipeline, sampler = self._pipeline, self._sampler(check_count("epoch", epoch, 0))
        if not 0 <= step < (count := len(sampler)):
            raise IndexError(f"No step {step} among {count:,}.")
        request, shards = sampler.request(reader, step), reader.shards
        rows = request.all_rows
        if uses_cache(shards) and self._plan.by_ranges:
            with contextlib.closing(gathered(iter([request]), shards, self._plan)) as found:
                rows = with_fetched(*next(found), shards)
        elif uses_cache(shards):
            self._lookahead.prepare(
                shards, lambda at: sampler.request(reader, at).all_rows, step, count
            )
        shards.require(rows)
        executor = pipeline.executor(with_processes=False)  # starting them would take longer
        try:
            executor.submit(request)
            return self._taken(executor, request, pipeline)
        finally:
            executor.close()

    def _taken(self, executor: Executor, request: BatchRequest, pipeline: Pipeline) -> Any:
        batch = executor.take()
        for name, count in executor.counts.items():
            self._stats[name] += count
        request.records.check_unchanged(request.all_rows)
        return self._convert(batch, pipeline)

    def _convert(self, batch: Batch, pipeline: Pipeline) -> Any:
        """Into the framework's types."""
        if pipeline.is_plain:
            return batch
        return map_arrays(lambda a: as_bfloat16(a) if is_bfloat16(a) else a, batch, self._views)

    def _run(self, sampler: Sampler) -> Generator[tuple[Any, BatchRequest], None, None]:
        pipeline = self._pipeline
        ahead, process = pipeline.batches_ahead(), os.getpid()
        executor = pipeline.executor(with_processes=True)
        feed: Feed
        if isinstance(self.dataset, Dataset):
            feed = dataset_feed(
                reader_of(self.dataset).unmixed(), sampler, lambda: self._plan, executor.__len__
            )
        else:
            feed = stream_feed(self.dataset, self._shuffle, sampler, self._skips)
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
                yield self._taken(executor, oldest, pipeline), oldest
                if os.getpid() != process:
                    raise UsageError("A pass cannot go on in a forked process. Start a new one.")
            if failure:
                raise failure
            executor.rest()
        finally:
            feed.close()
            executor.close()

    def _batches_of(self, own: Pass) -> Generator[tuple[Any, BatchRequest], None, None]:
        """A pass that turns out to be inside another goes on with an order and draws of its own."""
        variant = None
        while variant != own.variant and not own.place.is_over:
            variant = own.variant
            batches = self._run(self._sampler(own.start.epoch, own.place.position, variant))
            try:
                while variant == own.variant and (delivered := next(batches, None)):
                    yield delivered
            finally:
                batches.close()

    def _pass(self, earlier: Pass | None) -> Generator[Any, None, None]:
        passes, stats, asked = self._passes, self._stats, time.perf_counter()
        own = passes.begin(earlier)
        batches, is_exhausted = self._batches_of(own), False
        try:
            self._prepare(is_look=own.may_be_a_look)
            for batch, request in batches:
                passes.deliver(own, request.end, is_last=request.is_last)
                given = time.perf_counter()
                stats["samples"] += len(request)
                stats["batches"] += 1
                stats["waited_seconds"] += given - asked
                stats["seconds"] += given - asked
                yield batch
                asked = time.perf_counter()
                stats["seconds"] += asked - given
                passes.go_on(own)
                if self._division.doubt:
                    raise UsageError(self._division.doubt)
            is_exhausted = True
        finally:
            passes.end(own, is_exhausted=is_exhausted)
            batches.close()

    @property
    def _divides_shards(self) -> bool:
        data = self.dataset
        return isinstance(data, Stream) and stream_reader(data).is_divided(self.world_size)

    def __iter__(self) -> Iterator[Any]:
        self._follow_group() if isinstance(self.dataset, Stream) else None
        if self._divides_shards and ranks.is_in_step():
            raise UsageError(
                "The ranks divide this stream's shards, which nobody has counted, so their epochs "
                "would end at different steps. Take a number of steps from loader.repeat(), or use "
                "tfreel.open, which gives every rank the same number."
            )
        return self._pass(self._passes.main)

    def repeat(self) -> Generator[Any, None, None]:
        """One epoch after another, without end."""
        if isinstance(self.dataset, Dataset) and not len(self):
            raise UsageError("There is nothing to repeat: an epoch has no batches.")
        self._follow_group()
        empty_passes = 0
        while empty_passes < 2:  # one may be the end of a resumed epoch
            empty_passes += 1
            for batch in self._pass(self._passes.main) if self._divides_shards else self:
                empty_passes = 0
                yield batch
        raise UsageError("There is nothing to repeat: the stream fills no batch.")

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass. A state loaded for this same epoch keeps its place.

        Args:
            epoch: Counted from 0.
        """
        self._passes.choose(check_count("epoch", epoch, 0), counts_laps=False)

    @cached_property
    def _order_key(self) -> str:
        """Stands for the data and for all that decides its order, apart from the seed."""
        if isinstance(self.dataset, Stream):
            files = [(f.location.name, f.stored_size) for f in stream_reader(self.dataset).files]
            return key_of(files, self._shuffle)
        order, weights = self._order, self._order.cumulative_weights
        checksum = None if weights is None else _native.crc32c(weights)
        data = reader_of(self.dataset).fingerprint
        return key_of(data, order.shuffle, order.hosts, order.repeats, checksum)

    def _fingerprint(self) -> str:
        steps = list(filter(None, (step._identity() for step in self._transform)))
        # A rank with shards of its own also has a place of its own.
        share = self._division[:2] if self._divides_shards else ()
        return key_of(self._order_key, steps, self._options.buckets, *share)

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands, counting batches delivered. It is the same on every rank."""
        if self._passes.main is None:
            self._prepare(is_look=True)
        return State(self._seed, self._passes.place).to_dict(self._fingerprint())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from there, with the state's seed, at any batch or world size.

        Args:
            state: What `state_dict` gave, in a loader with the same data, order and steps.
        """
        is_sized = isinstance(self.dataset, Dataset)
        most = self._order.size if is_sized else 2**63 - 1
        self._seed, place = State.of(state, self._fingerprint(), most, len(self._options.buckets))
        self._follow_group()
        if is_sized and place.position and not len(self._sampler(place.epoch, place.position)):
            place = place._replace(is_over=True)
        self._passes.load(place)
