"""Datasets that TFDS itself wrote, read as TFDS itself reads them."""

import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import encoded, picture, write_records

import tfreel
from tfreel.transforms import RandomHorizontalFlip, Resize

BOX = [10, 20, 50, 60]  # in an image 100 high and 200 wide
STORED = {
    "XYXY": [10, 20, 50, 60],
    "YXYX": [20, 10, 60, 50],
    "XYWH": [10, 20, 40, 40],
    "REL_XYXY": [0.05, 0.2, 0.25, 0.6],
    "REL_YXYX": [0.2, 0.05, 0.6, 0.25],
}


@pytest.fixture
def tfds(only_loopback, monkeypatch):
    import tensorflow_datasets

    monkeypatch.setattr(tensorflow_datasets.core.utils.gcs_utils, "_is_gcs_disabled", True)
    return tensorflow_datasets


@pytest.fixture
def build(tfds, tmp_path):
    def written(features, *rows):
        image = picture(0, 100, 200)
        return tfds.dataset_builders.store_as_tfds_dataset(
            name="set",
            version="1.0.0",
            features=tfds.features.FeaturesDict({"image": tfds.features.Image(), **features}),
            split_datasets={"train": [(i, {"image": image, **row}) for i, row in enumerate(rows)]},
            data_dir=tmp_path,
            disable_shuffling=True,
        )

    return written


def first_batch(builder, *steps):
    return tfreel.Loader(tfreel.open(builder.data_dir), 1, transform=steps).batch(0, 0)


@pytest.mark.parametrize("form", STORED)
@pytest.mark.parametrize("key", ["objects", "birds"])
def test_boxes_have_their_declared_format(tfds, build, form, key):
    kinds = {
        "bbox": tfds.features.BBoxFeature(bbox_format=form),
        "label": tfds.features.ClassLabel(names=["a", "b"]),
    }
    box = np.array(STORED[form], np.float32)
    builder = build({key: tfds.features.Sequence(kinds)}, {key: [{"bbox": box, "label": 1}]})
    data = tfreel.open(builder.data_dir)
    np.testing.assert_allclose(data[0]["boxes"], [BOX], atol=0.01)
    assert (data[0]["box_labels"].tolist(), data.classes) == ([1], ["a", "b"])


def test_boxes_under_any_key_move_with_their_image(tfds, build):
    box, kind = tfds.features.BBox(*STORED["REL_YXYX"]), tfds.features.BBoxFeature()
    builder = build({"bbox": kind, "head_bbox": kind}, {"bbox": box, "head_bbox": box})
    batch = first_batch(builder, RandomHorizontalFlip(1))
    for key in ("boxes", "head_bbox"):
        np.testing.assert_allclose(batch[key][0], [[150, 20, 190, 60]], atol=0.01)


def test_label_images_are_never_blended(tfds, build):
    ids = (picture(1, 100, 200, 1) > 128).astype(np.uint8) * 20
    features = {
        "instance_id": tfds.features.Image(shape=(None, None, 1), use_colormap=True),
        "parts": tfds.features.LabeledImage(labels=None),
    }
    batch = first_batch(build(features, dict.fromkeys(features, ids)), Resize((37, 51)))
    assert [np.unique(batch[key]).tolist() for key in features] == [[0, 20]] * 2


def test_numbers_of_every_type(tfds, build, tmp_path):
    tensor, halves = tfds.features.Tensor, np.array([1.5, -3e38], tf.bfloat16.as_numpy_dtype)
    features = {
        "depth": tfds.features.Image(shape=(None, None, 1), dtype=np.float32),
        "id": tfds.features.Scalar(np.uint64),
        "ids": tensor(shape=(2,), dtype=np.uint64),
        "halves": tensor(shape=(2,), dtype=tf.bfloat16, encoding="bytes"),
    }
    row = {
        "depth": np.linspace(-1, 9, 20_000, dtype=np.float32).reshape(100, 200, 1),
        "id": np.uint64(2**64 - 2),
        "ids": np.array([1, 2**63 + 5], np.uint64),
        "halves": halves,
    }
    builder = build(features, row)
    theirs = next(iter(builder.as_dataset("train")))
    tfreel.pack(builder.data_dir, tmp_path / "again")
    for ours in (tfreel.open(builder.data_dir)[0], tfreel.open(tmp_path / "again")[0]):
        for key in features:
            assert np.asarray(ours[key]).tolist() == theirs[key].numpy().tolist(), key
    flipped = first_batch(builder, RandomHorizontalFlip(1))
    assert np.array_equal(flipped["depth"][0], row["depth"][:, ::-1])
    assert flipped["ids"].tolist() == [[1, 2**63 + 5]]


def test_optional_tensors_may_be_absent(tfds, build):
    features = {"weight": tfds.features.Tensor(shape=(), dtype=np.float32, optional=True)}
    builder = build(features, {"weight": 1.5}, {"weight": None})
    assert [sample["weight"] for sample in tfreel.open(builder.data_dir)] == [1.5, None]


def test_the_older_description_means_the_same(tfds, build):
    def node(name, **content):
        return {"type": f"tensorflow_datasets.core.features.{name}", "content": content}

    def group(**features):
        return node("features_dict.FeaturesDict", **features)

    def image(channels, **more):
        sides = {"shape": [None, None, channels], "dtype": "uint8", "encoding_format": "png"}
        return node("image_feature.Image", **sides, **more)

    faces = group(bbox=node("bounding_boxes.BBoxFeature"))
    older = group(
        image=image(3),
        ids=image(1, use_colormap=True),
        label=node("class_label_feature.ClassLabel", num_classes=2),
        size=node("tensor_feature.Tensor", shape=[1, 2], dtype="int32", encoding="none"),
        people=node("sequence_feature.Sequence", feature=faces, length=None),
    )
    older = json.dumps(older)
    features = dict(tfds.features.FeatureConnector.from_json(json.loads(older)).items())
    features["label"] = tfds.features.ClassLabel(names=["cat", "dog"])
    row = {"ids": picture(0, 100, 200, 1), "label": 1, "size": [[3, 4]]}
    builder = build(features, row | {"people": [{"bbox": tfds.features.BBox(0.0, 0.0, 1.0, 1.0)}]})
    present = dict(tfreel.open(builder.data_dir).schema)
    (builder.data_path / "features.json").write_text(older)
    data = tfreel.open(builder.data_dir)
    assert (dict(data.schema), data.classes) == (present, ["cat", "dog"])
    assert {"boxes", "mask"} <= data.schema.roles.keys()


def test_cmyk_without_adobes_marker_is_not_inverted(tmp_path):
    Image.new("CMYK", (16, 16), (235, 55, 55, 225)).save(tmp_path / "a.jpg")
    marked = (tmp_path / "a.jpg").read_bytes()
    at = marked.index(b"\xff\xee")
    for data in (marked, marked[:at] + marked[at + 16 :]):
        records = [{"image": data}, {"image": encoded(picture(0))}]
        ours = tfreel.open(write_records(tmp_path / f"{len(data)}.tfrecord", records))[0]["image"]
        np.testing.assert_allclose(ours, tf.io.decode_jpeg(data, 3), atol=1)
