"""What a batch holds, under which names, and what a step may read and add."""

import gc
import weakref

import numpy as np
import pytest
from support import picture

import tfreel
from tfreel import Loader, UsageError
from tfreel import transforms as T

CROP = T.CenterCrop((20, 24))


def test_a_dict_chooses_fields_and_names_them(pictures):
    names = {"pixel_values": "image", "labels": "label", "again": "label", "n": "_index"}
    batch = Loader(pictures, 4, fields=names, as_tuple=True, transform=[CROP]).batch(0, 1)
    images = Loader(pictures, 4, transform=[CROP]).batch(0, 1)["image"]
    expected = {"pixel_values": images, "labels": [1, 2, 0, 1], "again": [1, 2, 0, 1]}
    np.testing.assert_equal(batch, expected | {"n": [4, 5, 6, 7]})


@pytest.mark.parametrize("processes", [0, 1])
def test_every_step_reads_its_records_index(pictures, processes):
    def look_up(sample, rng):
        return {"double": 2 * sample["_index"]}

    def again(sample, rng):
        return sample | {"triple": 3 * sample["_index"]}

    (batch,) = Loader(pictures[5:9], 4, transform=[look_up, again], processes=processes)
    np.testing.assert_equal(batch, {"double": [0, 2, 4, 6], "triple": [0, 3, 6, 9]})


@pytest.mark.parametrize("before", [[], [T.Normalize()], [T.Normalize(dtype="float16")]])
def test_a_renamed_or_added_picture_gets_the_loaders_layout(pictures, before):
    def rename(sample, rng):
        return {"pixel_values": sample["image"], "noisy": sample["image"] + rng.random()}

    steps = [CROP, *before, rename]
    planar, plain = (
        Loader(pictures, 4, transform=steps, channels_first=first).batch(0, 0)
        for first in (True, False)
    )
    assert planar["noisy"].shape == (4, 3, 20, 24)
    np.testing.assert_equal(planar, {k: v.transpose(0, 3, 1, 2) for k, v in plain.items()})


def test_an_image_that_a_step_has_laid_out_is_not_laid_out_twice(pictures):
    def planar(sample, rng):
        return sample | {"image": sample["image"].transpose(2, 0, 1)}

    found, expected = (
        Loader(pictures, 4, transform=steps, channels_first=True).batch(0, 0)["image"]
        for steps in ([CROP, planar], [CROP])
    )
    assert np.array_equal(found, expected)


def test_text_that_numpy_has_chosen_stays_text(pictures):
    def choose(sample, rng):
        return sample | {"caption": rng.choice(["a cat", "a grey cat"])}

    captions = Loader(pictures, 4, fields=["caption"], transform=[choose]).batch(0, 0)["caption"]
    assert (type(captions), set(map(type, captions))) == (list, {str})


def test_a_dict_marks_its_fillers_unasked(pictures):
    *_, last = Loader(pictures, 10, fields=["label"], last="pad")
    assert last["_valid"].tolist() == [True] * 3 + [False] * 7


def test_buckets_that_need_fillers_mark_them_or_refuse(tmp_path):
    tfreel.pack(
        [{"image": picture(n, 16, 16 if n else 64), "label": n} for n in range(9)], tmp_path
    )
    data, options = tfreel.open(tmp_path), {"buckets": [(16, 16), (8, 32)], "world_size": 2}
    batches = [b for rank in range(2) for b in Loader(data, 2, rank=rank, **options)]
    assert sorted(n for b in batches for n in b["label"][b["_valid"]]) == list(range(9))
    with pytest.raises(UsageError, match="add '_valid' to the fields"):
        Loader(data, 2, rank=0, as_tuple=True, **options)


def test_a_column_and_balanced_sampling_see_the_maps(pictures, monkeypatch):
    data = pictures.map(lambda s: s | {"label": int(s["label"] == 2), "odd": s["label"] % 2})
    with monkeypatch.context() as patch:
        patch.setattr(tfreel.Image, "_decode", None)
        assert data.column("label").tolist() == [int(n % 3 == 2) for n in range(23)]
        assert data.column("odd").tolist() == [n % 3 % 2 for n in range(23)]
    loader = Loader(data, 23, sampling="balanced", fields=["label"])
    assert np.mean([loader.batch(n, 0)["label"] for n in range(40)]) == pytest.approx(0.5, abs=0.05)


def test_a_dropped_batch_is_freed_without_the_collector(pictures):
    loader = Loader(pictures, 4, transform=[T.Views([[CROP], [CROP]])])
    gc.disable()
    try:
        kept = [weakref.ref(batch["image"][0]) for batch in loader]
        assert [ref() for ref in kept] == [None] * 6
    finally:
        gc.enable()


def test_padding_refuses_grey_images_among_colour_ones(pictures):
    loader = Loader(pictures, 23, transform=[T.RandomApply([T.Grayscale()])], pad_to_multiple=8)
    with pytest.raises(UsageError, match="differ in their channels"):
        loader.batch(0, 0)
