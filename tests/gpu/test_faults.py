"""Damage gives the CPU's error or skip, and whatever is missing gets a clear message."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from gpu.test_same_bytes import detailed, indexed
from support import encoded, flip_bit, run_python, write_records

import tfreel
from tfreel import UsageError, _native
from tfreel import transforms as T
from tfreel._dataset.dataset import reader_of
from tfreel._dataset.index import SeekPointWriter
from tfreel._executors.cuda import builder, card, choice, driver
from tfreel._storage import cache

WHOLE = [T.Resize((150, 150))]


def outcome(gpu, loader):
    try:
        return list(map(gpu.on_host, loader)), loader.skipped
    except tfreel.DataError as error:
        return type(error), str(error)


def with_seek_points(path, files, seek_points):
    """As if `tfreel index` had given these, whatever the files hold."""
    data = tfreel.open(write_records(path, ({"image": file} for file in files)))
    (shard,), frames = reader_of(data).shards.files, path.read_bytes()
    with cache.writing("checkpoints", shard.cache_key, "") as sink:
        writer = SeekPointWriter(sink.write, "image")
        for points, end in zip(seek_points, shard.offsets().tolist()[1:], strict=True):
            writer.add(points, frames[end - 4 : end])
        writer.finish()
    return tfreel.open(path)


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("damaged", ["bits", "seek points"])
def test_damaged_bits_and_stale_seek_points(gpu, tmp_path, damaged, on_error):
    sound = encoded(detailed(0, 200, 240), "JPEG", quality=95)
    points, rng = _native.check_image(sound)[4], np.random.default_rng(0)
    for trial in range(12):
        file, stale = bytearray(sound), bytearray(points)
        victim = file if damaged == "bits" else stale
        start = int(rng.integers(len(victim) // 4, len(victim) - 9))
        victim[start : start + 1 + trial // 2] = rng.bytes(1 + trial // 2)
        data = with_seek_points(
            tmp_path / f"{trial}.tfrecord",
            [sound, bytes(file), sound],
            [points, bytes(stale), points],
        )
        options = {"transform": WHOLE, "on_error": on_error}
        found = outcome(gpu, gpu.loader(data, 3, **options))
        np.testing.assert_equal(found, outcome(gpu, tfreel.Loader(data, 3, **options)))
    assert gpu.redone > 2


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_crcs_are_still_checked(gpu, tmp_path, on_error):
    data = indexed(tmp_path, [encoded(detailed(i, 200, 240), "JPEG") for i in range(6)])
    flip_bit(tmp_path / "a.tfrecord", reader_of(data).payload(4)[1].offset + 5000)
    data, options = tfreel.open(tmp_path / "a.tfrecord"), {"transform": WHOLE, "on_error": on_error}
    found = outcome(gpu, gpu.loader(data, 3, **options))
    np.testing.assert_equal(found, outcome(gpu, tfreel.Loader(data, 3, **options)))
    assert "record 4" in str(found[1])


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([T.Resize((8, 8)), lambda sample, rng: sample], "Python needs the pixels, for <lambda>"),
        ([T.Normalize(), T.Resize((8, 8))], "only erasing and mixing can follow Normalize"),
        ([T.Resize((8, 8)), T.CLAHE()], "the GPU has no kernel for CLAHE"),
    ],
)
def test_what_the_gpu_cannot_do_is_refused_or_explained(gpu, pictures, monkeypatch, steps, reason):
    with pytest.raises(UsageError, match=reason):
        gpu.loader(pictures, 4, transform=steps)
    monkeypatch.setattr(choice, "HAS_RUN_ON_A_GPU", True)
    monkeypatch.setattr(choice, "_has_extra", lambda: True)
    loader = gpu.loader(pictures, 4, transform=steps, decode="auto")
    assert reason in loader.explain()
    expected = tfreel.Loader(pictures, 4, transform=steps).batch(0, 0)
    np.testing.assert_equal(gpu.on_host(loader.batch(0, 0)), expected)
    loader.set_transform([T.Resize((8, 8))])
    assert "GPU     Resize" in loader.explain()


def test_auto_stays_on_the_cpu_until_the_kernels_have_run_on_a_card(gpu, pictures):
    loader = gpu.loader(pictures, 4, transform=WHOLE, decode="auto")
    assert ("GPU     Resize" in loader.explain()) == choice.HAS_RUN_ON_A_GPU


def test_wrong_options_are_explained(pictures):
    with pytest.raises(UsageError, match="no device='cuda'"):
        tfreel.Loader(pictures, 4, decode="gpu")
    with pytest.raises(UsageError, match="'cuda:1'; not 'gpu'"):
        tfreel.Loader(pictures, 4, device="gpu")


def test_a_missing_extra_is_named(pictures_path):
    code = """
