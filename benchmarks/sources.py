"""Usage: python benchmarks/sources.py FOLDER_OF_JPEGS NAME...

Packs tar shards and Parquet beside a script that does the same, and a COCO file of 450 MB.
"""

import io
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from contenders import THREADS
from PIL import Image
from timing import best_in_turn, in_child, run_named
from workloads import CLASSES

import tfreel

SHARDS, PER_SHARD = 4, 1500


def samples(data, shard):
    photos = [path.read_bytes() for path in data.photos]
    for n in range(shard * PER_SHARD, (shard + 1) * PER_SHARD):
        yield f"{n:09}", photos[n % len(photos)], n % CLASSES, f"a photo of thing {n}"


def compare(name, data, shards, read):
    """The script has a thread a shard, and decodes each image to check it."""
    import tensorflow as tf

    def feature(value):
        if isinstance(value, int):
            return tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))

    out = data.folder / "output"

    def convert(shard):
        with tf.io.TFRecordWriter(str(out / f"{shard.stem}.tfrecord")) as writer:
            for jpeg, label, caption in read(shard):
                with Image.open(io.BytesIO(jpeg)) as image:
                    image.load()
                values = {"image": jpeg, "label": label, "caption": caption}
                values |= {"height": image.height, "width": image.width}
                features = tf.train.Features(feature={k: feature(v) for k, v in values.items()})
                writer.write(tf.train.Example(features=features).SerializeToString())

    def script(threads):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(convert, shards))

    def ours():
        shutil.rmtree(out, ignore_errors=True)
        tfreel.pack(shards, out)

    own, plain, threaded = best_in_turn(ours, lambda: script(1), lambda: script(THREADS))
    shutil.rmtree(out)
    peak = in_child("tfreel.pack(sys.argv[2:], sys.argv[1])", out, *shards)[1]
    print(
        f"{name}: {SHARDS * PER_SHARD / own:,.0f} images/s at a peak of {peak / 1e6:.0f} MB; "
        f"{plain / own:.1f}x the script, {threaded / own:.1f}x the script on {THREADS} threads"
    )


def tars(data):
    import webdataset

    shards = [data.folder / f"shard-{n:05}.tar" for n in range(SHARDS)]
    for number, shard in enumerate(shards):
        with webdataset.TarWriter(str(shard)) as writer:
            for key, jpeg, label, caption in samples(data, number):
                writer.write({"__key__": key, "jpg": jpeg, "cls": label, "txt": caption})

    def read(shard):
        for sample in webdataset.WebDataset(str(shard), shardshuffle=False):
            yield sample["jpg"], int(sample["cls"]), sample["txt"]

    compare("tar shards", data, shards, read)


def parquet(data):
    import pyarrow as pa
    import pyarrow.parquet as pq

    shards = [data.folder / f"shard-{n:05}.parquet" for n in range(SHARDS)]
    for number, shard in enumerate(shards):
        rows = [
            {"image": {"bytes": jpeg, "path": f"{key}.jpg"}, "label": label, "caption": caption}
            for key, jpeg, label, caption in samples(data, number)
        ]
        pq.write_table(pa.Table.from_pylist(rows), shard, row_group_size=100, use_dictionary=False)

    def read(shard):
        for batch in pq.ParquetFile(shard).iter_batches(100):
            for row in batch.to_pylist():
                yield row["image"]["bytes"], row["label"], row["caption"].encode()

    compare("Parquet", data, shards, read)


def coco(data):
    """As many images, objects and bytes as instances_train2017.json. The images are tiny."""
    root, rng = data.folder / "coco", np.random.default_rng(0)
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    images = [{"id": n, "file_name": f"{n}.jpg", "height": 16, "width": 16} for n in range(118_287)]
    for image in images:
        if image["id"] % 50_000 == 0:  # a file may have only so many links
            Image.new("RGB", (16, 16)).save(first := root / image["file_name"])
        else:
            os.link(first, root / image["file_name"])
    with (root / "instances.json").open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "annotations": [')
        for n in range(860_001):
            outline = [rng.uniform(1, 15, 64).round(2).tolist()]
            own = {"id": n, "image_id": n % len(images), "category_id": 1, "segmentation": outline}
            file.write("," * bool(n) + json.dumps(own | {"bbox": [1, 1, 14, 14], "area": 99.5}))
        file.write('], "categories": [{"id": 1, "name": "thing"}]}')
    seconds, peak = in_child("tfreel.pack(*sys.argv[1:])", root / "instances.json", root / "out")
    size = (root / "instances.json").stat().st_size
    print(f"COCO of {size / 1e6:.0f} MB: {seconds:.0f} s at a peak of {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    run_named([tars, parquet, coco], __doc__)
