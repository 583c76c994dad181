"""Threads, processes, files and memory."""

import gc
import multiprocessing
import os
import subprocess
import sys
import threading

import loky
import numpy as np
import pytest
from support import encoded, picture, run_python, write_records

import tfreel
from tfreel import Loader, _native, _threads
from tfreel.transforms import RandomResizedCrop

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
RESIDENT = "def resident(): return int(open('/proc/self/statm').read().split()[1]) * 4096\n"


def loader_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("tfreel-")]


def test_abandoned_iterators_leave_no_threads(numbers):
    loader = Loader(numbers, 4, shuffle=True, threads=2)
    for _ in range(1000):
        next(iter(loader))
    held = iter(loader)
    next(held)
    assert len(loader_threads()) == 2
    cycle = [held]
    cycle.append(cycle)
    del held, cycle
    gc.collect()
    assert not loader_threads()


@on_linux
def test_ctrl_c_stops_the_threads_and_exit_does_not_wait(pictures_path):
    code = """
import os, signal, sys, threading, tfreel
from tfreel.transforms import Resize
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
data = tfreel.open(sys.argv[1])[[0] * 1_000_000]
loader = tfreel.Loader(data, 8, transform=[Resize((600, 600))], threads=2)
timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
try:
    for step, _ in enumerate(loader):
        if step == 0: timer.start()
except KeyboardInterrupt:
    print([t.name for t in threading.enumerate() if t.name.startswith("tfreel-")])
unfinished = iter(loader); next(unfinished)
"""
    assert run_python(code, pictures_path) == "[]\n"


def test_ctrl_c_while_a_thread_starts_leaves_none(numbers, monkeypatch):
    def interrupt(event):
        raise KeyboardInterrupt

    batches = iter(Loader(numbers, 4, threads=3))
    monkeypatch.setattr(threading.Event, "wait", interrupt)  # where start() waits for its thread
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    assert not loader_threads()


@pytest.mark.parametrize("work", ["list(loader)", "data[0]"])
def test_exit_is_clean_while_a_daemon_thread_reads(pictures_path, work):
    code = f"""
import sys, threading, tfreel
data = tfreel.open(sys.argv[1])
loader, has_read = tfreel.Loader(data, 1), threading.Event()
def read():
    while True:
        {work}
        has_read.set()
for _ in range(4): threading.Thread(target=read, daemon=True).start()
print(has_read.wait())
"""
    assert run_python(code, pictures_path) == "True\n"


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_child_process_reads_after_the_parent_has(pictures, method):
    loader = Loader(pictures, 4, shuffle=True, as_tuple=True, transform=[RandomResizedCrop(8)])
    running = iter(loader)
    expected = next(running)
    with multiprocessing.get_context(method).Pool(1) as pool:
        found = pool.apply_async(list, [loader]).get(60)
    assert np.array_equal(found[0][0], expected[0])
    assert len(list(running)) == len(found) - 1


@on_linux
def test_memory_is_level_over_100_epochs_and_nothing_is_shared(pictures_path):
    code = f"""
import os, sys, tfreel
from tfreel.transforms import RandomResizedCrop
{RESIDENT}
data = tfreel.open(sys.argv[1])
loader = tfreel.Loader(data, 8, shuffle=True, transform=[RandomResizedCrop(128)])
for epoch in range(120):
    for batch in loader:
        assert "/dev/shm" not in open("/proc/self/maps").read() if epoch == 0 else True
    if epoch in (19, 119): print(resident(), len(os.listdir("/proc/self/fd")))
"""
    (early, files), (late, files_later) = (
        map(int, line.split()) for line in run_python(code, pictures_path).splitlines()
    )
    assert late - early < 8 << 20
    assert files == files_later


@on_linux
def test_a_killed_run_leaves_nothing_in_the_way_of_two_new_ones(tmp_path, cache):
    path = write_records(tmp_path / "ids.tfrecord.gz", [{"id": n} for n in range(100)])
    code = """
import os, signal, sys, tfreel
if sys.argv[2] == "killed":  # while it holds the lock on the cache's entry
    sys.addaudithook(lambda event, _: event == "os.rename" and os.kill(os.getpid(), signal.SIGKILL))
print(sum(b["id"].sum() for b in tfreel.Loader(tfreel.open(sys.argv[1]), 8, shuffle=True)))
"""
    assert subprocess.run([sys.executable, "-Bc", code, path, "killed"]).returncode == -9
    assert list(cache.glob("inflated/*.part"))
    runs = _threads.ordered_map(lambda name: run_python(code, path, name), "ab", 2)
    assert list(runs) == ["4950\n", "4950\n"]


