import csv

import numpy as np
import pytest
from support import class_folders, contents, encoded, picture, run_cli, save

import tfreel
from tfreel._errors import DataError, UsageError
from tfreel._packing import run


@pytest.fixture
def photos(tmp_path):
    return class_folders(tmp_path / "photos", each=10)


def labels_by_name(path, split="all"):
    data = tfreel.open(path, split=split)
    pairs = zip(data.column("filename"), data.column("label"), strict=True)
    return {name: data.classes[label] for name, label in pairs}


def test_every_input_is_written_or_listed_as_skipped(photos, tmp_path):
    bad = {"cat/empty.jpg": b"", "cat/=text.jpg": b"hello", "dog/猫.png": encoded(picture())[:200]}
    for name, data in bad.items():
        save(photos / name, data)
    report = tfreel.pack(photos, tmp_path / "set")
    reasons = {source: reason.partition(":")[0] for source, reason in report.skipped}
    assert reasons == dict(zip(bad, ["empty file", "not an image", "unreadable PNG"], strict=True))
    assert report.written == 20
    with open(tmp_path / "set/skipped.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["source", "reason"], *map(list, report.skipped)]
    data = tfreel.open(tmp_path / "set")
    for i in range(20):
        name = data[i]["filename"]
        assert data.features(i)["image"] == [(photos / name).read_bytes()]
        assert data.classes[data[i]["label"]] == data[i]["class_name"] == name[:3]


def test_losing_too_much_fails_and_leaves_nothing(photos, tmp_path):
    for i in range(6):
        save(photos / f"cat/bad{i}.jpg", b"no")
    result = run_cli("pack", photos, tmp_path / "set")
    assert result.returncode == 1
    assert "6 of 26" in result.stderr
    assert "--max-skipped" in result.stderr
    assert not (tmp_path / "set").exists()
    assert tfreel.pack(photos, tmp_path / "set", max_skipped=0.25).written == 20


def test_a_split_that_is_skipped_whole_is_warned_of(tmp_path):
    class_folders(tmp_path / "source/train")
    save(tmp_path / "source/val/cat/a.png", b"no")
    report = tfreel.pack(tmp_path / "source", tmp_path / "set")
    assert report.warnings == ["All of val was skipped, so it is missing."]


def test_strict_names_the_file_and_keeps_the_old_dataset(photos, tmp_path):
    tfreel.pack(photos, tmp_path / "set")
    before = contents(tmp_path / "set")
    save(photos / "dog/bad.jpg", b"no")
    with pytest.raises(DataError, match=r"dog/bad\.jpg: not an image"):
        tfreel.pack(photos, tmp_path / "set", strict=True, overwrite=True)
    assert contents(tmp_path / "set") == before


def test_overwrite_replaces_the_dataset_and_nothing_else(photos, tmp_path):
    bad = save(photos / "dog/bad.jpg", b"no")
    tfreel.pack(photos, tmp_path / "set", split="train=0.5,val=0.5", shards=2)
    save(tmp_path / "set/notes.txt", "mine")
    bad.unlink()
    with pytest.raises(UsageError, match="--overwrite"):
        tfreel.pack(photos, tmp_path / "set")
    tfreel.pack(photos, tmp_path / "set", overwrite=True)
    tfreel.pack(photos, tmp_path / "fresh")
    assert contents(tmp_path / "set") == contents(tmp_path / "fresh") | {"notes.txt": b"mine"}


@pytest.mark.parametrize(
    "options", [{}, {"size": 16, "encode": "jpeg", "folds": 3}, {"compression": "gzip"}]
)
def test_threads_do_not_change_the_bytes(photos, tmp_path, options):
    for threads in (1, 5):
        tfreel.pack(photos, tmp_path / str(threads), threads=threads, shard_size=9000, **options)
    assert contents(tmp_path / "1") == contents(tmp_path / "5")
    assert len(list((tmp_path / "1").glob("*.tfrecord"))) > 1


def test_order_follows_the_seed_or_the_source(photos, tmp_path):
    def order(**options):
        tfreel.pack(photos, tmp_path / "set", overwrite=True, **options)
        return list(tfreel.open(tmp_path / "set").column("filename"))

    plain, first, second = order(shuffle=False), order(), order(seed=1)
    assert plain == sorted(first) == sorted(second)
    assert plain != first != second


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((6, 5, 3), "uint8", {"folds": 2}),
        ((6, 5), "uint8", {"label_as": "byte"}),
        ((6, 5, 5), "float32", {"label_as": "text", "image_key": "img_raw"}),
        ((6, 5, 3), "uint16", {"layout": "inception"}),
    ],
)
def test_arrays_take_the_fast_path_to_the_same_bytes(tmp_path, monkeypatch, shape, dtype, options):
    images = np.random.default_rng(0).integers(0, 255, (40, *shape)).astype(dtype)
    extras = {"weight": np.linspace(0, 1, 40), "who": np.array(["a", "é"] * 20)}
    extras |= {"flag": np.arange(40) % 2 == 0, "point": np.arange(80).reshape(40, 2)}
    np.savez(tmp_path / "a.npz", images=images, labels=np.arange(40) % 3, **extras)
    with monkeypatch.context() as patch:
        patch.setattr(run, "encode_items", None)
        tfreel.pack(tmp_path / "a.npz", tmp_path / "fast", shuffle=False, **options)
    monkeypatch.setattr(run, "encode_rows", lambda *_: None)
    tfreel.pack(tmp_path / "a.npz", tmp_path / "slow", shuffle=False, **options)
    assert contents(tmp_path / "fast") == contents(tmp_path / "slow")
    sample = tfreel.open(tmp_path / "fast")[7]
    assert np.array_equal(sample["image"], np.atleast_3d(images[7]))
    assert sample["label"] == 1 + ("layout" in options)


