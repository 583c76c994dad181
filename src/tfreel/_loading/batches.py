"""Makes batches. The core fills them; Python does only the rows and fields that it cannot."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfreel import _native
from tfreel._dataset.columns import NativeColumn, native_column
from tfreel._dataset.shards import Records, Rows
from tfreel._errors import DataError, Error, ImageError, RecordLocation, UsageError
from tfreel._images.geometry import make_plan, native_steps
from tfreel._loading.fields import INDEX, VALID, Selection, hot_vectors
from tfreel._loading.pipeline import Pipeline
from tfreel._native import CropPlan
from tfreel._records.example import Features
from tfreel._schema.kinds import Label
from tfreel._schema.spatial_kinds import Image, Mask

_log = logging.getLogger("tfreel")
_SPARE_BYTES = 64 << 20  # of freed batches, kept because new memory is slow to touch
_FEWEST_SPARES, _MOST_SPARES = 3, 20
_MOST_REDRAWS = 100


@dataclass
class Work:
    """One batch on its way."""

    records: Records
    rows: Rows
    indices: Rows  # into the dataset
    valid: NDArray[np.bool_] | None  # None if all are
    seeds: NDArray[np.uint64] | None
    redraw: Callable[[int, int], tuple[int, int]]  # (slot, attempt) -> (index, row)


@dataclass(frozen=True)
class BatchOptions:
    batch_size: int
    as_tuple: bool
    channels_first: bool
    hot_classes: int | None  # how long the label vectors are, if labels become vectors
    marks_validity: bool
    reduced_decode: bool


class Skips:
    """Counts the damaged records that were replaced, and stops when there are too many."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.places: dict[tuple[str, int | None], str] = {}

    def note(self, file: str, record: int | None, error: Error) -> None:
        if (file, record) not in self.places:
            self.places[file, record] = str(error)
            _log.warning("Skipped: %s", error)
        if len(self.places) > self.limit:
            raise DataError(
                f"More than {self.limit:,} records are damaged, which is too many to skip. "
                f"The last: {error}"
            )


