"""Object stores, through fsspec. Only those of its calls are used that take a name literally."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from tfreel._errors import StorageError, UsageError
from tfreel._storage import backends, s3_ranges
from tfreel._storage.location import Location, Stat, is_pattern, unless_forbidden
from tfreel._storage.retry import redact, with_retries
from tfreel._threads import ordered_map

T = TypeVar("T")

PIECE_SIZE = 16 << 20
CONNECTIONS = 16  # for many small requests
_MAX_DEPTH = 32  # of `**`; a served folder may link to itself
_VERSION_KEYS = (
    "ETag", "etag", "generation", "blob_id", "xet_hash",
    "Last-Modified", "LastModified", "last_modified", "mtime", "created",
)  # fmt: skip


def stat_of(info: dict[str, Any]) -> Stat:
    mark = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
    if isinstance(mark, float):  # a store may list as a number the time that it gives as a date
        mark = datetime.fromtimestamp(mark, UTC)
    version = str(mark).strip('"')
    size = info.get("size")
    return Stat(-1 if size is None else size, version, info["type"] == "directory")


def _tree(folder: Location, depth: int = 0) -> Iterator[tuple[Location, Stat]]:
    """Everything below a folder that is not hidden."""
    if depth > _MAX_DEPTH:
        raise UsageError(f"{folder} lies over {_MAX_DEPTH} folders deep. Use * in place of **.")
    for name, found in folder.children().items():
        if not name.startswith("."):
            yield folder / name, found
            yield from _tree(folder / name, depth + 1) if found.is_folder else ()


def _matching(folder: Location, pattern: str, *, only_folders: bool) -> list[Location]:
    """One part of a path, read as Python's glob reads it."""
    if pattern == "**":
        found = [(folder, Stat(0, "", is_folder=True)), *_tree(folder)]
    else:
        found = [
            (folder / name, stat)
            for name, stat in folder.children().items()
            if fnmatchcase(name, pattern) and (pattern[0] == "." or not name.startswith("."))
        ]
    return [location for location, stat in found if stat.is_folder or not only_folders]


