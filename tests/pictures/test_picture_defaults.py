"""With no option given, no picture loses its values and no padding passes for an object."""

import numpy as np
import pytest
from PIL import Image
from working_folder import opened, own_folder, photo, place, save, table  # noqa: F401

import tfreel
from tfreel import transforms as T

BOTH_WAYS = pytest.mark.parametrize("how", ["packed", "in place"])


@BOTH_WAYS
@pytest.mark.parametrize("brightest", [255, 1023, 4095])
def test_sensor_data_in_a_16_bit_file_keeps_its_contrast(how, brightest):
    save("scans/0.png", np.linspace(0, brightest, 4096).reshape(64, 64).astype(np.uint16))
    assert len(np.unique(opened(how, "scans")[0]["image"])) >= 200


def test_a_depth_map_beside_its_photo_keeps_its_millimetres():
    depth = np.linspace(500, 5000, 1024).reshape(32, 32).astype(np.uint16)
    photo("rooms/rgb/0.jpg")
    save("rooms/depth/0.png", depth)
    table("rooms/pairs.csv", ["rgb", "depth"], ["rgb/0.jpg", "depth/0.png"])
    found = np.atleast_3d(opened("packed", "rooms/pairs.csv")[0]["depth"])
    assert np.array_equal(found[..., 0], depth)


def test_a_pillow_image_of_32_bit_integers_is_not_clipped():
    image = Image.fromarray(np.linspace(0, 5000, 4096).reshape(64, 64).astype(np.int32))
    pixels = opened("packed", [{"image": image}])[0]["image"]
    assert (pixels == pixels.max()).mean() < 0.05


@BOTH_WAYS
def test_a_stack_in_a_tiff_is_not_reduced_to_its_first_page(how):
    pages = [Image.new("L", (16, 16), level) for level in (0, 50, 100, 150, 200)]
    pages[0].save(place("stacks/0.tif"), save_all=True, append_images=pages[1:])
    levels = {int(v) for s in opened(how, "stacks") for v in np.unique(s["image"])}
    assert levels == {0, 50, 100, 150, 200}


def test_a_white_drawing_on_a_transparent_ground_does_not_become_blank():
    pixels = np.zeros((32, 32, 4), np.uint8)
    pixels[8:24, 12:20] = 255
    save("icons/0.png", pixels)
    assert len(np.unique(opened("packed", "icons")[0]["image"])) > 1


def test_a_fourth_band_that_is_nowhere_opaque_does_not_wash_out_the_colours():
    bands = np.random.default_rng(0).integers(20, 120, (32, 32, 4), np.uint8)
    save("tiles/0.tif", bands)
    assert np.array_equal(opened("packed", "tiles")[0]["image"][..., :3], bands[..., :3])


def test_a_flip_keeps_a_stereo_pair_the_right_way_round():
    for side, column in (("left", 20), ("right", 14)):
        pixels = np.random.default_rng(0).integers(0, 99, (32, 32, 3), np.uint8)
        pixels[:, column] = 255
        save(f"stereo/{side}/0.png", pixels)
    table("stereo/pairs.csv", ["left", "right"], ["left/0.png", "right/0.png"])
    data = tfreel.open("stereo/pairs.csv")
    batch = next(iter(tfreel.Loader(data, 1, transform=[T.RandomHorizontalFlip(1)])))
    assert batch["left"][0, 0, :, 0].argmax() - batch["right"][0, 0, :, 0].argmax() == 6


def scene(mask):
    photo("scenes/images/0.jpg", size=mask.shape[1::-1])
    save("scenes/masks/0.png", mask)
    return tfreel.open("scenes")


def mask_after(data, steps):
    return next(iter(tfreel.Loader(data, 1, fields=["image", "mask"], transform=steps)))["mask"][0]


@pytest.mark.parametrize("step", [T.Letterbox(64), T.RandomRotation((45, 45))], ids=["pad", "turn"])
def test_the_padding_of_a_black_and_white_mask_is_not_foreground(step):
    mask = np.zeros((32, 64), np.uint8)
    mask[11:21, 27:37] = 255
    data = scene(mask)
    foreground = data[0]["mask"][16, 32]
    assert (mask_after(data, [step]) == foreground).sum() < 130


def test_the_padding_of_a_16_bit_mask_is_no_real_class():
    mask = np.zeros((32, 64), np.uint16)
    mask[:4], mask[4:8] = 255, 300
    assert (mask_after(scene(mask), [T.Letterbox(64)]) == 255).sum() == 4 * 64


def test_a_mask_that_is_drawn_in_the_alpha_channel_is_not_read_as_empty():
    mask = np.zeros((32, 32, 4), np.uint8)
    mask[10:20, 10:20, 3] = 255
    assert len(np.unique(scene(mask)[0]["mask"])) == 2