@on_linux
def test_a_large_index_takes_eight_bytes_a_record_and_a_fork_copies_none(tmp_path):
    path = tmp_path / "many.tfrecord"
    path.write_bytes(_native.encode_record({"id": 1}) * 2_000_000)
    assert len(tfreel.open(path)) == 2_000_000
    code = f"""
import os, re, sys, loky, tfreel
{RESIDENT}
def private():
    rollup = open("/proc/self/smaps_rollup").read()
    return 1024 * int(re.search(r"Private_Dirty: +(\\d+)", rollup)[1])
list(tfreel.Loader(tfreel.open(sys.argv[2]), 1, shuffle=True))  # which imports all that it needs
before = resident()
data = tfreel.open(sys.argv[1]); data[5]
print(resident() - before, flush=True)
if not os.fork():
    for step, batch in zip(range(40), tfreel.Loader(data, 1024, shuffle=True)): pass
    print(private(), flush=True); os._exit(0)
os.wait()
"""
    small = write_records(tmp_path / "one.tfrecord", [{"id": 1}])
    grown, copied = map(int, run_python(code, path, small).split())
    assert grown < 16 * 2_000_000
    assert copied < 12 << 20


@on_linux
def test_prefetch_is_bounded_in_bytes(tmp_path):
    photo = encoded(picture(0, 3000, 4000), "JPEG")
    path = write_records(tmp_path / "large.tfrecord", [{"image": photo}])
    code = """
import re, sys, time, tfreel
batches = iter(tfreel.Loader(tfreel.open(sys.argv[1])[[0] * 400], 8, shuffle=True, threads=2))
assert next(batches)["image"].shape == (8, 3000, 4000, 3)
while True:  # until the threads have made all that they are allowed to
    before = time.process_time()
    time.sleep(0.3)
    if time.process_time() - before < 0.005:
        break
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""
    assert int(run_python(code, path)) < 900_000  # kB; one batch is 288 MB


@on_linux
def test_5000_shards_with_256_open_files(tmp_path, cache):
    for shard in range(5000):
        (tmp_path / f"{shard:05}.tfrecord").write_bytes(_native.encode_record({"id": shard}))
    code = """
import resource, sys, tfreel
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
loader = tfreel.Loader(tfreel.open(sys.argv[1]), 512, shuffle=True, threads=4)
ids = [i for b in loader for i in b["id"]]
print(sorted(ids) == list(range(5000)))
"""
    assert run_python(code, tmp_path) == "True\n"


@on_linux
def test_a_record_costs_one_plain_read(numbers):
    def reads():
        with open("/proc/self/io") as file:
            return int(dict(line.split(": ") for line in file)["syscr"])

    loader = Loader(numbers[:5000], 100, shuffle=500)
    list(loader)
    before = reads()
    list(loader)
    assert 5000 <= reads() - before < 5100
    with open("/proc/self/maps") as maps:
        assert ".tfrecord" not in maps.read()


def test_threads_respect_a_quota_and_the_hosts_ranks(numbers, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 32)
    monkeypatch.setattr(loky.backend.context, "_cpu_count_cgroup", lambda count: count)
    assert Loader(numbers, 4)._options.threads == 32
    assert Loader(numbers, 4, world_size=8)._options.threads == 4
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert Loader(numbers, 4, world_size=8)._options.threads == 8
    monkeypatch.delenv("LOCAL_WORLD_SIZE")
    monkeypatch.setattr(loky.backend.context, "_cpu_count_cgroup", lambda _: 2)
    assert Loader(numbers, 4)._options.threads == 2


def test_an_iterator_that_outlives_the_modules_ends_in_silence(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [{"id": n} for n in range(99)])
    code = """
import os, sys, tfreel
sys.kept = list(sys.modules.values())
next(batches := iter(tfreel.Loader(tfreel.open(sys.argv[1]), 2)))
os.batches, sys.kept = batches, list(sys.modules.values())
"""
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