@dataclass(frozen=True, repr=False)
class Remote(Location):
    url: str

    def __str__(self) -> str:
        return redact(self.url.replace("?", "*"))

    def __repr__(self) -> str:
        return str(self)

    @property
    def _scheme(self) -> str:
        return self.url.partition(":")[0].lower()

    @property
    def address(self) -> str:
        """What fsspec is given."""
        return self.url

    def _parts(self) -> tuple[str, str]:
        """The address up to its last name, and its query."""
        return self.url.rstrip("/"), ""

    @staticmethod
    def _spelled(name: str) -> str:
        return name

    @staticmethod
    def _meant(segment: str) -> str:
        return segment

    @property
    def name(self) -> str:
        return self._meant(self._parts()[0].rpartition("/")[2])

    @property
    def parent(self) -> "Remote":
        base, query = self._parts()
        return type(self)(base.rpartition("/")[0] + query) if base.count("/") > 2 else self

    def __truediv__(self, name: str) -> "Remote":
        base, query = self._parts()
        return type(self)(f"{base}/{self._spelled(name)}{query}")

    def _call(self, action: Callable[[Any], T]) -> T:
        system = backends.file_system(self._scheme, self.url)
        was_retried = backends.retries_by_itself(self._scheme)
        return with_retries(str(self), lambda: action(system), was_retried=was_retried)

    def _info(self) -> dict[str, Any] | None:
        try:
            return self._call(lambda system: system.info(self.address))
        except FileNotFoundError:
            return None

    def stat(self) -> Stat | None:
        return None if (info := self._info()) is None else stat_of(info)

    def children(self) -> dict[str, Stat]:
        base = self._parts()[0]

        def listing(system: Any) -> dict[str, Stat]:
            own = system._strip_protocol(base).strip("/")  # noqa: SLF001
            stats = {e["name"].strip("/"): stat_of(e) for e in system.ls(base, detail=True)}
            return {k.rpartition("/")[2]: v for k, v in sorted(stats.items()) if k != own}

        try:
            return self._call(listing)
        except FileNotFoundError:
            return {}

    def matches(self) -> list[Location]:
        base, query = self._parts()
        segments = base.split("/")
        first = next((n for n in range(3, len(segments)) if is_pattern(segments[n])), None)
        if first is None:
            return []
        found: list[Location] = [type(self)("/".join(segments[:first]) + query)]
        for number, segment in enumerate(segments[first:], first + 1):
            name, is_last = self._meant(segment), number == len(segments)
            if not is_pattern(segment):
                found = [f / name for f in found if not is_last or (f / name).exists()]
            elif "*" not in name and (
                own := [f / name for f in found if unless_forbidden((f / name).exists)]
            ):
                found = own
            else:
                found = [m for f in found for m in _matching(f, name, only_folders=not is_last)]
        return sorted(set(found), key=str)

    def _range(self, system: Any, offset: int, size: int) -> bytes:
        stall = backends.stall_limit()
        if self._scheme == "s3" and (
            found := s3_ranges.read_range(system, self.url, offset, size, stall)
        ):
            return found
        # The Hub's file system would read 5 MiB ahead.
        options = {"cache_type": "none"} if self._scheme == "hf" else {}
        data: bytes = system.cat_file(self.address, start=offset, end=offset + size, **options)
        return data

    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        """A range must lie within the object: fewer bytes count as a fault in transit."""
        if size is None:
            return self._call(lambda system: system.cat_file(self.address))[offset:]
        if size == 0:
            return b""
        if not self.serves_ranges():
            with self._reader(None) as reader:
                reader.seek(offset)
                return reader.read(size)

        def fetch(system: Any) -> bytes:
            data = self._range(system, offset, size)
            if len(data) != size:
                raise ConnectionError(f"{len(data)} bytes came instead of {size}")
            return data

        return self._call(fetch)

    def _reader(self, found: Stat | None) -> BinaryIO:
        in_ranges = found is not None and found.size > 0 and self.serves_ranges()
        return io.BufferedReader(_Reader(self, found, in_ranges), PIECE_SIZE if in_ranges else 8192)

    def open(self, known: Stat | None = None) -> BinaryIO:
        found = known or self.stat()
        if found is None:
            raise FileNotFoundError(2, "No such object", str(self))
        return self._reader(found)

    def check_unchanged(self, known: Stat) -> None:
        if self.stat() != known:
            raise StorageError(f"{self} changed while it was being read. Open the data again.")

    def check_writable(self) -> None:
        if not backends.is_writable(self._scheme):
            raise UsageError(
                f"{self}: a dataset cannot be written safely to {self._scheme}://. Write to a "
                "folder, and upload that with the store's own tool."
            )

    @contextlib.contextmanager
    def writing(self, *, replace: bool = True) -> Iterator[BinaryIO]:
        self.check_writable()
        with tempfile.TemporaryDirectory(prefix="tfreel-") as folder:
            path = Path(folder, "upload")
            with path.open("wb") as file:
                yield file

            def put(system: Any) -> bool:
                try:
                    system.put_file(str(path), self.url, mode="overwrite" if replace else "create")
                except FileExistsError:
                    return False
                return True

            # The store makes the write conditional, but not every one that imitates S3 does.
            if (not replace and self.exists()) or not self._call(put):
                raise FileExistsError(str(self))

    def move_to(self, target: Location) -> None:
        assert isinstance(target, Remote)
        self._call(lambda system: system.cp_file(self.url, target.url))
        self._call(lambda system: system.rm_file(self.url))

    def remove(self) -> None:
        """fsspec's `rm` would read the name as a pattern."""

        def remove_file(path: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                self._call(lambda system: system.rm_file(path))

        with contextlib.suppress(FileNotFoundError):
            paths = self._call(lambda system: system.find(self.url))
            for _ in ordered_map(remove_file, paths, CONNECTIONS):
                pass


class _Reader(io.RawIOBase):
    """Reads on from where it was after a fault, and notices if the object has changed."""

    def __init__(self, remote: Remote, found: Stat | None, in_ranges: bool) -> None:
        self._remote, self._found, self._in_ranges = remote, found, in_ranges
        self._position = 0
        self._body: Any = None
        self._body_position = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = (
            offset + (0, self._position, self._found.size if self._found else 0)[whence]
        )
        return self._position

    def _read_body(self, system: Any, size: int) -> bytes:
        body, self._body = self._body, None  # dropped if this call fails
        if body is None or self._body_position > self._position:
            body, self._body_position = system.open(self._remote.address, "rb", block_size=0), 0
        while behind := self._position - self._body_position:
            if not (passed := len(body.read(min(behind, PIECE_SIZE)))):
                break
            self._body_position += passed
        data: bytes = body.read(size)
        if not data and self._found:
            raise ConnectionError("the body ended early")
        self._body, self._body_position = body, self._body_position + len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), PIECE_SIZE)
        if self._found:
            size = min(size, self._found.size - self._position)
        if size <= 0:
            return 0
        try:
            if self._in_ranges:
                data = self._remote.read(self._position, size)
            else:
                data = self._remote._call(lambda system: self._read_body(system, size))
        except (StorageError, FileNotFoundError):
            if self._found:
                self._remote.check_unchanged(self._found)
            raise
        buffer[: len(data)] = data
        self._position += len(data)
        if self._found and (self._in_ranges or self._position == self._found.size):
            self._remote.check_unchanged(self._found)
        return len(data)

    def close(self) -> None:
        if self._body is not None:
            self._body.close()
        super().close()
