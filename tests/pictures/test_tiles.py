"""--tile cuts a record's pictures and objects."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import tfreel


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()


def scene(seed, height=70, width=100):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


SAVERS = {
    "png": lambda path, pixels: Image.fromarray(pixels).save(f"{path}.png"),
    "plain": lambda path, pixels: tifffile.imwrite(f"{path}.tif", pixels),
    "strips": lambda path, pixels: tifffile.imwrite(
        f"{path}.tif", pixels, rowsperstrip=7, compression="zlib"
    ),
    "tiled": lambda path, pixels: tifffile.imwrite(
        f"{path}.tif", pixels, tile=(16, 32), compression="zlib", bigtiff=True
    ),
}


@pytest.mark.parametrize("form", SAVERS)
def test_the_tiles_make_their_scenes_again_and_share_a_split(form):
    for number in range(4):
        SAVERS[form](f"images/{number}", scene(number))
        SAVERS[form](f"masks/{number}", (scene(number)[..., 0] > 99).astype(np.uint8) * 255)
    tfreel.pack("images", "out", masks="masks", tile=32, stride=24, split="train=0.5,val=0.5")
    for split in ("train", "val"):
        wholes = {}
        for tile in tfreel.open("out", split):
            whole = wholes.setdefault(int(tile["image/filename"][0]), np.zeros((70, 100, 4), "u1"))
            top, left = tile["tile_top"], tile["tile_left"]
            assert (top in (0, 24, 38), left in (0, 24, 48, 68)) == (True, True)
            whole[top : top + 32, left : left + 32] = np.dstack([tile["image"], tile["mask"]])
        assert len(wholes) == 2
        for number, whole in wholes.items():
            assert np.array_equal(whole, np.dstack([scene(number), scene(number)[..., 0] > 99]))


def test_objects_and_pictures_of_other_scales_are_cut_too():
    instance = np.zeros((1, 64, 64), np.uint8)
    instance[0, 8:20, 20:44] = 1
    row = {
        "image": scene(0, 64, 64),
        "sharp": scene(1, 128, 128),
        "depth": np.arange(4096, dtype="f4").reshape(64, 64),
    }
    row |= {
        "boxes": [[20, 8, 44, 20]],
        "box_labels": ["car"],
        "masks": instance,
        "keypoints": [[[22, 10, 2], [40, 10, 2]]],
    }
    tfreel.pack([row], "whole")
    for number, source in enumerate(([row], "whole")):
        tfreel.pack(source, f"out{number}", tile=32, shuffle=False)
        left, right, below, _ = tfreel.open(f"out{number}")
        assert left["boxes"].tolist() == [[20, 8, 32, 20]]
        assert right["boxes"].tolist() == [[0, 8, 12, 20]]
        assert right["keypoints"].tolist() == [[[0, 0, 0], [8, 10, 2]]]
        assert np.array_equal(right["masks"], instance[:, :32, 32:])
        assert len(below["boxes"]) == len(below["box_labels"]) == 0
        assert np.array_equal(below["sharp"], row["sharp"][64:, :64])
        assert np.array_equal(below["depth"], row["depth"][32:, :32])
        assert len({left["image/source_id"], right["image/source_id"]}) == 2


def test_a_scene_past_the_limit_of_pixels_is_read_by_regions():
    tile = np.full((4096, 4096), 7, np.uint8)
    tiles = (tile if number == 0 else None for number in range(16))
    tifffile.imwrite(
        "images/0.tif", tiles, shape=(16384, 16384), dtype="u1", tile=tile.shape, compression="zlib"
    )
    with pytest.raises(tfreel.DataError, match="--tile"):
        tfreel.pack("images", "whole")
    report = tfreel.pack("images", "out", tile=4096, max_side=8, channels=1, shuffle=False)
    assert report.written == 16
    assert tfreel.open("out")[0]["image"].tolist() == np.full((8, 8, 1), 7).tolist()


def test_an_append_adds_only_the_tiles_of_new_scenes():
    SAVERS["png"]("images/0", scene(0))
    tfreel.pack("images", "out", tile=64)
    SAVERS["png"]("images/1", scene(1, 20, 20))
    assert tfreel.pack("images", "out", append=True).written == 1
    assert tfreel.open("out")[4]["image"].shape == (20, 20, 3)


def test_the_mask_of_such_a_scene_is_found_by_its_folder():
    for name in ("images", "masks"):
        tile = np.tile(scene(0, 64, 64)[..., 0], (64, 64)) // (1 if name == "images" else 99)
        options = {"shape": (16384, 16384), "dtype": "u1", "tile": tile.shape}
        tiles = (tile if number == 0 else None for number in range(16))
        tifffile.imwrite(f"{name}/0.tif", tiles, compression="zlib", **options)
    assert tfreel.pack(".", "out", tile=4096, max_side=8, channels=1).written == 16
    assert "mask" in tfreel.open("out")[0]


@pytest.mark.parametrize("count", [2, 5])
def test_masks_are_found_beside_bands_of_real_numbers(count):
    bands = np.random.default_rng(0).random((40, 40, count), np.float32)
    tifffile.imwrite("images/0.tif", bands, photometric="minisblack", planarconfig="contig")
    tifffile.imwrite("masks/0.tif", (bands[..., 0] * 3).astype(np.uint8))
    assert tfreel.open(".")[0]["mask"].max() == 2
