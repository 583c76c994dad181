"""Shards mean what WebDataset and the Hugging Face Hub say that they mean."""

import hashlib
import http.server
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import threading
import weakref
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from PIL import Image
from support import class_folders

import tfreel


def jpeg(seed):
    blocks = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(blocks.repeat(8, 0).repeat(8, 1)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def packed(source, folder, **options):
    tfreel.pack(source, folder / "packed", **options)
    return tfreel.open(folder / "packed")


class CountingCard:
    """A device, and its one lane, that computes nothing and knows which memory is still held."""

    number, dlpack_type, stream_handle = 0, 1, 0

    class Memory:
        address = 4096

    def __init__(self):
        self.device, self._sizes = self, weakref.WeakKeyDictionary()

    def held(self, size):
        return list(self._sizes.values()).count(size)

    def allocate(self, size):
        self._sizes[memory := self.Memory()] = size
        return memory

    def pinned(self, size):
        return np.zeros(size, np.uint8)

    def lane(self, number):
        return self

    def download(self, pinned, address):
        pinned[:] = 0

    def _nothing(self, *arguments):
        pass

    check_process = load_kernels = upload = launch = wait = _nothing


@pytest.fixture
def card(monkeypatch):
    card = CountingCard()
    monkeypatch.setattr("tfreel._executors.cuda.driver.device_count", lambda: 1)
    monkeypatch.setattr("tfreel._executors.cuda.driver.open_device", lambda number: card)
    return card


def shard(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for number, sample in enumerate(samples):
            for extension, content in sorted(sample.items()):  # the order of webdataset's writer
                member = tarfile.TarInfo(f"s{number:04}.{extension}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("other", ["index", "cls2"])
def test_cls_stays_the_label_beside_another_number(tmp_path, other):
    samples = [{"jpg": jpeg(i), "cls": b"%d" % (i % 2), other: b"%d" % (100 + i)} for i in range(6)]
    data = packed(shard(tmp_path / "tars/0000.tar", samples), tmp_path)
    assert sorted(record["label"] for record in data) == [0, 0, 0, 1, 1, 1]


def test_a_members_type_is_its_last_extension(tmp_path):
    samples = [{"input.jpg": jpeg(i), "output.cls": b"%d" % (i % 2)} for i in range(6)]
    data = packed(shard(tmp_path / "tars/0000.tar", samples), tmp_path)
    assert sorted(record.get("label", -1) for record in data) == [0, 0, 0, 1, 1, 1]


def test_a_caption_in_the_json_survives_a_different_txt(tmp_path):
    described = json.dumps({"caption": "written by a model"}).encode()
    samples = [{"jpg": jpeg(i), "txt": b"the alt text", "json": described} for i in range(3)]
    record = packed(shard(tmp_path / "tars/0000.tar", samples), tmp_path)[0]
    assert {"the alt text", "written by a model"} <= set(map(str, record.values()))


def test_a_key_called_status_is_kept_unless_img2dataset_wrote_it(tmp_path):
    described = json.dumps({"status": "ripe", "label": "pear"}).encode()
    samples = [{"jpg": jpeg(i), "json": described} for i in range(3)]
    assert packed(shard(tmp_path / "tars/0000.tar", samples), tmp_path)[0].get("status") == "ripe"


@pytest.mark.parametrize("pattern", ["part{0..1}/{000..001}.tar", "part{0,1}/{000..001}.tar"])
def test_brace_patterns_expand_as_in_webdataset(tmp_path, pattern):
    for number in range(4):
        shard(
            tmp_path / f"part{number // 2}/00{number % 2}.tar", [{"jpg": jpeg(number), "cls": b"0"}]
        )
    assert len(packed(f"{tmp_path}/{pattern}", tmp_path)) == 4


def test_img2datasets_failed_downloads_are_not_damage(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rows = [{"caption": f"a photo of {i}", "status": "success", "jpg": jpeg(i)} for i in range(120)]
    for row in rows[::4]:
        row |= {"status": "failed_to_download", "jpg": None}
    (tmp_path / "download").mkdir()
    parquet.write_table(arrow.Table.from_pylist(rows), tmp_path / "download/00000.parquet")
    assert len(packed(tmp_path / "download", tmp_path)) == 90


IMAGE = {"_type": "Image"}


def class_label(*names):
    return {"_type": "ClassLabel", "names": names}


def list_of(feature):
    return {"_type": "List", "feature": feature}


def picture(seed):
    return {"bytes": jpeg(seed), "path": f"{seed}.jpg"}


def hub_file(path, columns=None, features=None):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    if columns is None:
        columns, features = {"label": [0, 1, 0, 1]}, {"label": class_label("cat", "dog")}
    described = json.dumps({"info": {"features": {"image": IMAGE, **features}}})
    table = arrow.table({"image": [picture(i) for i in range(4)], **columns})
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table.replace_schema_metadata({"huggingface": described}), path)
    return path


@pytest.mark.parametrize(
    "names",
    [
        ["data/train-00000-of-00001.parquet", "data/train_unlabeled-00000-of-00001.parquet"],
        ["default/train/0000.parquet", "default/test/0000.parquet", "default/extra/0000.parquet"],
    ],
    ids=["pushed", "converted"],
)
def test_the_hubs_splits_stay_apart(tmp_path, names):
    for name in names:
        hub_file(tmp_path / "hub" / name)
    tfreel.pack(tmp_path / "hub", tmp_path / "packed")
    assert len(tfreel.open(tmp_path / "packed", split="train")) == 4


def test_the_cards_splits_are_followed(tmp_path):
    for name in "ab":
        hub_file(tmp_path / f"hub/part_{name}.parquet")
    files = [
        {"split": "train", "path": "part_a.parquet"},
        {"split": "test", "path": "part_b.parquet"},
    ]
    card = json.dumps({"configs": [{"config_name": "default", "data_files": files}]})
    (tmp_path / "hub/README.md").write_text(f"---\n{card}\n---\n")
    tfreel.pack(tmp_path / "hub", tmp_path / "packed")
    assert len(tfreel.open(tmp_path / "packed", split="train")) == 4


def test_two_converted_configurations_are_not_merged(tmp_path):
    for name in ("whole/train", "whole/test", "cropped/train", "cropped/test"):
        hub_file(tmp_path / f"hub/{name}/0000.parquet")
    with pytest.raises(tfreel.UsageError, match="several datasets"):
        tfreel.pack(tmp_path / "hub", tmp_path / "packed")


def test_boxes_get_the_names_of_their_own_class_label(tmp_path):
    objects = {"bbox": [[30.0, 20.0, 10.0, 12.0]], "pose": [0], "category": [1]}
    features = {
        "bbox": list_of(list_of({"_type": "Value", "dtype": "float64"})),
        "pose": list_of(class_label("front", "side")),
        "category": list_of(class_label("cat", "dog")),
    }
    file = hub_file(tmp_path / "train.parquet", {"objects": [objects] * 4}, {"objects": features})
    assert packed(file, tmp_path)[0]["image/object/class/text"] == ["dog"]


def test_a_list_of_images_is_not_stored_as_the_text_of_its_bytes(tmp_path):
    columns = {"label": [0, 1, 0, 1], "crops": [[picture(9)]] * 4}
    features = {"label": class_label("cat", "dog"), "crops": list_of(IMAGE)}
    try:
        record = packed(hub_file(tmp_path / "train.parquet", columns, features), tmp_path)[0]
    except tfreel.UsageError:
        return  # a refusal that names the column is right too
    assert not any(isinstance(value, str) and "\\xff" in value for value in record.values())


def test_an_audio_column_is_not_taken_for_an_image(tmp_path):
    sound = {"bytes": b"RIFF\0\0\0\0WAVEfmt " + bytes(40), "path": "a.wav"}
    columns = {"label": [0, 1, 0, 1], "audio": [sound] * 4}
    features = {"label": class_label("cat", "dog"), "audio": {"_type": "Audio"}}
    assert len(packed(hub_file(tmp_path / "train.parquet", columns, features), tmp_path)) == 4


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves one folder as the dataset me/pets."""

    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"{}", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def described(self, path):
        content = b"" if path.is_dir() else path.read_bytes()
        return {
            "type": "directory" if path.is_dir() else "file",
            "path": path.relative_to(self.server.root).as_posix(),
            "size": len(content),
            "oid": hashlib.sha1(content).hexdigest(),
        }

    def do_POST(self):  # paths-info
        asked = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
        paths = [self.server.root / name for name in re.findall(r"paths=([^&]*)", asked)]
        self.answer(200, json.dumps([self.described(p) for p in paths if p.exists()]).encode())

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if not (match := re.search(r"/(tree|resolve)/main/?(.*)", path)):
            return self.answer(200, b'{"id": "me/pets"}')
        if not (found := self.server.root / match[2]).exists():
            return self.answer(404, X_Error_Code="EntryNotFound")
        if match[1] == "tree":
            return self.answer(200, json.dumps(list(map(self.described, found.iterdir()))).encode())
        first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
        body = found.read_bytes()[int(first) : int(last) + 1 if last else None]
        self.server.sent += len(body)
        return self.answer(206 if "Range" in self.headers else 200, body)


@pytest.fixture
def hub(tmp_path):
    pytest.importorskip("huggingface_hub")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.root, server.sent = tmp_path / "packed", 0
    settings = os.environ | {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path / "home"),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "TFREEL_CACHE": str(tmp_path / "cache"),
        "no_proxy": "*",
    }

    def run(code):
        start = "import sys, numpy as np, tfreel; url = 'hf://datasets/me/pets'\n"
        command = [sys.executable, "-c", start + code, server.root]
        return subprocess.check_output(command, env=settings, text=True)

    server.run = run
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_one_record_from_the_hub_costs_about_its_own_size(tmp_path, hub):
    arrays = {"x": np.zeros((1000, 64, 64, 3), np.uint8), "y": np.arange(1000) % 2}
    packed(arrays, tmp_path, encode="raw", shards=1)
    hub.run("data = tfreel.open(url); [data[50 * i] for i in range(10)]")
    assert hub.sent < 1_000_000  # the ten records have 123 kB


def test_opening_a_hub_dataset_again_sees_its_new_commit(hub):
    code = """
for count in (12, 30):
    arrays = {"x": np.zeros((count, 8, 8, 3), np.uint8), "y": np.arange(count) % 2}
    tfreel.pack(arrays, sys.argv[1], encode="raw", overwrite=True)
    try: print(sum(len(batch["label"]) for batch in tfreel.Loader(tfreel.open(url), 4)))
    except tfreel.Error as error: print(type(error).__name__)
"""
    assert hub.run(code).split() == ["12", "30"]


def test_a_pandas_series_keeps_its_gaps_and_must_be_in_order(tmp_path):
    import pandas as pd

    data = tfreel.open(class_folders(tmp_path, each=2))
    names = pd.Series(["dog", None, "cat", "dog"])
    added = data.with_columns(
        label=names, note=names, rank=pd.Series([1, None, 3, 4], dtype="Int64")
    )
    assert [added[1][key] for key in ("label", "note", "rank")] == [-1, None, None]
    assert added.column("label").tolist() == [1, -1, 0, 1]
    with pytest.raises(tfreel.UsageError, match="sort_index"):
        data.with_columns(label=names.sort_values())


@pytest.mark.parametrize("scores", [(None, 4.5), (4.5, None), (4.5, 4.123456789012345), (4.5, 5)])
def test_later_shards_of_a_stream_may_fill_a_column_otherwise(tmp_path, scores):
    import webdataset

    for number, score in enumerate(scores):
        with webdataset.TarWriter(str(tmp_path / f"{number:05}.tar")) as writer:
            sample = {"jpg": jpeg(number), "txt": "a cat", "json": {"score": score}}
            writer.write({"__key__": str(number)} | sample)
    for data in (tfreel.stream(tmp_path), tfreel.open(tmp_path)):
        assert tuple(sample["score"] for sample in data) == scores