import sys, tfreel
sys.modules["cuda"] = None
try: tfreel.Loader(tfreel.open(sys.argv[1]), 4, device="cuda")
except tfreel.UsageError as error: print(error)
"""
    assert 'pip install ".[cuda]"' in run_python(code, pictures_path)


def test_each_rank_has_its_own_card(monkeypatch):
    monkeypatch.setattr(driver, "device_count", lambda: 4)
    assert [card.Card.named("cuda", rank).number() for rank in (0, 1, 6)] == [0, 1, 2]
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert [card.Card.named(name, 0).number() for name in ("cuda", "cuda:1")] == [3, 1]


def test_memory_is_bounded_and_reused_and_only_a_crops_bits_are_uploaded(
    loop, tmp_path, monkeypatch
):
    monkeypatch.setattr(builder, "WORK_SPACE", 3 << 20)
    file = encoded(detailed(0, 600, 800), "JPEG", quality=90)
    data = indexed(tmp_path, [file])[[0] * 320]
    steps = [T.RandomCrop(300), T.CenterCrop(200)]
    assert len(list(tfreel.Loader(data, 16, transform=steps, device="cuda", decode="gpu"))) == 20
    work_spaces = [size for size in loop.allocations if size not in (256, 16 * 200 * 200 * 3)]
    assert (max(work_spaces) <= 3 << 20, len(work_spaces) <= 4, len(loop.pinned) <= 8) == (
        True,
    ) * 3
    assert loop.tasks["decode_bits"] == 320
    assert loop.uploaded < 320 * len(file) / 5


def test_arrays_offer_dlpack_and_the_cuda_array_interface(loop, pictures):
    options = {"transform": [T.Resize((8, 9)), T.Normalize(dtype="float16")], "as_tuple": True}
    loader = tfreel.Loader(pictures, 4, device="cuda", decode="gpu", **options)
    images, labels = pickle.loads(pickle.dumps(loader)).batch(0, 0)
    images.__dlpack__(stream=77)
    assert images._memory.streams == []  # a bare handle may be dead by the time it is waited for
    with pytest.raises(TypeError, match="on a GPU"):
        np.asarray(images)
    interface = images.__cuda_array_interface__
    assert (interface["shape"], interface["typestr"]) == ((4, 8, 9, 3), "<f2")
    memory, lent = weakref.ref(images._memory), np.from_dlpack(images)
    assert lent.ctypes.data == interface["data"][0]
    del images
    gc.collect()
    np.testing.assert_equal(
        (lent, np.from_dlpack(labels)), tfreel.Loader(pictures, 4, **options).batch(0, 0)
    )
    del lent
    assert memory() is None


def test_small_fields_take_one_allocation_and_large_batches_few_turns(loop, pictures):
    def ragged(sample, rng):
        return sample | {"steps": np.arange(sample["_index"])}

    options = {"fields": ["label", "steps"], "transform": [ragged]}
    batch = tfreel.Loader(pictures, 23, device="cuda", **options).batch(0, 0)
    assert len(loop.allocations) == 1
    assert [np.from_dlpack(row).tolist() for row in batch["steps"]] == [
        list(range(n)) for n in range(23)
    ]
    options = {"transform": [T.Resize((1024, 1024)), T.Normalize()], "threads": 64}
    large = tfreel.Loader(pictures, 32, device="cuda", decode="gpu", **options)
    assert large._pipeline.batches_ahead() == 2
