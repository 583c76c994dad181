"""From an epoch, a step and a rank to the request for one batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.reader import RecordReader
from tfreel._dataset.shards import Records, Rows
from tfreel._sampling.order import Epoch, Steps

# How much of an epoch has been delivered. With buckets, that is known of each.
Position = int | tuple[int, ...]


class Step(NamedTuple):
    """One rank's part of one step."""

    positions: Rows
    valid: NDArray[np.bool_] | None  # None if none is padding
    end: Position
    bucket: int = 0


class Schedule(Protocol):
    """Which positions of an epoch make each step."""

    def __len__(self) -> int: ...

    def step(self, number: int, lane: int) -> Step: ...


@dataclass(frozen=True)
class InOrder:
    steps: Steps

    def __len__(self) -> int:
        return len(self.steps)

    def step(self, number: int, lane: int) -> Step:
        positions, size = self.steps.positions(number, lane), self.steps.size
        valid = positions < size if positions[-1] >= size else None
        return Step(positions, valid, min(self.steps.begin(number + 1), size))


@dataclass
class BatchRequest:
    """Which records make one batch, and the seeds of their draws."""

    records: Records
    rows: Rows
    indices: Rows  # into the dataset
    valid: NDArray[np.bool_] | None  # None if all are
    seeds: NDArray[np.uint64] | None
    redraw: Callable[[int, int], tuple[int, int]]  # (slot, attempt) -> (index, row)
    end: Position  # at which the next step begins
    partners: Rows | None = None  # three further rows for each, which share its mosaic
    bucket: int = 0
    is_last: bool = False  # of its epoch

    @property
    def all_rows(self) -> Rows:
        return self.rows if self.partners is None else np.append(self.rows, self.partners)

    def __len__(self) -> int:
        return len(self.rows)

    def replace_damaged(self, slot: int, attempt: int) -> None:
        self.records.check_unchanged(self.rows[slot : slot + 1])  # a change is no damage to skip
        self.valid = np.ones(len(self), bool) if self.valid is None else self.valid
        self.valid[slot] = False
        self.indices[slot], self.rows[slot] = self.redraw(slot, attempt)


@dataclass(frozen=True)
class Sampler:
    """One rank's share of one epoch. It takes the positions that leave `lane`."""

    epoch: Epoch
    schedule: Schedule
    lane: int
    needs_seeds: bool
    needs_partners: bool = False

    def __len__(self) -> int:
        return len(self.schedule)

    def request(self, reader: RecordReader, step: int) -> BatchRequest:
        epoch, (positions, valid, end, bucket) = self.epoch, self.schedule.step(step, self.lane)
        indices = epoch.indices(positions)

        def redraw(slot: int, attempt: int) -> tuple[int, int]:
            index = epoch.redraw(int(positions[slot]), attempt)
            return index, reader.row(index)

        seeds = epoch.seeds(positions) if self.needs_seeds else None
        rows = reader.rows_at(indices)
        partners = reader.rows_at(epoch.partners(positions)) if self.needs_partners else None
        is_last = step == len(self) - 1
        return BatchRequest(
            reader.shards,
            rows,
            indices.copy(),
            valid,
            seeds,
            redraw,
            end,
            partners,
            bucket,
            is_last,
        )
