"""A loader's steps, compiled for its data: all that `set_transform` replaces."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._batching.builder import BatchBuilder, Builder
from tfreel._batching.collate import Batch, BatchOptions
from tfreel._batching.fields import Fields, Selection
from tfreel._batching.skips import Skips
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._dataset.shards import RecordsInMemory
from tfreel._dataset.stream import Stream, stream_reader
from tfreel._errors import DataError, RecordLocation, UsageError
from tfreel._executors.cpu import CpuExecutor
from tfreel._executors.cuda.builder import CardBuilder, PinningBuilder, Rooms
from tfreel._executors.cuda.card import Card
from tfreel._executors.cuda.choice import why_on_cpu
from tfreel._executors.executor import Executor
from tfreel._executors.python_stage import ProcessRunner, SpareWorkers, ThreadRunner
from tfreel._loading.explain import Facts, explain, python_advice
from tfreel._sampling.sampler import BatchRequest
from tfreel._schema.numbers import Array, Label
from tfreel._schema.pictures import Image
from tfreel._schema.settling import MOST_EXAMPLES, Example
from tfreel._transforms.base import BuiltinStep, Mapped, name_of
from tfreel._transforms.detection import Mosaic
from tfreel._transforms.geometry import Cover
from tfreel._transforms.output import Normalize, PixelFormat
from tfreel._transforms.program import compile_program

_PREFETCH_BYTES = 512 << 20
_NATIVE_PREFETCH_BYTES = 128 << 20  # the core's threads share a batch, so fewer need be under way
_CHUNK_BYTES = 256 << 10  # of encoded images; raw ones take far less time for their size
_RAW_CHUNK_BYTES = 2 << 20
_EXAMPLES_TRIED = 16
_FEWEST_ON_A_CARD = 2  # batches under way, so that one is read while the other is decoded
_WAITING_THREADS = 2  # wait for worker processes or a GPU, while the others read


@dataclass(frozen=True)
class PipelineOptions:
    batch_size: int
    fields: Fields
    channels_first: bool = False
    widens_masks: bool = False
    one_hot: bool = False
    has_fillers: bool = False
    replaces_damage: bool = False
    reduced_decode: bool = True
    threads: int = 1
    processes: int = 0
    prefetch: int | None = None
    card: Card | None = None
    decode: str = "auto"
    pad_to_multiple: int | None = None
    buckets: tuple[tuple[int, int], ...] = ()
    allows_any_sizes: bool = False


class Pipeline:
    def __init__(
        self,
        data: Dataset | Stream,
        steps: Sequence[BuiltinStep],
        options: PipelineOptions,
        skips: Skips | None,
    ) -> None:
        self._data, self.options, self._skips = data, options, skips
        self.reader = reader_of(data) if isinstance(data, Dataset) else None
        maps = [Mapped(function) for function in self.reader.maps] if self.reader else []
        if options.buckets and steps and isinstance(steps[0], Mosaic):
            raise UsageError("Mosaic sets the size itself, so it takes no buckets.")
        layout = PixelFormat(is_planar=options.channels_first, widens_masks=options.widens_masks)
        self._programs = [
            compile_program([*maps, *head, *steps], layout)
            for head in [[Cover(size)] for size in options.buckets] or [[]]
        ]
        self.program = self._programs[0]  # the others differ only in their size
        mixture = self.reader.mixture if self.reader else None
        self.selection = Selection(
            data.schema,
            options.fields,
            self.program,
            self._examples,
            mixture,
            has_fillers=options.has_fillers,
        )
        self._spares = SpareWorkers()
        self._check_options()
        self._hot_classes = self._count_hot_classes()
        self._ends_in_normalize = bool(steps) and isinstance(steps[-1], Normalize)
        self.deferred: PixelFormat | None = None  # a normalisation that is left to the framework
        self.why_on_cpu = why_on_cpu(options.card, options.decode, lambda: self.builder)

    def __getstate__(self) -> dict[str, Any]:
        return {
            key: value
            for key, value in vars(self).items()
            if key not in ("_builders", "_card_builders")
        }

    def _check_options(self) -> None:
        program, spatial = self.program, self.selection.spatial
        if program.mosaic and self.reader is None:
            raise UsageError("Mosaic draws its partners at random, so it needs tfreel.open.")
        if self.options.buckets and not spatial.images:
            raise UsageError("buckets needs images among the loader's fields.")
        if not self.options.pad_to_multiple:
            return
        if not spatial.pictures:
            raise UsageError("pad_to_multiple needs images or masks among the loader's fields.")
        if program.batch_steps:
            name = name_of(program.batch_steps[0])
            raise UsageError(f"{name} needs images of one size, and so no pad_to_multiple.")

    def _count_hot_classes(self) -> int | None:
        """How long the label vectors are, if labels become vectors."""
        schema, mixers = self._data.schema, self.program.batch_steps
        key = schema.roles.get("label", "")
        field, is_read = schema.get(key), key in self.selection.keys
        is_number = isinstance(field, Array) and np.dtype(field.dtype).kind == "f"
        is_mixed = bool(mixers) and is_read and not is_number
        if not (
            self.options.one_hot or is_mixed or (is_read and getattr(field, "multiple", False))
        ):
            return None
        if stated := next(filter(None, (step._class_count() for step in mixers)), None):
            return stated
        if isinstance(field, Label) and (classes := self._data.classes):
            return len(classes)
        if is_mixed:
            raise UsageError(
                f"The data does not list its classes. Give {name_of(mixers[0])} num_classes=."
            )
        if self.options.one_hot:
            raise UsageError(
                "one_hot needs class labels with known names. "
                "Declare them with schema={'label': tfreel.Label(names=[...])}."
            )
        return None

    def _first_payloads(
        self, most: int = _EXAMPLES_TRIED
    ) -> Iterator[tuple[bytes, RecordLocation]]:
        if isinstance(self._data, Stream):
            yield from stream_reader(self._data).sound_head[:most]
            return
        for index in range(min(len(self._data), most)):
            try:
                yield reader_of(self._data).payload(index)
            except DataError:
                continue

    def _examples(self) -> Iterator[Example]:
        for payload, place in self._first_payloads(MOST_EXAMPLES):
            with contextlib.suppress(DataError):
                yield self._data.schema.parse(payload, place), place

    def _example(self) -> Example | None:
        """The first sound record. Damage is left to be reported where an epoch meets it."""
        schema, pictures = self.selection.schema, self.selection.spatial.pictures
        for example in itertools.islice(self._examples(), _EXAMPLES_TRIED) if pictures else ():
            with contextlib.suppress(DataError):
                if all(schema.picture_size(*example, key) for key in pictures):
                    return example
        return None

    @property
    def builder(self) -> BatchBuilder:
        return self._builders[0]

    @cached_property
    def _builders(self) -> list[BatchBuilder]:
        given = self.options
        options = BatchOptions(
            given.batch_size,
            given.channels_first,
            self._hot_classes,
            given.has_fillers or given.replaces_damage,
            given.reduced_decode,
            given.pad_to_multiple,
            given.allows_any_sizes,
        )
        example, count = self._example(), len(self._programs)
        return [
            BatchBuilder(self.selection, p, options, example, self._skips, count)
            for p in self._programs
        ]

    @cached_property
    def _card_builders(self) -> list[CardBuilder]:
        card = self.options.card
        if card is None or (self.why_on_cpu and card.framework_uploads):
            return []
        rooms = Rooms()
        return [
            CardBuilder(own, card, rooms, decodes=not self.why_on_cpu) for own in self._builders
        ]

    @cached_property
    def _record_size(self) -> int:
        if isinstance(self._data, Dataset):
            return reader_of(self._data).shards.mean_record_size
        return max(len(payload) for payload, _ in stream_reader(self._data).sound_head) + 1

    @property
    def _processes(self) -> int:
        has_work = any(stage.touches_pixels for stage in self.program.python_stages)
        return self.options.processes if has_work else 0

    def executor(self, *, with_processes: bool) -> Executor:
        schema, threads, builder = self._data.schema, self.options.threads, self.builder
        is_encoded = (
            isinstance(field := schema[key], Image) and field.encoding != "raw"
            for key in self.selection.keys
        )
        is_slow = any(is_encoded) or any(stage.placed for stage in self.program.first_stages)
        size = max(self._record_size, builder.reader.row_bytes // 8)
        rows = (_CHUNK_BYTES if is_slow else _RAW_CHUNK_BYTES) // size
        rows = max(1, min(rows, -(-self.options.batch_size * 2 // threads)))
        processes, spatial = self._processes * with_processes, self.selection.spatial
        on_card = [own.for_pass() for own in self._card_builders]
        runner = (
            ProcessRunner(self._programs, spatial, processes, self._spares)
            if processes
            else ThreadRunner(spatial)
        )
        threads += _WAITING_THREADS * bool(processes or on_card)
        builders: Sequence[Builder] = on_card or self._builders
        if self.options.card and not on_card:
            builders = [PinningBuilder(own, self.options.card.pinner()) for own in self._builders]
        return CpuExecutor(builders, runner, threads, rows)

    def make(self, request: BatchRequest) -> Batch:
        """Makes one batch on the calling thread."""
        builder = self._builders[request.bucket]
        reading = builder.start(request)
        reading.job.run()
        return builder.finish(reading, ThreadRunner(self.selection.spatial))

    def example_requests(self) -> list[BatchRequest]:
        """Returns a request of the first records for each bucket. It has one row."""
        if not (records := [(_native.frame(data), at) for data, at in self._first_payloads()]):
            return []

        def request(bucket: int) -> BatchRequest:
            rows, seeds = np.zeros(1, np.int64), np.zeros(1, np.uint64)
            partners = np.zeros((1, 3), np.int64) if self.program.mosaic else None
            memory = RecordsInMemory(records)
            return BatchRequest(memory, rows, rows.copy(), None, seeds, redraw, 0, partners, bucket)

        def redraw(slot: int, attempt: int) -> tuple[int, int]:
            return ((attempt + 1) % len(records),) * 2

        return list(map(request, range(len(self._programs))))

    def batches_ahead(self) -> int:
        threads, batch_size, builder = self.options.threads, self.options.batch_size, self.builder
        if self.options.prefetch is not None:
            return self.options.prefetch + 1
        row_bytes = builder.reader.row_bytes
        if not self.why_on_cpu:
            # A batch that is made ahead is finished at once, and then takes its size on the card.
            row_bytes = max(row_bytes, 2 * self._record_size)
            wanted = 2 + _WAITING_THREADS + threads // 4
            return max(_FEWEST_ON_A_CARD, min(wanted, _PREFETCH_BYTES // (batch_size * row_bytes)))
        if builder.works_by_sample:
            # Python finishes a whole batch on one thread, so then each thread needs one.
            row_bytes += self._record_size
            wanted = threads + 2 + _WAITING_THREADS * bool(self._processes)
        else:
            fitting = max(2, _NATIVE_PREFETCH_BYTES // (batch_size * row_bytes + 1))
            wanted = (
                min(3, fitting) + threads // 8 + (builder.needs_python or bool(self.options.card))
            )
        small = min(16, (8 << 20) // (batch_size * max(row_bytes, self._record_size)))
        return max(1, min(max(wanted, small), _PREFETCH_BYTES // (batch_size * row_bytes + 1)))

    @cached_property
    def is_plain(self) -> bool:
        """Whether a batch can hold neither views nor bfloat16, which frameworks differ in."""
        has_halves = any(
            getattr(stage.format.normalize, "dtype", None) == "bfloat16"
            for stage in self.program.native_stages
        )
        return not (has_halves or self.program.has_views or self.program.python_stages)

    @property
    def ends_in_look_up(self) -> bool:
        """Whether the last step is a `Normalize` of one array of bytes a field."""
        spatial = self.selection.spatial
        images = [p for p in self.builder.reader.pictures if p.form.is_image]
        are_plain = not spatial.lists and all(map(self.builder.reader.can_send, images))
        is_simple = self.program.is_native and not self.program.has_views
        is_simple &= not self.options.pad_to_multiple  # the padding is zero after Normalize
        return bool(images) and are_plain and is_simple and self._ends_in_normalize

    def images_in(self, batch: Batch) -> list[Any]:
        parts = batch.values() if isinstance(batch, dict) else batch
        named = zip(self.selection.names or batch, parts, strict=False)
        roles, images = self._data.schema.roles, self.selection.spatial.images
        return [value for name, value in named if roles.get(name, name) in images]

    def _facts(self) -> Facts:
        example, images = self._example(), self.selection.spatial.images
        stored = example[0].get(images[0]) if example and images else None
        first_file = stored[0] if isinstance(stored, list) else b""
        threads = self.options.threads
        why = self.why_on_cpu if self.options.card else None
        return Facts(self.builder, self.reader, first_file, threads, self._processes, why)

    def explain(self) -> str:
        return explain(self._facts(), defers_normalize=bool(self.deferred))

    def python_advice(self) -> list[str]:
        return python_advice(self._facts())
