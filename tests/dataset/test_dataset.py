import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import class_folders, flip_bit, picture, run_python, write_records

import tfreel
from tfreel._dataset.dataset import reader_of
from tfreel._dataset.shards import ShardSet


def numbered(path, ids, padding=0):
    records = ({"id": i, "pad": np.random.default_rng(i).bytes(padding) + b"\xff"} for i in ids)
    return write_records(path, records, overwrite=True)


@pytest.fixture
def data(tmp_path):
    records = [{"img_raw": picture(i), "label": i % 3, "name": f"n{i}"} for i in range(10)]
    return tfreel.open(
        [
            write_records(tmp_path / f"{n}.tfrecord", r)
            for n, r in enumerate([records[:1], records[1:]])
        ]
    )


def test_indexing(data):
    assert (len(data), list(data[7])) == (10, ["img_raw", "label", "name"])
    assert np.array_equal(data[7]["image"], picture(7))
    assert (data[-1]["name"], data[np.int32(2)]["label"]) == ("n9", 2)
    assert data[8:2:-2][1:].column("name").tolist() == ["n6", "n4"]
    assert data[[5, -1, 3]].column("name").tolist() == ["n5", "n9", "n3"]
    assert [s["name"] for s in data[data.column("label") == 0][2:]] == ["n6", "n9"]
    assert data[:0].column("label").shape == (0,)
    assert data.map(lambda sample: sample["name"])[2:][0] == "n2"
    for wrong in (10, -11, [0, 10]):
        with pytest.raises(IndexError, match="among 10 records"):
            data[wrong]
    with pytest.raises(tfreel.UsageError, match="mask of 10"):
        data[np.ones(3, bool)]


def test_payload_and_features_are_as_stored(data, tmp_path):
    assert data.payload(0) == (tmp_path / "0.tfrecord").read_bytes()[12:-4]
    features = data.features(4)
    assert (features["name"], features["label"].dtype) == ([b"n4"], np.int64)
    assert features["img_raw"] == [picture(4).tobytes()] == [data.column("image")[4]]


def test_it_pickles_and_reopens_after_close(data):
    data[0]
    copy = pickle.loads(pickle.dumps(data[3:]))
    data.close()
    assert (copy[0]["name"], data[3]["name"], repr(copy)) == ("n3", "n3", repr(data[3:]))


def test_preloaded_data_needs_no_file(tmp_path):
    data = tfreel.open(path := numbered(tmp_path / "a.tfrecord", range(5)), preload=True)
    path.write_bytes(b"")
    assert data.column("id").tolist() == [0, 1, 2, 3, 4]


def test_damage_names_file_record_and_offset(tmp_path):
    path = numbered(tmp_path / "a.tfrecord", range(1, 4))
    size = path.stat().st_size // 3
    flip_bit(path, size + 14)
    data = tfreel.open(path)
    for read in (
        lambda: data[1],
        lambda: data.payload(1),
        lambda: data.column("id"),
        lambda: list(tfreel.stream(path)),
    ):
        with pytest.raises(
            tfreel.CorruptRecordError, match=f"a.tfrecord, record 1, offset {size}"
        ) as caught:
            read()
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.file, error.record, error.offset) == (str(path), 1, size)
    assert data[2]["id"] == 3


def test_a_passing_fault_is_read_again(data, monkeypatch, caplog):
    data[0]
    real, faults = ShardSet._read, [True]

    def flaky(shards, row, shard):
        record, place = real(shards, row, shard)
        return (record[:20] + b"?" + record[21:] if faults and faults.pop() else record), place

    monkeypatch.setattr(ShardSet, "_read", flaky)
    assert data[3]["name"] == "n3"
    assert "whole the second time" in caplog.text


def test_a_file_cut_while_open_is_an_error(tmp_path):
    data = tfreel.open(path := numbered(tmp_path / "a.tfrecord", range(50), padding=5000))
    data[0]
    os.truncate(path, 9000)
    for read in (lambda: data[40], lambda: list(tfreel.Loader(data, 8))):
        with pytest.raises(tfreel.CorruptRecordError, match="cut short"):
            read()


