"""Every call that differs between operating systems."""

import contextlib
import errno
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from pathlib import Path


def sync_file(descriptor: int) -> None:
    """Returns once the content would survive a power cut."""
    if sys.platform == "darwin":  # whose fsync leaves the data in the drive's own cache
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:  # only some file systems have it
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Makes renames in the folder survive a power cut. Windows cannot, and need not."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # some network file systems refuse
                sync_file(descriptor)
        finally:
            os.close(descriptor)


def open_for_reading(path: str, flags: int) -> int:
    """An opener for `open`. Others may replace or delete the file, which Windows must be told."""
    if sys.platform != "win32":
        return os.open(path, flags)
    import ctypes
    import msvcrt

    create = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    create.restype = ctypes.c_ssize_t
    reading, sharing_all, existing = ctypes.c_uint32(0x80000000), 7, 3
    if (handle := create(os.fspath(path), reading, sharing_all, None, existing, 0, None)) == -1:
        return os.open(path, flags)  # which raises the usual error
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


def _aside(path: Path) -> Path:
    return path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}.old")


def remove_file(path: Path) -> None:
    """Frees the name at once, though Windows may keep an open file until it is closed."""
    with contextlib.suppress(FileNotFoundError):
        (path.rename(_aside(path)) if sys.platform == "win32" else path).unlink()


def replace_file(source: Path, path: Path) -> None:
    """The file keeps its permissions. Readers that have the old one open go on reading it."""
    with contextlib.suppress(OSError):  # there may be none, or the file system may have no modes
        shutil.copymode(path, source)
    try:
        os.replace(source, path)
    except PermissionError:
        if sys.platform != "win32" or not path.is_file():
            raise
        # Windows replaces no open file. It does rename and delete one that tfreel has opened.
        os.rename(path, aside := _aside(path))
        try:
            os.rename(source, path)
        except OSError:
            os.rename(aside, path)
            raise
        aside.unlink()


def publish(temporary: Path, path: Path, *, replace: bool) -> None:
    """Renames atomically. Without `replace`, raises FileExistsError if `path` has appeared."""
    if not replace:
        # A link fails if the name is taken, which a POSIX rename does not.
        try:
            os.link(temporary, path)
        except OSError:
            if os.path.lexists(path):
                raise FileExistsError(path) from None
        else:
            temporary.unlink()
            return
    replace_file(temporary, path)


def changed_ns(found: os.stat_result) -> int:
    """When a file was last written or replaced. On Windows, st_ctime is when it was created."""
    is_windows = sys.platform == "win32"
    return max(found.st_ctime_ns, found.st_mtime_ns) if is_windows else found.st_ctime_ns


def is_closed_pipe(error: OSError) -> bool:
    """Whether a write failed because its reader has gone, which Windows reports as EINVAL."""
    is_windows = sys.platform == "win32"
    return error.errno == errno.EPIPE or (is_windows and error.errno == errno.EINVAL)


@contextlib.contextmanager
def locked(path: Path, *, wait: bool) -> Iterator[None]:
    """A lock that ends with its process. Raises TimeoutError if it is taken and `wait` is false."""
    import filelock

    with filelock.FileLock(path, timeout=-1 if wait else 0):
        yield


def fork_safe_lock() -> threading.Lock:
    """For the life of the process. No child inherits it from a thread that the child lacks."""
    lock = threading.Lock()
    if sys.platform != "win32":
        release = lock.release
        os.register_at_fork(before=lock.acquire, after_in_parent=release, after_in_child=release)
    return lock


def font_folders() -> list[Path]:
    home = Path.home()
    if sys.platform == "win32":
        system = Path(os.environ.get("WINDIR", "C:/Windows"), "Fonts")
        return [system, home / "AppData/Local/Microsoft/Windows/Fonts"]
    if sys.platform == "darwin":
        return [Path("/System/Library/Fonts"), Path("/Library/Fonts"), home / "Library/Fonts"]
    shared = os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share"
    own = [home / ".fonts", home / ".local/share/fonts"]
    return [*(Path(folder, "fonts") for folder in shared.split(":")), *own]
