"""from_torchvision and Torchvision on the pipelines that torchvision, timm and DINO build."""

import dataclasses
import random
import threading
from collections import Counter
from random import uniform

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image, ImageFilter
from support import encoded, picture, write_records
from timm.data import auto_augment
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import tfreel
from tfreel import transforms as T
from tfreel._images.steps import StepList

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.3, 0.25)
BICUBIC = v1.InterpolationMode.BICUBIC


@pytest.fixture
def data(tmp_path):
    records = ({"image": encoded(picture(i, 60, 80)), "label": i % 4} for i in range(12))
    return tfreel.open(write_records(tmp_path / "a.tfrecord", records))


def batch_of(data, steps, **options):
    return next(iter(tfreel.torch.Loader(data, len(data), transform=steps, seed=0, **options)))


DETERMINISTIC = {
    "v1": lambda: v1.Compose(
        [v1.Resize(40, BICUBIC), v1.CenterCrop(32), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    ),
    "v1, nearest on Pillow's images": lambda: v1.Compose([v1.Resize((23, 31), 0), v1.ToTensor()]),
    "v2": lambda: v2.Compose(
        [
            v2.ToImage(),
            v2.Resize((30, 41)),
            v2.RandomCrop((35, 44), padding=(1, 2, 2, 3), fill=9),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD),
            v2.ToPureTensor(),
        ]
    ),
    "colour on floats": lambda: v2.Compose(
        [
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.RandomApply([v2.RandomSolarize(0.5, p=1), v2.Pad(2, fill=0.2)], p=1),
            v2.RandomChoice([v2.Compose([v2.RandomInvert(1), v2.Grayscale(3)])]),
        ]
    ),
    "timm": lambda: timm.data.create_transform(32, interpolation="bicubic", mean=MEAN, std=STD),
}


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_a_converted_pipeline_gives_its_own_result_natively(data, name, caplog):
    pipeline = DETERMINISTIC[name]()
    expected = torch.stack([pipeline(Image.fromarray(sample["image"])) for sample in data])
    found, _ = batch_of(data, T.from_torchvision(pipeline))
    assert (found.shape, found.dtype, caplog.text) == (expected.shape, expected.dtype, "")
    assert (
        (found - expected).abs() <= 2.01 / 255 / (min(STD) if name in ("v1", "v2", "timm") else 1)
    ).float().mean() > 0.99


@pytest.mark.parametrize("module", [v1, v2])
def test_every_step_keeps_its_arguments(module):
    calls = {
        "RandomResizedCrop": (9, (0.3, 0.9), (0.5, 2.0), BICUBIC),
        "RandomHorizontalFlip": (0.3,),
        "RandomVerticalFlip": (0.2,),
        "RandomCrop": (7, (1, 2, 3, 4), True, 3, "edge"),
        "RandomRotation": (20, v1.InterpolationMode.BILINEAR, True, None, 4),
        "RandomAffine": (5, (0.1, 0.2), (0.9, 1.1), 7),
        "ColorJitter": (0.1, 0.2, 0.3, 0.4),
        "RandomGrayscale": (0.3,),
        "GaussianBlur": ((3, 5), (0.5, 1.0)),
        "RandomPosterize": (3, 0.2),
        "RandomEqualize": (0.1,),
        "RandomAutocontrast": (0.4,),
        "RandomAdjustSharpness": (2, 0.7),
        "RandomErasing": (0.2, (0.1, 0.2), (0.5, 2), "random"),
        "TrivialAugmentWide": (11,),
        "RandAugment": (3, 5),
        "AutoAugment": (v1.AutoAugmentPolicy.SVHN,),
    }
    found = T.from_torchvision([getattr(module, name)(*given) for name, given in calls.items()])
    expected = [getattr(T, name)(*given) for name, given in calls.items()]
    # torchvision pads masks with the image's fill, and not with a class to ignore.
    for at, step in enumerate(expected):
        if hasattr(step, "fill"):
            fills = {"image": step.fill, "mask": step.fill or 0}
            expected[at] = dataclasses.replace(step, fill=fills)
    assert [step._step() for step in found] == [step._step() for step in expected]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25},
        {"auto_augment": "original-mstd0.5", "re_prob": 1, "re_mode": "pixel", "re_count": 3},
        {"color_jitter_prob": 0.8, "grayscale_prob": 0.2, "gaussian_blur_prob": 0.5, "vflip": 0.5},
    ],
    ids=str,
)
def test_timms_training_recipes_run_natively(data, options, caplog):
    steps = T.from_torchvision(timm.data.create_transform(32, is_training=True, **options))
    mixers = T.from_torchvision(v2.RandomChoice([v2.MixUp(alpha=0.8), v2.CutMix(num_classes=5)]))
    loader = tfreel.torch.Loader(data, 12, transform=steps + mixers)
    images, labels = next(iter(loader))
    assert (images.shape, images.dtype, labels.shape) == ((12, 3, 32, 32), torch.float32, (12, 5))
    assert (caplog.text, "Python" in loader.explain()) == ("", False)


