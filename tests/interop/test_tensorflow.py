import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import class_folders, encoded, picture, run_cli, save, write_records

import tfreel
from tfreel.transforms import Resize

values = st.one_of(
    st.lists(st.binary(max_size=200), min_size=1, max_size=3),
    st.lists(st.integers(-(2**63), 2**63 - 1), max_size=5).map(lambda v: np.array(v, np.int64)),
    st.lists(st.floats(width=32, allow_nan=False), max_size=5).map(lambda v: np.array(v, "f4")),
)
records = st.lists(
    st.dictionaries(st.text(min_size=1, max_size=6), values, max_size=4), min_size=1, max_size=4
)
compressions = st.sampled_from([None, "gzip", "zlib"])


def example(record):
    def feature(value):
        if isinstance(value, list):
            return {"bytes_list": {"value": value}}
        value = np.atleast_1d(value)
        return {
            "float_list" if value.dtype.kind == "f" else "int64_list": {"value": value.tolist()}
        }

    return tf.train.Example(features={"feature": {k: feature(v) for k, v in record.items()}})


def write_with_tensorflow(path, messages, compression=None):
    with tf.io.TFRecordWriter(str(path), (compression or "").upper()) as writer:
        for message in messages:
            writer.write(message.SerializeToString())
    return path


def plain(features):
    return {
        key: None if v is None else [x.item() if hasattr(x, "item") else x for x in v]
        for key, v in features.items()
    }


def stored(feature):
    kind = feature.WhichOneof("kind")
    return kind and list(getattr(feature, kind).value)


@given(records, compressions)
def test_tensorflow_reads_what_we_write(tmp_path, records, compression):
    path = write_records(tmp_path / "a.tfrecord", records, compression=compression, overwrite=True)
    payloads = tf.data.TFRecordDataset(str(path), (compression or "").upper()).as_numpy_iterator()
    for payload, record in zip(payloads, records, strict=True):
        assert tf.train.Example.FromString(payload) == example(record)
        for key, value in record.items():
            spec = tf.io.VarLenFeature(getattr(value, "dtype", tf.string))
            assert tf.io.parse_single_example(payload, {key: spec})[
                key
            ].values.numpy().tolist() == list(value)


@given(records, compressions)
def test_we_read_what_tensorflow_writes(tmp_path, records, compression):
    data = tfreel.open(
        write_with_tensorflow(tmp_path / "a.tfrecord", map(example, records), compression)
    )
    assert [plain(data.features(i)) for i in range(len(data))] == list(map(plain, records))


def real_files(real_data):
    expected = json.loads((real_data / "tfrecords.expected.json").read_text())
    return [(real_data / "tfrecords" / name, facts) for name, facts in expected.items()]


def test_real_features_match_protobufs(real_data):
    for path, facts in real_files(real_data):
        data = tfreel.open(path)
        for i in range(0 if facts["payload"] == "other" else len(data)):
            message = tf.train.SequenceExample.FromString(data.payload(i))
            lists = {
                k: list(map(stored, v.feature))
                for k, v in message.feature_lists.feature_list.items()
            }
            found = data.features(i)
            assert {k: list(plain(dict(enumerate(found.pop(k)))).values()) for k in lists} == lists
            assert plain(found) == {k: stored(v) for k, v in message.context.feature.items()}


def run_printed_code(path):
    scope = {}
    exec(tfreel.inspect(path).tensorflow_code, scope)
    return list(scope["dataset"])


def test_the_code_that_inspect_prints_reads_real_files(real_data):
    for path, facts in real_files(real_data):
        found, data = run_printed_code(path), tfreel.open(path)
        assert len(found) == facts["records"], path
        if isinstance(ours := data[0].get("image"), np.ndarray) and ours.ndim == 3:
            assert (
                np.abs(found[0][data.schema.roles["image"]].numpy() - ours.astype(float)).mean() < 2
            ), path


@pytest.mark.parametrize(
    "options", [{}, {"encode": "raw", "label_as": "byte"}, {"compression": "zlib", "shards": 6}]
)
def test_the_code_that_inspect_prints_reads_packed_data(tmp_path, options):
    tfreel.pack(class_folders(tmp_path / "in"), out := tmp_path / 'it\'s "odd"', **options)
    for theirs, ours in zip(run_printed_code(out), tfreel.open(out), strict=True):
        assert np.array_equal(theirs["image"], ours["image"])
        assert theirs["label"] == ours["label"]


def classic_reader(path, label_type, shape, batch_size):
    v1 = tf.compat.v1
    with v1.Graph().as_default():
        filename_queue = v1.train.string_input_producer([str(path)])
        _, serialized = v1.TFRecordReader().read(filename_queue)
        spec = {
            "label": v1.FixedLenFeature([], label_type),
            "img_raw": v1.FixedLenFeature([], tf.string),
        }
        features = v1.parse_single_example(serialized, features=spec)
        image = v1.reshape(v1.decode_raw(features["img_raw"], tf.uint8), shape)
        batch = v1.train.shuffle_batch(
            [image, features["label"]], batch_size, capacity=64, min_after_dequeue=8
        )
        with v1.Session() as session:
            coordinator = v1.train.Coordinator()
            threads = v1.train.start_queue_runners(sess=session, coord=coordinator)
            images, labels = session.run(batch)
            coordinator.request_stop()
            coordinator.join(threads)
    return images, labels


