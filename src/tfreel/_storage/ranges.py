"""Reads many parts of a remote file in few requests."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

# Like `map`, and perhaps on many threads.
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
_LARGEST_GAP, _LARGEST_REQUEST = 4096, 4 << 20  # a tar has headers and captions between its images


def joined(parts: list[tuple[int, int]]) -> Iterator[tuple[int, int, list[tuple[int, int]]]]:
    """Yields the start and the end of each request, with the offsets and sizes that it serves."""
    run: list[tuple[int, int]] = []
    end = 0
    for offset, size in sorted(set(parts)):
        is_near = run and offset - end <= min(_LARGEST_GAP, size // 4)
        if run and not (is_near and offset + size - run[0][0] <= _LARGEST_REQUEST):
            yield run[0][0], end, run
            run = []
        run.append((offset, size))
        end = offset + size
    if run:
        yield run[0][0], end, run


def read_parts(
    read: Callable[[int, int], bytes], parts: list[tuple[int, int]], spread: Spread
) -> list[bytes]:
    """`read` takes an offset and a size, as the parts are."""
    requests = list(joined(parts))
    found: dict[tuple[int, int], bytes] = {}
    answers = spread(lambda request: read(request[0], request[1] - request[0]), requests)
    for (start, _, run), data in zip(requests, answers, strict=True):
        found |= {part: data[part[0] - start : sum(part) - start] for part in run}
    return [found[part] for part in parts]
