"""Labels and splits keep their meaning when no option is given."""

from pathlib import Path

import numpy as np
import pytest
from working_folder import coco, opened, own_folder, photo, place, save, table  # noqa: F401

import tfreel


def class_folders():
    for split, classes in (("train", ["cat", "dog", "fox"]), ("val", ["cat", "fox"])):
        for seed, name in enumerate(classes, 10 * len(split)):
            photo(f"pets/{split}/{name}/0.jpg", seed)


def numbers_by_name(data):
    return {(sample["class_name"], int(sample["label"])) for sample in data}


def test_a_table_of_class_numbers_keeps_them_when_one_is_absent():
    for n in range(3):
        photo(f"list/{n}.jpg", n)
    table("list/val.csv", ["image", "label"], ["0.jpg", 0], ["1.jpg", 2], ["2.jpg", 3])
    assert sorted(tfreel.open("list/val.csv").column("label").tolist()) == [0, 2, 3]


def test_a_row_marked_minus_one_does_not_shift_every_other_label():
    for n in range(4):
        photo(f"list/{n}.jpg", n)
    table("list/all.csv", ["image", "label"], *([f"{n}.jpg", n - 1] for n in range(4)))
    found = {s["filename"]: s["label"] for s in tfreel.open("list/all.csv")}
    assert [found[f"{n}.jpg"] for n in (1, 2, 3)] == [0, 1, 2]


@pytest.mark.parametrize("source", ["a column of ages", "an array of float angles"])
def test_amounts_that_are_whole_numbers_are_not_replaced_by_their_ranks(source):
    values = [23, 31, 45, 67] if "ages" in source else [-30.0, 0.0, 15.0, 45.0]
    for n in range(4):
        photo(f"list/{n}.jpg", n)
    table("list/all.csv", ["image", "age"], *([f"{n}.jpg", v] for n, v in enumerate(values)))
    arrays = {"x_train": np.zeros((4, 4, 4), np.uint8), "y_train": np.array(values)}
    tfreel.pack("list/all.csv" if "ages" in source else arrays, "packed")
    data = tfreel.open("packed")
    assert sorted(data.column("label" if "label" in data.schema else "age").tolist()) == values


def test_labels_of_minus_one_and_one_are_two_classes():
    arrays = {"x_train": np.zeros((8, 4, 4), np.uint8), "y_train": np.array([-1, 1] * 4)}
    tfreel.pack(arrays, "packed")
    vectors = next(iter(tfreel.Loader(tfreel.open("packed"), 8, one_hot=True)))["label"]
    assert vectors.sum(axis=1).tolist() == [1] * 8


@pytest.mark.parametrize("missing", ["absent", "an empty folder"])
def test_train_and_val_folders_that_are_opened_apart_number_their_classes_alike(missing):
    class_folders()
    if missing == "an empty folder":
        Path("pets/val/dog").mkdir()
    train, val = (numbers_by_name(tfreel.open(f"pets/{s}")) for s in ("train", "val"))
    assert val <= train


def test_train_and_val_lists_that_are_opened_apart_number_their_classes_alike():
    class_folders()
    for split in ("train", "val"):
        files = sorted(Path("pets", split).glob("*/*.jpg"))
        table(f"{split}.csv", ["image", "label"], *([f.as_posix(), f.parent.name] for f in files))
    assert numbers_by_name(tfreel.open("val.csv")) <= numbers_by_name(tfreel.open("train.csv"))


def test_text_labels_get_the_same_numbers_in_two_files_of_one_folder():
    photo("one.jpg")
    for split, classes in (("train", ["cat", "dog", "fox"]), ("val", ["cat", "fox"])):
        with tfreel.Writer(place(f"records/{split}.tfrecord")) as writer:
            for name in classes:
                writer.write({"image": Path("one.jpg").read_bytes(), "label": name})
    train, val = (tfreel.open(f"records/{split}.tfrecord") for split in ("train", "val"))
    assert val[1]["label"] == train[2]["label"]


def test_a_mask_colour_has_the_same_number_in_train_and_val():
    red, green, blue = (255, 0, 0), (0, 255, 0), (0, 0, 255)
    for split, colours in (("train", [red, green, blue]), ("val", [red])):
        photo(f"scenes/{split}/images/0.jpg")
        mask = np.zeros((32, 32, 3), np.uint8)
        mask[: len(colours)] = np.array(colours)[:, None]
        save(f"scenes/{split}/masks/0.png", mask)
    train, val = (tfreel.open(f"scenes/{split}")[0]["mask"] for split in ("train", "val"))
    assert val[0, 0] == train[0, 0]


