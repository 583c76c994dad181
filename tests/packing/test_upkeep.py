"""Packing what has been packed."""

import json
from collections import Counter

import numpy as np
import pytest
from painted import painted_scenes
from support import class_folders, contents, encoded, picture, run_cli, save, write_records

import tfreel
from tfreel._dataset.manifest import MANIFEST


def listing(root):
    """By file name: the split, the class and the stored image."""
    found = {}
    for split in json.loads((root / MANIFEST).read_text())["splits"]:
        data = tfreel.open(root, split=split)
        for i, (name, label) in enumerate(
            zip(*map(data.column, ("filename", "label")), strict=True)
        ):
            found[name] = split, data.classes[label], data.features(i)["image"]
    return found


@pytest.fixture
def pets(tmp_path):
    photos = class_folders(
        tmp_path / "photos", ("cat", "dog", "kitten"), 4, "jpg", height=200, width=300
    )
    tfreel.pack(photos, tmp_path / "pets", split={"train": 0.75, "val": 0.25})
    return tmp_path / "pets"


def test_a_subset_keeps_its_splits_and_seek_points_and_decodes_nothing(pets, tmp_path, monkeypatch):
    data = tfreel.open(pets, split="all")
    for decoder in ("check_image", "decode_image"):  # every JPEG goes through one of them first
        monkeypatch.setattr(tfreel._native, decoder, None)
    tfreel.pack(data[data.column("filename") != "dog/1.jpg"], tmp_path / "out")
    monkeypatch.undo()
    assert listing(tmp_path / "out") == {k: v for k, v in listing(pets).items() if k != "dog/1.jpg"}
    out = tfreel.open(tmp_path / "out", split="all")._reader.shards
    assert all(file.seek_point_path().stat().st_size > 200 for file in out.files)


def test_relabelling_keeps_the_jpegs_and_the_class_names(pets, tmp_path):
    data = tfreel.open(pets, split="all")
    tfreel.pack(data.map(lambda s: {**s, "label": s["label"] % 2}), tmp_path / "out")
    expected = {k: (s, c.replace("kitten", "cat"), x) for k, (s, c, x) in listing(pets).items()}
    assert listing(tmp_path / "out") == expected


def test_a_map_that_changes_pixels_in_place_is_stored(pets, tmp_path):
    def blacken(sample):
        sample["image"][:] = 0
        return sample

    tfreel.pack(tfreel.open(pets, split="val").map(blacken), tmp_path / "out")
    assert [sample["image"].max() for sample in tfreel.open(tmp_path / "out", split="val")] == [
        0
    ] * 3


@pytest.mark.parametrize("source", ["photos", "pets"])
@pytest.mark.parametrize(
    "text",
    [
        "dog/1.jpg\ncat/0.jpg\n",
        '\ufeff"C:\\photos\\dog\\1.jpg"\r\n\r\n./cat/0.jpg',
        json.dumps({"exclude": [{"name": "dog/1.jpg"}, {"name": "cat/0.jpg", "record": 99}]}),
    ],
)
def test_exclude(pets, tmp_path, source, text):
    tfreel.pack(tmp_path / source, tmp_path / "out", exclude=save(tmp_path / "bad.txt", text))
    assert listing(pets).keys() - listing(tmp_path / "out").keys() == {"dog/1.jpg", "cat/0.jpg"}


@pytest.mark.parametrize(
    ("name", "message"), [("1.jpg", "could be any of"), ("x.jpg", "no record")]
)
def test_exclude_does_not_guess(pets, tmp_path, name, message):
    with pytest.raises(tfreel.UsageError, match=message):
        tfreel.pack(pets, tmp_path / "out", exclude=[name])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"exclude": [\n"a.jpg",]}', "bad.txt, line 2"),
        ('{"exclude": ["a.jpg", {"record": 3}]}', "bad.txt, entry 2"),
        ('{"images": []}', 'no list "exclude"'),
    ],
)
def test_a_faulty_list_is_refused_with_the_place(pets, tmp_path, text, message):
    with pytest.raises(tfreel.Error, match=message):
        tfreel.pack(pets, tmp_path / "out", exclude=save(tmp_path / "bad.txt", text))


def test_exclude_says_when_it_lists_nothing(pets, tmp_path):
    report = tfreel.pack(pets, tmp_path / "out", exclude=save(tmp_path / "bad.txt", ""))
    assert (report.written, report.notes) == (
        12,
        ["--exclude lists nothing, so it leaves nothing out."],
    )


def test_records_that_share_a_name_are_told_apart_by_their_numbers(tmp_path):
    for split, seeds in {"train": (0, 1), "val": (2, 3, 2)}.items():
        records = ({"image": encoded(picture(seed)), "filename": "a.png"} for seed in seeds)
        write_records(tmp_path / f"set/{split}.tfrecord", records)

    def pack(exclude):
        return tfreel.pack(tmp_path / "set", tmp_path / "out", exclude=exclude, overwrite=True)

    for split in (None, "val"):
        assert pack(tfreel.audit(tmp_path / "set", split).exclude).written == 4
        assert not tfreel.audit(tmp_path / "out").duplicates
    assert "several records share" in str(pack([{"name": "a.png", "split": "val"}]))
    with pytest.raises(tfreel.UsageError, match="none is record 9"):
        pack([{"name": "a.png", "record": 9}])


