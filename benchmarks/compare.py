"""Times tfreel and its peers in turn, on any folder of JPEGs, and prints the ratios (Linux)."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from workloads import Data

LOADERS = {"tfreel": "load_tfreel", "tf.data": "load_tf_data", "DALI": "load_dali"}
WITH_FILES = LOADERS | {"torchvision": "load_torchvision"}
AFRESH = WITH_FILES | {"tfreel": "load_tfreel_afresh"}
WITH_WORKERS = {"tfreel": "load_tfreel", "torchvision": "load_torchvision"}
AUGMENTERS = WITH_WORKERS | {"DALI": "load_dali"}
DETECTORS = {"tfreel": "detection.load_tfreel", "torchvision": "detection.load_torchvision"}
MOSAICS = {"tfreel": "detection.load_tfreel", "Ultralytics": "detection.load_ultralytics"}
IN_DATA_LOADER = {"tfreel": "load_dataset", "Loader": "load_torch_loader"}
IN_WORKERS = IN_DATA_LOADER | {"tfreel": "load_dataset_in_workers"}
PICTURES = {"tfreel": "pictures.load_tfreel", "Albumentations": "pictures.load_albumentations"}
PACKERS = {"tfreel": "pack_tfreel", "script": "pack_script"}
# Contenders, records, image files, kind, batch size, side.
WORKLOADS = {
    "recipe": (AUGMENTERS, "photos_packed", "photo_files", "recipe", 64, 0),
    "Dataset": (IN_DATA_LOADER, "photos_packed", None, "recipe", 64, 0),
    "Dataset in workers": (IN_WORKERS, "photos_packed", None, "recipe", 64, 0),
    "simclr": (AUGMENTERS, "photos_packed", "photo_files", "simclr", 64, 0),
    "python step": (WITH_WORKERS, "photos_packed", "photo_files", "python", 64, 0),
    "ssd": (
        DETECTORS | {"DALI": "detection.load_dali"},
        "objects_packed",
        "object_files",
        "ssd",
        32,
        0,
    ),
    "large-scale jitter": (DETECTORS, "objects_packed", "object_files", "jitter", 4, 0),
    "mosaic": (MOSAICS, "objects_packed", "object_files", "mosaic", 16, 0),
    "X-rays": (PICTURES, "scans_packed", "scan_files", "scans", 16, 0),
    "13 bands": (PICTURES, "bands_packed", "band_files", "bands", 32, 0),
    "segmentation": (PICTURES, "masks_packed", "mask_files", "masks", 16, 0),
    "photos": (WITH_FILES, "photos_packed", "photo_files", "train", 64, 0),
    "by others, first epoch": (AFRESH, "photos_foreign", "photo_files", "train", 64, 0),
    "by others, later epochs": (WITH_FILES, "photos_foreign", "photo_files", "train", 64, 0),
    "photos, evaluation": (WITH_FILES, "photos_packed", "photo_files", "eval", 64, 0),
    "12 megapixels": (WITH_FILES, "large_packed", "large_files", "train", 4, 0),
    "raw32": (LOADERS, "raw32", None, "raw", 256, 32),
    "raw208": (LOADERS, "raw208", None, "raw", 64, 208),
    "png32": (LOADERS, "png32", None, "png", 256, 32),
    "pack208": (PACKERS, None, "photo_files", "raw", 0, 208),
    "pack 12 megapixels": (PACKERS, None, "large_files", "raw", 0, 224),
    "pack, keeping bytes": (PACKERS, None, "photo_files", "keep", 0, 0),
}
LONGER_TURNS = {
    "recipe": 2,
    "simclr": 4,
    "python step": 4,
    "large-scale jitter": 3,
    "mosaic": 3,
    "X-rays": 2,
}  # a turn needs many batches
QUIET = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "CUDA_VISIBLE_DEVICES": "",
    "NO_GCE_CHECK": "true",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "YOLO_OFFLINE": "true",
    "YOLO_VERBOSE": "false",
    "YOLO_CONFIG_DIR": "build/benchmarks",
    "TFREEL_CACHE": "build/benchmarks/cache",
    "PYTHONWARNINGS": "ignore",
}


def wait_until_idle(child):
    """Until its prefetching rests, which would slow the next contender."""
    own, used = psutil.Process(child.pid), -1

    def seconds():
        return sum(sum(p.cpu_times()[:2]) for p in (own, *own.children(recursive=True)))

    while (now := seconds()) > used + 0.02:
        used = now
        time.sleep(0.2)


def measure(data, workload, rounds, seconds):
    contenders, records, files, kind, batch, side = WORKLOADS[workload]
    path = data.get(records) if records else data.folder / "output"
    settings = {
        "path": str(path),
        "kind": kind,
        "batch": batch,
        "side": side,
        "files": files and str(data.get(files)),
    }
    for file in path.glob("*.tfrecord"):
        file.read_bytes()  # a warm page cache for everyone

    def clear_output():
        """Between turns, so that nobody is timed deleting or flushing an earlier turn's files."""
        if not records:
            shutil.rmtree(path, ignore_errors=True)
            os.sync()

    clear_output()
    children, results, starts = {}, {name: [] for name in contenders}, {}
    for name, function in contenders.items():
        command = [
            sys.executable,
            Path(__file__).with_name("contenders.py"),
            function,
            json.dumps(settings),
        ]
        began = time.perf_counter()
        children[name] = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
            env=os.environ | QUIET,
        )
        if not children[name].stdout.readline():
            raise SystemExit(f"{name} did not start. `make test-all` installs the peers.")
        starts[name] = time.perf_counter() - began
        wait_until_idle(children[name])
    for _ in range(rounds):
        for name, child in children.items():
            clear_output()
            print(seconds * LONGER_TURNS.get(workload, 1), file=child.stdin)
            results[name].append(json.loads(child.stdout.readline()))
            wait_until_idle(child)
    for child in children.values():
        child.communicate()
    return {
        name: {"start": starts[name], "rates": [turn["rate"] for turn in turns]}
        | {key: statistics.median(turn[key] for turn in turns) for key in turns[0]}
        for name, turns in results.items()
    }


