"""Takes a request through a program's stages, once and in order, to its batch."""

import copy
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from tfreel._batching.collate import Batch, BatchOptions, Collator
from tfreel._batching.fields import Selection
from tfreel._batching.memory import BatchMemory
from tfreel._batching.reading import BatchReader, Columns, Reading
from tfreel._batching.skips import Skips
from tfreel._errors import Error, UsageError
from tfreel._sampling.sampler import BatchRequest
from tfreel._schema.settling import Example
from tfreel._transforms.base import Sample
from tfreel._transforms.handover import Handover, StepFailure
from tfreel._transforms.program import Program
from tfreel._transforms.scene import made_views
from tfreel._transforms.stages import NativeStage, PythonStage, Stage, Turn


class PythonRunner(Protocol):
    """Where the steps written in Python run."""

    def run(self, stage: PythonStage, samples: list[Sample], turns: list[Turn]) -> list[Sample]:
        """Raises StepFailure."""

    def check_open(self) -> None:
        """Raises once the pass has been left."""


class Builder(Protocol):
    """`start` gives a job for the core's threads; once that is done, `finish` makes the batch."""

    needs_python: bool  # finishing is enough work for a thread of the loader to do it

    def start(self, request: BatchRequest) -> Reading: ...

    def finish(self, reading: Reading, runner: PythonRunner) -> Batch: ...


class BatchBuilder:
    def __init__(
        self,
        selection: Selection,
        program: Program,
        options: BatchOptions,
        example: Example | None,
        skips: Skips | None,
        buckets: int = 1,
    ) -> None:
        self.selection, self.program, self.options = selection, program, options
        self.reader = BatchReader(
            selection,
            program,
            example,
            skips,
            reduced_decode=options.reduced_decode,
            pads=bool(options.pad_to_multiple),
        )
        self.collator = Collator(selection, program, options)
        self._handovers = {id(s): Handover([s], selection.spatial) for s in program.native_stages}
        arrays = max(1, len(self.reader.pictures))
        self._memory = BatchMemory(options.batch_size, self.reader.row_bytes, arrays, buckets)
        has_later_stages = len(program.stages) > len(program.first_stages)
        self.works_by_sample = has_later_stages or self.reader.works_by_sample
        self.needs_python = self.works_by_sample or bool(program.batch_steps)

    def start(self, request: BatchRequest, *, sends_images: bool = False) -> Reading:
        return self.reader.start(request, self._memory, sends_images=sends_images)

    def finish(self, reading: Reading, runner: PythonRunner) -> Batch:
        request, job, program = reading.request, reading.job, self.program
        columns, shared = self.reader.columns(reading), frozenset(self.selection.keys)
        if columns is None or self.works_by_sample or job.failures or job.spills:
            views = self.reader.samples(reading, columns)
            filled = columns or self.reader.picture_columns(reading)
            try:
                if program.trunk:
                    trunk, _ = self._run(program.trunk[1:], reading, views[0], {}, runner)
                    shared = frozenset(trunk[0]) - set(made_views(trunk[0], self.selection.spatial))
                    views = [list(map(copy.copy, trunk)) for _ in program.views]
                    filled = [{} for _ in views]
                columns = []
                for stages, samples, arrays in zip(program.views, views, filled, strict=True):
                    later = stages if program.trunk else stages[1:]
                    done = self._run(later, reading, samples, arrays, runner)
                    columns.append(self.collator.columns(request, *done))
            except StepFailure as failure:
                raise self._explained(request, failure) from failure.__cause__
        return self.collator.batch(request, self.collator.joined(columns, shared))

    def _explained(self, request: BatchRequest, failure: StepFailure) -> Error:
        schema, error = self.selection.schema, failure.__cause__
        payload, place = request.records.payload(int(request.rows[failure.slot]))
        where = schema.describe(schema.parse(payload, place), place)
        kind = UsageError if isinstance(error, UsageError) else Error
        found = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        return kind(
            f"A transform failed on {where}, index {request.indices[failure.slot]}: {found}"
        )

    def _run(
        self,
        stages: Sequence[Stage],
        reading: Reading,
        samples: list[Sample],
        filled: Columns,
        runner: PythonRunner,
    ) -> tuple[list[Sample], Columns]:
        """The samples afterwards, and the arrays whose rows their images are."""
        drawn = reading.request.seeds
        seeds = [0] * len(samples) if drawn is None else drawn.tolist()
        for stage in stages:
            if isinstance(stage, NativeStage):
                filled = self._run_native(stage, samples, seeds, runner)
            else:
                turns = list(map(Turn, seeds, reading.request.indices.tolist()))
                samples = runner.run(stage, list(map(self._plain, samples)), turns)
        return samples, filled

    def _plain(self, sample: Sample) -> Sample:
        """As `data[i]` gives it: with Python's numbers, and with roles that find their fields."""
        values = {k: v.item() if isinstance(v, np.generic) else v for k, v in sample.items()}
        return self.selection.schema.sample(values)

    def _run_native(
        self, stage: NativeStage, samples: list[Sample], seeds: list[int], runner: PythonRunner
    ) -> Columns:
        self.selection.check_made_pictures(stage, samples[0])
        handover = self._handovers[id(stage)]
        return handover.apply_to_all(samples, seeds, self._memory.array, runner.check_open)
