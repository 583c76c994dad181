import functools
import itertools
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from interop.object_store import BUCKET, SECRET, Proxy, client, environment, seaweedfs
from support import class_folders, contents, run_cli

import tfreel
from tfreel import _native
from tfreel._errors import StorageError
from tfreel._storage import retry

RECORDS = 240


@pytest.fixture(scope="module")
def server(only_loopback, tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as port, pytest.MonkeyPatch.context() as patch:
        proxy = Proxy(port)
        for name, value in environment(proxy.server_port).items():
            patch.setenv(name, value)
        yield proxy
        proxy.shutdown()


@pytest.fixture
def proxy(server, cache, monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0.005)
    server.fault = lambda method, path: None
    server.log.clear()
    return server


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local") / "set"
    pixels = np.random.default_rng(0).integers(0, 256, (RECORDS, 64, 64, 3), np.uint8)
    tfreel.pack({"images": pixels, "labels": np.arange(RECORDS) % 4}, folder, shards=24)
    return folder


def upload(server, folder, prefix):
    s3 = client(server.upstream)
    for name, data in contents(folder).items():
        s3.put_object(Bucket=BUCKET, Key=f"{prefix}/{name}", Body=data)
    return f"s3://{BUCKET}/{prefix}"


def download(server, prefix):
    s3 = client(server.upstream)
    keys = [
        entry["Key"]
        for entry in s3.list_objects_v2(Bucket=BUCKET, Prefix=f"{prefix}/").get("Contents", [])
    ]
    return {
        k.removeprefix(f"{prefix}/"): s3.get_object(Bucket=BUCKET, Key=k)["Body"].read()
        for k in keys
        if k[-1] != "/"
    }


@pytest.fixture(scope="module")
def url(server, local):
    return upload(server, local, "set")


def size_of(folder):
    return sum(path.stat().st_size for path in folder.glob("*.tfrecord"))


def epoch(data, **options):
    return [(b["filename"], b["image"].tobytes()) for b in tfreel.Loader(data, 8, **options)]


def test_opening_and_looking_fetch_no_shard(proxy, url, local):
    data = tfreel.open(url)
    assert (len(data), data.classes, proxy.fetched()) == (RECORDS, ["0", "1", "2", "3"], 0)
    assert data.payload(77) == tfreel.open(local).payload(77)
    assert proxy.fetched() == len(data.payload(77)) + 16
    assert tfreel.inspect(url).splits["train"]["class_counts"] == dict.fromkeys("0123", 60)
    assert len(tfreel.show(url, n=4).records) == 4
    assert proxy.fetched() < size_of(local) / 4


def test_a_second_epoch_fetches_nothing(proxy, url, local):
    assert epoch(tfreel.open(url), shuffle=True) == epoch(tfreel.open(local), shuffle=True)
    assert size_of(local) <= proxy.fetched() < 1.02 * size_of(local)
    proxy.log.clear()
    assert len(epoch(tfreel.open(url), shuffle=True, seed=1)) == RECORDS // 8
    assert proxy.fetched() == 0


def test_ranks_of_one_host_fetch_each_shard_once(proxy, url, local):
    code = """
import sys, tfreel
data, rank = tfreel.open(sys.argv[1]), int(sys.argv[2])
print(len(list(tfreel.Loader(data, 8, shuffle=True, world_size=3, rank=rank))))
"""
    ranks = [
        subprocess.Popen([sys.executable, "-c", code, url, str(r)], stdout=subprocess.PIPE)
        for r in range(3)
    ]
    assert [int(rank.communicate()[0]) for rank in ranks] == [10] * 3
    assert proxy.fetched() < 1.03 * size_of(local)


def test_each_host_fetches_its_own_share(proxy, url, local):
    assert len(epoch(tfreel.open(url), shuffle=True, rank=1, world_size=4, hosts=4)) == 8
    assert proxy.fetched() < size_of(local) * (1 / 4 + 2 / 24)


def test_data_larger_than_the_cache(proxy, url, local, cache, monkeypatch):
    monkeypatch.setenv("TFREEL_CACHE_SIZE", "1200kB")
    assert epoch(tfreel.open(url), shuffle=True) == epoch(tfreel.open(local), shuffle=True)
    assert proxy.fetched() < 1.3 * size_of(local)
    proxy.log.clear()
    names = []
    for batch in tfreel.Loader(tfreel.open(url), 8, shuffle=20):
        names += batch["filename"]
        assert sum(entry.size for entry in tfreel._storage.cache.entries("fetched")) <= 1_200_000
    assert len(set(names)) == RECORDS
    assert proxy.fetched() < 1.3 * size_of(local)


@pytest.mark.parametrize("fault", [500, 503, 429, "drop", "stall", "short"])
def test_passing_faults_are_retried(proxy, url, local, monkeypatch, fault):
    requests, hits, period = itertools.count(), [], 5
    if fault == "stall":
        monkeypatch.setenv("TFREEL_TIMEOUT", "2")
        period = 60

    def sometimes(method, path):
        # Threads take turns, so the count alone could strike every attempt at one request.
        if next(requests) % period == 0 and hits.count((method, path)) < 2:
            hits.append((method, path))
            return fault

    proxy.fault = sometimes
    assert epoch(tfreel.open(url)) == epoch(tfreel.open(local))
    assert len(hits) > 1


def test_lasting_faults_are_named_and_never_skipped(proxy, url):
    proxy.fault = lambda method, path: 503 if "train-00002.tfrecord" in path else None
    with pytest.raises(StorageError, match=r"train-00002\.tfrecord: failed 7 times.*503"):
        epoch(tfreel.open(url), on_error="skip")
    proxy.fault = lambda method, path: 403
    with pytest.raises(StorageError, match=r"refused.*credentials"):
        tfreel.open(url)


def test_an_object_that_changes_is_noticed(proxy, local):
    data = tfreel.open(upload(proxy, local, "changing"))
    data[0]
    other = (local / "train-00005.tfrecord").read_bytes()
    for name in ("train-00000.tfrecord", "train-00001.tfrecord"):
        client(proxy.upstream).put_object(Bucket=BUCKET, Key=f"changing/{name}", Body=other)
    for read in (lambda: data[1], lambda: epoch(data[:10]), lambda: epoch(data[10:20])):
        with pytest.raises(StorageError, match=r"changed|rewritten"):
            read()


def test_a_listing_of_more_than_1000_keys_is_whole(proxy):
    s3 = client(proxy.upstream)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda i: s3.put_object(
                    Bucket=BUCKET,
                    Key=f"many/{i:04}.tfrecord",
                    Body=_native.encode_record({"id": i}),
                ),
                range(1003),
            )
        )
    assert len(tfreel._dataset.catalog.find(f"s3://{BUCKET}/many").files("all")) == 1003
    assert tfreel.open(f"s3://{BUCKET}/many/100*.tfrecord").column("id").tolist() == [
        1000,
        1001,
        1002,
    ]