@pytest.mark.parametrize(
    "name", [name for name in auto_augment.NAME_TO_OP if not name.startswith(("Gauss", "Desat"))]
)
def test_each_of_timms_operations_gives_pillows_pixels(name):
    settings = {
        "translate_const": 20,
        "translate_pct": 0.25,
        "interpolation": Image.Resampling.BICUBIC,
    }
    operation = auto_augment.AugmentOp(name, 1.0, 5, settings)
    pixels, (step,) = (
        picture(3, 160, 160),
        T.from_torchvision(auto_augment.RandAugment([operation], 1)),
    )
    random.seed(0)
    theirs = {operation(Image.fromarray(pixels)).tobytes() for _ in range(20)}
    ours = {step(pixels, np.random.default_rng(seed)).tobytes() for seed in range(20)}
    assert len(ours) == len(theirs)
    for expected in theirs:
        errors = (np.frombuffer(f, "u1").astype(int) - np.frombuffer(expected, "u1") for f in ours)
        assert max((np.abs(error) <= 2).mean() for error in errors) > 0.99


def test_timms_magnitudes_and_probabilities_are_kept():
    policy = auto_augment.rand_augment_transform("rand-m9-mstd0.5-inc1", {"img_mean": (1, 2, 3)})
    steps = StepList([T.from_torchvision(policy)[0]._step()])
    ops = [op for seed in range(30_000) for op in steps.draw(99, 99, seed).list()]
    counts = Counter(op.kind.name for op in ops)
    assert counts["INVERT"] == pytest.approx(2000, rel=0.08)  # twice one in 15, half of the time
    assert counts["WARP"] == pytest.approx(6000, rel=0.05)
    changes = [abs(op.amount - 1) / 0.09 for op in ops if op.kind.name == "CONTRAST"]
    assert (np.mean(changes), np.std(changes)) == pytest.approx((9, 0.49), abs=0.04)


class Blur:
    """As DINO's script has it: for Pillow's images, and with three kinds of global generator."""

    def __call__(self, image):
        radius = uniform(0.1, 2) + random.random() + np.random.rand()
        return image.filter(ImageFilter.GaussianBlur(radius))


def test_what_has_no_native_form_is_wrapped_with_one_warning(data, caplog):
    parts = [v1.Resize((20, 20)), Blur(), v1.RandomOrder([v1.RandomInvert()]), v1.ToTensor()]
    steps = T.from_torchvision(v1.Compose([*parts, v1.Normalize(MEAN, STD), v1.RandomInvert()]))
    names = ["Resize", "Torchvision", "Normalize", "Torchvision"]
    assert [type(step).__name__ for step in steps] == names
    (record,) = caplog.records
    assert "Blur, RandomOrder, RandomInvert" in record.message
    assert batch_of(data, steps)[0].shape == (12, 3, 20, 20)


@pytest.mark.parametrize(
    "make",
    [
        lambda: timm.data.create_transform(32, is_training=True, auto_augment="rand-m9", re_prob=1),
        lambda: timm.data.create_transform(32, is_training=True, use_prefetcher=True),
        lambda: v1.Compose([v1.RandomCrop(32), Blur()]),
        lambda: torch.nn.Sequential(
            v2.CenterCrop(32), v2.Lambda(lambda x: x + torch.randint_like(x, random.randint(2, 9)))
        ),
        lambda: v1.Compose(
            [v1.RandomOrder([v1.RandomCrop(32), v1.RandomChoice([v1.Pad(0), v1.Grayscale(3)])])]
        ),
    ],
)
def test_a_wrapped_pipeline_is_repeatable_beside_a_thread_that_draws(data, make):
    drawn, is_done, original = [], threading.Event(), random.random

    def draw():
        while not is_done.wait(0.0005):
            drawn.append((random.random(), np.random.rand()))

    random.seed(1), np.random.seed(1)
    (thread := threading.Thread(target=draw)).start()
    same = data[[0] * 12]
    first, second = (batch_of(same, [T.Torchvision(make())], threads=n)[0] for n in (1, 3))
    is_done.set(), thread.join()
    assert (first.shape, len(first.unique(dim=0))) == ((12, 3, 32, 32), 12)
    assert torch.equal(first, second)
    python, numpy = random.Random(1), np.random.RandomState(1)
    assert drawn == [(python.random(), numpy.rand()) for _ in drawn]
    assert random.random is original


