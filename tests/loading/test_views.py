"""Several views of one image: from `Views`, and from a user's function."""

import numpy as np
import pytest
from loading.test_spatial import extent, scene
from support import class_folders, encoded, picture, write_records

import tfreel
from tfreel import Loader, _native
from tfreel import transforms as T

LARGE, SMALL = [T.RandomResizedCrop(24), T.ColorJitter(0.4)], [T.RandomResizedCrop(8)]


def batch_of(data, steps, **options):
    return Loader(data, len(data), transform=steps, **options).batch(0, 0)


def unchanged(sample, rng):
    return sample


def test_each_view_has_its_own_draws_and_array(pictures):
    steps = [T.Views([LARGE, LARGE, SMALL]), T.Normalize(), T.RandomErasing(1, value=99)]
    batch = batch_of(pictures, steps, channels_first=True)
    assert [view.shape for view in batch["image"]] == [(23, 3, 24, 24)] * 2 + [(23, 3, 8, 8)]
    assert batch["label"].tolist() == [i % 3 for i in range(23)]
    first, second, _ = batch["image"]
    assert first.dtype == np.float32
    assert not (first == second).all(axis=(1, 2, 3)).any()
    assert not np.array_equal(first == 99, second == 99)


@pytest.mark.parametrize("before", [[], [unchanged]])
def test_steps_before_the_views_are_drawn_once(pictures, before):
    shared = [*before, *LARGE]
    views = T.Views([[], [T.RandomInvert(1)], [lambda sample, rng: sample | {"own": 1}]])
    batch, expected = batch_of(pictures, [*shared, views]), batch_of(pictures, shared)["image"]
    assert np.array_equal(batch["image"], [expected, 255 - expected, expected])
    assert [part and part.tolist() for part in batch["own"][:2]] == [None, None]


def test_python_in_or_after_a_view_changes_no_native_draw(pictures):
    expected = batch_of(pictures, [T.Views([LARGE, SMALL]), T.Normalize()])["image"]
    for steps in [
        [T.Views([[LARGE[0], unchanged, LARGE[1]], SMALL]), T.Normalize()],
        [T.Views([LARGE, SMALL]), unchanged, T.Normalize()],
    ]:
        np.testing.assert_equal(batch_of(pictures, steps)["image"], expected)


@pytest.mark.skipif(not _native.JPEG_DECODER, reason="built without libjpeg-turbo")
def test_views_decode_one_region_with_the_pixels_of_a_whole_decode(tmp_path):
    tfreel.pack(
        class_folders(tmp_path / "in", extension="jpg", height=300, width=400), tmp_path / "out"
    )
    data = tfreel.open(tmp_path / "out")
    raw = tfreel.open(
        write_records(tmp_path / "raw.tfrecord", ({"image": s["image"]} for s in data))
    )
    steps = [T.Views([[T.RandomCrop(40)], [T.RandomCrop(30), T.RandomInvert()]])]
    np.testing.assert_equal(batch_of(data, steps)["image"], batch_of(raw, steps)["image"])
    loader = Loader(data, 6, transform=steps)
    assert len(list(loader)) == 1
    assert loader.stats()["seeks"] == 6


def test_each_view_has_its_own_boxes_and_masks(tmp_path):
    data = tfreel.open(write_records(tmp_path / "a.tfrecord", [scene()] * 6))
    views = T.Views([[T.RandomCrop(70)], [T.Resize((40, 60)), T.RandomHorizontalFlip()]])
    batch = batch_of(data, [views], fields=["image", "mask", "boxes", "box_labels"])
    for view in zip(*batch.values(), strict=True):
        for image, mask, boxes, labels in zip(*view, strict=True):
            assert image.shape[:2] == mask.shape
            for box, label in zip(boxes, labels, strict=True):
                assert np.abs(extent(mask == label) - box).max() <= 1


def test_a_view_that_pillow_decodes_joins_the_batch(tmp_path):
    def views(kind):
        records = [{"image": encoded(picture(0))}, {"image": encoded(picture(1), kind)}]
        data = tfreel.open(write_records(tmp_path / f"{kind}.tfrecord", records))
        return batch_of(data, [T.Views([LARGE, SMALL]), T.Normalize()])["image"]

    np.testing.assert_equal(views("BMP"), views("PNG"))


def crop(sample, rng):
    return T.RandomResizedCrop(16)(sample["image"], rng)


@pytest.mark.parametrize(
    "make",
    [
        lambda sample, rng: {**sample, "a": crop(sample, rng)},
        lambda sample, rng: {**sample, "a": np.stack([crop(sample, rng)] * 2)},
        lambda sample, rng: {**sample, "a": [crop(sample, rng)] * 2},
    ],
)
def test_a_functions_views_get_the_later_steps_and_the_layout(pictures, make):
    plain = np.array(batch_of(pictures, [make], fields=["a"])["a"])
    steps = [make, T.RandomInvert(1), T.Normalize()]
    found = np.array(batch_of(pictures, steps, fields=["a"], channels_first=True)["a"])
    assert np.array_equal(np.moveaxis(found, -3, -1), T.Normalize()(255 - plain))


def test_stacked_views_in_the_image_are_channels_first(pictures):
    def stacked(sample, rng):
        return {**sample, "image": np.stack([crop(sample, rng), crop(sample, rng)])}

    assert batch_of(pictures, [stacked], channels_first=True)["image"].shape == (23, 2, 3, 16, 16)


def test_steps_that_would_reach_no_view_are_refused(pictures):
    def as_floats(sample, rng):
        return {**sample, "a": crop(sample, rng) / 255}

    with pytest.raises(tfreel.UsageError, match="makes 'a' pass it over"):
        batch_of(pictures, [as_floats, T.Normalize()], fields=["a"])


def test_a_made_picture_beside_the_image_is_announced_once(pictures, caplog):
    def more(sample, rng):
        return {
            **sample,
            "image": crop(sample, rng),
            "a": crop(sample, rng),
            "b": np.ones((2, 2, 2)),
        }

    batch = list(Loader(pictures, 8, transform=[more, T.Normalize()], threads=1))[-1]
    assert (batch["a"].dtype, batch["b"].max()) == (np.float32, 1)
    assert sorted(record.message[:14] for record in caplog.records) == [
        "The steps afte",
    ]


def test_a_view_cannot_change_what_all_share(pictures):
    with pytest.raises(tfreel.UsageError, match="changes 'label', which all views share"):
        batch_of(pictures, [T.Views([SMALL, [*SMALL, lambda sample, rng: sample | {"label": 9}]])])


def test_views_of_one_array():
    first, second = T.Views([LARGE, [*SMALL, T.Normalize()]])(picture())
    assert (first.shape, second.shape, second.dtype) == ((24, 24, 3), (8, 8, 3), np.float32)
