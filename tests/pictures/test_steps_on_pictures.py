"""What steps do to pictures that are not one photo of bytes."""

import numpy as np
import pytest

import tfreel
from tfreel import transforms as T


def photo(seed=0, height=24, width=32):
    return np.random.default_rng(seed).integers(1, 256, (height, width, 3), np.uint8)


def first(row, steps, schema=None, made=(), **options):
    data = tfreel.open([row], schema=schema)
    batch = tfreel.Loader(data, 1, fields=[*row, *made], transform=steps, **options).batch(0, 0)
    return {key: values[0] for key, values in batch.items()}


def written(path, rows):
    with tfreel.Writer(path) as writer:
        for row in rows:
            writer.write(row)
    return tfreel.open(path)


@pytest.mark.parametrize("missing", [np.nan, np.inf, 0])
@pytest.mark.parametrize(
    "step", [T.Resize((11, 13)), T.Resize((50, 70)), T.RandomRotation((20, 20))]
)
def test_a_missing_measurement_never_bleeds(missing, step):
    depth = np.where(np.random.default_rng(0).random((24, 32)) < 0.7, missing, 5).astype("f4")
    schema = {"depth": tfreel.Dense(interpolation="bilinear")}
    found = first({"image": photo(), "depth": depth}, step, schema)["depth"]
    is_known = np.isfinite(found) & (found != 0)
    assert found[is_known] == pytest.approx(5, abs=1e-5)
    assert 0.15 < is_known.mean() < 0.45


@pytest.mark.parametrize("step", [T.Resize((12, 16)), T.GaussianBlur(5), T.ColorJitter(0.2, 0.2)])
def test_no_data_in_an_image_stays_as_rare_as_it_was(step):
    image = np.ones((24, 32, 5), np.float32)
    image[:, 8:12] = np.nan
    assert np.isnan(first({"image": image}, step)["image"]).mean() == 1 / 8


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
@pytest.mark.parametrize(
    "step",
    [
        T.ColorJitter(brightness=(0.7, 0.7)),
        T.ColorJitter(contrast=(0.6, 0.6)),
        T.ColorJitter(saturation=(0.5, 0.5)),
        T.ColorJitter(hue=(0.2, 0.2)),
        T.GaussianBlur(5, 1.2),
        T.Grayscale(3),
        T.Pad(3, padding_mode="symmetric"),
        T.Resize((10, 50)),
    ],
)
def test_a_deep_picture_changes_as_bytes_do(step, dtype):
    deep = step(photo().astype(dtype) * 100)
    assert deep.dtype == dtype
    assert np.abs(deep / 100 - step(photo())).max() < 1.5


def test_large_numbers_in_a_mask_are_picked_exactly(tmp_path):
    mask = np.random.default_rng(0).integers(2**30, 2**31, (24, 32))
    data = written(tmp_path / "a.tfrecord", [{"image": photo(), "mask": mask}])
    found = tfreel.Loader(data, 1, transform=[T.RandomHorizontalFlip(1), T.Pad(1)]).batch(0, 0)
    assert np.array_equal(found["mask"][0, 1:-1, 1:-1], mask[:, ::-1])
    assert found["mask"][0, 0, 0] == -1


def test_only_the_named_image_is_changed():
    row = {"image": photo(), "target": photo()}
    steps = [T.RandomCrop(16), T.Only("image", [T.GaussianBlur(5, 2.0), T.Normalize(0, 1)])]
    found, plain = first(row, steps), first(row, steps[:1])
    assert np.array_equal(found["target"], plain["target"])
    assert found["image"] * 255 == pytest.approx(T.GaussianBlur(5, 2.0)(plain["image"]), abs=0.01)
    sometimes = T.RandomApply([T.Only(["target"], [T.RandomInvert(1), T.RandomPosterize(4, 1)])], 1)
    assert np.array_equal(first(row, sometimes)["image"], photo())
    assert np.array_equal(first(row, sometimes)["target"], ~photo() & 240)


def test_only_refuses_what_would_come_apart_and_names_that_are_none():
    with pytest.raises(tfreel.UsageError, match="may move pixels"):
        T.Only("image", [T.RandomHorizontalFlip()])
    with pytest.raises(tfreel.UsageError, match="No field is called 'imag'"):
        first({"image": photo()}, T.Only("imag", T.RandomInvert()))