def test_raw_pixels_many_times_the_input_are_warned_of_before_writing(tmp_path, caplog):
    source = class_folders(tmp_path / "source", extension="jpg", height=300, width=300)
    early = []
    tfreel.pack(source, tmp_path / "a", encode="raw", progress=lambda *_: early.append(caplog.text))
    assert "Raw pixels will take about 1.6" in early[0]
    assert tfreel.pack(source, tmp_path / "b", encode="raw", size=8).warnings == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "1x2x3"}, "N or HxW"),
        ({"size": 0}, "--size"),
        ({"size": 30000}, "--size.*megapixels"),
        ({"size": 8, "max_side": 8}, "does not go with"),
        ({"fit": "crop"}, "needs --size"),
        ({"encode": "jpeg", "channels": 4}, "--encode png"),
        ({"split": "train=0.5,val=0.1"}, "add up to 1"),
        ({"split": "train=nan,val=1"}, "add up to 1"),
        ({"split": {"../x": 0.5, "val": 0.5}}, "letters"),
        ({"split": "train=0.99,val=0.01"}, "too few"),
        ({"folds": 30}, "too few"),
        ({"group_by": "who"}, "needs --split"),
        ({"group_by": "who", "folds": 2}, "no column 'who'"),
        ({"only_split": "val"}, "no split 'val'"),
        ({"layout": "detection"}, "needs boxes"),
        ({"label_as": "number"}, "whole numbers"),
        ({"image_key": "label"}, "is taken"),
        ({"classes": ["cat", "cat"]}, "each once"),
        ({"classes": 5}, "class names"),
        ({"image_key": ""}, "takes a name"),
        ({"max_skipped": "10%"}, "from 0 to 1"),
        ({"append": True, "overwrite": True}, "--append"),
    ],
)
def test_a_wrong_call_says_what_is_wrong_and_writes_nothing(photos, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        tfreel.pack(photos, tmp_path / "set", **options)
    assert not (tmp_path / "set").exists()


def test_one_file_holds_one_split_and_follows_its_name(photos, tmp_path):
    with pytest.raises(UsageError, match="holds one split"):
        tfreel.pack(photos, tmp_path / "a.tfrecord", split="train=0.5,val=0.5")
    tfreel.pack(photos, tmp_path / "out/a.tfrecord.gz")
    assert {k: v[:2] for k, v in contents(tmp_path / "out").items()} == {
        "a.tfrecord.gz": b"\x1f\x8b"
    }
    assert labels_by_name(tmp_path / "out/a.tfrecord.gz")["dog/3.png"] == "dog"


def test_classes_come_from_a_list_a_file_a_label_map_or_a_dataset(photos, tmp_path):
    order = ["dog", "emu", "cat"]
    text = "".join(f"item {{ id: {n} name: '{name}' }}\n" for n, name in enumerate(order, 1))
    files = [save(tmp_path / "c.txt", "\r\n".join(order)), save(tmp_path / "c.pbtxt", text)]
    files.append(save(tmp_path / "LABELS", "\n".join(order)))
    for n, given in enumerate([order, np.array(order), *files, tmp_path / "0"]):
        assert tfreel.pack(photos, tmp_path / str(n), classes=given).classes == order
        assert labels_by_name(tmp_path / str(n))["cat/0.png"] == "cat"
    with pytest.raises(DataError, match=r"dog/0\.png has the class 'dog'.*'dogs'"):
        tfreel.pack(photos, tmp_path / "bad", classes=["cat", "dogs"])


@pytest.mark.parametrize(
    ("options", "key", "stored"),
    [
        ({}, "label", [0, 1, 2]),
        ({"label_as": "number"}, "label", [1, 2, 10]),
        ({"label_as": "text"}, "label", [b"1", b"2", b"10"]),
        ({"label_as": "byte"}, "label", [b"\0", b"\1", b"\2"]),
        ({"layout": "inception"}, "image/class/label", [1, 2, 3]),
    ],
)
def test_label_forms(tmp_path, options, key, stored):
    source = class_folders(tmp_path / "source", ["1", "2", "10"], each=1)
    report = tfreel.pack(source, tmp_path / "set", **options)
    data = tfreel.open(tmp_path / "set")
    found = {data.classes[data[i]["label"]]: data.features(i)[key][0] for i in range(3)}
    assert found == dict(zip(["1", "2", "10"], stored, strict=True))
    assert ("numeric order" in repr(report)) == (options.get("label_as") != "number")


def test_no_labels(photos, tmp_path):
    tfreel.pack(photos, tmp_path / "set", no_labels=True)
    stored = tfreel.open(tmp_path / "set").features(0)
    assert set(stored) == {"image", "filename", "height", "width", "channels"}
