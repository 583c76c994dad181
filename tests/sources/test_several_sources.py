"""Several sources in one pack."""

import numpy as np
import pytest
from annotated import CAT, YOLO_CAT
from support import picture, save

import tfreel


def test_class_folders_that_a_shell_expanded(pack, images):
    root = images("cat/a.png", "dog/b.png")
    with pytest.raises(tfreel.UsageError, match="are classes, name"):
        pack([root / "cat", root / "dog"])
    assert pack([root / "cat", root / "dog"], no_labels=True).report.written == 2


def test_lists_in_split_folders_as_several_sources(pack, images):
    root = images("train/a.png", "val/b.png")
    lists = [
        save(root / f"{s}/all.csv", f"id,label\n{n}.png,cat")
        for s, n in (("train", "a"), ("val", "b"))
    ]
    assert pack(lists).splits == {"a.png": "train", "b.png": "val"}


def test_expanded_class_folders_of_which_one_is_called_train(pack, images):
    root = images("bus/a.png", "car/b.png", "train/c.png")
    with pytest.raises(tfreel.UsageError, match="are classes, name"):
        pack(sorted(root.iterdir()))


def test_several_sources_merge_their_classes_by_name(pack, tmp_path):
    for seed, (name, classes) in enumerate([("train", "cat\ndog"), ("val", "dog\nfox")]):
        save(tmp_path / name / f"{name}.png", picture(seed))
        save(tmp_path / name / f"{name}.txt", YOLO_CAT)
        save(tmp_path / name / "classes.txt", classes)
    for source in ([tmp_path / "train", tmp_path / "val"], tmp_path / "*"):
        packed = pack(source)
        assert packed.objects == {"train.png": [CAT], "val.png": [("dog", *CAT[1:])]}
        assert packed.splits == {"train.png": "train", "val.png": "val"}
        assert np.array_equal(packed.records["val.png"]["image"], picture(1))
    save(tmp_path / "plain/a.png", picture())
    with pytest.raises(tfreel.UsageError, match="differ in their boxes"):
        pack([tmp_path / "train", tmp_path / "plain"])
