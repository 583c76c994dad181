"""Runs the steps written in Python: on the loader's threads, or in worker processes."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from concurrent import futures
from typing import Any

from tfreel._errors import Error, UsageError
from tfreel._schema.spatial import Spatial
from tfreel._threads import spans
from tfreel._transforms.base import Sample
from tfreel._transforms.handover import StepFailure
from tfreel._transforms.program import Program
from tfreel._transforms.stages import PythonStage, Turn

_MOST_ROWS_A_MESSAGE = 8
_PIPE_BYTES = 1 << 20


class PassLeft(BaseException):
    """Ends the work on a batch that nobody will take."""


class ThreadRunner:
    def __init__(self, spatial: Spatial) -> None:
        self._spatial, self._is_closed = spatial, False
        self.busy: set[threading.Thread] = set()  # in a user's step, which may take any time

    def check_open(self) -> None:
        if self._is_closed:
            raise PassLeft

    def run(self, stage: PythonStage, samples: list[Sample], turns: list[Turn]) -> list[Sample]:
        done: list[Sample] = []
        self.busy.add(threading.current_thread())
        try:
            for sample, turn in zip(samples, turns, strict=True):
                self.check_open()
                done.append(stage.apply(sample, turn, self._spatial))
        except Exception as error:
            raise StepFailure(len(done)) from error
        finally:
            self.busy.discard(threading.current_thread())
        return done

    def close(self) -> None:
        self._is_closed = True

    def rest(self) -> None:
        """Is told, before it is closed, that a pass has run to its end."""


def _is_importable(module: str) -> bool:
    package = module.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def _pickled(program: Program, spatial: Spatial) -> bytes:
    import cloudpickle

    # A worker cannot import a file that was loaded by its path, so its functions go by value.
    functions = (getattr(step, "function", step) for step in program.python_steps)
    names = {getattr(function, "__module__", None) for function in functions} - {None, "__main__"}
    for name in map(str, names):
        if name in sys.modules and not _is_importable(name):
            cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        return cloudpickle.dumps((program.python_stages, spatial))
    except Exception as error:
        raise UsageError(
            f"A step cannot be sent to a worker process: {error}. Let it make that object itself "
            "when it is first called, or leave out processes=."
        ) from error


def _enlarge(pipe: Any) -> None:
    """Only Linux can, and it refuses once a user's pipes hold their share of memory."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(PermissionError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


class _Worker:
    """A fresh interpreter: no fork of a process with threads, and no second run of its script."""

    def __init__(self) -> None:
        self.setup: bytes | None = None  # the steps, which go with the next message
        self._owner = os.getpid()
        paths = os.pathsep.join(os.path.abspath(path) for path in sys.path if isinstance(path, str))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tfreel._executors.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": paths},
            start_new_session=True,  # Ctrl-C is for the loader, which then ends its workers
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # as Windows says it
        )
        for pipe in (self._process.stdin, self._process.stdout):
            _enlarge(pipe)

    def call(self, message: bytes) -> Any:
        sink, source = self._process.stdin, self._process.stdout
        assert sink is not None
        assert source is not None
        try:
            pickle.dump((self.setup, message), sink, pickle.HIGHEST_PROTOCOL)
            sink.flush()
            self.setup = None
            return pickle.load(source)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            status = self._process.wait()
        cause = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
        raise Error(
            f"A worker process died ({cause}). If the system ended it for lack of memory, use "
            "fewer processes; to debug a step, leave out processes=."
        )

    @property
    def is_alive(self) -> bool:
        """It never is in a forked process, to which it does not belong."""
        return self._owner == os.getpid() and self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with contextlib.suppress(OSError), self._process:
            pass  # closes its pipes, and waits for it


def _end_all(workers: list[_Worker]) -> None:
    while workers:
        if (worker := workers.pop()).is_alive:
            worker.kill()
            worker.close()


class SpareWorkers:
    """Those of a finished pass wait here for the next, since starting takes as long as many
    batches.
    """

    def __init__(self) -> None:
        self.waiting: list[_Worker] = []
        weakref.finalize(self, _end_all, self.waiting)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SpareWorkers, ()

    def take(self) -> _Worker:
        with contextlib.suppress(IndexError):
            while not (worker := self.waiting.pop()).is_alive:
                worker.close()
            return worker
        return _Worker()


class ProcessRunner(ThreadRunner):
    def __init__(
        self, programs: Sequence[Program], spatial: Spatial, count: int, spares: SpareWorkers
    ) -> None:
        """The programs have the same steps in Python."""
        super().__init__(spatial)
        self._stages = [pair for program in programs for pair in enumerate(program.python_stages)]
        setup = _pickled(programs[0], spatial)
        self._spares, self._workers = spares, list[_Worker]()
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._senders = futures.ThreadPoolExecutor(count, "tfreel-send")
        self._ended: futures.Future[list[Sample]] = futures.Future()  # by a death, or by close()
        try:
            for _ in range(count):
                self._workers.append(spares.take())
                self._workers[-1].setup = setup  # a step may have been changed since the last pass
                self._idle.put(self._workers[-1])
        except BaseException:
            self.close()
            raise

    def _end(self, error: BaseException) -> None:
        with contextlib.suppress(futures.InvalidStateError):
            self._ended.set_exception(error)

    def _send(self, stage: int, first: int, rows: Sequence[tuple[Sample, Turn]]) -> list[Sample]:
        message, worker = pickle.dumps((stage, rows), pickle.HIGHEST_PROTOCOL), self._idle.get()
        try:
            done, error = pickle.loads(worker.call(message))
        except Error as death:
            self._end(death)
            raise
        finally:
            self._idle.put(worker)
        if error:
            raise StepFailure(first + len(done)) from error
        return done

    def run(self, stage: PythonStage, samples: list[Sample], turns: list[Turn]) -> list[Sample]:
        if not stage.touches_pixels:
            return super().run(stage, samples, turns)
        number = next(i for i, known in self._stages if known is stage)
        rows = list(zip(samples, turns, strict=True))
        length = min(_MOST_ROWS_A_MESSAGE, -(-len(rows) // len(self._workers)))
        self.check_open()
        parts = [
            self._senders.submit(self._send, number, span.start, rows[span.start : span.stop])
            for span in spans(len(rows), length)
        ]
        for finished, part in enumerate(futures.as_completed([*parts, self._ended]), 1):
            part.result()
            if finished == len(parts):
                break
        return [sample for part in parts for sample in part.result()]

    def close(self) -> None:
        super().close()
        self._end(PassLeft())
        for worker in self._workers:
            worker.kill()
        self._senders.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def rest(self) -> None:
        self._spares.waiting += self._workers
        self._workers = []
