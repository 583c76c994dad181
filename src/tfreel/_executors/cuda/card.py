"""Which GPU a loader delivers to, and in whose arrays."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tfreel._errors import UsageError
from tfreel._executors.cuda import driver
from tfreel._executors.cuda.arrays import DeviceArray
from tfreel._executors.cuda.device import Device, Lane

_LOCAL_RANKS = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID")


@dataclass(frozen=True)
class Card:
    index: int | None
    rank: int
    # Whether batches that the CPU has made get there without this package.
    framework_uploads: ClassVar[bool] = False

    @classmethod
    def named(cls, name: object, rank: int) -> "Card":
        if not (match := re.fullmatch(r"cuda(?::(\d{1,4}))?", str(name))):
            raise UsageError(f"device is 'cpu', 'cuda' or one such as 'cuda:1'; not {name!r}.")
        return cls(None if match[1] is None else int(match[1]), rank)

    def number(self) -> int:
        """Without an index, each of a host's ranks has a card of its own."""
        if self.index is not None:
            return self.index
        stated = (os.environ.get(name, "") for name in _LOCAL_RANKS)
        local_rank = next((int(rank) for rank in stated if rank.isdigit()), self.rank)
        return local_rank % max(driver.device_count(), 1)

    def open(self) -> Device:
        driver.device_count()  # says what is missing, before a framework does
        device = driver.open_device(self.number())
        device.check_process()
        return device

    def allocate(self, lane: Lane, size: int) -> tuple[Any, int]:
        """Returns a block of memory that the lane may write, and its address."""
        memory = lane.allocate(size)
        return (lane.device, memory), memory.address

    def array(self, block: Any, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """Returns the array that lies at that offset of a block."""
        device, memory = block
        return DeviceArray(device, memory, shape, dtype, offset)

    def pinner(self) -> Callable[[Any], Any]:
        """Returns what makes an array quick for the framework to upload, on any thread."""
        return lambda array: array
