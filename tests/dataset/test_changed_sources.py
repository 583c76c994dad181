"""A source that changes, or outlives its process, while it is read in place."""

import contextlib
import gc
import os
import pickle
import signal
import sys

import pytest
from flat_files import _own_folder, picture, python, write, write_tar  # noqa: F401
from PIL import Image
from support import windows_lacks

import tfreel

posix = windows_lacks("fork, POSIX signals and setrlimit")


def test_a_tar_that_is_replaced_while_open_does_not_give_new_images_the_old_labels():
    write_tar("000000.tar", [0, 1] * 5)
    data = tfreel.open("000000.tar")
    write_tar("new.tar", [1, 0] * 5)
    os.replace("new.tar", "000000.tar")
    with contextlib.suppress(tfreel.DataError):
        wrong = [n for n, s in enumerate(data) if s["image"][0, 0, 0] != 255 * s["label"]]
        assert not wrong


@posix
def test_a_compressed_tar_can_still_be_read_after_a_forked_child_has_ended():
    write_tar("000000.tar.gz", [0, 1] * 5, "w:gz")
    result = python(
        "import os, sys, tfreel\n"
        "data = tfreel.open('000000.tar.gz')\n"
        "if not os.fork(): sys.exit()\n"
        "os.wait()\n"
        "print(len(list(data)))"
    )
    assert result.stdout.strip() == "10", result.stderr[-250:]


def test_a_pickled_compressed_tar_outlives_its_original():
    write_tar("000000.tar.gz", [0, 1] * 5, "w:gz")
    stored = pickle.dumps(tfreel.open("000000.tar.gz"))
    gc.collect()
    assert len(list(pickle.loads(stored))) == 10


@pytest.mark.parametrize("kind", ["BMP", "WEBP"])
def test_a_changed_image_is_read_anew_also_if_it_had_to_be_converted(tmp_path, kind):
    paths = [tmp_path / "photos" / name / f"1.{kind.lower()}" for name in ("a", "b")]
    for path in paths:
        write(path, picture(0, kind=kind))
    data = tfreel.open("photos")
    data[0]
    write(paths[0], picture(255, 24, kind))
    with contextlib.suppress(tfreel.DataError):
        assert data[0]["image"].shape == (24, 24, 3)


def test_a_changed_mask_is_read_anew(tmp_path):
    image, mask = tmp_path / "scenes/images/1.png", tmp_path / "scenes/masks/1.png"
    for path in (image, mask):
        write(path, picture(0))
    Image.new("L", (16, 16), 1).save(mask)
    data = tfreel.open("scenes/images", masks="scenes/masks")
    data[0]
    Image.new("L", (16, 16), 2).save(mask)
    with contextlib.suppress(tfreel.DataError):
        assert data[0]["mask"].max() == 2


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_killed_pack_and_its_rerun_leave_no_copy_of_the_images_behind(tmp_path, name):
    write_tar("000000.tar.gz", [0, 1] * 5, "w:gz")
    call = "import os, tfreel; tfreel.pack('000000.tar.gz', 'packed', progress={})"
    kill = f"lambda *_: os.kill(os.getpid(), {int(getattr(signal, name))})"
    assert python(call.format(kill)).returncode
    assert not python(call.format(None)).returncode
    assert not os.listdir(tmp_path / "temporary")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_lack_of_memory_is_not_blamed_on_the_parquet_file():
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = arrow.table({"image": [picture(0) + bytes(200 << 20)], "label": [0]})
    parquet.write_table(table, "a.parquet", compression="zstd", write_statistics=False)
    parquet.write_table(arrow.table({"image": [picture(0)], "label": [0]}), "small.parquet")
    result = python(
        "import os; os.environ['ARROW_DEFAULT_MEMORY_POOL'] = 'system'\n"
        "import resource, tfreel\n"
        "tfreel.pack('small.parquet', 'small')\n"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20),) * 2)\n"
        "tfreel.pack('a.parquet', 'packed')"
    )
    assert "Download it again" not in result.stderr, result.stderr[-150:]
