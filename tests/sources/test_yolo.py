"""YOLO's label files and settings."""

import pytest
from annotated import CAT, YOLO_CAT, voc
from support import save

import tfreel

POLYGONS = {
    "no leading zeros": "0 .1 .1 .5 .1 .6 .6 .2 .7",
    "just outside": "0 0.1 0.1 0.5 0.1 0.6 0.6 0.2 -0.001",
    "Java's exponent": "0 0.1 0.1 0.5 0.1 0.6 0.6 0.2 7.0E-4",
    "np.savetxt": " ".join(f"{v:.18e}" for v in (0, 0.1, 0.1, 0.5, 0.1, 0.6, 0.6, 0.2, 0.7)),
}


@pytest.mark.parametrize(
    ("settings", "name", "line"),
    [
        ("", "a.txt", YOLO_CAT),
        ("", "a.TXT", "\ufeff" + YOLO_CAT.replace(".", ",") + "\r\n"),
        ("", "a.txt", "0 0.125 0.25 0.375 0.25 0.375 0.75"),
        ("kpt_shape: [1, 2]", "a.txt", YOLO_CAT + " 0.9 0.9"),
    ],
)
def test_yolo(pack, images, settings, name, line):
    root = images("images/train/a.png", "images/val/b.png")
    config = 'path: "C:\\sets\\new"\ntrain: images/train\nval: images/val\nnames: [cat, no]\n'
    save(root / "data.yaml", config + settings)
    save(root / "labels/train" / name, line)
    save(root / "labels/train/gone.txt", line)
    packed = pack(root)
    assert packed.objects == {"images/train/a.png": [CAT], "images/val/b.png": []}
    assert packed.classes == ["background", "cat", "no"]
    assert packed.splits["images/val/b.png"] == "val"
    assert packed.report.passed_over == {"label files with no image": 1}


def test_yolo_without_a_config(pack, images):
    root = images("a.png", "b.png")
    for name, text in {"a": YOLO_CAT, "b": "3" + YOLO_CAT[1:], "classes": "cat"}.items():
        save(root / f"{name}.txt", text)
    packed = pack(root)
    assert packed.objects == {"a.png": [CAT]}
    assert "line 1 has class 3" in packed.skipped["b.txt"]


def test_yolo_without_any_label_file_is_refused(pack, images):
    with pytest.raises(tfreel.DataError, match="has a label file"):
        pack(save(images("images/a.png") / "data.yaml", "train: images\nnames: [cat]"))


@pytest.mark.parametrize(
    "stated",
    ["val: ../other/images/val", "Validation: {root}/other/images/val", "val: ../other/val.txt",
     'val: "..\\other\\images\\val"'],
)  # fmt: skip
def test_yolo_paths_resolve_as_in_ultralytics(pack, images, stated):
    root = images("own/images/train/a.png", "own/images/val/a.png", "other/images/val/a.png")
    for number, folder in enumerate(["own/labels/train", "own/labels/val", "other/labels/val"]):
        save(root / folder / "a.txt", f"{number}{YOLO_CAT[1:]}")
    save(root / "other/val.txt", "./images/val/a.png\n")
    settings = f"train: images/train\n{stated.format(root=root)}\nNames: [crane, dog, crane]"
    packed = pack(save(root / "own/data.yaml", settings))
    found = {packed.splits[name]: own[0][0] for name, own in packed.objects.items()}
    assert found == {"train": "crane", "val": "crane (2)"}


def test_yolo_poses_without_a_shape(pack, images):
    root = images("a.png")
    save(root / "a.txt", YOLO_CAT + " 0.2 0.4 2 0.3 0.6 1")
    assert pack(root).objects == {"a.png": [("0", *CAT[1:])]}
    save(root / "a.txt", (YOLO_CAT + " 0.2 0.4 0.3 0.6\n") * 10)
    with pytest.raises(tfreel.UsageError, match=r"kpt_shape: \[2, 2\]"):
        pack(root)


