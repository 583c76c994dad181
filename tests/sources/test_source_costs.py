"""Reading a source costs no more than its size asks."""

import contextlib
import json
import sys
import threading

import pytest
from flat_files import _own_folder, peak_bytes, picture, write  # noqa: F401

import tfreel


def python_calls(action):
    """A measure of work that does not depend on the clock."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    threading.setprofile(count)
    sys.setprofile(count)
    try:
        action()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return calls


def test_a_table_with_a_column_for_each_class_is_read_in_linear_time(tmp_path):
    for row in range(10):
        write(tmp_path / f"{row}.png", picture(row))

    def work(count):
        lines = [",".join(["image", *(f"tag{n}" for n in range(count))])]
        lines += [
            ",".join([f"{row}.png", *(str((row + n) % 2) for n in range(count))])
            for row in range(10)
        ]
        write(tmp_path / "tags.csv", "\n".join(lines))
        return python_calls(lambda: tfreel.pack("tags.csv", "packed", dry_run=True))

    work(4)  # imports are not counted
    assert work(200) < 6 * work(50)


def test_labelme_points_are_read_in_linear_time(tmp_path):

    def work(count):
        shapes = [
            {"label": "head", "shape_type": "point", "points": [[1 + n % 60, 1 + n // 60]]}
            for n in range(count)
        ]
        content = {"shapes": shapes, "imagePath": "a.png", "imageHeight": 64, "imageWidth": 64}
        write(tmp_path / str(count) / "a.png", picture(0, 64))
        write(tmp_path / str(count) / "a.json", json.dumps(content))
        return python_calls(lambda: tfreel.pack(str(count), f"packed{count}"))

    work(2)  # imports are not counted
    assert work(400) < 6 * work(100)


@pytest.mark.parametrize("key", ["train", "kpt_shape"])
def test_nested_aliases_in_data_yaml_are_not_written_out(tmp_path, key):
    lines = [f"a0: &a0 {'x' * 1000}"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 6)]
    settings = {"names": "[cat]", "train": "images"} | {key: "[*a5]"}
    lines += [f"{name}: {value}" for name, value in settings.items()]
    write(tmp_path / "yolo/data.yaml", "\n".join(lines))
    write(tmp_path / "yolo/images/a.png", picture(0))
    write(tmp_path / "yolo/labels/a.txt", "0 0.5 0.5 0.2 0.2\n")

    def pack():
        with contextlib.suppress(tfreel.Error):
            tfreel.pack("yolo", "packed")

    assert peak_bytes(pack) < 20e6
