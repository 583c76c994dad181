"""Where the work of a pack runs: on this machine's threads, or as Ray tasks."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from tfreel._errors import Error, import_extra
from tfreel._threads import ordered_map

T = TypeVar("T")
R = TypeVar("R")


class Workers(Protocol):
    def map(self, function: Callable[[Any, T], R], context: Any, tasks: Iterable[T]) -> Iterator[R]:
        """`function(context, task)` for each task, in order."""


class Threads:
    def __init__(self, threads: int) -> None:
        self.threads = threads

    def map(self, function: Callable[[Any, T], R], context: Any, tasks: Iterable[T]) -> Iterator[R]:
        return ordered_map(lambda task: function(context, task), tasks, self.threads)


def _call(function: Callable[[Any, Any], Any], context: Any, task: Any) -> Any:
    """Our own errors come back as values: they are verdicts, which Ray should not retry or wrap."""
    try:
        return function(context, task)
    except (Error, OSError) as error:
        return error


class Cluster:
    """Ray schedules the tasks, and runs one again elsewhere if its worker or node dies."""

    def __init__(self, address: str) -> None:
        self._ray = import_extra("ray", "ray", "--ray")
        self._is_ours = not self._ray.is_initialized()
        if self._is_ours:
            try:
                self._ray.init(address=address, log_to_driver=False, logging_level="error")
            except (ConnectionError, ValueError) as error:
                raise Error(f"No Ray cluster answers at {address}: {error}") from None

    def map(self, function: Callable[[Any, T], R], context: Any, tasks: Iterable[T]) -> Iterator[R]:
        ray, waiting = self._ray, iter(tasks)
        remote = ray.remote(num_cpus=1, max_retries=10, scheduling_strategy="SPREAD")(_call)
        shared = ray.put(context)
        running: list[Any] = []
        try:
            while True:
                # Each task carries its list of files, so only a few rounds are handed out at once.
                room = 4 * int(ray.cluster_resources().get("CPU", 1)) - len(running)
                running += [
                    remote.remote(function, shared, t)
                    for t in itertools.islice(waiting, max(room, 0))
                ]
                if not running:
                    return
                try:
                    result = ray.get(running.pop(0))
                except ray.exceptions.RayError as error:
                    found = str(error).strip().splitlines()[-1]
                    raise Error(f"A Ray task failed: {found} The same command resumes.") from None
                if isinstance(result, Exception):
                    raise result
                yield result
        finally:
            for task in running:
                ray.cancel(task)

    def close(self) -> None:
        if self._is_ours:
            self._ray.shutdown()
