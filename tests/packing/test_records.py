"""TFRecords as the source."""

import numpy as np
import pytest
from support import class_folders, contents, encoded, picture, write_records

import tfreel
from tfreel._errors import UsageError


def payloads(path):
    data = tfreel.open(path, split="all")
    return sorted(data.payload(i) for i in range(len(data)))


def samples(path, key="filename"):
    data = tfreel.open(path, split="all")
    return {data[i][key]: data[i] for i in range(len(data))}


@pytest.fixture
def pets(tmp_path):
    tfreel.pack(class_folders(tmp_path / "photos"), tmp_path / "pets")
    return tmp_path / "pets"


def test_merging_goes_by_class_name(pets, tmp_path):
    tfreel.pack(class_folders(tmp_path / "more", ["ant", "cat"], 1, "jpg"), tmp_path / "other")
    report = tfreel.pack([pets, tmp_path / "other"], tmp_path / "both")
    assert report.classes == ["cat", "dog", "ant"]
    found = samples(tmp_path / "both")
    assert len(found) == 8
    assert all(report.classes[s["label"]] == name[:3] for name, s in found.items())
    assert tfreel.pack(tmp_path / "other", pets, append=True).classes == report.classes
    assert payloads(pets) == payloads(tmp_path / "both")


@pytest.mark.parametrize(
    "options", [{"shards": 3}, {"compression": "zlib"}, {"split": "train=0.7,val=0.3"}]
)
def test_resharding_keeps_every_byte(pets, tmp_path, options):
    tfreel.pack(pets, tmp_path / "new", **options)
    assert payloads(tmp_path / "new") == payloads(pets)


@pytest.mark.parametrize(
    "options",
    [{"size": (6, 8)}, {"size": 8, "encode": "raw", "channels": 1}, {"layout": "inception"}],
)
def test_converting_records_equals_converting_the_files(pets, tmp_path, options):
    tfreel.pack(pets, tmp_path / "a", **options)
    tfreel.pack(tmp_path / "photos", tmp_path / "b", **options)
    assert payloads(tmp_path / "a") == payloads(tmp_path / "b")
    first, second = (tfreel.open(tmp_path / name) for name in "ab")
    assert (first.classes, dict(first.schema)) == (second.classes, dict(second.schema))


def test_merging_images_of_different_kinds_loses_no_colour(pets, tmp_path):
    tfreel.pack(tmp_path / "photos", tmp_path / "grey", channels=1)
    tfreel.pack(tmp_path / "photos", tmp_path / "raw", channels=1, encode="raw")
    with pytest.raises(UsageError, match="one form"):
        tfreel.pack([tmp_path / "raw", pets], tmp_path / "both")
    for first, options in (("grey", {}), ("raw", {"encode": "png"})):
        dest = tmp_path / f"{first}-both"
        tfreel.pack([tmp_path / first, pets], dest, shuffle=False, **options)
        assert np.array_equal(tfreel.open(dest)[-1]["image"], tfreel.open(pets)[-1]["image"])


def test_foreign_raw_pixels_need_their_shape_and_keep_other_fields(tmp_path):
    rows = [{"img_raw": picture(i).tobytes(), "label": i % 2, "n": i} for i in range(4)]
    source = write_records(tmp_path / "a.tfrecord", rows)
    with pytest.raises(UsageError, match="--shape"):
        tfreel.pack(source, tmp_path / "new", encode="png")
    for options in ({}, {"layout": "plain"}, {"image_key": "picture"}):
        dest = tmp_path / "new"
        tfreel.pack(source, dest, encode="png", shape=(24, 32, 3), overwrite=True, **options)
        sample = samples(dest, "n")[3]
        assert np.array_equal(sample["image"], picture(3))
        assert sample["label"] == 1


def test_new_class_order_keeps_the_background_at_zero(pets, tmp_path):
    tfreel.pack(pets, tmp_path / "a", layout="inception")
    report = tfreel.pack(tmp_path / "a", tmp_path / "b", classes=["dog", "cat"])
    assert report.classes == ["background", "dog", "cat"]
    assert samples(tmp_path / "b", "image/class/text")["cat"]["label"] == 2


def test_an_undecodable_image_is_skipped_only_when_it_has_to_be_decoded(tmp_path):
    good = encoded(picture())
    source = write_records(tmp_path / "a.tfrecord", [{"image": good}, {"image": good[:99]}])
    assert tfreel.pack(source, tmp_path / "a").written == 2
    report = tfreel.pack(source, tmp_path / "b", size=4)
    assert (report.written, len(report.skipped)) == (1, 1)


def test_other_payloads_are_copied_but_never_changed(tmp_path):
    source = write_records(tmp_path / "a.tfrecord", [b"\xff first", b"\xff second"])
    tfreel.pack(source, tmp_path / "a")
    assert payloads(tmp_path / "a") == [b"\xff first", b"\xff second"]
    with pytest.raises(UsageError, match="only be copied"):
        tfreel.pack(source, tmp_path / "b", folds=2)


def test_renaming_and_unlabelling(pets, tmp_path):
    with pytest.raises(UsageError, match="is taken"):
        tfreel.pack(pets, tmp_path / "new", image_key="label")
    assert tfreel.pack(pets, tmp_path / "new", no_labels=True).classes is None
    assert "label" not in tfreel.open(tmp_path / "new").features(0)


def test_a_dataset_is_not_written_over_itself(pets):
    before = contents(pets)
    with pytest.raises(UsageError, match="also the source"):
        tfreel.pack(pets, pets, overwrite=True)
    assert contents(pets) == before


def test_real_records_are_copied_exactly(real_data, tmp_path):
    for name in ("sequence-torchdata.tfrecord", "objdet-raccoon.record", "tfx-cifar10.tfrecord"):
        tfreel.pack(real_data / "tfrecords" / name, tmp_path / "set", overwrite=True, shards=2)
        assert payloads(tmp_path / "set") == payloads(real_data / "tfrecords" / name)
