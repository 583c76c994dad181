"""Files of one grey level, in a folder that has its own cache and temporary folder."""

import io
import subprocess
import sys
import tarfile
import tracemalloc

import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFREEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    (tmp_path / "temporary").mkdir()


def picture(level, side=16, kind="PNG"):
    file = io.BytesIO()
    Image.new("RGB", (side, side), (level,) * 3).save(file, kind)
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_tar(path, classes, mode="w"):
    """An image of class 0 is black, and one of class 1 is white."""
    with tarfile.open(path, mode) as tar:
        for number, label in enumerate(classes):
            members = {"bmp": picture(255 * label, kind="BMP"), "cls": b"%d" % label}
            for ending, content in members.items():
                member = tarfile.TarInfo(f"{number:06}.{ending}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))


def python(code, timeout=120):
    command = [sys.executable, "-B", "-c", code]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
