"""Small inputs that many tests build."""

import ctypes
import io
import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfreel


def picture(seed=0, height=24, width=32, channels=3):
    """Smooth like a photograph, and different for each seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 5, channels), np.uint8)
    image = Image.fromarray(coarse[..., 0] if channels == 1 else coarse)
    return np.atleast_3d(np.array(image.resize((width, height), Image.Resampling.BICUBIC)))


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    is_grey = pixels.ndim == 3 and pixels.shape[2] == 1
    Image.fromarray(pixels[..., 0] if is_grey else pixels).save(file, kind, **options)
    return file.getvalue()


def save(path, content):
    """Bytes, text or pixels; pixels take the format of the extension."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = encoded(content, Image.registered_extensions()[path.suffix.lower()])
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def class_folders(root, classes=("cat", "dog"), each=3, extension="png", **size):
    for number, name in enumerate(classes):
        for i in range(each):
            save(Path(root, name, f"{i}.{extension}"), picture(1000 * number + i, **size))
    return Path(root)


def write_records(path, records, **options):
    with tfreel.Writer(path, **options) as writer:
        for record in records:
            writer.write(record)
    return path


def flip_bit(path, offset, bit=0):
    data = bytearray(Path(path).read_bytes())
    data[offset] ^= 1 << bit
    Path(path).write_bytes(data)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def marked_arrays(mark, count=40):
    """Records of one size, to pack. Every image begins with `mark`."""
    pixels = np.random.default_rng(mark).integers(0, 256, (count, 8, 8, 3), np.uint8)
    pixels[:, 0, 0, 0] = mark
    return {"x": pixels, "y": np.arange(count) % 4}


def numbered_samples(count, side=4):
    """Each image is filled with its own number."""
    return [{"image": np.full((side, side, 3), i, np.uint8), "label": i % 2} for i in range(count)]


def python_calls(action):
    """A measure of work that does not depend on the clock."""
    calls = []

    def count(frame, event, argument):
        if event == "call":
            calls.append(None)

    threading.setprofile(count)
    sys.setprofile(count)
    try:
        action()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return len(calls)


def run_cli(*arguments, **options):
    command = [sys.executable, "-m", "tfreel", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def words_of(command):
    """Splits a command that tfreel has printed, as this system's shell would."""
    if os.name != "nt":
        return shlex.split(command)
    return [word.strip('"') for word in shlex.split(command, posix=False)]


def windows_lacks(call):
    return pytest.mark.skipif(os.name == "nt", reason=f"Windows lacks {call}")


def wine_lacks(feature):
    is_wine = os.name == "nt" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")
    return pytest.mark.skipif(is_wine, reason=f"Wine 8 lacks {feature}")
