"""Usage: python benchmarks/remote.py FOLDER_OF_JPEGS NAME...

Measures data at a URL. Run it inside `unshare -n`, with loopback up.
"""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

from contenders import THREADS
from timing import CROPS, drain, in_child, run_named, timed

import tfreel
from tfreel._dataset.dataset import reader_of
from tfreel._threads import ordered_map

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from interop import object_store


@contextlib.contextmanager
def served(data, **sources):
    """Yields a counting proxy before an S3 server that has the folders, and a way to an empty
    cache.
    """
    shutil.rmtree(folder := data.folder / "s3", ignore_errors=True)
    folder.mkdir()

    def empty_cache():
        os.environ["TFREEL_CACHE"] = str(folder / os.urandom(4).hex())
        proxy.log.clear()

    with object_store.seaweedfs(folder) as port:
        proxy, client = object_store.Proxy(port), object_store.client(port)
        os.environ |= object_store.environment(proxy.server_port)
        for name, source in sources.items():
            for path in filter(Path.is_file, source.rglob("*")):
                key = f"{name}/{path.relative_to(source)}"
                client.put_object(Bucket="data", Key=key, Body=path.read_bytes())
        yield proxy, empty_cache
    shutil.rmtree(folder)


def first_epoch(data):
    """The server and the proxy run on this machine too, so they are left half of its cores."""
    shutil.rmtree(local := data.folder / "output", ignore_errors=True)
    tfreel.pack(data.get("photos_packed"), local, shard_size="32MB")
    options = {
        "shuffle": True,
        "as_tuple": True,
        "transform": CROPS,
        "threads": max(1, THREADS // 2),
    }

    def epoch(path):
        return timed(drain, tfreel.Loader(tfreel.open(path), 64, **options))

    with served(data, photos=local) as (proxy, empty_cache):
        proxy.delay = 0.03
        empty_cache()
        shards = reader_of(tfreel.open("s3://data/photos")).shards.files
        link = timed(drain, ordered_map(lambda shard: shard.plain_path(), shards, 6))
        empty_cache()
        near, far = epoch(local), epoch("s3://data/photos")
    print(
        f"first epoch from S3: {max(link, near) / far:.0%} of the slower of the link "
        f"({link:.1f} s) and the local rate ({near:.1f} s)"
    )


def many_shards(data, shards=40_000, each=10_000):
    """Every shard is a link to one tar, and an index says that each has as many samples."""
    shutil.rmtree(folder := data.folder / "many", ignore_errors=True)
    (folder / "tars").mkdir(parents=True)
    from PIL import Image
    from webdataset import TarWriter

    with TarWriter(str(first := folder / "tars/00000.tar")) as writer:
        for number in range(each):
            writer.write(
                {"__key__": f"{number:09}", "png": Image.new("RGB", (8, 8)), "txt": "a dot"}
            )
    tfreel.index(folder / "tars", save=folder / "index")
    drain(os.link(first, folder / f"tars/{number:05}.tar") for number in range(1, shards))
    index = json.loads((path := folder / "index/tfreel-index.json").read_text())
    path.write_text(json.dumps(index | {"counts": {f"{n:05}.tar": each for n in range(shards)}}))
    code = f"assert len(tfreel.open(sys.argv[1], index=sys.argv[2])) == {shards * each}"
    seconds, peak = in_child(code, folder / "tars", folder / "index")
    print(
        f"opening {shards:,} shards of {shards * each:,} samples: {seconds:.1f} s, "
        f"{peak / 1e6:.0f} MB"
    )
    shutil.rmtree(folder)


if __name__ == "__main__":
    run_named([first_epoch, many_shards], __doc__)
