"""Measures tfreel against the machine's own limits (Linux).

python benchmarks/limits.py PHOTOS NAME ...
"""

import os
import shutil
import subprocess
import sys
import time
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
from contenders import THREADS, shards
from timing import CROPS, best_in_turn, drain, on_all_threads, run_named, timed

import tfreel
from tfreel import _native
from tfreel._dataset.dataset import reader_of
from tfreel._images.codec import decode_in_core
from tfreel._images.steps import draw_ops
from tfreel.transforms import RandomResizedCrop, Resize


def shares(data):
    """Each workload against its unavoidable step alone, on all threads."""
    for name, batch, steps in [
        ("raw32", 256, None),
        ("raw208", 64, None),
        ("png32", 256, None),
        ("photos_packed", 64, CROPS),
    ]:
        dataset = tfreel.open(data.get(name))
        loader = tfreel.Loader(dataset, batch, shuffle=True, as_tuple=True, transform=steps)
        rows = np.random.default_rng(0).permutation(len(dataset))
        reader_of(dataset).shards.require(rows)
        files = [] if "raw" in name else list(dataset.column("image")[:4000])

        def read(rows, dataset=dataset):
            _native.Job(
                _native.Program([]),
                reader_of(dataset).shards.table,
                rows.copy(),
                None,
                [],
            ).run()

        def decode(files):
            for file in files:
                plan = draw_ops([], *_native.probe_image(file)[1:3])
                decode_in_core(file, plan, 3, reduced=False)

        if name == "png32":
            streams = [file[file.index(b"IDAT") + 4 :] for file in files]
            own, limit = best_in_turn(
                lambda: drain(loader), lambda: drain(map(zlib.decompress, streams))
            )
            limit, what = limit / len(files) * len(dataset) / THREADS, "zlib's inflate alone"
        else:
            step, parts, what = (
                (decode, files, "a whole decode alone")
                if files
                else (read, rows, "read and CRC alone")
            )
            own, limit = best_in_turn(lambda: drain(loader), lambda: on_all_threads(step, parts))
        print(
            f"{name}: {len(dataset) / own:,.0f}/s, {limit / own:.0%} of {what} "
            f"({len(dataset) / limit:,.0f}/s)"
        )


def busy_main_thread(data):
    loader = tfreel.Loader(
        tfreel.open(data.get("photos_packed")),
        64,
        shuffle=True,
        as_tuple=True,
        transform=CROPS,
        threads=1,
    )

    def busy():
        # Python never rests between batches, and asks for the next just before it is due.
        due = time.perf_counter()
        for _ in loader:
            due += 0.98 * idle / len(loader)
            while time.perf_counter() < due:
                pass

    idle = min(timed(drain, loader) for _ in range(2))
    print(
        f"one loader thread beside a busy main thread: {idle / best_in_turn(busy)[0]:.0%} of its "
        "rate"
    )
    own, whole = time.thread_time(), time.process_time()
    drain(loader)
    own, whole = time.thread_time() - own, time.process_time() - whole
    print(
        f"the GIL is held {own / len(loader.dataset) * 1e6:.1f} us an image at most, so it binds "
        f"at {whole / own:,.0f} cores"
    )


def preload(data):
    for name, batch in [("raw32", 256), ("raw208", 64)]:
        dataset = tfreel.open(data.get(name), preload=True)
        loader = tfreel.Loader(dataset, batch, shuffle=True, as_tuple=True)
        array = np.ones((len(dataset), dataset[0]["image"].size), np.uint8)
        batches = np.array_split(
            np.random.default_rng(0).permutation(len(array)), len(array) // batch + 1
        )

        def copy(batches, array=array, batch=batch):
            out = np.empty((batch, array.shape[1]), np.uint8)
            for rows in batches:
                np.take(array, rows, 0, out[: len(rows)], "clip")

        own, limit = best_in_turn(lambda: drain(loader), lambda: on_all_threads(copy, batches))
        print(
            f"{name} preloaded: {len(array) / own:,.0f}/s, {limit / own:.0%} of copying the same "
            f"rows ({array.nbytes / limit / 1e9:.1f} GB/s)"
        )