def test_class_folders_are_listed_side_by_side(proxy, tmp_path):
    source = class_folders(tmp_path / "source", "abcd", each=2)
    upload(proxy, source, "classes")
    all_asking = threading.Barrier(4, timeout=20)

    def hold_listings(method, path):
        if re.search("prefix=classes(/|%2F)[a-d](/|%2F)", path):
            all_asking.wait()
            asked.append(path)

    proxy.fault, asked = hold_listings, []
    tfreel.pack(f"s3://{BUCKET}/classes", tmp_path / "remote")
    tfreel.pack(source, tmp_path / "local")
    assert asked
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")


def test_a_signed_address_works_and_never_shows(proxy, url, local):
    signed = client(proxy.server_port).generate_presigned_url(
        "get_object", {"Bucket": BUCKET, "Key": "set/train-00000.tfrecord"}
    )
    assert tfreel.open(signed).payload(3) == tfreel.open(local).payload(3)
    shown = run_cli("inspect", signed, "--json")
    proxy.fault = lambda method, path: 403
    refused = run_cli("inspect", signed.replace("://", f"://someone:{SECRET}@"))
    assert (shown.returncode, refused.returncode, "train-00000.tfrecord" in refused.stderr) == (
        0,
        1,
        True,
    )
    assert not any(
        secret in shown.stdout + shown.stderr + refused.stderr for secret in ("Signature", SECRET)
    )