class BatchMaker:
    def __init__(
        self,
        selection: Selection,
        pipeline: Pipeline,
        options: BatchOptions,
        example: tuple[Features, RecordLocation] | None,
        skips: Skips | None,
    ) -> None:
        """`example` is a sound record, from which the size of the images is expected."""
        self._selection, self._pipeline, self._options = selection, pipeline, options
        self._schema, self._spatial, self._skips = selection.schema, selection.spatial, skips
        self._pictures = self._spatial.images + self._spatial.masks
        columns = [self._column(key, example) for key in selection.keys]
        self._columns = [c for c in columns if c and self._schema.payload != "other"]
        native_keys = {column.key for column in self._columns}
        # A plan is made from the first picture, so the core takes all of them or none.
        if not native_keys.issuperset(self._pictures):
            self._columns = [c for c in self._columns if c.key not in self._pictures]
        self._python_keys = [k for k in selection.keys if k not in {c.key for c in self._columns}]
        self._core_has_plan = any(column.key in self._pictures for column in self._columns)
        self.needs_python = bool(self._python_keys or pipeline.tail or pipeline.head.swap)
        self.needs_seeds = bool(pipeline.head.steps or pipeline.tail)
        self.row_bytes = sum(column.row_bytes for column in self._columns)
        if example and self.needs_python and (size := self._schema.picture_size(*example)):
            self.row_bytes += 0 if self._core_has_plan else 4 * size[0] * size[1]
        specs, steps = [column.spec for column in self._columns], native_steps(pipeline.head.steps)
        self._recipe = _native.Recipe(specs, steps, options.reduced_decode, self.needs_python)
        spares = min(_SPARE_BYTES // (options.batch_size * self.row_bytes + 1), _MOST_SPARES)
        self._pools = [
            _native.MemoryPool(options.batch_size * column.row_bytes, max(spares, _FEWEST_SPARES))
            for column in self._columns
        ]

    def _column(
        self, key: str, example: tuple[Features, RecordLocation] | None
    ) -> NativeColumn | None:
        field, pipeline = self._schema[key], self._pipeline
        if not isinstance(field, Image):
            return None if key in self._schema.object_keys else native_column(key, field)
        is_mask = isinstance(field, Mask)
        channels = 1 if is_mask else field.channels or 3
        is_plain = field.dtype == "uint8" and field.encoding in ("raw", "encoded") and channels <= 4
        if not (example and is_plain and key.isprintable()) or field.optional:
            return None
        size = self._schema.picture_size(*example, key)
        plan = _native.make_plan(native_steps(pipeline.head.steps), size[0], size[1], 0)
        if plan is None:
            return None
        height, width = plan.y.size, plan.x.size
        is_final = pipeline.is_fused and not is_mask
        planar = is_final and self._options.channels_first
        levels = pipeline.normalize._levels(channels) if is_final and pipeline.normalize else []
        spec = _native.Column.of_image(
            key,
            field.encoding == "raw",
            (height, width, channels),
            is_mask,
            planar,
            levels,
            size,
            field.layout == "chw",
            field.size_keys,
        )
        shape = (channels, height, width) if planar else (height, width, channels)
        return NativeColumn(
            key, spec, shape[:2] if is_mask else shape, "float32" if levels else "uint8"
        )

    def start(self, work: Work) -> tuple[_native.Job, list[NDArray[Any]]]:
        rows = len(work.rows)
        outputs = [c.view(p.take(), rows) for c, p in zip(self._columns, self._pools, strict=True)]
        return _native.Job(
            self._recipe, work.records.table, work.rows, work.seeds, outputs
        ), outputs

    def finish(self, work: Work, job: _native.Job, outputs: list[NDArray[Any]]) -> Any:
        columns = {c.key: c.values(job, i, outputs[i]) for i, c in enumerate(self._columns)}
        is_whole = all(values is not None for values in columns.values())
        if self.needs_python or job.failures or not is_whole:
            samples = [
                self._sample(
                    work, slot, job, columns if is_whole and not job.failed(slot) else None
                )
                for slot in range(len(work.rows))
            ]
            columns = self._collate(work, samples, columns)
        return self._deliver(work, columns)

    def _read(
        self, record: tuple[bytes, RecordLocation], seed: int, sample: Any, plan: CropPlan | None
    ) -> Any:
        """Adds the fields that `sample` lacks, and applies the leading geometry to them."""
        schema, head, place = self._schema, self._pipeline.head, record[1]
        features = schema.parse(*record)
        keys = [key for key in self._selection.keys if key not in sample]
        for key in keys:
            if key not in self._pictures:
                sample[key] = schema.read(key, features, place)
        try:
            if head.steps and plan is None:
                size = self._spatial.size_of(sample) if not self._pictures else None
                size = size or schema.picture_size(
                    features, place, next(iter(self._pictures), None)
                )
                plan = make_plan(head.steps, size[0], size[1], seed) if size else None
            for key in self._pictures:
                if key in keys:
                    pixels = schema.read(key, features, place, plan, self._options.reduced_decode)
                    is_final = self._pipeline.is_fused and key in self._spatial.images
                    sample[key] = self._presented(pixels) if is_final else pixels
            if plan and head.steps:
                head.finish(sample, plan, self._spatial)
        except ImageError as error:
            raise DataError(f"{schema.describe(features, place)}: {error}.") from None
        return sample

    def _presented(self, pixels: Any) -> Any:
        if pixels is not None and self._pipeline.normalize:
            pixels = self._pipeline.normalize(pixels)
        if self._options.channels_first and np.ndim(pixels) == 3:
            return np.ascontiguousarray(np.moveaxis(np.asarray(pixels), 2, 0))
        return pixels

    def _read_or_redraw(self, work: Work, slot: int, seed: int, first: Callable[[], Any]) -> Any:
        for attempt in range(_MOST_REDRAWS):
            row = int(work.rows[slot])
            try:
                return self._read(work.records.payload(row), seed, {}, None) if attempt else first()
            except DataError as error:
                if self._skips is None or attempt == _MOST_REDRAWS - 1:
                    raise
                self._skips.note(*work.records.place(row)[:2], error)
                work.valid = np.ones(len(work.rows), bool) if work.valid is None else work.valid
                work.valid[slot] = False
                work.indices[slot], work.rows[slot] = work.redraw(slot, attempt)

    def _sample(self, work: Work, slot: int, job: _native.Job, columns: Any) -> dict[str, Any]:
        """`columns` is None if the core could not read this row."""
        seed, row = 0 if work.seeds is None else int(work.seeds[slot]), int(work.rows[slot])

        def first() -> Any:
            if columns is None:
                return self._read(work.records.payload(row), seed, {}, None)
            sample = {key: values[slot] for key, values in columns.items()}
            if not self._python_keys and not self._pipeline.head.swap:
                return sample
            plan = job.plan(slot) if self._core_has_plan else None
            return self._read((job.payload(slot), work.records.place(row)), seed, sample, plan)

        sample = self._read_or_redraw(work, slot, seed, first)
        if not self._pipeline.tail:
            return sample
        try:
            plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in sample.items()}
            sample = self._pipeline.run_tail(self._schema.sample(plain), seed, self._spatial)
        except Exception as error:
            payload, place = work.records.payload(int(work.rows[slot]))
            where = self._schema.describe(self._schema.parse(payload, place), place)
            kind = UsageError if isinstance(error, UsageError) else Error
            found = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            raise kind(
                f"A transform failed on {where}, index {work.indices[slot]}: {found}"
            ) from error
        for key in () if self._pipeline.is_fused else self._spatial.images:
            if key in sample:
                sample[key] = self._presented(sample[key])
        return sample

    def _collate(self, work: Work, samples: list[dict[str, Any]], filled: dict[str, Any]) -> Any:
        def place(slot: int) -> RecordLocation:
            return work.records.place(int(work.rows[slot]))

        columns: dict[str, Any] = {}
        keys = dict.fromkeys(key for sample in samples for key in sample)
        for key in filter(self._selection.is_delivered, keys):
            values = [sample.get(key) for sample in samples]
            if self._selection.is_stacked(key, values):
                into = filled.get(key) if self._pipeline.is_fused else None
                columns[key] = self._selection.stack(key, values, into, place)
            else:
                columns[key] = values
        return columns

    def _deliver(self, work: Work, columns: dict[str, Any]) -> Any:
        schema, options, names = self._schema, self._options, self._selection.names
        key = schema.roles.get("label", "")
        if key in columns and isinstance(field := schema[key], Label):
            if options.hot_classes is not None:
                columns[key] = hot_vectors(columns[key], options.hot_classes)
            elif field.optional and not field.multiple:
                columns[key] = np.array([-1 if n is None else n for n in columns[key]], np.int64)
        if (VALID in names) if names else options.marks_validity:
            columns[VALID] = np.ones(len(work.rows), bool) if work.valid is None else work.valid
        if names is None:
            return columns
        columns[INDEX] = work.indices
        try:
            values = [columns[n if n in columns else schema.roles.get(n, n)] for n in names]
        except KeyError as error:
            raise UsageError(f"No field {error} is stored, or made by a transform.") from None
        return tuple(values) if options.as_tuple else dict(zip(names, values, strict=True))
