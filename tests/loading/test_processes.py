"""Python steps in worker processes, and leaving a pass whatever its step does."""

import os
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support import run_python

import tfreel
from tfreel import Loader
from tfreel import transforms as T

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
CROP = T.RandomResizedCrop(8)


def children():
    files = Path("/proc/self/task").glob("*/children") if sys.platform == "linux" else ()
    return {child for file in files for child in file.read_text().split()}


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = children()
    yield
    assert children() <= before


def noisy(sample, rng):
    return sample | {"noise": rng.random()}


def test_processes_give_the_batches_of_threads(pictures, capfd):
    amount = 3

    def brighter(sample, rng):
        print("a step may print")
        sample["image"] += amount
        return sample | {"process": os.getpid()}

    data = pictures.map(lambda sample: sample | {"twice": 2 * sample["label"]})
    steps = [
        CROP,
        brighter,
        T.ColorJitter(0.4),
        T.RandomApply([noisy], 1),
        T.Normalize(),
        T.MixUp(),
    ]
    here, there = (
        list(Loader(data, 5, shuffle=True, transform=steps, processes=n)) for n in (0, 2)
    )
    own, workers = ({p for b in batches for p in b.pop("process")} for batches in (here, there))
    np.testing.assert_equal(there, here)
    assert (own, len(workers - own)) == ({os.getpid()}, 2)
    assert capfd.readouterr().err.count("a step may print") == 23


def test_a_script_needs_no_guard_and_may_have_chosen_spawn(pictures_path):
    code = """
import multiprocessing, sys, tfreel
multiprocessing.set_start_method("spawn")
class Tag:
    def __call__(self, sample, rng): return {"tag": sample["label"] + OFFSET}
OFFSET = 10
loader = tfreel.Loader(tfreel.open(sys.argv[1])[:3], 3, transform=[Tag()], processes=1)
print([batch["tag"].tolist() for batch in loader])
"""
    assert run_python(code, pictures_path) == "[[10, 11, 12]]\n"


def test_a_workers_exception_names_its_record_and_its_line(pictures):
    def fussy(sample, rng):
        return {}[sample["filename"]] if sample["filename"] == "13.x" else sample

    seen = []
    with pytest.raises(tfreel.Error, match=r"record 13.*KeyError: '13.x'") as caught:
        seen.extend(Loader(pictures, 6, transform=[CROP, fussy], processes=2))
    assert len(seen) == 2
    assert "in fussy" in caught.value.__cause__.__notes__[0]


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (lambda: os._exit(3), "exit status 3"),
        (lambda: os.kill(os.getpid(), 9), "exit status 9" if os.name == "nt" else "Killed"),
    ],
)
def test_a_death_is_reported_while_another_worker_never_returns(pictures, ending, message):
    def step(sample, rng):
        return time.sleep(1000) if sample["filename"] == "0.x" else ending()

    with pytest.raises(tfreel.Error, match=f"worker process died \\({message}"):
        list(Loader(pictures[:2], 2, transform=[step], processes=2))


def test_a_step_that_cannot_be_sent_is_explained(pictures):
    lock = threading.Lock()
    with pytest.raises(tfreel.UsageError, match="cannot be sent to a worker"):
        list(Loader(pictures, 4, transform=[lambda s, rng: lock and s], processes=1))


@pytest.mark.parametrize("processes", [0, 2])
@pytest.mark.parametrize("leave", ["break", "timer.start()"])
@on_linux
def test_leaving_does_not_wait_for_a_step_that_never_returns(pictures_path, processes, leave):
    code = f"""
import glob, os, signal, sys, threading, time, tfreel
signal.signal(signal.SIGINT, signal.default_int_handler)
def step(sample, rng):
    if sample["filename"] != "0.x": time.sleep(1e6)
    return sample
data = tfreel.open(sys.argv[1])[[0] + [1] * 20]
timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
options = dict(transform=[step], processes={processes}, threads=1, prefetch=1)
try:
    for batch in tfreel.Loader(data, 1, **options):
        {leave}
except KeyboardInterrupt:
    pass
print(set(open(path).read() for path in glob.glob("/proc/self/task/*/children")))
"""
    assert run_python(code, pictures_path) == "{''}\n"
