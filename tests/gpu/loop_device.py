"""A GPU made of host memory and a loop over the kernels' threads.

As on a real stream, nothing happens until `wait`. So reading a result too early, or reusing pinned
memory too soon, gives wrong bytes here too.
"""

import ctypes
import itertools

import numpy as np

from tfreel import _native


class Memory:
    def __init__(self, size):
        self._bytes = np.full(size + 16, 0xA5, np.uint8)  # new memory holds anything
        self.address = self._bytes.ctypes.data + -self._bytes.ctypes.data % 16
        self.streams = []

    def used_on(self, stream):
        self.streams.append(stream)


class Lane:
    stream_handle = 0

    def __init__(self, device):
        self.device, self._queued = device, []

    def allocate(self, size):
        self.device.allocations.append(size)
        memory = Memory(size)
        self._queued.append(lambda: memory)  # it lives until then
        return memory

    def pinned(self, size):
        self.device.pinned.append(size)
        return np.full(size, 0x5A, np.uint8)

    def upload(self, address, pinned):
        self.device.uploaded += len(pinned)
        self._queued.append(lambda: ctypes.memmove(address, pinned.ctypes.data, len(pinned)))

    def download(self, pinned, address):
        self._queued.append(lambda: ctypes.memmove(pinned.ctypes.data, address, len(pinned)))

    def launch(self, launch, memory):
        kernel, _, tasks, groups = launch
        assert groups >= tasks > 0
        self.device.tasks[_native.KERNELS[kernel]] += tasks
        is_reversed = next(self.device.turns) % 3 == 0
        self._queued.append(lambda: _native.run_kernel(launch, memory, is_reversed))

    def wait(self):
        for work in self._queued:
            work()
        self._queued = []


class LoopDevice:
    dlpack_type = 1  # the host

    def __init__(self, number=0):
        self.number, self.turns, self.uploaded = number, itertools.count(), 0
        self.allocations, self.pinned, self.tasks = [], [], dict.fromkeys(_native.KERNELS, 0)

    def check_process(self):
        pass

    def load_kernels(self):
        pass

    def lane(self, number):
        return Lane(self)
