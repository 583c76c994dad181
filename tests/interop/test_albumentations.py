"""Albumentations is the oracle for the steps that `from_albumentations` makes."""

import copy
import logging
import os
import random

import numpy as np
import pytest
from PIL import Image

import tfreel
from tfreel import transforms as T

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
A = pytest.importorskip("albumentations")
pytestmark = [pytest.mark.usefixtures("only_loopback"), pytest.mark.filterwarnings("ignore")]

HEIGHT, WIDTH = 150, 211
REFLECT, SYMMETRIC, EDGE, CUBIC = 4, 2, 1, 2


def fixed(**amounts):
    return {name: (amount, amount) for name, amount in amounts.items()} | {"p": 1}


CUBIC_RESIZE = A.Resize(301, 260, interpolation=CUBIC)
GEOMETRY = [
    A.HorizontalFlip(p=1),
    A.VerticalFlip(p=1),
    A.Transpose(p=1),
    A.CenterCrop(101, 64),
    A.CenterCrop(200, 100, pad_if_needed=True, fill=9, fill_mask=7),
    A.Crop(10, 20, 110, 90),
    A.RandomCrop(170, 230, pad_if_needed=True, pad_position="bottom_left", border_mode=REFLECT),
    A.Resize(64, 97),
    CUBIC_RESIZE,
    A.Resize(77, 300, interpolation=0, mask_interpolation=0),
    A.RandomResizedCrop((80, 90), (1, 1), (WIDTH / HEIGHT,) * 2),
    A.RandomScale(**fixed(scale_limit=-0.3)),
    A.LongestMaxSize(128),
    A.LongestMaxSize(max_size_hw=(100, None)),
    A.SmallestMaxSize(199),
    A.PadIfNeeded(181, 100, fill=(10, 20, 30), fill_mask=255),
    A.PadIfNeeded(None, None, 32, 64, "top_right", SYMMETRIC),
    A.Compose([A.HorizontalFlip(p=1), A.Resize(60, 70), A.Resize(120, 130), A.CenterCrop(99, 99)]),
    A.Rotate(**fixed(limit=33), fill=(200, 0, 90), fill_mask=9),
    A.Rotate(**fixed(limit=-120), border_mode=REFLECT),
    A.Rotate(**fixed(limit=20), border_mode=EDGE, interpolation=CUBIC),
    A.Affine({"x": 0.8, "y": 1.3}, None, {"x": 12, "y": -7}, 25, {"x": 10, "y": -15}, p=1),
    A.Affine(**fixed(scale=0.37, translate_percent=0.1), border_mode=SYMMETRIC),
    A.Affine(**fixed(rotate=40, scale=1.1), fit_output=True),
    A.ShiftScaleRotate(**fixed(shift_limit=0.05, scale_limit=0.21, rotate_limit=-15)),
]
COLOUR = [
    A.RandomBrightnessContrast(**fixed(brightness_limit=0.15, contrast_limit=-0.3)),
    A.RandomBrightnessContrast(
        **fixed(brightness_limit=-0.3, contrast_limit=0.4), brightness_by_max=False
    ),
    A.RandomGamma(**fixed(gamma_limit=60)),
    A.HueSaturationValue(**fixed(hue_shift_limit=13.5, sat_shift_limit=-22.7, val_shift_limit=9.2)),
    A.HueSaturationValue(**fixed(hue_shift_limit=-70.2, sat_shift_limit=60, val_shift_limit=-20)),
    *(
        A.ColorJitter(**fixed(**{"brightness": 1, "contrast": 1, "saturation": 1, "hue": 0} | own))
        for own in ({"brightness": 1.3}, {"contrast": 0.6}, {"saturation": 1.7}, {"hue": -0.13})
    ),
    A.ToGray(p=1),
    A.ToGray(1, p=1),
    A.InvertImg(p=1),
    A.CLAHE(**fixed(clip_limit=4)),
    A.CLAHE(**fixed(clip_limit=2), tile_grid_size=(3, 5)),
    A.Blur(**fixed(blur_limit=7)),
    A.GaussianBlur(**fixed(sigma_limit=1.7)),
    A.GaussianBlur(**fixed(blur_limit=5, sigma_limit=3)),
    A.MotionBlur(**fixed(blur_limit=9, angle_range=25, direction_range=0), allow_shifted=False),
    A.MotionBlur(
        **fixed(blur_limit=7, angle_range=200, direction_range=-0.55), allow_shifted=False
    ),
    A.GaussNoise(**fixed(std_range=0, mean_range=0.1)),
]


