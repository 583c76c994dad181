"""Files that change under a reader, and a cache that fails it."""

import os
import shutil

import numpy as np
import pytest
from support import flip_bit, marked_arrays, run_python, save, write_records

import tfreel


@pytest.fixture
def packed(tmp_path):
    tfreel.pack(marked_arrays(1), tmp_path / "set", shards=4)
    return tmp_path / "set"


def rewrite_in_place(packed):
    other = packed.with_name("other")
    tfreel.pack(marked_arrays(2), other, shards=4)
    for shard in other.glob("*.tfrecord"):
        (packed / shard.name).write_bytes(shard.read_bytes())


def replace(packed):
    tfreel.pack(marked_arrays(2), packed, shards=4, overwrite=True)


def labels(data):
    return [n for batch in tfreel.Loader(data, 8) for n in batch["label"].tolist()]


@pytest.mark.parametrize("change", [replace, rewrite_in_place])
def test_a_stream_does_not_mix_a_dataset_with_its_successor(packed, change):
    samples = iter(tfreel.stream(packed))
    marks = {next(samples)["image"][0, 0, 0]}
    change(packed)
    with pytest.raises(tfreel.DataError, match="changed or vanished"):
        marks.update(sample["image"][0, 0, 0] for sample in samples)
    assert marks == {1}


@pytest.mark.parametrize(
    "read",
    [
        labels,
        lambda data: list(tfreel.Loader(data, 8, on_error="skip")),
        lambda data: tfreel.Loader(data, 8).batch(0, 1),
        lambda data: data[3],
        lambda data: data.column("label"),
    ],
)
def test_an_open_shard_that_is_rewritten_is_noticed(packed, read):
    data = tfreel.open(packed)
    labels(data)
    rewrite_in_place(packed)
    with pytest.raises(tfreel.DataError, match="changed or vanished"):
        read(data)


def test_a_packed_shard_that_was_only_touched_is_read_on(packed):
    data, stream = tfreel.open(packed), tfreel.stream(packed)
    before = labels(data)
    for shard in packed.glob("*.tfrecord"):
        os.utime(shard, (1, 1))
    assert labels(data) == labels(stream) == before


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("reader", [tfreel.open, tfreel.stream])
def test_a_shard_deleted_before_its_first_read_is_named(tmp_path, reader, compression):
    tfreel.pack(marked_arrays(1), tmp_path / "set", shards=4, compression=compression)
    data = reader(tmp_path / "set")
    (tmp_path / "set/train-00002.tfrecord").unlink()
    with pytest.raises(tfreel.DataError, match=r"train-00002\.tfrecord changed or vanished"):
        labels(data)


def test_one_shard_copied_over_another_is_a_fault(packed, tmp_path):
    sizes = {shard.stat().st_size: shard for shard in sorted(packed.glob("*.tfrecord"))}
    victim = next(s for s in sorted(packed.glob("*.tfrecord")) if s != sizes[s.stat().st_size])
    shutil.copy(sizes[victim.stat().st_size], victim)
    faults, repair = tfreel.verify(packed).faults, tfreel.repair(packed, tmp_path / "out")
    assert [(f.file, "not the shard" in f.problem) for f in faults] == [(str(victim), True)]
    assert [(loss.file, "a copy of" in loss.reason) for loss in repair.lost] == [
        (str(victim), True)
    ]
    assert (
        len({s["image"].tobytes() for s in tfreel.open(tmp_path / "out")}) == repair.recovered == 30
    )


@pytest.mark.skipif(os.name != "posix", reason="It needs RLIMIT_NOFILE.")
def test_a_changed_shard_that_had_been_closed_is_not_skipped(tmp_path):
    tfreel.pack(marked_arrays(1), tmp_path / "set", shards=40)
    code = """
import pathlib, resource, sys, tfreel
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
loader = tfreel.Loader(tfreel.open(sys.argv[1]), 4, on_error="skip")
list(loader)
pathlib.Path(sys.argv[1], "train-00000.tfrecord").write_bytes(b"")
try:
    list(loader)
except tfreel.DataError as error:
    print(error)
"""
    assert "changed or vanished" in run_python(code, tmp_path / "set")


