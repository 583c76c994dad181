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

OURS = {"tfreel": "load_tfreel"}
USUAL = {"usual": "peers.load_usual"}
PHOTOS = OURS | {"TurboJPEG": "peers.load_turbojpeg"} | USUAL
RECORDS = {"tf.data": "load_tf_data", "DALI": "load_dali"}
FIRST = {"tfreel": "first_epoch.epoch_tfreel", "usual": "first_epoch.epoch_usual"}
FIRST_JPEGS = FIRST | {"TurboJPEG": "first_epoch.epoch_turbojpeg"}
VIEWS = OURS | {"DALI": "load_dali", "torchvision": "load_torchvision"}
DETECTORS = {name: f"detection.load_{name.lower()}" for name in ("tfreel", "torchvision", "DALI")}
MOSAICS = {"tfreel": "detection.load_tfreel", "Ultralytics": "detection.load_ultralytics"}
IN_DATA_LOADER = {"tfreel": "load_dataset", "Loader": "load_torch_loader"}
PICTURES = {"tfreel": "pictures.load_tfreel", "usual": "pictures.load_albumentations"}
CONVERTED = {"tfreel": "converted.load_tfreel", "usual": "converted.load_albumentations"}
PACKERS = {"tfreel": "pack_tfreel", "script": "pack_script"}
# Contenders, records, image files, kind, batch size, side.
WORKLOADS = {
    "photos": (PHOTOS | RECORDS, "photos_packed", "photo_files", "train", 64, 0),
    "recipe": (PHOTOS | {"DALI": "load_dali"}, "photos_packed", "photo_files", "recipe", 64, 0),
    "evaluation": (PHOTOS, "photos_packed", "photo_files", "eval", 64, 0),
    "12 megapixels": (PHOTOS, "large_packed", "large_files", "train", 4, 0),
    "simclr": (VIEWS, "photos_packed", "photo_files", "simclr", 64, 0),
    "python step": (OURS | USUAL, "few_photos_packed", "few_photo_files", "python", 64, 0),
    "Dataset": (IN_DATA_LOADER, "photos_packed", None, "recipe", 64, 0),
    "Albumentations, classes": (CONVERTED, "photos_packed", "photo_files", "classes", 64, 0),
    "Albumentations, masks": (CONVERTED, "masks_packed", "mask_files", "masks", 16, 0),
    "ssd": (DETECTORS, "objects_packed", "object_files", "ssd", 32, 0),
    "mosaic": (MOSAICS, "objects_packed", "object_files", "mosaic", 16, 0),
    "segmentation": (PICTURES, "masks_packed", "mask_files", "masks", 16, 0),
    "X-rays": (PICTURES, "scans_packed", "scan_files", "scans", 16, 0),
    "13 bands": (PICTURES, "bands_packed", "band_files", "bands", 32, 0),
    "first epoch, JPEGs": (FIRST_JPEGS, "photo_files", "photo_files", "train", 64, 0),
    "first epoch, tars": (FIRST_JPEGS, "tar_files", "tar_files", "train", 64, 0),
    "first epoch, Parquet": (FIRST_JPEGS, "parquet_files", "parquet_files", "train", 64, 0),
    "first epoch, WebP": (FIRST, "webp_files", "webp_files", "train", 64, 0),
    "raw32": (OURS | RECORDS, "raw32", None, "raw", 256, 32),
    "png32": (OURS | RECORDS, "png32", None, "png", 256, 32),
    "pack208": (PACKERS, None, "photo_files", "raw", 0, 208),
    "pack, keeping bytes": (PACKERS, None, "photo_files", "keep", 0, 0),
}
# A turn needs many batches, and one of the Python step a whole epoch.
LONGER_TURNS = {"simclr": 3, "python step": 4, "mosaic": 2, "X-rays": 2}
NAMES = {"script": "the usual script", "usual": "DataLoader"}
QUIET = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "CUDA_VISIBLE_DEVICES": "",
    "NO_GCE_CHECK": "true",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "HF_HUB_OFFLINE": "1",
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


def measure(data, workload, options):
    contenders, records, files, kind, batch, side = WORKLOADS[workload]
    if options.peers is not None:
        contenders = {n: own for n, own in contenders.items() if n in ("tfreel", *options.peers)}
    if options.beside:
        contenders = contenders | {"beside": contenders["tfreel"]}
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
            options.beside if name == "beside" else sys.executable,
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
    for _ in range(options.rounds):
        for name, child in children.items():
            clear_output()
            print(options.seconds * LONGER_TURNS.get(workload, 1), file=child.stdin)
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
    peers = [name for name in result if name not in ("tfreel", "beside")] or list(result)[-1:]
    return max(peers, key=lambda name: result[name]["rate"])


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
            f"{ratio:.1f}× {NAMES.get(peer, peer)}",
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
    parser.add_argument("--peers", nargs="*", help="only these")
    parser.add_argument("--beside", metavar="PYTHON", help="one with another version of tfreel")
    parser.add_argument("--chart", help="an SVG file to draw")
    options = parser.parse_args()
    data, results = Data(options.photos, options.work), {}
    for workload in options.only:
        result = results[workload] = measure(data, workload, options)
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
