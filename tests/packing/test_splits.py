"""Splits, folds, duplicates and appending."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import class_folders, contents, picture, save, write_records

import tfreel
from tfreel._errors import UsageError
from tfreel._packing.splitting import deal, join_groups

HALVES = "train=0.5,val=0.5"


@pytest.fixture
def photos(tmp_path):
    return class_folders(tmp_path / "photos", each=10)


def column(path, key, splits=("train", "val")):
    """{filename: (split, value)}"""
    found = {}
    for split in splits:
        data = tfreel.open(path, split=split)
        pairs = zip(data.column("filename"), data.column(key), strict=True)
        found |= {name: (split, value) for name, value in pairs}
    return found


def test_splits_and_folds_are_stratified(photos, tmp_path):
    tfreel.pack(photos, tmp_path / "set", split={"train": 0.8, "val": 0.2}, folds=2)
    folds = column(tmp_path / "set", "fold")
    assert Counter((name[:3], *place) for name, place in folds.items()) == {
        (name, split, fold): count
        for name in ("cat", "dog")
        for split, count in (("train", 4), ("val", 1))
        for fold in (0, 1)
    }


@given(st.lists(st.integers(1, 12), min_size=1, max_size=40), st.integers(1, 9), st.integers(0, 99))
def test_shares_hold_overall_and_in_each_class(sizes, tenths, key):
    strata, share = np.repeat(np.arange(len(sizes)), sizes), tenths / 10
    count = len(strata)
    parts = deal(strata, np.arange(count), np.full(count, -1), [1 - share, share], key)
    assert abs(parts.sum() - share * count) <= 1
    assert (abs(np.bincount(strata, parts) - share * np.array(sizes)) <= 1.001).all()


def test_groups_are_joined_through_chains():
    keys = [np.array([1, 1, 2, 2, 3], np.uint64), np.array([5, 6, 6, 7, 8], np.uint64)]
    assert join_groups(keys).tolist() == [0, 0, 0, 0, 4]


def test_identical_files_stay_together(photos, tmp_path):
    for i in range(10):
        save(photos / f"dog/copy{i}.png", (photos / f"cat/{i}.png").read_bytes())
    tfreel.pack(photos, tmp_path / "set", split=HALVES, folds=2)
    found = column(tmp_path / "set", "fold")
    assert all(found[f"dog/copy{i}.png"] == found[f"cat/{i}.png"] for i in range(10))


@pytest.mark.parametrize("key", ["patient", "width"])  # the second is stored as source_width
def test_groups_stay_together_also_when_appended(tmp_path, key):
    def listing(numbers):
        for i in numbers:
            save(tmp_path / f"{i}.png", picture(i))
        rows = "".join(f"{i}.png,{'ab'[i % 2]},p{i % 9}\n" for i in numbers)
        return save(tmp_path / "list.csv", f"image,label,{key}\n{rows}")

    tfreel.pack(listing(range(27)), tmp_path / "set", split=HALVES, group_by=key)
    assert tfreel.pack(listing(range(20, 54)), tmp_path / "set", append=True).written == 27
    places = set(column(tmp_path / "set", key.replace("width", "source_width")).values())
    assert len(places) == 9
    assert sorted(Counter(split for split, _ in places).values()) == [4, 5]


def test_a_source_with_splits_has_only_its_training_part_divided(tmp_path):
    class_folders(tmp_path / "source/train", each=4)
    save(tmp_path / "source/test/dog/t.png", picture(55))
    report = tfreel.pack(tmp_path / "source", tmp_path / "a", split=HALVES)
    assert {k: v["records"] for k, v in report.splits.items()} == {"train": 4, "val": 4, "test": 1}
    with pytest.raises(UsageError, match="--only-split"):
        tfreel.pack(tmp_path / "source", tmp_path / "b", split="train=0.5,test=0.5")
    tfreel.pack(tmp_path / "source", tmp_path / "b", only_split="test", as_split="held")
    assert column(tmp_path / "b", "label", ["held"]) == {"test/dog/t.png": ("held", 1)}


def test_dropping_duplicates_keeps_the_copy_outside_training(tmp_path):
    source = class_folders(tmp_path / "source/train", height=64, width=64).parent
    save(source / "test/dog/same.jpg", picture(0, 64, 64))
    report = tfreel.pack(source, tmp_path / "set", drop_duplicates=True, strict=True)
    reason = "duplicate: of test/dog/same.jpg, which is labelled dog"
    assert (report.written, report.skipped) == (6, [("train/cat/0.png", reason)])
    save(source / "train/cat/!.png", picture(1, 64, 64))
    report = tfreel.pack(source, tmp_path / "set", drop_duplicates=True, append=True)
    assert report.written == 0
    assert sorted(name for name, _ in report.skipped) == ["train/cat/!.png", "train/cat/0.png"]
    assert "train/cat/!.png" in (tmp_path / "set/skipped.csv").read_text()


def test_append_changes_nothing_that_is_there(photos, tmp_path):
    dest = tmp_path / "set"
    tfreel.pack(photos, dest, split=HALVES, size=8, folds=2)
    files, labels, folds = contents(dest), column(dest, "label"), column(dest, "fold")
    assert tfreel.pack(photos, dest, append=True).written == 0
    assert contents(dest) == files
    for i in range(4):
        save(photos / f"ant/{i}.png", picture(500 + i))
        save(photos / f"cat/copy{i}.png", (photos / f"cat/{i}.png").read_bytes())
    report = tfreel.pack(photos, dest, append=True)
    assert (report.written, report.passed_over) == (8, {"files that are already packed": 20})
    assert report.classes == ["cat", "dog", "ant"]
    assert all(contents(dest)[name] == data for name, data in files.items() if "tfrecord" in name)
    now, folds_now = column(dest, "label"), column(dest, "fold")
    assert labels.items() <= now.items()
    assert Counter(now[f"ant/{i}.png"] for i in range(4)) == {("train", 2): 2, ("val", 2): 2}
    assert all(folds_now[f"cat/copy{i}.png"] == folds[f"cat/{i}.png"] for i in range(4))
    assert tfreel.open(dest, split="val")[-1]["image"].shape == (8, 8, 3)


def test_append_says_that_it_keeps_an_old_label(tmp_path):
    for n in range(3):
        save(tmp_path / f"{n}.png", picture(n))
    listing = save(tmp_path / "list.csv", "image,label\n0.png,cat\n1.png,dog\n")
    tfreel.pack(listing, tmp_path / "set")
    assert tfreel.pack(listing, tmp_path / "set", append=True).warnings == []
    save(listing, "image,label\n0.png,cat\n1.png,cat\n2.png,dog\n")
    (warning,) = tfreel.pack(listing, tmp_path / "set", append=True).warnings
    assert warning.startswith("1 file already packed, such as 1.png, had other labels")


def test_append_refuses_other_options_but_not_the_same_ones(photos, tmp_path):
    tfreel.pack(photos, tmp_path / "set", size=8)
    with pytest.raises(UsageError, match="with --size 8x8"):
        tfreel.pack(photos, tmp_path / "set", append=True, size=9)
    with pytest.raises(UsageError, match="without --folds"):
        tfreel.pack(photos, tmp_path / "set", append=True, folds=2)
    same = {"size": "8x8", "label_as": "index", "channels": 3}
    assert tfreel.pack(photos, tmp_path / "set", append=True, **same).written == 0


def test_raw_pixels_of_another_size_can_be_appended(photos, tmp_path):
    tfreel.pack(photos, tmp_path / "set", encode="raw")
    save(photos / "cat/wide.png", picture(70, 5, 50))
    tfreel.pack(photos, tmp_path / "set", append=True)
    data = tfreel.open(tmp_path / "set")
    assert data[0]["image"].shape == (24, 32, 3)
    assert np.array_equal(data[20]["image"], picture(70, 5, 50))


def test_append_needs_a_packed_folder_or_none(photos, tmp_path):
    write_records(tmp_path / "foreign/a.tfrecord", [{"x": 1}])
    with pytest.raises(UsageError, match="no packed dataset"):
        tfreel.pack(photos, tmp_path / "foreign", append=True)
    assert tfreel.pack(photos, tmp_path / "new", append=True).written == 20


def test_files_skipped_before_do_not_fail_a_small_addition(photos, tmp_path):
    for i in range(6):
        save(photos / f"cat/bad{i}.png", b"no")
    tfreel.pack(photos, tmp_path / "set", max_skipped=0.3)
    before = (tmp_path / "set/skipped.csv").read_bytes()
    save(photos / "cat/new.png", picture(70))
    assert tfreel.pack(photos, tmp_path / "set", append=True, max_skipped=0.3).written == 1
    assert (tmp_path / "set/skipped.csv").read_bytes() == before


def test_records_without_images_are_not_mistaken_for_packed_ones(tmp_path):
    tfreel.pack(write_records(tmp_path / "a.tfrecord", [{"x": 1}]), tmp_path / "set")
    more = write_records(tmp_path / "b.tfrecord", [{"x": 2}])
    with pytest.raises(UsageError, match="Merge"):
        tfreel.pack(more, tmp_path / "set", append=True)
