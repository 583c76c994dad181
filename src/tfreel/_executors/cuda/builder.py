"""Finishes batches on a GPU. The loader's threads read, draw and stage; the kernels do the rest."""

import contextlib
import math
import os
import queue
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfreel import _native
from tfreel._batching.builder import BatchBuilder, PythonRunner
from tfreel._batching.collate import Batch, map_arrays
from tfreel._batching.reading import Reading
from tfreel._batching.sent import OtherShape, SentImages
from tfreel._errors import DataError
from tfreel._executors.cuda.card import Card
from tfreel._executors.cuda.device import Bytes, Device, Lane, Memory
from tfreel._executors.cuda.driver import LANES
from tfreel._sampling.sampler import BatchRequest
from tfreel._transforms.output import is_bfloat16

WORK_SPACE = 384 << 20  # for each lane. A batch that needs more runs in several waves
_ALIGNMENT = 256
_SMALL = 64 << 10  # bytes of an array that shares its memory with the batch's other small ones


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def is_uploaded(value: Any) -> bool:
    return isinstance(value, np.ndarray) and (value.dtype.kind in "biufc" or is_bfloat16(value))


@dataclass
class _StagedReading(Reading):
    staged: _native.StagedBatch


class _Room:
    """One lane's reused memory. It serves one batch at a time."""

    def __init__(self, number: int) -> None:
        self.number, self._pinned, self._used = number, np.empty(0, np.uint8), 0
        self._outgrown: list[Bytes] = []  # kept, since freeing it waits for the training's work
        self._work: Memory | None = None
        self._work_size = 0

    def clear(self) -> None:
        self._used = 0

    def pinned(self, lane: Lane, size: int) -> Bytes:
        start, self._used = self._used, self._used + _aligned(size)
        if self._used > len(self._pinned):
            self._outgrown.append(self._pinned)
            self._pinned = lane.pinned(self._used * 3 // 2)
        return self._pinned[start : start + size]

    def work_space(self, lane: Lane, size: int) -> int:
        if self._work is None or size > self._work_size:
            self._work = None  # first, so that both are never held
            self._work_size = max(size, min(size * 5 // 4, WORK_SPACE))
            self._work = lane.allocate(self._work_size)
        return self._work.address


class Rooms:
    """One for each lane, shared by a loader's builders."""

    def __init__(self) -> None:
        self._place: tuple[int, int] | None = None
        self.free: queue.SimpleQueue[_Room] = queue.SimpleQueue()

    def move_to(self, device: Device) -> None:
        if self._place != (place := (device.number, os.getpid())):
            self._place, self.free = place, queue.SimpleQueue()
            for number in range(LANES):
                self.free.put(_Room(number))


class PinningBuilder:
    """Spares the training thread the copy into pinned memory, where the framework uploads."""

    needs_python = True

    def __init__(self, builder: BatchBuilder, pin: Callable[[Any], Any]) -> None:
        self._builder, self._pin = builder, pin

    def start(self, request: BatchRequest) -> Reading:
        return self._builder.start(request)

    def finish(self, reading: Reading, runner: PythonRunner) -> Batch:
        return map_arrays(self._pin, self._builder.finish(reading, runner))


class CardBuilder:
    """Batches are whole before they are delivered, so any stream of the consumer may read them."""

    needs_python = True
    _device: Device

    def __init__(self, builder: BatchBuilder, card: Card, rooms: Rooms, *, decodes: bool) -> None:
        self._builder, self._card, self._rooms, self._decodes = builder, card, rooms, decodes

    def for_pass(self) -> "CardBuilder":
        """Called on the consumer's thread, which may have chosen another card since."""
        self._device = self._card.open()
        if self._decodes:
            self._device.load_kernels()
        self._rooms.move_to(self._device)
        return self

    def start(self, request: BatchRequest) -> Reading:
        reading = self._builder.start(request, sends_images=self._decodes)
        if not self._decodes:
            return reading
        return _StagedReading(**vars(reading), staged=_native.StagedBatch(reading.job, WORK_SPACE))

    def finish(self, reading: Reading, runner: PythonRunner) -> Batch:
        if isinstance(reading, _StagedReading):
            with contextlib.suppress(DataError, OtherShape):
                if (
                    batch := self._deliver(self._builder.finish(reading, runner), reading)
                ) is not None:
                    return batch
            # Whatever is amiss, the CPU gives its own error, skip or pixels.
            reading = self._builder.start(reading.request)
            reading.job.run()
        batch = self._deliver(self._builder.finish(reading, runner), None)
        assert batch is not None
        return batch

    @contextlib.contextmanager
    def _lane(self) -> Iterator[tuple[Lane, _Room]]:
        rooms = self._rooms.free
        room = rooms.get()
        try:
            lane = self._device.lane(room.number)
            try:
                yield lane, room
            except BaseException:
                lane.wait()  # copies may still be reading the room
                raise
        finally:
            room.clear()
            rooms.put(room)

    def _deliver(self, batch: Batch, reading: _StagedReading | None) -> Batch | None:
        """None if the kernels have given up."""
        outputs = reading.outputs if reading else []
        sent = [images for images in outputs if isinstance(images, SentImages)]
        addresses, made = [0] * len(outputs), {}
        with self._lane() as (lane, room):
            for images in sent:
                size = math.prod(images.shape) * images.dtype.itemsize
                block, addresses[images.output] = self._card.allocate(lane, size)
                made[id(images)] = self._card.array(block, 0, images.shape, images.dtype)
                for slot, pixels in images.finished.items():
                    pinned = room.pinned(lane, pixels.nbytes)
                    pinned.view(pixels.dtype).reshape(pixels.shape)[...] = pixels
                    lane.upload(addresses[images.output] + slot * pixels.nbytes, pinned)
            arrays: list[Any] = []
            map_arrays(arrays.append, batch)
            arrays = list(filter(is_uploaded, arrays))
            # A label that is kept must not keep the images' memory, so those get their own.
            groups = [[array] for array in arrays if array.nbytes > _SMALL]
            for group in filter(None, (*groups, [a for a in arrays if a.nbytes <= _SMALL])):
                made |= self._uploaded(group, lane, room)
            flags = _launch(reading.staged, sent, addresses, lane, room) if reading else []
            lane.wait()
            if any(part.any() for part in flags):
                return None
        return map_arrays(lambda array: made.get(id(array), array), batch)

    def _uploaded(self, arrays: list[Any], lane: Lane, room: _Room) -> dict[int, Any]:
        """Returns each array's copy by its id. All take one allocation and one transfer."""
        *offsets, size = np.cumsum([0, *(_aligned(array.nbytes) for array in arrays)]).tolist()
        (block, address), pinned, made = (
            self._card.allocate(lane, size),
            room.pinned(lane, size),
            {},
        )
        for array, offset in zip(arrays, offsets, strict=True):
            pinned[offset : offset + array.nbytes].view(array.dtype).reshape(array.shape)[...] = (
                array
            )
            made[id(array)] = self._card.array(block, offset, array.shape, array.dtype)
        if size:
            lane.upload(address, pinned)
        return made


def _launch(
    staged: _native.StagedBatch,
    sent: list[SentImages],
    addresses: list[int],
    lane: Lane,
    room: _Room,
) -> list[Bytes]:
    """The flags of each wave, which are there once the lane is done."""
    for images in sent:
        for slot in images.finished:
            staged.drop(slot)
        if images.padded_size:
            staged.pad(images.output, *images.padded_size)
        for mix in images.mixes:
            staged.mix(images.output, mix.share, 1 - mix.share, mix.box)
    upload = room.pinned(lane, staged.upload_size())
    waves, flags = staged.write(upload, addresses), []
    memory = room.work_space(lane, max(needed for _, _, needed, _, _ in waves))
    for start, size, _, rows, launches in waves:
        lane.upload(memory, upload[start : start + size])
        for launch in launches:
            lane.launch(launch, memory)
        flags.append(room.pinned(lane, 4 * rows))
        lane.download(flags[-1], memory)
    return flags
