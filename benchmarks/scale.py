"""Measures tfreel on much data (Linux).

python benchmarks/scale.py PHOTOS NAME ...
"""

import io
import os
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
from PIL import Image
from timing import CROPS, best_in_turn, drain, in_child, run_named, timed

import tfreel
from tfreel import _native
from tfreel._viewer.browser import Browser, Query


def many_files(data):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "PNG")
    folder = data.folder / "many"
    for count in (100_000, 1_000_000):
        for group in range(count // 10_000):
            if not (own := folder / f"c{group}").exists():
                own.mkdir(parents=True)
                (own / "0.png").write_bytes(file.getvalue())
                drain(os.link(own / "0.png", own / f"{i}.png") for i in range(1, 10_000))
        seconds, peak = in_child(
            "tfreel.pack(*sys.argv[1:], overwrite=True)", folder, data.folder / "output"
        )
        print(f"packing {count:,} small files: {seconds:.1f} s, {peak / 1e6:,.0f} MB")
    shutil.rmtree(folder)


def opening(data):
    count = 10_000_000
    (path := data.folder / "ten-million.tfrecord").write_bytes(
        _native.encode_record({"label": 1}) * count
    )
    dataset = tfreel.open(path)
    one_pass = timed(drain, tfreel.Loader(dataset, 4096))
    opened, first = best_in_turn(lambda: tfreel.open(path), lambda: tfreel.open(path)[count // 2])
    code = "data = tfreel.open(sys.argv[1]); data[0]\n"
    code += "print(open('/proc/self/statm').read().split()[1])"
    small, large = (
        int(subprocess.check_output([sys.executable, "-c", f"import sys, tfreel; {code}", p]))
        for p in (data.get("png32"), path)
    )
    print(
        f"opening {count:,} records: {opened / one_pass:.2%} of our own pass, "
        f"{first / one_pass:.1%} with the first read, {(large - small) * 4096 / count:.1f} bytes "
        "a record"
    )


def auditing(data):
    rng, sources = np.random.default_rng(0), data.squares(64, 400)["images"]
    for count in (100_000, 1_000_000):
        with tfreel.Writer(path := data.folder / "audited.tfrecord", overwrite=True) as writer:
            for _ in range(count // 10_000):
                # Quarters from four different photos make pictures that are all distinct.
                windows = np.lib.stride_tricks.sliding_window_view(sources, (8, 8), (1, 2))
                quarters = windows[
                    rng.integers(len(sources), size=(10_000, 2, 2)),
                    *rng.integers(57, size=(2, 10_000, 2, 2)),
                ]
                writer.write_batch(
                    {"image": quarters.transpose(0, 1, 4, 2, 5, 3).reshape(-1, 16, 16, 3)}
                )
        seconds, peak = in_child("tfreel.audit(sys.argv[1])", path)
        print(f"auditing {count:,} images: {seconds:.1f} s, {peak / 1e6:,.0f} MB")


def viewing(data):
    """The first answer includes reading the columns that it needs."""
    rng, count = np.random.default_rng(0), 1_000_000
    names = [f"photos/{number:07}.jpg" for number in rng.permutation(count)]
    with tfreel.Writer(path := data.folder / "viewed.tfrecord", overwrite=True) as writer:
        writer.write_batch({"label": rng.integers(1000, size=count), "filename": names})
    scored = tfreel.open(path).with_columns(
        prediction=rng.integers(1000, size=count), loss=rng.random(count, np.float32) * 3
    )
    browser = Browser(scored, None, None)
    for query in (
        Query(where="prediction != label and loss > 2"),
        Query(where="prediction == label"),
        Query(sort="-loss"),
        Query(where="loss < 1", sort="loss"),
        Query(where="'123' in filename"),
        Query(where="'124' in filename"),
        Query(sort="filename"),
    ):
        seconds = timed(browser.page, query, ["prediction", "loss"], 0, 0, 40)
        print(f"{count:,} records, {query.where!r} sorted by {query.sort!r}: {seconds:.2f} s")
    print(f"their charts: {timed(browser.charts, Query(), ['', '']):.2f} s")


def repack(data):
    """The copy is synced, as what `pack` writes is."""
    source, out = data.get("photos_packed"), data.folder / "output"
    whole = tfreel.open(source)

    def copy():
        shutil.copytree(source, out)
        for path in filter(os.path.isfile, out.rglob("*")):
            with path.open("r+b") as file:
                os.fsync(file.fileno())

    changes = {
        "whole": source,
        "a subset": whole[np.arange(len(whole)) % 100 > 0],
        "relabelled": whole.with_columns(label=whole.column("label") // 2),
    }
    actions = [copy, *(partial(tfreel.pack, own, out) for own in changes.values())]
    times = [
        [shutil.rmtree(out, ignore_errors=True) or timed(run) for run in actions] for _ in range(3)
    ]
    copied, *packed = np.min(times, axis=0)
    for name, seconds in zip(changes, packed, strict=True):
        print(f"packing again, {name}: {seconds / copied:.2f} times as long as a copy")


def reduced_decoding(data):
    dataset = tfreel.open(data.get("large_packed"))
    loaders = (
        tfreel.Loader(dataset, 24, transform=CROPS, reduced_decode=on) for on in (True, False)
    )
    reduced, whole = (loader.batch(0, 0)["image"].astype(int) for loader in loaders)
    errors = np.abs(reduced - whole)
    print(
        f"reduced decoding, in levels of 255: mean {errors.mean():.2f}, 99th percentile "
        f"{np.percentile(errors, 99):.0f}, most {errors.max()}"
    )


if __name__ == "__main__":
    run_named([many_files, opening, auditing, viewing, repack, reduced_decoding], __doc__)
