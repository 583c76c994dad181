"""Each library's loader and packing loop, in its tuned form. `compare.py` runs this as a child."""

import io
import itertools
import json
import os
import sys
import time
from pathlib import Path

THREADS = len(os.sched_getaffinity(0))


def shards(path):
    return sorted(map(str, Path(path).glob("*.tfrecord")))


def load_tfreel(path, kind, batch, side, **_):
    import tfreel
    from tfreel.transforms import CenterCrop, RandomHorizontalFlip, RandomResizedCrop, Resize

    steps = {
        "train": [RandomResizedCrop(224), RandomHorizontalFlip()],
        "eval": [Resize(256), CenterCrop(224)],
    }
    loader = tfreel.Loader(
        tfreel.open(path), batch, shuffle=True, as_tuple=True, transform=steps.get(kind)
    )
    return (len(labels) for _, labels in loader.repeat())


def load_tf_data(path, kind, batch, side, **_):
    import tensorflow as tf

    spec = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def raw(payloads):
        records = tf.io.parse_example(payloads, spec)
        return tf.reshape(
            tf.io.decode_raw(records["image"], tf.uint8), [-1, side, side, 3]
        ), records["label"]

    def decode(payload):
        record = tf.io.parse_single_example(payload, spec)
        if kind == "png":
            return tf.io.decode_png(record["image"], 3), record["label"]
        shape = tf.io.extract_jpeg_shape(record["image"])
        if kind == "train":
            begin, size, _ = tf.image.sample_distorted_bounding_box(
                shape, tf.zeros([1, 0, 4]), 0, 0, [3 / 4, 4 / 3], [0.08, 1], 10, True
            )
        else:
            size = tf.fill([2], tf.minimum(shape[0], shape[1]) * 224 // 256)
            begin = (shape[:2] - size) // 2
        window = tf.concat([begin[:2], size[:2]], 0)
        image = tf.io.decode_and_crop_jpeg(
            record["image"], window, 3, dct_method="INTEGER_ACCURATE"
        )
        image = tf.cast(tf.image.resize(image, [224, 224]), tf.uint8)
        return tf.image.random_flip_left_right(image) if kind == "train" else image, record["label"]

    buffer = 10_000 if side == 32 else 24 if "large" in path else 1000
    data = tf.data.TFRecordDataset(shards(path)).repeat().shuffle(buffer)
    if kind == "raw":
        data = data.batch(batch).map(raw, tf.data.AUTOTUNE)
    else:
        data = data.map(decode, tf.data.AUTOTUNE).batch(batch)
    return (len(labels) for _, labels in data.prefetch(tf.data.AUTOTUNE))


def load_dali(path, kind, batch, side, **_):
    from nvidia.dali import fn, pipeline_def, tfrecord

    @pipeline_def(batch_size=batch, num_threads=THREADS, device_id=None)
    def graph():
        spec = {
            "image": tfrecord.FixedLenFeature((), tfrecord.string, ""),
            "label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
        }
        indexes = [f"{name}.idx" for name in shards(path)]
        record = fn.readers.tfrecord(
            path=shards(path), index_path=indexes, features=spec, random_shuffle=True
        )
        image = record["image"]
        if kind == "train":
            image = fn.decoders.image_random_crop(image, random_area=[0.08, 1.0], device="cpu")
            image = fn.flip(fn.resize(image, size=[224, 224]), horizontal=fn.random.coin_flip())
        elif kind == "raw":
            image = fn.reshape(image, shape=[side, side, 3])
        else:
            image = fn.decoders.image(image, device="cpu")
            image = (
                fn.crop(fn.resize(image, resize_shorter=256), crop=[224, 224])
                if kind == "eval"
                else image
            )
        return image, record["label"]

    pipeline = graph()
    while True:
        yield len(pipeline.run()[1])


def load_torchvision(path, kind, batch, side, files):
    import torch
    from torchvision import datasets, io
    from torchvision.transforms import v2

    train = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    steps = v2.Compose(train if kind == "train" else [v2.Resize(256), v2.CenterCrop(224)])
    data = datasets.ImageFolder(files, steps, loader=lambda name: io.decode_image(name, "RGB"))
    sampler = torch.utils.data.RandomSampler(data, num_samples=10**9)
    return (
        len(labels)
        for _, labels in torch.utils.data.DataLoader(
            data, batch, sampler=sampler, num_workers=THREADS
        )
    )


def pack_tfreel(path, kind, batch, side, files):
    import tfreel

    options = {"keep": {}, "raw": {"size": side, "encode": "raw"}}[kind]
    for number in itertools.count():
        yield tfreel.pack(files, Path(path, str(number)), **options).written


def pack_script(path, kind, batch, side, files):
    """What tutorials teach: Pillow and TFRecordWriter in a loop."""
    import tensorflow as tf
    from PIL import Image

    while True:
        with tf.io.TFRecordWriter(f"{path}.script") as writer:
            for file in sorted(Path(files).glob("*/*.jpg")):
                data = file.read_bytes()
                image = Image.open(io.BytesIO(data))
                image.load()
                data = (
                    data if kind == "keep" else image.convert("RGB").resize((side, side)).tobytes()
                )
                features = {
                    "image": {"bytes_list": {"value": [data]}},
                    "label": {"int64_list": {"value": [int(file.parent.name[1:])]}},
                }
                writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
                yield 1


def serve(function, settings):
    """For each line of input, runs that many seconds and reports."""
    import psutil

    def usage():
        processes = [own := psutil.Process(), *own.children(recursive=True)]
        peaks = (
            Path(f"/proc/{p.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            for p in processes
        )
        return sum(sum(p.cpu_times()[:2]) for p in processes), sum(map(int, peaks)) * 1024

    def run(seconds):
        count, start = 0, time.perf_counter()
        while time.perf_counter() - start < seconds:
            count += next(counts)
        return count, time.perf_counter() - start

    counts = globals()[function](**settings)
    next(counts)
    print("{}", flush=True)
    for line in sys.stdin:
        run(
            float(line) / 3 * function.startswith("load")
        )  # uses up what was prefetched while others ran
        before = usage()[0]
        count, seconds = run(float(line))
        cpu, memory = usage()
        print(
            json.dumps({"rate": count / seconds, "cpu": (cpu - before) / count, "memory": memory}),
            flush=True,
        )


if __name__ == "__main__":
    serve(sys.argv[1], json.loads(sys.argv[2]))