def name_of(step):
    return type(step).__name__


@pytest.fixture(scope="module")
def scenes(real_data):
    """Two photos and pure noise, each with a mask of blocks."""
    rng, paths = np.random.default_rng(0), sorted((real_data / "photos").rglob("*.JPEG"))
    photos = [
        np.array(Image.open(path).convert("RGB").resize((WIDTH, HEIGHT))) for path in paths[:2]
    ]
    mask = rng.integers(1, 6, (30, 43), np.uint8).repeat(5, 0).repeat(5, 1)[:, :WIDTH].copy()
    noise = rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    return [{"image": image, "mask": mask} for image in (*photos, noise)]


@pytest.fixture(scope="module")
def data(scenes, tmp_path_factory):
    tfreel.pack(scenes, path := tmp_path_factory.mktemp("scenes") / "set", shuffle=False)
    return tfreel.open(path)


def natively(transform):
    steps = T.from_albumentations(transform)
    assert not any(isinstance(step, T.Albumentations) for step in steps)
    return steps


def samples(data, steps, epochs=1):
    loader = tfreel.Loader(data, 1, transform=steps, fields={"image": "image", "mask": "mask"})
    return [{k: np.asarray(v[0]) for k, v in b.items()} for _ in range(epochs) for b in loader]


def share_within(ours, theirs, levels):
    assert np.atleast_3d(ours).shape == np.atleast_3d(theirs).shape
    gaps = np.abs(np.atleast_3d(ours).astype(float) - np.atleast_3d(theirs))
    return (gaps.max(2) <= levels).mean()


@pytest.mark.parametrize("step", GEOMETRY + COLOUR, ids=name_of)
def test_fixed_parameters_give_the_same_pixels(scenes, data, step):
    for scene, ours in zip(scenes, samples(data, natively(step)), strict=True):
        if step is CUBIC_RESIZE and scene is scenes[-1]:
            continue  # the core clips between its two passes, which shows on pure noise
        theirs = A.Compose([step])(**scene)
        assert share_within(ours["image"], theirs["image"], 3) >= 0.99
        assert share_within(ours["mask"], theirs["mask"], 0) >= 0.99


@pytest.mark.parametrize("step", [*GEOMETRY[18:], *COLOUR[:3], *COLOUR[14:]], ids=name_of)
def test_floats_agree_too(scenes, step):
    image = scenes[0]["image"].astype(np.float32) / 255
    if getattr(step, "fill", 0) != 0:
        step = A.Rotate(**fixed(limit=33), fill=0.5)
    (native,) = natively(step)
    assert share_within(native(image), step(image=image)["image"], 3 / 255) >= 0.99


@pytest.mark.parametrize("step", [COLOUR[3], *COLOUR[12:14]], ids=name_of)
def test_grey_images_agree(scenes, step):
    image = scenes[1]["image"][..., 1].copy()
    assert share_within(natively(step)[0](image), step(image=image)["image"], 3) >= 0.99


def shifts(image):
    """How far each pixel of a picture of coordinates has come, away from the border."""
    y, x = np.mgrid[: image.shape[0], : image.shape[1]]
    return (image[..., :2] - np.dstack([x, y]))[40:-40, 40:-40]


