import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tfreel import _native
from tfreel._images.geometry import render, resized
from tfreel._images.steps import draw_ops
from tfreel.transforms import (
    CenterCrop,
    Letterbox,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
)

sides = st.integers(1, 150)


def noise(height, width, channels=3):
    return np.random.default_rng(height * width).integers(
        0, 256, (height, width, channels), np.uint8
    )


def bilinear(pixels, height, width):
    planes = (Image.fromarray(np.ascontiguousarray(p)) for p in np.moveaxis(pixels, 2, 0))
    return np.stack([p.resize((width, height), Image.Resampling.BILINEAR) for p in planes], 2)


def folded(pixels, *steps, seed=0):
    return render(pixels, draw_ops([step._step() for step in steps], *pixels.shape[:2], seed))


def largest_error(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).max()


@given(sides, sides, sides, sides, st.integers(1, 4))
def test_resize_is_pillows_bilinear_on_every_path(height, width, new_height, new_width, channels):
    pixels = noise(height, width, channels)
    fast = resized(pixels, new_height, new_width)
    assert largest_error(fast, bilinear(pixels, new_height, new_width)) <= 2
    assert largest_error(fast, resized(pixels.astype(np.float32), new_height, new_width)) <= 1.1
    try:
        for most in (0, 1):
            _native.limit_instructions(most)
            assert np.array_equal(resized(pixels, new_height, new_width), fast)
    finally:
        _native.limit_instructions(2)


def test_a_very_long_filter_keeps_its_weight():
    assert resized(np.full((3, 60000, 3), 200, np.uint8), 1, 1).tolist() == [[[200] * 3]]


@pytest.mark.parametrize(("width", "left"), [(341, 58), (342, 59), (343, 60)])
def test_center_crop_rounds_as_torchvision_does(width, left):
    pixels = noise(256, width)
    assert np.array_equal(CenterCrop(224)(pixels), pixels[16:240, left : left + 224])


def test_resize_then_crop_is_one_pass_with_the_same_result():
    pixels = noise(375, 500)
    expected = bilinear(pixels, 256, 341)[16:240, 58:282]
    assert largest_error(folded(pixels, Resize(256), CenterCrop(224)), expected) <= 2


@given(sides, sides, st.integers(0, 99))
def test_a_resize_sees_nothing_outside_an_earlier_crop(height, width, seed):
    pixels, steps = noise(height, width), (RandomResizedCrop((20, 30)), RandomHorizontalFlip())
    ops = draw_ops([step._step() for step in steps], height, width, seed)
    (plan,) = ops.list()
    crop = pixels[
        round(plan.y.start) : round(plan.y.stop), round(plan.x.start) : round(plan.x.stop)
    ]
    expected = bilinear(crop, 20, 30)[:, :: -1 if plan.x.flipped else 1]
    assert largest_error(render(pixels, ops), expected) <= 2


@given(sides, sides, sides, sides)
def test_folded_crops_and_flips_equal_the_steps_in_turn(height, width, first, second):
    steps = [CenterCrop((first, second)), RandomHorizontalFlip(1), CenterCrop((second, first))]
    expected = pixels = noise(height, width)
    for step in steps:
        expected = step(expected)
    assert np.array_equal(folded(pixels, *steps), expected)


def test_padding():
    pixels = noise(3, 4)
    assert np.array_equal(CenterCrop(6)(pixels), np.pad(pixels, [(1, 2), (1, 1), (0, 0)]))
    boxed = Letterbox(8, fill=7)(np.full((10, 20, 3), 99, np.uint8))
    assert boxed[:, 0, 0].tolist() == [7, 7, 99, 99, 99, 99, 7, 7]
    padded = np.pad(pixels, [(1, 1), (1, 1), (0, 0)])
    crops = {padded[y : y + 3, x : x + 4].tobytes() for y in range(3) for x in range(3)}
    assert {folded(pixels, RandomCrop((3, 4), 1), seed=s).tobytes() for s in range(200)} == crops
