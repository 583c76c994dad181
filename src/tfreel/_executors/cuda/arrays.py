"""The plain loader's arrays on a GPU."""

import sys
from typing import Any, NoReturn

import numpy as np

from tfreel import _native
from tfreel._executors.cuda.device import Device, Memory
from tfreel._transforms.output import BFLOAT16

_LAST_DEFAULT_STREAM = 2  # in DLPack, 1 is the legacy default stream and 2 the thread's own
_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}  # "V" is bfloat16


def _stream_with(handle: int | None, number: int) -> Any:
    """Returns the framework's object for a stream, since a bare handle may die before the memory.

    No other stream needs waiting for. JAX holds an array until it has read it, and a wait on the
    default stream covers every stream that was not made non-blocking.
    """
    streams = []
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        streams.append(((own := torch.cuda.current_stream(number)).cuda_stream, own))
    if cupy := sys.modules.get("cupy"):
        streams.append(((own := cupy.cuda.get_current_stream(number)).ptr, own))
    return next((own for known, own in streams if known == handle), None)


class DeviceArray:
    """A finished array on a GPU, which lasts while anything made from it does.

    Take it with `jax.dlpack.from_dlpack`, `torch.from_dlpack`, `cupy.asarray` or the like.
    """

    def __init__(
        self,
        device: Device,
        memory: Memory,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        offset: int = 0,
    ) -> None:
        self._address = memory.address + offset
        self._device, self._memory, self._dtype = device, memory, dtype
        self.shape, self.ndim = shape, len(shape)
        self.dtype = "bfloat16" if dtype == BFLOAT16 else dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<tfreel array {self.shape} of {self.dtype} on cuda:{self._device.number}>"

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("This array is on a GPU. Take it through DLPack, or leave out device=.")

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
        if (stream or 0) > _LAST_DEFAULT_STREAM and (
            own := _stream_with(stream, self._device.number)
        ):
            self._memory.used_on(own)
        code, bits = _DLPACK_CODES[self._dtype.kind], 8 * self._dtype.itemsize
        place = self.__dlpack_device__()
        return _native.dlpack_capsule(self._address, self.shape, code, bits, place, self._memory)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._dtype == BFLOAT16:
            raise AttributeError("__cuda_array_interface__ has no bfloat16. Use DLPack.")
        data = self._address if all(self.shape) else 0, False
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self._dtype.str,
            "data": data,
            "stream": None,
        }
