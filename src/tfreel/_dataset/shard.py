"""What a dataset asks of each of its containers: a TFRecord file, a tar, Parquet or loose files."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfreel import _native
from tfreel._errors import CorruptRecordError, RecordLocation
from tfreel._records.sniff import Compression
from tfreel._storage import Location
from tfreel._storage.ranges import Spread

# A framed record, or the damage that stands in its place.
Entry = tuple[bytes, RecordLocation] | CorruptRecordError


class Shard(ABC):
    """Numbered records. Order, ranks and resuming are built on this, and know no container."""

    location: Location
    records: int | None  # if that is known without reading
    is_remote: bool
    is_made = False  # its records are in no file of records, and each is made when it is asked for
    is_far = False  # the core cannot read it, so its pictures are fetched for each batch
    is_loose = False  # its records lie apart, so that no order of reading is cheaper
    is_by_groups = False  # many records are fetched for one, and are held in the cache

    @property
    def name(self) -> str:
        return str(self.location)

    @property
    def compression(self) -> Compression:
        return "none"

    @property
    @abstractmethod
    def stored_size(self) -> int: ...

    @property
    @abstractmethod
    def extent(self) -> tuple[int, int]:
        """The record count, and the size of the plain bytes (as stored, if that is not known)."""

    @property
    @abstractmethod
    def content_id(self) -> tuple[int, int]:
        """It is the same for a copy of the data."""

    @property
    @abstractmethod
    def cache_key(self) -> str:
        """It changes whenever the data may have."""

    @abstractmethod
    def place(self, record: int, offset: int | None) -> RecordLocation: ...

    @abstractmethod
    def load(self, *, preload: bool) -> _native.Shard:
        """Returns what the core reads its records through."""

    @abstractmethod
    def fetch(self, records: list[int], spread: Spread, *, keeps: bool) -> dict[int, bytes]:
        """Reads ahead what the core cannot read by itself. With `keeps`, the cache has room."""

    @abstractmethod
    def supply(
        self, job: _native.Job, slot: int, record: int, keys: tuple[str, ...], fetched: bytes | None
    ) -> None:
        """Gives the job what it needs for those features, beside the loaded shard."""

    @abstractmethod
    def outline(self, record: int, keys: Sequence[str]) -> bytes | None:
        """Returns a payload with those features, if they are known without the whole record."""

    @abstractmethod
    def entries(self) -> Iterator[Entry]:
        """Yields the records front to back, with no index."""

    def make(self, record: int, fetched: bytes | None = None) -> tuple[bytes, bytes] | None:
        """Returns the framed record and its seek points, unless it is to be read as stored."""
        return None

    @property
    def is_cached(self) -> bool:
        """Whether the core reads a whole copy in the cache. The next three concern that copy."""
        return False

    def cached_copy(self) -> Path | None:
        return None

    def discard_copy(self) -> None:
        return

    def takes_ranges(self) -> bool:
        """Whether single records can be fetched instead."""
        return False
