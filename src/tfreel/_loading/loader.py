"""The public loader: options, passes and checkpoints."""

import logging
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.stream import Stream, stream_reader
from tfreel._errors import DataError, RecordLocation, UsageError
from tfreel._loading.batches import BatchMaker, BatchOptions, Skips
from tfreel._loading.feeds import Dealing, Feed, dataset_feed, stream_feed
from tfreel._loading.fields import Selection
from tfreel._loading.order import Epoch, Order, Steps
from tfreel._loading.pipeline import Mapped, Pipeline, Transform, as_list, describe
from tfreel._loading.prefetch import Crew
from tfreel._loading.sampling import make_order
from tfreel._records.example import Features
from tfreel._records.scanner import HEADER_SIZE
from tfreel._schema.kinds import Label
from tfreel._schema.spatial_kinds import Image
from tfreel._storage.cache import key_of
from tfreel._text import check_choice, check_count, count_of
from tfreel._threads import local_rank_count, thread_count

_log = logging.getLogger("tfreel")
_PREFETCH_BYTES = 512 << 20
_CHUNK_BYTES = 256 << 10  # of encoded images; raw ones take far less time for their size
_RAW_CHUNK_BYTES = 2 << 20
_FEWEST_SKIPS_ALLOWED = 10
_EXAMPLES_TRIED = 16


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

        loader = tfreel.Loader(data, 64, shuffle=True, as_tuple=True, transform=[CenterCrop(224)])
        for images, labels in loader: ...

    A batch depends only on the data, the options, the seed, the epoch and the step.
    """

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
        rank: int = 0,
        world_size: int = 1,
        hosts: int = 1,
        on_error: str = "raise",
        reduced_decode: bool = True,
        threads: int | None = None,
        prefetch: int | None = None,
    ) -> None:
        if not isinstance(data, Dataset | Stream):
            raise UsageError(
                f"A loader reads from tfreel.open(...) or tfreel.stream(...), not {data!r:.60}."
            )
        check_choice("last", last, ("keep", "drop", "pad"))
        check_choice("on_error", on_error, ("raise", "skip"))
        self.dataset = data
        self.batch_size = check_count("batch_size", batch_size)
        self.world_size = check_count("world_size", world_size)
        self.rank = check_count("rank", rank, 0, self.world_size - 1)
        if self.world_size % check_count("hosts", hosts):
            raise UsageError(f"world_size ({world_size}) must be a multiple of hosts ({hosts}).")
        host, local_rank = divmod(self.rank, self.world_size // hosts)
        self._lane = local_rank * hosts + host  # so that a host's positions are every `hosts`-th
        self._threads = thread_count(threads, local_rank_count() or self.world_size // hosts)
        self._prefetch = None if prefetch is None else check_count("prefetch", prefetch, 0)
        self._seed, self._last = check_count("seed", seed, -(2**63)), last
        self._shuffle = _checked_shuffle(shuffle)
        if isinstance(data, Dataset):
            self._order = make_order(data, self._shuffle, sampling, hosts)
        elif sampling is not None or hosts > 1:
            raise UsageError("sampling and hosts need random access. Use tfreel.open.")
        else:
            self._order = Order(0)
        steps = self._steps(0)  # an impossible division among ranks is refused now
        if isinstance(data, Dataset) and not len(steps):
            _log.warning("This loader gives no batches: %s.", self._why_empty())

        self._transforms = as_list(transform)
        self._pipeline = Pipeline(
            [
                *map(Mapped, (reader_of(data).maps if isinstance(data, Dataset) else ())),
                *self._transforms,
            ]
        )
        self._selection = Selection(data.schema, fields, as_tuple, self._pipeline)
        marks_validity = last == "pad" or on_error == "skip"
        self._options = BatchOptions(
            self.batch_size,
            as_tuple,
            channels_first,
            self._hot_classes(one_hot),
            marks_validity,
            reduced_decode,
        )
        most_skips = max(
            _FEWEST_SKIPS_ALLOWED, self._order.size // 100 if self._order.size else 100
        )
        self._skips = Skips(most_skips) if on_error == "skip" else None
        self._epoch = self._position = 0
        # Where the latest pass began, how many batches it gave, and which pass that is.
        self._pass_start, self._pass_batches, self._pass_token = 0, 0, object()

    def _why_empty(self) -> str:
        if not self._order.size:
            return "the data has no records"
        records, step = count_of(self._order.size, "record"), self.batch_size * self.world_size
        return f"{records} fill no step of {step:,}, and last='drop' leaves them out"

    def _hot_classes(self, one_hot: bool) -> int | None:
        schema = self.dataset.schema
        key = schema.roles.get("label", "")
        field = schema.get(key)
        if not one_hot and not (key in self._selection.keys and getattr(field, "multiple", False)):
            return None
        if isinstance(field, Label) and (classes := self.dataset.classes):
            return len(classes)
        if one_hot:
            raise UsageError(
                "one_hot needs class labels with known names. "
                "Declare them with schema={'label': tfreel.Label(names=[...])}."
            )
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_maker"}

    def _example(self) -> tuple[Features, RecordLocation] | None:
        """The first sound record. Damage is left to be reported where an epoch meets it."""
        data, schema = self.dataset, self.dataset.schema
        pictures = self._selection.spatial.images + self._selection.spatial.masks
        for index in range(_EXAMPLES_TRIED if pictures else 0):
            try:
                if isinstance(data, Dataset):
                    payload, place = reader_of(data).payload(index)
                elif isinstance(entry := stream_reader(data).head[index], tuple):
                    payload, place = entry[0][HEADER_SIZE:-4], entry[1]
                else:
                    continue
                features = schema.parse(payload, place)
                if all(schema.picture_size(features, place, key) for key in pictures):
                    return features, place
            except IndexError:
                break
            except DataError:
                continue
        return None

    @cached_property
    def _maker(self) -> BatchMaker:
        return BatchMaker(
            self._selection, self._pipeline, self._options, self._example(), self._skips
        )

    def _steps(self, start: int) -> Steps:
        return Steps(self._order.size, self.batch_size, self.world_size, self._last, start)

    def _dealing(self, epoch: int, start: int) -> Dealing:
        order = Epoch(self._order, self._seed, epoch)
        return Dealing(order, self._steps(start), self._lane, self._maker.needs_seeds)

    def _indexed(self, what: str) -> Dataset:
        if isinstance(self.dataset, Stream):
            raise UsageError(f"A loader over a stream has no {what}. Use tfreel.open for that.")
        return self.dataset

    def __len__(self) -> int:
        if isinstance(self.dataset, Stream):
            raise TypeError("A loader over a stream has no length. Use tfreel.open for that.")
        return len(self._steps(0))

    @property
    def epoch(self) -> int:
        """The epoch under way, or the one that comes next."""
        return self._epoch

    @property
    def skipped(self) -> list[str]:
        """With on_error="skip": what was wrong with each record that has been replaced."""
        return list(self._skips.places.values()) if self._skips else []

    def _record_size(self) -> int:
        if isinstance(self.dataset, Dataset):
            return reader_of(self.dataset).shards.mean_record_size
        return max(
            len(entry[0]) for entry in stream_reader(self.dataset).head if isinstance(entry, tuple)
        )

    def _crew(self) -> Crew:
        schema, steps = self.dataset.schema, self._pipeline.head.steps
        kinds = [schema[key] for key in self._selection.keys]
        is_slow = steps or any(isinstance(f, Image) and f.encoding != "raw" for f in kinds)
        size = max(self._record_size(), self._maker.row_bytes // 8)
        rows = (_CHUNK_BYTES if is_slow else _RAW_CHUNK_BYTES) // size
        return Crew(
            self._maker, self._threads, max(1, min(rows, -(-self.batch_size * 2 // self._threads)))
        )

    def _batches_ahead(self) -> int:
        if self._prefetch is not None:
            return self._prefetch + 1
        maker = self._maker
        row_bytes = maker.row_bytes + self._record_size() * maker.needs_python
        # Python finishes a whole batch on one thread, so then each thread needs one.
        wanted = self._threads + 2 if maker.needs_python else 3 + self._threads // 8
        small = min(16, (8 << 20) // (self.batch_size * max(row_bytes, self._record_size())))
        return max(1, min(max(wanted, small), _PREFETCH_BYTES // (self.batch_size * row_bytes + 1)))

    def batch(self, epoch: int, step: int) -> Any:
        """That step's batch. It changes nothing, and may be called from several threads."""
        data = self._indexed("random access")
        if not 0 <= step < len(self):
            raise IndexError(f"No step {step} among {len(self):,}.")
        work = self._dealing(check_count("epoch", epoch, 0), 0).work(data, step)
        reader_of(data).shards.require(work.rows)
        crew = self._crew()
        try:
            crew.submit(work)
            return self._convert(crew.take())
        finally:
            crew.close()

    def _convert(self, batch: Any) -> Any:
        return batch

    def _run(self, dealing: Dealing) -> Generator[Any, None, None]:
        crew, ahead, process = self._crew(), self._batches_ahead(), os.getpid()
        feed: Feed
        if isinstance(self.dataset, Dataset):
            feed = dataset_feed(self.dataset, dealing, crew.__len__)
        else:
            feed = stream_feed(self.dataset, self._shuffle, self._seed, dealing, self._skips)
        failure = None
        try:
            while True:
                try:
                    while len(crew) < ahead and (work := next(feed, None)):
                        crew.submit(work)
                except Exception as error:  # the batches before it are still delivered
                    failure = error
                    feed.close()  # and none after it
                if not len(crew):
                    break
                yield self._convert(crew.take())
                if os.getpid() != process:
                    raise UsageError("A pass cannot go on in a forked process. Start a new one.")
            if failure:
                raise failure
        finally:
            feed.close()
            crew.close()

    def _settle(self) -> None:
        """Ends the latest pass, if it was abandoned."""
        if self._pass_batches > 1:
            self._epoch, self._position = self._epoch + 1, 0
        elif self._pass_batches:
            self._position = self._pass_start
        self._pass_batches, self._pass_token = 0, object()

    def __iter__(self) -> Iterator[Any]:
        self._settle()
        token, self._pass_start = self._pass_token, self._position
        dealing = self._dealing(self._epoch, self._position)
        batches = self._run(dealing)
        try:
            for count, batch in enumerate(batches, 1):
                if token is self._pass_token:
                    self._pass_batches = count
                    self._position = min(dealing.steps.begin(count), self._order.size)
                yield batch
        finally:
            batches.close()
        if token is self._pass_token:
            self._epoch, self._position, self._pass_batches = self._epoch + 1, 0, 0

    def repeat(self) -> Iterator[Any]:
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
        """Chooses the next pass. A state loaded for this same epoch keeps its place."""
        epoch = check_count("epoch", epoch, 0)
        start = self._pass_start if self._pass_batches == 1 else self._position
        self._position = start if epoch == self._epoch and self._pass_batches < 2 else 0
        self._epoch, self._pass_batches, self._pass_token = epoch, 0, object()

    @cached_property
    def _fingerprint(self) -> str:
        order, weights = self._order, self._order.cumulative_weights
        return key_of(
            reader_of(self._indexed("checkpoint")).fingerprint,
            (order.shuffle, order.hosts, None if weights is None else _native.crc32c(weights)),
            list(filter(None, map(describe, self._transforms))),
            self._last,
        )

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands, counting batches delivered. It is the same on every rank."""
        place = {"seed": self._seed, "epoch": self._epoch, "samples": self._position}
        return {"version": 1, **place, "fingerprint": self._fingerprint}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from there, with the state's seed, at any batch or world size."""
        if not isinstance(state, Mapping) or state.get("version") != 1:
            raise UsageError("This is not a state that this version's Loader.state_dict() gives.")
        if state.get("fingerprint") != self._fingerprint:
            raise UsageError(
                "This state is from other data, or other shuffle, sampling, hosts, transform or "
                "last options. To start an epoch afresh, use set_epoch(state['epoch'])."
            )
        seed = check_count("The state's seed", state.get("seed"), -(2**63))
        epoch = check_count("The state's epoch", state.get("epoch"), 0)
        position = check_count("The state's samples", state.get("samples"), 0, self._order.size)
        self._steps(position)
        self._seed, self._epoch, self._position = seed, epoch, position
        self._pass_batches, self._pass_token = 0, object()
