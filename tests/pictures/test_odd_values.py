"""Masks, holes and vectors whose values are easily taken for something else."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import picture

import tfreel
from tfreel import transforms as T


def stripes(*values, dtype=np.uint8):
    return np.array(values, dtype).repeat(96 // len(values))[None].repeat(32, 0)


def packed(tmp_path, masks, **options):
    rows = []
    for n, mask in enumerate(masks):
        Image.fromarray(mask).save(path := tmp_path / f"{n}.png")
        rows.append({"image": picture(n, 32, 96), "mask": path})
    tfreel.pack(rows, tmp_path / "out", shuffle=False, **options)
    return tfreel.open(tmp_path / "out")


@pytest.mark.parametrize("values", [(0, 1, 2, 250), (0, 1, 255)])
def test_classes_beside_a_light_void_are_not_taken_for_blur(tmp_path, values):
    mask = stripes(*values)
    mask[0, 0] = 254
    assert np.array_equal(packed(tmp_path, [mask])[0]["mask"], mask)


def test_wide_white_is_the_class_to_ignore_among_numbered_masks(tmp_path):
    masks = [stripes(0, 3, dtype=np.uint16), stripes(0, 65535, dtype=np.uint16)]
    data = packed(tmp_path, masks)
    assert [sample["mask"].dtype for sample in data] == [np.uint16] * 2
    assert data.schema["mask"].fill == 65535


def test_a_mask_with_a_channel_for_each_class_is_not_read_as_colours(tmp_path):
    np.save(tmp_path / "m.npy", np.eye(5, dtype=np.uint8)[stripes(0, 1, 3, 4)])
    Image.fromarray(picture(0, 32, 96)).save(tmp_path / "a.png")
    (tmp_path / "all.csv").write_text("image,mask\na.png,m.npy")
    with pytest.raises(tfreel.DataError, match="5 channels"):
        tfreel.pack(tmp_path / "all.csv", tmp_path / "out")


@pytest.mark.parametrize("signs", [(1, 1), (-1, 1)])
def test_a_flipped_stereo_pair_keeps_the_signs_of_its_disparities(tmp_path, signs):
    maps = [np.full((8, 8), 4 * sign, np.float32) for sign in signs]
    views = {"left": picture(0, 8, 8), "right": picture(1, 8, 8)}
    with tfreel.Writer(tmp_path / "a.tfrecord") as writer:
        writer.write(views | {"disp_left": maps[0], "disp_right": maps[1]})
    steps = [T.Resize(4), T.RandomHorizontalFlip(1)]
    batch = tfreel.Loader(tfreel.open(tmp_path / "a.tfrecord"), 1, transform=steps).batch(0, 0)
    assert (batch["disp_left"].mean(), batch["disp_right"].mean()) == (2 * signs[0], 2 * signs[1])


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_scenes_that_share_a_hole_are_no_copies(tmp_path, dtype):
    (tmp_path / "in").mkdir()
    for n in range(4):
        values = picture(n, 64, 64)[..., 0].astype(dtype)
        values[:30] = -9999
        tifffile.imwrite(tmp_path / f"in/{n}.tif", values, extratags=[(42113, "s", 0, "-9999")])
    assert tfreel.pack(tmp_path / "in", tmp_path / "out", drop_duplicates=True).written == 4
    if dtype == "float32":
        assert np.isnan(tfreel.open(tmp_path / "out")[0]["image"][:30]).all()
        assert 0 < tfreel.audit(tmp_path / "out").to_dict()["mean"][0] < 255


def test_a_missing_band_is_not_invented(tmp_path):
    (tmp_path / "in").mkdir()
    for n, count in enumerate([4, 4, 4, 3]):
        bands = np.dstack([picture(n), picture(n + 9)]).astype(np.uint16)[..., :count]
        tifffile.imwrite(
            tmp_path / f"in/{n}.tif", bands, photometric="minisblack", planarconfig="contig"
        )
    assert [skip.source for skip in tfreel.pack(tmp_path / "in", tmp_path / "out").skipped] == [
        "3.tif"
    ]
