"""Depth, pairs, masks, satellites and scans, tried as a user would try them."""

import logging

import numpy as np
import pytest
from measured import cells, depth_map, disc, packed, picture, save
from PIL import Image

import tfreel
from tfreel import transforms as T


def bands(seed, count=13):
    """Reflectance as a satellite stores it: 16 bits, of which only the lowest 12 are used."""
    layers = [picture(seed * 100 + band, 64, 64)[..., 0] for band in range(count)]
    return np.stack(layers, -1).astype(np.uint16) * 6 + 400


def listed(folder, count=4, **makers):
    """Saves a folder of files for each keyword, and a list with a column for each."""
    rows = [",".join(makers)]
    for number in range(count):
        for name, make in makers.items():
            save(folder / name / f"{number}.png", make(number))
        rows.append(",".join(f"{name}/{number}.png" for name in makers))
    (folder / "list.csv").write_text("\n".join(rows))
    return folder / "list.csv"


def first_batch(data, steps, **options):
    return next(iter(tfreel.Loader(data, 2, transform=steps, **options)))


def warned(caplog):
    return any(record.levelno >= logging.WARNING for record in caplog.records)


def test_a_depth_array_moves_with_its_image(tmp_path, caplog):
    rows = [{"image": picture(n), "depth": depth_map(n) / np.float32(1000)} for n in range(2)]
    data = packed(rows, tmp_path)
    batch = first_batch(data, [T.RandomHorizontalFlip(1)])
    assert warned(caplog) or np.array_equal(batch["depth"][0].squeeze(), rows[0]["depth"][:, ::-1])


def test_a_mask_that_a_function_adds_moves_with_its_image(tmp_path, caplog):

    def add_mask(sample, rng):
        sample["mask"] = (sample["image"][..., 0] > 128).astype(np.uint8)
        return sample

    data = packed([{"image": picture(n)} for n in range(2)], tmp_path)
    batch = first_batch(data, [add_mask, T.RandomHorizontalFlip(1)])
    assert warned(caplog) or np.array_equal(batch["mask"], batch["image"][..., 0] > 128)


def test_a_list_of_photos_and_depth_maps_keeps_the_depths(tmp_path):
    source = listed(tmp_path, image=picture, depth=depth_map)
    sample = packed(source, tmp_path)[0]
    depth = sample["depth"] if "depth" in sample else sample["mask"]
    assert np.array_equal(np.atleast_3d(depth)[..., 0], depth_map(0))


def test_a_mask_of_fractions_is_not_rounded_in_silence(tmp_path):
    matte = np.linspace(0, 1, 48 * 64, dtype=np.float32).reshape(48, 64)
    data = packed([{"image": picture(n), "mask": matte} for n in range(2)], tmp_path)
    assert np.allclose(data[0]["mask"], matte)


def test_a_mask_may_have_one_channel(tmp_path):
    rows = [{"image": picture(n), "mask": disc(n).astype(np.uint8)[..., None]} for n in range(2)]
    assert np.array_equal(packed(rows, tmp_path)[0]["mask"], disc(0))


def test_an_array_of_masks_is_stored_beside_an_array_of_images(tmp_path):
    images = np.stack([picture(n) for n in range(4)])
    masks = np.stack([disc(n) for n in range(4)]).astype(np.uint8)
    data = packed({"image": images, "mask": masks}, tmp_path)
    assert np.array_equal(data[0].get("mask"), masks[0])


@pytest.mark.parametrize(
    ("step", "side"), [(T.RandomHorizontalFlip(1), 128), (T.RandomCrop(16), 64)]
)
def test_a_pair_of_two_scales_keeps_its_scales(tmp_path, step, side):
    source = listed(tmp_path, lr=lambda n: picture(n, 32, 32), hr=lambda n: picture(n, 128, 128))
    batch = first_batch(packed(source, tmp_path), [step])
    assert batch["hr"].shape[1:3] == (side, side)


def test_a_skip_names_the_file_of_the_row_that_is_at_fault(tmp_path):
    source = listed(tmp_path, count=12, left=picture, right=lambda n: picture(n + 50))
    (tmp_path / "right" / "3.png").write_bytes(b"not a picture at all")
    packed(source, tmp_path)
    assert "right/3.png" in (tmp_path / "packed" / "skipped.csv").read_text()


def test_the_padding_of_a_black_and_white_mask_is_not_its_foreground(tmp_path):
    listed(tmp_path / "set", images=picture, masks=lambda n: disc(n).astype(np.uint8) * 255)
    data = packed(tmp_path / "set" / "images", tmp_path, masks=tmp_path / "set" / "masks")
    foreground = data[0]["mask"][24, 21]
    _, masks = first_batch(data, [T.RandomRotation((30, 30))], as_tuple=True)
    assert masks[0, 0, 0] != foreground


