import pickle

import numpy as np
import pytest
from painted import painted_scenes
from support import class_folders, encoded, picture, write_records

import tfreel
from tfreel import transforms as T


def packed(folder, classes, **options):
    tfreel.pack(class_folders(folder / "files", classes, 3, "jpg"), folder / "out", **options)
    return tfreel.open(folder / "out")


def names_of(data):
    return [data.classes[sample["label"]] for sample in data]


@pytest.fixture
def pets(tmp_path):
    return packed(tmp_path / "a", ("cat", "dog")), packed(tmp_path / "b", ("ant", "cat"))


def test_classes_are_merged_by_name_wherever_they_are_read(pets):
    a, b = pets
    both, expected = a + b, names_of(a) + names_of(b)
    assert both.classes == ["cat", "dog", "ant"]
    numbers = [both.classes.index(name) for name in expected]
    assert [sample["label"] for sample in both] == numbers
    assert both.column("label").tolist() == numbers
    assert pickle.loads(pickle.dumps(both))[-1]["label"] == numbers[-1]
    for steps in (None, [T.RandomResizedCrop(8)], [lambda sample, rng: sample]):
        assert next(iter(tfreel.Loader(both, 12, transform=steps)))["label"].tolist() == numbers
    hot = next(iter(tfreel.Loader(both, 12, one_hot=True)))["label"]
    assert (hot.shape, hot.argmax(1).tolist()) == ((12, 3), numbers)


def test_sums_of_subsets_and_of_sums(pets, tmp_path):
    a, b = pets
    c = packed(tmp_path / "c", ("bee", "dog"))
    parts = [c[::-2], b[[4, 0]] + a[1:3], a]
    assert names_of(sum(parts)) == [name for part in parts for name in names_of(part)]
    assert names_of((a + b)[4:8]) == (names_of(a) + names_of(b))[4:8]
    assert names_of(a + a) == names_of(a) * 2


def test_fields_are_matched_by_role(pets, tmp_path):
    other = packed(tmp_path / "c", ("ant", "dog"), layout="inception")
    both = pets[0] + other
    assert names_of(both) == names_of(pets[0]) + names_of(other)
    batch = next(iter(tfreel.Loader(both, 12, fields=["image", "label"])))
    assert np.array_equal(batch["image"][6:], [sample["image"] for sample in other])
    assert [both.classes[label] for label in batch["label"]] == names_of(both)


def test_the_classes_of_boxes_are_merged(tmp_path):
    scenes = list(painted_scenes(4))
    tfreel.pack(scenes, tmp_path / "a", shuffle=False)
    tfreel.pack(scenes, tmp_path / "b", shuffle=False, rename={"red": "crimson"})
    both = tfreel.open(tmp_path / "a") + tfreel.open(tmp_path / "b")
    expected = [scene["box_labels"] for scene in scenes]
    expected += [[name.replace("red", "crimson") for name in own] for own in expected]
    batch = next(
        iter(tfreel.Loader(both, 8, fields=["image", "box_labels"], transform=[T.Resize((32, 32))]))
    )
    for found in (batch["box_labels"], [sample["box_labels"] for sample in both]):
        assert [[both.classes[n] for n in own if n >= 0] for own in found] == expected


def test_fields_that_cannot_be_matched_are_refused_by_name(tmp_path):
    def one(name, **fields):
        record = {"image": encoded(picture()), **fields}
        return tfreel.open(write_records(tmp_path / f"{name}.tfrecord", [record]))

    with pytest.raises(tfreel.UsageError, match=r"'score' is .* in .*a.tfrecord, but .*b.tfrecord"):
        one("a", score=1.5) + one("b", score="high")
    with pytest.raises(tfreel.UsageError, match=r"only .*c.tfrecord has 'label'"):
        one("c", label=1) + one("d")
    with pytest.raises(tfreel.UsageError, match="--encode png"):
        one("g") + one("h", image=picture())
    assert [sample["note"] for sample in one("e", note="x") + one("f")] == ["x", None]


def test_a_packed_sum_keeps_splits_classes_and_bytes(tmp_path):
    split = {"train": 2 / 3, "val": 1 / 3}
    for name, classes in (("a", ("cat", "dog")), ("b", ("ant", "cat"))):
        tfreel.pack(
            class_folders(tmp_path / f"{name}s", classes, 3, "jpg"), tmp_path / name, split=split
        )
    a, b = (tfreel.open(tmp_path / name, split="all") for name in "ab")
    tfreel.pack(a + b, tmp_path / "both")

    def kept(data):
        return [(name, data.features(i)["image"]) for i, name in enumerate(names_of(data))]

    for name in split:
        parts = [kept(tfreel.open(tmp_path / folder, split=name)) for folder in ("a", "b", "both")]
        assert sorted(parts[0] + parts[1]) == sorted(parts[2])
