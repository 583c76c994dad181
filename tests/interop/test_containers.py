"""Tars and Parquet are trained on where they lie."""

import io
import os
import re
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

import tfreel

CHAT = [{"from": "human", "value": "What is this?"}, {"from": "gpt", "value": "A cat."}]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFREEL_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def server(tmp_path):
    """Serves tmp_path on loopback, with ranges, and counts the bytes that it sends."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            path = tmp_path / self.path.lstrip("/")
            if not path.is_file():
                return self.send_error(404)
            whole = body = path.read_bytes()
            asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            self.send_response(206 if asked else 200)
            if asked:
                start = int(asked[1])
                body = whole[start : int(asked[2] or len(whole)) + 1]
                end = start + len(body) - 1
                self.send_header("Content-Range", f"bytes {start}-{end}/{len(whole)}")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Accept-Ranges", "bytes")
            self.send_header("ETag", f'"{path.stat().st_mtime_ns}"')
            self.end_headers()
            if self.command == "GET":
                http.sent.append(len(body))
                self.wfile.write(body)

        do_HEAD = do_GET

    http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    http.sent, http.url = [], f"http://127.0.0.1:{http.server_port}"
    threading.Thread(target=http.serve_forever, daemon=True).start()
    yield http
    http.shutdown()
    http.server_close()


def jpeg(seed=0, side=32):
    pixels = np.random.default_rng(seed).integers(256, size=(side, side, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=90)
    return file.getvalue()


def write_tar(path, samples):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for number, sample in enumerate(samples):
            for ending, content in sample.items():
                member = tarfile.TarInfo(f"{path.stem}{number:05}.{ending}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return str(path)


def write_parquet(path, rows):
    arrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    path.parent.mkdir(exist_ok=True)
    parquet.write_table(arrow.Table.from_pylist(rows), path)
    return str(path)


def write_shards(folder, kind, shards, each, side=32):
    """Gives the pattern of the shards' names, and their total size."""
    for shard in range(shards):
        images = [jpeg(shard * each + number, side) for number in range(each)]
        path = folder / f"{shard:02}.{kind}"
        if kind == "tar":
            write_tar(path, [{"jpg": image, "txt": b"some noise"} for image in images])
        else:
            write_parquet(path, [{"jpg": image, "caption": "some noise"} for image in images])
    size = sum(path.stat().st_size for path in folder.iterdir())
    return f"{{00..{shards - 1:02}}}.{kind}", size


def packed(tmp_path, count=32, side=32, **options):
    rows = [
        {"image": jpeg(n, side), "label": "ab"[n % 2], "score": n / count} for n in range(count)
    ]
    tfreel.pack(rows, tmp_path / "packed", **options)
    return tfreel.open(tmp_path / "packed")


