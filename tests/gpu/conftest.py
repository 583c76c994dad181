"""These tests run the CUDA executor: on a card with --gpu, and otherwise in a loop on the CPU."""

import numpy as np
import pytest
from gpu.loop_device import LoopDevice
from loading.conftest import pictures, pictures_path  # noqa: F401

import tfreel
from tfreel._batching.collate import map_arrays
from tfreel._executors.cuda import builder, driver
from tfreel._executors.cuda.arrays import DeviceArray


@pytest.fixture
def loop(monkeypatch):
    device = LoopDevice()
    monkeypatch.setattr(driver, "device_count", lambda: 1)
    monkeypatch.setattr(driver, "open_device", lambda number: device)
    return device


class Gpu:
    """Compares its batches with the CPU's, and counts who has done the work."""

    def __init__(self):
        self.decoded = self.redone = 0

    @staticmethod
    def on_host(batch):
        def copied(array):
            if not isinstance(array, DeviceArray):
                return array.view("u2") if array.dtype.name == "bfloat16" else array
            dtype = np.dtype("u2" if str(array.dtype) == "bfloat16" else array.dtype)
            lane, size = array._device.lane(0), int(np.prod(array.shape)) * dtype.itemsize
            pinned = lane.pinned(size + 1)[:size]
            if size:
                lane.download(pinned, array._address)
            lane.wait()
            return pinned.view(dtype).reshape(array.shape).copy()

        return map_arrays(copied, batch, list)

    def loader(self, data, batch_size, **options):
        return tfreel.Loader(data, batch_size, **{"device": "cuda", "decode": "gpu", **options})

    def check(self, data, steps, batch_size=None, **options):
        options = {"transform": steps, "shuffle": True, **options}
        expected = tfreel.Loader(data, batch_size or len(data), **options)
        found = self.loader(data, batch_size or len(data), **options)
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(self.on_host(ours), self.on_host(theirs))
        return found, expected


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert np.count_nonzero(found != expected) == 0
    else:
        assert found == expected


@pytest.fixture
def gpu(request, monkeypatch):
    if not request.config.getoption("--gpu"):
        request.getfixturevalue("loop")
    gpu, deliver = Gpu(), builder.CardBuilder._deliver

    def counting(self, batch, reading):
        gpu.decoded += reading.staged.decoded if reading else 0
        gpu.redone += reading is None and self._decodes
        return deliver(self, batch, reading)

    monkeypatch.setattr(builder.CardBuilder, "_deliver", counting)
    return gpu
