"""What a loader asks of the place where its batches are made."""

from typing import Protocol

from tfreel._batching.collate import Batch
from tfreel._sampling.sampler import BatchRequest


class Executor(Protocol):
    """It serves one pass, and delivers batches in the order of their requests."""

    counts: dict[str, float]  # what the batch last taken adds to the loader's stats

    def __len__(self) -> int:
        """How many batches are on their way."""

    def submit(self, request: BatchRequest) -> None: ...

    def take(self) -> Batch: ...

    def rest(self) -> None:
        """Is told, before it is closed, that every batch of a pass has been taken."""

    def close(self) -> None: ...
