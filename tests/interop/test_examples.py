import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from interop.object_store import free_ports
from painted import painted_scenes

import tfreel

EXAMPLES = Path(__file__).parents[2] / "examples"
# Runs a script, and kills it just as its second checkpoint is about to replace the first.
DOOMED = """
import os, runpy, signal, sys
def watch(event, arguments):
    if event == "os.rename" and str(arguments[1]) == sys.argv[-1] and os.path.exists(sys.argv[-1]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(scope="module")
def fashion(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fashion") / "packed"
    assert tfreel.pack("/usr/share/datasets/fashion-mnist", folder).written == 70_000
    return folder


def start(name, *arguments, runner=(), **environment):
    command = [sys.executable, *runner, EXAMPLES / name, *arguments]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    )


def lines_of(process):
    output = process.communicate(timeout=900)[0]
    assert process.returncode == 0
    return output.splitlines()


def test_the_recipe_trains_as_well_as_torchvisions(fashion):
    shorter = "--epochs=1", "--seeds=1", "--records=10000"
    lines = lines_of(start("fashion_recipe.py", fashion, *shorter, OMP_NUM_THREADS="1"))
    ours, theirs = (float(line.split()[3]) for line in lines)
    assert (min(ours, theirs) > 0.7, abs(ours - theirs) < 0.03) == (True, True)


@pytest.mark.parametrize("framework", ["torch", "keras", "jax"])
def test_fashion_mnist_is_learnt(fashion, framework):
    last = lines_of(start(f"fashion_{framework}.py", fashion, OMP_NUM_THREADS="1"))[-1]
    assert float(last.removeprefix("test accuracy: ")) > 0.8


def test_an_interrupted_run_ends_with_the_same_weights(fashion, tmp_path):
    def ranks(checkpoint, **options):
        meeting = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(free_ports(1)[0]),
            "WORLD_SIZE": "2",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }
        return [
            start("resume_distributed.py", fashion, checkpoint, RANK=str(r), **meeting, **options)
            for r in range(2)
        ]

    (expected,) = {lines_of(process)[-1] for process in ranks(tmp_path / "whole.pt")}
    running = ranks(checkpoint := tmp_path / "interrupted.pt", runner=["-c", DOOMED])
    assert running[0].wait(900) == -signal.SIGKILL
    for process in running:
        process.kill()
        assert "sum of weights" not in process.communicate()[0]
    for lines in map(lines_of, ranks(checkpoint)):
        assert (lines[-2].startswith("resuming at"), lines[-1]) == (True, expected)


@pytest.mark.parametrize("task", ["masks", "keypoints"])
def test_the_r_cnns_train(tmp_path, task):
    tfreel.pack(painted_scenes(4, height=64, width=80), tmp_path / "scenes")
    points = {"keypoints": ["--pairs", "0,1"]}.get(task, [])
    started = start(
        "r_cnn.py", tmp_path / "scenes", task, "--size", "64", *points, OMP_NUM_THREADS="1"
    )
    losses = [float(line.removeprefix("loss: ")) for line in lines_of(started)]
    assert len(losses) == 10
    assert np.mean(losses[-3:]) < np.mean(losses[:3])


def test_the_detector_trains(real_data, tmp_path):
    tfreel.pack(real_data / "annotations/voc-raccoon", tmp_path / "voc")
    losses = [
        float(line.removeprefix("loss: "))
        for line in lines_of(start("detector.py", tmp_path / "voc", OMP_NUM_THREADS="1"))
    ]
    assert len(losses) == 8
    assert np.mean(losses[-3:]) < np.mean(losses[:3])
