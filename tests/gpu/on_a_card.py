"""What only a real GPU can show. `make test-gpu` names this file; nothing else collects it."""

import pytest
import torch
from gpu.test_same_bytes import jpegs  # noqa: F401
from support import run_python

import tfreel
from tfreel import transforms as T

CROP = [T.RandomResizedCrop(64), T.RandomHorizontalFlip()]
RECIPES = {
    "released": [*CROP, T.Normalize()],
    "bfloat16": [*CROP, T.TrivialAugmentWide(), T.Normalize(dtype="bfloat16"), T.MixUp()],
}


@pytest.mark.parametrize("decode", ["gpu", "cpu"])
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("is_plain", [False, True])
def test_a_slow_consumer_on_another_stream_reads_whole_batches(jpegs, recipe, decode, is_plain):  # noqa: F811
    data, options = jpegs[list(range(8)) * 20], {"transform": RECIPES[recipe], "shuffle": True}
    kind = tfreel.Loader if is_plain else tfreel.torch.Loader
    loader = kind(
        data, 8, device="cuda", decode=decode, as_tuple=True, channels_first=True, **options
    )
    copies = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for images, _ in loader:
            torch.cuda._sleep(20_000_000)  # the batch is let go of long before it is read
            copies.append((torch.from_dlpack(images) if is_plain else images).clone())
    torch.cuda.synchronize()
    for found, (expected, _) in zip(copies, tfreel.torch.Loader(data, 8, **options), strict=True):
        assert torch.equal(found.cpu(), expected)


def test_the_cuda_array_interface(pictures):
    options = {"transform": CROP, "as_tuple": True}
    images, _ = tfreel.Loader(pictures, 4, device="cuda", decode="gpu", **options).batch(0, 0)
    expected, _ = tfreel.Loader(pictures, 4, **options).batch(0, 0)
    assert torch.equal(torch.as_tensor(images, device="cuda").cpu(), torch.from_numpy(expected))


def test_running_out_of_memory_and_a_fork_are_explained(pictures_path):
    code = """
import os, sys, tfreel
from tfreel import transforms as T
loader = tfreel.Loader(tfreel.open(sys.argv[1]), 8, device="cuda", decode="gpu",
                       transform=[T.Resize((4000, 4000)), T.Normalize()])
def fill():
    kept = []
    try:
        while True: kept.append(loader.batch(0, 0))
    except tfreel.Error as error: print(error, flush=True)
fill()
if not os.fork(): fill(); os._exit(0)
os.wait()
"""
    memory, fork = run_python(code, pictures_path).splitlines()
    assert ("Out of GPU memory" in memory, "'spawn'" in fork) == (True, True)