@pytest.mark.parametrize(
    ("row", "has_config"),
    [
        *(pytest.param(row, has, id=name) for name, row in POLYGONS.items() for has in (0, 1)),
        ("0, 0.1, 0.1, 0.5, 0.1, 0.6, 0.6, 0.2, 0.7", True),
        ("0,0.1,0.1,0.5,0.1,0.6,0.6,0.2,0.7", True),
    ],
)
def test_yolo_polygons_however_their_numbers_are_written(pack, images, row, has_config):
    def packed(text):
        save(root / "labels/a.txt", text)
        return pack(root)

    root = images("images/a.png")
    if has_config:
        save(root / "data.yaml", "train: images\nnames: [cat]\n")
    plain = packed("0" + "".join(f" {float(v):f}" for v in row.replace(",", " ").split()[1:]))
    found = packed(row)
    assert found.objects == plain.objects
    assert "masks" in found.report.roles


def test_yolo_oriented_boxes_are_called_so(pack, images):
    root = images("a.png")
    save(root / "a.txt", "0 0.5 0.1 0.9 0.5 0.5 0.9 0.1 0.5")
    assert "oriented boxes" in pack(root).notes


@pytest.mark.parametrize(
    ("path", "annotation"), [("{}.txt", lambda _: YOLO_CAT), ("{}.xml", lambda n: voc("cat", n))]
)
def test_lists_of_splits_beside_the_annotations(pack, images, path, annotation):
    root = images("data/a.png", "data/b.png")
    for name, split in (("a", "train"), ("b", "val")):
        save(root / "data" / path.format(name), annotation(name))
        save(root / f"{split}.txt", f"data/{name}.png")
    assert sorted(pack(root).splits.values()) == ["train", "val"]


def test_labelimg_s_folders_each_have_their_own_classes(pack, images):
    root = images("monday/a.png", "tuesday/b.png")
    for folder, name, classes in (("monday", "a", "cat\ndog"), ("tuesday", "b", "dog\ncat")):
        save(root / f"{folder}/{name}.txt", YOLO_CAT)
        save(root / f"{folder}/classes.txt", classes)
    assert [own[0][0] for _, own in sorted(pack(root).objects.items())] == ["cat", "dog"]


def test_yolo_labels_in_a_folder_of_another_name(pack, images):
    root = images("pictures/a.png")
    save(root / "boxes/a.txt", YOLO_CAT)
    save(root / "classes.txt", "cat")
    packed = pack(root)
    assert list(packed.objects.values()) == [[CAT]]
    assert "those in boxes/" in packed.notes


@pytest.mark.parametrize(
    ("folder", "objects"), [("labels/valid", [CAT]), ("predict/val/labels", []), ("old/val", [])]
)
def test_only_labels_beside_the_others_stand_in(pack, images, folder, objects):
    root = images("images/train/a.png", "images/val/b.png")
    save(root / "labels/train/a.txt", YOLO_CAT)
    save(root / folder / "b.txt", YOLO_CAT)
    save(root / "classes.txt", "cat")
    assert pack(root).objects["images/val/b.png"] == objects


def test_a_trainer_s_own_settings_are_not_the_dataset_s(pack, images):
    root = images("images/a.png")
    save(root / "labels/a.txt", YOLO_CAT)
    save(root / "a_model.yaml", "nc: 80")
    save(root / "data.yaml", "names: [cat]")
    save(root / "yolov5/data/coco.yaml", "train: train2017.txt\nnames: [person]")
    assert pack(root).objects == {"images/a.png": [CAT]}


@pytest.mark.parametrize(
    ("suffix", "annotation"), [("txt", lambda _: YOLO_CAT), ("xml", lambda n: voc("cat", n))]
)
def test_split_folders_win_over_lists_that_leave_one_out(pack, images, suffix, annotation):
    splits = {"a": "train", "b": "val", "c": "test"}
    root = images(*(f"{split}/{name}.png" for name, split in splits.items()))
    for name, split in splits.items():
        save(root / f"{split}/{name}.{suffix}", annotation(name))
    save(root / "train.txt", "train/a.png")
    save(root / "val.txt", "val/b.png")
    assert {name[-5]: split for name, split in pack(root).splits.items()} == splits


def test_a_folder_s_shorter_file_of_classes_loses_none(pack, images):
    root = images("train/a.png", "val/b.png")
    for path, classes in (("train/a", "dog\ncat"), ("val/b", "dog")):
        save(root / f"{path}.txt", "1" + YOLO_CAT[1:])
        save((root / path).with_name("classes.txt"), classes)
    assert pack(root).objects == {"train/a.png": [CAT], "val/b.png": [CAT]}
