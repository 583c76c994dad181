"""What `unpack --to` writes, read by the tools that it is for."""

import json
import os

import numpy as np
import pytest
from interop.test_sources_of_others import datasets  # noqa: F401
from support import encoded, picture, run_python, save
from tools.test_exports import samples

import tfreel

pytestmark = pytest.mark.usefixtures("only_loopback")
SPLITS = "train", "val"


def export(folder, source, to):
    """Returns the packed splits."""
    tfreel.pack(source, folder / "packed", split=dict.fromkeys(SPLITS, 0.5))
    tfreel.unpack(folder / "packed", folder / "files", to=to)
    return {split: tfreel.open(folder / "packed", split=split) for split in SPLITS}


def pixels(image):
    return np.asarray(image).tobytes()


def names(data, labels):
    return [data.classes[label] for label in labels]


def described(kind):
    for n, sample in enumerate(samples(kind)):
        yield sample | {"caption": f"猫 <b>{n}</b>\n", "score": n / 2, "vector": np.arange(3.0) + n}


def test_webdataset(tmp_path):
    webdataset = pytest.importorskip("webdataset")
    data = export(tmp_path, described("odd labels"), "webdataset")["val"]
    shards = webdataset.WebDataset(str(tmp_path / "files/val-000000.tar"), shardshuffle=False)
    classes = (tmp_path / "files/classes.txt").read_text("utf-8").splitlines()
    rows = shards.decode("rgb8").to_tuple("jpg", "cls", "txt", "json")
    for (image, label, text, rest), own in zip(rows, data, strict=True):
        assert np.array_equal(image, own["image"])
        assert (classes[label], text) == (data.classes[own["label"]], own["caption"])
        assert (rest["filename"], rest["vector"]) == (own["filename"], own["vector"].tolist())


@pytest.fixture
def load(datasets, tmp_path):  # noqa: F811
    """As people call it, with no word of the format."""
    return lambda: datasets.load_dataset(str(tmp_path / "files"), cache_dir=tmp_path / "arrow")


def test_hugging_face_reads_the_tars(load, tmp_path):
    data = export(tmp_path, samples("masks"), "webdataset")["train"]
    found = [(pixels(row["jpg"]), pixels(row["mask.png"])) for row in load()["train"]]
    assert found == [(pixels(own["image"]), pixels(own["mask"])) for own in data]


def test_hugging_face_reads_classes_and_fields_from_parquet(load, tmp_path):
    splits, found = export(tmp_path, described("odd labels"), "parquet"), load()
    assert found.keys() == splits.keys()
    for split, data in splits.items():
        assert found[split].features["label"].names == data.classes
        for row, own in zip(found[split], data, strict=True):
            for key in ("image", "label", "filename", "caption", "score", "vector"):
                assert np.array_equal(row[key], own[key]), key


def test_hugging_face_reads_objects_from_parquet(load, tmp_path):
    data, found = export(tmp_path, samples("boxes"), "parquet")["val"], load()["val"]
    categories = found.features["objects"]["category"].feature
    for objects, own in zip(found["objects"], data, strict=True):
        assert categories.int2str(objects["category"]) == names(data, own["box_labels"])
        corners = [[x, y, x + width, y + height] for x, y, width, height in objects["bbox"]]
        np.testing.assert_allclose(corners, own["boxes"], atol=1e-2)


def test_hugging_face_and_torchvision_read_folders_whose_names_sound_like_splits(load, tmp_path):
    from torchvision.datasets import ImageFolder

    source = (
        {"image": encoded(picture(n), kind), "filename": f"dev_{n}", "label": label}
        for n, (kind, label) in enumerate(
            zip(["JPEG", "PNG"] * 4, ["test tube"] * 4 + ["train"] * 4, strict=True)
        )
    )
    splits, found = export(tmp_path, source, "folders"), load()
    assert found.keys() == splits.keys()
    for split, data in splits.items():
        expected = {pixels(own["image"]): own["label"] for own in data}
        folder = ImageFolder(tmp_path / "files" / split)
        assert found[split].features["label"].names == folder.classes == data.classes
        assert {pixels(row["image"]): row["label"] for row in found[split]} == expected
        assert {pixels(image): label for image, label in folder} == expected


def test_hugging_face_reads_captions_from_folders(load, tmp_path):
    data = export(tmp_path, described("labels"), "folders")["val"]
    found = {pixels(row["image"]): (row["label"], row["caption"]) for row in load()["val"]}
    assert found == {pixels(s["image"]): (data.classes[s["label"]], s["caption"]) for s in data}


