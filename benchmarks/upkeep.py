"""Usage: python benchmarks/upkeep.py FOLDER_OF_JPEGS NAME...

Reads a folder in place beside a DataLoader, a mixture beside one dataset, and packs a dataset again
beside a copy of its files. Each ratio is given by the clock, and then by CPU time.
"""

import os
import resource
import shutil
import time
from functools import partial

import numpy as np
from contenders import THREADS, torchvision_steps
from timing import CROPS, drain, run_named

import tfreel

BATCH = 64


def costs(function):
    """Seconds by the clock and of the CPU, with those of worker processes that have ended."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), time.process_time() + sum(children[:2])])

    start = now()
    function()
    return now() - start


def least_in_turn(*functions, rounds=3, before=lambda: None):
    def cost(function):
        before()
        return costs(function)

    return np.min([list(map(cost, functions)) for _ in range(rounds)], axis=0)


def ratio(first, second):
    return "{:.2f}x ({:.2f}x by CPU time)".format(*(first / second))


def epochs(data):
    """Each call runs the next one."""
    loader = tfreel.Loader(data, BATCH, shuffle=True, as_tuple=True, transform=CROPS)
    return lambda: drain(loader)


def in_place(data):
    import torch
    from torchvision import datasets, io

    files = data.get("photo_files")
    os.environ["TFREEL_CACHE"] = str(cache := data.folder / "upkeep-cache")
    shutil.rmtree(cache, ignore_errors=True)
    ours = epochs(tfreel.open(files))
    first = costs(ours)
    read = partial(io.decode_image, mode="RGB")
    folder = datasets.ImageFolder(files, torchvision_steps("train"), loader=read)
    peer = torch.utils.data.DataLoader(folder, BATCH, shuffle=True, num_workers=THREADS)
    later, theirs = least_in_turn(ours, lambda: drain(peer), rounds=2)
    print(
        f"A folder in place: {len(folder) / later[0]:,.0f} images/s from the second epoch, "
        f"{ratio(theirs, later)} DataLoader's rate; in the first, {ratio(theirs, first)}"
    )


def mixture(data):
    """The sources are halves of the same records, so both draw each record once an epoch."""
    for name, source in (("Photos", "photos_packed"), ("32x32 raw", "raw32")):
        whole = tfreel.open(data.get(source))
        mixed = tfreel.mix([whole[: len(whole) // 2], whole[len(whole) // 2 :]])
        size, steps = (BATCH, CROPS) if name == "Photos" else (256, None)
        options = {"shuffle": True, "as_tuple": True, "transform": steps}
        loaders = (tfreel.Loader(own, size, **options) for own in (whole, mixed))
        single, both = least_in_turn(*(partial(drain, loader) for loader in loaders))
        print(f"{name}: a mixture loads at {ratio(single, both)} one dataset's rate")


def repack(data):
    """The copy is synced, as what `pack` writes is."""
    source, out = data.get("photos_packed"), data.folder / "output"
    half = len(tfreel.open(source)) // 2

    def copy():
        shutil.copytree(source, out)
        for path in filter(os.path.isfile, out.rglob("*")):
            with path.open("r+b") as file:
                os.fsync(file.fileno())

    def relabel(sample):
        sample["label"] //= 2
        return sample

    changes = {
        "whole": lambda whole: source,
        "a subset": lambda whole: whole[np.arange(len(whole)) % 100 > 0],
        "a sum": lambda whole: whole[:half] + tfreel.open(source)[half:],
        "relabelled by map": lambda whole: whole.map(relabel),
        "relabelled by a map that copies the sample": lambda whole: whole.map(
            lambda sample: {**sample, "label": sample["label"] // 2}
        ),
    }

    def pack(change):
        tfreel.pack(change(tfreel.open(source)), out)

    clear = partial(shutil.rmtree, out, ignore_errors=True)
    packs = (partial(pack, change) for change in changes.values())
    copied, *packed = least_in_turn(copy, *packs, before=clear)
    clear()
    size = sum(path.stat().st_size for path in source.glob("*.tfrecord"))
    print(f"A copy of {size / 1e6:,.0f} MB takes {copied[0]:.2f} s. Packing takes:")
    for name, own in zip(changes, packed, strict=True):
        print(f"  {name}: {ratio(own, copied)}")


if __name__ == "__main__":
    run_named([in_place, mixture, repack], __doc__)
