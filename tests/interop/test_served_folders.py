"""Plain web servers, with their habits."""

import contextlib
import functools
import gc
import os
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from support import flip_bit, marked_arrays, write_records

import tfreel
from tfreel._errors import StorageError
from tfreel._storage import locate, retry


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send_error(self, code, *_):
        super().send_error(403 if self.server.is_secretive else code)

    def list_directory(self, path):
        return self.send_error(403) if self.server.is_secretive else super().list_directory(path)

    def send_header(self, name, value):
        if name != "Last-Modified":
            super().send_header(name, value)

    def end_headers(self):
        self.server.requests.append(self.path)
        super().end_headers()

    def do_GET(self):
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        file = Path(self.translate_path(self.path))
        if not (asked and file.is_file()):
            return super().do_GET()
        first, last = map(int, asked.groups())
        if self.server.misplaces and file.suffix == ".tfrecord":
            first, last = 0, last - first
        data = file.read_bytes()
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{last}/{len(data)}")
        self.send_header("Content-Length", str(len(data[first : last + 1])))
        self.end_headers()
        self.wfile.write(data[first : last + 1])


@pytest.fixture
def site(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0)
    handler = functools.partial(Handler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.is_secretive, server.misplaces, server.requests = False, False, []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "pattern", ["**/*.tfrecord", "*/*.tfrecord", "[xz]/**/c.tfrecord", "x/**/*é*", "**/y/*"]
)
def test_a_pattern_matches_what_it_does_on_disk(site, tmp_path, pattern):
    for name in ("a", "x/b", "x/y/c", "z/c", "x/1.0/é f", ".hidden/c"):
        write_records(tmp_path / f"all/{name}.tfrecord", [{"name": name}])
    here, there = (tfreel.open(f"{root}/all/{pattern}") for root in (tmp_path, site.url))
    assert list(there) == list(here)


@pytest.mark.parametrize("path", ["set/1.0.0", "set", "set/1.0.0/", "my.set"])
def test_a_folder_may_have_a_dot_in_its_name(site, tmp_path, path):
    for name in ("set/1.0.0", "my.set"):
        tfreel.pack(marked_arrays(1), tmp_path / name)
    assert len(tfreel.open(f"{site.url}/{path}")) == 40


def test_a_query_reaches_the_server_unchanged(site, tmp_path):
    write_records(tmp_path / "loose/a.tfrecord", [{"n": 1}])
    query = "?token=a%2Fb%3A%7e+c&flag"
    assert list(tfreel.open(f"{site.url}/loose{query}")) == [{"n": 1}]
    assert {request[request.find("?") :] for request in site.requests} == {query}


@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_host_that_says_403_for_absent_files(site, tmp_path, has_manifest):
    tfreel.pack(marked_arrays(1), tmp_path / "set", shards=2)
    if not has_manifest:
        (tmp_path / "set/tfreel.json").unlink()
    site.is_secretive = True
    data = tfreel.open(f"{site.url}/set")
    assert (sum(len(b["label"]) for b in tfreel.Loader(data, 8)), len(data.classes)) == (40, 4)
    assert len(list(tfreel.stream(f"{site.url}/set"))) == 40
    with pytest.raises(StorageError, match=r"refused \(HTTP 403"):
        tfreel.open(f"{site.url}/other")


def test_another_range_is_not_taken_for_the_record(site, tmp_path):
    tfreel.pack(marked_arrays(1, 8), tmp_path / "set")
    site.misplaces = True
    with pytest.raises(StorageError, match="gave bytes 0-"):
        tfreel.open(f"{site.url}/set").payload(3)


@pytest.mark.parametrize("has_indexes", [True, False])
def test_a_replacement_is_noticed_without_an_etag(site, tmp_path, has_indexes):
    def pack(mark):
        tfreel.pack(marked_arrays(mark), tmp_path / "set", shards=4, overwrite=True)
        for index in () if has_indexes else (tmp_path / "set/.tfreel").iterdir():
            index.unlink()

    pack(1)
    samples, data = iter(tfreel.stream(f"{site.url}/set")), tfreel.open(f"{site.url}/set")
    marks = {next(samples)["image"][0, 0, 0], data[20]["image"][0, 0, 0]}
    pack(2)
    with pytest.raises(StorageError, match="Open the data again"):
        marks.update(sample["image"][0, 0, 0] for sample in samples)
    with contextlib.suppress(StorageError):  # unless its shard was fetched whole
        marks.add(data[21]["image"][0, 0, 0])
    assert marks == {1}