def test_a_packed_shard_that_is_cut_or_gone_is_noticed_at_once(tmp_path):
    tfreel.pack(class_folders(tmp_path / "in"), tmp_path / "out")
    shard = tmp_path / "out/train-00000.tfrecord"
    os.truncate(shard, reader_of(tfreel.open(tmp_path / "out")).payload(4)[1].offset)
    with pytest.raises(tfreel.CorruptRecordError, match=r"holds 4 records.*lists 6"):
        tfreel.open(tmp_path / "out")
    shard.unlink()
    with pytest.raises(tfreel.DataError, match="is missing"):
        tfreel.open(tmp_path / "out")


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
def test_caches_are_never_stale_and_survive_damage(tmp_path, cache, name):
    def write(sizes):
        middle = [{"x": b"\xff" * size} for size in sizes]
        return write_records(
            tmp_path / name, [{"x": b"\xfe" * 9000}, *middle, {"x": b"\xfe" * 9000}], overwrite=True
        )

    before = write([20, 60]).stat()
    assert len(tfreel.open(tmp_path / name)[1]["x"]) == 20
    os.utime(write([60, 20]), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len(tfreel.open(tmp_path / name)[1]["x"]) == 60
    for entry in [*cache.glob("offsets/*"), *cache.glob("inflated/*")]:
        flip_bit(entry, 60)
    assert [len(sample["x"]) for sample in tfreel.open(tmp_path / name)] == [9000, 60, 20, 9000]
    assert os.listdir(tmp_path) == [name]


def test_eight_processes_open_the_same_new_data(tmp_path, cache):
    for shard in range(3):
        numbered(
            tmp_path / f"{shard}.tfrecord.gz", range(shard * 300, shard * 300 + 300), padding=2000
        )
    command = [
        sys.executable,
        "-c",
        "import sys, tfreel; print(tfreel.open(sys.argv[1]).column('id').sum())",
        tmp_path,
    ]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    assert [process.communicate()[0] for process in running] == [f"{sum(range(900))}\n"] * 8
    assert len(list(cache.glob("inflated/*"))) == 3


def test_the_cache_stays_within_its_limit(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("TFREEL_CACHE_SIZE", "1MB")
    for shard in range(24):
        numbered(
            tmp_path / f"{shard:02}.tfrecord.gz", range(shard * 20, shard * 20 + 20), padding=5000
        )
    data, ids = tfreel.open(tmp_path), []
    with pytest.raises(tfreel.UsageError, match="windowed shuffle"):
        tfreel.Loader(data, 8, shuffle=True)
    for batch in tfreel.Loader(data, 8, shuffle=40):
        ids += batch["id"].tolist()
        assert (
            sum(
                e.size
                for kind in ("inflated", "offsets")
                for e in tfreel._storage.cache.entries(kind)
            )
            <= 1_000_000
        )
    assert sorted(ids) == list(range(480))
    with pytest.raises(tfreel.UsageError, match="Raise TFREEL_CACHE_SIZE"):
        tfreel.open(numbered(tmp_path / "big.tfrecord.gz", range(3), padding=400_000))[0]


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
def test_a_file_object_streams_once(tmp_path, name):
    records = tfreel.stream(io.BytesIO(numbered(tmp_path / name, range(700)).read_bytes()))
    assert [sample["id"] for sample in records] == list(range(700))
    with pytest.raises(tfreel.UsageError, match="only once"):
        list(records)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_pipe_streams_in_constant_memory(tmp_path):
    path = numbered(tmp_path / "a.tfrecord", range(100), padding=50_000)
    code = """
import re, subprocess, sys, tfreel
pipe = subprocess.Popen(["cat", *[sys.argv[1]] * 100], stdout=subprocess.PIPE).stdout
count = sum(1 for _ in tfreel.stream(pipe))
print(count, re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""
    count, peak = map(int, run_python(code, path).split())
    assert (count, peak < 120_000) == (10_000, True)  # kB, for 500 MB of records