def test_a_folder_that_exists_is_no_part_of_a_pattern(tmp_path):
    for name in ("pets1", "pets[1]"):
        write_records(tmp_path / name / "a.tfrecord", [{"name": name}])
    assert list(tfreel.open(f"{tmp_path}/pets[1]/*.tfrecord")) == [{"name": "pets[1]"}]
    assert list(tfreel.open(f"{tmp_path}/pets[12]/*.tfrecord")) == [{"name": "pets1"}]


DAMAGE = {
    "emptied": lambda file: os.truncate(file, 0),
    "halved": lambda file: os.truncate(file, file.stat().st_size // 2),
    "flipped": lambda file: flip_bit(file, file.stat().st_size // 2),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["set", "a.tfrecord.gz"])
def test_a_damaged_cache_is_made_again_each_time(tmp_path, cache, name, damage):
    tfreel.pack(marked_arrays(1), tmp_path / name, compression="gzip")
    data = tfreel.open(tmp_path / name)
    expected = labels(data)
    for reopens in (False, False, True):
        for file in cache.rglob("*"):
            if file.is_file() and file.stat().st_size:
                DAMAGE[damage](file)
        assert labels(tfreel.open(tmp_path / name) if reopens else data) == expected


@pytest.mark.parametrize("setting", ["TFREEL_CACHE", "TFREEL_CACHE_SIZE"])
def test_a_cache_that_takes_nothing_does_not_stop_open(tmp_path, cache, monkeypatch, setting):
    records = [{"image": np.zeros((4, 4, 3), np.uint8), "label": i % 3} for i in range(9)]
    plain, squeezed = (write_records(tmp_path / n, records) for n in ("a.tfrec", "b.tfrec.gz"))
    is_folder = setting == "TFREEL_CACHE"
    monkeypatch.setenv(setting, str(save(tmp_path / "file", "") / "x") if is_folder else "10")
    data = tfreel.open(plain)
    assert (labels(data), data.classes) == ([0, 1, 2] * 3, ["0", "1", "2"])
    assert len(tfreel.open(squeezed)) == 9
    with pytest.raises(tfreel.UsageError, match=f"{setting}.*tfreel.stream"):
        tfreel.open(squeezed)[0]


@pytest.mark.skipif(os.name != "posix", reason="It needs RLIMIT_FSIZE.")
def test_a_full_disk_does_not_stop_open(tmp_path, cache):
    path = write_records(tmp_path / "a.tfrecord", ({"value": i} for i in range(100)))
    code = """
import resource, sys, tfreel
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
print(tfreel.open(sys.argv[1])[99]["value"])
"""
    assert run_python(code, path).strip() == "99"


def test_single_batches_keep_to_the_cache_and_fetch_ahead(tmp_path, cache, monkeypatch):
    from tfreel._dataset.dataset import reader_of

    tfreel.pack(marked_arrays(1, 2000), tmp_path / "set", shards=40, compression="gzip")
    monkeypatch.setenv("TFREEL_CACHE_SIZE", "200kB")
    loader = tfreel.Loader(tfreel.open(tmp_path / "set"), 10)
    shards, was_ahead = reader_of(loader.dataset).shards, False
    for step in range(len(loader)):
        loader.batch(0, step)
        held = list((cache / "inflated").iterdir())
        was_ahead |= max(shards.attached()) > step // 5
        assert len(shards.attached()) * shards.sizes[0] < 200_000
        assert len(held) < 20
    assert was_ahead


def test_a_file_url_is_percent_decoded(tmp_path):
    for name in ("a b é.tfrecord", "50%25.tfrecord"):
        path = write_records(tmp_path / name, [{"name": name}])
        for url in (path.as_uri(), f"file://{path}", path.as_uri().replace("//", "//localhost")):
            assert tfreel.open(url)[0]["name"] == name