def test_the_padding_of_a_16_bit_mask_is_no_object(tmp_path):
    rows = [{"image": picture(n, 256, 256), "mask": cells(400)} for n in range(2)]
    _, masks = first_batch(packed(rows, tmp_path), [T.Pad(8)], as_tuple=True)
    assert masks[0, 0, 0] not in range(1, 401)


def test_a_float_tiff_mask_is_not_clipped(tmp_path):
    for number in range(2):
        save(tmp_path / "images" / f"{number}.png", picture(number, 256, 256))
        save(tmp_path / "labels" / f"{number}.tif", cells(400).astype(np.float32))
    data = packed(tmp_path / "images", tmp_path, masks=tmp_path / "labels")
    assert np.array_equal(data[0]["mask"], cells(400))


def test_the_masks_of_a_dataset_have_one_type(tmp_path):
    rows = [{"image": picture(0, 256, 256), "mask": cells(count)} for count in (100, 400)]
    loader = tfreel.Loader(packed(rows, tmp_path), 1, as_tuple=True)
    assert len({masks.dtype for _, masks in loader}) == 1


def test_class_folders_of_npy_files_can_be_packed(tmp_path):
    for number in range(4):
        folder = tmp_path / "tiles" / ("crop", "forest")[number // 2]
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"tile_{number}.npy", bands(number))
    data = packed(tmp_path / "tiles", tmp_path)
    assert data.classes == ["crop", "forest"]
    assert np.array_equal(data[0]["image"], bands(0))


def test_13_bands_that_come_first_are_moved_last(tmp_path):
    stack = np.stack([bands(n).transpose(2, 0, 1) for n in range(4)])
    data = packed({"x": stack, "y": np.arange(4) % 2}, tmp_path)
    assert data[0]["image"].shape == (64, 64, 13)


def test_the_audit_does_not_call_12_bit_images_blank(tmp_path):
    packed([{"image": bands(n)} for n in range(8)], tmp_path)
    assert tfreel.audit(tmp_path / "packed").to_dict()["blank"] == []


def test_show_does_not_draw_12_bit_images_black(tmp_path):
    packed([{"image": bands(n)} for n in range(4)], tmp_path)
    tfreel.show(tmp_path / "packed", tmp_path / "sheet.png")
    sheet = np.array(Image.open(tmp_path / "sheet.png").convert("L"))
    assert (sheet < 16).mean() < 0.2


def test_the_normalize_that_the_audit_prints_fits_signed_images(tmp_path):
    rows = [{"image": picture(n)[..., :1].astype(np.int16) * 8 - 1000} for n in range(2)]
    data = packed(rows, tmp_path)
    found = tfreel.audit(tmp_path / "packed").to_dict()
    images = first_batch(data, [T.Normalize(found["mean"], found["std"])])["image"]
    assert images.std() == pytest.approx(1, abs=0.1)


def test_12_bit_images_are_not_cut_to_16_levels_in_silence(tmp_path, caplog):
    for number in range(4):
        grey = picture(number)[..., 0].astype(np.uint16) * 16
        save(tmp_path / "xrays" / ("ill", "well")[number % 2] / f"{number}.png", grey)
    levels = len(np.unique(tfreel.open(tmp_path / "xrays")[0]["image"]))
    assert warned(caplog) or levels > 100


def test_resizing_floats_does_not_spread_missing_values(tmp_path):
    plane = np.ones((48, 64, 1), np.float32)
    plane[:, 32] = np.inf
    data = packed([{"image": plane}] * 2, tmp_path)
    assert not np.isnan(first_batch(data, [T.Resize((24, 32))])["image"]).any()


def test_bands_stacked_by_map_can_be_cropped(tmp_path):
    with tfreel.Writer(tmp_path / "export.tfrecord") as writer:
        for number in range(2):
            tile = bands(number, 2).astype(np.float32)
            writer.write({"B2": tile[..., 0].ravel(), "B3": tile[..., 1].ravel()})

    def stack(sample):
        return {"image": np.stack([sample["B2"], sample["B3"]], -1).reshape(64, 64, 2)}

    data = tfreel.open(tmp_path / "export.tfrecord").map(stack)
    assert first_batch(data, [T.CenterCrop(32)])["image"].shape == (2, 32, 32, 2)


def test_dicom_files_are_refused_by_name(tmp_path):
    (tmp_path / "scans" / "well").mkdir(parents=True)
    for number in range(4):
        (tmp_path / "scans" / "well" / f"{number}.dcm").write_bytes(
            bytes(128) + b"DICM" + bytes(99)
        )
    with pytest.raises(tfreel.Error, match="DICOM"):
        tfreel.pack(tmp_path / "scans", tmp_path / "out")


def test_one_picture_in_a_npy_is_not_cut_into_rows(tmp_path):
    np.save(tmp_path / "tile.npy", bands(0))
    with pytest.raises(tfreel.UsageError, match="one picture with 13 channels"):
        packed(tmp_path / "tile.npy", tmp_path)
