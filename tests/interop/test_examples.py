import itertools
import os
import shutil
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


def losses_of(*arguments):
    lines = lines_of(start(*arguments, OMP_NUM_THREADS="1"))
    return [float(line.removeprefix("loss: ")) for line in lines]


def test_the_unet_trains(tmp_path):
    def painted(scene):
        layers = zip(scene["masks"], itertools.count(1))
        return {"image": scene["image"], "mask": sum(mask * label for mask, label in layers)}

    tfreel.pack(map(painted, painted_scenes(16, height=56)), tmp_path / "scenes")
    losses = losses_of("unet.py", tmp_path / "scenes", "4")
    assert np.mean(losses[-3:]) < np.mean(losses[:3]) / 3


def test_the_super_resolution_net_trains(real_data, tmp_path):
    from PIL import Image

    rows = ["low,high"]
    for n, path in enumerate(sorted(real_data.glob("photos/*"))[:16]):
        photo = Image.open(path).convert("RGB").resize((128, 96))
        photo.save(tmp_path / f"high-{n}.png")
        photo.reduce(4).save(tmp_path / f"low-{n}.png")
        rows.append(f"low-{n}.png,high-{n}.png")
    (tmp_path / "sizes.csv").write_text("\n".join(rows))
    tfreel.pack(tmp_path / "sizes.csv", tmp_path / "pairs", columns="low:image,high:image")
    losses = losses_of("super_resolution.py", tmp_path / "pairs")
    assert np.mean(losses[-3:]) < np.mean(losses[:3]) * 0.6


def test_the_detector_trains(real_data, tmp_path):
    tfreel.pack(real_data / "annotations/voc-raccoon", tmp_path / "voc")
    losses = losses_of("detector.py", tmp_path / "voc")
    assert len(losses) == 8
    assert np.mean(losses[-3:]) < np.mean(losses[:3])


def test_a_vit_is_trained_resumed_and_evaluated_on_two_ranks(real_data, tmp_path):
    import transformers
    from PIL import Image
    from safetensors.numpy import load_file

    for number, path in enumerate(sorted(real_data.glob("photos/*"))[:121]):
        name, mode = [("colour", "RGB"), ("grey", "L")][number % 2]
        folder = tmp_path / "photos" / ("train" if number < 96 else "val") / name
        folder.mkdir(parents=True, exist_ok=True)
        Image.open(path).convert(mode).save(folder / f"{number}.jpg")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "image_size": 32, "patch_size": 8}
    config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path / "vit")
    transformers.ViTImageProcessor(size=32).save_pretrained(tmp_path / "vit")
    arguments = tmp_path / "photos", tmp_path / "run", "--model", tmp_path / "vit"
    runner = "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    options = {"runner": runner, "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}
    assert lines_of(start("vit_trainer.py", *arguments, **options))[-1].endswith("on 25 records")
    weights = tmp_path / "run/checkpoint-18/model.safetensors"
    expected = load_file(weights)
    shutil.rmtree(weights.parent)  # which leaves the checkpoint from the middle of the last epoch
    assert lines_of(start("vit_trainer.py", *arguments, **options))[-1].endswith("on 25 records")
    # Only the crops differ, since Accelerate had drawn one batch ahead of the checkpoint.
    for name, found in load_file(weights).items():
        np.testing.assert_allclose(found, expected[name], atol=5e-5)
