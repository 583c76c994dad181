"""Arrays as tensors, without a copy, and PyTorch's memory on a GPU."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tfreel._errors import import_extra
from tfreel._executors.cuda.builder import is_uploaded
from tfreel._executors.cuda.card import Card
from tfreel._executors.cuda.device import Lane
from tfreel._transforms.output import BFLOAT16, PixelFormat

torch: Any = import_extra("torch", "torch", "tfreel.torch")


def as_tensor(array: Any) -> Any:
    """Whatever is no array of numbers stays as it is."""
    if not is_uploaded(array):
        return array
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    try:
        return torch.from_numpy(array)
    except ValueError:  # a reversed view, from a transform
        return torch.from_numpy(array.copy())


def draw_seeds(count: int) -> Any:
    return torch.randint(2**63 - 1, (count,), device="cpu").numpy()


def normalized(images: Any, form: PixelFormat) -> Any:
    """Returns what the core would have made of these bytes, to the bit.

    Every operand is a tensor on the device, since PyTorch multiplies by a number's reciprocal.
    """
    assert form.normalize is not None
    numbers = np.broadcast_arrays(
        form.normalize.scale or 255, form.normalize.mean, form.normalize.std
    )
    operands = torch.from_numpy(np.array(numbers, np.float32).reshape(3, -1))
    operands = operands.to(images.device, non_blocking=True)
    white, mean, std = operands[:, :, None, None] if form.is_planar else operands
    return (images / white).sub_(mean).div_(std).to(getattr(torch, form.normalize.dtype))


@dataclass(frozen=True)
class TorchCard(Card):
    """Its arrays come from PyTorch's allocator, which knows when their streams have read them."""

    framework_uploads: ClassVar[bool] = True

    def number(self) -> int:
        return torch.cuda.current_device() if self.index is None else self.index

    def allocate(self, lane: Lane, size: int) -> tuple[Any, int]:
        device = torch.device("cuda", lane.device.number)
        with torch.cuda.stream(torch.cuda.ExternalStream(lane.stream_handle, device)):
            block = torch.empty(size, dtype=torch.uint8, device=device)
        return block, block.data_ptr()

    def array(self, block: Any, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        part = block[offset : offset + math.prod(shape) * dtype.itemsize]
        return part.view(as_tensor(np.empty(0, dtype)).dtype).view(shape)

    def pinner(self) -> Callable[[Any], Any]:
        number = self.number()

        def pinned(array: Any) -> Any:
            with torch.cuda.device(number):  # or every rank would open the first card
                return as_tensor(array).pin_memory() if is_uploaded(array) else array

        return pinned