def forget(path):
    for name in shards(path):
        with open(name, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cold_epoch(path, what):
    dataset = tfreel.open(path)
    loader = tfreel.Loader(dataset, 64, shuffle=True, as_tuple=True, transform=CROPS)

    def on_demand():
        """The same jobs, on as many threads, with no read announced."""

        def run(steps):
            for step in steps:
                request = loader._sampler(pipeline := loader._pipeline, 0, 0).request(
                    reader_of(dataset), step
                )
                pipeline.builder.start(request).job.run()

        on_all_threads(run, range(len(loader)))

    drain(loader)
    warm = timed(drain, loader)
    ahead, plain = np.min(
        [
            [forget(path) or timed(run) for run in (lambda: drain(loader), on_demand)]
            for _ in range(2)
        ],
        axis=0,
    )
    print(
        f"{what}: {len(dataset) / ahead:,.0f}/s, {warm / ahead:.0%} of warm, {plain / ahead:.1f}x "
        "reading on demand"
    )


def cold_cache(data):
    cold_epoch(data.get("photos_packed"), "photos, cold page cache")


def slow_disk(data):
    (mount := data.folder / "slow").mkdir(exist_ok=True)
    server = subprocess.Popen(
        [sys.executable, Path(__file__).with_name("slow_disk.py"), data.get("photos_packed"), mount]
    )
    try:
        while not (mount / "tfreel.json").exists() and server.poll() is None:
            time.sleep(0.1)
        cold_epoch(mount, "photos, 5 ms a read")
    finally:
        server.terminate()
        server.wait()


def reduced_decoding(data):
    errors = []
    for path in sorted(data.get("large_files").glob("*/*.jpg"))[:6]:
        file, out = path.read_bytes(), np.empty((2, 224, 224, 3), np.uint8)
        for seed, step in enumerate([Resize((224, 224)), *[RandomResizedCrop(224)] * 3]):
            for is_reduced in (False, True):
                ops = draw_ops([step._step()], 3000, 4000, seed)
                out[int(is_reduced)] = decode_in_core(file, ops, 3, reduced=is_reduced)
            errors.append(np.abs(out[0].astype(int) - out[1]))
    print(
        f"reduced decoding, in levels of 255: mean {np.mean(errors):.2f}, 99th percentile "
        f"{np.percentile(errors, 99):.0f}, most {np.max(errors)}"
    )


def pack_arrays(data):
    arrays = data.squares(32, 150_000)
    np.save(data.folder / "images.npy", arrays["images"])

    def plain():
        with open(data.folder / "plain.bin", "wb") as file:
            file.write(arrays["images"].data)
            os.fsync(file.fileno())

    times = []
    for _ in range(3):
        shutil.rmtree(data.folder / "output", ignore_errors=True)
        (data.folder / "plain.bin").unlink(missing_ok=True)
        os.sync()
        times.append(
            [timed(tfreel.pack, data.folder / "images.npy", data.folder / "output"), timed(plain)]
        )
    own, limit = np.min(times, axis=0)
    print(
        f"packing arrays: {limit / own:.2f}x a plain synced write "
        f"({arrays['images'].nbytes / limit / 1e6:,.0f} MB/s)"
    )


def shortcuts(data):
    """Packing arrays with and without each piece of code that is there for speed alone."""
    np.save(source := data.folder / "images.npy", data.squares(32, 150_000)["images"])

    def pack():
        shutil.rmtree(data.folder / "output", ignore_errors=True)
        os.sync()
        return timed(tfreel.pack, source, data.folder / "output")

    for name, target, off in [
        ("syncing while writing", "tfreel._storage.synced_file._SYNC_STEP", 1 << 62),
        ("encoding by columns", "tfreel._packing.run.encode_rows", lambda *_: None),
    ]:
        ratios = []
        for _ in range(5):
            with mock.patch(target, off):
                without = pack()
            ratios.append(without / pack())
        print(f"{name}: {np.median(ratios):.2f}x ({min(ratios):.2f}x to {max(ratios):.2f}x)")


def verifying(data):
    import tensorflow as tf

    for name in ("raw32", "raw208", "photos_packed"):
        path = shards(data.get(name))[0]
        records = tf.data.TFRecordDataset(path).batch(256)
        own, peer = best_in_turn(lambda: tfreel.verify(path, decode=False), lambda: drain(records))
        print(f"verify {name} undecoded: {peer / own:.1f}x a tf.data pass")


if __name__ == "__main__":
    run_named(
        [
            shares,
            busy_main_thread,
            preload,
            cold_cache,
            slow_disk,
            reduced_decoding,
            pack_arrays,
            shortcuts,
            verifying,
        ],
        __doc__,
    )
