"""The pictures within a Parquet file, which are found a group of rows at a time."""

import contextlib
import functools
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfreel._errors import DataError, Error, import_extra
from tfreel._sources.containers import Container
from tfreel._sources.files.parquet_pages import plain_places
from tfreel._storage import cache

_ROWS_AT_ONCE = 64


@contextlib.contextmanager
def opened(container: Container, *, is_whole: bool = False) -> Iterator[Any]:
    """If it `is_whole`, all of a remote file is wanted, and is fetched in large pieces."""
    arrow = import_extra("pyarrow", "parquet", "Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "Parquet")
    location, path = container.location, container.path_at_hand()
    try:
        with contextlib.ExitStack() as stack:
            file = path or stack.enter_context(location.open() if is_whole else container.open())
            # Without a buffer, a whole group of rows is held at once, however large it is.
            size = 1 << 20 if path else 16 << 20
            yield parquet.ParquetFile(file, buffer_size=size, pre_buffer=False)
    except (arrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise  # the disk's fault
        if isinstance(error, MemoryError):
            raise Error(
                f"There is not enough memory for a cell of {location}. Free some."
            ) from None
        found = " ".join(str(error).split())[:200].rstrip(".")
        raise DataError(f"{location} is not whole Parquet ({found}). Download it again.") from None


def chunk_of(file: Any, group: int, column: str) -> Any:
    """Returns the footer's description of the bytes of a column's pictures."""
    chunks = map(file.metadata.row_group(group).column, range(file.metadata.num_columns))
    own = (
        c for c in chunks if (path := c.path_in_schema) == column or path.startswith(f"{column}.")
    )
    return next(chunk for chunk in own if not chunk.path_in_schema.endswith(".path"))


def files_in(cell: Any) -> list[bytes]:
    """Returns the files of a cell, which holds none, one or a list."""
    if isinstance(cell, list):
        return [file for part in cell for file in files_in(part)]
    data = cell.get("bytes") if isinstance(cell, dict) else cell
    return [] if data is None else [data]


@functools.lru_cache(64)
def _footer(container: Container) -> Any:
    with opened(container) as file:
        return types.SimpleNamespace(
            metadata=file.metadata, columns={c.path: c for c in file.schema}
        )


@functools.lru_cache(1 << 14)
def _plain_places(container: Container, group: int, column: str) -> Any:
    footer = _footer(container)
    chunk = chunk_of(footer, group, column)
    with open(container.address, "rb", buffering=0) as file:
        places = plain_places(file, chunk, footer.columns[chunk.path_in_schema])
    return None if places is None else np.array(places, np.int64)


def _extract(container: Container, group: int, column: str, sink: cache.Sink) -> None:
    """Writes the pictures, a table of their places, and their number."""
    places, end = [], 0
    with opened(container) as file:
        for batch in file.iter_batches(_ROWS_AT_ONCE, [group], [column], use_threads=False):
            for data in files_in(batch.column(0).to_pylist()):
                sink.write(data)
                places.append((end, len(data)))
                end += len(data)
    container.check_unchanged()
    sink.write(np.array([*places, (0, len(places))], "<i8").tobytes())


@functools.lru_cache(256)
def _places(path: Path) -> list[list[int]]:
    with path.open("rb") as file:
        file.seek(-8, 2)
        count = int.from_bytes(file.read(), "little")
        file.seek(-16 * (count + 1), 2)
        return np.frombuffer(file.read(16 * count), "<i8").reshape(-1, 2).tolist()


class Cell(NamedTuple):
    container: Container
    group: int
    column: str
    number: int  # among the group's pictures in that column

    def place(self) -> tuple[str, int, int] | None:
        """Returns the path, offset and size of its bytes, if they lie as they are on this
        machine.
        """
        if self.container.is_remote:
            return None
        self.container.check_unchanged()
        places = _plain_places(*self[:3])
        if places is None:
            return None
        offset, size = places[self.number].tolist()
        return self.container.address, offset, size

    def read(self) -> bytes:
        container, group, column, number = self
        if place := self.place():
            return container.read(*place[1:])
        extract = functools.partial(_extract, container, group, column)
        subject, key = f"A group of rows of {container.location}", cache.key_of(*self[:3])
        for _ in range(3):  # another process may evict it before it is read
            with contextlib.suppress(FileNotFoundError):
                path = cache.obtain("inflated", key, subject, extract)
                offset, size = _places(path)[number]
                with path.open("rb", buffering=0) as file:
                    file.seek(offset)
                    return file.read(size)
        raise cache.CacheUnwritableError(
            f"{subject} does not stay in the cache. Raise TFREEL_CACHE_SIZE."
        )
