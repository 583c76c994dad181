"""The user's cache folder: files under a size limit, shared by all processes."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tfreel._errors import UsageError
from tfreel._storage.portable import fork_safe_lock, locked, remove_file
from tfreel._text import format_size, parse_size

_SMALL_KINDS = (
    "offsets",
    "checkpoints",
    "noted",
    "classes",
    "sizes",
    "listings",
    "members",
    "outlines",
)
KINDS = (*_SMALL_KINDS, "links", "inflated", "fetched", "kernels")
DEFAULT_LIMIT = "50GB"
_OWN_FILE = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]+\.part)?")
_ABANDONED_AFTER = 3600  # seconds without a write to a part
_BLOCK = 4096  # what the smallest file takes
# The folder is listed again each time that this share of the limit has been written.
_SLACK = 1 / 64
_allowance: dict[tuple[Path, int], float] = {}
_room = fork_safe_lock()


class CacheUnwritableError(UsageError):
    """The cache has no room for an entry, or may not be written."""


class Entry(NamedTuple):
    used: float
    size: int
    path: Path


def limit() -> int:
    return parse_size(os.environ.get("TFREEL_CACHE_SIZE") or DEFAULT_LIMIT, "TFREEL_CACHE_SIZE")


def _is_usable(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder.is_dir() and os.access(folder, os.W_OK)


def root() -> Path:
    if chosen := os.environ.get("TFREEL_CACHE"):
        return Path(chosen).absolute()
    import platformdirs

    usual = platformdirs.user_cache_path("tfreel", appauthor=False)
    if _is_usable(usual):
        return usual
    import tempfile

    with contextlib.suppress(OSError):  # there may be no temporary folder either
        spare = Path(tempfile.gettempdir(), f"tfreel-cache-{key_of(usual)[:12]}")
        if _is_usable(spare):
            return spare
    return usual


@contextlib.contextmanager
def _explaining_refusal(subject: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CacheUnwritableError(
            f"{subject} cannot be kept in the cache at {root()} ({error.strerror}). Set "
            "TFREEL_CACHE to a writable folder with room, or read with tfreel.stream."
        ) from None


def _folder(name: str) -> Path:
    root().mkdir(parents=True, exist_ok=True, mode=0o700)
    (root() / name).mkdir(exist_ok=True, mode=0o700)
    return root() / name


def key_of(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).hexdigest()


def find(kind: str, key: str) -> Path | None:
    path = root() / kind / key
    try:
        os.utime(path)  # eviction goes by this time
    except OSError:
        return path if os.path.exists(path) else None
    return path


def discard(kind: str, key: str) -> None:
    _remove(root() / kind / key)


def _remove(path: Path) -> bool:
    try:
        remove_file(path)
    except OSError:  # Windows keeps a file that another program has open
        return False
    return True


def entries(kind: str) -> list[Entry]:
    found = []
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        for entry in os.scandir(root() / kind):
            if _OWN_FILE.fullmatch(entry.name):
                with contextlib.suppress(FileNotFoundError):
                    stat = entry.stat()
                    found.append(Entry(stat.st_mtime, stat.st_size, Path(entry.path)))
    return found


def trim(target: float) -> None:
    """Removes the entries used longest ago, shards before the small files that describe them."""
    found = [entry for kind in KINDS for entry in entries(kind)]
    total = sum(max(entry.size, _BLOCK) for entry in found)
    small = sum(max(e.size, _BLOCK) for e in found if e.path.parent.name in _SMALL_KINDS)
    spare_small = small < target / 4
    found.sort(key=lambda e: (spare_small and e.path.parent.name in _SMALL_KINDS, e.used))
    for entry in found:
        is_part = entry.path.suffix == ".part"
        is_due = time.time() - entry.used > _ABANDONED_AFTER if is_part else total > target
        if is_due and _remove(entry.path):
            total -= max(entry.size, _BLOCK)


def make_room(size: int, *, is_new_file: bool = True) -> None:
    most = limit()
    account = root(), most
    _allowance[account] = _allowance.get(account, 0) - max(size, _BLOCK * is_new_file)
    if _allowance[account] < 0:
        trim(most * (1 - _SLACK) - size)
        _allowance[account] = most * _SLACK


class Sink:
    """Writes an entry, making room before the bytes arrive."""

    def __init__(self, file: BinaryIO, subject: str) -> None:
        self._file, self._subject = file, subject
        self._size = 0

    def grow(self, size: int) -> None:
        """Adds zeros."""
        self._size += size
        if self._size > limit():
            raise CacheUnwritableError(
                f"{self._subject} needs more room than the cache's {format_size(limit())}. "
                "Raise TFREEL_CACHE_SIZE, or read it front to back with tfreel.stream."
            )
        # The file grows now, so that no other thread takes the same room.
        with _explaining_refusal(self._subject), _room:
            make_room(size)
            self._file.truncate(self._size)

    def write(self, data: bytes | memoryview) -> None:
        self.grow(len(data))
        with _explaining_refusal(self._subject):
            rest = memoryview(data).cast("B")
            while rest:
                rest = rest[self._file.write(rest) :]


@contextlib.contextmanager
def writing(kind: str, key: str, subject: str) -> Iterator[Sink]:
    with _explaining_refusal(subject):
        path = _folder(kind) / key
        part = path.with_suffix(f".{os.urandom(6).hex()}.part")
        file = open(part, "xb", buffering=0, opener=partial(os.open, mode=0o600))  # noqa: SIM115
    try:
        with file:
            yield Sink(file, subject)
        with contextlib.suppress(PermissionError):  # on Windows: a twin is there, and open
            os.replace(part, path)
    finally:
        part.unlink(missing_ok=True)


def keep(kind: str, key: str, data: bytes) -> None:
    """For what can be worked out again: if it cannot be kept, only time is lost."""
    with contextlib.suppress(CacheUnwritableError), writing(kind, key, kind) as sink:
        sink.write(data)


def obtain(kind: str, key: str, subject: str, build: Callable[[Sink], object]) -> Path:
    """The entry's path. However many processes ask at once, one of them builds it."""
    if path := find(kind, key):
        return path
    with contextlib.ExitStack() as stack:
        with _explaining_refusal(subject):
            stack.enter_context(locked(_folder("locks") / f"{kind}-{key[:2]}", wait=True))
        if not find(kind, key):
            with writing(kind, key, subject) as sink:
                build(sink)
    return root() / kind / key