def test_the_audit_s_file_removes_what_it_found(tmp_path):
    photos = class_folders(tmp_path / "photos", height=96, width=128)
    save(photos / "cat/small.png", picture(0, 24, 32))
    save(photos / "dog/blank.png", np.zeros((24, 32, 3), np.uint8))
    tfreel.pack(photos, tmp_path / "pets")
    report = save(tmp_path / "audit.json", json.dumps(tfreel.audit(tmp_path / "pets").to_dict()))
    tfreel.pack(tmp_path / "pets", tmp_path / "out", exclude=report)
    gone = listing(tmp_path / "pets").keys() - listing(tmp_path / "out").keys()
    assert gone == {"cat/small.png", "dog/blank.png"}


def test_duplicates_keep_the_best_copy_and_name_a_conflict(tmp_path):
    for name, side in (("cat/a-thumbnail", 20), ("cat/b", 200), ("dog/c", 100)):
        save(tmp_path / f"photos/{name}.png", picture(5, side, side))
    save(tmp_path / "photos/dog/d.png", picture(6))
    report = tfreel.pack(tmp_path / "photos", tmp_path / "out", drop_duplicates=True)
    assert listing(tmp_path / "out").keys() == {"cat/b.png", "dog/d.png"}
    assert "other labels than the one that is kept, such as dog/c.png and cat/b.png" in str(report)


@pytest.mark.parametrize("source", ["photos", "pets"])
def test_classes_are_kept_by_their_old_names_and_merged(pets, tmp_path, source):
    tfreel.pack(tmp_path / source, tmp_path / "out", keep_classes="kitten,cat", rename="kitten=cat")
    data = tfreel.open(tmp_path / "out", split="all")
    assert (data.classes, data.column("label").tolist()) == (["cat"], [0] * 8)
    with pytest.raises(tfreel.UsageError, match="kitten"):
        tfreel.pack(tmp_path / source, tmp_path / "bad", keep_classes="kiten")


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_dropped_class_takes_its_masks_and_points_along(tmp_path, is_packed):
    source = scenes = list(painted_scenes(4))
    if is_packed:
        tfreel.pack(scenes, source := tmp_path / "all", shuffle=False)
    tfreel.pack(
        source, tmp_path / "out", keep_classes=["blue"], rename={"blue": "sky"}, shuffle=False
    )
    data = tfreel.open(tmp_path / "out")
    assert data.classes[1:] == ["sky"]
    for sample, scene in zip(data, scenes[1:], strict=True):
        assert sample["box_labels"].tolist() == [1]
        for key in ("boxes", "masks", "keypoints"):
            np.testing.assert_allclose(sample[key], np.array(scene[key][2:]), atol=1e-3)


def test_resplit_pools_the_splits(pets, tmp_path):
    tfreel.pack(pets, tmp_path / "out", split="train=0.5,test=0.5", resplit=True)
    assert Counter(own[0] for own in listing(tmp_path / "out").values()) == {"train": 6, "test": 6}


def test_upkeep_changes_nothing_in_its_source(pets, tmp_path):
    before = contents(pets)
    tfreel.pack(pets, tmp_path / "out", rename="dog=hound", exclude=["cat/0.jpg"])
    assert contents(pets) == before


def test_balanced_sampling_repeats_the_images_of_rare_boxes(tmp_path):
    image, box = encoded(picture()), [[1, 1, 9, 9]]
    names = [["car"] * 3] * 180 + [["car", "bus"]] * 10 + [["bike"]] * 10
    tfreel.pack(({"image": image, "boxes": box * len(n), "box_labels": n} for n in names), tmp_path)
    data = tfreel.open(tmp_path)

    def share_of_cars(**options):
        labels = next(iter(tfreel.Loader(data, 200, fields=["box_labels"], **options)))[
            "box_labels"
        ]
        labels = np.concatenate(list(labels))
        return np.mean(labels[labels > 0] == data.classes.index("car"))

    assert share_of_cars() > 0.96
    assert share_of_cars(sampling="balanced") < 0.9


def test_repeated_flags_add_up(pets, tmp_path):
    lists = [save(tmp_path / f"{n}.txt", f"cat/{n}.jpg") for n in range(2)]
    flags = ["--exclude", lists[0], "--exclude", lists[1]]
    flags += ["--keep-classes", "cat", "--keep-classes", "dog"]
    assert run_cli("pack", pets, tmp_path / "out", *flags).returncode == 0
    assert Counter(label for _, label, _ in listing(tmp_path / "out").values()) == {
        "cat": 2,
        "dog": 4,
    }


def test_appending_says_what_is_new(tmp_path):
    def append(name, classes):
        return str(
            tfreel.pack(class_folders(tmp_path / name, classes), tmp_path / "out", append=True)
        )

    assert "nothing to append to" in append("first", ("cat", "dog"))
    assert "These classes are new: kitten." in append("second", ("cat", "kitten"))
