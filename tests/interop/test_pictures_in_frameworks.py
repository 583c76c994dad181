"""Pictures of every kind, written by rasterio, and read by PyTorch and TensorFlow."""

import itertools
import warnings

import numpy as np
import pytest
import rasterio

import tfreel
from tfreel import transforms as T

LAYOUTS = [
    {},
    {"compress": "lzw", "predictor": 2},
    {"compress": "deflate", "tiled": True, "blockxsize": 32, "blockysize": 32},
    {"compress": "zstd", "interleave": "band"},
    {"compress": "packbits", "BIGTIFF": "YES"},
    {"compress": "lerc", "tiled": True, "blockxsize": 16, "blockysize": 16},
    {"driver": "COG", "blocksize": 32},
]


def values(dtype, count):
    drawn = np.random.default_rng(0).uniform(1, 200 if dtype == "uint8" else 9000, (70, 90, count))
    return (drawn - 50 * (np.dtype(dtype).kind != "u")).astype(dtype)


def write(path, pixels, **layout):
    path.parent.mkdir(parents=True, exist_ok=True)
    shape = dict(zip(("height", "width", "count"), pixels.shape, strict=True))
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 6e6)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with rasterio.open(
            path, "w", dtype=pixels.dtype, **{"driver": "GTiff"} | shape | place | layout
        ) as file:
            file.write(np.moveaxis(pixels, 2, 0))


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_geotiff_gives_what_rasterio_wrote(tmp_path, layout):
    for dtype, count in itertools.product(
        ("uint8", "uint16", "int16", "float32"), (1, 2, 3, 4, 13)
    ):
        folder, pixels = tmp_path / f"{dtype}-{count}", values(dtype, count)
        write(folder / "in/0.tif", pixels, **layout)
        found = tfreel.open(folder / "in")[0]["image"]
        assert found.dtype == dtype, (dtype, count)
        assert np.array_equal(found[..., :count], pixels), (dtype, count)
        tfreel.pack(folder / "in", folder / "out", tile=48, shuffle=False)
        assert np.array_equal(
            tfreel.open(folder / "out")[3]["image"][..., :count], pixels[22:, 42:]
        )


def test_a_geotiff_of_jpeg_tiles_is_cut_as_rasterio_reads_it(tmp_path):
    pixels = np.dstack(np.mgrid[:70, :90, :1][[0, 1, 0]]).astype(np.uint8)
    write(
        tmp_path / "in/0.tif",
        pixels,
        compress="jpeg",
        photometric="ycbcr",
        tiled=True,
        blockxsize=32,
        blockysize=32,
    )
    tfreel.pack(tmp_path / "in", tmp_path / "out", tile=48, shuffle=False)
    assert (
        np.abs(tfreel.open(tmp_path / "out")[3]["image"] - pixels[22:, 42:].astype(int)).max() < 8
    )


@pytest.fixture
def scene(tmp_path):
    row = {
        "image": values("uint16", 1),
        "image_bands": values("int16", 5),
        "mask": values("uint16", 1)[..., 0] % 400,
        "depth": values("float32", 1)[..., 0],
        "flow": values("float32", 2),
    }
    tfreel.pack([row, row | {"mask": row["mask"] % 9}], tmp_path / "out", shuffle=False)
    return row, tfreel.open(tmp_path / "out")


def test_pytorch_gets_masks_that_cross_entropy_takes(scene):
    import torch

    row, data = scene
    options = {"fields": ["image", "mask", "flow"], "transform": [T.Pad(1), T.Normalize(0, 1)]}
    for loader in (
        tfreel.torch.Loader(data, 2, **options),
        torch.utils.data.DataLoader(tfreel.torch.Dataset(data, **options), 2),
    ):
        _, masks, flow = next(iter(loader))
        loss = torch.nn.functional.cross_entropy(
            torch.zeros(2, 400, 72, 92), masks, ignore_index=65535
        )
        assert loss.item() == pytest.approx(np.log(400))
        assert np.array_equal(flow[0, :, 1:-1, 1:-1], np.moveaxis(row["flow"], 2, 0))


@pytest.mark.parametrize("wrap", ["torchvision", "albumentations"])
def test_a_wrapped_transform_moves_dense_fields(scene, wrap):
    import albumentations
    from torchvision.transforms import v2

    row, data = scene
    flip = T.Torchvision(v2.RandomVerticalFlip(1))
    flip = (
        T.Albumentations(albumentations.Compose([albumentations.VerticalFlip(p=1)]))
        if wrap != "torchvision"
        else flip
    )
    fields = ["image_bands", "mask", "depth"]
    batch = tfreel.Loader(data, 1, fields=fields, transform=flip).batch(0, 0)
    np.testing.assert_equal([batch[key][0] for key in fields], [row[key][::-1] for key in fields])
    with pytest.raises(tfreel.Error, match="cannot move 'flow'"):
        tfreel.Loader(data, 1, fields=[*fields, "flow"], transform=flip).batch(0, 0)


@pytest.mark.parametrize("encode", ["keep", "png"])
def test_the_snippet_reads_every_picture_in_tensorflow(scene, tmp_path, encode):
    row, _ = scene
    row = {key: value for key, value in row.items() if key != "image_bands" or encode == "keep"}
    tfreel.pack(
        [row, row | {"mask": row["mask"] % 9}], tmp_path / "own", shuffle=False, encode=encode
    )
    exec(tfreel.inspect(tmp_path / "own").tensorflow_code, scope := {})
    first, second = scope["dataset"].as_numpy_iterator()
    schema = tfreel.open(tmp_path / "own").schema
    for key, value in row.items():
        assert np.array_equal(first[schema.key_of(key)].reshape(value.shape), value), key
    assert second[schema.key_of("mask")].max() == 8


def test_albumentations_gets_its_additional_targets(scene):
    import albumentations

    row, data = scene
    flip = albumentations.Compose(
        [albumentations.HorizontalFlip(p=1)], additional_targets={"depth": "mask"}
    )
    loader = tfreel.Loader(data, 1, fields=["image", "depth"], transform=T.Albumentations(flip))
    assert np.array_equal(loader.batch(0, 0)["depth"][0], row["depth"][:, ::-1])


@pytest.mark.parametrize(("given", "fill"), [({}, 0), ({"fill": 7}, 7)])
def test_from_torchvision_keeps_the_fill_of_masks(scene, given, fill):
    from torchvision.transforms import v2

    steps = T.from_torchvision(v2.Compose([v2.RandomRotation((30, 30), **given)]))
    loader = tfreel.Loader(scene[1], 1, fields=["image", "mask"], transform=steps)
    assert loader.batch(0, 0)["mask"][0, 0, 0] == fill


def test_tensorflow_gets_the_objects_above_255(scene):
    row, data = scene
    batch = next(iter(tfreel.tensorflow.dataset(data[::-1], 2, fields=["image", "mask"])))
    assert np.array_equal(batch[1].numpy()[1], row["mask"])
