"""Sources that the real tools wrote."""

import numpy as np
import pytest
from PIL import Image
from support import picture

import tfreel

pytestmark = pytest.mark.usefixtures("only_loopback")


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    return pytest.importorskip("datasets")


def test_webdataset_shards(tmp_path):
    webdataset = pytest.importorskip("webdataset")
    with webdataset.ShardWriter(str(tmp_path / "val-%06d.tar"), maxcount=3, verbose=0) as writer:
        for n in range(7):
            writer.write({
                "__key__": f"{'long/' * 30}猫{n}", "png": picture(n), "cls": n % 3,
                "txt": f"thing {n}", "json": {"score": n / 2},
            })  # fmt: skip
    tfreel.pack(tmp_path / "val-{000000..000002}.tar", tmp_path / "out", shuffle=False)
    data = tfreel.open(tmp_path / "out", split="val")
    assert [(s["label"], s["caption"], s["score"]) for s in data] == [
        (n % 3, f"thing {n}", n / 2) for n in range(7)
    ]
    assert data[6]["filename"].endswith("long/猫6.png")
    assert np.array_equal(data[6]["image"], picture(6))


def pack_hub_files(datasets, tmp_path, features, **columns):
    features = datasets.Features({"image": datasets.Image(), **features})
    images = [Image.fromarray(picture(n)) for n in range(2)]
    whole = datasets.Dataset.from_dict({"image": images, **columns}, features=features)
    for number, split in enumerate(("train", "test")):
        whole.select([number]).to_parquet(tmp_path / f"repo/data/{split}-00000-of-00001.parquet")
    tfreel.pack(tmp_path / "repo", tmp_path / "out")
    return [tfreel.open(tmp_path / "out", split=split) for split in ("train", "test")]


def test_hugging_face_classes(datasets, tmp_path):
    features = {"variant": datasets.ClassLabel(names=["zebra", "ant", "moth"])}
    train, test = pack_hub_files(datasets, tmp_path, features, variant=[2, -1])
    assert (train.classes, train[0]["label"], test[0]["label"]) == (["zebra", "ant", "moth"], 2, -1)
    assert np.array_equal(test[0]["image"], picture(1))


def test_hugging_face_objects(datasets, tmp_path):
    box = datasets.List(datasets.Value("float32"), length=4)
    category = datasets.ClassLabel(names=["zebra", "ant"])
    features = {"objects": {"bbox": datasets.List(box), "category": datasets.List(category)}}
    objects = [{"bbox": [[4, 6, 8, 12]], "category": [1]}, {"bbox": [], "category": []}]
    train, test = pack_hub_files(datasets, tmp_path, features, objects=objects)
    assert train[0]["boxes"].tolist() == [[4, 6, 12, 18]]
    assert (train.classes[train[0]["box_labels"][0]], len(test[0]["boxes"])) == ("ant", 0)


def test_hugging_face_masks(datasets, tmp_path):
    masks = [Image.fromarray(np.full((24, 32), n, np.uint8)) for n in (3, 4)]
    _, test = pack_hub_files(datasets, tmp_path, {"label": datasets.Image()}, label=masks)
    assert np.unique(test[0]["mask"]).tolist() == [4]