def test_a_split_with_an_unusual_name_does_not_turn_the_splits_into_classes():
    for seed, path in enumerate(["train/cat", "train/dog", "holdout/cat", "holdout/dog"]):
        photo(f"pets/{path}/0.jpg", seed)
    assert tfreel.pack("pets", "packed").classes == ["cat", "dog"]


def test_a_region_marked_ignore_does_not_become_an_ordinary_object():
    box = {"bbox": [20, 20, 10, 10]}
    sample = opened("packed", coco(box, box | {"ignore": 1}))[0]
    flags = [v for k, v in sample.items() if "object/" in k and not k.endswith("_id")]
    assert len(sample["boxes"]) == 1 or any(np.any(v[0] != v[1]) for v in flags)


def test_open_stops_at_boxes_that_pack_stops_at():
    source = coco(*[{"bbox": [50, 50, 60, 60]}] * 8)
    with pytest.raises(tfreel.DataError, match="8 of 8 boxes"):
        tfreel.open(source)


@pytest.mark.parametrize("namesake", ["a test image", "its own mask"])
def test_a_missing_image_is_not_replaced_by_another_picture(namesake):
    photo("data/train/1.jpg", 1)
    photo("data/train/3.jpg", 3)
    if namesake == "a test image":
        photo("data/test/2.jpg", 2)
        names = [1, 2, 3]
    else:
        for n in (1, 2, 3):
            save(f"data/train/{n}.png", np.zeros((32, 32), np.uint8))
        names = [f"train/{n}.jpg" for n in (1, 2, 3)]
    table("data/train.csv", ["id", "label"], *zip(names, ["cat", "dog", "dog"], strict=True))
    assert sorted(opened("packed", "data/train.csv").column("filename")) == [
        "train/1.jpg",
        "train/3.jpg",
    ]


def test_open_stops_when_most_of_the_listed_images_are_missing():
    for n in range(4):
        photo(f"list/{n}.jpg", n)
    table("list/all.csv", ["image", "label"], *([f"{n}.jpg", "ab"[n % 2]] for n in range(20)))
    with pytest.raises(tfreel.DataError, match="16 of 20"):
        tfreel.open("list/all.csv")
    assert len(tfreel.open("list/all.csv", max_skipped=1)) == 4


def test_pack_stops_when_a_whole_class_is_lost():
    for n in range(20):
        photo(f"photos/{'ab'[n % 2]}/{n}.jpg", n)
    for n in range(5):
        place(f"photos/rare/{n}.jpg").touch()
    with pytest.raises(tfreel.DataError, match="class rare"):
        tfreel.pack("photos", "packed")


def test_copies_of_one_picture_land_in_one_split():
    for n in range(20):
        for quality in (92, 70):
            photo(f"photos/{'ab'[n % 2]}/{n}-{quality}.jpg", n, (96, 96), quality=quality)
    tfreel.pack("photos", "packed", split={"train": 0.7, "val": 0.3})
    assert not tfreel.audit("packed").to_dict()["leaks"]


def test_the_images_of_one_patient_are_not_dealt_to_both_splits_unasked():
    for n in range(40):
        photo(f"scans/{n}.jpg", n)
    rows = ([f"{n}.jpg", "ab"[n // 4 % 2], n // 4] for n in range(40))
    table("scans/all.csv", ["image", "label", "patient_id"], *rows)
    with pytest.raises(tfreel.UsageError, match="--group-by patient_id"):
        tfreel.pack("scans/all.csv", "packed", split={"train": 0.8, "val": 0.2})
    tfreel.pack("scans/all.csv", "packed", split="train=0.8,val=0.2", group_by="patient_id")
    train, val = (set(tfreel.open("packed", s).column("patient_id")) for s in ("train", "val"))
    assert not train & val


def test_rows_marked_is_valid_are_not_packed_for_training():
    for n in range(4):
        photo(f"list/{n}.jpg", n)
    rows = ([f"{n}.jpg", "ab"[n % 2], n > 1] for n in range(4))
    table("list/all.csv", ["path", "label", "is_valid"], *rows)
    tfreel.pack("list/all.csv", "packed")
    assert sorted(tfreel.open("packed", "train").column("filename")) == ["0.jpg", "1.jpg"]
