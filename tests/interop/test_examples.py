import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tfreel

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def fashion(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fashion") / "packed"
    assert tfreel.pack("/usr/share/datasets/fashion-mnist", folder).written == 70_000
    return folder


def start(name, *arguments, **environment):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    )


def lines_of(process):
    output = process.communicate(timeout=400)[0]
    assert process.returncode == 0
    return output.splitlines()


@pytest.mark.parametrize("framework", ["torch", "keras", "jax"])
def test_fashion_mnist_is_learnt(fashion, framework):
    last = lines_of(start(f"fashion_{framework}.py", fashion, OMP_NUM_THREADS="1"))[-1]
    assert float(last.removeprefix("test accuracy: ")) > 0.8


def test_an_interrupted_run_ends_with_the_same_weights(fashion, tmp_path):
    def ranks(checkpoint):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = str(probe.getsockname()[1])
        meeting = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": port,
            "WORLD_SIZE": "2",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }
        return [
            start("resume_distributed.py", fashion, checkpoint, RANK=str(r), **meeting)
            for r in range(2)
        ]

    (expected,) = {lines_of(process)[-1] for process in ranks(tmp_path / "whole.pt")}
    running = ranks(checkpoint := tmp_path / "interrupted.pt")
    while not checkpoint.exists():
        assert running[0].poll() is None
        time.sleep(0.005)
    for process in running:
        process.kill()
        assert "sum of weights" not in process.communicate()[0]
    for lines in map(lines_of, ranks(checkpoint)):
        assert (lines[-2].startswith("resuming at"), lines[-1]) == (True, expected)


def test_the_detector_trains(real_data, tmp_path):
    tfreel.pack(real_data / "annotations/voc-raccoon", tmp_path / "voc")
    losses = [
        float(line.removeprefix("loss: "))
        for line in lines_of(start("detector.py", tmp_path / "voc", OMP_NUM_THREADS="1"))
    ]
    assert len(losses) == 8
    assert np.mean(losses[-3:]) < np.mean(losses[:3])
