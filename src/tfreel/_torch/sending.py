"""Sends a worker's batch to the training process through shared memory that is used again.

PyTorch takes new shared memory for every tensor, and touching that costs as much as decoding.
"""

import os
import threading
import weakref
from collections import deque
from multiprocessing.reduction import ForkingPickler
from typing import Any

from tfreel._torch.tensors import torch

_SMALLEST = 1 << 20  # bytes that are worth it
_HEADER = 64  # bytes before the values. The first is 1 until the receiver lets go of them
_blocks: deque[Any] = deque(maxlen=8)
_lock = threading.Lock()


class _Outgoing(torch.Tensor):
    """A plain tensor to everything but the queue that it leaves by."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # noqa: SLF001

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(torch.Tensor).__reduce_ex__(protocol)


def outgoing(batch: Any) -> Any:
    is_sent = torch.utils.data.get_worker_info() is not None and batch.nbytes >= _SMALLEST
    return batch.as_subclass(_Outgoing) if is_sent else batch


def _release(block: Any, process: int) -> None:
    if os.getpid() == process:  # a forked child has a copy of the tensor, and no claim on it
        block[0] = 0


def _received(block: Any, shape: tuple[int, ...], dtype: Any, size: int) -> Any:
    values = block.numpy()[_HEADER : _HEADER + size]
    weakref.finalize(values, _release, block.numpy(), os.getpid())
    return torch.from_numpy(values).view(dtype).view(shape)


def _sent(batch: Any) -> tuple[Any, ...]:
    size = _HEADER + batch.nbytes
    with _lock:
        block = next((own for own in _blocks if len(own) >= size and not own[0]), None)
        if block is None:
            _blocks.append(
                block := torch.empty(size, dtype=torch.uint8, device="cpu").share_memory_()
            )
        block[0] = 1
    block[_HEADER:size].view(batch.dtype).view(batch.shape).copy_(batch)
    return _received, (block, tuple(batch.shape), batch.dtype, batch.nbytes)


ForkingPickler.register(_Outgoing, _sent)
