"""A real two-node Ray cluster on this machine."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import class_folders, contents, save

import tfreel
from tfreel import transforms as T
from tfreel._sources.picture_survey import SURVEYED

EXAMPLES = Path(__file__).parents[2] / "examples"
OPTIONS = {"shards": 24, "size": 300, "split": "train=0.8,val=0.2"}


@pytest.fixture(scope="module")
def cluster(only_loopback, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    # Without this file, Ray asks three clouds' metadata services where it is.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        from ray.cluster_utils import Cluster

        node = {
            "num_cpus": 1,
            "num_gpus": 0,
            "resources": {"TPU": 0},
            "object_store_memory": 100 << 20,
        }
        cluster = Cluster(True, head_node_args={**node, "include_dashboard": False})
        cluster.grow = lambda: cluster.add_node(**node)
        yield cluster
        cluster.shutdown()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = class_folders(
        tmp_path_factory.mktemp("in"), each=120, extension="png", height=400, width=400
    )
    save(folder / "cat/broken.jpg", b"not an image")
    return folder


@pytest.fixture(scope="module")
def expected(source, tmp_path_factory):
    tfreel.pack(source, folder := tmp_path_factory.mktemp("out") / "local", **OPTIONS)
    return contents(folder)


def start(cluster, source, dest, *, pauses=False):
    """The driver fails if it opens more than the sample that tells what the images are.

    If it `pauses`, it waits for its input to end once a sixth is done. Its workers go on.
    """
    code = f"""
import os, sys, tfreel
opened = set()
def watch(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".png"): opened.add(arguments[0])
    if len(opened) > {SURVEYED + 20}: os._exit(9)
sys.addaudithook(watch)
def pause(done, total):
    if {pauses} and done >= total / 6 and not sys.stdin.closed:
        print("paused", flush=True)
        with sys.stdin: sys.stdin.read()
tfreel.pack(sys.argv[1], sys.argv[2], ray=sys.argv[3], progress=pause, **{OPTIONS!r})
"""
    command = [sys.executable, "-c", code, source, dest, cluster.address]
    pipe = subprocess.PIPE if pauses else None
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)


def finished_shards(driver, dest):
    assert "paused\n" in driver.stdout
    receipts = list(dest.glob(".tfreel/pending/*/*.receipt"))
    assert 4 <= len(receipts) < 20
    return {path.stem: path.with_suffix("").stat().st_ino for path in receipts}


def test_a_killed_node_costs_only_time(cluster, source, expected, tmp_path):
    node = cluster.grow()
    driver = start(cluster, source, tmp_path / "out", pauses=True)
    finished_shards(driver, tmp_path / "out")
    cluster.remove_node(node, allow_graceful=False)
    driver.communicate(timeout=900)
    assert driver.returncode == 0
    assert contents(tmp_path / "out") == expected


def test_a_killed_driver_loses_only_unfinished_shards(cluster, source, expected, tmp_path):
    cluster.grow()
    driver = start(cluster, source, dest := tmp_path / "out", pauses=True)
    finished = finished_shards(driver, dest)
    driver.kill()
    driver.communicate()
    with pytest.raises(tfreel.DataError, match="unfinished"):
        tfreel.open(dest, "train")
    assert start(cluster, source, dest).wait(900) == 0
    assert contents(dest) == expected
    assert {name: os.stat(dest / name).st_ino for name in finished} == finished


def test_the_example_computes_a_column_with_every_record_once(cluster, source, tmp_path):
    tfreel.pack(source, tmp_path / "set", size=64, shards=3)
    node = cluster.grow()
    code = """
import sys, numpy, ray, tfreel
ray.init(sys.argv[1], runtime_env={"env_vars": {"PYTHONPATH": sys.path[0]}})
from ray_columns import embeddings
numpy.save(sys.argv[3], embeddings(tfreel.open(sys.argv[2]), 1, 50))
""".replace("sys.path[0]", repr(str(EXAMPLES)))
    arguments = [cluster.address, tmp_path / "set", tmp_path / "out.npy"]
    subprocess.run([sys.executable, "-c", code, *arguments], cwd=EXAMPLES, check=True, timeout=600)
    cluster.remove_node(node)
    data = tfreel.open(tmp_path / "set").with_columns(embedding=np.load(tmp_path / "out.npy"))
    for batch in tfreel.Loader(
        data, 32, shuffle=True, transform=[T.Resize(256), T.CenterCrop(224)]
    ):
        means = batch["image"].mean(axis=(1, 2), dtype=np.float32)
        assert np.allclose(batch["embedding"], means)
