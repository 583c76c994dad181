"""Tars, Parquet and TFRecords at a URL: what they give, and how many bytes that costs."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from served import Served
from support import encoded

import tfreel
from tfreel import transforms as T

pytestmark = pytest.mark.usefixtures("only_loopback")
SHARDS, EACH = 24, 20
COUNT = SHARDS * EACH


def jpeg(number):
    return encoded(np.random.default_rng(number).integers(0, 256, (160, 160, 3), np.uint8), "JPEG")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The same samples as webdataset, `datasets` and `pack` write them."""
    import datasets
    import webdataset

    root, files = tmp_path_factory.mktemp("far"), [jpeg(number) for number in range(COUNT)]
    kinds = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=list("abc")))
    for name in ("tar", "parquet"):
        (root / name).mkdir()
    for shard in range(SHARDS):
        numbers = range(shard * EACH, (shard + 1) * EACH)
        with webdataset.TarWriter(str(root / f"tar/{shard:03}.tar")) as writer:
            for n in numbers:
                writer.write({"__key__": f"{n:06}", "jpg": files[n], "cls": n % 3})
        rows = [{"image": {"bytes": files[n], "path": f"{n}.jpg"}, "label": n % 3} for n in numbers]
        datasets.Dataset.from_list(rows, kinds).to_parquet(root / f"parquet/{shard:03}.parquet", 5)
    tfreel.pack(root / "tar", root / "packed", shards=SHARDS, shuffle=False)
    assert tfreel.index(root / "tar", save=root / "index").records == COUNT
    return root


SIZE = sum(len(jpeg(number)) for number in range(8)) * COUNT // 8


@pytest.fixture
def server(root):
    with Served(root) as server:
        yield server


def far(server, kind):
    if kind == "packed":
        return tfreel.open(f"{server.url}/packed")
    index = {"index": f"{server.url}/index"} if kind == "tar" else {}
    return tfreel.open(f"{server.url}/{kind}/{{000..{SHARDS - 1:03}}}.{kind}", **index)


def batches(data, **options):
    options = {"shuffle": True, "transform": [T.RandomResizedCrop(32)]} | options
    return list(tfreel.Loader(data, 8, fields=["image", "label", "_index"], **options))


@pytest.mark.parametrize("kind", ["tar", "parquet", "packed"])
def test_every_container_gives_the_same_batches_near_and_far(root, server, kind):
    expected = batches(tfreel.open(root / "packed"), rank=1, world_size=3)
    for data in (tfreel.open(root / kind), far(server, kind)):
        for _ in range(2):  # the second time, from the cache
            np.testing.assert_equal(batches(data, rank=1, world_size=3), expected)


@pytest.mark.parametrize("kind", ["tar", "packed"])
@pytest.mark.parametrize("share", [8, 40])
def test_a_rank_or_a_subset_fetches_little_more_than_its_own_records(server, kind, share):
    data = far(server, kind)
    options = {"rank": 3, "world_size": 8} if share == 8 else {}
    loader = tfreel.Loader(data if options else data[::share], 4, shuffle=True, **options)
    assert "by ranges" in loader.explain()
    server.sent.clear()
    assert sum(len(batch["label"]) for batch in loader) == COUNT // share
    assert sum(server.sent) < 1.3 * SIZE / share


@pytest.mark.parametrize("kind", ["tar", "packed"])
def test_data_of_five_times_the_cache_is_shuffled_whole(server, kind, monkeypatch):
    monkeypatch.setenv("TFREEL_CACHE_SIZE", f"{SIZE // 5000}kB")
    seen = np.concatenate([batch["_index"] for batch in batches(far(server, kind))])
    assert sorted(seen) == list(range(COUNT))
    assert sum(server.sent) < 1.3 * SIZE


@pytest.mark.parametrize("kind", ["tar", "parquet"])
def test_opening_fetches_little(server, kind):
    """A footer is read with the 64 kB before it, which is much of shards as small as these."""
    assert len(far(server, kind)) == COUNT
    assert sum(server.sent) < 0.05 * SIZE + (kind == "parquet") * (SHARDS + 4) * 65536


