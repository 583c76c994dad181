"""One pattern, painted into pictures of every kind and scale, stays aligned through any steps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfreel
from tfreel import _native
from tfreel import transforms as T

HEIGHT, WIDTH, SHIFT = 48, 64, (3.0, -2.0)
GEOMETRY = [
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomCrop(32, pad_if_needed=True),
    T.RandomCrop(40, padding=6, pad_if_needed=True),
    T.CenterCrop((36, 44)),
    T.Resize((40, 56)),
    T.Resize(64),
    T.RandomResizedCrop(48, scale=(0.5, 1)),
    T.Letterbox(56),
    T.Pad(4),
    T.RandomRotation(40, "bilinear"),
    T.RandomRotation((90, 90), "bilinear", expand=True),
    T.RandomAffine(15, (0.1, 0.1), (0.8, 1.2), 8, "bilinear"),
]


def places(scale=1.0, shift=(0, 0)):
    """x and y at the middle of each pixel, in the first picture's pixels."""
    y, x = np.mgrid[: round(HEIGHT * scale), : round(WIDTH * scale)] + 0.5
    return (np.stack([x, y], -1) / scale - shift).astype(np.float32)


def pattern(scale=1.0, shift=(0, 0)):
    """Three ramps, which are never near the padding's zero."""
    x, y = np.moveaxis(places(scale, shift), -1, 0)
    return np.stack([40 + 3 * x, 40 + 4 * y, np.full_like(x, 200)], -1)


def scene():
    return {
        "image": pattern().round().astype(np.uint8),
        "image_large": (pattern(4) * 100).round().astype(np.uint16),
        "image_small": pattern(0.5),
        "image_bands": np.tile((pattern() * 100).round().astype(np.int16), 3),
        "image_next": pattern(shift=SHIFT),
        "mask": (places()[..., 0] // 1 + 1).astype(np.uint8),
        "depth": pattern(2)[..., 1].astype(np.float64),
        "flow": np.tile(np.float32(SHIFT), (HEIGHT, WIDTH, 1)),
    }


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes") / "packed"
    tfreel.pack([scene()] * 2, folder)
    return tfreel.open(folder)


def shrunk(picture, by):
    height, width = (side // by for side in picture.shape[:2])
    return picture.reshape(height, by, width, by, -1).mean(axis=(1, 3))


def well_inside(is_inside, margin=3):
    padded = np.pad(is_inside, margin)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * margin + 1,) * 2)
    return windows.all(axis=(2, 3))


def unchanged(sample, rng):
    return sample


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([*GEOMETRY, unchanged]), min_size=1, max_size=4), st.integers(0, 99)
)
def test_every_picture_shows_the_same_view(data, steps, seed):
    batch = tfreel.Loader(
        data, 1, fields=list(scene()), transform=steps, seed=seed, threads=1
    ).batch(0, 0)
    own = {key: values[0] for key, values in batch.items()}
    image, (height, width) = own["image"].astype(float), own["mask"].shape
    assert [own[key].dtype for key in scene()] == [value.dtype for value in scene().values()]
    assert own["image_large"].shape == (4 * height, 4 * width, 3)
    inside = well_inside((image[..., 2] == 200) & (own["mask"] != 255))
    found = {
        "large": shrunk(own["image_large"], 4) / 100 - image,
        "bands": own["image_bands"][..., 6:] / 100 - image,
        "mask": 40 + 3 * (own["mask"] - 0.5) - image[..., 0],
        "depth": shrunk(own["depth"], 2)[..., 0] - image[..., 1],
    }
    # A pixel is three or four levels wide, and picking the nearest one is off by half of that.
    for name, most in (("large", 1.5), ("bands", 1.5), ("mask", 5), ("depth", 4)):
        assert np.abs(found[name][inside]).max(initial=0) < most, name
    if height % 2 == width % 2 == 0:
        error = own["image_small"] - shrunk(image, 2)
        assert np.abs(error[well_inside(shrunk(inside, 2)[..., 0] == 1, 2)]).max(initial=0) < 5
    # The flow carries each pixel onto the same point of the next frame.
    y, x = np.nonzero(inside)
    to_x, to_y = np.rint(np.array([x, y]) + own["flow"][y, x].T).astype(int)
    lands = (to_x >= 0) & (to_x < width) & (to_y >= 0) & (to_y < height)
    lands[lands] = inside[to_y[lands], to_x[lands]]
    error = own["image_next"][to_y[lands], to_x[lands]] - image[y[lands], x[lands]]
    assert np.abs(error).max(initial=0) < 6


def test_a_crop_of_a_pair_is_exact_whichever_comes_first(tmp_path):
    small = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    large = small.repeat(4, 0).repeat(4, 1)
    for number, (first, second, side) in enumerate([(small, large, 12), (large, small, 48)]):
        tfreel.pack([{"image": first, "other": second}] * 8, tmp_path / str(number))
        steps = [
            T.RandomCrop(side),
            T.RandomHorizontalFlip(),
            T.Pad(side // 3, padding_mode="reflect"),
        ]
        batch = tfreel.Loader(tfreel.open(tmp_path / str(number)), 8, transform=steps).batch(0, 0)
        low, high = sorted((batch["image"], batch["other"]), key=np.size)
        if number:  # a mirror that skips one large pixel has no like in the small picture
            low, high = low[:, 4:-4, 4:-4], high[:, 16:-16, 16:-16]
        assert np.array_equal(low.repeat(4, 1).repeat(4, 2), high)
        assert len({own.tobytes() for own in low}) > 4


def test_a_mosaic_has_every_picture_at_its_own_scale(data):
    batch = tfreel.Loader(data, 2, fields=list(scene()), transform=[T.Mosaic(64, fill=0)]).batch(
        0, 0
    )
    inside = well_inside(batch["image"][0, ..., 2] == 200)
    error = shrunk(batch["image_large"][0], 4) / 100 - batch["image"][0]
    assert np.median(np.abs(error[inside])) < 1
    assert (batch["depth"].shape, batch["flow"].shape) == ((2, 128, 128), (2, 64, 64, 2))


def test_pictures_of_unrelated_sizes_end_in_the_size_that_a_step_names(tmp_path):
    rows = [
        {"image": np.zeros((30, 40, 3), np.uint8), "other": np.zeros((20 + 7 * n, 33, 3), np.uint8)}
        for n in range(4)
    ]
    tfreel.pack(rows, tmp_path / "out")
    batch = tfreel.Loader(tfreel.open(tmp_path / "out"), 4, transform=T.Resize((8, 8))).batch(0, 0)
    assert batch["image"].shape == batch["other"].shape


def test_every_processor_gives_the_same_bytes(data):
    steps = [*GEOMETRY[7:], T.ColorJitter(0.3, 0.3), T.GaussianBlur(5), T.Normalize(0.1, 0.2)]
    try:
        _native.limit_instructions(0)
        portable = tfreel.Loader(data, 2, transform=steps).batch(0, 0)
    finally:
        _native.limit_instructions(2)
    np.testing.assert_equal(tfreel.Loader(data, 2, transform=steps).batch(0, 0), portable)
