"""The threads of one pass. They stay in the core, without the GIL, unless a batch needs Python."""

import os
import threading
import time
import weakref
from collections import deque
from functools import partial
from typing import Any

from tfreel import _native
from tfreel._loading.batches import BatchMaker, Work

_PATIENCE = 0.05  # seconds between looks at signals such as Ctrl-C
_LONGEST_START = 1.0  # seconds


class _Task:
    def __init__(self, maker: BatchMaker, work: Work) -> None:
        self._maker, self._work = maker, work
        self.job, self._outputs = maker.start(work)
        self.finished = threading.Lock()  # released by the thread that finishes it
        self.finished.acquire()
        self.batch: Any = None
        self.error: BaseException | None = None

    def finish(self) -> None:
        try:
            self.batch = self._maker.finish(self._work, self.job, self._outputs)
        except BaseException as error:  # it is raised again where the batch is asked for
            self.error = error
        self.finished.release()


def _serve(queue: _native.WorkQueue, tasks: dict[int, _Task]) -> None:
    # This holds the tasks, whose memory the core writes to, and not the crew, which must be
    # free to be collected.
    while (ticket := queue.serve()) is not None:
        tasks[ticket].finish()


def _stop(queue: _native.WorkQueue, threads: set[threading.Thread], process: int) -> None:
    if os.getpid() != process:  # a forked child has the queue's locks, but not its threads
        return
    queue.close()
    others = threads - {threading.current_thread()}
    for thread in others:
        if thread.is_alive():
            thread.join()
    # After Ctrl-C in its start() or join(), a thread is listed but not joinable, and may never run.
    deadline = time.monotonic() + _LONGEST_START
    while others.intersection(threading.enumerate()) and time.monotonic() < deadline:
        time.sleep(0.001)


class Crew:
    """Delivers batches in the order in which their work was submitted."""

    def __init__(self, maker: BatchMaker, threads: int, chunk_rows: int) -> None:
        self._maker, self._chunk_rows = maker, chunk_rows
        self._queue = _native.WorkQueue()
        self._tasks: dict[int, _Task] = {}
        self._tickets: deque[int] = deque()
        self._submitted = 0
        arguments = self._queue, self._tasks
        members = {
            threading.Thread(None, _serve, f"tfreel-{number}", arguments, daemon=True)
            for number in range(threads)
        }
        self._stop = partial(_stop, self._queue, members, os.getpid())
        self._finalizer = weakref.finalize(self, self._stop)
        try:
            for thread in members:
                thread.start()
        except BaseException:  # the traceback holds this crew, perhaps for long
            self.close()
            raise

    def close(self) -> None:
        self._stop()
        self._finalizer.detach()  # only now, so that a stop cut short by Ctrl-C is taken up again

    def __len__(self) -> int:
        return len(self._tickets)

    def submit(self, work: Work) -> None:
        ticket, self._submitted = self._submitted, self._submitted + 1
        task = self._tasks[ticket] = _Task(self._maker, work)
        self._tickets.append(ticket)
        self._queue.submit(ticket, task.job, self._chunk_rows, self._maker.needs_python)

    def take(self) -> Any:
        ticket = self._tickets.popleft()
        task = self._tasks[ticket]
        while not self._queue.wait(ticket, int(_PATIENCE * 1000)):
            pass
        if not (self._maker.needs_python or task.job.failures):
            task.finish()
        while not task.finished.acquire(timeout=_PATIENCE):
            pass
        del self._tasks[ticket]
        if task.error:
            raise task.error
        return task.batch
