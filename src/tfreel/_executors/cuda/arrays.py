"""The plain loader's arrays on a GPU."""

from typing import Any

import numpy as np

from tfreel import _native
from tfreel._executors.cuda.device import Device, Memory
from tfreel._transforms.output import BFLOAT16

_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}  # "V" is bfloat16


class DeviceArray:
    """A finished array on a GPU, which lasts while anything made from it does.

    Take it with `jax.dlpack.from_dlpack`, `torch.from_dlpack`, `cupy.asarray` or the like.
    """

    def __init__(
        self, device: Device, memory: Memory, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._device, self._memory, self._dtype = device, memory, dtype
        self.shape, self.ndim = shape, len(shape)
        self.dtype = "bfloat16" if dtype == BFLOAT16 else dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<tfreel array {self.shape} of {self.dtype} on cuda:{self._device.number}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device.dlpack_type, self._device.number

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("This array is only lent where it is. Let the framework copy it.")
        if stream is not None and stream > 0:
            self._memory.used_on(stream)
        code, bits = _DLPACK_CODES[self._dtype.kind], 8 * self._dtype.itemsize
        place = self.__dlpack_device__()
        return _native.dlpack_capsule(
            self._memory.address, self.shape, code, bits, place, self._memory
        )

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._dtype == BFLOAT16:
            raise AttributeError("__cuda_array_interface__ has no bfloat16. Use DLPack.")
        data = self._memory.address if all(self.shape) else 0, False
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self._dtype.str,
            "data": data,
            "stream": None,
        }