@pytest.mark.parametrize(
    "kind", [lambda fill: T.Pad(2, fill), lambda fill: T.RandomRotation((45, 45), fill=fill)]
)
def test_a_fill_may_go_by_field(kind):
    row = {
        "image": photo(),
        "other": photo(),
        "mask": np.ones((24, 32), "u1"),
        "depth": np.ones((24, 32), "f4"),
    }
    found = first(row, kind({"image": 9, "other": (1, 2, 3), "mask": 7, "depth": float("nan")}))
    corners = [found[key][0, 0] for key in row]
    np.testing.assert_equal(corners, [[9, 9, 9], [1, 2, 3], 7, np.nan])
    found = first(row, kind(9))
    np.testing.assert_equal([found[key][0, 0] for key in row], [[9] * 3, [9] * 3, 255, 0])


def test_normalize_takes_raw_units_when_it_is_told():
    image = np.full((4, 4, 5), 1600, np.uint16)
    assert first({"image": image}, T.Normalize(1200, 400, scale=1))["image"] == pytest.approx(1)
    assert first({"image": image}, T.Normalize(0, 1, scale=10_000))["image"] == pytest.approx(0.16)
    with pytest.raises(tfreel.UsageError, match="scale=1"):
        first({"image": image}, T.Normalize(1200, 400))


def test_each_image_of_a_list_has_its_own_draws():
    rows = [{"image": photo(), "images": [photo(1)] * count} for count in (6, 0)]
    steps = [T.RandomCrop(8), T.Normalize()]
    many, none = tfreel.Loader(tfreel.open(rows), 2, transform=steps, channels_first=True).batch(
        0, 0
    )["images"]
    assert (len({own.tobytes() for own in many}), none) == (6, [])
    assert (many[0].shape, many[0].dtype) == ((3, 8, 8), np.float32)


def test_a_stereo_flip_asks_when_a_disparity_would_change_cameras(tmp_path):
    row = {"left": photo(0), "right": photo(1), "disparity": np.ones((24, 32), "f4")}
    data = written(tmp_path / "a.tfrecord", [row])
    with pytest.raises(tfreel.UsageError, match=r"'disparity' would belong.*swap=\(\)"):
        tfreel.Loader(data, 1, transform=T.RandomHorizontalFlip())
    batch = tfreel.Loader(data, 1, transform=T.RandomHorizontalFlip(1, swap=())).batch(0, 0)
    assert np.array_equal(batch["left"][0], photo(0)[:, ::-1])


@pytest.mark.parametrize(
    ("values", "padding"), [((0, 255), 0), ((0, 3, 255), 255), ((0, 255, 700), 65535)]
)
def test_masks_that_others_stored_are_padded_with_no_object(tmp_path, values, padding):
    mask = np.resize(np.array(values, np.uint16 if max(values) > 255 else np.uint8), (24, 32))
    data = written(
        tmp_path / "a.tfrecord", [{"image": photo(), "mask": own} for own in (mask * 0, mask)]
    )
    for options in ({"transform": T.Pad((0, 0, 8, 8))}, {"pad_to_multiple": 40}):
        found = tfreel.Loader(data, 2, **options).batch(0, 0)["mask"][1]
        assert np.array_equal(found[:24, :32], mask)
        assert found[-1, -1] == padding


def test_a_flat_list_that_is_called_depth_moves_too(tmp_path):
    depth = np.random.default_rng(0).random((24, 32), np.float32)
    data = written(
        tmp_path / "a.tfrecord",
        [{"image": photo(), "depth": depth.ravel(), "embedding": depth.ravel()}],
    )
    batch = tfreel.Loader(data, 1, transform=T.RandomVerticalFlip(1)).batch(0, 0)
    assert np.array_equal(batch["depth"][0], depth[::-1])
    assert np.array_equal(batch["embedding"][0], depth.ravel())


def test_what_a_function_makes_keeps_its_scale_and_layout():
    def degrade(sample, rng):
        planes = np.moveaxis(sample["image"][..., :2].astype(np.float64), 2, 0)
        return sample | {"small": sample["image"][::2, ::2].copy(), "planes": planes}

    found = first({"image": photo()}, [degrade, T.RandomCrop(8)], made=["small", "planes"])
    assert np.array_equal(found["small"], found["image"][::2, ::2])
    assert np.array_equal(np.moveaxis(found["planes"], 0, 2), found["image"][..., :2])


def test_the_core_reads_deep_files_by_itself(tmp_path):
    rows = [{"image": photo().astype("u2") * 16, "depth": np.ones((24, 32), "f4")}] * 2
    tfreel.pack(rows, tmp_path / "out", encode="png")
    loader = tfreel.Loader(tfreel.open(tmp_path / "out"), 2, transform=T.Resize(12))
    assert next(iter(loader))["image"].dtype == np.uint16
    assert loader.stats()["decoded_in_python"] == (0 if tfreel._native.PNG_DECODER else 2)