def test_pycocotools(tmp_path):
    from PIL import Image
    from pycocotools.coco import COCO

    data = export(tmp_path, samples("instances"), "coco")["val"]
    coco = COCO(tmp_path / "files/annotations/instances_val.json")
    for (number, image), own in zip(coco.imgs.items(), data, strict=True):
        with Image.open(tmp_path / "files/images/val" / image["file_name"]) as file:
            assert np.array_equal(file, own["image"])
        objects = coco.loadAnns(coco.getAnnIds(number, iscrowd=False))
        assert [coco.cats[o["category_id"]]["name"] for o in objects] == names(
            data, own["box_labels"]
        )
        assert np.array_equal([coco.annToMask(o) for o in objects], own["masks"])
        corners = [[x, y, x + w, y + h] for x, y, w, h in (o["bbox"] for o in objects)]
        np.testing.assert_allclose(corners, own["boxes"], atol=1e-2)
        points = np.reshape([o["keypoints"] for o in objects], (-1, 3, 3))
        np.testing.assert_allclose(points, own["keypoints"], atol=1e-2)
        assert [o["num_keypoints"] for o in objects] == [3] * len(objects)


def test_pycocotools_reads_captions(tmp_path):
    from pycocotools.coco import COCO

    source = ({**s, "caption": [s["caption"], "猫"]} for s in samples("captions"))
    data = export(tmp_path, source, "coco")["val"]
    coco = COCO(tmp_path / "files/annotations/captions_val.json")
    found = [[a["caption"] for a in coco.imgToAnns[number]] for number in coco.imgs]
    assert found == [own["caption"] for own in data]


# In a process of its own, because importing it patches Pillow, OpenCV and PyTorch.
ULTRALYTICS = """
import json, sys
from ultralytics.data.dataset import YOLODataset
from ultralytics.data.utils import check_det_dataset
from ultralytics.utils import USER_CONFIG_DIR

for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # or it downloads them
    (USER_CONFIG_DIR / font).touch()
found = []
for path, task in zip(sys.argv[1:], ("detect", "pose")):
    settings = check_det_dataset(path, autodownload=False)
    data = YOLODataset(settings["val"], data=settings, task=task, imgsz=64, augment=False)
    found.append([
        {
            "names": [settings["names"][int(n)] for n in row["cls"].ravel()],
            "size": row["shape"],
            "boxes": row["bboxes"].tolist(),
            "points": row["keypoints"].tolist() if task == "pose" else None,
            "loaded": len(data[number]["bboxes"]),
        }
        for number, row in enumerate(data.labels)
    ])
print(json.dumps(found))
"""


def test_ultralytics(tmp_path):
    def renamed(kind):
        """One image has no objects, and the classes' names mean something else in YAML."""
        odd = {"red": "no", "green": "猫: 1", "blue": "007"}
        for n, sample in enumerate(samples(kind)):
            sample |= {"box_labels": [odd[name] for name in sample["box_labels"]], "split": "val"}
            lists = sample.keys() & {"boxes", "box_labels", "keypoints"}
            yield sample | {key: sample[key][: 3 if n else 0] for key in lists}

    kinds = "boxes", "points"
    for kind in kinds:
        tfreel.pack(renamed(kind), tmp_path / kind)
        tfreel.unpack(tmp_path / kind, tmp_path / f"{kind} [files]", to="yolo")
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
    offline["YOLO_CONFIG_DIR"] = str(save(tmp_path / "settings/.keep", "").parent)
    paths = (tmp_path / f"{kind} [files]/data.yaml" for kind in kinds)
    output = run_python(ULTRALYTICS, *paths, env=os.environ | offline, cwd=tmp_path)
    for kind, rows in zip(kinds, json.loads(output.splitlines()[-1]), strict=True):
        data = tfreel.open(tmp_path / kind)
        by_size = {own["image"].shape[:2]: own for own in data}
        assert len(rows) == len(by_size) == 6
        for row in rows:
            own, scale = by_size[tuple(row["size"])], row["size"][::-1]
            assert row["names"] == names(data, own["box_labels"])
            assert row["loaded"] == len(own["boxes"])
            middles, sides = np.reshape(row["boxes"], (-1, 2, 2)).swapaxes(0, 1) * scale
            corners = np.hstack([middles - sides / 2, middles + sides / 2])
            np.testing.assert_allclose(corners, own["boxes"], atol=1e-2)
            if kind == "points":
                points = np.reshape(row["points"], (-1, 3, 3)) * [*scale, 1]
                np.testing.assert_allclose(points, own["keypoints"], atol=1e-2)
