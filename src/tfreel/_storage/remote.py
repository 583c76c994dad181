"""URLs, through fsspec."""

import contextlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import quote, unquote

from tfreel._errors import StorageError, UsageError, import_extra, missing_extra
from tfreel._storage.location import Location, Stat
from tfreel._storage.retry import redact, with_retries

T = TypeVar("T")

PIECE_SIZE = 16 << 20
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_VERSION_KEYS = ("ETag", "etag", "generation", "Last-Modified", "LastModified", "mtime", "created")
_serves_ranges: dict[str, bool] = {}  # by server


def _file_system(scheme: str) -> Any:
    extra, purpose = _EXTRAS.get(scheme, "http"), f"A {scheme}:// address"
    fsspec = import_extra("fsspec", extra, purpose)
    stall = float(os.environ.get("TFREEL_TIMEOUT", 30))
    options: dict[str, Any] = {"use_listings_cache": False}
    if scheme in ("http", "https"):
        aiohttp = import_extra("aiohttp", extra, purpose)
        timeout = aiohttp.ClientTimeout(sock_connect=stall, sock_read=stall)
        options["client_kwargs"] = {"timeout": timeout, "trust_env": True}
        options["headers"] = {"Accept-Encoding": "identity"}
    elif extra == "s3":
        once = {"total_max_attempts": 1}  # retries would otherwise multiply
        options["config_kwargs"] = {"read_timeout": stall, "retries": once}
    elif extra == "gcs":
        options["requests_timeout"] = 10 * stall  # for a whole request, not for a pause in it
    try:
        system = fsspec.filesystem(scheme, **options)
    except ImportError:
        raise UsageError(missing_extra(extra, purpose)) from None
    except ValueError:
        raise UsageError(f"{scheme}:// is not known. Use s3, gs, http or https.") from None
    if extra == "s3":
        system.retries = 1
    return system


def _stat_of(info: dict[str, Any]) -> Stat:
    version = next((str(info[key]).strip('"') for key in _VERSION_KEYS if info.get(key)), "")
    size = info.get("size")
    return Stat(-1 if size is None else size, version, info["type"] == "directory")


@dataclass(frozen=True, repr=False)
class Remote(Location):
    url: str

    def __str__(self) -> str:
        return redact(self.url) if self.is_web else redact(self.url.replace("?", "*"))

    __repr__ = __str__

    @property
    def is_web(self) -> bool:
        return self.url.lower().startswith("http")

    def _parts(self) -> tuple[str, str]:
        base, mark, query = self.url.partition("?") if self.is_web else (self.url, "", "")
        return base.rstrip("/"), mark + query

    @property
    def name(self) -> str:
        name = self._parts()[0].rpartition("/")[2]
        return unquote(name) if self.is_web else name

    @property
    def parent(self) -> "Remote":
        base, query = self._parts()
        return Remote(base.rpartition("/")[0] + query) if base.count("/") > 2 else self

    def __truediv__(self, name: str) -> "Remote":
        base, query = self._parts()
        return Remote(f"{base}/{quote(name) if self.is_web else name}{query}")

    def _call(self, action: Callable[[Any], T]) -> T:
        system = _file_system(self.url.partition(":")[0].lower())
        return with_retries(str(self), lambda: action(system))

    def stat(self) -> Stat | None:
        try:
            info = self._call(lambda system: system.info(self.url))
        except FileNotFoundError:
            return None
        found = _stat_of(info)
        if self.is_web and info.get("mimetype") == "text/html" and "." not in self.name:
            return found._replace(is_folder=True)  # a server's index page
        if found.size < 0:
            with self._reader(None) as reader:
                size = sum(map(len, iter(lambda: reader.read(PIECE_SIZE), b"")))
            return found._replace(size=size)
        return found

    def children(self) -> dict[str, Stat]:
        base, query = self._parts()
        try:
            if not self.is_web:
                entries = self._call(lambda system: system.ls(base, detail=True))
                own = base.partition("://")[2]
                stats = {e["name"].strip("/"): _stat_of(e) for e in entries}
                return {k.rpartition("/")[2]: v for k, v in sorted(stats.items()) if k != own}
            links = self._call(lambda system: system.ls(f"{base}/{query}", detail=False))
        except FileNotFoundError:
            return {}
        names = sorted({Remote(link).name for link in links} - {"", self.name})
        return {name: found for name in names if (found := (self / name).stat())}

    def matches(self) -> list[Location]:
        from fnmatch import fnmatchcase

        if not set("*?[") & set(self._parts()[0]):
            return [self] if self.exists() else []
        is_root = self.parent == self
        folders = self.parent.matches() if "*" in self.parent._parts()[0] else [self.parent]
        return [
            folder / name
            for folder in ([] if is_root else folders)
            for name in folder.children()
            if fnmatchcase(name, self.name)
        ]

    def serves_ranges(self) -> bool:
        server = "/".join(self.url.split("/")[:3])
        if self.is_web and server not in _serves_ranges:
            from fsspec.asyn import sync

            async def probe(system: Any) -> bool:
                session = await system.set_session()
                address = system.encode_url(self.url)
                async with session.get(address, headers={"Range": "bytes=0-0"}) as response:
                    if response.status != 416:  # an empty file
                        response.raise_for_status()
                    return response.status != 200

            _serves_ranges[server] = self._call(lambda system: sync(system.loop, probe, system))
        return _serves_ranges.get(server, True)

    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        """A range must lie within the object: fewer bytes count as a fault in transit."""
        if size is None:
            return self._call(lambda system: system.cat_file(self.url))[offset:]
        if size == 0:
            return b""
        if not self.serves_ranges():
            with self._reader(None) as reader:
                reader.seek(offset)
                return reader.read(size)

        def fetch(system: Any) -> bytes:
            data: bytes = system.cat_file(self.url, start=offset, end=offset + size)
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
        if self.is_web:
            raise UsageError(f"{self}: http(s) is read-only. Write to s3://, gs:// or a folder.")

    @contextlib.contextmanager
    def writing(self, *, replace: bool = True) -> Iterator[BinaryIO]:
        self.check_writable()
        with tempfile.TemporaryDirectory(prefix="tfreel-") as folder:
            path = Path(folder, "upload")
            with path.open("wb") as file:
                yield file
            if not replace and self.exists():
                raise FileExistsError(str(self))
            self._call(lambda system: system.put_file(str(path), self.url))

    def move_to(self, target: Location) -> None:
        assert isinstance(target, Remote)
        self._call(lambda system: system.cp_file(self.url, target.url))
        self._call(lambda system: system.rm_file(self.url))

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._call(lambda system: system.rm(self.url, recursive=True))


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
            body, self._body_position = system.open(self._remote.url, "rb", block_size=0), 0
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
        if self._found and self._position == self._found.size:
            self._remote.check_unchanged(self._found)
        return len(data)

    def close(self) -> None:
        if self._body is not None:
            self._body.close()
        super().close()
