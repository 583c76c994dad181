"""Finishes batches on a GPU. The loader's threads read, draw and stage; the kernels do the rest."""

import contextlib
import os
import queue
from collections.abc import Iterator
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


@dataclass
class _StagedReading(Reading):
    staged: _native.StagedBatch


class _Room:
    """One lane's reused memory. It serves one batch at a time."""

    def __init__(self, number: int) -> None:
        self.number, self._pinned, self._used = number, np.empty(0, np.uint8), 0
        self._outgrown: list[Bytes] = []  # which copies may still be reading
        self._work: Memory | None = None
        self._work_size = 0

    def clear(self) -> None:
        self._used, self._outgrown = 0, []

    def pinned(self, lane: Lane, size: int) -> Bytes:
        start, self._used = self._used, self._used + -(-size // _ALIGNMENT) * _ALIGNMENT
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
            finally:
                lane.wait()
        finally:
            room.clear()
            rooms.put(room)

    def _deliver(self, batch: Batch, reading: _StagedReading | None) -> Batch | None:
        """None if the kernels have given up."""
        with self._lane() as (lane, room):

            def upload(address: int, array: Any) -> None:
                if array.size:
                    pinned = room.pinned(lane, array.nbytes)
                    pinned.view(array.dtype).reshape(array.shape)[...] = array
                    lane.upload(address, pinned)

            outputs = reading.outputs if reading else []
            sent = [images for images in outputs if isinstance(images, SentImages)]
            made = {
                images.output: self._card.empty(lane, images.shape, images.dtype) for images in sent
            }
            for images in sent:
                for slot, pixels in images.finished.items():
                    upload(made[images.output][1] + slot * pixels.nbytes, pixels)

            def on_card(array: Any) -> Any:
                if isinstance(array, SentImages):
                    return made[array.output][0]
                if not isinstance(array, np.ndarray) or not (
                    array.dtype.kind in "biufc" or is_bfloat16(array)
                ):
                    return array
                there, address = self._card.empty(lane, array.shape, array.dtype)
                upload(address, array)
                return there

            batch = map_arrays(on_card, batch)
            addresses = [made[i][1] if i in made else 0 for i in range(len(outputs))]
            flags = _launch(reading.staged, sent, addresses, lane, room) if reading else []
            lane.wait()
            return None if any(part.any() for part in flags) else batch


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
