import errno
import os

import pytest

from tfreel._storage import locate


def test_a_write_that_an_early_sync_lost_keeps_the_file_from_appearing(tmp_path, monkeypatch):
    failures = [OSError(errno.EIO, "lost")]

    def fail_once(descriptor):
        if failures:
            raise failures.pop()

    def write():
        with locate(tmp_path / "shard").writing() as file:
            file.write(bytes(9 << 20))
            file._wait()
            assert not failures

    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(OSError, match="lost"):
        write()
    assert not list(tmp_path.iterdir())
