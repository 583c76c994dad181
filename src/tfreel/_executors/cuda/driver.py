"""A real GPU, through NVIDIA's cuda-core."""

import contextlib
import ctypes
import functools
import os
import queue
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._errors import Error, UsageError, import_extra
from tfreel._executors.cuda import kernels
from tfreel._executors.cuda.device import Bytes, Launch

LANES = 2  # so that one batch's upload overlaps another's kernels
_DLPACK_CUDA = 2
_LEGACY_STREAM = 1  # its handle
_OLDEST_DRIVER = 13000  # CUDA 13.0, which driver 580 brought
_IDLE_SECONDS = 5  # after which the pool gives its spare memory back
_FORKED = (
    "CUDA cannot be used in a process that was forked after its parent had used it. Start the "
    "process with multiprocessing's 'spawn' method."
)


def _core() -> Any:
    return import_extra("cuda.core", "cuda", "This use of a GPU")


def _bindings() -> Any:
    return import_extra("cuda.bindings.driver", "cuda", "This use of a GPU")


@contextlib.contextmanager
def _explaining_memory(size: int, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if "OUT_OF_MEMORY" not in str(error):
            raise
        raise Error(
            f"Out of {what}: the loader asked for {size / 1e6:,.0f} MB more. Use a smaller batch "
            "or prefetch=1, let go of old batches, or keep the framework from taking it all."
        ) from None


class _Memory:
    def __init__(self, buffer: Any, released: "queue.SimpleQueue[Any]") -> None:
        self.address, self._streams = int(buffer.handle), list[Any]()
        # The last user may be a framework's own thread, on which CUDA must not be called.
        weakref.finalize(self, released.put, (buffer, self._streams))

    def used_on(self, stream: Any) -> None:
        if stream not in self._streams:
            self._streams.append(stream)


class _Lane:
    def __init__(self, device: "CudaDevice", stream: Any) -> None:
        self.device, self._stream, self._core = device, stream, device.core
        self.stream_handle = int(stream.handle)

    def allocate(self, size: int) -> _Memory:
        return self.device.allocate(size, self._stream)

    def pinned(self, size: int) -> Bytes:
        with _explaining_memory(size, "pinned host memory"):
            buffer = self._core.LegacyPinnedMemoryResource().allocate(size)
        memory = (ctypes.c_uint8 * size).from_address(int(buffer.handle))
        memory.owner = buffer  # type: ignore[attr-defined]
        return np.ctypeslib.as_array(memory)

    def _copy(self, to: int, source: int, size: int) -> None:
        to_buffer, source_buffer = (self._core.Buffer.from_handle(at, size) for at in (to, source))
        to_buffer.copy_from(source_buffer, stream=self._stream)

    def upload(self, address: int, pinned: Bytes) -> None:
        self._copy(address, pinned.ctypes.data, len(pinned))

    def download(self, pinned: Bytes, address: int) -> None:
        self._copy(pinned.ctypes.data, address, len(pinned))

    def launch(self, launch: Launch, memory: int) -> None:
        kernel, first_task, tasks, groups = launch
        shape = self._core.LaunchConfig(grid=groups, block=_native.GROUP_SIZE)
        arguments = np.uint64(memory), np.uint32(first_task), np.uint32(tasks)
        self._core.launch(self._stream, shape, self.device.kernels[kernel], *arguments)

    def wait(self) -> None:
        # Spinning would take a core from the threads that read.
        self._stream.record(options=self._core.EventOptions(blocking_sync=True)).sync()


class CudaDevice:
    """One for each card, for the life of the process: PyTorch's allocator remembers its streams."""

    dlpack_type = _DLPACK_CUDA

    def __init__(self, number: int) -> None:
        self.core, self.number, self._process = _core(), number, os.getpid()
        self._device = self.core.Device(number)
        self._streams: dict[int, Any] = {}
        self._released: queue.SimpleQueue[tuple[Any, list[Any]]] = queue.SimpleQueue()
        self.kernels: list[Any] = []
        threading.Thread(target=self._free_for_ever, name="cuda-free", daemon=True).start()

    def check_process(self) -> None:
        if os.getpid() != self._process:
            raise UsageError(_FORKED)

    def load_kernels(self) -> None:
        architecture = int(self._device.arch)
        if architecture < kernels.OLDEST_ARCHITECTURE:
            raise UsageError(
                f"The kernels need compute capability 7.5; this card has {architecture / 10}."
            )
        if not self.kernels:
            code = kernels.cubin(architecture)
            try:
                module = self.core.ObjectCode.from_cubin(code)
                self.kernels = [module.get_kernel(name) for name in _native.KERNELS]
            except Exception as error:
                raise Error(f"The driver cannot load the kernels: {error}") from error

    def _stream(self, number: int) -> Any:
        if number not in self._streams:
            self._streams.setdefault(number, self._device.create_stream())
        return self._streams[number]

    def _adopt_thread(self) -> None:
        self._device.set_current()
        # Or this thread's calls would fail while the training thread captures a CUDA graph.
        modes = _bindings().CUstreamCaptureMode
        _bindings().cuThreadExchangeStreamCaptureMode(modes.CU_STREAM_CAPTURE_MODE_RELAXED)

    def lane(self, number: int) -> _Lane:
        self._adopt_thread()
        return _Lane(self, self._stream(number))

    def allocate(self, size: int, stream: Any) -> _Memory:
        with _explaining_memory(size, "GPU memory"):
            return _Memory(self._device.allocate(max(size, 1), stream=stream), self._released)

    def _free_for_ever(self) -> None:
        """Freeing waits for the consumers on a stream of its own, so that it holds up no lane."""
        while True:
            released = self._released.get()
            self._adopt_thread()
            freeing = self._stream(LANES)
            with contextlib.suppress(queue.Empty):
                while True:
                    buffer, users = released
                    handles = (getattr(user, "cuda_stream", None) or user.ptr for user in users)
                    for handle in (_LEGACY_STREAM, *handles):
                        freeing.wait(self.core.Stream.from_handle(handle))
                    buffer.close(freeing)
                    released = self._released.get(timeout=_IDLE_SECONDS)
            freeing.sync()
            _bindings().cuMemPoolTrimTo(self._device.memory_resource.handle, 0)


def device_count() -> int:
    core = _core()
    try:
        count, version = len(core.Device.get_all_devices()), _bindings().cuDriverGetVersion()[1]
        if version < _OLDEST_DRIVER:
            raise Error(f"the driver is that of CUDA {version // 1000}")
        return count
    except Exception as error:
        if "NOT_INITIALIZED" in str(error):
            raise UsageError(_FORKED) from None
        raise UsageError(
            "No GPU can be used. It needs NVIDIA's driver, of version 580 or later, and a card "
            f"that `nvidia-smi` shows. The cause: {error}"
        ) from None


@functools.cache
def open_device(number: int) -> CudaDevice:
    if number >= (count := device_count()):
        raise UsageError(f"There is no cuda:{number}. This process sees {count} cards.")
    return CudaDevice(number)