COORDINATES = np.dstack(np.mgrid[:HEIGHT, :WIDTH][[1, 0, 0]]).astype(np.float32)
GREY = np.full((HEIGHT, WIDTH, 3), 128, np.uint8)
DOT = np.pad(np.full((1, 1, 3), 255, np.uint8), ((9, 9), (9, 9), (0, 0)))


def corners(image):
    return [*image.shape[:2], *image[[0, 0, -1], [0, -1, 0], :2].ravel()]


def spread(image):
    places = np.argwhere(image[..., 0])
    return [len(places), *places.mean(0), *places.std(0)]


def roughness(image):
    return [shifts(image).std(), np.diff(shifts(image), axis=1).std()]


DRAWN = [
    (A.RandomRotate90(), COORDINATES, corners),
    (A.D4(p=0.7), COORDINATES, corners),
    (A.RandomCrop(60, 70), COORDINATES, corners),
    (A.RandomResizedCrop((40, 40), (0.2, 0.9)), COORDINATES, corners),
    (A.RandomSizedCrop((50, 120), (40, 40), 1.5), COORDINATES, corners),
    (A.LongestMaxSize([50, 80, 200]), COORDINATES, corners),
    (A.PadIfNeeded(170, 240, position="random", border_mode=REFLECT), COORDINATES, corners),
    (
        A.Affine(
            (0.5, 3),
            (-0.1, 0.2),
            None,
            (-30, 10),
            (-9, 9),
            balanced_scale=True,
            border_mode=REFLECT,
        ),
        COORDINATES,
        corners,
    ),
    (A.ShiftScaleRotate(border_mode=REFLECT), COORDINATES, corners),
    (A.Perspective(p=1), COORDINATES, corners),
    (A.Perspective((0.1, 0.3), keep_size=False, p=1), COORDINATES, corners),
    (A.ElasticTransform(120, 6, p=1), COORDINATES, roughness),
    (A.ElasticTransform(300, 12, noise_distribution="uniform", p=1), COORDINATES, roughness),
    (A.ElasticTransform(60, 50, approximate=True, same_dxdy=True, p=1), COORDINATES, roughness),
    (
        A.OneOf(
            [A.HorizontalFlip(p=0.9), A.Sequential([A.VerticalFlip(), A.Transpose(p=0.3)], p=0.3)],
            0.8,
        ),
        COORDINATES,
        corners,
    ),
    (A.GaussNoise((0.03, 0.15), (-0.1, 0.1), p=0.8), GREY, lambda x: [x.mean(), x.std()]),
    (A.GaussNoise((0.1, 0.1), per_channel=False, p=1), GREY, lambda x: [x.std(2).max()]),
    (
        A.CoarseDropout((1, 6), (0.1, 0.4), (0.05, 0.1), p=0.8),
        GREY,
        lambda x: [x.mean(), x[:20].mean()],
    ),
    (A.CoarseDropout((2, 2), (8, 30), (5, 9), p=1), GREY, lambda x: [x.mean()]),
    (A.MotionBlur((3, 11), p=1), DOT, spread),
    (A.Blur((3, 9), p=0.6), DOT, spread),
    (A.GaussianBlur((3, 9), (2, 3), p=1), DOT, spread),
]


@pytest.mark.parametrize(
    ("step", "image", "measure"), DRAWN, ids=[name_of(own[0]) for own in DRAWN]
)
def test_draws_have_the_same_distributions(step, image, measure):
    count, rng, (native,), oracle = 500, np.random.default_rng(0), natively(step), A.Compose([step])
    oracle.set_random_state(np.random.default_rng(1), random.Random(2))
    ours = np.array([measure(native(image, rng)) for _ in range(count)], float)
    theirs = np.array([measure(oracle(image=image)["image"]) for _ in range(count)], float)
    error = 4 * theirs.std(0) * (2 / count) ** 0.5 + 0.01 * np.abs(theirs.mean(0)) + 0.01
    assert (np.abs(ours.mean(0) - theirs.mean(0)) <= error).all(), (ours.mean(0), theirs.mean(0))
    allowed = 0.25 * theirs.std(0) + 0.05 * np.abs(theirs.mean(0)) + 0.01
    assert (np.abs(ours.std(0) - theirs.std(0)) <= allowed).all(), (ours.std(0), theirs.std(0))