@pytest.mark.parametrize("kind", ["tar", "parquet"])
def test_a_windowed_shuffle_permutes_shards_that_are_read_in_place(tmp_path, kind):
    pattern, _ = write_shards(tmp_path / "data", kind, shards=8, each=10)
    data = tfreel.open(f"{tmp_path}/data/{pattern}")
    loader = tfreel.Loader(data, 10, shuffle=10, fields=["_index"])
    first_shards = {int(loader.batch(epoch, 0)["_index"][0]) // 10 for epoch in range(8)}
    assert len(first_shards) > 1


def test_a_windowed_shuffle_of_class_folders_does_not_begin_every_epoch_with_one_class(tmp_path):
    for number in range(80):
        path = tmp_path / "photos" / "abcd"[number // 20] / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(jpeg(number))
    loader = tfreel.Loader(tfreel.open(tmp_path / "photos"), 10, shuffle=20, fields=["label"])
    first_labels = np.concatenate([loader.batch(epoch, 0)["label"] for epoch in range(8)])
    assert len(set(first_labels)) > 1


def test_boxes_in_hub_parquet_keep_their_usual_order_when_both_orders_fit(tmp_path):
    objects = {"bbox": [[2.0, 4.0, 20.0, 22.0]], "area": [440.0], "category": [0]}
    rows = [{"image": {"bytes": jpeg(n), "path": None}, "objects": objects} for n in range(16)]
    data = tfreel.open(write_parquet(tmp_path / "data" / "train.parquet", rows))
    np.testing.assert_allclose(data[0]["boxes"], [[2, 4, 22, 26]], atol=0.01)


def test_the_column_that_is_named_as_the_caption_is_the_caption(tmp_path):
    sample = {"jpg": jpeg(), "txt": b"IMG 0042", "json": b'{"recaption": "A grey cat."}'}
    data = tfreel.open(
        write_tar(tmp_path / "0.tar", [sample] * 4), columns={"recaption": "caption"}
    )
    assert next(iter(tfreel.Loader(data, 2, fields=["caption"])))["caption"][0] == "A grey cat."


@pytest.mark.parametrize("kind", ["tar", "parquet"])
def test_a_first_batch_from_remote_shards_does_not_fetch_them_all(tmp_path, server, kind):
    pattern, size = write_shards(tmp_path / "data", kind, shards=40, each=16, side=160)
    data = tfreel.open(f"{server.url}/data/{pattern}")
    next(iter(tfreel.Loader(data, 4, shuffle=16)))
    assert sum(server.sent) < size / 2


@pytest.mark.parametrize("kind", ["tar", "parquet"])
def test_a_second_process_does_not_fetch_remote_shards_again(tmp_path, server, kind):
    pattern, size = write_shards(tmp_path / "data", kind, shards=4, each=64, side=160)
    command = [sys.executable, "-c", "import sys, tfreel; tfreel.open(sys.argv[1])[0]"]
    for _ in range(2):
        server.sent.clear()
        subprocess.run([*command, f"{server.url}/data/{pattern}"], check=True)
    assert sum(server.sent) < size / 2


def test_opening_local_parquet_does_not_copy_its_images(tmp_path):
    pattern, size = write_shards(tmp_path / "data", "parquet", shards=4, each=32, side=160)
    (temporary := tmp_path / "temporary").mkdir()
    program = (
        "import pathlib, sys, tfreel; data = tfreel.open(sys.argv[1]);"
        "print(sum(f.stat().st_size for f in pathlib.Path(sys.argv[2]).rglob('*')))"
    )
    command = [sys.executable, "-c", program, f"{tmp_path}/data/{pattern}", temporary]
    used = subprocess.check_output(command, env={**os.environ, "TMPDIR": str(temporary)})
    assert int(used) < size / 2


def test_a_terminated_run_leaves_no_copy_of_the_data_for_good(tmp_path):
    pattern, size = write_shards(tmp_path / "data", "parquet", shards=2, each=32, side=160)
    (temporary := tmp_path / "temporary").mkdir()
    program = "import os, signal, sys, tfreel; data = tfreel.open(sys.argv[1]); data[0]"
    for ending in ("; os.kill(os.getpid(), signal.SIGTERM)", ""):
        command = [sys.executable, "-c", program + ending, f"{tmp_path}/data/{pattern}"]
        subprocess.run(command, env={**os.environ, "TMPDIR": str(temporary)})
    assert sum(path.stat().st_size for path in temporary.rglob("*")) < size / 10


@pytest.mark.parametrize("kind", ["tar", "parquet"])
def test_shards_of_other_formats_can_be_streamed(tmp_path, kind):
    write_shards(tmp_path / "data", kind, shards=2, each=4)
    samples = tfreel.stream(f"{tmp_path}/data/*.{kind}")
    assert [sample["caption"] for sample in samples] == ["some noise"] * 8


def test_an_order_of_ones_own_does_not_fetch_remote_shards_over_and_over(
    tmp_path, server, monkeypatch
):
    packed(tmp_path, 200, side=96, shards=10)
    size = sum(path.stat().st_size for path in (tmp_path / "packed").glob("*.tfrecord"))
    monkeypatch.setenv("TFREEL_CACHE_SIZE", f"{size // 2500}kB")
    data = tfreel.open(f"{server.url}/packed")[np.random.default_rng(0).permutation(200)]
    assert sum(len(batch["image"]) for batch in tfreel.Loader(data, 2)) == 200
    assert sum(server.sent) < 2 * size


def test_a_conversation_in_parquet_is_a_field_as_it_was_stored(tmp_path):
    rows = [{"image": {"bytes": jpeg(), "path": None}, "conversations": CHAT}] * 8
    data = tfreel.open(write_parquet(tmp_path / "data" / "train.parquet", rows))
    assert data[0]["conversations"] == CHAT


def test_a_parquet_row_may_hold_a_list_of_images(tmp_path):
    image = {"bytes": jpeg(), "path": None}
    rows = [{"images": [image] * (1 + n % 2), "text": "How do these differ?"} for n in range(8)]
    data = tfreel.open(write_parquet(tmp_path / "data" / "train.parquet", rows))
    assert [len(data[n]["images"]) for n in range(2)] == [1, 2]


def test_tar_samples_with_fewer_images_than_others_are_kept(tmp_path):
    samples = [
        {**{f"{k}.jpg": jpeg(k) for k in range(1 + n % 3)}, "txt": b"some noise"} for n in range(9)
    ]
    assert len(tfreel.open(write_tar(tmp_path / "0.tar", samples))) == 9


def test_an_npy_member_of_a_tar_is_an_array(tmp_path):
    file = io.BytesIO()
    np.save(file, np.ones((4, 8, 8), np.float16))
    sample = {"jpg": jpeg(), "txt": b"some noise", "npy": file.getvalue()}
    data = tfreel.open(write_tar(tmp_path / "0.tar", [sample] * 4))
    assert np.shape(data[0]["npy"]) == (4, 8, 8)


def hub_dataset(count=8):
    datasets = pytest.importorskip("datasets")
    kinds = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["dog", "cat"])}
    rows = [{"image": {"bytes": jpeg(n), "path": None}, "label": n % 2} for n in range(count)]
    return datasets.Dataset.from_list(rows, features=datasets.Features(kinds))


def test_packing_a_hugging_face_dataset_keeps_its_class_names(tmp_path):
    assert list(tfreel.pack(hub_dataset(), tmp_path / "packed").classes) == ["dog", "cat"]


def test_packing_a_hugging_face_dataset_keeps_its_jpeg_bytes(tmp_path):
    tfreel.pack(hub_dataset(), tmp_path / "packed", shuffle=False)
    assert tfreel.open(tmp_path / "packed").features(0)["image"][0] == jpeg(0)


def test_an_image_may_be_a_dict_of_bytes_and_path(tmp_path):
    rows = [{"image": {"bytes": jpeg(), "path": "a.jpg"}, "label": "cat"}]
    assert tfreel.pack(rows, tmp_path / "packed").written == 1


def test_an_arrow_file_is_not_called_a_damaged_tfrecord(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    table = arrow.Table.from_pylist([{"image": {"bytes": jpeg(), "path": "a.jpg"}, "label": 0}])
    with arrow.ipc.new_stream(str(tmp_path / "data.arrow"), table.schema) as writer:
        writer.write_table(table)
    with pytest.raises(tfreel.UsageError, match="Parquet"):
        tfreel.open(tmp_path / "data.arrow")
