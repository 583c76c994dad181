"""How many threads to use, and a bounded parallel map."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from tfreel._text import check_count

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 1024
_LOCAL_RANK_COUNTS = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE")


def usable_cpus() -> int:
    """Within the process's affinity and its container's quota."""
    import loky

    return loky.cpu_count()


def local_rank_count() -> int | None:
    """How many ranks the launcher says that it started on this host."""
    counts = (os.environ.get(name, "") for name in _LOCAL_RANK_COUNTS)
    return next((int(count) for count in counts if count.isdigit() and int(count)), None)


def thread_count(threads: int | None, sharers: int = 1) -> int:
    if threads is None:
        return max(1, usable_cpus() // sharers)
    return check_count("threads", threads, 1, MAX_THREADS)


def ordered_map(
    function: Callable[[T], R], inputs: Iterable[T], threads: int | None = None
) -> Generator[R, None, None]:
    """Like `map`, on threads, and never more than a few results ahead of the caller."""
    from concurrent.futures import Future, ThreadPoolExecutor

    workers = thread_count(threads)
    pool = ThreadPoolExecutor(workers, thread_name_prefix="tfreel")
    running: deque[Future[R]] = deque()
    try:
        for value in inputs:
            running.append(pool.submit(function, value))
            if len(running) > 3 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def spans(count: int, length: int) -> Iterable[range]:
    return (range(start, min(start + length, count)) for start in range(0, count, length))
