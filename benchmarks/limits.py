"""Measures tfreel against the machine's own limits, and at scale (Linux).

python benchmarks/limits.py PHOTOS [NAME ...]
"""

import contextlib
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
from workloads import Data

import tfreel
from tfreel import _native
from tfreel._images.geometry import make_plan
from tfreel.transforms import RandomHorizontalFlip, RandomResizedCrop, Resize

CROPS = [RandomResizedCrop(224), RandomHorizontalFlip()]


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def best_in_turn(*functions, rounds=3):
    return np.min([[timed(function) for function in functions] for _ in range(rounds)], axis=0)


def drain(batches):
    for _ in batches:
        pass


def on_all_threads(function, parts):
    threads = [threading.Thread(target=function, args=[parts[i::THREADS]]) for i in range(THREADS)]
    for action in (threading.Thread.start, threading.Thread.join):
        drain(map(action, threads))


def in_child(code, *arguments):
    """Seconds and peak bytes."""
    start = time.perf_counter()
    script = f"import sys, tfreel\n{code}\nprint(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
    output = subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)])
    return time.perf_counter() - start, int(output.split()[-1]) * 1024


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
        dataset._shards.require(rows)
        files = [] if "raw" in name else list(dataset.column("image")[:4000])

        def read(rows, dataset=dataset):
            _native.Job(
                _native.Recipe([], [], False, False), dataset._shards.table, rows.copy(), None, []
            ).run()

        def decode(files):
            for file in files:
                plan = make_plan([], *_native.probe_image(file)[1:3])
                _native.decode_image(
                    file, plan, np.empty((plan.y.size, plan.x.size, 3), np.uint8), False, False, b""
                )

        if name == "png32":
            import zlib

            streams = [file[file.index(b"IDAT") + 4 :] for file in files]
            own, limit = best_in_turn(
                lambda: drain(loader), lambda: drain(map(zlib.decompress, streams))
            )  # noqa: B023
            limit, what = limit / len(files) * len(dataset) / THREADS, "zlib's inflate alone"
        else:
            step, parts, what = (
                (decode, files, "a whole decode alone")
                if files
                else (read, rows, "read and CRC alone")
            )
            own, limit = best_in_turn(lambda: drain(loader), lambda: on_all_threads(step, parts))  # noqa: B023
        print(
            f"{name}: {len(dataset) / own:,.0f}/s, {limit / own:.0%} of {what} ({len(dataset) / limit:,.0f}/s)"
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
        f"one loader thread beside a busy main thread: {idle / best_in_turn(busy)[0]:.0%} of its rate"
    )
    own, whole = time.thread_time(), time.process_time()
    drain(loader)
    own, whole = time.thread_time() - own, time.process_time() - whole
    print(
        f"the GIL is held {own / len(loader.dataset) * 1e6:.1f} us an image at most, so it binds at {whole / own:,.0f} cores"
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

        own, limit = best_in_turn(lambda: drain(loader), lambda: on_all_threads(copy, batches))  # noqa: B023
        print(
            f"{name} preloaded: {len(array) / own:,.0f}/s, {limit / own:.0%} of copying the same rows ({array.nbytes / limit / 1e9:.1f} GB/s)"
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
                loader._maker.start(loader._dealing(0, 0).work(dataset, step))[0].run()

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
        f"{what}: {len(dataset) / ahead:,.0f}/s, {warm / ahead:.0%} of warm, {plain / ahead:.1f}x reading on demand"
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
                _native.decode_image(
                    file,
                    make_plan([step._step()], 3000, 4000, seed),
                    out[int(is_reduced)],
                    False,
                    is_reduced,
                    b"",
                )
            errors.append(np.abs(out[0].astype(int) - out[1]))
    print(
        f"reduced decoding, in levels of 255: mean {np.mean(errors):.2f}, 99th percentile {np.percentile(errors, 99):.0f}, most {np.max(errors)}"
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
        f"packing arrays: {limit / own:.2f}x a plain synced write ({arrays['images'].nbytes / limit / 1e6:,.0f} MB/s)"
    )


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


def verifying(data):
    import tensorflow as tf

    for name in ("raw32", "raw208", "photos_packed"):
        path = shards(data.get(name))[0]
        records = tf.data.TFRecordDataset(path).batch(256)
        own, peer = best_in_turn(lambda: tfreel.verify(path, decode=False), lambda: drain(records))  # noqa: B023
        print(f"verify {name} undecoded: {peer / own:.1f}x a tf.data pass")


def opening(data):
    count = 10_000_000
    (path := data.folder / "ten-million.tfrecord").write_bytes(
        _native.encode_record({"label": 1}) * count
    )
    dataset = tfreel.open(path)
    one_pass = timed(drain, tfreel.Loader(dataset, 4096))
    opened, first = best_in_turn(lambda: tfreel.open(path), lambda: tfreel.open(path)[count // 2])
    code = "data = tfreel.open(sys.argv[1]); data[0]; print(open('/proc/self/statm').read().split()[1])"
    small, large = (
        int(subprocess.check_output([sys.executable, "-c", f"import sys, tfreel; {code}", p]))
        for p in (data.get("png32"), path)
    )
    print(
        f"opening {count:,} records: {opened / one_pass:.2%} of our own pass, {first / one_pass:.1%} with the first read, {(large - small) * 4096 / count:.1f} bytes a record"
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
        [shutil.copytree(folder / "once", folder / f"copy{i}") for i in range(6)],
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
                    lambda file: file.plain_path(), dataset._shards.files, 6
                )
            )
        )
        for shuffle in (1000, True):

            def epoch(dataset, shuffle=shuffle):
                drain(tfreel.Loader(dataset, 64, shuffle=shuffle, as_tuple=True, transform=CROPS))

            local, first = timed(epoch, tfreel.open(folder / "set")), cold(epoch)
            print(
                f"first epoch from S3, shuffle={shuffle}: {max(link, local) / first:.0%} of the slower of link ({link:.1f} s) and local ({local:.1f} s)"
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
            f"minute {minute}: {count} batches, {resident / 1e6:.0f} MB, {threading.active_count()} threads, {len(os.listdir('/proc/self/fd'))} files",
            flush=True,
        )


QUICK = [
    shares,
    busy_main_thread,
    preload,
    cold_cache,
    reduced_decoding,
    pack_arrays,
    verifying,
    opening,
]
ALL = {f.__name__: f for f in [*QUICK, slow_disk, many_files, auditing, remote, endurance]}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(ALL):
        raise SystemExit(f"{__doc__}\nNames: {' '.join(ALL)}")
    for benchmark in [ALL[name] for name in sys.argv[2:]] or QUICK:
        benchmark(Data(sys.argv[1], "build/benchmarks"))
        sys.stdout.flush()
