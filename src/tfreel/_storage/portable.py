"""Every call that differs between operating systems."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path


def sync_folder(folder: Path) -> None:
    """Makes renames in the folder survive a power cut. Windows cannot, and need not."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # some network file systems refuse
                os.fsync(descriptor)
        finally:
            os.close(descriptor)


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
    os.replace(temporary, path)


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
