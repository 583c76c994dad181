"""Kills, interrupts and starves real packs, and runs them again."""

import json
import shutil

import pytest
from support import class_folders, contents, picture, run_python, save, windows_lacks

import tfreel

# Forks one pack for each n, which gets a signal at its n-th change to the file system.
SWEEP = """
import json, os, shutil, signal, sys, tfreel
import filelock, PIL.Image, PIL.PngImagePlugin, PIL.JpegImagePlugin
source, before, out, name, options, stop = *sys.argv[1:5], *map(json.loads, sys.argv[5:])
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
tfreel.pack(source, f"{out}-warm", threads=1)
os.fsync = lambda descriptor: None  # it guards against power cuts, not against kills
for n in range(1, 1000):
    shutil.copytree(before, f"{out}/{n}")
    if not os.fork():
        left = [n]
        def count(event, arguments):
            if event in ("os.rename", "os.remove", "os.rmdir"):
                left[0] -= 1
                if not left[0]:
                    os.kill(os.getpid(), signal.Signals[stop])
        sys.addaudithook(count)
        try:
            tfreel.pack(source, f"{out}/{n}/{name}", threads=1, **options)
        finally:
            os._exit(0 if left[0] > 0 else 1)
    if not os.wait()[1]:
        break
print(n)
"""


def records(path):
    data = tfreel.open(path, split="all")
    return [data.payload(i) for i in range(len(data))]


@pytest.mark.parametrize(
    ("name", "options", "stop"),
    [
        ("set", {"shards": 2}, "SIGKILL"),
        ("set", {"shards": 2, "overwrite": True}, "SIGKILL"),
        ("set", {"append": True}, "SIGKILL"),
        ("one.tfrecord", {}, "SIGKILL"),
        ("one.tfrecord", {"overwrite": True}, "SIGKILL"),
        ("set", {"overwrite": True}, "SIGINT"),
    ],
)
@windows_lacks("fork")
def test_a_pack_stopped_at_any_step_is_whole_or_unfinished_and_resumes(
    tmp_path, name, options, stop
):
    source, before = class_folders(tmp_path / "source", extension="jpg"), tmp_path / "before"
    before.mkdir()
    old = None
    if "overwrite" in options or "append" in options:
        tfreel.pack(source, before / name, shards=3 if name == "set" else None)
        old = records(before / name)
    save(source / "bird/new.jpg", picture(77))
    save(source / "bird/broken.jpg", b"no image")
    shutil.copytree(before, tmp_path / "calm")
    tfreel.pack(source, tmp_path / "calm" / name, **options)
    new, expected = records(tmp_path / "calm" / name), contents(tmp_path / "calm")

    arguments = source, before, tmp_path / "out", name, json.dumps(options), json.dumps(stop)
    steps = int(run_python(SWEEP, *arguments))
    assert steps > 15
    seen = set()
    for step in range(1, steps):
        folder = tmp_path / "out" / str(step)
        try:
            state = {repr(old): "old", repr(new): "new"}[repr(records(folder / name))]
        except tfreel.Error as error:
            state = "unfinished" if "unfinished" in str(error) else "absent"
        assert state != "absent" or (old is None and not seen - {"absent"}), step
        seen.add(state)
        try:
            tfreel.pack(source, folder / name, **options)
        except tfreel.Error as error:
            assert (state, "already exists" in str(error)) == ("new", True), step  # noqa: PT017
        assert contents(folder) == expected, step
    assert {"new", "old" if old else "unfinished"} <= seen


def test_resuming_keeps_the_finished_shards(tmp_path):
    source = class_folders(tmp_path / "source", each=6)

    def interrupt(done, total):
        if done > 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tfreel.pack(source, tmp_path / "set", shards=3, progress=interrupt)
    calls = []
    tfreel.pack(source, tmp_path / "set", shards=3, progress=lambda *call: calls.append(call))
    assert (calls[0], calls[-1]) == ((8, 12), (12, 12))


@pytest.mark.parametrize("change", ["file", "option", "strict"])
def test_work_for_another_command_is_not_reused(tmp_path, change):
    source = class_folders(tmp_path / "source", each=6)
    save(source / "cat/0.png", b"no image")
    options = {"shards": 3, "shuffle": False}

    def interrupt(done, total):
        if done > 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tfreel.pack(source, tmp_path / "set", progress=interrupt, **options)
    if change == "strict":
        with pytest.raises(tfreel.Error, match=r"cat/0\.png"):
            tfreel.pack(source, tmp_path / "set", strict=True, **options)
        return
    if change == "file":
        save(source / "cat/1.png", picture(99, 30, 30))
    else:
        options["size"] = 8
    tfreel.pack(source, tmp_path / "set", **options)
    tfreel.pack(source, tmp_path / "calm", **options)
    assert contents(tmp_path / "set") == contents(tmp_path / "calm")


@pytest.mark.parametrize("limit", [0, 1000, 3000])  # the plan, a shard, the commit
@windows_lacks("setrlimit")
def test_a_full_disk_keeps_the_old_data_and_resumes(tmp_path, limit):
    source = class_folders(tmp_path / "source", each=2)
    tfreel.pack(source, tmp_path / "set", size=4)
    old = records(tmp_path / "set")
    code = """
import resource, sys, tfreel
def fill(*_):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]), resource.RLIM_INFINITY))
if sys.argv[3] == "0":
    sys.addaudithook(lambda event, a: event == "os.mkdir" and "pending" in str(a[0]) and fill())
try:
    tfreel.pack(sys.argv[1], sys.argv[2], shards=4, overwrite=True, progress=fill)
except tfreel.Error as error:
    print(error)
"""
    assert "the same command resumes" in run_python(code, source, tmp_path / "set", limit)
    assert records(tmp_path / "set") == old
    tfreel.pack(source, tmp_path / "set", shards=4, overwrite=True)
    tfreel.pack(source, tmp_path / "calm", shards=4)
    assert contents(tmp_path / "set") == contents(tmp_path / "calm")


@pytest.mark.parametrize("name", ["set", "one.tfrecord"])
def test_a_second_pack_to_the_same_place_is_refused(tmp_path, name):
    source, refusals = class_folders(tmp_path / "source"), []

    def intrude(done, total):
        with pytest.raises(tfreel.Error, match="Another pack") as caught:
            tfreel.pack(source, tmp_path / name, size=4, overwrite=True)
        refusals.append(caught)

    tfreel.pack(source, tmp_path / name, progress=intrude)
    assert refusals
    assert tfreel.open(tmp_path / name)[0]["image"].shape == (24, 32, 3)