@pytest.mark.parametrize(
    ("side", "classes", "flags", "numbers"),
    [(208, ("cat", "dog"), [], (0, 1)), (224, ("7", "100"), ["--label-as", "number"], (7, 100))],
)
def test_raw_pixels_with_a_number_in_the_classic_reader(tmp_path, side, classes, flags, numbers):
    source, path = class_folders(tmp_path / "in", classes, each=1), tmp_path / "train.tfrecords"
    assert not run_cli(
        "pack", source, path, "--size", side, "--encode", "raw", "--image-key", "img_raw", *flags
    ).returncode
    images, labels = classic_reader(path, tf.int64, [side, side, 3], 40)
    expected = {
        n: np.array(
            Image.open(source / c / "0.png").resize((side, side), Image.Resampling.BILINEAR)
        )
        for n, c in zip(numbers, classes, strict=True)
    }
    assert set(labels) == set(numbers)
    assert all(
        np.abs(image.astype(int) - expected[n]).max() <= 2
        for image, n in zip(images, labels, strict=True)
    )

    theirs = write_with_tensorflow(
        tmp_path / "theirs.tfrecords",
        [example({"img_raw": [p.tobytes()], "label": n}) for n, p in expected.items()],
    )
    data = tfreel.open(theirs, schema={"img_raw": tfreel.Image(shape=(side, side, 3))})
    images, labels = tfreel.Loader(data, 2, as_tuple=True).batch(0, 0)
    assert (np.array_equal(images, list(expected.values())), tuple(labels)) == (True, numbers)


def test_raw_pixels_with_a_text_label(tmp_path):
    pictures = {"猫": picture(1), "狗": picture(2)}
    for name, pixels in pictures.items():
        save(tmp_path / f"in/{name}_3.png", pixels)
    path = tmp_path / "train.tfrecords"
    assert not run_cli(
        "pack",
        tmp_path / "in",
        path,
        "--encode",
        "raw",
        "--image-key",
        "img_raw",
        "--label-as",
        "text",
    ).returncode
    images, labels = classic_reader(path, tf.string, [24, 32, 3], 20)
    assert all(
        np.array_equal(image, pictures[label.decode()])
        for image, label in zip(images, labels, strict=True)
    )

    theirs = [
        example({"img_raw": [p.tobytes()], "label": [name.encode()]})
        for name, p in pictures.items()
    ]
    data = tfreel.open(
        write_with_tensorflow(tmp_path / "b.tfrecords", theirs),
        schema={"image": tfreel.Image((24, 32, 3))},
    )
    assert all(
        np.array_equal(sample["image"], pictures[data.classes[sample["label"]]]) for sample in data
    )


def test_cifar_with_one_raw_byte(tmp_path):
    path = tmp_path / "train.tfrecords"
    pictures = [picture(n, 32, 32) for n in range(10)]
    save(
        tmp_path / "in/data_batch_1.bin",
        b"".join(bytes([n]) + p.transpose(2, 0, 1).tobytes() for n, p in enumerate(pictures)),
    )
    assert not run_cli("pack", tmp_path / "in", path, "--label-as", "byte").returncode

    def parse(payload):
        features = tf.io.parse_single_example(
            payload, dict.fromkeys(["image", "label"], tf.io.FixedLenFeature([], tf.string))
        )
        image, label = (tf.io.decode_raw(features[key], tf.uint8) for key in ("image", "label"))
        return tf.reshape(image, [32, 32, 3]), label[0]

    found = list(tf.data.TFRecordDataset(str(path)).map(parse).as_numpy_iterator())
    assert sorted(
        label for image, label in found if np.array_equal(image, pictures[label])
    ) == list(range(10))

    theirs = [
        example({"image": [p.tobytes()], "label": [bytes([n])]}) for n, p in enumerate(pictures)
    ]
    data = tfreel.open(
        write_with_tensorflow(tmp_path / "b.tfrecords", theirs),
        schema={"image": tfreel.Image((32, 32, 3))},
    )
    images, labels = tfreel.Loader(data, 10, as_tuple=True).batch(0, 0)
    assert (np.array_equal(images, pictures), labels.tolist()) == (True, list(range(10)))


