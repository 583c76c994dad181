"""The threads of one pass. They stay in the core, without the GIL, unless a batch needs Python."""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

from tfreel import _native
from tfreel._batching.builder import Builder
from tfreel._batching.collate import Batch
from tfreel._executors.python_stage import ThreadRunner
from tfreel._sampling.sampler import BatchRequest

_PATIENCE = 0.05  # seconds between looks at signals such as Ctrl-C
_LONGEST_START = 1.0  # seconds
_LONGEST_STEP = 0.5  # seconds that closing waits for a step written in Python


class _Task:
    def __init__(self, builder: Builder, request: BatchRequest) -> None:
        self.builder, self.reading = builder, builder.start(request)
        self.finished = threading.Lock()  # released by the thread that finishes it
        self.finished.acquire()
        self.batch: Any = None
        self.seconds = 0.0
        self.error: BaseException | None = None

    def finish(self, runner: ThreadRunner) -> None:
        began = time.monotonic()
        try:
            self.batch = self.builder.finish(self.reading, runner)
        except BaseException as error:  # it is raised again where the batch is asked for
            self.error = error
        self.seconds = time.monotonic() - began
        self.finished.release()


def _serve(queue: _native.WorkQueue, tasks: dict[int, _Task], runner: ThreadRunner) -> None:
    # This holds the tasks, whose memory the core writes to, and not the executor, which must be
    # free to be collected.
    while (ticket := queue.serve()) is not None:
        tasks[ticket].finish(runner)


def _stop(
    queue: _native.WorkQueue, threads: set[threading.Thread], runner: ThreadRunner, process: int
) -> None:
    if os.getpid() != process:  # a forked child has the queue's locks, but not its threads
        return
    queue.close()
    runner.close()
    others, began = threads - {threading.current_thread()}, time.monotonic()
    for thread in list(others):
        while thread.is_alive() and thread in others:
            thread.join(_PATIENCE)
            if thread in runner.busy and time.monotonic() > began + _LONGEST_STEP:
                others.remove(thread)  # no thread can be interrupted; it ends with its step
    # After Ctrl-C in its start() or join(), a thread is listed but not joinable, and may never run.
    deadline = time.monotonic() + _LONGEST_START
    while others.intersection(threading.enumerate()) and time.monotonic() < deadline:
        time.sleep(0.001)


class CpuExecutor:
    """It owns `runner`, and closes it."""

    def __init__(
        self, builders: Sequence[Builder], runner: ThreadRunner, threads: int, chunk_rows: int
    ) -> None:
        """There is a builder for each bucket."""
        self._builders, self._runner, self._chunk_rows = builders, runner, chunk_rows
        self._queue = _native.WorkQueue()
        self._tasks: dict[int, _Task] = {}
        self._tickets: deque[int] = deque()
        self._submitted, self.counts = 0, dict[str, float]()
        arguments = self._queue, self._tasks, runner
        members = {
            threading.Thread(None, _serve, f"tfreel-{number}", arguments, daemon=True)
            for number in range(threads)
        }
        self._stop = partial(_stop, self._queue, members, runner, os.getpid())
        self._finalizer = weakref.finalize(self, self._stop)
        try:
            for thread in members:
                thread.start()
        except BaseException:  # the traceback holds this executor, perhaps for long
            self.close()
            raise

    def close(self) -> None:
        if self._finalizer.alive:  # it has run by the time that an ending interpreter gets here
            self._stop()
        self._finalizer.detach()  # only now, so that a stop cut short by Ctrl-C is taken up again

    def rest(self) -> None:
        self._runner.rest()

    def __len__(self) -> int:
        return len(self._tickets)

    def submit(self, request: BatchRequest) -> None:
        ticket, self._submitted = self._submitted, self._submitted + 1
        task = self._tasks[ticket] = _Task(self._builders[request.bucket], request)
        self._tickets.append(ticket)
        self._queue.submit(ticket, task.reading.job, self._chunk_rows, task.builder.needs_python)

    def take(self) -> Batch:
        ticket = self._tickets.popleft()
        task = self._tasks[ticket]
        while not self._queue.wait(ticket, int(_PATIENCE * 1000)):
            pass
        job = task.reading.job
        is_handed_on = bool(task.builder.needs_python or job.failures or job.spills)
        if not is_handed_on:
            task.finish(self._runner)
        while not task.finished.acquire(timeout=_PATIENCE):
            pass
        del self._tasks[ticket]
        self.counts = {
            "python_seconds": task.seconds * is_handed_on,
            "decoded_in_python": job.failures,
            "seeks": job.seeks,
        }
        if task.error:
            raise task.error
        return task.batch