def test_a_column_reads_no_shard(server):
    labels = far(server, "packed").column("label")
    assert labels.tolist() == [number % 3 for number in range(COUNT)]
    assert sum(server.sent) < 0.05 * SIZE


def test_a_busy_server_is_waited_for(server):
    server.refusals, began = [2, 2], time.monotonic()
    assert len(far(server, "packed")) == COUNT
    assert time.monotonic() > began + 2


@pytest.mark.parametrize("kind", ["tar", "parquet"])
def test_the_ranks_of_a_stream_divide_its_shards(server, kind):
    url, seen = f"{server.url}/{kind}/{{000..{SHARDS - 1:03}}}.{kind}", []
    for rank in range(4):
        options = {"shuffle": 30, "rank": rank, "world_size": 4, "fields": ["image"]}
        loader = tfreel.Loader(tfreel.stream(url), 10, **options)
        server.sent.clear()
        passing = iter(loader)
        first = [next(passing) for _ in range(3)]
        state, rest = loader.state_dict(), list(passing)
        assert sum(server.sent) < 0.5 * SIZE
        resumed = tfreel.Loader(tfreel.stream(url), 10, **options)
        resumed.load_state_dict(state)
        np.testing.assert_equal(list(resumed), rest)
        seen += [image.tobytes() for batch in first + rest for image in batch["image"]]
    assert len(seen) == len(set(seen)) == COUNT


def test_ranks_that_wait_for_each_other_get_no_uncounted_epochs(root, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = tfreel.Loader(tfreel.stream(root / "tar"), 100)
    with pytest.raises(tfreel.UsageError, match="repeat"):
        iter(loader)
    steps = zip(range(4), loader.repeat(), strict=False)
    assert [len(batch["image"]) for _, batch in steps] == [100, 100, 40, 100]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"data_page_version": "2.0"},
        {"data_page_size": 1, "write_batch_size": 2},
        {"use_dictionary": True},
    ],
)
def test_uncompressed_parquet_is_read_where_it_lies(tmp_path, cache, options):
    import pyarrow
    from pyarrow import parquet

    table = pyarrow.table(
        {"image": [{"bytes": jpeg(n), "path": None} for n in range(9)], "n": range(9)}
    )
    options = {"compression": "none", "use_dictionary": False, "row_group_size": 5} | options
    parquet.write_table(table, tmp_path / "0.parquet", **options)
    data = tfreel.open(tmp_path / "0.parquet")
    assert [data.features(n)["image"][0] for n in range(9)] == list(map(jpeg, range(9)))
    assert any(cache.glob("inflated/*")) == options["use_dictionary"]


@pytest.mark.parametrize("form", ["webdataset", "parquet"])
def test_what_img2dataset_downloads(tmp_path, form):
    (tmp_path / "wandb.py").touch()  # it is imported, though it is not used
    urls = []
    with Served(tmp_path) as server:
        for number in range(30):
            (tmp_path / f"{number}.jpg").write_bytes(jpeg(number)) if number % 5 else None
            urls.append({"url": f"{server.url}/{number}.jpg", "text": f"thing {number}"})
        (tmp_path / "urls.json").write_text(json.dumps(urls))
        code = (
            "import img2dataset; img2dataset.download('urls.json', 32, 'out', input_format='json', "
            f"output_format='{form}', caption_col='text', number_sample_per_shard=10, "
            "thread_count=2)"
        )
        settings = os.environ | {"NO_ALBUMENTATIONS_UPDATE": "1", "PYTHONPATH": str(tmp_path)}
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=settings, check=True)
        ending = "tar" if form == "webdataset" else form
        for place in (tmp_path / "out", f"{server.url}/out/{{00000..00002}}.{ending}"):
            loader = tfreel.Loader(
                tfreel.open(place), 24, shuffle=True, fields=["image", "caption"]
            )
            (batch,) = loader
            assert batch["image"].shape == (24, 32, 32, 3)
            assert set(batch["caption"]) == {f"thing {n}" for n in range(30) if n % 5}
