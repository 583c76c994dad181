"""From an epoch, a step and a rank to the request for one batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfreel._dataset.reader import RecordReader
from tfreel._dataset.shards import Records, Rows
from tfreel._sampling.order import Epoch, Steps


@dataclass
class BatchRequest:
    """Which records make one batch, and the seeds of their draws."""

    records: Records
    rows: Rows
    indices: Rows  # into the dataset
    valid: NDArray[np.bool_] | None  # None if all are
    seeds: NDArray[np.uint64] | None
    redraw: Callable[[int, int], tuple[int, int]]  # (slot, attempt) -> (index, row)
    end: int  # the position at which the next step begins
    partners: Rows | None = None  # three further rows for each, which share its mosaic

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
    steps: Steps
    lane: int
    needs_seeds: bool
    needs_partners: bool = False

    def __len__(self) -> int:
        return len(self.steps)

    def request(self, reader: RecordReader, step: int) -> BatchRequest:
        epoch, positions = self.epoch, self.steps.positions(step, self.lane)
        indices = epoch.indices(positions)

        def redraw(slot: int, attempt: int) -> tuple[int, int]:
            index = epoch.redraw(int(positions[slot]), attempt)
            return index, reader.row(index)

        valid = positions < self.steps.size if positions[-1] >= self.steps.size else None
        seeds = epoch.seeds(positions) if self.needs_seeds else None
        rows = reader.rows_at(indices)
        end = min(self.steps.begin(step + 1), self.steps.size)
        partners = reader.rows_at(epoch.partners(positions)) if self.needs_partners else None
        return BatchRequest(
            reader.shards, rows, indices.copy(), valid, seeds, redraw, end, partners
        )