def best_peer(result):
    return max((name for name in result if name != "tfreel"), key=lambda name: result[name]["rate"])


def draw_chart(results, path):
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tfreel", "font.size": 10})
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(8, 0.42 * len(results) + 0.9), layout="constrained")
    for row, result in enumerate(results.values()):
        peer = best_peer(result)
        ratio = result["tfreel"]["rate"] / result[peer]["rate"]
        axes.barh(row, ratio, 0.66, color="#2f5fd0")
        axes.text(
            ratio + 0.08,
            row,
            f"{ratio:.1f}× {'the usual script' if peer == 'script' else peer}",
            va="center",
        )
    axes.axvline(1, color="#e8a33d", linewidth=2)
    axes.set_yticks(range(len(results)), results)
    axes.set_xlabel(
        f"Images a second, to the fastest peer in the same run ({len(os.sched_getaffinity(0))} "
        "cores)"
    )
    axes.invert_yaxis()
    axes.margins(x=0.3)
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--work", default="build/benchmarks", help="where the data is built (4 GB)")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--chart", help="an SVG file to draw")
    options = parser.parse_args()
    data, results = Data(options.photos, options.work), {}
    for workload in options.only:
        result = results[workload] = measure(data, workload, options.rounds, options.seconds)
        peer = best_peer(result)
        ratios = [
            a / b for a, b in zip(result["tfreel"]["rates"], result[peer]["rates"], strict=True)
        ]
        print(
            f"{workload}: {result['tfreel']['rate'] / result[peer]['rate']:.2f}x {peer} "
            f"(turns from {min(ratios):.2f}x to {max(ratios):.2f}x)"
        )
        for name, r in result.items():
            print(
                f"  {name:15}{r['rate']:12,.1f} images/s {r['cpu'] * 1e6:11,.1f} CPU us/image "
                f"{r['memory'] / 1e6:7,.0f} MB peak {r['start']:6.2f} s to first result",
                flush=True,
            )
    if options.chart:
        draw_chart(results, options.chart)


if __name__ == "__main__":
    main()
