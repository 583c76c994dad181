"""What stands for a batch's images while they are on their way to a GPU."""

from typing import Any, Self

import numpy as np

from tfreel import _native
from tfreel._images.pixels import Pixels
from tfreel._transforms.base import Mix


class OtherShape(Exception):
    """An image does not have the size that was expected."""


class SentImages:
    def __init__(
        self, output: int, rows: int, row_shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self.output, self.shape, self.dtype = output, (rows, *row_shape), dtype
        self.finished: dict[int, Pixels] = {}  # the rows that the CPU has made
        self.mixes: list[Mix] = []
        self.padded_size: tuple[int, int] | None = None
        self.job: _native.Job

    def size_of(self, slot: int) -> tuple[int, int]:
        return self.job.sent_size(slot, self.output)

    def pad_to(self, size: tuple[int, int], is_planar: bool) -> None:
        self.padded_size = size
        self.shape = (
            (*self.shape[:2], *size) if is_planar else (self.shape[0], *size, self.shape[3])
        )

    def __getitem__(self, slot: int) -> Self:
        return self

    def with_rows(self, values: list[Any]) -> Self:
        self.finished = {slot: value for slot, value in enumerate(values) if value is not self}
        if any(np.shape(row) != self.shape[1:] for row in self.finished.values()):
            raise OtherShape
        return self
