"""With no option given, nothing is lost, changed or exposed."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from working_folder import coco, opened, own_folder, photo, place, table  # noqa: F401

import tfreel


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


ONE_PERSON = {"bbox": [2, 2, 10, 10]}


def test_a_pillow_image_is_turned_upright_like_its_file():
    exif = Image.Exif()
    exif[274] = 6
    photo("turned.jpg", size=(48, 32), exif=exif)
    with Image.open("turned.jpg") as image:
        assert opened("packed", [{"image": image}])[0]["image"].shape[:2] == (48, 32)


@pytest.mark.parametrize("kind", ["csv", "dicts", "arrays", "parquet"])
@pytest.mark.parametrize(
    "values",
    [[1700000001.25, 1700000031.5], [-122.4194155, 48.8583701], [123456789.0, 123456790.0]],
    ids=["times", "degrees", "ids"],
)
def test_a_decimal_field_keeps_its_digits(kind, values):
    for n in range(2):
        photo(f"{n}.jpg", n)
    source = [{"image": f"{n}.jpg", "label": "ab"[n], "value": v} for n, v in enumerate(values)]
    if kind == "csv":
        table("list.csv", source[0], *(row.values() for row in source))
        source = "list.csv"
    elif kind == "arrays":
        source = {"x_train": np.zeros((2, 4, 4), np.uint8), "y_train": np.arange(2)}
        source["value_train"] = np.array(values)
    elif kind == "parquet":
        arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
        rows = [row | {"image": Path(row["image"]).read_bytes()} for row in source]
        parquet.write_table(arrow.Table.from_pylist(rows), source := "rows.parquet")
    assert sorted(float(s["value"]) for s in opened("packed", source)) == values


def test_a_large_unsigned_id_does_not_turn_negative():
    arrays = {"x_train": np.zeros((1, 4, 4), np.uint8), "y_train": np.zeros(1, int)}
    data = opened("packed", arrays | {"hash_train": np.array([2**63 + 5], np.uint64)})
    assert int(data[0]["hash"]) == 2**63 + 5


def test_a_field_of_the_user_that_is_called_height_is_kept():
    photo("0.jpg")
    sample = opened("packed", [{"image": "0.jpg", "height": 172.5}])[0]
    assert 172.5 in [value for value in sample.values() if np.ndim(value) == 0]


@pytest.mark.parametrize(
    "cleaning",
    [{"exclude": ["cat/1.jpg"]}, {"drop_duplicates": True}, {"keep_classes": ["cat", "dog"]}],
    ids=lambda cleaning: next(iter(cleaning)),
)
def test_appending_does_not_bring_back_what_was_removed(cleaning):
    for n in range(9):
        photo(f"photos/{['cat', 'dog', 'fox'][n // 3]}/{n}.jpg", n)
    shutil.copy("photos/cat/0.jpg", "photos/cat/copy.jpg")
    tfreel.pack("photos", "packed", **cleaning)
    before = set(tfreel.open("packed").column("filename"))
    photo("photos/dog/new.jpg", 99)
    tfreel.pack("photos", "packed", append=True)
    assert set(tfreel.open("packed").column("filename")) - before == {"dog/new.jpg"}


def test_appending_keeps_merged_classes_merged():
    for seed, name in enumerate(["cat", "dog", "kitten"]):
        photo(f"photos/{name}/0.jpg", seed)
    tfreel.pack("photos", "packed", rename={"kitten": "cat"})
    photo("photos/kitten/new.jpg", 99)
    tfreel.pack("photos", "packed", append=True)
    assert tfreel.open("packed").classes == ["cat", "dog"]


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_yolo_export_does_not_name_the_same_images_for_training_and_validation(split):
    import yaml

    tfreel.pack(coco(ONE_PERSON), "packed", as_split=split)
    tfreel.unpack("packed", "yolo", to="yolo")
    settings = yaml.safe_load(Path("yolo/data.yaml").read_text())
    assert not settings.get("train") or settings["train"] != settings.get("val")


def test_a_yolo_export_does_not_write_a_crowd_as_one_object():
    source = coco(ONE_PERSON, {"bbox": [20, 20, 40, 40], "iscrowd": 1})
    tfreel.unpack(source, "yolo", to="yolo")
    assert len(next(Path("yolo/labels").rglob("*.txt")).read_text().splitlines()) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX file modes")
def test_the_cache_keeps_no_copy_of_private_data_that_others_can_read(usual_umask):
    secret = "the name of a patient"
    with tfreel.Writer("private.tfrecord.gz") as writer:
        writer.write({"name": secret})
    os.chmod("private.tfrecord.gz", 0o600)
    Path("cache").mkdir(exist_ok=True)
    os.chmod("cache", 0o755)
    assert tfreel.open("private.tfrecord.gz")[0]["name"] == secret
    for file in Path("cache").rglob("*"):
        is_reachable = all(folder.stat().st_mode & stat.S_IXOTH for folder in file.parents[:-1])
        if file.is_file() and is_reachable and file.stat().st_mode & stat.S_IROTH:
            assert secret.encode() not in file.read_bytes()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX file modes")
def test_packing_over_a_private_file_leaves_it_private(usual_umask):
    photo("photos/0.jpg")
    tfreel.pack("photos", "private.tfrecord")
    os.chmod("private.tfrecord", 0o600)
    tfreel.pack("photos", "private.tfrecord", overwrite=True)
    assert stat.S_IMODE(os.stat("private.tfrecord").st_mode) == 0o600


def test_files_that_number_their_classes_apart_are_refused_and_merge_by_name():
    for seed, path in enumerate(["train/cat", "train/dog", "train/fox", "val/cat", "val/fox"]):
        photo(f"pets/{path}/0.jpg", seed)
    for split in ("train", "val"):
        tfreel.pack(
            f"pets/{split}", f"records/{split}.tfrecord", classes=os.listdir(f"pets/{split}")
        )
    with pytest.raises(tfreel.DataError, match="merges such files by class name"):
        next(iter(tfreel.Loader(tfreel.open("records", "all"), 1)))
    tfreel.pack("records", "merged")
    data = tfreel.open("merged", "all")
    assert [data.classes[s["label"]] for s in data] == [s["class_name"] for s in data]


def test_a_missing_numbered_shard_is_named():
    for n in (0, 1, 3):
        with tfreel.Writer(place(f"records/train-{n:05}-of-00004")) as writer:
            writer.write({"label": n})
    with pytest.raises(tfreel.DataError, match="lacks train-00002-of-00004"):
        tfreel.open("records")
    assert len(tfreel.open("records/train-*")) == 3


def test_a_label_map_of_the_user_stays():
    place("out/pets.label_map.pbtxt").write_text(own := "item { id: 1 name: 'mine' }")
    with pytest.raises(tfreel.UsageError, match=r"label_map\.pbtxt already exists"):
        tfreel.pack(coco(ONE_PERSON), "out/pets.tfrecord")
    assert Path("out/pets.label_map.pbtxt").read_text() == own


def test_what_a_second_pack_removed_stays_out_unless_it_is_another_picture():
    for n in range(4):
        photo(f"photos/cat/{n}.jpg", n)
    tfreel.pack("photos", "all")
    tfreel.pack("all", "clean", exclude=["cat/1.jpg", "cat/2.jpg"])
    photo("photos/cat/2.jpg", 99)
    assert tfreel.pack("photos", "clean", append=True).written == 1
    assert sorted(tfreel.open("clean").column("filename")) == [f"cat/{n}.jpg" for n in (0, 2, 3)]


def test_an_append_does_not_round_what_its_dataset_cannot_hold():
    photo("0.jpg"), photo("1.jpg", 1)
    tfreel.pack([{"image": "0.jpg", "time": 1.5}], "short")
    with pytest.raises(tfreel.UsageError, match="'time'"):
        tfreel.pack([{"image": "1.jpg", "time": 1700000001.25}], "short", append=True)
    tfreel.pack([{"image": "0.jpg", "time": 1700000001.25}], "long")
    tfreel.pack([{"image": "1.jpg", "time": 2}], "long", append=True)
    assert tfreel.open("long").column("time").tolist() == [1700000001.25, 2]


def test_a_target_with_many_digits_is_stored_whole_and_trained_on_as_float32():
    photo("0.jpg")
    data = opened("packed", [{"image": "0.jpg", "label": 48.8583701}])
    assert data[0]["label"] == 48.8583701
    assert next(iter(tfreel.Loader(data, 1)))["label"].dtype == np.float32
