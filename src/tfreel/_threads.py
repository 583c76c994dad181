"""How many threads to use, and a bounded parallel map."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import TypeVar

from tfreel._text import check_count

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 1024
_CGROUP = Path("/sys/fs/cgroup")
_LOCAL_RANK_COUNTS = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE")


def _read_words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _cpu_quota() -> float:
    """A container's limit, which neither the affinity nor the CPU count shows."""
    own = [line[4:] for line in _read_words(Path("/proc/self/cgroup")) if line.startswith("0::/")]
    group = Path(own[0] if own else "")
    limits = [_read_words(_CGROUP / folder / "cpu.max") for folder in (group, *group.parents)]
    old = _CGROUP / "cpu"
    limits.append(_read_words(old / "cpu.cfs_quota_us") + _read_words(old / "cpu.cfs_period_us"))
    shares = [
        int(words[0]) / int(words[1]) for words in limits if len(words) == 2 and words[0].isdigit()
    ]
    return min(shares, default=math.inf)


def usable_cpus() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.ceil(min(allowed or 1, _cpu_quota())))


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
