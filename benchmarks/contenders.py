"""Each library's loader and packing loop, in its tuned form. `compare.py` runs this as a child."""

import importlib
import io
import itertools
import json
import os
import sys
import time
import warnings
from pathlib import Path

THREADS = len(os.sched_getaffinity(0))
MOST_PREFETCHED = 2 * THREADS + 4  # batches
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def shards(path):
    return sorted(map(str, Path(path).glob("*.tfrecord")))


def spin():
    """Five milliseconds of plain Python, by this thread's own clock."""
    end = time.thread_time() + 0.005
    while time.thread_time() < end:
        sum(range(200))


def colour_steps(T):
    """SimCLR's, which tfreel and torchvision spell alike."""
    return [
        T.RandomApply([T.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
        T.RandomGrayscale(0.2),
        T.RandomApply([T.GaussianBlur(23)], 0.5),
    ]


def tfreel_steps(kind):
    from tfreel import transforms as T

    def slow(sample, rng):
        spin()
        return sample

    crops = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    policy = T.TrivialAugmentWide(interpolation="bilinear")
    return {
        "train": crops,
        "eval": [T.Resize(256), T.CenterCrop(224)],
        "normalized": [*crops, T.Normalize()],
        "recipe": [*crops, policy, T.Normalize(), T.RandomErasing(0.1)],
        "simclr": [T.Views([[*crops, *colour_steps(T)]] * 2), T.Normalize()],
        "python": [*crops, slow],
    }.get(kind)


def load_tfreel(path, kind, batch, side, **_):
    import tfreel

    loader = tfreel.Loader(
        tfreel.open(path),
        batch,
        shuffle=True,
        as_tuple=True,
        transform=tfreel_steps(kind),
        channels_first=kind in ("recipe", "simclr"),
        processes=THREADS if kind == "python" else None,
    )
    return (len(labels) for _, labels in loader.repeat())


def load_torch_loader(path, kind, batch, side, **_):
    import tfreel

    loader = tfreel.torch.Loader(
        tfreel.open(path), batch, shuffle=True, transform=tfreel_steps(kind)
    )
    return (len(labels) for _, labels in loader.repeat())


def endless(data, batch, workers):
    import torch

    sampler = torch.utils.data.RandomSampler(data, num_samples=10**9)
    loader = torch.utils.data.DataLoader(data, batch, sampler=sampler, num_workers=workers)
    return (len(labels) for _, labels in loader)


def load_dataset(path, kind, batch, side, **_):
    import tfreel

    return endless(tfreel.torch.Dataset(path, tfreel_steps(kind)), batch, 0)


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


def dali_recipe(encoded, kind, device, decoder_options):
    """The recipe or SimCLR's two views, from an encoded image. It needs conditionals."""
    from nvidia.dali import fn, types
    from nvidia.dali.auto_aug import trivial_augment

    warnings.simplefilter("ignore")  # DALI's own policy uses names that it has deprecated

    def normalized(image, mirror=0):
        return fn.crop_mirror_normalize(
            image, mean=[255 * m for m in MEAN], std=[255 * s for s in STD], mirror=mirror
        )

    def between(least, most):
        return fn.random.uniform(range=[least, most])

    def view(whole):
        image = fn.random_resized_crop(whole, size=[224, 224])
        if fn.random.coin_flip(probability=0.8):
            factors = {name: between(0.2, 1.8) for name in ("brightness", "contrast", "saturation")}
            image = fn.color_twist(image, hue=between(-72.0, 72.0), **factors)
        if fn.random.coin_flip(probability=0.2):
            image = fn.color_twist(image, saturation=0)
        if fn.random.coin_flip():
            image = fn.gaussian_blur(image, window_size=23, sigma=between(0.1, 2.0))
        return normalized(image, fn.random.coin_flip())

    if kind == "simclr":
        whole = fn.decoders.image(encoded, device=device, **decoder_options)
        return view(whole), view(whole)
    image = fn.decoders.image_random_crop(
        encoded, random_area=[0.08, 1.0], device=device, **decoder_options
    )
    image = fn.resize(image, size=[224, 224])
    if kind == "normalized":
        return (normalized(image, fn.random.coin_flip()),)
    image = fn.flip(image, horizontal=fn.random.coin_flip())
    image = normalized(
        trivial_augment.trivial_augment_wide(image, interp_type=types.INTERP_LINEAR, fill_value=0)
    )
    if fn.random.coin_flip(probability=0.1):
        corner = fn.random.uniform(range=[0.0, 0.6], shape=[2])
        extent = fn.random.uniform(range=[0.15, 0.55], shape=[2])
        image = fn.erase(image, anchor=corner, shape=extent, normalized=True, axis_names="HW")
    return (image,)


def dali_records(path):
    from nvidia.dali import fn, tfrecord

    spec = {
        "image": tfrecord.FixedLenFeature((), tfrecord.string, ""),
        "label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
    }
    indexes = [f"{name}.idx" for name in shards(path)]
    return fn.readers.tfrecord(
        path=shards(path), index_path=indexes, features=spec, random_shuffle=True
    )


def load_dali(path, kind, batch, side, **_):
    from nvidia.dali import fn, pipeline_def

    is_recipe = kind in ("recipe", "simclr")

    @pipeline_def(
        batch_size=batch, num_threads=THREADS, device_id=None, enable_conditionals=is_recipe
    )
    def graph():
        record = dali_records(path)
        image = record["image"]
        if is_recipe:
            images = dali_recipe(image, kind, "cpu", {})
        elif kind == "train":
            image = fn.decoders.image_random_crop(image, random_area=[0.08, 1.0], device="cpu")
            images = [fn.flip(fn.resize(image, size=[224, 224]), horizontal=fn.random.coin_flip())]
        elif kind == "raw":
            images = [fn.reshape(image, shape=[side, side, 3])]
        elif kind == "eval":
            image = fn.decoders.image(image, device="cpu")
            images = [fn.crop(fn.resize(image, resize_shorter=256), crop=[224, 224])]
        else:
            images = [fn.decoders.image(image, device="cpu")]
        return record["label"], *images

    pipeline = graph()
    while True:
        yield len(pipeline.run()[0])


def torchvision_steps(kind):
    import torch
    from torchvision.transforms import InterpolationMode, v2

    crops = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    normalize = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    policy = v2.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR)
    view = v2.Compose([*crops, *colour_steps(v2), *normalize])
    steps = {
        "train": crops,
        "eval": [v2.Resize(256), v2.CenterCrop(224)],
        "normalized": crops + normalize,
        "recipe": [*crops, policy, *normalize, v2.RandomErasing(0.1, inplace=True)],
        "simclr": [lambda image: (view(image), view(image))],
        "python": [*crops, lambda image: spin() or image],
    }
    return v2.Compose(steps[kind])


def load_torchvision(path, kind, batch, side, files):
    from torchvision import datasets, io

    steps = torchvision_steps(kind)
    data = datasets.ImageFolder(files, steps, loader=lambda name: io.decode_image(name, "RGB"))
    return endless(data, batch, THREADS)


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
        return sum(sum(p.cpu_times()[:4]) for p in processes), sum(map(int, peaks)) * 1024

    def run(seconds):
        count, start = 0, time.perf_counter()
        while time.perf_counter() - start < seconds:
            count += next(counts)
        return count, time.perf_counter() - start

    module, _, function = function.rpartition(".")
    counts = (vars(importlib.import_module(module)) if module else globals())[function](**settings)
    next(counts)
    print("{}", flush=True)
    for line in sys.stdin:
        if function.startswith("load"):  # uses up what was prefetched while others ran
            run(float(line) / 3)
            list(itertools.islice(counts, MOST_PREFETCHED))
        before = usage()[0]
        count, seconds = run(float(line))
        cpu, memory = usage()
        print(
            json.dumps({"rate": count / seconds, "cpu": (cpu - before) / count, "memory": memory}),
            flush=True,
        )


if __name__ == "__main__":
    serve(sys.argv[1], json.loads(sys.argv[2]))
