"""Times the CUDA path beside DALI's mixed decoder, on any folder of JPEGs (Linux, an NVIDIA GPU).

Each measurement has a process of its own, held to 2 cores or to all of them.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import contenders
from workloads import Data

BATCH, WARM_STEPS = 256, 10
HARDWARE_LOADS = (0.0, 0.5, 0.75, 0.9)  # DALI's share for the JPEG engines; the best one counts
WORKLOADS = {"crop, flip, normalise": "normalized", "recipe": "recipe", "simclr": "simclr"}


def from_tfreel(path, kind, **_):
    import tfreel.torch

    steps = contenders.tfreel_steps(kind)
    loader = tfreel.torch.Loader(
        tfreel.open(path),
        BATCH,
        shuffle=True,
        last="drop",
        transform=steps,
        device="cuda",
        decode="gpu",
    )
    return (images for images, _ in loader.repeat())


def from_dali(path, kind, load, **_):
    import torch
    from nvidia.dali import pipeline_def

    @pipeline_def(
        batch_size=BATCH, num_threads=contenders.THREADS, device_id=0, enable_conditionals=True
    )
    def graph():
        encoded = contenders.dali_records(path)["image"]
        return contenders.dali_recipe(encoded, kind, "mixed", {"hw_decoder_load": load})

    pipeline = graph()
    while True:
        yield torch.from_dlpack(pipeline.run(torch.cuda.current_stream())[0].as_tensor())


def from_nvjpeg(files, kind, **_):
    """torchvision's decoder, for where DALI cannot be had."""
    import torch
    from torchvision import io

    encoded = [io.read_file(str(path)) for path in sorted(Path(files).glob("*/*.jpg"))]
    encoded = [data for data in encoded if io.decode_jpeg(data).shape[0] != 4]  # it takes no CMYK
    steps = contenders.torchvision_steps(kind)
    while True:
        chosen = [encoded[i] for i in torch.randint(len(encoded), [BATCH]).tolist()]
        images = map(steps, io.decode_jpeg(chosen, io.ImageReadMode.RGB, "cuda"))
        yield (
            [torch.stack(view) for view in zip(*images, strict=True)]
            if kind == "simclr"
            else torch.stack(list(images))
        )


def from_nothing(**_):
    import torch

    images = torch.randn(BATCH, 3, 224, 224, device="cuda")
    while True:
        yield images


def resnet_step():
    import torch
    import torchvision

    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet50().to("cuda", memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, fused=True)
    labels = torch.randint(1000, [BATCH], device="cuda")

    def step(images):
        with torch.autocast("cuda", torch.bfloat16):
            scores = model(images.contiguous(memory_format=torch.channels_last))
        torch.nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def rate_here(source, seconds, trains, **settings):
    import torch

    batches, use = globals()[source](**settings), resnet_step() if trains else id
    for _ in range(WARM_STEPS):
        use(next(batches))
    rates = []
    for _ in range(3):
        torch.cuda.synchronize()
        count, start = 0, time.perf_counter()
        while time.perf_counter() - start < seconds:
            use(next(batches))
            count += BATCH
        torch.cuda.synchronize()
        rates.append(count / (time.perf_counter() - start))
    return statistics.median(rates)


def rate(cores, **settings):
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = ["taskset", "-c", allowed, sys.executable, __file__, "--child", json.dumps(settings)]
    return float(subprocess.check_output(command, text=True).split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--work", default="build/benchmarks")
    parser.add_argument("--seconds", type=float, default=1.0)
    options = parser.parse_args()
    data, every = Data(options.photos, options.work), contenders.THREADS
    shared = {
        "path": str(data.get("many_photos_packed")),
        "files": str(data.get("photo_files")),
        "seconds": options.seconds,
        "trains": False,
    }
    has_dali = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali")
    peer, source = ("DALI", "from_dali") if has_dali else ("torchvision's nvJPEG", "from_nvjpeg")

    def peer_rate(cores, kind, load, **more):
        return rate(cores, source=source, kind=kind, load=load, **shared | more)

    best_load = max(
        HARDWARE_LOADS if has_dali else [0], key=lambda n: peer_rate(every, "normalized", n)
    )
    print(f"The peer is {peer}" + f", at hw_decoder_load={best_load}" * bool(has_dali))
    for name, kind in WORKLOADS.items():
        for cores in (every, 2) if kind == "normalized" else (every,):
            ours = rate(cores, source="from_tfreel", kind=kind, **shared)
            theirs = peer_rate(cores, kind, best_load)
            rates = f"{ours:,.0f} and {theirs:,.0f} images/s"
            print(f"{name}, {cores} cores: {rates}, {ours / theirs:.2f}x", flush=True)
    training = shared | {"trains": True, "seconds": 3 * options.seconds}
    synthetic = rate(2, source="from_nothing", **training)
    ours = rate(2, source="from_tfreel", kind="recipe", **training)
    theirs = peer_rate(2, "recipe", best_load, **training)
    shares = f"{ours / synthetic:.0%} and {theirs / synthetic:.0%}"
    print(f"ResNet-50, 2 cores: {shares} of {synthetic:,.0f} images/s on synthetic data")


if __name__ == "__main__":
    print(rate_here(**json.loads(sys.argv[2]))) if sys.argv[1:2] == ["--child"] else main()