def test_a_wrapped_pipeline_gives_the_same_in_processes(data):
    step = T.Torchvision(timm.data.create_transform(32, is_training=True, auto_augment="rand-m9"))
    assert torch.equal(batch_of(data, [step], processes=1)[0], batch_of(data, [step])[0])


def test_a_wrapped_multi_crop_gives_a_batch_for_each_view(data):
    crops = [v1.Compose([v1.RandomResizedCrop(side), v1.PILToTensor()]) for side in (16, 8)]
    step = T.Torchvision(lambda image: [crop(image) for crop in crops])
    views, _ = batch_of(data, [step, T.Normalize()])
    assert [(view.shape[1:], view.dtype) for view in views] == [
        ((3, side, side), torch.float32) for side in (16, 8)
    ]


def test_neighbours_without_a_native_form_stay_together(data):
    stack = v1.Lambda(lambda crops: torch.stack([v1.PILToTensor()(crop) for crop in crops]))
    assert batch_of(data, T.from_torchvision([v1.TenCrop(9), stack]))[0].shape == (12, 10, 3, 9, 9)
    unscaled = T.from_torchvision([v2.ToDtype(torch.float32), v2.ColorJitter(0.1)])
    assert batch_of(data, unscaled)[0].dtype == torch.float32


def test_bfloat16_is_torchs_rounding_of_float32(data):
    def batch(dtype, loader=tfreel.torch.Loader):
        steps = [
            T.RandomCrop(9),
            T.Normalize(dtype=dtype),
            T.RandomErasing(value="random"),
            T.CutMix(),
        ]
        return loader(data, 12, transform=steps, as_tuple=True, channels_first=True, seed=0).batch(
            0, 0
        )[0]

    expected = batch("float32").to(torch.bfloat16)
    assert torch.equal(batch(torch.bfloat16), expected)
    for_jax = batch("bfloat16", tfreel.Loader)
    assert for_jax.dtype.name == "bfloat16"
    assert np.array_equal(for_jax.astype(np.float32), expected.float())


def test_steps_before_to_image_are_pillows_and_masks_get_their_type(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    tfreel.pack([{"image": pixels, "mask": pixels[..., 0] % 3}], tmp_path, encode="raw")
    types = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    resize = v2.Resize((16, 16), v2.InterpolationMode.NEAREST)
    pipeline = v2.Compose([resize, v2.ToImage(), v2.ToDtype(types, scale=True)])
    steps = T.from_torchvision(pipeline)
    batch = tfreel.Loader(
        tfreel.open(tmp_path), 1, fields=["image", "mask"], transform=steps
    ).batch(0, 0)
    expected = pipeline(Image.fromarray(pixels)).permute(1, 2, 0)
    np.testing.assert_allclose(batch["image"][0], expected, atol=1e-6)
    assert batch["mask"].dtype == np.int64


@pytest.mark.parametrize(
    "theirs",
    [v2.RandomPerspective(0.4, p=1), v2.ElasticTransform(80, 4), v2.GaussianNoise(0.05, 0.08)],
    ids=lambda step: type(step).__name__,
)
def test_random_warps_and_noise_change_a_ramp_as_much_as_torchvisions(theirs, caplog):
    y, x = np.mgrid[:64, :96]
    ramp = np.dstack([60 + x, 60 + 2 * y, 0 * x + 128]).astype(np.uint8)
    (ours,) = T.from_torchvision(v2.Compose([theirs]))
    assert not caplog.records
    torch.manual_seed(0)
    tensor = torch.from_numpy(ramp).permute(2, 0, 1)
    expected = np.stack([theirs(tensor).permute(1, 2, 0).numpy() for _ in range(200)])
    found = np.stack([ours(ramp, np.random.default_rng(seed)) for seed in range(200)])
    changes = [(own.astype(float) - ramp)[:, 16:48, 24:72, :2] for own in (found, expected)]
    assert changes[0].std() == pytest.approx(changes[1].std(), rel=0.12)
    # Half a level is rounding, and the rest three standard errors of the two means' difference.
    chance = 0.6 + 3 * changes[1].mean(axis=(1, 2, 3)).std() * (2 / 200) ** 0.5
    assert changes[0].mean() == pytest.approx(changes[1].mean(), abs=chance)
    assert (found[..., 2] == 0).mean() == pytest.approx((expected[..., 2] == 0).mean(), abs=0.02)
