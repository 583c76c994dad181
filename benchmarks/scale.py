"""Measures tfreel on much data, over S3, and over a long time (Linux).

python benchmarks/scale.py PHOTOS NAME ...
"""

import io
import itertools
import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
from contenders import THREADS, shards
from PIL import Image
from timing import CROPS, best_in_turn, drain, in_child, run_named, timed

import tfreel
from tfreel import _native
from tfreel._dataset.dataset import reader_of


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


def remote(data):
    """Run inside `unshare -n`, with loopback up."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from interop import object_store

    shutil.rmtree(folder := data.folder / "s3", ignore_errors=True)
    folder.mkdir()
    tfreel.pack([*shards(data.get("photos_packed"))], folder / "once", shards=6)
    tfreel.pack(
        [shutil.copytree(folder / "once", folder / f"copy{i}") for i in range(2)],
        folder / "set",
        shard_size="32MB",
    )
    with object_store.seaweedfs(folder) as port:
        proxy = object_store.Proxy(port)
        os.environ |= object_store.environment(proxy.server_port)
        for path in filter(Path.is_file, (folder / "set").rglob("*")):
            object_store.client(port).put_object(
                Bucket="data", Key=f"set/{path.relative_to(folder / 'set')}", Body=path.read_bytes()
            )
        proxy.delay = 0.03

        def cold(action):
            os.environ["TFREEL_CACHE"] = str(folder / os.urandom(4).hex())
            return timed(action, tfreel.open("s3://data/set"))

        link = cold(
            lambda dataset: drain(
                tfreel._threads.ordered_map(
                    lambda file: file.plain_path(), reader_of(dataset).shards.files, 6
                )
            )
        )
        # The server and the proxy run on this machine too, so they are left half of its cores.
        options = {"as_tuple": True, "transform": CROPS, "threads": max(1, THREADS // 2)}
        for shuffle in (1000, True):

            def epoch(dataset, shuffle=shuffle):
                drain(tfreel.Loader(dataset, 64, shuffle=shuffle, **options))

            local, first = timed(epoch, tfreel.open(folder / "set")), cold(epoch)
            print(
                f"first epoch from S3, shuffle={shuffle}: {max(link, local) / first:.0%} of the "
                f"slower of link ({link:.1f} s) and local ({local:.1f} s)"
            )
    shutil.rmtree(folder)


def endurance(data, minutes=20):
    loader = tfreel.Loader(
        tfreel.open(data.get("photos_packed")), 64, shuffle=True, transform=CROPS
    )
    batches = loader.repeat()
    for minute in range(1, minutes + 1):
        end = time.monotonic() + 60
        count = sum(
            1 for _ in itertools.takewhile(lambda _, end=end: time.monotonic() < end, batches)
        )
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
        print(
            f"minute {minute}: {count} batches, {resident / 1e6:.0f} MB, "
            f"{threading.active_count()} threads, {len(os.listdir('/proc/self/fd'))} files",
            flush=True,
        )


if __name__ == "__main__":
    run_named([many_files, opening, auditing, remote, endurance], __doc__)
