"""Exports that are cut short, odd names, and the cost of many masks."""

import json
import os
import subprocess
import sys

import pytest
from flat_files import _own_folder, peak_bytes, picture, python, write, write_tar  # noqa: F401
from support import python_calls, windows_lacks, words_of

import tfreel

posix = windows_lacks("fork, POSIX signals and setrlimit")


def write_coco(folder, side, outlines):
    """One image, with an object for each list of polygons."""
    write(folder / "a.png", picture(0, side))
    shared = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 10, 10]}
    content = {
        "images": [{"id": 1, "file_name": "a.png", "height": side, "width": side}],
        "categories": [{"id": 1, "name": "cell"}],
        "annotations": [shared | {"id": n, "segmentation": own} for n, own in enumerate(outlines)],
    }
    write(folder / "instances.json", json.dumps(content))


def interrupted_export(to):
    """Stops as Ctrl-C would, when 30 of the 40 records are done."""
    boxes = to in ("coco", "yolo")
    rows = [
        {"image": picture(n), "split": "train" if n < 20 else "val"}
        | ({"boxes": [[1, 1, 9, 9]], "box_labels": [name]} if boxes else {"label": name})
        for n, name in enumerate("ab" * 20)
    ]
    tfreel.pack(rows, "packed")

    def progress(done, total):
        if done == 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tfreel.unpack("packed", "export", to=to, progress=progress)


@pytest.mark.parametrize("to", ["list", "folders", "coco", "yolo", "webdataset", "parquet"])
def test_an_export_that_was_cut_short_is_not_taken_for_a_whole_one(to):
    if to == "parquet":
        pytest.importorskip("pyarrow")
    interrupted_export(to)
    with pytest.raises(tfreel.Error):
        tfreel.open("export", split="all")


def test_an_export_that_was_cut_short_can_be_run_again():
    interrupted_export("folders")
    assert tfreel.unpack("packed", "export", to="folders").written == 40


def test_a_class_name_with_a_tab_comes_back_from_yolo():
    tfreel.pack([{"image": picture(0), "boxes": [[1, 1, 9, 9]], "box_labels": ["a\tb"]}], "packed")
    tfreel.unpack("packed", "export", to="yolo")
    assert tfreel.pack("export", "again").classes[1:] == ["a\tb"]


def test_the_command_that_unpack_prints_gives_the_classes_back():
    name = "size>=10"
    tfreel.pack([{"image": picture(0), "label": own} for own in (name, "van")], "packed")
    printed = str(tfreel.unpack("packed", "export", to="folders")).splitlines()[-1]
    command = [sys.executable, "-B", "-m", *words_of(printed)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert tfreel.open("DEST").classes == [name, "van"]


def test_cvat_masks_do_not_each_take_the_memory_of_the_whole_image(tmp_path):
    side, count = 1000, 100
    masks = "".join(
        f'<mask label="cell" rle="0,16" left="{5 * n}" top="5" width="4" height="4"/>'
        for n in range(count)
    )
    image = f'<image name="a.png" height="{side}" width="{side}">{masks}</image>'
    write(tmp_path / "task" / "a.png", picture(0, side))
    write(tmp_path / "task" / "annotations.xml", f"<annotations>{image}</annotations>")
    assert peak_bytes(lambda: tfreel.pack("task", "packed")) < count * side**2 / 2


@pytest.mark.parametrize("to", ["yolo", "webdataset", "coco"])
def test_an_export_does_not_hold_all_the_masks_of_an_image_at_full_size(tmp_path, to):
    side, count = 1000, 100
    write_coco(tmp_path / "coco", side, [[[1, 1, 11, 1, 11, 11]]] * count)
    tfreel.pack("coco", "packed")
    assert peak_bytes(lambda: tfreel.unpack("packed", "export", to=to)) < count * side**2 / 2


@posix
def test_a_full_temporary_folder_gives_a_message_and_no_traceback():
    write_tar("000000.tar", [0, 1] * 200)
    result = python(
        "import resource, runpy, sys\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))\n"
        "sys.argv = ['tfreel', 'pack', '000000.tar', 'packed']\n"
        "runpy.run_module('tfreel', run_name='__main__')"
    )
    assert result.returncode == 1
    assert "Traceback" not in result.stderr


def test_an_export_that_was_killed_is_refused_and_can_be_run_again():
    tfreel.pack([{"image": picture(n), "label": "ab"[n % 2]} for n in range(40)], "packed")
    python(
        "import os, tfreel\n"
        "tfreel.unpack('packed', 'export', progress=lambda done, _: done == 30 and os._exit(9))"
    )
    with pytest.raises(tfreel.DataError, match="unfinished"):
        tfreel.open("export")
    assert all(name.startswith(".") for name in os.listdir("export"))
    assert tfreel.unpack("packed", "export").written == len(tfreel.open("export")) == 40


def test_points_and_flags_take_linear_time(tmp_path):
    def points(count):
        shapes = [
            {"label": "p", "shape_type": "point", "points": [[n % 16, 1]]} for n in range(count)
        ]
        write(tmp_path / f"p{count}/a.png", picture(0))
        write(tmp_path / f"p{count}/a.json", json.dumps({"shapes": shapes}))
        return python_calls(lambda: tfreel.pack(f"p{count}", "out", dry_run=True, threads=1))

    def flags(count):
        write(tmp_path / f"f{count}/a.png", picture(0))
        rows = ["image" + "".join(f",c{n}" for n in range(count)), "a.png,1" + ",0" * (count - 1)]
        write(tmp_path / f"f{count}/list.csv", "\n".join([rows[0], *rows[1:] * 5]))
        return python_calls(
            lambda: tfreel.pack(f"f{count}/list.csv", "out", dry_run=True, threads=1)
        )

    for work in (points, flags):
        work(5)
        assert work(400) < 5 * work(100)


@pytest.mark.parametrize("key", ["train", "kpt_shape"])
def test_aliases_in_yaml_are_not_written_out(tmp_path, key):
    lines = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}' if n else 'x'] * 9)}]" for n in range(12)]
    write(tmp_path / "set/data.yaml", "\n".join([*lines, "names: [a]", f"{key}: *l11"]))
    write(tmp_path / "set/images/a.png", picture(0))
    write(tmp_path / "set/labels/a.txt", "0 0.5 0.5 0.2 0.2")
    code = "import tfreel\ntry: tfreel.pack('set', 'out')\nexcept tfreel.DataError: "
    code += f"assert {key == 'kpt_shape'}"
    assert python(code, timeout=60).returncode == 0