def test_every_command_takes_a_url(proxy, url, tmp_path):
    assert sum(1 for _ in tfreel.stream(url)) == RECORDS
    assert next(tfreel.cat(url))["height"] == 64
    assert (tfreel.verify(url).ok, tfreel.audit(url).ok, tfreel.index(url).records) == (
        True,
        True,
        RECORDS,
    )
    assert tfreel.repair(url, f"s3://{BUCKET}/mended").recovered == len(
        tfreel.open(f"s3://{BUCKET}/mended")
    )
    assert tfreel.unpack(tfreel.open(url)[:5], f"s3://{BUCKET}/files").written == 5
    assert tfreel.pack(f"s3://{BUCKET}/files", tmp_path / "again").written == 5


def test_pack_from_and_to_a_url_commits_last_and_resumes(proxy, tmp_path):
    source = class_folders(tmp_path / "in", each=8, extension="jpg", height=200, width=200)
    tfreel.pack(source, tmp_path / "out", shards=4)
    remote, dest = upload(proxy, source, "pictures"), f"s3://{BUCKET}/packed"

    def reads():
        return sum(m == "GET" and path.endswith(".jpg") for m, path, _ in proxy.log)

    # Each run first looks at a sample of the files, to tell what they are.
    tfreel.pack(remote, tmp_path / "calm", shards=4)
    surveyed = reads() - 16
    proxy.log.clear()
    for broken in ("train-00002.tfrecord", "/packed/train-00001.tfrecord", "/packed/tfreel.json"):
        proxy.fault = lambda method, path, broken=broken: (
            500 if method == "PUT" and broken in path else None
        )
        with pytest.raises(StorageError):
            tfreel.pack(remote, dest, shards=4)
        with pytest.raises(tfreel.DataError, match="unfinished"):
            tfreel.open(dest)
    proxy.fault = lambda method, path: None
    assert tfreel.pack(remote, dest, shards=4).written == 16
    assert download(proxy, "packed") == contents(tmp_path / "out")
    # Done twice: the shard whose upload failed, and the one that was converted meanwhile.
    assert reads() - 4 * surveyed <= 16 + 2 * 4
    with pytest.raises(tfreel.UsageError, match="already exists"):
        tfreel.pack(remote, dest)
    assert tfreel.pack(class_folders(tmp_path / "more", ["bird"]), dest, append=True).written == 3
    assert tfreel.open(dest).classes == ["cat", "dog", "bird"]


def test_a_web_server_without_ranges(only_loopback, local, cache):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=local.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{web.server_port}/set"
        try:
            assert tfreel.open(address).payload(200) == tfreel.open(local).payload(200)
            assert epoch(tfreel.open(address), shuffle=30) == epoch(tfreel.open(local), shuffle=30)
            assert sum(1 for _ in tfreel.stream(f"{address}/train-0000*.tfrecord")) == 100
            with pytest.raises(tfreel.UsageError, match="read-only"):
                tfreel.pack(local, f"{address}-copy")
        finally:
            web.shutdown()


def test_brackets_in_a_name_are_no_pattern(proxy):
    pixels = np.zeros((8, 4, 4, 3), np.uint8)
    for name in ("pets1", "pets[1]"):
        tfreel.pack({"x": pixels}, f"s3://{BUCKET}/{name}", shards=2)
    neighbour = download(proxy, "pets1")
    tfreel.pack({"x": pixels[:6]}, f"s3://{BUCKET}/pets[1]", shards=1, overwrite=True)
    assert download(proxy, "pets1") == neighbour
    assert not [
        name for name in download(proxy, "pets[1]") if "pending" in name or "-00001." in name
    ]
    for rest in ("", "/*.tfrecord"):
        assert len(tfreel.open(f"s3://{BUCKET}/pets[1]{rest}")) == 6
    assert len(tfreel.open(f"s3://{BUCKET}/pets[0-9]/**/*.tfrecord")) == 8


