"""Measures a loader on the user's own data, and says what bounds it."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tfreel import _native
from tfreel._dataset.dataset import Dataset, reader_of
from tfreel._errors import DataError, UsageError
from tfreel._loading.loader import Loader
from tfreel._report import Line, Part, Report, Table
from tfreel._text import check_count, count_of, format_size
from tfreel._threads import ordered_map, thread_count
from tfreel._tools.opening import Opened, Shape, joined, open_splits
from tfreel._tools.statistics import picture_facts
from tfreel._transforms.base import Transform, as_steps, name_of
from tfreel._transforms.geometry import RandomHorizontalFlip, RandomResizedCrop

_USUAL_SIZE = 224
_TINY = 96  # images up to this side are trained on at their own size
_EXAMINED_IMAGES = 32
_CROWDED = 0.75
_LONGEST = 3600  # seconds


class _Run(NamedTuple):
    first_batch: float  # seconds
    rate: float
    busy: float  # the share of the threads' time in which they computed
    in_python: float  # the share that they spent outside the core


@dataclass(repr=False)
class Benchmark(Report):
    name: str
    steps: list[str]
    batch_size: int
    threads: int
    images_per_second: float
    first_batch_seconds: float
    reading_images_per_second: float
    reading_bytes_per_second: float
    cpu_share: float
    python_share: float
    bound: str  # "disk", "reading", "decoding" or "Python"
    remedies: list[str]

    def _parts(self) -> Iterator[Part]:
        rate = round(self.images_per_second)
        yield Line(f"{self.name}: {rate:,} images a second, bound by {self.bound}", "title")
        steps = ", ".join(self.steps) or "No steps"
        yield Line(f"{steps}; batches of {self.batch_size:,}; {count_of(self.threads, 'thread')}.")
        reading = f"{self.reading_images_per_second:,.0f} images"
        rows = [
            [
                "reading alone",
                f"{reading}, or {format_size(self.reading_bytes_per_second)}, a second",
            ],
            ["threads busy", f"{self.cpu_share:.0%} of the time"],
            ["threads in Python", f"{self.python_share:.0%} of the time"],
            ["first batch", f"after {self.first_batch_seconds:.2f} s"],
        ]
        yield Table(["measure", "result"], rows)
        yield from map(Line, self.remedies)


def _run(loader: Loader, threads: int, seconds: float) -> _Run:
    def clocks() -> tuple[float, ...]:
        stats = loader.stats()
        python = stats["python_seconds"] + time.thread_time()
        return time.perf_counter(), stats["samples"], time.process_time(), python

    began = time.perf_counter()
    with closing(loader.repeat()) as batches:
        next(batches)
        first_batch, marks = time.perf_counter() - began, []
        # The first part uses up the batches that were made ahead, and is not counted.
        for length in (seconds / 4, seconds):
            end = time.perf_counter() + length
            next(batch for batch in batches if time.perf_counter() >= end)
            marks.append(clocks())
    wall, samples, cpu, python = (after - before for before, after in zip(*marks, strict=True))
    shares = (min(1.0, spent / (wall * threads)) for spent in (cpu, python))
    return _Run(first_batch, samples / wall, *shares)


def _free_share(threads: int, seconds: float) -> float:
    """How busy threads get that wait for nothing. Other programs may leave them little."""
    block, began, cpu = bytes(1 << 22), time.perf_counter(), time.process_time()

    def compute(_: int) -> None:
        while time.perf_counter() < began + seconds:
            _native.crc32c(block)

    list(ordered_map(compute, range(threads), threads))
    return (time.process_time() - cpu) / ((time.perf_counter() - began) * threads)


def _bound(whole: _Run, reading: _Run, free: float) -> str:
    if reading.rate < 2 * whole.rate and reading.busy < free / 2:
        return "disk"
    if whole.in_python > 0.4:
        return "Python"
    return "reading" if reading.rate < 2 * whole.rate else "decoding"


def _remedies(bound: str, loader: Loader, facts: dict[str, Any], size: int | None) -> Iterator[str]:
    assert isinstance(loader.dataset, Dataset)
    shards = reader_of(loader.dataset).shards
    side = statistics.median(map(min, facts["sizes"]))
    if size and side > 3 * size:
        yield (
            f"The images' short side is about {side:,.0f} pixels, far more than the crop needs. "
            f"`tfreel pack --min-side {2 * size}` writes a copy that is quicker to load."
        )
    if shards.has_made_records:
        yield "The files are read in place. `tfreel pack` spares the opening of each one."
    if bound == "Python":
        yield from loader._pipeline.python_advice()
    elif bound == "disk" and shards.files[0].is_remote:
        yield (
            "The shards are being fetched, and later epochs read them from the cache. "
            "A windowed shuffle, such as shuffle=10000, needs only a few at a time."
        )
    elif bound == "disk":
        yield "The threads wait for the disk. Copy the data to a local SSD, or use more threads."
    elif bound == "reading":
        yield (
            "Most of the time goes into copying and checking the records. If their "
            f"{format_size(sum(shards.sizes))} fit in memory, open them with preload=True."
        )
    else:
        usual = next(iter(facts["formats"]))
        if usual not in ("jpeg", "raw"):
            form = "raw" if side <= _TINY else "jpeg"
            yield f"Each {usual} is decoded whole. `tfreel pack --encode {form}` loads faster."
        yield "The work is shared among the CPUs, so more of them would help."


def bench(
    data: Opened,
    split: str | None = None,
    shape: Shape = None,
    *,
    size: int | None = None,
    transform: Sequence[Transform] | None = None,
    batch_size: int = 64,
    seconds: float = 3,
    threads: int | None = None,
) -> Benchmark:
    """Measures a shuffled loader on this machine, and says what bounds it and what would help.

    The loader runs with no model, and then reads other records without decoding them. A dataset
    that fits in memory is soon read from there, as it would be in training.

    Example:
        print(tfreel.bench("pets"))

    Args:
        data: Whatever `tfreel.open` takes, or gives.
        split: Only this split.
        shape: Describes raw pixels.
        size: The side of the standard recipe's `RandomResizedCrop`, which a flip follows. The
            default is 224, or the images' own size if they are tiny.
        transform: Your own steps, in place of that recipe.
        batch_size: Images in a batch.
        seconds: How long the loader is measured.
        threads: The default is every CPU that the process may use.
    """
    if not (isinstance(seconds, int | float) and 0 < seconds <= _LONGEST):
        raise UsageError(f"--seconds takes a number above 0, up to {_LONGEST}, not {seconds!r}.")
    if size is not None and transform is not None:
        raise UsageError("size is that of the standard recipe. Leave it out with transform=.")
    is_whole = isinstance(data, Dataset) and split is None and shape is None
    whole = data if is_whole else joined(open_splits(data, split, shape))
    assert isinstance(whole, Dataset)
    name, workers = reader_of(whole).catalog.name, thread_count(threads)
    faults: list[str] = []
    facts = picture_facts(whole, whole.schema, _EXAMINED_IMAGES, faults)
    if not facts or not facts["sizes"]:
        cause = (
            faults[0] if faults else "`tfreel inspect` shows its fields, and any --shape to give."
        )
        raise (DataError if faults else UsageError)(f"{name} has no images to load. {cause}")
    if transform is None:
        largest = max(map(max, facts["sizes"]))
        usual = largest if largest <= _TINY else _USUAL_SIZE
        size = usual if size is None else check_count("--size", size)
        transform = [RandomResizedCrop(size), RandomHorizontalFlip()]
    options: dict[str, Any] = {
        "shuffle": True,
        "as_tuple": True,
        "threads": workers,
        "world_size": 1,
    }
    loader = Loader(whole, batch_size, transform=transform, **options)
    loading = _run(loader, workers, seconds)
    # Another seed leads to records that the first run has not left in the system's cache.
    stored = Dataset(replace(reader_of(whole), maps=()))
    reading = _run(
        Loader(stored, batch_size, seed=1, fields=["_index"], **options), workers, seconds / 3
    )
    free = _free_share(workers, seconds / 10)
    bound, steps = _bound(loading, reading, free), list(map(name_of, as_steps(transform)))
    remedies = list(_remedies(bound, loader, facts, size))
    if free < _CROWDED:
        remedies.append(
            f"Other work leaves each thread only {free:.0%} of a CPU, which lowers the rate."
        )
    return Benchmark(
        name,
        [f"{steps[0]}({size})", *steps[1:]] if size else steps,
        loader.batch_size,
        workers,
        loading.rate,
        loading.first_batch,
        reading.rate,
        reading.rate * reader_of(whole).shards.mean_record_size,
        loading.busy,
        loading.in_python,
        bound,
        remedies,
    )
