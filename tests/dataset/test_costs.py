"""Small inputs must not cost much. Work is counted, never timed."""

import gzip
import io
import json
import tracemalloc

import numpy as np
import pytest
from support import marked_arrays, picture, python_calls, save, write_records

import tfreel
from tfreel._json import load_json


def test_near_copies_cost_an_audit_little_more_than_different_images(tmp_path):
    rng = np.random.default_rng(0)

    def work(name, scenes):
        frames = np.kron(scenes, np.ones((1, 4, 4), int)) + rng.integers(0, 2, (200, 16, 16))
        tfreel.pack({"x": frames.astype(np.uint8)}, tmp_path / name)
        tfreel.audit(tmp_path / name)  # imports are not counted
        return python_calls(lambda: tfreel.audit(tmp_path / name))

    in_pairs = work("pairs", rng.integers(20, 230, (100, 4, 4)).repeat(2, axis=0))
    assert work("video", rng.integers(20, 230, (1, 4, 4)).repeat(200, axis=0)) < 2.5 * in_pairs


def test_a_list_with_wrong_folders_is_refused_in_linear_time(tmp_path):
    def work(count):
        root = tmp_path / str(count)
        for number in range(count):
            save(root / f"case{number}/image.png", picture(0, 4, 4))
        rows = "".join(f"case_{number}/image.png,c{number % 2}\n" for number in range(count))
        listing = save(root / "list.csv", "image,label\n" + rows)

        def pack():
            with pytest.raises(tfreel.Error, match=rf"of ({count}|{count + 1}) inputs"):
                tfreel.pack(listing, root / "out")

        return python_calls(pack)

    work(5)
    assert work(400) < 6 * work(100)


@pytest.mark.parametrize("is_inside", [True, False])
def test_damage_is_reported_before_the_junk_behind_it_is_read(tmp_path, is_inside):
    record = gzip.compress(write_records(tmp_path / "a.tfrecord", [{"value": 1}]).read_bytes())
    junk = (gzip.compress(bytes(1 << 20), 0) if is_inside else b"\xff" * (1 << 18)) * 40
    source = io.BytesIO(record + junk + record)
    with pytest.raises(tfreel.CorruptRecordError, match="record 1"):
        list(tfreel.stream(source))
    assert source.tell() < len(junk) / 2
    skipping = tfreel.Loader(tfreel.stream(io.BytesIO(source.getvalue())), 4, on_error="skip")
    assert ([len(batch["value"]) for batch in skipping], len(skipping.skipped)) == ([2], 1)


def test_junk_at_the_start_is_reported_at_once_or_skipped(tmp_path):
    record = write_records(tmp_path / "a.tfrecord", [{"value": 1}]).read_bytes()
    source = io.BytesIO(b"\1" * (40 << 20) + record)
    with pytest.raises(tfreel.CorruptRecordError, match="record 0"):
        list(tfreel.stream(source))
    assert source.tell() < 20 << 20
    for data in (io.BytesIO(source.getvalue()), save(tmp_path / "b.tfrecord", source.getvalue())):
        batches = tfreel.Loader(tfreel.stream(data), 4, on_error="skip")
        assert [batch["value"].tolist() for batch in batches] == [[1]]


def test_a_large_compressed_record_is_held_once(tmp_path, cache):
    path = write_records(tmp_path / "a.tfrecord.gz", [{"value": bytes(40 << 20)}])
    tracemalloc.start()
    try:
        assert len(tfreel.open(path)) == 1
        assert tracemalloc.get_traced_memory()[1] < 55 << 20
    finally:
        tracemalloc.stop()


def test_one_huge_label_makes_no_huge_list(tmp_path, caplog):
    data = tfreel.open(write_records(tmp_path / "a.tfrecord", [{"label": 9_999_999}]))
    assert data[0]["label"] == 9_999_999
    assert data.classes is None
    assert "may go unused" in caplog.text
    assert "1 record" in str(tfreel.inspect(tmp_path / "a.tfrecord"))


def test_depth_counts_brackets_outside_strings_only():
    value = ['\\"' + "[" * 300, {"a\\": "{" * 300}] * 200
    for _ in range(126):
        value = [value]
    assert load_json(json.dumps(value)) == value
    with pytest.raises(ValueError, match="nests"):
        load_json(json.dumps([value]))


@pytest.mark.parametrize("depth", [400, 900, 100_000])
def test_deep_json_gets_a_message_in_every_reader(tmp_path, depth):
    deep = "[" * depth + "]" * depth
    save(tmp_path / "in/a.png", picture())
    sources = {
        "list.jsonl": f'{{"image": "a.png", "label": {deep}}}',
        "list.json": f'[{{"image": "a.png", "label": {deep}}}]',
        "coco.json": f'{{"images": [{{"id": {deep}}}], "annotations": [], "categories": []}}',
    }
    for name, text in sources.items():
        with pytest.raises(tfreel.Error, match="nests"):
            tfreel.pack(save(tmp_path / "in" / name, text), tmp_path / "out")
    tfreel.pack(marked_arrays(1), tmp_path / "set")
    for name in ("tfreel.json", "features.json", "dataset_info.json"):
        file = tmp_path / "set" / name
        file.write_text(file.read_text().replace("{", f'{{"a": {deep},', 1))
        with pytest.raises(tfreel.DataError, match="nests"):
            tfreel.open(tmp_path / "set")
        (tmp_path / "set/tfreel.json").unlink(missing_ok=True)