def test_a_damaged_copy_is_not_blamed_on_the_server(site, tmp_path, cache, monkeypatch):
    monkeypatch.setattr(Handler, "send_header", SimpleHTTPRequestHandler.send_header)
    monkeypatch.setattr(Handler, "do_GET", SimpleHTTPRequestHandler.do_GET)
    write_records(tmp_path / "a.tfrecord", [{"n": i} for i in range(50)])
    assert len(tfreel.open(f"{site.url}/a.tfrecord")) == 50
    for file in (*(cache / "fetched").iterdir(), *(cache / "offsets").iterdir()):
        flip_bit(file, 1)
    assert [sample["n"] for sample in tfreel.open(f"{site.url}/a.tfrecord")] == list(range(50))


def test_a_store_whose_absences_have_a_cause(tmp_path, cache):
    url = f"memory://{tmp_path.name}/set"
    tfreel.pack(marked_arrays(1), url)
    assert tfreel.open(url)[0]["image"][0, 0, 0] == 1
    for name in ("tfreel.json", "dataset_info.json"):
        (locate(url) / name).remove()
    for spelling in (url, f"{url}/*.tfrecord", f"{url.replace('//', '///')}/*.tfrecord"):
        assert len(tfreel.open(spelling)) == 40


def test_a_listed_description_that_is_forbidden_is_not_taken_for_absent(
    site, tmp_path, monkeypatch
):
    tfreel.pack(marked_arrays(1), tmp_path / "set")
    (tmp_path / "set/tfreel.json").unlink()
    get = Handler.do_GET
    monkeypatch.setattr(
        Handler,
        "do_GET",
        lambda self: self.send_error(403) if "features" in self.path else get(self),
    )
    with pytest.raises(StorageError, match=r"features\.json: refused"):
        tfreel.open(f"{site.url}/set")


def test_another_shards_records_are_never_just_skipped(site, tmp_path):
    for name, mark in (("set", 1), ("other", 2)):
        tfreel.pack(marked_arrays(mark), tmp_path / name)
    (tmp_path / "other/train-00000.tfrecord").replace(tmp_path / "set/train-00000.tfrecord")
    with pytest.raises(StorageError, match="not the shard"):
        list(tfreel.Loader(tfreel.stream(f"{site.url}/set"), 8, on_error="skip"))


def size_of_removed_files_still_open():
    size = 0
    for descriptor in range(1024):
        with contextlib.suppress(OSError):
            found = os.fstat(descriptor)
            size += 0 if found.st_nlink else found.st_size
    return size


@pytest.mark.parametrize("fails_at_first", [False, True])
def test_evicted_shards_are_closed_without_the_garbage_collector(
    site, tmp_path, monkeypatch, fails_at_first
):
    """Each shard's seek points are asked for in vain, and that error must not keep it open."""
    images = np.random.default_rng(0).integers(256, size=(240, 64, 64, 3), dtype=np.uint8)
    tfreel.pack({"image": images}, tmp_path / "set", shards=20)  # of 150 kB
    monkeypatch.setenv("TFREEL_CACHE_SIZE", "1000kB")
    loader = tfreel.Loader(tfreel.open(f"{site.url}/set"), 8, shuffle=16)
    if fails_at_first:

        def send_error(self, code, *_):
            SimpleHTTPRequestHandler.send_error(self, code if self.path in site.requests else 503)

        monkeypatch.setattr(Handler, "send_error", send_error)
    gc.collect()
    gc.disable()
    try:
        before = size_of_removed_files_still_open()
        for step in range(len(loader)):
            loader.batch(0, step)
        assert size_of_removed_files_still_open() - before < 500_000
    finally:
        gc.enable()
