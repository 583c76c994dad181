import gzip
import itertools

import numpy as np
import pytest
from support import class_folders, contents, encoded, flip_bit, picture, write_records

import tfreel
from tfreel import _native


def payloads(path, split=None):
    data = tfreel.open(path, split)
    return [data.payload(i) for i in range(len(data))]


@pytest.fixture
def three(tmp_path):
    """Three records of one size."""
    return write_records(tmp_path / "three.tfrecord", [{"n": n} for n in range(3)])


@pytest.fixture
def pets(tmp_path):
    tfreel.pack(class_folders(tmp_path / "photos", each=4), tmp_path / "pets", shards=2)
    return tmp_path / "pets"


def test_damage_to_any_byte_is_found_and_costs_one_record(three, tmp_path):
    whole, originals = three.read_bytes(), payloads(three)
    size = len(whole) // 3
    for at in range(len(whole)):
        three.write_bytes(whole)
        flip_bit(three, at, at % 8)
        hit = at // size
        assert [fault[1:3] for fault in tfreel.verify(three).faults] == [(hit, hit * size)]
        with pytest.raises(tfreel.CorruptRecordError) as error:
            list(tfreel.open(three))
        assert (error.value.record, error.value.offset) == (hit, hit * size)
        result = tfreel.repair(three, tmp_path / "new.tfrecord", overwrite=True)
        assert [loss[1:3] for loss in result.lost] == [(hit * size, (hit + 1) * size)]
        assert payloads(tmp_path / "new.tfrecord") == originals[:hit] + originals[hit + 1 :]


def test_a_cut_inside_a_record_stops_open(three):
    whole = three.read_bytes()
    for size in range(1, len(whole)):
        if size % (len(whole) // 3):
            three.write_bytes(whole[:size])
            with pytest.raises(tfreel.CorruptRecordError, match="cut short"):
                tfreel.open(three)


def test_a_cut_compressed_file_gives_up_its_whole_records(three, tmp_path):
    originals = payloads(three)
    three.write_bytes(gzip.compress(three.read_bytes(), 0)[:-15])
    assert "cut short" in tfreel.verify(three).faults[0].problem
    result = tfreel.repair(three, tmp_path / "new.tfrecord.gz")
    assert (result.recovered, len(result.lost)) == (2, 1)
    assert payloads(tmp_path / "new.tfrecord.gz") == originals[:2]


def test_every_kind_of_fault_is_listed_in_one_run(tmp_path):
    image = encoded(picture(), "JPEG")
    images = [image, image[:-200], image]
    frames = [_native.encode_record({"image": [i], "filename": [b"a.jpg"]}) for i in images]
    path = tmp_path / "a.tfrecord"
    path.write_bytes(b"".join([*frames, _native.frame(b"\xff"), b"junk"]))
    result = tfreel.verify(path)
    problems = {fault.record: fault.problem for fault in result.faults}
    assert (bool(result), result.records, result.images, sorted(problems)) == (
        False,
        4,
        2,
        [1, 3, 4],
    )
    assert problems[1].startswith("(a.jpg) field 'image'")
    assert "not an Example" in problems[3]
    assert [fault.record for fault in tfreel.verify(path, decode=False).faults] == [3, 4]


def test_bad_boxes_are_faults(tmp_path):
    sides = {"xmin": [0, 0.5, 0], "ymin": [0, 0, 0], "xmax": [1, 0.25, 1.5], "ymax": [1, 1, 1]}
    record = {f"image/object/bbox/{k}": np.array(v, np.float32) for k, v in sides.items()}
    record |= {"image/encoded": [encoded(picture())], "image/object/class/label": np.array([1])}
    (tmp_path / "a.tfrecord").write_bytes(_native.encode_record(record))
    assert [fault.problem for fault in tfreel.verify(tmp_path).faults] == [
        "box 2 is reversed: [16.0, 0.0, 8.0, 24.0]",
        "box 3 reaches outside the image: [0.0, 0.0, 48.0, 24.0]",
        "'image/object/class/label' has 1 entries for 3 boxes",
    ]


def test_the_manifest_shows_a_cut_between_records_and_a_missing_shard(pets, tmp_path):
    first, second = sorted(pets.glob("*.tfrecord"))
    kept = payloads(first)[:2]
    first.write_bytes(b"".join(map(_native.frame, kept)))
    second.unlink()
    cut, missing = (fault.problem for fault in tfreel.verify(pets).faults)
    assert "2 sound records" in cut
    assert "missing" in missing
    assert len(tfreel.repair(pets, tmp_path / "new").lost) == 2
    assert payloads(tmp_path / "new") == kept
    assert tfreel.verify(tmp_path / "new")
    assert tfreel.open(tmp_path / "new").classes == ["cat", "dog"]


def test_repair_keeps_splits_that_only_folders_named(tmp_path):
    for n, split in enumerate(["train", "val"]):
        (tmp_path / "old" / split).mkdir(parents=True)
        write_records(tmp_path / "old" / split / f"0{n}-1.tfrec", [{"n": n}])
    tfreel.repair(tmp_path / "old", tmp_path / "new")
    assert [tfreel.open(tmp_path / "new", split)[0]["n"] for split in ("train", "val")] == [0, 1]


def test_repair_recounts_a_tfds_folder_and_keeps_its_class_names(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    tfreel.pack(class_folders(tmp_path / "photos"), old, shards=3, as_split="extra")
    (old / "tfreel.json").unlink()
    flip_bit(old / "extra-00000.tfrecord", 40)
    (old / "extra-00001.tfrecord").unlink()
    assert tfreel.repair(old, new).recovered == 3
    assert tfreel.verify(new)
    assert len(tfreel.open(new, "extra")) == 3
    assert (new / "label.labels.txt").read_text().split() == ["cat", "dog"]


def test_repair_changes_no_existing_file(three, pets, tmp_path):
    before = contents(tmp_path)
    for (source, dest), overwrite in itertools.product([(three, three), (pets, pets)], [0, 1]):
        with pytest.raises(tfreel.UsageError, match="never changed"):
            tfreel.repair(source, dest, overwrite=overwrite)
    with pytest.raises(tfreel.UsageError, match="overwrite"):
        tfreel.repair(pets, three)
    assert contents(tmp_path) == before


def test_nothing_is_written_if_nothing_survives(three, tmp_path):
    three.write_bytes(b"<html>Not found</html>")
    with pytest.raises(tfreel.DataError, match=r"No record survives.*HTML"):
        tfreel.repair(three, tmp_path / "new.tfrecord")
    assert list(tmp_path.iterdir()) == [three]
