"""What the executor asks of a GPU. The tests give it a loop on the CPU instead."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Launch = tuple[int, int, int, int]  # the kernel's number, its first task, its tasks, its groups


class Memory(Protocol):
    """It is the GPU's for as long as this object lives."""

    address: int

    def used_on(self, stream: Any) -> None:
        """Holds a framework's stream, and waits for its work before the memory is reused."""


class Lane(Protocol):
    """A stream. Each call only queues its work, until `wait`."""

    @property
    def device(self) -> "Device": ...

    @property
    def stream_handle(self) -> int: ...

    def allocate(self, size: int) -> Memory: ...

    def pinned(self, size: int) -> Bytes: ...

    def upload(self, address: int, pinned: Bytes) -> None: ...

    def download(self, pinned: Bytes, address: int) -> None: ...

    def launch(self, launch: Launch, memory: int) -> None: ...

    def wait(self) -> None: ...


class Device(Protocol):
    number: int
    dlpack_type: int

    def check_process(self) -> None: ...

    def load_kernels(self) -> None: ...

    def lane(self, number: int) -> Lane:
        """For the calling thread."""
