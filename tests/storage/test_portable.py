"""The branches for Windows and macOS, with those systems' documented failures put in by hand."""

import errno
import os
from types import SimpleNamespace

import pytest

from tfreel._storage import locate, portable


@pytest.fixture
def system(monkeypatch):
    return lambda name: monkeypatch.setattr(portable, "sys", SimpleNamespace(platform=name))


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def test_windows_moves_an_open_file_aside(system, monkeypatch, tmp_path):
    system("win32")
    (tmp_path / "shard").write_bytes(b"old")
    monkeypatch.setattr(os, "replace", failing(errno.EACCES))
    locate(tmp_path / "shard").write(b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"shard": b"new"}
    with pytest.raises(FileNotFoundError):
        portable.replace_file(tmp_path / "absent", tmp_path / "shard")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"shard": b"new"}


def test_macos_flushes_the_drive_wherever_the_file_system_can(system, monkeypatch):
    fcntl = pytest.importorskip("fcntl", reason="Windows lacks fcntl")
    system("darwin")
    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    for control in (lambda _, command: calls.append(command), failing(errno.ENOTSUP)):
        monkeypatch.setattr(fcntl, "fcntl", control)
        portable.sync_file(9)
    assert calls == [51, "fsync"]
    monkeypatch.setattr(fcntl, "fcntl", failing(errno.EIO))
    with pytest.raises(OSError, match="Input/output"):
        portable.sync_file(9)


@pytest.mark.parametrize(("name", "is_windows"), [("win32", True), ("linux", False)])
def test_a_closed_pipe_and_a_change_time(system, name, is_windows):
    system(name)
    assert portable.is_closed_pipe(OSError(errno.EINVAL, "")) == is_windows
    assert portable.changed_ns(SimpleNamespace(st_ctime_ns=1, st_mtime_ns=2)) == 1 + is_windows