def test_inception_layout(tmp_path):
    tfreel.pack(
        class_folders(tmp_path / "in", extension="jpg"),
        path := tmp_path / "a.tfrecord",
        layout="inception",
    )
    kinds = {
        "encoded": tf.string,
        "format": tf.string,
        "colorspace": tf.string,
        "class/text": tf.string,
        "class/label": tf.int64,
        "height": tf.int64,
    }
    spec = {f"image/{key}": tf.io.FixedLenFeature([], kind) for key, kind in kinds.items()}
    found = [
        tf.io.parse_single_example(payload, spec) for payload in tf.data.TFRecordDataset(str(path))
    ]
    assert {(f["image/class/text"].numpy(), int(f["image/class/label"])) for f in found} == {
        (b"cat", 1),
        (b"dog", 2),
    }
    assert (found[0]["image/format"], tf.io.decode_jpeg(found[0]["image/encoded"]).shape) == (
        b"JPEG",
        (24, 32, 3),
    )


@pytest.mark.parametrize("depth", [8, 16])
def test_tensorflow_shows_every_packed_image_as_we_do(real_data, tmp_path, depth):
    tfreel.pack(real_data / "images", tmp_path / "out", depth=depth)
    data = tfreel.open(tmp_path / "out")
    assert len(data) > 250
    for i, sample in enumerate(data):
        stored = data.features(i)["image"][0]
        if depth == 8:
            theirs = tf.io.decode_jpeg(stored, 3, dct_method="INTEGER_ACCURATE")
        else:
            theirs = tf.io.decode_png(stored, 3, tf.uint16)
        assert np.array_equal(theirs, sample["image"]), sample["filename"]


@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "int8", "uint16", "int64", "bool", "complex64"]
)
def test_serialised_tensors(tmp_path, dtype):
    tensor = np.arange(-3, 3).reshape(2, 3).astype(dtype)
    path = write_with_tensorflow(
        tmp_path / "a.tfrecord", [example({"t": [tf.io.serialize_tensor(tensor).numpy()]})]
    )
    found = tfreel.open(path)[0]["t"]
    assert (found.dtype, found.tolist()) == (tensor.dtype, tensor.tolist())


@pytest.mark.parametrize("options", [{}, {"size": 8, "encode": "raw"}, {"label_as": "byte"}])
def test_tfds_opens_a_packed_folder(tmp_path, only_loopback, monkeypatch, options):
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    tfreel.pack(
        class_folders(tmp_path / "in", each=5),
        tmp_path / "out",
        split="train=0.8,val=0.2",
        shards=2,
        **options,
    )
    builder = tfds.builder_from_directory(tmp_path / "out")
    assert options.get("label_as") or builder.info.features["label"].names == ["cat", "dog"]
    for split in ("train", "val"):
        theirs = {
            (i.numpy().tobytes(), int(n)) for i, n in builder.as_dataset(split, as_supervised=True)
        }
        assert theirs == {
            (s["image"].tobytes(), s["label"]) for s in tfreel.open(tmp_path / "out", split)
        }


def test_tfds_opens_packed_boxes(tmp_path, real_data, only_loopback, monkeypatch):
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    tfreel.pack(real_data / "annotations/voc-raccoon", tmp_path / "out")
    found = list(tfds.builder_from_directory(tmp_path / "out").as_dataset("train"))
    assert sum(len(record["image/object/bbox/xmin"]) for record in found) == sum(
        len(s["boxes"]) for s in tfreel.open(tmp_path / "out")
    )


def test_our_loader_as_tf_data(tmp_path):
    records = [
        {"image": encoded(picture(i)), "label": i, "name": "x" * i, "tags": [1] * i}
        for i in range(10)
    ]
    data = tfreel.open(write_records(tmp_path / "a.tfrecord", records))
    dataset = tfreel.tensorflow.dataset(
        data, 4, shuffle=True, last="drop", transform=[Resize((8, 9))]
    )
    assert (len(dataset), dataset.element_spec[0]) == (2, tf.TensorSpec((4, 8, 9, 3), tf.uint8))
    first, second = ([labels.numpy().tolist() for _, labels in dataset] for _ in range(2))
    assert first != second
    batches = list(tfreel.tensorflow.dataset(data, 4, as_tuple=False))
    assert (batches[-1]["name"][0], batches[0]["tags"].to_list()) == (
        b"x" * 8,
        [[], [1], [1, 1], [1, 1, 1]],
    )


def test_keras_fits_three_epochs_with_no_step_count(tmp_path):
    import keras

    seen = []

    def note(sample, rng):
        seen.append(sample["label"])
        return sample

    data = tfreel.open(
        write_records(
            tmp_path / "a.tfrecord", ({"image": picture(i), "label": i} for i in range(10))
        )
    )
    model = keras.Sequential(
        [keras.Input((24, 32, 3)), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(10)]
    )
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    batches = tfreel.keras.Dataset(data, 4, shuffle=True, transform=[note])
    model.fit(batches, epochs=3, verbose=0)
    assert (int(model.optimizer.iterations), batches.loader.epoch >= 3) == (9, True)
    assert min(np.bincount(seen)) >= 3
    model.fit(tfreel.tensorflow.dataset(data, 4, shuffle=True), epochs=3, verbose=0)
    assert int(model.optimizer.iterations) == 18
    assert model.predict(tfreel.keras.Dataset(data, 4), verbose=0).shape == (10, 10)