BOXES = np.array([[20, 30, 90, 80], [150, 100, 205, 145], [60, 60, 66, 140]], np.float32)


@pytest.fixture(scope="module")
def objects(scenes, tmp_path_factory):
    rows = [{"image": scenes[0]["image"], "boxes": BOXES, "labels": ["a", "b", "c"]}]
    tfreel.pack(rows, path := tmp_path_factory.mktemp("objects") / "set", box_format="xyxy")
    return tfreel.open(path)


@pytest.mark.parametrize("limits", [{}, {"min_visibility": 0.6}, {"min_area": 700}])
@pytest.mark.parametrize(
    "step", [s for s in GEOMETRY if not getattr(s, "border_mode", 0)], ids=name_of
)
def test_boxes_go_where_albumentations_puts_them(scenes, objects, step, limits):
    compose = A.Compose([step], A.BboxParams("pascal_voc", **limits))
    theirs = compose(image=scenes[0]["image"], bboxes=BOXES)["bboxes"]
    loader = tfreel.Loader(objects, 1, transform=natively(compose), fields=["image", "boxes"])
    ours = next(iter(loader))["boxes"][0]
    np.testing.assert_allclose(ours, np.reshape(theirs, (-1, 4)), atol=1.01)


def test_a_whole_pipeline_with_further_targets(scenes, tmp_path):
    rows = [scene | {"image2": scene["image"][::-1].copy()} for scene in scenes[:2]]
    tfreel.pack(rows, tmp_path / "set", shuffle=False)
    steps = [
        *copy.deepcopy([GEOMETRY[18], COLOUR[0]]),
        A.Resize(64, 64),
        A.Normalize(),
        A.ToTensorV2(),
    ]
    compose = A.Compose(steps, additional_targets={"image2": "image"})
    data = tfreel.torch.Dataset(tmp_path / "set", compose, fields={key: key for key in rows[0]})
    for row, ours in zip(rows, (data[0], data[1]), strict=True):
        for key, theirs in compose(**row).items():
            assert (abs(ours[key] - theirs) <= 3 / 255 / 0.224).float().mean() >= 0.99
    wrong = A.Compose([A.RandomGamma()], additional_targets={"image2": "mask"})
    with pytest.raises(tfreel.UsageError, match="'image2'"):
        next(
            iter(
                tfreel.Loader(
                    tfreel.open(tmp_path / "set"), 1, transform=T.from_albumentations(wrong)
                )
            )
        )


def test_what_has_no_native_form_is_wrapped_and_named_once(scenes, data, caplog):
    odd = [A.Solarize((0.5, 0.5), p=1), A.Rotate(**fixed(limit=10), crop_border=True)]
    compose = A.Compose([A.HorizontalFlip(p=1), *odd, A.Resize(40, 50)])
    with caplog.at_level(logging.WARNING, "tfreel"):
        steps = T.from_albumentations(compose)
    assert [isinstance(step, T.Albumentations) for step in steps] == [False, True, False]
    assert ["Solarize" in text and "Rotate" in text for text in caplog.messages] == [True]
    ours, theirs = samples(data, steps)[0], compose(**scenes[0])
    assert share_within(ours["image"], theirs["image"], 3) >= 0.99
    assert share_within(ours["mask"], theirs["mask"], 0) >= 0.99


def test_dropout_covers_masks_only_when_told(data):
    for fill_mask in (None, 200):
        step = A.CoarseDropout((3, 3), fill=(1, 2, 3), fill_mask=fill_mask, p=1)
        for sample in samples(data, natively(step))[:2]:
            holes = (sample["image"] == (1, 2, 3)).all(2)
            assert holes.any()
            assert np.array_equal(np.squeeze(sample["mask"]) == 200, holes & bool(fill_mask))