def test_a_mixture_of_a_remote_sum_and_a_remote_folder_in_buckets(proxy, local, tmp_path):
    tfreel.pack(local, squares := tmp_path / "squares", encode="png", shards=6)
    tall = class_folders(tmp_path / "tall", ("3", "ant"), 4, "jpg", height=60, width=30)
    wide = class_folders(tmp_path / "wide", ("bee",), 5, "jpg", height=30, width=60)
    tfreel.pack(tall, tmp_path / "packed")

    def batches(first, second, in_place):
        sources = [tfreel.open(first) + tfreel.open(second), tfreel.open(in_place)]
        loader = tfreel.Loader(
            tfreel.mix(sources, [3, 1], length=330),
            8,
            shuffle=True,
            buckets=[(16, 16), (24, 12), (12, 24)],
            fields=["image", "label", "_source"],
            rank=1,
            world_size=2,
        )
        return list(loader)

    folders = squares, tmp_path / "packed", wide
    expected = batches(*folders)
    assert len({batch["image"].shape[1:] for batch in expected}) == 3
    remote = [upload(proxy, folder, f"mixed/{folder.name}") for folder in folders]
    np.testing.assert_equal(batches(*remote), expected)
    assert proxy.fetched() < 1.05 * (size_of(squares) + size_of(tmp_path / "packed"))
    proxy.log.clear()
    np.testing.assert_equal(batches(*remote), expected)
    assert proxy.fetched() == 0


@pytest.mark.parametrize("buckets", [None, [(16, 16), (8, 16)]])
def test_a_mixture_that_is_larger_than_the_cache(proxy, url, local, monkeypatch, buckets):
    def mixture(root):
        data = tfreel.open(root)
        return tfreel.mix([data[:180], data[180:]], [3, 1])

    monkeypatch.setenv("TFREEL_CACHE_SIZE", "1500kB")
    assert epoch(mixture(url)) == epoch(mixture(local))
    proxy.log.clear()
    options = {"shuffle": 10, "buckets": buckets}
    assert epoch(mixture(url), **options) == epoch(mixture(local), **options)
    passes = 2 if buckets else 1  # the first measures the images
    assert proxy.fetched() < (passes + 0.3) * size_of(local)


def test_a_remote_sum_is_cleaned_and_exported(proxy, tmp_path):
    tfreel.pack(class_folders(tmp_path / "birds", ("hen", "owl")), f"s3://{BUCKET}/birds")
    both = tfreel.open(f"s3://{BUCKET}/birds") + tfreel.open(class_folders(tmp_path / "pets"))
    tfreel.pack(both, f"s3://{BUCKET}/clean", exclude=["cat/1.png"], rename="dog=hen")
    result = tfreel.unpack(f"s3://{BUCKET}/clean", f"s3://{BUCKET}/tars", to="webdataset")
    again = tfreel.open(f"s3://{BUCKET}/tars", **result.pack_options)
    assert (len(again), again.classes) == (11, ["hen", "owl", "cat"])


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize("moment", ["listing", "claiming"])
def test_of_two_packs_to_one_place_one_fails_and_says_so(proxy, append, moment):
    dest, outcomes = f"s3://{BUCKET}/race-{append}-{moment}", {}

    def pack(name, meanwhile=lambda: None):
        def rows():
            meanwhile()
            yield {"image": np.full((4, 4, 3), len(name), np.uint8), "filename": name}

        try:
            outcomes[name] = tfreel.pack(rows(), dest, append=append).written
        except tfreel.UsageError as error:
            outcomes[name] = str(error)

    if append:
        pack("old")
    if moment == "listing":
        pack("slow", lambda: pack("quick"))
    else:
        # Both have seen no claim by then, so only the store's own condition can tell them apart.
        both = threading.Barrier(2, timeout=30)
        proxy.fault = lambda method, path: (
            (method == "PUT" and "/claim-" in path and both.wait() < 0) or None
        )
        packs = [threading.Thread(target=pack, args=[name]) for name in ("slow", "quick")]
        for step in ("start", "join"):
            for thread in packs:
                getattr(thread, step)()
    (lost,) = (outcome for outcome in outcomes.values() if outcome != 1)
    assert "Another pack has written" in lost
    assert {*tfreel.open(dest).column("filename")} == {n for n, o in outcomes.items() if o == 1}
    assert tfreel.verify(dest).ok
