import json

import pytest
from support import class_folders, encoded, picture, save, write_records

import tfreel


def shard(path, *numbers):
    """Under any name, with or without an extension."""
    path.parent.mkdir(parents=True, exist_ok=True)
    records = [{"image": encoded(picture(n)), "label": n} for n in numbers]
    write_records(path.parent / "new.tfrecord", records).rename(path)
    return path


def labels(*arguments):
    return tfreel.open(*arguments).column("label").tolist()


def test_splits_come_from_shard_names(tmp_path):
    shard(tmp_path / "train-00001-of-00002", 2)
    shard(tmp_path / "train-00000-of-00002", 0, 1)
    shard(tmp_path / "validation", 3)
    save(tmp_path / "README", "These are the shards of a dataset.")
    assert labels(tmp_path, "train") == labels(tmp_path / "train-*") == [0, 1, 2]
    assert labels(tmp_path, "all") == [0, 1, 2, 3]
    with pytest.raises(tfreel.UsageError, match="train, validation"):
        tfreel.open(tmp_path)
    with pytest.raises(tfreel.UsageError, match="Did you mean 'train'"):
        tfreel.open(tmp_path, "trian")


def test_splits_come_from_folder_names(tmp_path):
    shard(tmp_path / "jpeg-512/train/00-2.tfrec", 0, 1)
    shard(tmp_path / "jpeg-512/val/00-1.tfrec", 2)
    assert labels(tmp_path, "val") == labels(tmp_path / "*/*/*.tfrec", "val") == [2]


def test_listed_files_keep_their_order(tmp_path):
    files = [shard(tmp_path / name, n) for n, name in enumerate(["b.tfrecord", "a.tfrecord"])]
    assert labels(files) == [0, 1]


def test_a_name_that_matches_nothing_suggests_near_ones(tmp_path):
    shard(tmp_path / "train.tfrecords", 0)
    for name in ("train.tfrecord", "*.tfrecord"):
        with pytest.raises(tfreel.UsageError, match=r"train\.tfrecords"):
            tfreel.open(tmp_path / name)


def test_a_folder_of_several_datasets_or_none_is_refused(tmp_path):
    save(tmp_path / "notes.md", "nothing")
    with pytest.raises(tfreel.UsageError, match="holds no TFRecord files"):
        tfreel.open(tmp_path)
    shard(tmp_path / "cats/a.tfrecord", 0)
    shard(tmp_path / "dogs/a.tfrecord", 0)
    with pytest.raises(tfreel.UsageError, match="several datasets: cats, dogs"):
        tfreel.open(tmp_path)


def test_a_tfds_folder_opens_at_its_newest_version_without_its_other_splits(tmp_path):
    shard(tmp_path / "1.9.0/pets-train.tfrecord-00000-of-00001", 0)
    folder = shard(tmp_path / "1.10.0/pets-train.tfrecord-00000-of-00001", 1, 0).parent
    splits = [{"name": name, "shardLengths": ["2"]} for name in ("train", "test")]
    save(folder / "dataset_info.json", json.dumps({"name": "pets", "splits": splits}))
    features = {"featuresDict": {"features": {"label": {"classLabel": {"numClasses": "2"}}}}}
    save(folder / "features.json", json.dumps(features))
    save(folder / "label.labels.txt", "cat\ndog\n")
    assert (labels(tmp_path), tfreel.open(tmp_path).classes) == ([1, 0], ["cat", "dog"])
    with pytest.raises(tfreel.DataError, match=r"pets-test\.tfrecord-00000-of-00001 is missing"):
        tfreel.open(tmp_path, "test")
    save(folder / "dataset_info.json", "{")
    with pytest.raises(tfreel.DataError, match="TFDS description cannot be read"):
        tfreel.open(tmp_path)


def test_sets_packed_one_by_one_take_the_split_of_their_folder(tmp_path):
    photos = class_folders(tmp_path / "photos", each=1)
    for split in ("train", "val"):
        tfreel.pack(photos, tmp_path / "pets" / split)
    assert len(tfreel.open(tmp_path / "pets", "train")) == 2
    assert tfreel.open(tmp_path / "pets", "val").classes == ["cat", "dog"]


def test_a_folder_that_names_two_splits_does_not_merge_them(tmp_path):
    shard(tmp_path / "train_val/train.tfrecord", 0)
    shard(tmp_path / "train_val/val.tfrecord", 1)
    assert labels(tmp_path, "val") == [1]
